"""Products such as `-view.B @ v` or `(y @ view.X) @ w`, read without the numbers of the rows."""

from collections.abc import Callable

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
from ..language.matrices import Root, Rows
from .affine import Affine, Part
from .losses.coefficients import (
    MINUS_ONE,
    ZERO,
    Coefficient,
    Operation,
    coefficient_of,
    column_of_ones,
    ones,
)
from .trees import is_index
from .unknowns import Role


def holds_rows(expression: cp.Expression) -> bool:
    return isinstance(expression, Rows) or any(map(holds_rows, expression.args))


def through_rows(product: cp.Expression, read: Callable[[cp.Expression], Affine]) -> Affine | None:
    """The product, if its left factor acts on a view's rows only from the left; otherwise None."""
    left, right = product.args
    if right.ndim != 1:
        return None
    if right.is_constant() or not left.is_constant() or not holds_rows(left):
        return None
    return _applied(left, read(right))


def _applied(matrix: cp.Expression, x: Affine) -> Affine | None:
    kind, args = type(matrix), matrix.args
    if isinstance(matrix, Rows):
        return on_rows(matrix, x, matrix.last)
    if kind is NegExpression:
        return (found := _applied(args[0], x)) and found.times(MINUS_ONE)
    if kind is multiply or kind is DivExpression:
        inner, factor = args if holds_rows(args[0]) or kind is DivExpression else args[::-1]
        if holds_rows(factor) or (factor.size > 1 and not isinstance(factor, Promote)):
            return None
        scale = coefficient_of(factor) if kind is multiply else coefficient_of(factor).inverse()
        return (found := _applied(inner, x)) and found.times(scale)
    if kind is MulExpression and not holds_rows(args[0]) and args[1].ndim == 2:
        if isinstance(args[0], Root) or not (found := _applied(args[1], x)):
            return None
        outer = coefficient_of(args[0], keep_shape=True)
        return found.mapped(outer if args[0].ndim == 2 else outer.as_row())
    if kind is Sum and args[0].ndim == 2 and matrix.axis == 0:
        return (found := _applied(args[0], x)) and found.mapped(ones(found.size).as_row())
    if kind is AddExpression and all(arg.shape == matrix.shape for arg in args):
        total = Affine(matrix.shape[0] if matrix.ndim == 2 else 1)
        for arg in args:
            if not (found := _applied(arg, x)):
                return None
            total = total.plus(found)
        return total
    if is_index(matrix) and args[0].ndim == 2:
        return _indexed(matrix, x)
    return None


def _indexed(matrix: cp.Expression, x: Affine) -> Affine | None:
    """Some rows, with all their columns or with all but the column of ones."""
    (whole,), key = matrix.args, matrix.get_data()[-1]
    rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
    if not isinstance(columns, slice) or not isinstance(rows, slice | int | list | np.ndarray):
        return None
    if not isinstance(rows, slice) and np.ndim(rows) > 1:
        return None
    width = whole.shape[1]
    if range(width)[columns] == range(width):
        found = _applied(whole, x)
    elif isinstance(whole, Rows) and range(width)[columns] == range(whole.space.size):
        found = on_rows(whole, x, None)
    else:
        return None
    return found and found.take(np.atleast_1d(np.arange(whole.shape[0])[rows]), matrix)


def on_rows(rows: Rows, x: Affine, last: float | None) -> Affine | None:
    """rows @ x, where x is a sum of multiples of the view's own variables."""
    if x.offset is not ZERO:
        return None
    parts = []
    for scale, matrix, inner, unknown in x.parts:
        whole = unknown.role is Role.NORMAL_AND_BIAS and last is not None
        placed = (
            matrix is None if last is None or whole else matrix and matrix.op == Operation.EMBED
        )
        if inner is not None or not scale.is_scalar or not placed:
            return None
        if unknown.space is rows.space and (whole or unknown.role is Role.NORMAL):
            parts.append(Part(scale, None, rows, unknown))
        elif unknown.role is not Role.BIAS or last is None:
            return None
        elif last:
            parts.append(Part(scale, column_of_ones(rows.shape[0]), None, unknown))
    rows.use()
    return Affine(rows.shape[0], tuple(parts))


def graph_matrix(leaf: cp.Expression, name: str) -> Coefficient:
    """The L of a `Laplacian` or a `Root`. Using it is what makes a fit build the graph."""
    leaf.use()
    return Coefficient(leaf.graph.L, Operation.GRAPH, leaf.graph, name)
