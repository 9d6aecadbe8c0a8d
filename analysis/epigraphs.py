"""Convex expressions inside other terms, by the epigraph reformulation.

If the objective cannot fall as f(x) rises, then f(x) may be replaced by a new unknown s with the
constraint s >= f(x). No unknown is needed where f is a maximum of a few affine pieces: the term
around it takes the pieces instead, which gives the dual that a person would derive.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import AddExpression, Pnorm
from .affine import INFINITY, MINUS_ONE, ONE, ZERO, Affine, Coefficient, Unknown, Unsupported
from .blocks import Block, Pieces, Source, box_block
from .losses import BoxKind, Exponent, Loss, NormBound, group_of_each
from .reader import Reader, constant_factor, holds_rows, linear
from .trees import kind_of, spreads_only_scalars

SIGNS = {1: ONE, -1: MINUS_ONE}
MOST_PIECES = 8  # of a sum of maxima; beyond this each addend gets an unknown of its own
MOST_COLUMNS = 64  # of a matrix whose maximum in each row is read as that many pieces


@dataclass
class Epigraphs:
    """`added` holds the new unknowns, and `blocks` their constraints.

    `implied` holds the constraints that were found inside terms, such as those of an indicator.
    """

    reader: Reader
    blocks: list[Block] = field(default_factory=list)
    added: list[Unknown] = field(default_factory=list)
    implied: list[cp.Constraint] = field(default_factory=list)

    def attempt(self, step: Callable[..., object], *args: object) -> bool:
        """Whether step(*args) could add its term. If not, its blocks and unknowns are dropped."""
        n_blocks, n_added = len(self.blocks), len(self.added)
        try:
            step(*args)
        except Unsupported:
            del self.blocks[n_blocks:], self.added[n_added:]
            return False
        return True

    def add_block(self, loss: Loss, source: Source, *arguments: Affine) -> None:
        self.blocks.append(Block(loss, arguments, source))

    def unknown(self, letter: str, size: int) -> Affine:
        """A new unknown, which is no variable of the user's."""
        self.added.append(Unknown(f"{letter}_{len(self.added) + 1}", size))
        return Affine.of(self.added[-1])

    def pieces(self, expression: cp.Expression, sign: int = 1) -> Pieces:
        """Affine functions whose maximum, minimised over new unknowns, is sign * expression.

        They may replace the expression wherever the objective cannot fall as it increases.
        """
        size, kind, args = expression.size, type(expression), expression.args
        if expression.is_affine():
            return [self.reader.affine(expression).times(SIGNS[sign])]
        if kind is (cp.maximum if sign > 0 else cp.minimum):
            return [piece.promoted(size) for arg in args for piece in self.pieces(arg, sign)]
        if kind is cp.abs and sign > 0:
            return self.magnitude(args[0])
        if kind is AddExpression and spreads_only_scalars(expression):
            found = [Affine(size)]
            for arg in args:
                addends = self.pieces(arg, sign)
                if len(found) > 1 and len(addends) > 1 and len(found) * len(addends) > MOST_PIECES:
                    addends = [self.above(addends, arg)]
                found = [piece.plus(addend) for piece in found for addend in addends]
            return found
        scaled = constant_factor(expression)
        if scaled:
            scale, inner = scaled
            if scale is ZERO:
                return [Affine(size)]
            direction = sign_of(scale)
            factor = SIGNS[direction] * scale
            return [p.promoted(size).times(factor) for p in self.pieces(inner, sign * direction)]
        if kind is (cp.max if sign > 0 else cp.min):
            return self._largest(expression, sign)
        p = exponent_of(expression)
        if p and sign > 0:
            return [self._norm(expression, p)]

        def read(arg: cp.Expression, factor: Coefficient) -> Affine:
            if arg.is_affine():
                return self.reader.affine(arg)
            direction = sign * sign_of(factor)
            return self.above(self.pieces(arg, direction), arg).times(SIGNS[direction])

        return [linear(expression, read).times(SIGNS[sign])]

    def magnitude(self, expression: cp.Expression) -> Pieces:
        """The pieces of the absolute value of an affine expression, or of one with a known sign."""
        if expression.is_affine():
            inner = self.reader.affine(expression)
            return [inner, inner.times(MINUS_ONE)]
        if not expression.is_nonneg() and not expression.is_nonpos():
            raise Unsupported
        return self.pieces(expression, 1 if expression.is_nonneg() else -1)

    def under_a_norm(self, expression: cp.Expression) -> Affine:
        """An affine expression that may stand for this one inside a norm."""
        if expression.is_affine():
            return self.reader.affine(expression)
        return self.above(self.magnitude(expression), expression)

    def above(self, found: Pieces, source: Source, groups: np.ndarray | None = None) -> Affine:
        """A new unknown that is at least every piece; with `groups`, one entry for each group."""
        if len(found) == 1 and groups is None:
            return found[0]
        top = self.unknown("s", found[0].size if groups is None else len(groups))
        repeated = top
        if groups is not None:
            owners = group_of_each(groups)
            repeated = top.promoted(groups.size) if len(groups) == 1 else top.take(owners, groups)
        for piece in found:
            kind: BoxKind = "piece" if piece.parts else "inequality"
            self.blocks.append(
                box_block(kind, piece.minus(repeated), ZERO, INFINITY, source=source)
            )
        return top

    def _largest(self, atom: cp.Expression, sign: int) -> Pieces:
        """The pieces of `cp.max`, or with the sign -1 of minus `cp.min`."""
        (arg,), groups = atom.args, groups_of(atom)
        stacked = kind_of(arg) == "Vstack" and atom.axis == 0
        if stacked and all(each.size == atom.size for each in arg.args):
            return [piece for each in arg.args for piece in self.pieces(each, sign)]
        columns = by_column(arg, groups)
        if columns:
            return [piece.take(*column) for piece in self.pieces(arg, sign) for column in columns]
        return [self.above(self.pieces(arg, sign), atom, groups)]

    def _norm(self, atom: cp.Expression, p: Exponent) -> Affine:
        """An affine expression in new unknowns that are kept above the norm."""
        (arg,), groups = atom.args, groups_of(atom)
        if p == inf:
            return self.above(self.magnitude(arg), atom, groups)
        if p == 1:
            sizes = self.above(self.magnitude(arg), atom)
            total = cp.sum(cp.Variable(arg.shape), axis=atom.axis)
            return linear(total, lambda *_: sizes)
        inner, top = self.under_a_norm(arg), self.unknown("r", atom.size)
        self.add_block(NormBound(p, norm_groups(atom)), atom, inner, top.times(MINUS_ONE))
        return top


