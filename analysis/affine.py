"""Affine expressions as sums of matrices times unknowns."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..geometry.kernels import Matrix, dense
from ..language.matrices import Rows
from .losses.coefficients import (
    MINUS_ONE,
    ONE,
    ZERO,
    Coefficient,
    Operation,
    close,
    column_of_ones,
    ones,
    selection,
)
from .unknowns import Gradient, Point, Role, Unknown

LARGE = 2**19  # entries of a matrix


class Unsupported(Exception):
    """An expression is not of the kind that was tried."""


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

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        """Back through the scale and the matrix, but not through `rows`."""
        scaled = self.scale.value * vector
        return scaled if self.matrix is None else self.matrix.value.T @ scaled


class Affine(NamedTuple):
    """A vector of `size` entries. `factor` is the scalar that last multiplied all of it."""

    size: int
    parts: tuple[Part, ...] = ()
    offset: Coefficient = ZERO
    factor: Coefficient = ONE

    @classmethod
    def of(cls, unknown: Unknown) -> "Affine":
        return cls(unknown.size, (Part(ONE, None, None, unknown),))

    @property
    def unknowns(self) -> list[Unknown]:
        return list(dict.fromkeys(part.unknown for part in self.parts))

    @property
    def is_plain(self) -> bool:
        """Whether it is one unknown, scaled entry by entry."""
        return len(self.parts) == 1 and self.parts[0].is_plain and self.offset is ZERO

    def has(self, unknown: Unknown) -> bool:
        return any(part.unknown is unknown for part in self.parts)

    def parts_in(self, unknown: Unknown) -> list[Part]:
        return [part for part in self.parts if part.unknown is unknown]

    def without(self, *unknowns: Unknown) -> "Affine":
        """The same expression where these unknowns are zero."""
        return self._replace(parts=tuple(p for p in self.parts if p.unknown not in unknowns))

    def plus(self, other: "Affine") -> "Affine":
        size = other.size if self.size == 1 else self.size
        left, right = self.promoted(size), other.promoted(size)
        return Affine(size, left.parts + right.parts, left.offset + right.offset)

    def minus(self, other: "Affine") -> "Affine":
        return self.plus(other.times(MINUS_ONE))

    def times(self, scale: Coefficient) -> "Affine":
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
            if inner is not None and rows is not None and _is_narrower(outer, inner, rows):
                whole = unknown.role is Role.NORMAL_AND_BIAS  # with the column of ones
                features = rows.value if whole else rows.space.plain.matrix[rows.index]
                inner, rows = inner @ Coefficient(features, Operation.EXPRESSION, rows), None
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
            matrix = inner.take(index, source) if inner else selection(index, self.size, source)
            if inner is not None and inner.op is Operation.EMBED:
                places = index - inner.args[0].start
                if not ((places >= 0) & (places < unknown.size)).any():
                    continue
                if np.array_equal(places, np.arange(unknown.size)):
                    parts.append(Part(scale.take(index, source), None, rows, unknown))
                    continue
            parts.append(Part(scale.take(index, source), matrix, rows, unknown))
        return Affine(len(index), tuple(parts), self.offset.take(index, source))

    def promoted(self, size: int) -> "Affine":
        if size == self.size:
            return self
        if self.size != 1:
            raise Unsupported
        if not self.parts and self.offset.is_scalar:
            return self._replace(size=size)
        return self.mapped(column_of_ones(size))

    def columns(self, unknowns: Sequence[Unknown]) -> np.ndarray:
        """The dense coefficient of the stacked unknowns. It may share memory with the data."""
        pieces = []
        for unknown in unknowns:
            found = [dense(part.coefficient()) for part in self.parts_in(unknown)]
            pieces.append(reduce(add, found or [np.zeros((self.size, unknown.size))]))
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def sparse_columns(self, unknowns: Sequence[Unknown]) -> sparse.csr_array:
        """`columns`, as a sparse matrix."""
        pieces = []
        for unknown in unknowns:
            found = [sparse.csr_array(part.coefficient()) for part in self.parts_in(unknown)]
            pieces.append(reduce(add, found or [sparse.csr_array((self.size, unknown.size))]))
        return sparse.hstack(pieces, format="csr")

    def at(self, point: Point) -> np.ndarray:
        total = np.zeros(self.size) + self.offset.value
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
        alike = mine.unknown is theirs.unknown and mine.rows is theirs.rows
        if not alike or not _same(mine.matrix, theirs.matrix):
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


def _same(a: Coefficient | None, b: Coefficient | None) -> bool:
    if a is None or b is None:
        return a is b
    if a.value is b.value:
        return True
    if a.value.shape != b.value.shape:
        return False
    if sparse.issparse(a.value) and sparse.issparse(b.value):
        return not (a.value != b.value).nnz
    return np.array_equal(dense(a.value), dense(b.value))
