"""Affine cvxpy expressions as sums of matrices times variables."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from scipy import sparse

from ...geometry.kernels import Matrix, dense
from .known import MINUS_ONE, ONE, ZERO, Known, known, ones


class Unsupported(Exception):
    """An expression is outside the quadratic and piecewise-linear class."""


class Part(NamedTuple):
    """diag(scale) @ matrix @ variable. No matrix is the identity."""

    scale: Known
    matrix: Known | None
    variable: cp.Variable

    def coefficient(self) -> Matrix:
        scale = self.scale.value
        if self.matrix is None:
            return sparse.diags_array(np.broadcast_to(scale, self.variable.size), format="csr")
        if self.scale is ONE:
            return self.matrix.value
        return self.matrix.value * (scale if self.scale.is_scalar else scale[:, None])

    def transposed_times(self, vector: Known, size: int) -> Known:
        scaled = self.scale * vector
        return scaled if self.matrix is None else self.matrix.T @ scaled.spread(size)


class Affine(NamedTuple):
    """A vector of `size` entries. `factor` is the scalar that last multiplied all of it."""

    size: int
    parts: tuple[Part, ...] = ()
    offset: Known = ZERO
    factor: Known = ONE

    @property
    def variables(self) -> list[cp.Variable]:
        return list({part.variable.id: part.variable for part in self.parts}.values())

    def has(self, variable: cp.Variable) -> bool:
        return any(part.variable is variable for part in self.parts)

    def plus(self, other: "Affine") -> "Affine":
        size = max(self.size, other.size)
        left, right = self.promoted(size), other.promoted(size)
        return Affine(size, left.parts + right.parts, left.offset + right.offset)

    def minus(self, other: "Affine") -> "Affine":
        return self.plus(other.times(MINUS_ONE))

    def times(self, scale: Known) -> "Affine":
        if scale is ONE:
            return self
        if scale is ZERO:
            return Affine(self.size)
        parts = tuple(Part(scale * s, matrix, x) for s, matrix, x in self.parts)
        factor = scale * self.factor if scale.is_scalar else ONE
        return Affine(self.size, parts, scale * self.offset, factor)

    def mapped(self, matrix: Known) -> "Affine":
        """matrix @ self."""
        parts = []
        for scale, inner, variable in self.parts:
            outer = matrix if scale.is_scalar else matrix @ scale.as_diagonal()
            product = outer if inner is None else outer @ inner
            parts.append(Part(scale if scale.is_scalar else ONE, product, variable))
        offset = ZERO if self.offset is ZERO else matrix @ self.offset.spread(self.size)
        return Affine(matrix.value.shape[0], tuple(parts), offset)

    def promoted(self, size: int) -> "Affine":
        if size == self.size:
            return self
        if self.size != 1:
            raise Unsupported
        if not self.parts:
            return self._replace(size=size)
        return self.mapped(Known(np.ones((size, 1)), "ones"))

    def columns(self, variables: list[cp.Variable]) -> np.ndarray:
        """The dense coefficient of the stacked `variables`. It may share memory with the data."""
        pieces = []
        for variable in variables:
            found = [dense(part.coefficient()) for part in self.parts if part.variable is variable]
            pieces.append(
                sum(found[1:], found[0]) if found else np.zeros((self.size, variable.size))
            )
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def current(self) -> np.ndarray:
        """The value at the variables' current values."""
        total = np.zeros(self.size) + self.offset.value
        for scale, matrix, variable in self.parts:
            x = np.ravel(variable.value, order="F")
            total += scale.value * (x if matrix is None else matrix.value @ x)
        return total


def constant_factor(expression: cp.Expression) -> tuple[Known, cp.Expression] | None:
    """(c, x) if the expression is c * x elementwise, with c constant."""
    kind = type(expression)
    if kind is NegExpression:
        return MINUS_ONE, expression.args[0]
    if kind is not multiply and kind is not DivExpression:
        return None
    left, right = expression.args
    if left.size != right.size and 1 not in (left.size, right.size):
        raise Unsupported
    if right.is_constant():
        return (known(right) if kind is multiply else known(right).inverse()), left
    if kind is multiply and left.is_constant():
        return known(left), right
    raise Unsupported


