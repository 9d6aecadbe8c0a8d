"""The twin parametric-margin support vector machine."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from twinview import FittedPlane, TwinFormulation, TwinPlane, Weight, weight


class TPMSVM(TwinFormulation):
    """The twin parametric-margin SVM. It decides by f_1 / |w_1| - f_0 / |w_0|.

    Each plane minimises::

        |w|^2 / 2 + nu mean(f_B) + C mean((-f_A)+)

    Parameters
    ----------
    C : float
        The weight of the own class's loss. One value, or one per plane.
    nu : float
        The push on the other class, at most C. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, TPMSVM
    >>> model = Classifier(TPMSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = weight(1.0, grid=())  # only nu / C matters to the decision
    nu: Weight = weight(0.3, grid=[0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9], per="plane")

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), (w,) = plane.views, plane.v, plane.w
        e_A, e_B = plane.own_weights, plane.weights
        far = e_B @ (view.B @ v) / cp.sum(e_B)
        near = e_A @ cp.pos(-view.A @ v) / cp.sum(e_A)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.nu * far + self.C * near))

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        first, second = (plane.f[0] / max(plane.norm[0], 1e-150) for plane in planes)
        return first - second

    def check(self, n_views: int) -> None:
        super().check(n_views)
        if np.any(np.greater(self.nu, self.C)):
            raise ValueError(f"TPMSVM is unbounded unless nu <= C, got {self.nu!r} and {self.C!r}.")
