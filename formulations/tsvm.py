"""The twin support vector machine."""

import cvxpy as cp

from twinview import Dual, Stationary, TwinFormulation, TwinPlane, Weight


class TSVM(TwinFormulation):
    """Jayadeva et al.'s twin SVM at `ridge=0`. With a ridge, it is Shao et al.'s TBSVM.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C sum (1 + f_B)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, TSVM
    >>> model = Classifier(TSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1.0

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """Problem (6). With the classes swapped it is (7), for -v."""
        (view,), (v,) = plane.views, plane.v
        objective = (
            cp.sum_squares(view.A @ v) / 2
            + self.C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
        )
        return cp.Problem(cp.Minimize(objective))

    def dual(self, plane: TwinPlane) -> Dual:
        """Problem (13) and the plane (16), without their manifold term."""
        (view,), (v,) = plane.views, plane.v
        alpha = cp.Variable(plane.n_other, name="alpha")
        optimum = Stationary(view.A.T @ view.A + self.ridge * view.I, -view.B.T @ alpha)
        constraints = [alpha >= 0, alpha <= self.C * plane.weights, *optimum.constraints]
        objective = cp.sum(alpha) - optimum.energy / 2
        return Dual(cp.Problem(cp.Maximize(objective), constraints), {v: optimum})
