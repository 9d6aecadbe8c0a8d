"""The robust twin support vector machine, with a chance constraint."""

import cvxpy as cp
import numpy as np

from twinview import TwinFormulation, TwinPlane, Weight, weight


class RobustTSVM(TwinFormulation):
    """A twin SVM that keeps the other class beyond the margin with probability eta.

    If only w = 0 meets the constraint, the plane collapses. A kernel or a lower eta cures that.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2
        subject to -mean(f_B) >= 1 + sqrt(eta / (1 - eta)) std(f_B)

    Parameters
    ----------
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    eta : float
        Below 1. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, RobustTSVM
    >>> model = Classifier(RobustTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    ridge: Weight = 1 / 64
    eta: Weight = weight(0.4, grid=[0.05, 0.1, 0.2, 0.4, 0.6, 0.8], per="plane")

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        kappa = cp.Constant(np.sqrt(self.eta / (1 - self.eta)), name="kappa")
        mean = cp.mean(view.B @ v)
        std = cp.norm(view.B @ v - mean) / np.sqrt(plane.n_other)
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        return cp.Problem(cp.Minimize(near / 2), [-mean >= 1 + kappa * std])

    def check(self, n_views: int) -> None:
        super().check(n_views)
        if np.any(np.greater_equal(self.eta, 1)):
            raise ValueError(f"eta of RobustTSVM is a probability below 1, got {self.eta!r}.")
