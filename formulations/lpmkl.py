"""Lp-norm multiple kernel learning, with an optional manifold term."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from math import inf
from numbers import Real
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np

from twinview import Dual, Margin, MarginFormulation, Weight, pnorm


class LpMKL(MarginFormulation):
    """Learns f = sum_j f_j + b and kernel weights mu of unit p-norm, with one kernel per view.

    This is our reconstruction of the model of Liang et al., from their sections 1 and 2.

    It minimises::

        sum_j |w_j|^2 / (2 mu_j) + C sum (1 - y f)+^2 + manifold f'Lf / 2

    Parameters
    ----------
    p : float
        At least 1. It gives sparse weights at 1, and equal ones at infinity.
    C : float
        The weight of the loss.
    manifold : float
        The weight of f'Lf on the neighbour graph.
    squared : bool
        Whether the hinge is squared.
    bias : bool
        Whether there is a b.

    Examples
    --------
    >>> from twinview import Classifier, LpMKL
    >>> model = Classifier(LpMKL(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    p: float = 2.0
    C: Weight = 16.0
    manifold: Weight = 1 / 64
    squared: bool = True
    bias: bool = True
    multi_view: ClassVar[bool] = True
    additive: ClassVar[bool] = True

    @property
    def q(self) -> Fraction:
        """2p / (p + 1), rounded as cvxpy rounds an exponent, so that every route has one model."""
        return 1 / Fraction(0.5 + 0.5 / self.p).limit_denominator(1024)

    def primal(self, data: Margin) -> cp.Problem:
        """Their (2) and (3), with w_j = mu_j f_j, and minimised over the kernel weights mu."""
        f = sum(view.X @ w for view, w in zip(data.views, data.w))
        hinge = cp.pos(1 - cp.multiply(data.y, f + data.b[0] if self.bias else f))
        objective = cp.square(pnorm(cp.hstack([cp.norm(w) for w in data.w]), self.q)) / 2
        objective += self.C * (data.weights @ (cp.square(hinge) if self.squared else hinge))
        if self.manifold:  # the shape of R takes the graph, which a fit without this term is spared
            everywhere = sum(view.Phi @ w for view, w in zip(data.views, data.w))
            objective += self.manifold * cp.sum_squares(data.R @ everywhere) / 2
        return cp.Problem(cp.Minimize(objective))

    def dual(self, data: Margin) -> Dual:
        alpha = cp.Variable(data.n_labelled, name="alpha")
        z = cp.Variable(data.R.shape[0], name="z")
        radii = [cp.Variable(name=f"r_{j + 1}") for j in range(len(data.views))]
        smoothing = self.manifold**0.5 * (z @ data.R)  # cvxpy would make a sparse R.T dense
        normals = [
            view.X.T @ cp.multiply(data.y, alpha) - view.Phi.T @ smoothing for view in data.views
        ]
        cones = [cp.norm(normal) <= r for normal, r in zip(normals, radii)]
        conjugate = inf if self.q == 1 else self.q / (self.q - 1)
        objective = (
            cp.sum(alpha)
            - cp.square(pnorm(cp.hstack(radii), conjugate)) / 2
            - cp.sum_squares(z) / 2
        )
        constraints = [alpha >= 0, *cones]
        recovery: dict[cp.Variable, Any] = {
            w: partial(_along, normal, cone) for w, normal, cone in zip(data.w, normals, cones)
        }
        if self.squared:
            objective -= cp.sum(cp.square(alpha) / data.weights) / (4 * self.C)
        else:
            constraints.append(alpha <= self.C * data.weights)
        if self.bias:
            recovery[data.b[0]] = balance = data.y @ alpha == 0
            constraints.append(balance)
        return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)

    def kernel_weights(self, norms: np.ndarray) -> np.ndarray:
        """The mu of unit p-norm that minimises sum_j |w_j|^2 / mu_j."""
        q = float(self.q)
        sizes = norms if norms.any() else np.ones(len(norms))
        return (sizes / np.linalg.norm(sizes, q)) ** (2 - q)

    def dual_variables(
        self, data: Margin, outputs: np.ndarray, multipliers: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The z and the radii of `dual`, from f without its bias and the loss's multipliers."""
        signed = data.y.value * multipliers.get("alpha", 0)
        z = np.zeros(data.n_rows)
        normals = [[(view.X, signed)] for view in data.views]
        if self.manifold:
            z = self.manifold**0.5 * (data.R.value @ outputs)
            smoothing = self.manifold**0.5 * (z @ data.R.value)
            normals = [[(view.X, signed), (view.Phi, -smoothing)] for view in data.views]
        radii = [np.array(view.length(normal)) for view, normal in zip(data.views, normals)]
        return {"z": z} | {f"r_{j + 1}": radius for j, radius in enumerate(radii)}

    def check(self, n_views: int) -> None:
        if isinstance(self.p, bool) or not isinstance(self.p, Real) or not self.p >= 1:
            raise ValueError(
                f"p of {type(self).__name__} must be a number of at least 1: {self.p!r}."
            )
        super().check(n_views)


def _along(normal: cp.Expression, cone: cp.Constraint) -> np.ndarray:
    """w_j: its normal, scaled to the length of its cone's multiplier. This holds at p = 1 too."""
    direction = normal.value
    return cone.dual_value * direction / (np.linalg.norm(direction) or 1)
