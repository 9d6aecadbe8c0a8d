"""Support vector regression that learns its tube."""

import cvxpy as cp

from twinview import Regression, RegressionFormulation, Weight, require_share, weight


class NuSVR(RegressionFormulation):
    """Schölkopf et al.'s nu-SVR. The tube's half width is `planes_[0].state["epsilon"]`.

    It minimises::

        |w|^2 / 2 + C (nu n epsilon + sum (|y - f| - epsilon)+),  over epsilon >= 0 too

    Parameters
    ----------
    C : float
        The weight of the loss.
    nu : float
        The largest share of the rows that lies outside the tube.

    Examples
    --------
    >>> from twinview import NuSVR, Regressor
    >>> model = Regressor(NuSVR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    nu: Weight = weight(0.5, grid=[0.1, 0.3, 0.5, 0.7, 0.9])

    def check(self, n_views: int) -> None:
        super().check(n_views)
        require_share(self, "nu")

    def primal(self, data: Regression) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        epsilon = cp.Variable(name="epsilon", nonneg=True)
        loss = data.weights @ cp.pos(cp.abs(data.y - f) - epsilon)
        width = self.nu * cp.sum(data.weights) * epsilon
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * (width + loss)))
