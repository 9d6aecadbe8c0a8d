"""Solve a primal that has a maximum of several pieces as a few primals with hinge losses.

Choose one piece p in each row as its base. Then

    max_j t_j  <=  t_p + the sum over j != p of max(t_j - t_p, 0).

The dual of the right side is the dual of the left side without the constraint a_p >= 0, where
a_p = w - the sum of the other multipliers. So if its solution has a_p >= 0, it solves both.
Otherwise the piece with the largest multiplier becomes the base, and the next round starts.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...analysis.affine import ONE, ZERO, Affine, Coefficient
from ...analysis.blocks import Block, Linear, box_block
from ...analysis.losses import Maximum
from ...analysis.reduction import Multipliers
from ...analysis.structure import Structure
from ..algorithms.qp import WarmStart
from ..problem import Attempt, ConvexProblem, Route

ROUNDS = 25
ROUGH = 0.3  # the tolerance of the first round, which only serves to choose the bases
SMALL_DEFICIT = 5e-3  # after the first round, which may be only its error, so the bases are kept

# For each maximum, by its place among the blocks: the pieces of each row, with the base first.
Orders = dict[int, np.ndarray]


def pieces_attempts(problem: ConvexProblem, inner: Route) -> Iterator[Attempt]:
    """Takes quadratic terms with maxima of several pieces, if `inner` can solve each round."""
    structure, wanted = problem.structure, problem.settings.tol
    if not structure.is_piecewise_quadratic or structure.is_quadratic:
        return
    orders, tol = _first_orders(structure), max(ROUGH, wanted)
    warm_start = WarmStart()
    for _ in range(ROUNDS):
        settings = replace(problem.settings, tol=tol)
        hinged = ConvexProblem(_with_hinges(structure, orders), settings, warm_start)
        for attempt in inner(hinged):
            multipliers = _by_piece(structure, attempt.multipliers, orders)
            deficit = _deficit(multipliers, orders)
            if tol <= wanted:
                yield replace(attempt, source=("fast", "pieces"), multipliers=multipliers)
            if tol > wanted or deficit > 1e-12:
                break
        else:
            return
        is_rough, tol = tol > wanted, wanted
        if is_rough and deficit < SMALL_DEFICIT:
            continue
        for k in orders:
            multipliers[k] = structure.blocks[k].loss.project(multipliers[k])
            orders[k] = _largest_first(multipliers[k])
        warm_start.move_to(_by_hinge(multipliers, orders))


def _largest_first(scores: list[np.ndarray]) -> np.ndarray:
    """In each row, the piece with the largest score is the base, and swaps places with piece 0."""
    base, order = np.argmax(scores, axis=0), np.indices(np.shape(scores))[0]
    order[base, np.arange(len(base))], order[0] = 0, base
    return order


def _first_orders(structure: Structure) -> Orders:
    """The base is the lowest piece at zero, which is usually the one of a row without loss."""
    orders = {}
    for k, block in enumerate(structure.blocks):
        if isinstance(block.loss, Maximum):
            depths = [
                -piece.offsets if piece.parts else np.full(piece.size, np.inf)
                for piece in block.arguments
            ]
            orders[k] = _largest_first(depths)
    return orders


def _combined(pieces: tuple[Affine, ...], factors: np.ndarray) -> Affine:
    """The sum of the pieces, each with its row of factors."""
    total = Affine(pieces[0].size)
    for piece, factor in zip(pieces, factors):
        if factor.any():
            total = total.plus(piece.times(Coefficient(factor)))
    return total


def _with_hinges(structure: Structure, orders: Orders) -> Structure:
    """Each maximum becomes its base, as a linear term, and a hinge for each other piece."""
    constant, linear, blocks = structure.constant, list(structure.linear), list[Block]()
    for k, block in enumerate(structure.blocks):
        loss = block.loss
        if not isinstance(loss, Maximum):
            blocks.append(block)
            continue
        base, *others = (np.eye(len(orders[k])).take(each, axis=1) for each in orders[k])
        first = _combined(block.arguments, base * loss.w)
        constant += Coefficient(first.offset.total)
        if first.parts:
            linear.append(Linear(ONE, first._replace(offset=ZERO)))
        for other in others:
            blocks.append(
                box_block("hinge", _combined(block.arguments, other - base), ZERO, loss.weight)
            )
    return replace(structure, constant=constant, linear=linear, blocks=blocks)


def _by_piece(structure: Structure, of_hinges: Multipliers, orders: Orders) -> Multipliers:
    """The multipliers of the pieces, from those of the hinges."""
    given, found = iter(of_hinges), []
    for k, block in enumerate(structure.blocks):
        if not isinstance(block.loss, Maximum):
            found.append(next(given))
            continue
        others = [next(given)[0] for _ in block.arguments[1:]]
        a = np.array([block.loss.w - sum(others), *others])
        found.append(list(np.take_along_axis(a, orders[k], 0)))  # a swap is its own inverse
    return found


def _deficit(multipliers: Multipliers, orders: Orders) -> float:
    """The negative multipliers of the bases, as a share of the total weight."""
    negative = sum(np.maximum(-np.array(multipliers[k]), 0).sum() for k in orders)
    return float(negative / (sum(np.sum(multipliers[k]) for k in orders) or 1.0))


def _by_hinge(multipliers: Multipliers, orders: Orders) -> np.ndarray:
    """The inverse of `_by_piece`, with the multipliers stacked."""
    parts: list[np.ndarray] = []
    for k, each in enumerate(multipliers):
        parts += list(np.take_along_axis(np.array(each), orders[k], 0)[1:]) if k in orders else each
    return np.concatenate(parts)
