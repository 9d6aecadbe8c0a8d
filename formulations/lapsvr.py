"""Laplacian support vector regression."""

import cvxpy as cp

from twinview import Regression, RegressionFormulation, Weight, weight


class LapSVR(RegressionFormulation):
    """`EpsilonSVR` with the manifold term of Belkin et al., which uses unlabelled rows.

    It minimises::

        |w|^2 / 2 + C sum (|y - f| - epsilon)+ + manifold f'Lf / 2

    Parameters
    ----------
    C : float
        The weight of the loss.
    epsilon : float
        The error that costs nothing.
    manifold : float
        The weight of f'Lf on the neighbour graph.

    Examples
    --------
    >>> from twinview import LapSVR, Regressor
    >>> model = Regressor(LapSVR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    epsilon: Weight = weight(0.1, grid=[0.01, 0.03, 0.1, 0.3])
    manifold: Weight = 1 / 16

    def primal(self, data: Regression) -> cp.Problem:
        (view,), (w,), (f,) = data.views, data.w, data.outputs
        loss = data.weights @ cp.pos(cp.abs(data.y - f) - self.epsilon)
        smooth = cp.sum_squares(w) + self.manifold * view.roughness(w)
        return cp.Problem(cp.Minimize(smooth / 2 + self.C * loss))
