"""The multi-view privileged support vector machine."""

from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class PSVM2V(MarginFormulation):
    """The privileged SVM for two views, in which each view bounds the other's slacks.

    It minimises::

        |v_1|^2 / 2 + privilege |v_2|^2 / 2 + sum_k C_k sum max(1 - y f_k, y f_other, 0)
        + consensus sum (|f_1 - f_2| - epsilon)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    consensus : float
        The weight of the views' disagreement.
    privilege : float
        The weight of the second view's squared norm.
    epsilon : float
        The disagreement that costs nothing.

    Examples
    --------
    >>> from twinview import Classifier, PSVM2V
    >>> model = Classifier(PSVM2V(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    consensus: Weight = 1 / 64
    privilege: Weight = weight(1.0)
    epsilon: Weight = weight(0.0, grid=())
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        size_1, size_2 = (cp.sum_squares(w) + cp.square(b) for w, b in zip(data.w, data.b))
        (f_1, f_2), y = data.outputs, data.y
        loss = sum(
            C * (data.weights @ cp.maximum(1 - cp.multiply(y, f), cp.multiply(y, other), 0))
            for C, f, other in zip(self.C, (f_1, f_2), (f_2, f_1))
        )
        disagreement = cp.sum(cp.pos(cp.abs(f_1 - f_2) - self.epsilon))
        size = size_1 + self.privilege * size_2
        return cp.Problem(cp.Minimize(size / 2 + loss + self.consensus * disagreement))

    def check(self, n_views: int) -> None:
        if n_views != 2:
            raise ValueError(f"PSVM2V takes two views, got {n_views}.")
        super().check(n_views)
