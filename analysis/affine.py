"""Affine expressions in the unknowns of a problem:

    t = offset + sum over its parts of  diag(scale) @ matrix @ rows @ unknown

The factors stay apart, so that `rows @ w` can be read from a kernel without its features. Each
constant is a `Coefficient`, which holds its numbers for the solvers and its origin for printing.
The file goes from the pieces to the whole: coefficients, unknowns and points, then `Affine`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from itertools import accumulate, count, pairwise
from operator import add
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..cvxpy_internals import Promote
from ..errors import SolveError
from ..geometry.kernels import Matrix, dense
from ..geometry.memory import LANDMARKS, require_memory
from ..geometry.spaces import KernelSpace, Space
from ..language.matrices import Rows

LARGE = 2**19  # entries of a matrix, above which `Affine.mapped` avoids a wide product


class Unsupported(Exception):
    """An expression is not of the kind that was tried. The caller tries a more general one."""


# --- Coefficients ---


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

    def __init__(self, value: Matrix, op: Operation = Operation.NUMBER, *args: Any) -> None:
        self.value, self.op, self.args = value, op, args

    def __add__(self, other: "Coefficient") -> "Coefficient":
        if self is ZERO:
            return other
        if other is ZERO:
            return self
        return Coefficient(self.value + other.value, Operation.ADD, self, other)

    def __mul__(self, other: "Coefficient") -> "Coefficient":
        if self is ZERO or other is ZERO:
            return ZERO
        if self is ONE:
            return other
        if other is ONE:
            return self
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
        """The smallest entry of a scalar or a vector."""
        return self.value if self.is_scalar else self.value.min(initial=np.inf)

    @property
    def total(self) -> float:
        """The sum of the entries."""
        return float(np.sum(self.value))

    @property
    def T(self) -> "Coefficient":
        return Coefficient(self.value.T, Operation.TRANSPOSE, self)

    def with_value(self, value: Matrix) -> "Coefficient":
        """The same formula with its value in another shape, as one number for equal entries."""
        return Coefficient(value, self.op, *self.args)

    def inverse(self) -> "Coefficient":
        if self is ONE:
            return self
        with np.errstate(divide="ignore"):
            return Coefficient(np.divide(1.0, self.value), Operation.INVERSE, self)

    def as_vector(self, size: int) -> "Coefficient":
        """A scalar is repeated `size` times."""
        return self * ones(size) if self.is_scalar else self

    def dot(self, other: "Coefficient", size: int) -> "Coefficient":
        """The inner product of two vectors of this size, either of which may be a scalar."""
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


def ones(*shape: int) -> Coefficient:
    return Coefficient(np.ones(shape), Operation.ONES)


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
    return bool(np.all(abs(a - b) <= 1e-14 * (abs(a) + abs(b))))


def vec(x: ArrayLike) -> np.ndarray:
    """The entries by columns, which is cvxpy's order."""
    return np.ravel(x, order="F")


def constant_value(expression: cp.Expression) -> Matrix | None:
    """A constant may hold variables, as x ** 0 does, and then cvxpy's own value is wrong."""
    variables = expression.variables()
    if variables:
        expression = expression.tree_copy({id(x): cp.Constant(np.ones(x.shape)) for x in variables})
    return expression.value


def matrix_of(expression: cp.Expression) -> Coefficient:
    """A constant cvxpy expression, in its own shape."""
    value = constant_value(expression)
    if value is None:
        raise ValueError(f"The parameter in {expression} has no value.")
    if np.iscomplexobj(value):
        raise SolveError(f"The constant {expression} is complex, and only real problems are taken.")
    return Coefficient(value, Operation.EXPRESSION, expression)


def coefficient_of(expression: cp.Expression) -> Coefficient:
    """A constant cvxpy expression as a scalar, or as the vector of its columns."""
    while isinstance(expression, Promote):
        expression = expression.args[0]
    found = matrix_of(expression)
    value = vec(dense(found.value))
    if value.size != 1:
        return found.with_value(value)
    return found.with_value(value.item()) if value else ZERO


# --- Unknowns, and values for them ---


class Role(Enum):
    """What an unknown is to the plane f = Phi w + b."""

    NORMAL = auto()  # w
    BIAS = auto()  # b
    NORMAL_AND_BIAS = auto()  # a twin's v = (w; b), where it is not split
    OTHER = auto()  # a slack, a margin, a kernel weight


@dataclass(eq=False)
class Unknown:
    """Entries `start` onwards of a cvxpy variable, by columns; or a variable of the analysis.

    A w has the `space` of its view, which changes when a shared tree is bound to other rows.
    """

    name: str
    size: int
    variable: cp.Variable | None = None
    start: int = 0
    role: Role = Role.OTHER
    space: Space | None = None
    order: int = field(default_factory=count().__next__)


