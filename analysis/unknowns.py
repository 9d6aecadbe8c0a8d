"""The unknowns of a problem, and values for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..geometry.spaces import KernelSpace, Space
from .losses.coefficients import Coefficient


class Role(Enum):
    """What an unknown is to the plane f = Phi w + b."""

    NORMAL = auto()  # w
    BIAS = auto()  # b
    NORMAL_AND_BIAS = auto()  # a twin's v = (w; b), where it is not split
    OTHER = auto()  # a slack, a margin, a kernel weight


@dataclass(eq=False)
class Unknown:
    """Entries `start` onwards of a cvxpy variable, by columns; or a variable of the analysis.

    A w has the `space` of its view, which changes when a shared tree is bound to other rows.
    """

    name: str
    size: int
    variable: cp.Variable | None = None
    start: int = 0
    role: Role = Role.OTHER
    space: Space | None = None
    order: int = field(default_factory=count().__next__)


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Where vectors of these sizes lie when they are stacked."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def places_of(unknowns: list[Unknown]) -> dict[Unknown, slice]:
    """Where each of the unknowns lies when they are stacked."""
    return dict(zip(unknowns, spans_of(x.size for x in unknowns)))


def unstacked(vector: np.ndarray, unknowns: list[Unknown]) -> dict[Unknown, np.ndarray]:
    return {x: vector[place] for x, place in places_of(unknowns).items()}


class Point:
    """A value for each unknown. A w is held as its space in `spaces` holds vectors."""

    def __init__(
        self,
        values: Mapping[Unknown, np.ndarray],
        spaces: Mapping[Unknown, Space] | None = None,
        outputs: Mapping[Unknown, np.ndarray] | None = None,
    ) -> None:
        self.values, self.spaces = dict(values), spaces or {}
        self._outputs = dict(outputs or {})

    def outputs(self, w: Unknown) -> np.ndarray:
        """Phi w on the training rows, from the user's own kernel or columns."""
        if w not in self._outputs:
            self._outputs[w] = self.spaces[w].outputs(self.values[w])
        return self._outputs[w]

    def norm(self, w: Unknown) -> float:
        if isinstance(self.spaces.get(w), KernelSpace):
            return float(np.sqrt(max(self.values[w] @ self.outputs(w), 0)))
        return float(np.linalg.norm(self.values[w]))

    def plain(self, unknown: Unknown) -> np.ndarray:
        """In the coordinates that the primal sees. For a kernel this takes its eigenvectors."""
        space = self.spaces.get(unknown)
        if isinstance(space, KernelSpace):
            return space.plain.pull(self.values[unknown])
        return self.values[unknown]

    def replaced(self, changes: Mapping[Unknown, np.ndarray]) -> "Point":
        outputs = {w: f for w, f in self._outputs.items() if w not in changes}
        return type(self)({**self.values, **changes}, self.spaces, outputs)

    def scaled(self, factor: float) -> "Point":
        values = {x: factor * value for x, value in self.values.items()}
        return Point(values, self.spaces, {w: factor * f for w, f in self._outputs.items()})


class Radius(NamedTuple):
    """A scalar of the user's that was replaced by rho + sum(factor * |centre|^2)."""

    unknown: Unknown
    rho: Unknown
    factors: Mapping[Unknown, Coefficient]  # by centre
    nonnegative: bool

    def shift(self, point: Point) -> float:
        return sum(factor.value * point.norm(c) ** 2 for c, factor in self.factors.items())

    def restored(self, point: Point) -> Point:
        """The point with a value for the user's scalar."""
        shift, rho = self.shift(point), point.values[self.rho]
        rho = np.maximum(rho, -shift) if self.nonnegative else rho
        return point.replaced({self.rho: rho, self.unknown: rho + shift})


class Gradient:
    """A sum of gradients. What reaches a w through rows is kept by row, as the g of Phi' g."""

    def __init__(self) -> None:
        self.direct: dict[Unknown, np.ndarray] = {}
        self.by_row: dict[Unknown, np.ndarray] = {}

    def add(self, unknown: Unknown, vector: np.ndarray, rows: np.ndarray | None = None) -> None:
        if rows is None:
            self.direct[unknown] = self.direct.get(unknown, 0) + vector
            return
        assert unknown.space is not None
        if unknown not in self.by_row:
            self.by_row[unknown] = np.zeros(unknown.space.n_rows)
        self.by_row[unknown][rows] += vector

    def total(self, unknown: Unknown, space: Space | None) -> np.ndarray:
        total = np.zeros(unknown.size) + self.direct.get(unknown, 0)
        if space is not None and unknown in self.by_row:
            total += space.pull(self.by_row[unknown])
        return total
