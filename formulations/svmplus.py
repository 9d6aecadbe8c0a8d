"""SVM+: learning with privileged information."""

from collections.abc import Sequence
from typing import Any, ClassVar

import cvxpy as cp

from twinview import FittedPlane, Margin, MarginFormulation, Weight, weight


class SVMPlus(MarginFormulation):
    """Vapnik and Vashist's SVM+: a second view, known only in training, models the slacks.

    It minimises::

        |w_1|^2 / 2 + privilege |w_2|^2 / 2 + C sum f_2
        subject to y f_1 >= 1 - f_2 and f_2 >= 0

    Parameters
    ----------
    C : float
        The weight of the loss.
    privilege : float
        The weight of the slack function's squared norm.

    Examples
    --------
    >>> from twinview import Classifier, SVMPlus
    >>> model = Classifier(SVMPlus(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    privilege: Weight = weight(1.0)
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        (w_1, w_2), (f_1, f_2) = data.w, data.outputs
        size = cp.sum_squares(w_1) + self.privilege * cp.sum_squares(w_2)
        constraints = [cp.multiply(data.y, f_1) >= 1 - f_2, f_2 >= 0]
        return cp.Problem(cp.Minimize(size / 2 + self.C * (data.weights @ f_2)), constraints)

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        return planes[0].f[0]

    def check(self, n_views: int) -> None:
        if n_views != 2:
            raise ValueError(f"SVMPlus takes two views, the second privileged; got {n_views}.")
        super().check(n_views)

    def _has_loss_per_view(self) -> bool:
        return False  # there is one loss, and so one C
