"""Quantile regression with the pinball loss."""

from collections.abc import Callable

import cvxpy as cp
from sklearn.metrics import make_scorer, mean_pinball_loss

from twinview import Regression, RegressionFormulation, Weight, require_share, weight


class QuantileSVR(RegressionFormulation):
    """Takeuchi et al.'s kernel quantile regression, with the residuals r = y - f.

    It minimises::

        |w|^2 / 2 + C sum max(tau r, (tau - 1) r)

    Parameters
    ----------
    C : float
        The weight of the loss.
    tau : float
        The share of the rows that lies below f.

    Examples
    --------
    >>> from twinview import QuantileSVR, Regressor
    >>> model = Regressor(QuantileSVR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 1.2, 2.9, 4.1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    tau: Weight = weight(0.5, grid=())

    def check(self, n_views: int) -> None:
        super().check(n_views)
        require_share(self, "tau")

    def primal(self, data: Regression) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        r = data.y - f
        loss = data.weights @ cp.maximum(self.tau * r, (self.tau - 1) * r)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss))

    def default_scoring(self) -> Callable[..., float]:
        """The pinball loss. A squared error would favour the mean, whatever tau is."""
        return make_scorer(mean_pinball_loss, greater_is_better=False, alpha=self.tau)
