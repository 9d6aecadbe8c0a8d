"""The least-squares twin support vector machine."""

import cvxpy as cp

from twinview import Dual, Stationary, TwinFormulation, TwinPlane, Weight


class LSTSVM(TwinFormulation):
    """The twin SVM with a squared loss in place of the hinge.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C |1 + f_B|^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, LSTSVM
    >>> model = Classifier(LSTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1 / 4

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        objective = (
            cp.sum_squares(view.A @ v) / 2
            + self.C * (plane.weights @ cp.square(1 + view.B @ v)) / 2
            + self.ridge * cp.sum_squares(v) / 2
        )
        return cp.Problem(cp.Minimize(objective))

    def dual(self, plane: TwinPlane) -> Dual:
        (view,), (v,) = plane.views, plane.v
        alpha = cp.Variable(plane.n_other, name="alpha")
        optimum = Stationary(view.A.T @ view.A + self.ridge * view.I, -view.B.T @ alpha)
        conjugate = cp.sum(cp.square(alpha) / plane.weights) / (2 * self.C)
        objective = cp.sum(alpha) - optimum.energy / 2 - conjugate
        return Dual(cp.Problem(cp.Maximize(objective), optimum.constraints), {v: optimum})
