"""The three kinds of term that a problem is made of."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..geometry.graphs import Graph
from ..geometry.kernels import dense
from ..geometry.whitening import signed_roots
from .affine import Affine
from .losses.base import Loss
from .losses.box import Box, BoxKind
from .losses.coefficients import HALF, INFINITY, ZERO, Coefficient, Operation
from .trees import Node
from .unknowns import Unknown

# The part of the user's problem that a term came from.
Source: TypeAlias = Node | None


class Linear(NamedTuple):
    """sum(weight * argument), where the argument has no offset."""

    weight: Coefficient
    argument: Affine

    @property
    def multipliers(self) -> np.ndarray:
        return np.zeros(self.argument.size) + self.weight.value


class Block(NamedTuple):
    """A loss or a constraint. Each of its affine arguments gets a vector of multipliers."""

    loss: Loss
    arguments: tuple[Affine, ...]
    source: Source = None
    name: str = ""
    piece_names: tuple[str, ...] = ()  # of a maximum, whose pieces are named like constraints

    @property
    def argument(self) -> Affine:
        return self.arguments[0]

    @property
    def nonnegative(self) -> Unknown | None:
        """x, if the block is the constraint x >= 0."""
        loss = self.loss
        if not isinstance(loss, Box) or loss.kind != "inequality" or not self.argument.is_plain:
            return None
        ((scale, _, _, x),) = self.argument.parts
        return x if np.all(scale.value < 0) and loss.low is ZERO else None

    @property
    def names(self) -> list[str]:
        """The name of each argument's multipliers."""
        if self.piece_names or len(self.arguments) == 1:
            return list(self.piece_names) or [self.name]
        mark = "," if "_" in self.name else "_"
        return [f"{self.name}{mark}{k + 1}" for k in range(len(self.arguments))]


class Square(NamedTuple):
    """sum(weight * argument^2), or weight * argument' matrix argument.

    A weight may be negative, in a quadratic that is convex only as a whole. A `matrix` is positive
    semi-definite: a graph's L, or Phi'LPhi, or the user's with its `root` R, where R'R = matrix. A
    square has a `name` if a derivation by hand gives it multipliers: those are the losses with
    targets, and the terms that couple two vectors.
    """

    weight: Coefficient
    argument: Affine
    matrix: Coefficient | None = None
    source: Source = None
    root: np.ndarray | None = None
    name: str = ""

    @property
    def graph(self) -> Graph | None:
        return self.matrix.args[0] if self.matrix and self.matrix.op is Operation.GRAPH else None

    @property
    def is_ridge(self) -> bool:
        return self.matrix is None and self.argument.is_plain and self.weight.lowest >= 0

    @property
    def ridge(self) -> tuple[Unknown, Coefficient]:
        """x and c, for a square that `is_ridge`, and so is sum(c * x^2)."""
        ((scale, _, _, x),) = self.argument.parts
        return x, self.weight * scale * scale

    def halved_gradient(self, t: np.ndarray) -> np.ndarray:
        """The m with value m't, where t is the argument's value."""
        if self.graph:
            return self.weight.value * self.graph.times(self.graph.centred(t))
        return self.weight.value * (t if self.matrix is None else self.matrix.value @ t)

    def value(self, t: np.ndarray) -> float:
        return float(self.halved_gradient(t) @ (self.graph.centred(t) if self.graph else t))

    def rooted(self) -> "Square":
        """The same term without a matrix."""
        if self.matrix is None:
            return self
        root = self.graph.R if self.graph else self.root
        if root is None:
            root, _ = signed_roots(dense(self.matrix.value))
        return Square(
            self.weight, self.argument.mapped(Coefficient(root, Operation.ROOT, self.matrix))
        )

    def as_block(self) -> Block:
        """For a square without a matrix or a negative weight."""
        kind: BoxKind = "squared" if np.any(self.argument.offset.value) else "coupling"
        loss = Box(kind, self.argument.size, -INFINITY, INFINITY, HALF * self.weight.inverse())
        return Block(loss, (self.argument,), self.source, self.name)


Term: TypeAlias = Linear | Square | Block
AnyTerm = TypeVar("AnyTerm", bound=Term)


def arguments_of(term: Term) -> Sequence[Affine]:
    return term.arguments if isinstance(term, Block) else [term.argument]


def unknowns_of(term: Term) -> set[Unknown]:
    return {part.unknown for argument in arguments_of(term) for part in argument.parts}


def excluding(terms: Iterable[AnyTerm], unwanted: Iterable[Term]) -> list[AnyTerm]:
    """Terms hold arrays, so they are told apart by identity."""
    skipped = set(map(id, unwanted))
    return [term for term in terms if id(term) not in skipped]