Values = dict[Unknown, np.ndarray]  # a vector for each unknown


def total_size(vectors: Iterable["Unknown | Affine"]) -> int:
    """Their size when they are stacked."""
    return sum(each.size for each in vectors)


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Where vectors of these sizes lie when they are stacked."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def places_of(unknowns: Sequence[Unknown]) -> dict[Unknown, slice]:
    """Where each of the unknowns lies when they are stacked."""
    return dict(zip(unknowns, spans_of(x.size for x in unknowns)))


def in_columns(pieces: list[tuple[slice, Matrix]], shape: tuple[int, int]) -> sparse.csr_array:
    """The sum of some matrices, each in its span of columns. The other columns cost nothing."""
    total = sparse.csr_array(shape)
    for span, matrix in pieces:
        rows = sparse.csr_array(matrix)
        total += sparse.csr_array((rows.data, rows.indices + span.start, rows.indptr), shape)
    return total


def unstacked(vector: np.ndarray, unknowns: list[Unknown]) -> Values:
    return {x: vector[place] for x, place in places_of(unknowns).items()}


class Point:
    """A value for each unknown. A w is held as its space in `spaces` holds vectors."""

    def __init__(
        self,
        values: Values,
        spaces: Mapping[Unknown, Space] | None = None,
        outputs: Values | None = None,
    ) -> None:
        self.values, self.spaces = dict(values), spaces or {}
        self._outputs = dict(outputs or {})

    def outputs(self, w: Unknown) -> np.ndarray:
        """Phi w on the training rows, from the user's own kernel or columns."""
        if w not in self._outputs:
            self._outputs[w] = self.spaces[w].outputs(self.values[w])
        return self._outputs[w]

    def norm(self, w: Unknown) -> float:
        """|w|. Through a kernel it is sqrt(c'Kc)."""
        if isinstance(self.spaces.get(w), KernelSpace):
            return float(np.sqrt(max(self.values[w] @ self.outputs(w), 0)))
        return float(np.linalg.norm(self.values[w]))

    def plain(self, unknown: Unknown) -> np.ndarray:
        """In the coordinates that the primal sees. For a kernel this takes its eigenvectors."""
        space = self.spaces.get(unknown)
        if isinstance(space, KernelSpace):
            return space.plain.pull(self.values[unknown])
        return self.values[unknown]

    def replaced(self, changes: Values) -> "Point":
        """A copy with some other values. The outputs of the rest are not computed again."""
        outputs = {w: f for w, f in self._outputs.items() if w not in changes}
        return Point(self.values | changes, self.spaces, outputs)

    def scaled(self, factor: float) -> "Point":
        values = {x: factor * value for x, value in self.values.items()}
        return Point(values, self.spaces, {w: factor * f for w, f in self._outputs.items()})


class Radius(NamedTuple):
    """A scalar of the user's that was replaced by rho + sum(factor * |centre|^2)."""

    unknown: Unknown
    rho: Unknown
    factors: Mapping[Unknown, Coefficient]  # by centre
    nonnegative: bool

    def shift(self, point: Point) -> float:
        """The user's scalar minus rho."""
        return sum(factor.value * point.norm(c) ** 2 for c, factor in self.factors.items())


