"""Constants that remember how they were computed, so one analysis gives numbers and formulas."""

from enum import Enum, auto
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...cvxpy_internals import Promote
from ...errors import SolveError
from ...geometry.kernels import Matrix


class Operation(Enum):
    """How a coefficient was computed. Its `args` are in brackets."""

    NUMBER = auto()  # a plain number
    UNNAMED = auto()  # numbers that have no formula
    EXPRESSION = auto()  # (a constant cvxpy expression)
    SETTING = auto()  # (atom): a number that it holds, such as the k of `sum_largest`
    ONES = auto()  # a vector or a column of ones
    ADD = auto()  # (left, right)
    MULTIPLY = auto()  # (left, right), entry by entry
    MATMUL = auto()  # (left, right)
    TRANSPOSE = auto()  # (matrix or vector)
    INVERSE = auto()  # (scalar or vector), entry by entry
    LOG = auto()  # (scalar or vector)
    DIAGONAL = auto()  # (vector): the matrix with that diagonal
    DIAGONAL_OF = auto()  # (matrix)
    TAKE = auto()  # (whole, index, source): some entries or rows
    SELECT = auto()  # (index, source): the matrix that picks those entries
    EMBED = auto()  # (slice): the matrix that puts w or b at its place in v
    PLACE = auto()  # (stack, k): the matrix that puts argument k at its places
    MAP = auto()  # (atom): the matrix of any other linear atom
    LEFT_PRODUCT = auto()  # (M, shape of X): the matrix that maps vec(X) to vec(MX)
    RIGHT_PRODUCT = auto()  # (M', shape of X): the matrix that maps vec(X) to vec(XM)
    GRAPH = auto()  # (graph, name): its Laplacian L
    ROOT = auto()  # (matrix): an R with R'R equal to it


class Coefficient:
    """A scalar, vector or matrix `value`, which is `op` applied to `args`.

    Vectors multiply elementwise, and a scalar stands for a vector of equal entries.
    """

    __slots__ = ("args", "op", "value")

    def __init__(self, value: Matrix, op: Operation = Operation.NUMBER, *args: Any) -> None:
        self.value, self.op, self.args = value, op, args

    def __add__(self, other: "Coefficient") -> "Coefficient":
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        return Coefficient(self.value + other.value, Operation.ADD, self, other)

    def __mul__(self, other: "Coefficient") -> "Coefficient":
        if self is ZERO or other is ZERO:
            return ZERO
        if self is ONE or other is ONE:
            return other if self is ONE else self
        return Coefficient(self.value * other.value, Operation.MULTIPLY, self, other)

    def __neg__(self) -> "Coefficient":
        return MINUS_ONE * self

    def __sub__(self, other: "Coefficient") -> "Coefficient":
        return self + -other

    def __matmul__(self, other: "Coefficient") -> "Coefficient":
        return Coefficient(self.value @ other.value, Operation.MATMUL, self, other)

    @property
    def is_scalar(self) -> bool:
        return getattr(self.value, "ndim", 0) == 0

    @property
    def lowest(self) -> float:
        return self.value if self.is_scalar else self.value.min(initial=np.inf)

    @property
    def T(self) -> "Coefficient":
        return Coefficient(self.value.T, Operation.TRANSPOSE, self)

    def with_value(self, value: Matrix) -> "Coefficient":
        """The same formula with its value in another shape, as one number for equal entries."""
        return Coefficient(value, self.op, *self.args)

    def inverse(self) -> "Coefficient":
        with np.errstate(divide="ignore"):
            return (
                self
                if self is ONE
                else Coefficient(np.divide(1.0, self.value), Operation.INVERSE, self)
            )

    def as_vector(self, size: int) -> "Coefficient":
        """A scalar is repeated `size` times."""
        return self * ones(size) if self.is_scalar else self

    def dot(self, other: "Coefficient", size: int) -> "Coefficient":
        return self.as_vector(size).T @ other.as_vector(size)

    def take(
        self, index: np.ndarray, source: cp.Expression | np.ndarray | None = None
    ) -> "Coefficient":
        """Entries of a vector, or rows of a matrix."""
        if self.is_scalar:
            return self
        value = sparse.csr_array(self.value) if sparse.issparse(self.value) else self.value
        return Coefficient(value[index], Operation.TAKE, self, index, source)

    def as_row(self) -> "Coefficient":
        return Coefficient(self.value[None, :], Operation.TRANSPOSE, self)

    def as_diagonal(self) -> "Coefficient":
        return Coefficient(sparse.diags_array(self.value, format="csr"), Operation.DIAGONAL, self)


ZERO, ONE, MINUS_ONE = Coefficient(0.0), Coefficient(1.0), Coefficient(-1.0)
TWO, HALF, INFINITY = Coefficient(2.0), Coefficient(0.5), Coefficient(np.inf)


def ones(size: int) -> Coefficient:
    return Coefficient(np.ones(size), Operation.ONES)


def column_of_ones(size: int) -> Coefficient:
    return Coefficient(np.ones((size, 1)), Operation.ONES)


def selection(
    index: np.ndarray, size: int, source: cp.Expression | np.ndarray | None = None
) -> Coefficient:
    """The matrix that picks these entries of a vector.

    `source` serves printing. It is the indexing atom, or an array of groups if each entry is
    repeated for the members of its group.
    """
    pointers = np.arange(len(index) + 1)
    matrix = sparse.csr_array((np.ones(len(index)), index, pointers), shape=(len(index), size))
    return Coefficient(matrix, Operation.SELECT, index, source)


def close(a: Matrix, b: Matrix) -> bool:
    """Equal up to rounding."""
    return bool(np.logical_and.reduce(abs(a - b) <= 1e-14 * (abs(a) + abs(b)), axis=None))


def constant_value(expression: cp.Expression) -> Matrix | None:
    """A constant may hold variables, as x ** 0 does, and then cvxpy's own value is wrong."""
    variables = expression.variables() if expression.args else []
    if variables:
        expression = expression.tree_copy({id(x): cp.Constant(np.ones(x.shape)) for x in variables})
    return expression.value


def coefficient_of(expression: cp.Expression, keep_shape: bool = False) -> Coefficient:
    """A constant cvxpy expression, flattened by columns unless `keep_shape`."""
    while isinstance(expression, Promote) and not keep_shape:
        expression = expression.args[0]
    value = constant_value(expression)
    if type(expression) is cp.Constant and not expression.shape and not keep_shape:
        return Coefficient(float(value), Operation.EXPRESSION, expression) if value else ZERO
    if value is None:
        raise ValueError(f"The parameter in {expression} has no value.")
    if np.iscomplexobj(value):
        raise SolveError(f"The constant {expression} is complex, and only real problems are taken.")
    if keep_shape:
        return Coefficient(value, Operation.EXPRESSION, expression)
    if sparse.issparse(value):
        value = value.toarray()
    value = np.asarray(value)
    if value.size != 1:
        return Coefficient(value.ravel(order="F"), Operation.EXPRESSION, expression)
    return Coefficient(value.item(), Operation.EXPRESSION, expression) if value else ZERO
