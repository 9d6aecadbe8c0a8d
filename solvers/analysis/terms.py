"""Split an objective into linear terms, squares and loss blocks."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from . import blocks
from .affine import Affine, Unsupported, affine, constant_factor
from .blocks import Block
from .known import HALF, ONE, TWO, ZERO, Known, known

Huber = type(cp.huber(0))  # the class has another name from cvxpy 1.10 on


class Square(NamedTuple):
    """sum(weight * argument^2), or weight * argument' matrix argument."""

    weight: Known
    argument: Affine
    matrix: Known | None = None
    source: Any = None


@dataclass
class Terms:
    """A sum of terms. `others` holds the weighted cvxpy terms that fit no class."""

    constant: Known = ZERO
    linear: list[tuple[Known, cp.Variable]] = field(default_factory=list)
    squares: list[Square] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    others: list[cp.Expression] = field(default_factory=list)

    def add_affine(self, weight: Known, term: Affine) -> None:
        if term.offset is not ZERO:
            scalars = term.size == 1 and term.offset.is_scalar and weight.is_scalar
            self.constant += weight * term.offset if scalars else weight.dot(term.offset, term.size)
        self.linear += [(p.transposed_times(weight, term.size), p.variable) for p in term.parts]

    def add_maximum(self, weight: Known, found: list[Affine], source: Any) -> None:
        losses, remainder = blocks.maximum(found)
        self.blocks += [blocks.weighted(loss, weight, source) for loss in losses]
        self.add_affine(weight, remainder)

    def add(self, weight: Known, term: cp.Expression) -> None:
        """Add sum(weight * term)."""
        if weight is ZERO:
            return
        try:
            for inner_weight, inner in _summands(weight, term):
                self.add(inner_weight, inner)
        except _Atom:
            try:
                self._add_atom(weight, term)
            except Unsupported:
                self.others.append(term)
        except Unsupported:
            self.others.append(term)

    def _add_atom(self, weight: Known, term: cp.Expression) -> None:
        if term.is_constant():
            return self.add_affine(weight, affine(term))
        convex = weight.lowest >= 0
        kind, whole = type(term), term.size == 1
        if (base := _squared_base(term)) is not None and convex:
            if kind is cp.quad_over_lin:
                weight = weight * known(term.args[1]).inverse()
            return self._add_square(weight, base, term)
        if kind is QuadForm and convex and term.args[1].is_constant():
            return self._add_quadratic_form(weight, term)
        if kind is Huber and convex:
            edge, curvature = TWO * weight * known(term.M), HALF * weight.inverse()
            loss = Block("huber", affine(term.args[0]), -edge, edge, curvature, source=term)
            return self.blocks.append(loss)
        if kind is cp.norm1 and whole and convex:
            loss = Block("absolute", affine(term.args[0]), -weight, weight, source=term)
            return self.blocks.append(loss)
        if convex:
            return self.add_maximum(weight, blocks.pieces(term), term)
        if (-weight).lowest >= 0:
            return self.add_maximum(-weight, blocks.pieces(term, -1), term)
        return self.add_affine(weight, affine(term))

    def _add_square(self, weight: Known, base: cp.Expression, source: cp.Expression) -> None:
        found = blocks.pieces(base)
        if len(found) == 1:
            self.squares.append(Square(weight, found[0], source=source))
        else:
            self.blocks.append(blocks.squared(found, weight, source))

    def _add_quadratic_form(self, weight: Known, term: cp.Expression) -> None:
        argument, matrix = affine(term.args[0]), known(term.args[1], keep_shape=True)
        if not term.args[1].is_psd():
            raise Unsupported
        centred = argument._replace(offset=ZERO)
        if argument.offset is not ZERO:
            pull = weight * (matrix @ argument.offset.spread(argument.size))
            self.add_affine(TWO * pull, centred._replace(offset=HALF * argument.offset))
        self.squares.append(Square(weight, centred, matrix, term))


class _Atom(Exception):
    """An expression is not a weighted sum of smaller ones."""


def _summands(weight: Known, term: cp.Expression) -> list[tuple[Known, cp.Expression]]:
    kind, args = type(term), term.args
    if term.is_constant():
        raise _Atom
    if scaled := constant_factor(term):
        weight, args = weight * scaled[0], [scaled[1]]
    elif kind is Sum and term.size == 1:
        return [(weight, args[0])]
    elif kind is MulExpression and term.size == 1 and any(a.is_constant() for a in args):
        constant, varying = args if args[0].is_constant() else args[::-1]
        return [(weight * known(constant), varying)]
    elif kind is not AddExpression and kind is not Promote:
        raise _Atom
    if any(arg.size not in (1, term.size) for arg in args):
        raise Unsupported
    return [(weight if a.size == term.size else weight.dot(ONE, term.size), a) for a in args]


def _squared_base(term: cp.Expression) -> cp.Expression | None:
    """x, if the term is x^2 elementwise or |x|^2."""
    if type(term) is cp.quad_over_lin and term.size == 1 and term.args[1].is_constant():
        return term.args[0] if term.args[1].value > 0 else None
    if not isinstance(term, Power) or term.p.value != 2:
        return None
    base = term.args[0]
    is_norm = isinstance(base, Pnorm) and base.p == 2 and base.size == 1
    return base.args[0] if is_norm else base
