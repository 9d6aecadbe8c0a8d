"""The Laplacian support vector machine."""

import cvxpy as cp

from twinview import Dual, Margin, MarginFormulation, Stationary, Weight


class LapSVM(MarginFormulation):
    """Belkin et al.'s model: (10) of Xie and Sun, and (3) of Liang et al.

    It minimises::

        |w|^2 / 2 + C sum (1 - y f)+^2 + manifold f'Lf / 2

    Parameters
    ----------
    C : float
        The weight of the loss.
    manifold : float
        The weight of f'Lf on the neighbour graph.
    squared : bool
        Whether the hinge is squared.
    bias : bool
        Whether there is a b. It is not penalised, so with a small C or a large `manifold` it can
        give every row to the class with more labels. `class_weight="balanced"` also prevents that.

    Examples
    --------
    >>> from twinview import Classifier, LapSVM
    >>> model = Classifier(LapSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    manifold: Weight = 1 / 16
    squared: bool = True
    bias: bool = True

    def primal(self, data: Margin) -> cp.Problem:
        (view,), (w,), (b,) = data.views, data.w, data.b
        f = view.X @ w + b if self.bias else view.X @ w
        hinge = cp.pos(1 - cp.multiply(data.y, f))
        objective = (
            cp.sum_squares(w) / 2
            + self.C * (data.weights @ (cp.square(hinge) if self.squared else hinge))
            + self.manifold * view.roughness(w) / 2
        )
        return cp.Problem(cp.Minimize(objective))

    def dual(self, data: Margin) -> Dual:
        (view,), (w,), (b,) = data.views, data.w, data.b
        alpha = cp.Variable(data.n_labelled, name="alpha")
        S = view.I + self.manifold * view.laplacian
        optimum = Stationary(S, view.X.T @ cp.multiply(data.y, alpha))
        objective = cp.sum(alpha) - optimum.energy / 2
        constraints, recovery = [alpha >= 0], {w: optimum}
        if self.squared:
            objective -= cp.sum(cp.square(alpha) / data.weights) / (4 * self.C)
        else:
            constraints.append(alpha <= self.C * data.weights)
        if self.bias:
            recovery[b] = balance = data.y @ alpha == 0
            constraints.append(balance)
        return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)
