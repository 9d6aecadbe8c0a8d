"""Twin support vector regression."""

import cvxpy as cp

from twinview import Regression, TwinRegressionFormulation, Weight, weight


class TSVR(TwinRegressionFormulation):
    """Peng's twin SVR: a plane below the targets (s = 1) and one above them (s = -1).

    Each plane minimises::

        |t|^2 / 2 + ridge |w|^2 / 2 + C sum (-t)+,  where t = s (y - f) - epsilon

    Parameters
    ----------
    C : float
        The weight of the rows on the wrong side. One value, or one per plane.
    epsilon : float
        The plane's distance from the targets. One value, or one per plane.
    ridge : float
        The weight of the squared norm of w. One value, or one per plane.

    Examples
    --------
    >>> from twinview import TSVR, Regressor
    >>> model = Regressor(TSVR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    epsilon: Weight = weight(0.1, grid=[0.01, 0.03, 0.1, 0.3], per="plane")
    ridge: Weight = 1 / 16

    def primal(self, data: Regression) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        t = data.sign * (data.y - f) - self.epsilon
        near = data.weights @ cp.square(t) + self.ridge * cp.sum_squares(w)
        return cp.Problem(cp.Minimize(near / 2 + self.C * (data.weights @ cp.pos(-t))))
