from itertools import combinations

import cvxpy as cp

from twinview import MvLapTSVM, TwinPlane, weight


class PinballTSVM(MvLapTSVM):
    tau: float = weight(0.2, grid=[0.05, 0.2, 0.5])

    def primal(self, plane: TwinPlane) -> cp.Problem:
        objective = 0
        for view, v, C in zip(plane.views, plane.v, self.C):
            u = 1 + view.B @ v
            objective += cp.sum_squares(view.A @ v) / 2 + self.ridge * cp.sum_squares(v) / 2
            objective += self.manifold * view.roughness(v) / 2
            objective += C * (plane.weights @ cp.maximum(u, -self.tau * u))  # was cp.pos(u)
        for f, g in combinations(plane.own_outputs, 2):
            objective += self.consensus * cp.sum(cp.pos(cp.abs(f - g) - self.epsilon))
        return cp.Problem(cp.Minimize(objective))
