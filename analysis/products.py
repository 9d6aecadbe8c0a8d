"""Products such as `-view.B @ v` or `(y @ view.X) @ w`, read without the numbers of the rows."""

from collections.abc import Callable
from functools import reduce

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    multiply,
)
from ..geometry.graphs import Graph
from ..geometry.kernels import Matrix
from ..language.matrices import Laplacian, Root, Rows
from .affine import Affine, Part, Unsupported
from .losses.coefficients import (
    MINUS_ONE,
    ZERO,
    Coefficient,
    Operation,
    coefficient_of,
    column_of_ones,
)
from .trees import is_index
from .unknowns import Role


def holds_rows(expression: cp.Expression) -> bool:
    return isinstance(expression, Rows) or any(map(holds_rows, expression.args))


def through_rows(product: cp.Expression, read: Callable[[cp.Expression], Affine]) -> Affine | None:
    """The product, if its left factor acts on a view's rows only from the left; otherwise None."""
    left, right = product.args
    if right.ndim != 1 or right.is_constant() or not left.is_constant() or not holds_rows(left):
        return None
    x = read(right)
    try:
        return _applied(left, x)
    except Unsupported:
        return None


def _applied(matrix: cp.Expression, x: Affine) -> Affine:
    """matrix @ x, with each atom of the matrix moved outside the product."""
    kind, args = type(matrix), matrix.args
    if isinstance(matrix, Rows):
        return on_rows(matrix, x, matrix.last)
    if kind is NegExpression:
        return _applied(args[0], x).times(MINUS_ONE)
    if kind in (multiply, DivExpression):
        inner, factor = args if holds_rows(args[0]) or kind is DivExpression else args[::-1]
        if not holds_rows(factor) and (factor.size == 1 or isinstance(factor, Promote)):
            scale = coefficient_of(factor)
            return _applied(inner, x).times(scale if kind is multiply else scale.inverse())
    if kind is MulExpression and args[1].ndim == 2:
        left, inner = args
        if not holds_rows(left) and not isinstance(left, Root):
            return _applied(inner, x).mapped(left_factor(left))
    if kind is Sum and args[0].ndim == 2 and matrix.axis == 0:
        return _applied(args[0], x).summed()
    if kind is AddExpression and all(arg.shape == matrix.shape for arg in args):
        return reduce(Affine.plus, [_applied(arg, x) for arg in args])
    if is_index(matrix) and args[0].ndim == 2:
        return _indexed(matrix, x)
    raise Unsupported


def left_factor(constant: cp.Expression) -> Coefficient:
    """The matrix M of `constant @ x`. A vector becomes one row."""
    matrix = coefficient_of(constant, keep_shape=True)
    return matrix if constant.ndim == 2 else matrix.as_row()


def _indexed(matrix: cp.Expression, x: Affine) -> Affine:
    """Some rows, with all their columns or with all but the column of ones."""
    (whole,), key = matrix.args, matrix.get_data()[-1]
    rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
    is_list = isinstance(rows, int | list | np.ndarray) and np.ndim(rows) < 2
    if not isinstance(columns, slice) or not (is_list or isinstance(rows, slice)):
        raise Unsupported
    height, width = whole.shape
    if range(width)[columns] == range(width):
        found = _applied(whole, x)
    elif isinstance(whole, Rows) and range(width)[columns] == range(whole.space.size):
        found = on_rows(whole, x, None)
    else:
        raise Unsupported
    return found.take(np.atleast_1d(np.arange(height)[rows]), matrix)


def on_rows(rows: Rows, x: Affine, last: float | None) -> Affine:
    """rows @ x, where x is a sum of multiples of the view's own variables.

    `last` is the entry of the rows' last column, which multiplies b, or None if they have none.
    """
    if x.offset is not ZERO:
        raise Unsupported
    parts = []
    for scale, matrix, inner, unknown in x.parts:
        whole = unknown.role is Role.NORMAL_AND_BIAS and last is not None
        placed = (
            matrix is None if last is None or whole else matrix and matrix.op is Operation.EMBED
        )
        if inner is not None or not scale.is_scalar or not placed:
            raise Unsupported
        if unknown.space is rows.space and (whole or unknown.role is Role.NORMAL):
            parts.append(Part(scale, None, rows, unknown))
        elif unknown.role is not Role.BIAS or last is None:
            raise Unsupported
        elif last:
            parts.append(Part(scale, column_of_ones(rows.shape[0]), None, unknown))
    rows.use()
    return Affine(rows.shape[0], tuple(parts))


class GraphMatrix(Coefficient):
    """The L of a `Laplacian` or a `Root`, on whichever rows that constant is bound to.

    Using it is what makes a fit need the graph.
    """

    op = Operation.GRAPH

    def __init__(self, constant: Laplacian | Root, name: str) -> None:
        constant.use()
        self.constant, self.name = constant, name

    @property
    def value(self) -> Matrix:  # type: ignore[override]
        return self.constant.graph.L

    @property
    def args(self) -> tuple[Graph, str]:  # type: ignore[override]
        return self.constant.graph, self.name
