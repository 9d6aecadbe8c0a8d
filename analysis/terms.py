"""Split an objective into linear terms, squares and loss blocks.

`Terms.add` takes sum(weight * term). It pushes the weight through every linear atom, until it
reaches an affine expression or a curved atom. A curved atom becomes a square or one of the losses
of losses.py if it is recognised, and else a block in conic form. What is not convex is set aside.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import (
    Elementwise,
    MulExpression,
    Power,
    QuadForm,
    multiply,
)
from ..geometry.factorisations import diagonal_of, signed_roots
from ..geometry.kernels import dense, max_norm
from ..language.matrices import Laplacian, Root
from .affine import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Affine,
    Coefficient,
    Operation,
    Part,
    Role,
    Unknown,
    Unsupported,
    coefficient_of,
    matrix_of,
)
from .blocks import Linear, Pieces, Source, Square, as_boxes, box_of, squared_maximum
from .conic import conic
from .epigraphs import Epigraphs, exponent_of, groups_of, norm_groups, sign_of
from .losses import (
    CONCAVE,
    DUAL_NORMS,
    INCREASING,
    Exponent,
    LogSumExp,
    MatrixNorm,
    Maximum,
    Norm,
    Perspective,
)
from .reader import GraphMatrix, Reader, linear, on_rows
from .trees import Node, is_index, kind_of


@dataclass
class Terms(Epigraphs):
    """A sum of terms. `others` holds the cvxpy terms that are not convex."""

    constant: Coefficient = ZERO
    linear: list[Linear] = field(default_factory=list)
    squares: list[Square] = field(default_factory=list)
    others: list[Node] = field(default_factory=list)

    def add_affine(self, weight: Coefficient, term: Affine) -> None:
        """Add sum(weight * term), as a constant and one linear term for each part."""
        if term.offset is not ZERO:
            self.constant += weight.dot(term.offset, term.size)
        self.linear += [Linear(weight, Affine(term.size, (part,))) for part in term.parts]

    def add_maximum(self, weight: Coefficient, found: Pieces, source: Source) -> None:
        """Add sum(weight * max(found)), as box losses where the pieces allow that."""
        try:
            hinges, remainder = as_boxes(found)
        except Unsupported:
            self.add_block(Maximum(weight, found[0].size), source, *found)
            return
        for block in hinges:
            self.add_block(box_of(block).weighted(weight), source, block.argument)
        self.add_affine(weight, remainder)

    def add(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add sum(weight * term): as known losses if possible, and else in conic form."""
        ways = self._add_atom, self._add_conic
        for factor, each in split_sum(weight, term, lambda node: node.is_affine()):
            if each.is_affine():
                self.add_affine(factor, self.reader.affine(each))
            elif not any(self.attempt(way, factor, each) for way in ways):
                self.others.append(each if factor.lowest >= 0 else -each)

    def _add_conic(self, weight: Coefficient, term: cp.Expression) -> None:
        self.add_affine(ONE, conic(term, weight, self))

    def _add_atom(self, weight: Coefficient, term: cp.Expression) -> None:
        """Quadratic terms may have weights of both signs. Any other must be convex by itself."""
        kind, base = type(term), squared_base(term)
        if base is not None:
            scale = coefficient_of(term.args[1]).inverse() if kind is cp.quad_over_lin else ONE
            self._add_square(weight * scale, base, term)
        elif kind is QuadForm:
            self.squares += quadratic_form(weight, term, self.reader)
        elif kind in (MulExpression, multiply):
            self.squares += _bilinear(weight, term, self.reader)
        elif sign_of(weight) > 0:
            self._add_convex(weight, term)
        elif kind in CONCAVE:
            argument = self.reader.affine(term.args[0])
            self.add_block(CONCAVE[kind](-weight, term.size), term, argument)
        else:
            self.add_maximum(-weight, self.pieces(term, -1), term)

    def _add_convex(self, weight: Coefficient, term: cp.Expression) -> None:
        """Recognise a convex atom with a non-negative weight."""
        kind, inner, p = type(term), term.args[0], exponent_of(term)
        if kind in INCREASING:
            argument = self.above(self.pieces(inner), inner)
            self.add_block(INCREASING[kind](weight, term.size), term, argument)
        elif kind is cp.log_sum_exp:
            argument = self.above(self.pieces(inner), inner)
            self.add_block(LogSumExp(weight, term.size, groups_of(term)), term, argument)
        elif kind in DUAL_NORMS and inner.ndim == 2:
            self.add_block(MatrixNorm(weight, kind, inner.shape), term, self.reader.affine(inner))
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
        through_graph = graph_square(weight, base, term, self.reader)
        norms = _stacked_norms(base)
        if through_graph:
            self.squares.append(through_graph)
        elif base.is_affine():
            self.squares += plain_squares(weight, self.reader.affine(base), term)
        elif weight.lowest < 0:
            raise Unsupported
        elif norms and weight.is_scalar:
            for each in norms:
                self.add(weight, cp.square(each))
        elif not (base.size == 1 and exponent_of(base) and self._add_norm(weight, base, 2)):
            found = self.magnitude(base)
            try:
                self.blocks.append(squared_maximum(found, weight, term))
            except Unsupported:
                self.squares.append(Square(weight, self.above(found, base), source=term))

    def _add_perspective(self, weight: Coefficient, term: cp.Expression) -> None:
        """Add |w|^2 / mu, where mu is a kernel weight. A twin's |v|^2 / mu gives two blocks."""
        top, mu = map(self.reader.affine, term.args)
        if not mu.parts or any(x.role is not Role.OTHER for x in mu.unknowns):
            raise Unsupported
        for square in plain_squares(weight, top, term):
            if not square.is_ridge:
                raise Unsupported
            unknown, factor = square.ridge
            if unknown.role is Role.OTHER or not factor.is_scalar or factor.value <= 0:
                raise Unsupported
            self.add_block(Perspective(factor), term, Affine.of(unknown), mu)

    def _add_huber(self, weight: Coefficient, term: cp.Expression) -> None:
        """A squared loss whose multipliers are limited to 2 M times its weight."""
        block = squared_maximum(self.magnitude(term.args[0]), weight, term)
        edge, squared = TWO * weight * coefficient_of(term.M), box_of(block)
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
        x, y = term.args
        fixed = y if y.is_constant() else x
        if not fixed.is_constant() or coefficient_of(fixed).lowest <= 0:
            raise Unsupported
        entropy, logarithm = cp.entr(x).set_label(term.label), cp.log(y).set_label(term.label)
        self.add(-weight, entropy + cp.multiply(x, logarithm))
        if type(term) is cp.kl_div:
            self.add(weight, y - x)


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