def affine(expression: cp.Expression) -> Affine:
    size, args = expression.size, expression.args
    if isinstance(expression, cp.Variable):
        if size != max(expression.shape, default=1):
            raise Unsupported
        return Affine(size, (Part(ONE, None, expression),))
    if expression.is_constant():
        return Affine(size, (), known(expression))
    if not isinstance(expression, AffAtom):
        raise Unsupported
    if scaled := constant_factor(expression):
        return affine(scaled[1]).promoted(size).times(scaled[0])
    kind = type(expression)
    if kind is AddExpression:
        total = Affine(size)
        for arg in args:
            total = total.plus(affine(arg))
        return total
    if kind is Promote:
        return affine(args[0]).promoted(size)
    if kind is Sum and size == 1:
        return affine(args[0]).mapped(ones(args[0].size).as_row())
    if kind is MulExpression:
        left, right = args
        if left.is_constant() and (right.ndim == 1 or right.shape[1:] == (1,)):
            matrix = known(left, keep_shape=True)
            return affine(right).mapped(matrix if left.ndim == 2 else matrix.as_row())
        if right.is_constant() and (left.ndim == 1 or left.shape[:-1] == (1,)):
            matrix = known(right, keep_shape=True)
            return affine(left).mapped(matrix.T if right.ndim == 2 else matrix.as_row())
    return _by_gradient(expression)


def _by_gradient(atom: cp.Expression) -> Affine:
    """Any other affine atom (an index, a stack, a reshape): cvxpy knows its Jacobian."""
    inner = {k: affine(arg) for k, arg in enumerate(atom.args) if not arg.is_constant()}
    blanks = {k: cp.Variable(atom.args[k].shape, value=np.zeros(atom.args[k].shape)) for k in inner}
    probe = atom.copy([blanks.get(k, arg) for k, arg in enumerate(atom.args)])
    if not probe.is_affine():
        raise Unsupported
    at_zero, gradients = np.ravel(probe.value, order="F"), probe.grad
    total = Affine(atom.size, (), Known(at_zero, "unnamed") if at_zero.any() else ZERO)
    for k, blank in blanks.items():
        gradient = gradients[blank]
        jacobian = sparse.csr_array(gradient.T if sparse.issparse(gradient) else [[gradient]])
        unchanged = atom.size == blank.size and not (jacobian != sparse.eye_array(atom.size)).nnz
        total = total.plus(inner[k] if unchanged else inner[k].mapped(Known(jacobian, "map", atom)))
    return total


def ratio(top: Affine, bottom: Affine) -> Known | None:
    """The scalar r with top = r * bottom, offsets aside, if the two are written alike."""
    if not top.parts or top.size != bottom.size or len(top.parts) != len(bottom.parts):
        return None
    found = None
    ordered = (sorted(each.parts, key=lambda part: part.variable.id) for each in (top, bottom))
    for mine, theirs in zip(*ordered):
        if mine.variable is not theirs.variable or not _same(mine.matrix, theirs.matrix):
            return None
        if found is None:
            over, under = np.broadcast_arrays(mine.scale.value, theirs.scale.value)
            at = np.argmax(np.abs(under))
            with np.errstate(all="ignore"):
                formula = mine.scale * theirs.scale.inverse()
                found = Known(float(over.flat[at] / under.flat[at]), formula.op, *formula.args)
        if not close(mine.scale.value, found.value * theirs.scale.value):
            return None
    return found


def close(a: Any, b: Any) -> bool:
    """Equal up to rounding."""
    return bool(np.logical_and.reduce(abs(a - b) <= 1e-14 * (abs(a) + abs(b)), axis=None))


def _same(a: Known | None, b: Known | None) -> bool:
    if a is None or b is None or a.value is b.value:
        return a is b or (a is not None and b is not None)
    if a.value.shape != b.value.shape:
        return False
    if sparse.issparse(a.value) and sparse.issparse(b.value):
        return not (a.value != b.value).nnz
    return np.array_equal(dense(a.value), dense(b.value))
