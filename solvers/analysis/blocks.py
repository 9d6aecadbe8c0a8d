"""Losses and constraints in one form: a maximum over a box of multipliers."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from .affine import Affine, Unsupported, affine, close, constant_factor, ratio
from .known import HALF, INFINITY, MINUS_ONE, ONE, ZERO, Known


class Block(NamedTuple):
    """The sum over entries t of `argument` of

        max over low <= a <= high of  a t - curvature a^2 / 2 - epsilon |a|.

    A hinge of weight C has the box [0, C], an absolute value [-C, C], `t <= 0` the box [0, inf)
    and `t == 0` no bounds. Squared losses have curvature.
    """

    kind: str
    argument: Affine
    low: Known
    high: Known
    curvature: Known = ZERO
    epsilon: Known = ZERO
    source: Any = None  # the cvxpy term or constraint
    name: str = ""


def pieces(expression: cp.Expression, sign: int = 1) -> list[Affine]:
    """Affine functions whose elementwise maximum is sign * expression."""
    size, kind = expression.size, type(expression)
    if kind is (cp.maximum if sign > 0 else cp.minimum):
        return [piece.promoted(size) for arg in expression.args for piece in pieces(arg, sign)]
    if kind is cp.abs and sign > 0:
        inner = affine(expression.args[0])
        return [inner, inner.times(MINUS_ONE)]
    if kind is AddExpression:
        found = [Affine(size)]
        for arg in expression.args:
            addends = pieces(arg, sign)
            found = [piece.plus(addend) for piece in found for addend in addends]
            if len(found) > 8:
                raise Unsupported
        return found
    if not expression.is_constant() and (scaled := constant_factor(expression)):
        scale, inner = scaled
        for direction, factor in ((1, scale), (-1, -scale)):
            if factor.lowest >= 0:
                return [p.promoted(size).times(factor) for p in pieces(inner, sign * direction)]
    return [affine(expression).times(ONE if sign > 0 else MINUS_ONE)]


def maximum(found: list[Affine]) -> tuple[list[Block], Affine]:
    """The maximum of affine pieces, as blocks of unit weight plus an affine remainder."""
    size = found[0].size
    varying = [piece for piece in found if piece.parts]
    floors = [piece.offset for piece in found if not piece.parts]
    floor = Affine(size, (), _largest(floors)) if floors else None
    if len(varying) + bool(floors) == 1:
        return [], floor or varying[0]
    if len(varying) == 1 and floor:
        return [Block("hinge", varying[0].minus(floor), ZERO, ONE)], floor
    if len(varying) != 2:
        raise Unsupported
    first, second = (piece.minus(floor) if floor else piece for piece in varying)
    slope = ratio(second, first)
    if slope is not None and slope.value < 0:
        # second = slope * first + shift: the two cross at or below zero if shift <= 0.
        shift = second.offset - slope * first.offset
        remainder = floor or Affine(size)
        if close(second.offset.value, slope.value * first.offset.value):
            return [_pinball(first, slope)], remainder
        if floor and (-shift).lowest >= 0 and close(slope.value, -1):
            centred = first._replace(offset=(first.offset - second.offset) * HALF)
            epsilon = -(first.offset + second.offset) * HALF
            return [Block("absolute", centred, MINUS_ONE, ONE, epsilon=epsilon)], floor
        if floor and (-shift).lowest >= 0:
            return [Block("hinge", each, ZERO, ONE) for each in (first, second)], floor
    if floor:
        raise Unsupported
    return [Block("hinge", first.minus(second), ZERO, ONE)], second


def _largest(constants: list[Known]) -> Known:
    for candidate in constants:
        if all((candidate - other).lowest >= 0 for other in constants):
            return candidate
    raise Unsupported


def _pinball(first: Affine, slope: Known) -> Block:
    """max(first, slope * first), written on what `first` is a multiple of."""
    if close(slope.value, -1):
        return Block("absolute", first, MINUS_ONE, ONE)
    low, high = sorted([first.factor, first.factor * slope], key=lambda end: end.value)
    return Block("pinball", first.times(first.factor.inverse()), low, high)


def weighted(block: Block, weight: Known, source: Any) -> Block:
    return block._replace(low=weight * block.low, high=weight * block.high, source=source)


def _distance(found: list[Affine]) -> Block:
    """A maximum that is the distance to a half-line or an interval, with its box opened."""
    blocks, remainder = maximum(found)
    if len(blocks) != 1 or remainder.parts or np.any(remainder.offset.value):
        raise Unsupported
    if blocks[0].kind == "pinball":
        raise Unsupported
    return blocks[0]._replace(low=-INFINITY if blocks[0].low is MINUS_ONE else ZERO, high=INFINITY)


def squared(found: list[Affine], weight: Known, source: Any) -> Block:
    """weight * max(found)^2."""
    curvature = HALF * weight.inverse()
    return _distance(found)._replace(kind="squared hinge", curvature=curvature, source=source)


def inequalities(found: list[Affine], source: Any) -> list[Block]:
    """max(found) <= 0."""
    try:
        return [
            _distance([*found, Affine(found[0].size)])._replace(kind="inequality", source=source)
        ]
    except Unsupported:
        return [Block("inequality", piece, ZERO, INFINITY, source=source) for piece in found]


def merged(blocks: list[Block]) -> list[Block]:
    """Join the two halves of a loss that was written as a * pos(u) + b * neg(u)."""
    kept: list[Block] = []
    for block in blocks:
        for k, other in enumerate(kept if block.kind == "hinge" else []):
            slope = ratio(block.argument, other.argument) if other.kind == "hinge" else None
            offsets = block.argument.offset.value, other.argument.offset.value
            if slope and slope.value < 0 and close(offsets[0], slope.value * offsets[1]):
                kept[k] = other._replace(kind="pinball", low=slope * block.high)
                break
        else:
            kept.append(block)
    return kept


def box(block: Block) -> np.ndarray:
    """Rows low, high, curvature and epsilon, with a column for each multiplier."""
    table = np.empty((4, block.argument.size))
    for row, each in zip(table, (block.low, block.high, block.curvature, block.epsilon)):
        row[:] = each.value
    table[:3, np.isinf(table[2])] = 0  # a squared loss of weight zero
    return table
