"""SVM-2K: one SVM per view, made to agree on the labelled rows."""

from itertools import combinations
from math import comb
from typing import ClassVar

import cvxpy as cp

from twinview import Dual, Margin, MarginFormulation, Weight, net_flows, weight


class SVM2K(MarginFormulation):
    """Farquhar et al.'s model (section 2.4 of Xie and Sun), with one term per pair of views.

    It minimises::

        sum_k [|w_k|^2 / 2 + C_k sum (1 - y f_k)+] + consensus sum (|f_1 - f_2| - epsilon)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    consensus : float
        The weight of the views' disagreement.
    epsilon : float
        The disagreement that costs nothing.

    Examples
    --------
    >>> from twinview import Classifier, SVM2K
    >>> model = Classifier(SVM2K(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    consensus: Weight = 1 / 64
    epsilon: Weight = weight(0.0, grid=())
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        """Problem (20)."""
        per_view = sum(
            cp.sum_squares(w) / 2 + C * (data.weights @ cp.pos(1 - cp.multiply(data.y, f)))
            for w, f, C in zip(data.w, data.outputs, self.C)
        )
        disagreement = sum(
            cp.sum(cp.pos(cp.abs(f - g) - self.epsilon)) for f, g in combinations(data.outputs, 2)
        )
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement))

    def dual(self, data: Margin) -> Dual:
        """Minus problem (21), for any epsilon, with delta = beta^- - beta^+."""
        n_views = len(data.views)
        alphas = data.multipliers("alpha", data.n_labelled, n_views)
        deltas = data.multipliers("delta", data.n_labelled, comb(n_views, 2))
        objective, constraints, recovery = 0.0, [], {}
        flows = net_flows(deltas, n_views)
        for view, w, b, C, alpha, flow in zip(data.views, data.w, data.b, self.C, alphas, flows):
            xi = cp.multiply(data.y, alpha) + flow
            normal, balance = view.X.T @ xi, cp.sum(xi) == 0
            recovery[w], recovery[b] = normal, balance  # (22)
            objective += cp.sum(alpha) - cp.sum_squares(normal) / 2
            constraints += [alpha >= 0, alpha <= C * data.weights, balance]
        for delta in deltas:
            objective -= self.epsilon * cp.norm1(delta)
            constraints += [delta >= -self.consensus, delta <= self.consensus]
        return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)