# --- Sums ---

Summand = tuple[Coefficient, cp.Expression]


def split_sum(
    weight: Coefficient, term: cp.Expression, is_whole: Callable[[cp.Expression], bool]
) -> Iterator[Summand]:
    """The summands of sum(weight * term), down to those that are whole or that are no sums."""
    if weight is ZERO or not term.size:
        return
    inner = None if is_whole(term) else _summands(weight, term)
    if inner is None:
        yield weight, term
    for each in inner or ():
        yield from split_sum(*each, is_whole)


def _summands(weight: Coefficient, term: cp.Expression) -> list[Summand] | None:
    """sum(weight * term) as such sums over the term's arguments. None if it is curved.

    For any linear atom A, weight'A(x) is (A'weight)'x.
    """
    if is_index(term) and _is_elementwise(term.args[0]):  # f(t)[i] is f(t[i])
        (atom,) = term.args
        return [(weight, atom.copy([term.copy([t]) if t.shape else t for t in atom.args]))]
    stand_ins: dict[Unknown, cp.Expression] = {}

    def stand_in(arg: cp.Expression, _: Coefficient) -> Affine:
        unknown = Unknown("", arg.size)
        stand_ins[unknown] = arg
        return Affine.of(unknown)

    try:
        found = linear(term, stand_in)
    except Unsupported:
        return None
    pulled = [(part.cost(weight, term.size), stand_ins[part.unknown]) for part in found.parts]
    if found.offset is not ZERO:
        pulled.insert(0, (weight.dot(found.offset, term.size), cp.Constant(1)))
    return pulled


def _is_elementwise(atom: cp.Expression) -> bool:
    """Whether entry i of the atom depends only on entry i of its arguments, and on scalars."""
    return isinstance(atom, Elementwise) and all(a.shape in ((), atom.shape) for a in atom.args)


# --- Quadratic terms as squares ---


