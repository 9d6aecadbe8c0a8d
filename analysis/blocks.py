"""The three kinds of term that a problem is made of, each on affine arguments t:

    Linear   sum(weight * t)
    Square   sum(weight * t^2), or weight * t'Mt
    Block    g(t), for a loss or a constraint g

The second half finds the `Box` that equals a maximum of affine pieces. For example, max(t, 0) is a
hinge, max(t, -tau t) a pinball loss, and max(t - epsilon, -t - epsilon, 0) a tube.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..geometry.factorisations import signed_roots
from ..geometry.graphs import Graph
from ..geometry.kernels import dense
from .affine import (
    HALF,
    INFINITY,
    MINUS_ONE,
    ONE,
    ZERO,
    Affine,
    Coefficient,
    Operation,
    Unknown,
    Unsupported,
    close,
    ratio,
)
from .losses import Box, BoxKind, Loss
from .trees import Node

# Affine expressions that stand for their maximum, entry by entry.
Pieces: TypeAlias = list[Affine]
# The part of the user's problem that a term came from.
Source: TypeAlias = Node | None


class Linear(NamedTuple):
    """sum(weight * argument), where the argument has no offset."""

    weight: Coefficient
    argument: Affine

    @property
    def multipliers(self) -> np.ndarray:
        """The weights as a vector, which is the term's gradient in its argument."""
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
        scale, _, _, x = self.argument.part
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
    targets, and the terms that couple two vectors. A form whose matrix is not semi-definite is
    a difference of squares, each of which keeps the `whole` form for printing.
    """

    weight: Coefficient
    argument: Affine
    matrix: Coefficient | None = None
    source: Source = None
    root: np.ndarray | None = None
    name: str = ""
    whole: "Square | None" = None

    @property
    def graph(self) -> Graph | None:
        """The graph, if `matrix` is its Laplacian."""
        return self.matrix.args[0] if self.matrix and self.matrix.op is Operation.GRAPH else None

    @property
    def is_ridge(self) -> bool:
        """Whether it is a non-negative multiple of each squared entry of one unknown."""
        return self.matrix is None and self.argument.is_plain and self.weight.lowest >= 0

    @property
    def ridge(self) -> tuple[Unknown, Coefficient]:
        """x and c, for a square that `is_ridge`, and so is sum(c * x^2)."""
        scale, _, _, x = self.argument.part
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
        kind: BoxKind = "squared" if self.argument.has_offset else "coupling"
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


def linear_cost(terms: Iterable[Linear], x: Unknown) -> Coefficient:
    """The coefficient of an unknown that is no w."""
    costs = (part.cost(weight, t.size) for weight, t in terms for part in t.parts_in(x))
    return sum(costs, ZERO)


# --- Maxima of affine pieces as box losses ---


def box_block(
    kind: BoxKind, argument: Affine, *fields: Coefficient, source: Source = None
) -> Block:
    """`fields` are the box's low, high, curvature and epsilon."""
    return Block(Box(kind, argument.size, *fields), (argument,), source)


def box_of(block: Block) -> Box:
    """The loss of a block that is known to be a box."""
    assert isinstance(block.loss, Box)
    return block.loss


def as_boxes(found: Pieces) -> tuple[list[Block], Affine]:
    """The maximum of affine pieces, as boxes of unit weight plus an affine remainder.

    It raises `Unsupported` if the pieces are unrelated. Their loss is then a `Maximum`.
    """
    size = found[0].size
    varying = [piece for piece in found if piece.parts]
    floors = [piece.offset for piece in found if not piece.parts]
    floor = Affine(size, (), _largest(floors)) if floors else None
    pieces = [*varying, floor] if floor else varying
    if len(pieces) == 1:
        return [], pieces[0]
    first, second = pieces[:2]
    slope = ratio(second, first) if len(varying) == 2 else None
    if slope is not None and slope.value < 0:
        up, down = (piece.minus(floor) if floor else piece for piece in varying)
        if close(down.offset.value, slope.value * up.offset.value):
            return [_pinball(up, slope)], floor or Affine(size)
        if floor and (slope * up.offset - down.offset).lowest >= 0:  # they cross below the floor
            if not close(slope.value, -1):
                return [box_block("hinge", each, ZERO, ONE) for each in (up, down)], floor
            centred = up._replace(offset=(up.offset - down.offset) * HALF)
            epsilon = -(up.offset + down.offset) * HALF
            return [box_block("absolute", centred, MINUS_ONE, ONE, ZERO, epsilon)], floor
    if len(pieces) == 2:
        return [box_block("hinge", first.minus(second), ZERO, ONE)], second
    return _along_one_line(varying, floor)


