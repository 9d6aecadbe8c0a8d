"""The Laplacian twin support vector machine."""

import cvxpy as cp

from ..language.base import TwinFormulation
from ..language.dual import Dual, Stationary
from ..language.parameters import Weight
from ..language.subproblems import TwinPlane


class LapTSVM(TwinFormulation):
    """The twin SVM with a manifold term: section 2.3 of Xie and Sun."""

    C: Weight = 1.0
    ridge: Weight = 1 / 16
    manifold: Weight = 1 / 16

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """Problem (11). With the classes swapped it is (12)."""
        (view,), (v,) = plane.views, plane.v
        objective = (
            cp.sum_squares(view.A @ v) / 2
            + self.C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
            + self.manifold * view.roughness(v) / 2
        )
        return cp.Problem(cp.Minimize(objective))

    def dual(self, plane: TwinPlane) -> Dual:
        """Problem (13). With the classes swapped it is (14)."""
        (view,), (v,) = plane.views, plane.v
        alpha = cp.Variable(plane.n_other, name="alpha")
        S = view.A.T @ view.A + self.ridge * view.I + self.manifold * view.laplacian
        optimum = Stationary(S, -view.B.T @ alpha)  # (16); swapped, (17)
        constraints = [alpha >= 0, alpha <= self.C * plane.weights, *optimum.constraints]
        objective = cp.sum(alpha) - optimum.energy / 2
        return Dual(cp.Problem(cp.Maximize(objective), constraints), {v: optimum})
