"""The Laplacian twin support vector machine."""

import cvxpy as cp

from twinview import TSVM, Dual, Stationary, TwinPlane, Weight


class LapTSVM(TSVM):
    """The twin SVM with a manifold term: section 2.3 of Xie and Sun.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C sum (1 + f_B)+ + manifold f'Lf / 2

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    manifold : float
        The weight of f'Lf on the neighbour graph.

    Examples
    --------
    >>> from twinview import Classifier, LapTSVM
    >>> model = Classifier(LapTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    ridge: Weight = 1 / 16
    manifold: Weight = 1 / 16

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """Problem (11). With the classes swapped it is (12)."""
        (view,), (v,) = plane.views, plane.v
        supervised = super().primal(plane).objective.expr
        return cp.Problem(cp.Minimize(supervised + self.manifold * view.roughness(v) / 2))

    def dual(self, plane: TwinPlane) -> Dual:
        """Problem (13). With the classes swapped it is (14)."""
        (view,), (v,) = plane.views, plane.v
        alpha = cp.Variable(plane.n_other, name="alpha")
        S = view.A.T @ view.A + self.ridge * view.I + self.manifold * view.laplacian
        optimum = Stationary(S, -view.B.T @ alpha)  # (16); swapped, (17)
        constraints = [alpha >= 0, alpha <= self.C * plane.weights, *optimum.constraints]
        objective = cp.sum(alpha) - optimum.energy / 2
        return Dual(cp.Problem(cp.Maximize(objective), constraints), {v: optimum})