def sign_of(factor: Coefficient) -> int:
    """The sign of a factor, which keeps a convex expression convex or makes it concave."""
    if np.min(factor.value) >= 0:
        return 1
    if np.max(factor.value) <= 0:
        return -1
    raise Unsupported


def groups_of(atom: cp.Expression) -> np.ndarray:
    """For each entry of an atom along an axis, a row with the entries of its argument."""
    (arg,), axis = atom.args, getattr(atom, "axis", None)
    entries = np.arange(arg.size)
    if atom.size == 1:
        return entries[None, :]
    if not isinstance(axis, int) or arg.ndim != 2:
        raise Unsupported
    return np.moveaxis(entries.reshape(arg.shape, order="F"), axis, 1)


def norm_groups(norm: cp.Expression) -> np.ndarray | None:
    """The losses on norms take None for one group of all entries."""
    return None if norm.size == 1 else groups_of(norm)


def by_column(matrix: cp.Expression, groups: np.ndarray) -> list[tuple[np.ndarray, cp.Expression]]:
    """If the groups are the few outputs of each training row: the first of each, and so on.

    Each comes as its places in the matrix, and as an expression. Otherwise the list is empty.
    """
    if (
        matrix.ndim != 2
        or groups.shape[1] > min(len(groups), MOST_COLUMNS)
        or not holds_rows(matrix)
    ):
        return []
    places = np.arange(matrix.size).reshape(matrix.shape, order="F")
    if np.array_equal(groups, places):
        return [(column, matrix[:, j]) for j, column in enumerate(groups.T)]
    if np.array_equal(groups, places.T):
        return [(column, matrix[j, :]) for j, column in enumerate(groups.T)]
    return []


def exponent_of(atom: cp.Expression) -> Exponent:
    """p if the atom is a p-norm, and else 0."""
    if isinstance(atom, Pnorm):
        return atom.p if atom.p >= 1 else 0
    return {cp.norm1: 1, cp.norm_inf: inf}.get(type(atom), 0)