def squared_base(term: cp.Expression) -> cp.Expression | None:
    """x, if the term is x^2 elementwise or |x|^2."""
    if type(term) is cp.quad_over_lin and term.size == 1 and term.args[1].is_constant():
        return term.args[0] if term.args[1].value > 0 else None
    if not isinstance(term, Power) or term.p.value != 2:
        return None
    base = term.args[0]
    euclidean = exponent_of(base) and _exponent(base) == 2
    return base.args[0] if euclidean and base.size == 1 else base


def plain_squares(weight: Coefficient, argument: Affine, source: Source) -> list[Square]:
    """|v|^2 is |w|^2 + b^2, where v is split."""
    places = [
        part.matrix for part in argument.parts if part.matrix and part.matrix.op is Operation.EMBED
    ]
    apart = len({place.args[0].start for place in places}) == len(argument.parts) > 0
    if not apart or argument.offset is not ZERO:
        return [Square(weight, argument, source=source)]
    found = []
    for place, (scale, _, _, unknown) in zip(places, argument.parts):
        index = np.arange(argument.size)[place.args[0]]
        part = Part(scale.take(index), None, None, unknown)
        found.append(Square(weight.take(index), Affine(unknown.size, (part,)), source=source))
    return found


def graph_square(
    weight: Coefficient, base: cp.Expression, node: cp.Expression, reader: Reader
) -> Square | None:
    """|R f|^2 as f'Lf, so that R need not be computed."""
    if type(base) is not MulExpression or not weight.is_scalar or node.size != 1:
        return None
    root, inner = base.args
    if type(root) is MulExpression and isinstance(root.args[0], Root):  # R @ Phi @ w
        root, inner = root.args[0], root.args[1] @ inner
    if not isinstance(root, Root) or inner.ndim != 1 or not inner.is_affine():
        return None
    return _through_graph(weight, reader.affine(inner), root, node, reader)


def _through_graph(
    weight: Coefficient, f: Affine, L: Laplacian | Root, node: cp.Expression, reader: Reader
) -> Square:
    """The node as f'Lf. It is evaluated so too, so that its own matrix is not needed."""
    unit = Square(ONE, f, GraphMatrix(L), node)
    divisor = node.args[1] if type(node) is cp.quad_over_lin else cp.Constant(1)
    reader.products[node] = lambda point: unit.value(f.at(point)) / divisor.value
    return unit._replace(weight=weight)


def quadratic_form(weight: Coefficient, term: cp.Expression, reader: Reader) -> list[Square]:
    """Only the symmetric part of the matrix counts, and its definiteness is not taken on trust."""
    x, form = term.args
    if not form.is_constant():
        raise Unsupported
    argument = reader.affine(x)
    while kind_of(form).endswith("_wrap"):
        form = form.args[0]
    if isinstance(form, Laplacian):
        with suppress(Unsupported):
            outputs = on_rows(form.rows, argument, form.rows.last)
            return [_through_graph(weight, outputs, form, term, reader)]
    matrix = matrix_of(form)
    numbers = np.atleast_2d(dense(matrix.value))
    if not np.allclose(numbers, numbers.T, rtol=1e-12, atol=1e-15 * max_norm(numbers)):
        matrix = (matrix + matrix.T) * HALF
    diagonal = diagonal_of(numbers)
    if diagonal is not None:
        return plain_squares(
            weight * Coefficient(diagonal, Operation.DIAGONAL_OF, matrix), argument, term
        )
    positive, negative = signed_roots((numbers + numbers.T) / 2)
    whole = Square(weight, argument, matrix, term, positive)
    if not len(negative):
        return [whole]
    return [
        Square(sign, argument.mapped(Coefficient(root, Operation.UNNAMED)), None, term, whole=whole)
        for sign, root in ((weight, positive), (-weight, negative))
        if len(root)
    ]


def _bilinear(weight: Coefficient, term: cp.Expression, reader: Reader) -> list[Square]:
    """f'g, or f * g elementwise, as (|f + g|^2 - |f - g|^2) / 4."""
    left, right = term.args
    size = 1 if type(term) is MulExpression else left.size
    if left.size != right.size or term.size != size:
        raise Unsupported
    f, g, quarter = reader.affine(left), reader.affine(right), weight * HALF * HALF
    if left is right:
        return plain_squares(weight, f, term)
    return [Square(quarter, f.plus(g), source=term), Square(-quarter, f.minus(g), source=term)]
