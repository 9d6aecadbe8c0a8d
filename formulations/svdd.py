"""Support vector data description."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp

from twinview import FittedPlane, OneClass, OneClassSVM


class SVDD(OneClassSVM):
    """Tax and Duin's smallest sphere around most of the rows. Its centre is w, and R2 is R^2.

    It minimises::

        R2 + mean((|phi(x) - w|^2 - R2)+) / nu

    Parameters
    ----------
    nu : float
        The largest share of the training rows that lies outside.

    Examples
    --------
    >>> from twinview import SVDD, NoveltyDetector
    >>> model = NoveltyDetector(SVDD(nu=0.1), kernel="linear").fit([[0, 0], [1, 1], [4, 0]])
    >>> model.decision_function([[2, 0], [2, 3]]).round(3).tolist()
    [4.0, -5.0]
    """

    def primal(self, data: OneClass) -> cp.Problem:
        (view,), (centre,), R2 = data.views, data.w, cp.Variable(name="R2")
        outside = cp.pos(view.squared_distances(view.X, centre) - R2)
        loss = data.weights @ outside / cp.sum(data.weights)
        return cp.Problem(cp.Minimize(R2 + loss / self.nu))

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        (sphere,) = planes
        return sphere["R2"] - sphere.squared_distance[0]