class Gradient:
    """A sum of gradients. What reaches a w through rows is kept by row, as the g of Phi' g."""

    def __init__(self) -> None:
        self.direct: Values = {}
        self.by_row: Values = {}

    def add(self, unknown: Unknown, vector: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Add a gradient in the unknown itself or, with `rows`, in its outputs on those rows."""
        if rows is None:
            self.direct[unknown] = self.direct.get(unknown, 0) + vector
            return
        assert unknown.space is not None
        if unknown not in self.by_row:
            self.by_row[unknown] = np.zeros(unknown.space.n_rows)
        self.by_row[unknown][rows] += vector

    def total(self, unknown: Unknown, space: Space | None = None) -> np.ndarray:
        """The gradient in the unknown, held as `space` holds vectors."""
        total = np.zeros(unknown.size) + self.direct.get(unknown, 0)
        if space is not None and unknown in self.by_row:
            total += space.pull(self.by_row[unknown])
        return total


# --- Affine expressions ---


class Part(NamedTuple):
    """diag(scale) @ matrix @ rows @ unknown, where None stands for the identity.

    `rows` is a row matrix of the unknown's own view, without its column of ones. It is kept
    as a factor, so that a kernel's features need not exist.
    """

    scale: Coefficient
    matrix: Coefficient | None
    rows: Rows | None
    unknown: Unknown

    @property
    def is_plain(self) -> bool:
        return self.matrix is None and self.rows is None

    def coefficient(self, features: Matrix | None = None) -> Matrix:
        """The whole matrix. By default, `rows` are taken from the features that the primal sees."""
        found = None if self.matrix is None else self.matrix.value
        if self.rows is not None:
            features = self.rows.space.plain.matrix if features is None else features
            chosen = features[self.rows.index]
            found = chosen if found is None else found @ chosen
        scale = self.scale.value
        if found is None:
            return sparse.diags_array(np.broadcast_to(scale, self.unknown.size), format="csr")
        if self.scale is ONE:
            return found
        if self.scale.is_scalar:
            return found * scale
        if isinstance(found, np.ndarray):
            return scale[:, None] * found
        return sparse.diags_array(scale) @ found

    def is_like(self, other: "Part") -> bool:
        """Whether the two differ only in their scales."""
        if self.unknown is not other.unknown or self.rows is not other.rows:
            return False
        if self.matrix is None or other.matrix is None:
            return self.matrix is other.matrix
        first, second = self.matrix.value, other.matrix.value
        return first is second or (first.shape == second.shape and not (first != second).sum())

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        """Back through the scale and the matrix, but not through `rows`."""
        scaled = self.scale.value * vector
        return scaled if self.matrix is None else self.matrix.value.T @ scaled

    def cost(self, weight: Coefficient, size: int) -> Coefficient:
        """The c with sum(weight * part) = c'x, as plain a formula as there is for it.

        The part has `size` entries and no `rows`.
        """
        scaled, matrix = weight * self.scale, self.matrix
        if matrix is None:
            return scaled
        if scaled.is_scalar and matrix.op is Operation.TRANSPOSE and matrix.args[0].value.ndim == 1:
            (vector,) = matrix.args  # a sum, or an inner product
            cost = scaled if vector.op is Operation.ONES else scaled * vector
        else:
            cost = matrix.T @ scaled.as_vector(size)
            if not cost.value.any():
                return ZERO
            if scaled.is_scalar and np.all(cost.value == scaled.value):  # it only moves entries
                return scaled
        return cost.with_value(cost.total) if self.unknown.size == 1 else cost


class Affine(NamedTuple):
    """A vector of `size` entries. `factor` is the scalar that last multiplied all of it."""

    size: int
    parts: tuple[Part, ...] = ()
    offset: Coefficient = ZERO
    factor: Coefficient = ONE

    @classmethod
    def of(cls, unknown: Unknown) -> "Affine":
        """The unknown itself."""
        return cls(unknown.size, (Part(ONE, None, None, unknown),))

    @property
    def unknowns(self) -> list[Unknown]:
        return list(dict.fromkeys(part.unknown for part in self.parts))

    @property
    def is_plain(self) -> bool:
        """Whether it is one unknown, scaled entry by entry."""
        return len(self.parts) == 1 and self.parts[0].is_plain and self.offset is ZERO

    @property
    def part(self) -> Part:
        """For an expression that is known to have only one, as a plain expression has."""
        return self.parts[0]

    @property
    def has_offset(self) -> bool:
        return bool(np.any(self.offset.value))

    @property
    def offsets(self) -> np.ndarray:
        """The value at zero, as a new vector."""
        return np.zeros(self.size) + self.offset.value

    def has(self, unknown: Unknown) -> bool:
        return bool(self.parts_in(unknown))

    def parts_in(self, unknown: Unknown) -> list[Part]:
        return [part for part in self.parts if part.unknown is unknown]

    def without(self, *unknowns: Unknown) -> "Affine":
        """The same expression where these unknowns are zero."""
        return self._replace(parts=tuple(p for p in self.parts if p.unknown not in unknowns))

    def plus(self, other: "Affine") -> "Affine":
        """A scalar is repeated to the size of the other."""
        size = other.size if self.size == 1 else self.size
        left, right = self.promoted(size), other.promoted(size)
        return Affine(size, left.parts + right.parts, left.offset + right.offset)

    def minus(self, other: "Affine") -> "Affine":
        return self.plus(other.times(MINUS_ONE))

    def times(self, scale: Coefficient) -> "Affine":
        """Entry by entry."""
        if scale is ONE:
            return self
        if scale is ZERO:
            return Affine(self.size)
        parts = tuple(Part(scale * s, matrix, rows, x) for s, matrix, rows, x in self.parts)
        factor = scale * self.factor if scale.is_scalar else ONE
        return Affine(self.size, parts, scale * self.offset, factor)

    def mapped(self, matrix: Coefficient) -> "Affine":
        """matrix @ self."""
        parts = []
        for scale, inner, rows, unknown in self.parts:
            outer = matrix if scale.is_scalar else matrix @ scale.as_diagonal()
            if inner is not None and rows is not None:
                if _is_narrower(outer, inner, rows):
                    whole = unknown.role is Role.NORMAL_AND_BIAS  # with the column of ones
                    features = rows.value if whole else rows.space.plain.matrix[rows.index]
                    inner, rows = inner @ Coefficient(features, Operation.EXPRESSION, rows), None
                elif outer.op is Operation.ONES:
                    # A repeated row, such as a mean, is dense, and a route copies it several times.
                    entries = outer.value.size * inner.value.shape[1]
                    require_memory(10 * entries, rows.space.n_rows, f"fewer rows, or {LANDMARKS}")
            product = outer if inner is None else outer @ inner
            parts.append(Part(scale if scale.is_scalar else ONE, product, rows, unknown))
        offset = ZERO if self.offset is ZERO else matrix @ self.offset.as_vector(self.size)
        return Affine(matrix.value.shape[0], tuple(parts), offset)

    def summed(self) -> "Affine":
        return self.mapped(ones(self.size).as_row())

    def take(self, index: np.ndarray, source: object = None) -> "Affine":
        """These entries. Parts that they leave out are dropped."""
        if len(index) == self.size and np.array_equal(index, np.arange(self.size)):
            return self
        parts = []
        for scale, inner, rows, unknown in self.parts:
            matrix: Coefficient | None
            matrix = inner.take(index, source) if inner else selection(index, self.size, source)
            if inner and inner.op is Operation.EMBED:
                places = index - inner.args[0].start
                if not ((places >= 0) & (places < unknown.size)).any():
                    continue
                if np.array_equal(places, np.arange(unknown.size)):
                    matrix = None
            parts.append(Part(scale.take(index, source), matrix, rows, unknown))
        return Affine(len(index), tuple(parts), self.offset.take(index, source))

    def promoted(self, size: int) -> "Affine":
        """A scalar, repeated `size` times."""
        if size == self.size:
            return self
        if self.size != 1:
            raise Unsupported
        if not self.parts and self.offset.is_scalar:
            return self._replace(size=size)
        return self.mapped(ones(size, 1))

    def columns(self, unknowns: Sequence[Unknown]) -> np.ndarray:
        """The dense coefficient of the stacked unknowns. It may share memory with the data."""
        pieces = []
        for unknown in unknowns:
            found = [dense(part.coefficient()) for part in self.parts_in(unknown)]
            pieces.append(reduce(add, found or [np.zeros((self.size, unknown.size))]))
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def sparse_columns(self, unknowns: Sequence[Unknown]) -> sparse.csr_array:
        """`columns`, as a sparse matrix."""
        places = places_of(unknowns)
        pieces = [(places[p.unknown], p.coefficient()) for p in self.parts if p.unknown in places]
        return in_columns(pieces, (self.size, total_size(unknowns)))

    def at(self, point: Point) -> np.ndarray:
        """The value at a point."""
        total = self.offsets
        for scale, matrix, rows, unknown in self.parts:
            x = point.plain(unknown) if rows is None else point.outputs(unknown)[rows.index]
            total += scale.value * (x if matrix is None else matrix.value @ x)
        return total

    def add_adjoint(self, multipliers: np.ndarray, gradient: Gradient) -> None:
        """Add the gradient of multipliers' self."""
        for part in self.parts:
            index = None if part.rows is None else part.rows.index
            gradient.add(part.unknown, part.transposed_times(multipliers), index)


def _is_narrower(outer: Coefficient, inner: Coefficient, rows: Rows) -> bool:
    """Whether outer @ inner is large and dense, and much wider than its product with the rows.

    An example is the mean of the outputs, repeated for each row.
    """
    height, (rank, width) = outer.value.shape[0], inner.value.shape
    if sparse.issparse(inner.value) or height <= rank or height * width < LARGE:
        return False
    return 4 * rows.space.size < width


def ratio(top: Affine, bottom: Affine) -> Coefficient | None:
    """The scalar r with top = r * bottom, offsets aside, if the two are written alike."""
    if not top.parts or top.size != bottom.size or len(top.parts) != len(bottom.parts):
        return None
    found = None
    ordered = (sorted(each.parts, key=lambda part: part.unknown.order) for each in (top, bottom))
    for mine, theirs in zip(*ordered):
        if not mine.is_like(theirs):
            return None
        if found is None:
            over, under = np.broadcast_arrays(mine.scale.value, theirs.scale.value)
            at = np.argmax(np.abs(under))
            with np.errstate(all="ignore"):
                formula = mine.scale * theirs.scale.inverse()
                found = formula.with_value(float(over.flat[at] / under.flat[at]))
        if not close(mine.scale.value, found.value * theirs.scale.value):
            return None
    return found
