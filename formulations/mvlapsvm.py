"""The multi-view Laplacian support vector machine."""

from itertools import combinations
from math import comb
from typing import ClassVar

import cvxpy as cp

from twinview import Dual, Margin, MarginFormulation, Stationary, Weight, net_flows


class MvLapSVM(MarginFormulation):
    """Sun's model: one LapSVM per view, with a squared consensus over all rows.

    It minimises::

        sum_k [|w_k|^2 / 2 + C_k sum (1 - y f_k)+ + manifold f_k'L_k f_k / 2]
        + consensus |f_1 - f_2|^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    manifold : float
        The weight of f'Lf on the neighbour graph.
    consensus : float
        The weight of the views' disagreement.

    Examples
    --------
    >>> from twinview import Classifier, MvLapSVM
    >>> model = Classifier(MvLapSVM(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    manifold: Weight = 1 / 64
    consensus: Weight = 1 / 64
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        per_view = sum(
            cp.sum_squares(w) / 2
            + C * (data.weights @ cp.pos(1 - cp.multiply(data.y, f)))
            + self.manifold * view.roughness(w) / 2
            for view, w, f, C in zip(data.views, data.w, data.outputs, self.C)
        )
        everywhere = [view.Phi @ w + b for view, w, b in zip(data.views, data.w, data.b)]
        disagreement = sum(cp.sum_squares(f - g) for f, g in combinations(everywhere, 2))
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement / 2))

    def dual(self, data: Margin) -> Dual:
        n_views = len(data.views)
        alphas = data.multipliers("alpha", data.n_labelled, n_views)
        ts = data.multipliers("t", data.n_rows, comb(n_views, 2))
        objective, constraints, recovery = 0.0, [], {}
        flows = net_flows([self.consensus**0.5 * t for t in ts], n_views)
        for view, w, b, C, alpha, flow in zip(data.views, data.w, data.b, self.C, alphas, flows):
            S = view.I + self.manifold * view.laplacian
            optimum = Stationary(S, view.X.T @ cp.multiply(data.y, alpha) - view.Phi.T @ flow)
            balance = data.y @ alpha - cp.sum(flow) == 0
            recovery[w], recovery[b] = optimum, balance
            objective += cp.sum(alpha) - optimum.energy / 2
            constraints += [alpha >= 0, alpha <= C * data.weights, balance]
        objective -= sum(cp.sum_squares(t) for t in ts) / 2
        return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)
