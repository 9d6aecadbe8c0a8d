"""Laplacian support vector regression."""

import cvxpy as cp

from twinview import EpsilonSVR, Regression, Weight


class LapSVR(EpsilonSVR):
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

    manifold: Weight = 1 / 16

    def primal(self, data: Regression) -> cp.Problem:
        (view,), (w,) = data.views, data.w
        supervised = super().primal(data).objective.expr
        return cp.Problem(cp.Minimize(supervised + self.manifold * view.roughness(w) / 2))