def _along_one_line(varying: Pieces, floor: Affine | None) -> tuple[list[Block], Affine]:
    """Multiples of one expression plus constants: a hinge at each kink, if every piece is used."""
    lines = [(ZERO, floor)] if floor else []
    for piece in varying:
        slope = ratio(piece, varying[0])
        if slope is None:
            raise Unsupported
        lines.append((slope, piece))
    lines.sort(key=lambda line: line[0].value)
    blocks, last = list[Block](), -np.inf
    for (before, low), (after, high) in pairwise(lines):
        rise = after - before
        if rise.value <= 0:
            raise Unsupported
        argument = varying[0]._replace(offset=(high.offset - low.offset) * rise.inverse())
        kink = -argument.offset.value
        if np.any(kink < last):
            raise Unsupported
        blocks.append(box_block("hinge", argument, ZERO, rise))
        last = kink
    return blocks, lines[0][1]


def _largest(constants: list[Coefficient]) -> Coefficient:
    """The constant that is at least each of the others in every entry."""
    for candidate in constants:
        if all((candidate - other).lowest >= 0 for other in constants):
            return candidate
    raise Unsupported


def _pinball(first: Affine, slope: Coefficient) -> Block:
    """max(first, slope * first), with the scalar factor of `first` moved into the box."""
    if close(slope.value, -1):
        return box_block("absolute", first, MINUS_ONE, ONE)
    low, high = sorted([first.factor, first.factor * slope], key=lambda end: end.value)
    return box_block("pinball", first.times(first.factor.inverse()), low, high)


def _distance(found: Pieces, kind: BoxKind, curvature: Coefficient, source: Source) -> Block:
    """An open box, if max(found) is a distance to a half-line or to an interval."""
    blocks, remainder = as_boxes(found)
    if len(blocks) != 1 or remainder.parts or remainder.has_offset:
        raise Unsupported
    loss = box_of(blocks[0])
    if loss.kind == "pinball" or loss.high is not ONE:
        raise Unsupported
    low = -INFINITY if loss.low is MINUS_ONE else ZERO
    return box_block(
        kind, blocks[0].argument, low, INFINITY, curvature, loss.epsilon, source=source
    )


def squared_maximum(found: Pieces, weight: Coefficient, source: Source) -> Block:
    """weight * max(found)^2."""
    return _distance(found, "squared hinge", HALF * weight.inverse(), source)


def inequalities(found: Pieces, source: Source) -> list[Block]:
    """max(found) <= 0."""
    if len(found) == 2 and found[0].size == found[1].size:
        with suppress(Unsupported):
            return [_distance([*found, Affine(found[0].size)], "inequality", ZERO, source)]
    return [box_block("inequality", piece, ZERO, INFINITY, source=source) for piece in found]


MOST_PAIRED = 30  # blocks, among which the halves of a pinball loss are looked for, pair by pair


def with_pinballs(blocks: list[Block]) -> list[Block]:
    """Join the two halves of a loss that was written as a * pos(u) + b * neg(u)."""
    kept: list[Block] = []
    for block in blocks:
        may_pair = block.loss.kind == "hinge" and len(kept) < MOST_PAIRED
        for k, other in enumerate(kept if may_pair else []):
            slope = ratio(block.argument, other.argument) if other.loss.kind == "hinge" else None
            offsets = block.argument.offset.value, other.argument.offset.value
            if slope and slope.value < 0 and close(offsets[0], slope.value * offsets[1]):
                loss = replace(box_of(other), kind="pinball", low=slope * box_of(block).high)
                kept[k] = other._replace(loss=loss)
                break
        else:
            kept.append(block)
    return kept
