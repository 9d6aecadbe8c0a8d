"""The multi-view Laplacian twin support vector machine."""

from itertools import combinations
from math import comb
from typing import ClassVar

import cvxpy as cp

from twinview import Dual, Stationary, TwinFormulation, TwinPlane, Weight, net_flows, weight


class MvLapTSVM(TwinFormulation):
    """Section 3 of Xie and Sun, for any number of views. The paper has two, and `epsilon=0`.

    Each plane minimises::

        one LapTSVM per view + consensus sum (|f_1A - f_2A| - epsilon)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    manifold : float
        The weight of f'Lf on the neighbour graph.
    consensus : float
        The weight of the views' disagreement. One value, or one per plane.
    epsilon : float
        The disagreement that costs nothing.

    Examples
    --------
    >>> from twinview import Classifier, MvLapTSVM
    >>> model = Classifier(MvLapTSVM(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1 / 16
    manifold: Weight = 1 / 64
    consensus: Weight = 1 / 64
    epsilon: Weight = weight(0.0, grid=())
    multi_view: ClassVar[bool] = True

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """Problem (23). With the classes swapped it is (24); on kernel features, (38) and (39)."""
        per_view = sum(
            cp.sum_squares(view.A @ v) / 2
            + C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
            + self.manifold * view.roughness(v) / 2
            for view, v, C in zip(plane.views, plane.v, self.C)
        )
        disagreement = sum(
            cp.sum(cp.pos(cp.abs(f - g) - self.epsilon))
            for f, g in combinations(plane.own_outputs, 2)
        )
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement))

    def dual(self, plane: TwinPlane) -> Dual:
        """Minus problem (33), with delta = beta_2 - beta_1. Swapped, (34); kernels, (48), (49)."""
        n_views = len(plane.views)
        alphas = plane.multipliers("alpha", plane.n_other, n_views)
        deltas = plane.multipliers("delta", plane.n_own, comb(n_views, 2))
        objective, constraints, recovery = 0, [], {}
        flows = net_flows(deltas, n_views)
        for view, v, C, alpha, flow in zip(plane.views, plane.v, self.C, alphas, flows):
            S = view.A.T @ view.A + self.ridge * view.I + self.manifold * view.laplacian
            xi = view.A.T @ flow - view.B.T @ alpha
            # (30), (31); swapped, (35), (36); on kernel features, (45), (46), (50), (51)
            recovery[v] = optimum = Stationary(S, xi)
            objective += cp.sum(alpha) - optimum.energy / 2
            constraints += [alpha >= 0, alpha <= C * plane.weights, *optimum.constraints]
        for delta in deltas:
            objective -= self.epsilon * cp.norm1(delta)
            constraints += [delta >= -self.consensus, delta <= self.consensus]
        return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)
