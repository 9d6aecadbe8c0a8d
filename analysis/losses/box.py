"""Piecewise linear-quadratic losses and linear constraints: a maximum over a box of multipliers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import cvxpy as cp
import numpy as np

from .algebra import Algebra, Operands, Statement, where_finite
from .base import Arrays, Loss
from .coefficients import ZERO, Coefficient

# The name of a box in a printed dual. It also tells constraints from losses, and chooses a letter.
BoxKind = Literal[
    "hinge",
    "absolute",
    "pinball",
    "squared hinge",
    "huber",
    "squared",
    "coupling",
    "inequality",
    "equality",
    "piece",
    "linear",
]
LETTERS = {"absolute": "delta", "inequality": "mu", "equality": "nu", "coupling": "t"}


@dataclass(frozen=True, eq=False)
class Box(Loss):
    """The sum over `size` entries t of

        max over low <= a <= high of  a t - curvature a^2 / 2 - epsilon |a|,    low <= 0 <= high.

    A hinge of weight C has the box [0, C], an absolute value [-C, C], `t <= 0` the box [0, inf)
    and `t == 0` no bounds. Squared losses have curvature.
    """

    kind: BoxKind
    size: int
    low: Coefficient
    high: Coefficient
    curvature: Coefficient = ZERO
    epsilon: Coefficient = ZERO

    @property
    def letter(self) -> str:  # type: ignore[override]
        return LETTERS.get(self.kind, "alpha")

    @cached_property
    def table(self) -> np.ndarray:
        """Rows low, high, curvature and epsilon, with a column for each multiplier."""
        table = np.empty((4, self.size))
        for row, each in zip(table, (self.low, self.high, self.curvature, self.epsilon)):
            row[:] = each.value
        if self.curvature is not ZERO:
            table[:3, np.isinf(table[2])] = 0  # a squared loss of weight zero
        return table

    @property
    def is_smooth(self) -> bool:  # type: ignore[override]
        low, high, curvature, _ = self.table
        return bool(np.all((curvature > 0) | (low == high)))

    def weighted(self, weight: Coefficient) -> "Box":
        """For a loss without curvature."""
        return replace(self, low=weight * self.low, high=weight * self.high)

    def conjugate(self, a: Arrays) -> float:
        _, _, curvature, epsilon = self.table
        return float(curvature @ a[0] ** 2 / 2 + epsilon @ np.abs(a[0]))

    def project(self, a: Arrays) -> list[np.ndarray]:
        return [np.minimum(np.maximum(a[0], self.table[0]), self.table[1])]

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return self.table[0], self.table[1]

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        _, _, curvature, epsilon = self.table
        excess = np.sign(t[0]) * np.maximum(np.abs(t[0]) - epsilon, 0)
        steep = np.where(excess == 0, 0, np.copysign(np.inf, excess))
        (a,) = self.project([np.divide(excess, curvature, out=steep, where=curvature > 0)])
        return [np.where(np.isfinite(a), a, 0)]

    def value(self, t: np.ndarray) -> float:
        a = self.gradient([t])
        return float(a[0] @ t) - self.conjugate(a)

    def second(self, t: np.ndarray) -> np.ndarray:
        (low, high, curvature, _), (a,) = self.table, self.gradient([t])
        inside = (low < a) & (a < high) & ((a != 0) | (self.table[3] == 0))
        return np.divide(1, curvature, out=np.zeros(self.size), where=inside & (curvature > 0))

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        """Only for cvxpy. In print, a box loss is written with slack variables."""
        low, high, curvature, epsilon = self.table
        rest, term, constraints = t[0], cp.Constant(0), []
        if curvature.any():
            share = cp.Variable(self.size)
            rest, term = rest - cp.multiply(np.sqrt(curvature), share), cp.sum_squares(share) / 2
        if np.isinf([low, high]).all() and not epsilon.any():
            return term, [rest == 0]
        for excess, slope in ((rest - epsilon, high), (-rest - epsilon, -low)):
            constraints += where_finite(excess, np.where(np.isinf(slope), 0, np.inf), upper=True)
            finite = np.where(np.isinf(slope), 0, slope)
            if finite.any():
                term += finite @ cp.pos(excess)
        return term, constraints

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        term = write.zero
        if np.any(self.curvature.value):
            term += write.weighted_squares(a[0], self.curvature) * 0.5
        pinned = write.pinned(a[0], np.isinf(np.zeros(self.size) + self.curvature.value))
        if np.any(self.epsilon.value):
            term += write.weighted_sizes(a[0], self.epsilon)
        return term, write.between(self.low, a[0], self.high) + pinned
