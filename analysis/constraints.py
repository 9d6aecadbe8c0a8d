"""Constraints as blocks, and explicit slack variables as the losses that they state.

    min over xi of  c'xi  subject to  xi >= t_1, ..., xi >= t_k    is    c' max(t_1, ..., t_k)

With t_2 = 0 this is a hinge, and with a squared cost a squared hinge. So a primal has the same
structure whether it is written with slack variables or with `cp.pos`.
"""

from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import Equality, Inequality, NonNeg, Zero
from .affine import INFINITY, ONE, ZERO, Affine, Role, Unknown, Unsupported
from .blocks import (
    Block,
    Pieces,
    Source,
    box_block,
    excluding,
    inequalities,
    linear_cost,
    squared_maximum,
    unknowns_of,
)
from .conic import conic
from .epigraphs import by_column
from .losses import NormBound
from .terms import Terms

Limit = tuple[Affine, cp.Constraint]  # piece <= 0, and the constraint that it came from


def add_constraints(
    terms: Terms, constraints: list[cp.Constraint], candidates: list[Unknown]
) -> dict[Unknown, Pieces]:
    """Add the constraints as blocks, and eliminate those of the `candidates` that are slacks.

    Return each such slack with the pieces whose maximum it is.
    """
    limits: list[Limit] = []
    for each in filter(has_entries, constraints):
        is_plain = terms.attempt(_add_plain, each, terms, limits)
        if not is_plain and not terms.attempt(conic, each, None, terms):
            terms.others.append(each)
    slacks = {}
    for x in candidates if limits and not terms.others else []:
        with suppress(Unsupported):
            slacks[x] = _eliminate(x, terms, limits)
            limits = [limit for limit in limits if not limit[0].has(x)]
    for source in dict.fromkeys(source for _, source in limits):
        terms.blocks += inequalities([p for p, each in limits if each is source], source)
    return slacks


def declared(variables: list[cp.Variable]) -> list[cp.Constraint]:
    """The constraints that `nonneg=True`, `bounds=`, `PSD=True` and the like stand for."""
    found = []
    for x in variables:
        has = x.attributes
        if has["symmetric"] or has["PSD"] or has["NSD"] or has["hermitian"]:
            found.append(x == (x.T if x.ndim == 2 else cp.swapaxes(x, -2, -1)))
        found += x.domain
        if has["diag"] or has["sparsity"] is not False:
            zero = np.ones(x.shape, dtype=bool)
            zero[np.diag_indices(x.shape[0]) if has["diag"] else tuple(x.sparse_idx)] = False
            found += [x[zero] == 0] if zero.any() else []
    return found


def has_entries(constraint: cp.Constraint) -> bool:
    return all(side.size for side in constraint.args)


def _add_plain(constraint: cp.Constraint, terms: Terms, limits: list[Limit]) -> None:
    """Add an equality as a block, and the affine pieces of an inequality to `limits`."""
    if isinstance(constraint, Equality | Zero):
        argument = terms.reader.affine(constraint.expr)
        terms.blocks.append(box_block("equality", argument, -INFINITY, INFINITY, source=constraint))
        return
    if not isinstance(constraint, Inequality | NonNeg):
        raise Unsupported
    before = len(terms.added)
    found = terms.pieces(constraint.expr, 1 if isinstance(constraint, Inequality) else -1)
    found = [piece for piece in map(_finite, found) if piece.size]
    has_one_bound = len(found) == 1 and len(terms.added) == before + 1
    if not (has_one_bound and _bound_directly(found[0], constraint, terms)):
        limits += [(piece, constraint) for piece in found]


def _finite(piece: Affine) -> Affine:
    """An entry that is bounded by infinity is no constraint."""
    bounded = np.broadcast_to(piece.offset.value, piece.size) > -np.inf
    return piece.take(np.flatnonzero(bounded))


def _bound_directly(piece: Affine, source: Source, terms: Terms) -> bool:
    """Turn |u| <= r with c r + rest <= 0 into |u| + rest / c <= 0."""
    top, block = terms.added[-1], terms.blocks[-1]
    own = piece.parts_in(top)
    if not isinstance(block.loss, NormBound) or len(own) != 1:
        return False
    if not own[0].is_plain or own[0].scale.lowest <= 0:
        return False
    rest = piece.without(top).times(own[0].scale.inverse())
    terms.blocks[-1] = Block(block.loss, (block.argument, rest), source)
    terms.added.pop()
    return True


def _eliminate(slack: Unknown, terms: Terms, limits: list[Limit]) -> Pieces:
    """Replace an unknown that has a cost and only lower bounds by their maximum.

    It raises `Unsupported`, and changes nothing, for any other.
    """
    if slack.role is not Role.OTHER or any(slack in unknowns_of(block) for block in terms.blocks):
        raise Unsupported
    mine = [limit for limit in limits if limit[0].has(slack)]
    found = _lower_bounds(slack, mine)
    source = next((constraint for piece, constraint in mine if len(piece.parts) > 1), None)
    # The slack is computed from the pieces, so they may hold only variables of the user.
    if source is None or any(x.variable is None for piece in found for x in piece.unknowns):
        raise Unsupported
    linear = [each for each in terms.linear if each.argument.has(slack)]
    squares = [square for square in terms.squares if square.argument.has(slack)]
    cost = linear_cost(linear, slack)
    if linear and not squares and cost.lowest >= 0:
        terms.add_maximum(cost, found, source)
    elif squares and not linear and all(square.is_ridge for square in squares):
        found.append(Affine(slack.size))
        weight = sum((square.ridge[1] for square in squares), ZERO)
        terms.blocks.append(squared_maximum(found, weight, source))
    else:
        raise Unsupported
    terms.linear, terms.squares = excluding(terms.linear, linear), excluding(terms.squares, squares)
    return found


def _lower_bounds(slack: Unknown, limits: list[Limit]) -> Pieces:
    """The limits as lower bounds on the whole slack, or `Unsupported` if one is of another kind."""
    found, partial = Pieces(), list[np.ndarray]()
    for piece, constraint in limits:
        own, *more = piece.parts_in(slack)
        if more or not np.all(own.scale.value < 0):
            raise Unsupported
        bound = piece.without(slack)._replace(factor=ONE).times(-own.scale.inverse())
        if own.matrix is None:
            found.append(bound)
            continue
        picks = sparse.csr_array(own.matrix.value)  # each row must pick one entry of the slack
        if np.any(np.diff(picks.indptr) != 1) or np.any(picks.data != 1):
            raise Unsupported
        counts = np.bincount(picks.indices, minlength=slack.size)
        if counts.max() == 1:  # as in xi[rows] >= ...; the other entries get the bound 0
            found.append(bound.mapped(own.matrix.T))
            partial.append(counts)
            continue
        if counts.min() != counts.max():
            raise Unsupported
        groups = np.argsort(picks.indices, kind="stable").reshape(slack.size, -1)
        columns = by_column(constraint.expr, groups)  # as in xi[:, None] >= ...
        if not columns:
            raise Unsupported
        found += [bound.take(*column) for column in columns]
    # The bound 0 must follow from a limit on the whole slack. Rows that do not overlap need no
    # maximum.
    whole = [piece for piece, _ in limits if len(piece.parts) == 1 and piece.part.is_plain]
    nonnegative = any(piece.offset.lowest >= 0 for piece in whole)
    if partial and not (nonnegative and np.max(sum(partial)) > 1):
        raise Unsupported
    return found
