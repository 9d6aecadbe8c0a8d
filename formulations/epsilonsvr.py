"""Support vector regression."""

import cvxpy as cp

from twinview import Regression, RegressionFormulation, Weight, weight


class EpsilonSVR(RegressionFormulation):
    """Vapnik's regression with a tube of fixed width, as in scikit-learn's `SVR`.

    It minimises::

        |w|^2 / 2 + C sum (|y - f| - epsilon)+

    Parameters
    ----------
    C : float
        The weight of the loss.
    epsilon : float
        The error that costs nothing.

    Examples
    --------
    >>> from twinview import EpsilonSVR, Regressor
    >>> model = Regressor(EpsilonSVR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    epsilon: Weight = weight(0.1, grid=[0.01, 0.03, 0.1, 0.3])

    def primal(self, data: Regression) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        loss = data.weights @ cp.pos(cp.abs(data.y - f) - self.epsilon)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss))
