"""Split an objective into linear terms, squares and loss blocks."""

from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import MulExpression, QuadForm, multiply
from . import piecewise, quadratics
from .affine import Affine, Unsupported
from .blocks import Linear, Source, Square
from .conic import conic
from .epigraphs import Epigraphs, exponent_of, groups_of, norm_groups, sign_of
from .losses.coefficients import (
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
from .losses.smooth import CONCAVE, INCREASING, Entropy, Logarithm, LogSumExp
from .summands import summands
from .trees import Node, kind_of
from .unknowns import Role


@dataclass
class Terms(Epigraphs):
    """A sum of terms. `others` holds the cvxpy terms that are not convex."""

    constant: Coefficient = ZERO
    linear: list[Linear] = field(default_factory=list)
    squares: list[Square] = field(default_factory=list)
    others: list[Node] = field(default_factory=list)

    def add_affine(self, weight: Coefficient, term: Affine) -> None:
        if term.offset is not ZERO:
            scalars = term.size == 1 and term.offset.is_scalar and weight.is_scalar
            self.constant += weight * term.offset if scalars else weight.dot(term.offset, term.size)
        self.linear += [Linear(weight, Affine(term.size, (part,))) for part in term.parts]

    def add_maximum(self, weight: Coefficient, found: list[Affine], source: Source) -> None:
        """Add sum(weight * max(found)), as box losses where the pieces allow that."""
        try:
            hinges, remainder = piecewise.maximum(found)
        except Unsupported:
            self.add_block(Maximum(weight, found[0].size), source, *found)
            return
        for block in hinges:
            self.add_block(piecewise.box_of(block).weighted(weight), source, block.argument)
        self.add_affine(weight, remainder)

    def add(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add sum(weight * term): as known losses if possible, and else in conic form."""
        if weight is ZERO or not term.size:
            return
        if term.is_affine():
            self.add_affine(weight, self.reader.affine(term))
            return
        inner = summands(weight, term)
        if inner is not None:
            for each in inner:
                self.add(*each)
        elif not any(self.attempt(way, weight, term) for way in (self._add_atom, self._add_conic)):
            self.others.append(term if weight.lowest >= 0 else -term)

    def _add_conic(self, weight: Coefficient, term: cp.Expression) -> None:
        self.add_affine(ONE, conic(term, weight, self))

    def _add_atom(self, weight: Coefficient, term: cp.Expression) -> None:
        """Quadratic terms may have weights of both signs. Any other must be convex by itself."""
        kind, base = type(term), quadratics.squared_base(term)
        if base is not None:
            scale = coefficient_of(term.args[1]).inverse() if kind is cp.quad_over_lin else ONE
            self._add_square(weight * scale, base, term)
        elif kind is QuadForm:
            self.squares += quadratics.quadratic_form(weight, term, self.reader)
        elif kind in (MulExpression, multiply):
            self.squares += quadratics.bilinear(weight, term, self.reader)
        elif sign_of(weight) > 0:
            self._add_convex(weight, term)
        elif kind in CONCAVE:
            argument = self.reader.affine(term.args[0])
            self.add_block(CONCAVE[kind](-weight, term.size), term, argument)
        else:
            self.add_maximum(-weight, self.pieces(term, -1), term)

    def _add_convex(self, weight: Coefficient, term: cp.Expression) -> None:
        kind, inner, p = type(term), term.args[0], exponent_of(term)
        if kind in INCREASING:
            argument = self.above(self.pieces(inner), inner)
            self.add_block(INCREASING[kind](weight, term.size), term, argument)
        elif kind is cp.log_sum_exp:
            argument = self.above(self.pieces(inner), inner)
            self.add_block(LogSumExp(weight, term.size, groups_of(term)), term, argument)
        elif kind is cp.HuberAtom:
            self._add_huber(weight, term)
        elif kind is cp.quad_over_lin and term.size == 1:
            self._add_perspective(weight, term)
        elif kind in (cp.kl_div, cp.rel_entr):
            self._add_divergence(weight, term)
        elif kind is cp.sum_largest and term.size == 1 and term.k <= inner.size:
            self._add_sum_largest(weight, term)
        elif not (p and self._add_norm(weight, term, 1)):
            is_sum = p == 1 and term.size == 1  # of absolute values
            self.add_maximum(weight, self.magnitude(inner) if is_sum else self.pieces(term), term)

    def _add_square(self, weight: Coefficient, base: cp.Expression, term: cp.Expression) -> None:
        """Add sum(weight * base^2)."""
        through_graph = quadratics.graph_square(weight, base, term, self.reader)
        norms = _stacked_norms(base)
        if through_graph:
            self.squares.append(through_graph)
        elif base.is_affine():
            self.squares += quadratics.plain_squares(weight, self.reader.affine(base), term)
        elif weight.lowest < 0:
            raise Unsupported
        elif norms and weight.is_scalar:
            for each in norms:
                self.add(weight, cp.square(each))
        elif not (base.size == 1 and exponent_of(base) and self._add_norm(weight, base, 2)):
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
            unknown, factor = square.ridge
            if unknown.role is Role.OTHER or not factor.is_scalar or factor.value <= 0:
                raise Unsupported
            self.add_block(Perspective(factor), term, Affine.of(unknown), mu)

    def _add_huber(self, weight: Coefficient, term: cp.Expression) -> None:
        """A squared loss whose multipliers are limited to 2 M times its weight."""
        block = piecewise.squared(self.magnitude(term.args[0]), weight, term)
        edge, squared = TWO * weight * coefficient_of(term.M), piecewise.box_of(block)
        low = ZERO if squared.low is ZERO else -edge
        self.add_block(replace(squared, kind="huber", low=low, high=edge), term, block.argument)

    def _add_norm(self, weight: Coefficient, term: cp.Expression, power: int) -> bool:
        """Add a norm, or a norm of norms, unless it is piecewise linear."""
        (inner,), q, groups = term.args, exponent_of(term), None
        norms = _stacked_norms(inner) if term.size == 1 else []
        if len(norms) == 1 and power == 2:
            self.add(weight, cp.square(norms[0]))
            return True
        if len(set(map(_exponent, norms))) == 1:
            p, inside = _exponent(norms[0]), [each.args[0] for each in norms]
        elif term.size == 1 and inner.size > 1 and exponent_of(inner):
            p, inside, groups = exponent_of(inner), inner.args, groups_of(inner)
        else:
            p, q, inside, groups = q, 1, [inner], norm_groups(term)
        if {p, q} <= {1, np.inf}:
            return False
        self.add_block(Norm(weight, p, q, power, groups), term, *map(self.under_a_norm, inside))
        return True

    def _add_sum_largest(self, weight: Coefficient, term: cp.Expression) -> None:
        """The least value over s of k s + sum(pos(t - s))."""
        found, level = self.pieces(term.args[0]), self.unknown("s", 1)
        excess = [*(piece.minus(level) for piece in found), Affine(found[0].size)]
        self.add_maximum(weight, excess, term)
        self.add_affine(weight * Coefficient(float(term.k), Operation.SETTING, term), level)

    def _add_divergence(self, weight: Coefficient, term: cp.Expression) -> None:
        """x log(x / y), less x - y in `kl_div`, where one of the two is a positive constant."""
        x, y = (self.reader.affine(arg).promoted(term.size) for arg in term.args)
        fixed = x.offset if y.parts else y.offset
        if (x.parts and y.parts) or fixed.lowest <= 0:
            raise Unsupported
        logarithm = Coefficient(np.log(fixed.value), Operation.LOG, fixed)
        if x.parts:
            self.add_block(Entropy(weight, term.size), term, x)
            self.add_affine(-weight * logarithm, x)
        else:
            self.add_block(Logarithm(weight * fixed, term.size), term, y)
            self.add_affine(weight * logarithm, x)
        if type(term) is cp.kl_div:
            self.add_affine(weight, y.minus(x))


def _exponent(norm: cp.Expression) -> Exponent:
    """cvxpy turns any norm of one number into the 1-norm."""
    return 2 if norm.args[0].size == 1 else exponent_of(norm)


def _stacked_norms(expression: cp.Expression) -> list[cp.Expression]:
    """The norms, if the expression is a vector of them made by `hstack`, and else none."""
    if kind_of(expression) not in ("Hstack", "Vstack"):
        return []
    found = []
    for entry in expression.args:
        while kind_of(entry) == "reshape":
            entry = entry.args[0]
        if entry.size != 1 or not exponent_of(entry):
            return []
        found.append(entry)
    return found
