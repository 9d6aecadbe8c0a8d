"""The multi-view twin support vector machine."""

from itertools import combinations
from typing import ClassVar

import cvxpy as cp

from twinview import Dual, MvLapTSVM, TwinFormulation, TwinPlane, Weight, weight


class MvTSVM(TwinFormulation):
    """Xie and Sun's multi-view twin SVM. Their paper has `ridge=0`, and the empirical kernel map.

    Each plane minimises::

        one TSVM per view + consensus sum (|f_1A - f_2A| - epsilon)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    consensus : float
        The weight of the views' disagreement. One value, or one per plane.
    epsilon : float
        The disagreement that costs nothing.

    Examples
    --------
    >>> from twinview import Classifier, MvTSVM
    >>> model = Classifier(MvTSVM(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1 / 16
    consensus: Weight = 1 / 16
    epsilon: Weight = weight(0.0, grid=())
    multi_view: ClassVar[bool] = True

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """Problem (23) without its manifold term."""
        per_view = sum(
            cp.sum_squares(view.A @ v) / 2
            + C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
            for view, v, C in zip(plane.views, plane.v, self.C)
        )
        disagreement = sum(
            cp.sum(cp.pos(cp.abs(f - g) - self.epsilon))
            for f, g in combinations(plane.own_outputs, 2)
        )
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement))

    def dual(self, plane: TwinPlane) -> Dual:
        """Minus problem (33) without its manifold term."""
        return MvLapTSVM(self.C, self.ridge, 0, self.consensus, self.epsilon).dual(plane)
