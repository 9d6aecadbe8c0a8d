"""Split an objective into linear terms, squares and loss blocks."""

from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import MulExpression, QuadForm, multiply
from . import piecewise, quadratics
from .affine import Affine, Unsupported
from .blocks import Block, Linear, Source, Square
from .conic import conic
from .epigraphs import Epigraphs, exponent_of, groups_of
from .losses.coefficients import (
    HALF,
    INFINITY,
    ONE,
    TWO,
    ZERO,
    Coefficient,
    Operation,
    coefficient_of,
)
from .losses.maximum import Maximum
from .losses.norms import Exponent, Norm
from .losses.perspective import Perspective
from .losses.smooth import Entropy, Exponential, Logarithm, Logistic, LogSumExp
from .summands import summands
from .unknowns import Role


@dataclass
class Terms(Epigraphs):
    """A sum of terms. `others` holds the cvxpy terms that are not convex."""

    constant: Coefficient = ZERO
    linear: list[Linear] = field(default_factory=list)
    squares: list[Square] = field(default_factory=list)
    others: list[Source] = field(default_factory=list)

    def add_affine(self, weight: Coefficient, term: Affine) -> None:
        if term.offset is not ZERO:
            scalars = term.size == 1 and term.offset.is_scalar and weight.is_scalar
            self.constant += weight * term.offset if scalars else weight.dot(term.offset, term.size)
        self.linear += [Linear(weight, Affine(term.size, (part,))) for part in term.parts]

    def add_maximum(self, weight: Coefficient, found: list[Affine], source: Source) -> None:
        """Add sum(weight * max(found)), as box losses where the pieces allow that."""
        try:
            losses, remainder = piecewise.maximum(found)
        except Unsupported:
            return self.blocks.append(Block(Maximum(weight, found[0].size), tuple(found), source))
        for block in losses:
            self.blocks.append(
                Block(piecewise.box_of(block).weighted(weight), block.arguments, source)
            )
        return self.add_affine(weight, remainder)

    def add(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add sum(weight * term)."""
        if weight is ZERO or not term.size:
            return None
        if term.is_affine():
            return self.add_affine(weight, self.reader.affine(term))
        if (inner := summands(weight, term)) is not None:
            for each in inner:
                self.add(*each)
            return None
        for method in (self._add_atom, self._add_conic):
            before = len(self.blocks), len(self.added)
            try:
                return method(weight, term)
            except Unsupported:
                del self.blocks[before[0] :], self.added[before[1] :]
        self.others.append(term if weight.lowest >= 0 else -term)
        return None

    def _add_conic(self, weight: Coefficient, term: cp.Expression) -> None:
        self.add_affine(ONE, conic(term, weight, self))

    def _add_atom(self, weight: Coefficient, term: cp.Expression) -> None:
        kind = type(term)
        if (base := quadratics.squared_base(term)) is not None:
            scale = coefficient_of(term.args[1]).inverse() if kind is cp.quad_over_lin else ONE
            return self._add_square(weight * scale, base, term)
        if kind is QuadForm:
            return self.squares.extend(quadratics.quadratic_form(weight, term, self.reader))
        if kind in (MulExpression, multiply):
            return self.squares.extend(quadratics.bilinear(weight, term, self.reader))
        if weight.lowest >= 0:
            return self._add_convex(weight, term)
        if (-weight).lowest >= 0:
            return self._add_concave(-weight, term)
        raise Unsupported

    def _add_convex(self, weight: Coefficient, term: cp.Expression) -> None:
        kind, args = type(term), term.args
        if kind is cp.HuberAtom:
            return self._add_huber(weight, term)
        if kind is cp.quad_over_lin and term.size == 1:
            return self._add_perspective(weight, term)
        if kind is cp.logistic or kind is cp.exp:
            argument = self.above(self.pieces(args[0]), args[0])
            loss = (Logistic if kind is cp.logistic else Exponential)(weight, term.size)
            return self.blocks.append(Block(loss, (argument,), term))
        if kind is cp.log_sum_exp:
            argument, groups = self.above(self.pieces(args[0]), args[0]), groups_of(term)
            groups = np.arange(argument.size)[None, :] if groups is None else groups
            return self.blocks.append(
                Block(LogSumExp(weight, term.size, groups), (argument,), term)
            )
        if kind is cp.kl_div or kind is cp.rel_entr:
            return self._add_divergence(weight, term)
        if kind is cp.sum_largest and term.size == 1 and term.k <= args[0].size:
            return self._add_sum_largest(weight, term)
        if (p := exponent_of(term)) and self._add_norm(weight, term, 1):
            return None
        if p == 1 and term.size == 1:
            return self.add_maximum(weight, self.magnitude(args[0]), term)
        self.add_maximum(weight, self.pieces(term), term)
        return None

    def _add_concave(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add -sum(weight * term)."""
        if type(term) is cp.entr or type(term) is cp.log:
            loss = (Entropy if type(term) is cp.entr else Logarithm)(weight, term.size)
            return self.blocks.append(Block(loss, (self.reader.affine(term.args[0]),), term))
        self.add_maximum(weight, self.pieces(term, -1), term)
        return None

    def _add_square(self, weight: Coefficient, base: cp.Expression, term: cp.Expression) -> None:
        if square := quadratics.graph_square(weight, base, term, self.reader):
            return self.squares.append(square)
        if base.is_affine():
            argument = self.reader.affine(base)
            return self.squares.extend(quadratics.plain_squares(weight, argument, term))
        if weight.lowest < 0:
            raise Unsupported
        if weight.is_scalar and (norms := _stacked_norms(base)):
            for each in norms:
                self.add(weight, cp.square(each))
            return None
        if base.size == 1 and exponent_of(base) and self._add_norm(weight, base, 2):
            return None
        found = self.magnitude(base)
        try:
            self.blocks.append(piecewise.squared(found, weight, term))
        except Unsupported:
            self.squares.append(Square(weight, self.above(found, base), source=term))

    def _add_perspective(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add |w|^2 / mu, where mu is a kernel weight. A twin's |v|^2 / mu gives two blocks."""
        if not all(arg.is_affine() for arg in term.args):
            raise Unsupported
        top, mu = map(self.reader.affine, term.args)
        if not mu.parts or any(x.role is not Role.OTHER for x in mu.unknowns):
            raise Unsupported
        for square in quadratics.plain_squares(weight, top, term):
            if not square.is_ridge:
                raise Unsupported
            scale, _, _, unknown = square.argument.parts[0]
            factor = square.weight * scale * scale
            if unknown.role is Role.OTHER or not factor.is_scalar or factor.value <= 0:
                raise Unsupported
            self.blocks.append(Block(Perspective(factor), (Affine.of(unknown), mu), term))

    def _add_huber(self, weight: Coefficient, term: cp.Expression) -> None:
        block = piecewise.distance(self.magnitude(term.args[0]))
        edge, shape = TWO * weight * coefficient_of(term.M), piecewise.box_of(block)
        low = ZERO if shape.low is ZERO else -edge
        loss = replace(shape, kind="huber", low=low, high=edge, curvature=HALF * weight.inverse())
        self.blocks.append(Block(loss, block.arguments, term))

    def _add_norm(self, weight: Coefficient, term: cp.Expression, power: int) -> bool:
        """Add a norm, or a norm of norms, unless it is piecewise linear."""
        (inner,), q, groups = term.args, exponent_of(term), None
        assert q is not None
        norms = _stacked_norms(inner) if term.size == 1 else None
        if norms and len(norms) == 1 and power == 2:
            self.add(weight, cp.square(norms[0]))
            return True
        if norms and len(exponents := {_exponent(each) for each in norms}) == 1:
            (p,), inside = exponents, [each.args[0] for each in norms]
        elif term.size == 1 and inner.size > 1 and exponent_of(inner):
            p, inside, groups = exponent_of(inner), inner.args, groups_of(inner)
        else:
            p, q, inside, groups = q, 1, [inner], groups_of(term)
        assert p is not None
        if p in (1, INFINITY.value) and q in (1, INFINITY.value):
            return False
        arguments = tuple(self.under_a_norm(each) for each in inside)
        self.blocks.append(Block(Norm(weight, p, q, power, groups), arguments, term))
        return True

    def _add_sum_largest(self, weight: Coefficient, term: cp.Expression) -> None:
        """The least value over s of k s + sum(pos(t - s))."""
        found, level = self.pieces(term.args[0]), self.unknown("s", 1, term)
        excess = [*(piece.minus(level) for piece in found), Affine(found[0].size)]
        self.add_maximum(weight, excess, term)
        self.add_affine(weight * Coefficient(float(term.k), Operation.SETTING, term), level)

    def _add_divergence(self, weight: Coefficient, term: cp.Expression) -> None:
        """x log(x / y), less x - y in `kl_div`, where one of the two is a positive constant."""
        x, y = (self.reader.affine(arg).promoted(term.size) for arg in term.args)
        fixed = y.offset if not y.parts else x.offset
        if (x.parts and y.parts) or fixed.lowest <= 0:
            raise Unsupported
        logarithm = Coefficient(np.log(fixed.value), Operation.LOG, fixed)
        if x.parts:
            self.blocks.append(Block(Entropy(weight, term.size), (x,), term))
            self.add_affine(-weight * logarithm, x)
        else:
            self.blocks.append(Block(Logarithm(weight * fixed, term.size), (y,), term))
            self.add_affine(weight * logarithm, x)
        if type(term) is cp.kl_div:
            self.add_affine(weight, y.minus(x))


def _exponent(norm: cp.Expression) -> Exponent | None:
    """cvxpy turns any norm of one number into the 1-norm."""
    return 2 if norm.args[0].size == 1 else exponent_of(norm)


def _stacked_norms(expression: cp.Expression) -> list[cp.Expression] | None:
    """The norms, if the expression is a vector of them made by `hstack`."""
    if type(expression).__name__ not in ("Hstack", "Vstack"):
        return None
    found = []
    for entry in expression.args:
        while type(entry).__name__ == "reshape":
            entry = entry.args[0]
        if entry.size != 1 or not exponent_of(entry):
            return None
        found.append(entry)
    return found
