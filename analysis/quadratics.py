"""Quadratic terms as squares."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import MulExpression, Power
from ..geometry.kernels import dense
from ..geometry.whitening import diagonal_of, signed_roots
from ..language.matrices import Laplacian, Root
from .affine import Affine, Part, Unsupported
from .blocks import Source, Square
from .epigraphs import exponent_of
from .losses.coefficients import HALF, ONE, ZERO, Coefficient, Operation, coefficient_of
from .products import GraphMatrix, on_rows
from .reader import Reader
from .trees import kind_of


def squared_base(term: cp.Expression) -> cp.Expression | None:
    """x, if the term is x^2 elementwise or |x|^2."""
    if type(term) is cp.quad_over_lin and term.size == 1 and term.args[1].is_constant():
        return term.args[0] if term.args[1].value > 0 else None
    if not isinstance(term, Power) or term.p.value != 2:
        return None
    base = term.args[0]
    euclidean = exponent_of(base) == 2 or (exponent_of(base) and base.args[0].size == 1)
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
    square = Square(weight, reader.affine(inner), GraphMatrix(root, "L"), node)
    _evaluate_with_graph(node, square, reader)
    return square


def _evaluate_with_graph(node: cp.Expression, square: Square, reader: Reader) -> None:
    """Have the node evaluated as f'Lf, so that its own matrix is not needed."""
    unit = square._replace(weight=ONE)
    divisor = node.args[1] if type(node) is cp.quad_over_lin else cp.Constant(1)
    reader.evaluate_as(node, lambda point: unit.value(unit.argument.at(point)) / divisor.value)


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
            square = Square(weight, outputs, GraphMatrix(form, form.symbol), term)
            _evaluate_with_graph(term, square, reader)
            return [square]
    matrix = coefficient_of(form, keep_shape=True)
    numbers = np.atleast_2d(dense(matrix.value))
    if not np.allclose(numbers, numbers.T, rtol=1e-12, atol=0):
        matrix = (matrix + matrix.T) * HALF
    diagonal = diagonal_of(numbers)
    if diagonal is not None:
        return plain_squares(
            weight * Coefficient(diagonal, Operation.DIAGONAL_OF, matrix), argument, term
        )
    positive, negative = signed_roots((numbers + numbers.T) / 2)
    if not len(negative):
        return [Square(weight, argument, matrix, term, positive)]
    return [
        Square(sign, argument.mapped(Coefficient(root, Operation.UNNAMED)), source=term)
        for sign, root in ((weight, positive), (-weight, negative))
        if len(root)
    ]


def bilinear(weight: Coefficient, term: cp.Expression, reader: Reader) -> list[Square]:
    """f'g, or f * g elementwise, as (|f + g|^2 - |f - g|^2) / 4."""
    left, right = term.args
    if left.size != right.size or (type(term) is MulExpression and term.size != 1):
        raise Unsupported
    if type(term) is not MulExpression and term.size != left.size:
        raise Unsupported
    f, g, quarter = reader.affine(left), reader.affine(right), weight * HALF * HALF
    if left is right:
        return plain_squares(weight, f, term)
    return [Square(quarter, f.plus(g), source=term), Square(-quarter, f.minus(g), source=term)]
