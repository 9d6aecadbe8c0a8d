"""Co-regularised least squares."""

from itertools import combinations
from typing import ClassVar

import cvxpy as cp

from twinview import Regression, RegressionFormulation, Weight


class CoRLS(RegressionFormulation):
    """Least squares in each view, with views that agree on all rows, unlabelled ones included.

    It minimises::

        sum_k (|w_k|^2 + C_k |y - f_k|^2) / 2 + consensus sum_{k<j} |f_k - f_j|^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    consensus : float
        The weight of the views' disagreement.

    Examples
    --------
    >>> from twinview import CoRLS, Regressor
    >>> model = Regressor(CoRLS(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    consensus: Weight = 1 / 16
    multi_view: ClassVar[bool] = True

    def primal(self, data: Regression) -> cp.Problem:
        per_view = sum(
            cp.sum_squares(w) + C * (data.weights @ cp.square(data.y - f))
            for w, f, C in zip(data.w, data.outputs, self.C)
        )
        everywhere = [view.Phi @ w + b for view, w, b in zip(data.views, data.w, data.b)]
        disagreement = sum(cp.sum_squares(f - g) for f, g in combinations(everywhere, 2))
        return cp.Problem(cp.Minimize(per_view / 2 + self.consensus * disagreement / 2))
