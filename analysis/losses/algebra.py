"""The operations in which a loss states itself and its conjugate, once for cvxpy and for print.

`Algebra` carries them out in cvxpy. The printer has a subclass that gives formulas instead.
"""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from ...language.dual import pnorm
from .coefficients import Coefficient

# A scalar or a vector: a cvxpy expression, or the printer's formula. Either kind has + and -,
# * with a scalar, ** of a scalar, and @ for the inner product.
Operand: TypeAlias = Any
Operands = Sequence[Operand]  # one for each argument of a loss
Statement = tuple[Operand, list]  # a term, and the constraints of its domain
# One row of indices for each group of a vector's entries, or None if each argument is a group.
Groups: TypeAlias = np.ndarray | None
Exponent = Fraction | float

COMPARISONS = {
    "<=": operator.le,
    "<": operator.le,
    ">=": operator.ge,
    ">": operator.ge,
    "==": operator.eq,
    ">>": operator.rshift,
}


class Algebra:
    """Builds cvxpy expressions in plain numbers."""

    zero: Operand = cp.Constant(0)

    def constant(self, known: Coefficient) -> Operand:
        return cp.Constant(known.value)

    def column(self, known: Coefficient, size: int) -> Operand:
        """A scalar is repeated `size` times."""
        return cp.Constant(np.zeros(size) + known.value)

    def weights(self, known: Coefficient, size: int) -> Operand:
        """A column that is printed in brackets if it is a sum."""
        return self.column(known, size)

    def entrywise(self, atom: Callable, *x: Operand) -> Operand:
        """Any elementwise atom of cvxpy's, such as `cp.exp`."""
        return atom(*x)

    def for_each_group(self, atom: Callable, x: Operand, groups: np.ndarray) -> Operand:
        """Any atom that takes an axis, such as `cp.log_sum_exp` or `cp.sum`."""
        return atom(grouped(x, groups), axis=1)

    def over(self, x: Operand, y: Operand) -> Operand:
        """x / y, entry by entry."""
        return x / y

    def relative_entropy(self, a: Operand, w: Operand) -> Operand:
        """The sum of a log(a / w), for a constant w."""
        return -cp.sum(cp.entr(a) + cp.multiply(np.log(np.maximum(w.value, 1e-300)), a))

    def weighted_squares(self, x: Operand, known: Coefficient) -> Operand:
        """The sum of known x^2, without the entries whose weight is infinite."""
        weights = np.nan_to_num(known.value, posinf=0)
        return cp.sum_squares(cp.multiply(np.sqrt(weights), x))

    def weighted_sizes(self, x: Operand, known: Coefficient) -> Operand:
        """The sum of known |x|."""
        return self.column(known, x.size) @ cp.abs(x)

    def squared_length(self, x: Operand, divisor: Operand = None) -> Operand:
        """|x|^2, perhaps over a scalar. In a kernel form, lengths are those of the features."""
        return cp.quad_over_lin(x, 1 if divisor is None else divisor[0])

    def lengths(self, x: Operands, groups: Groups, p: Exponent) -> Operand:
        """The vector of each group's p-norm."""
        if groups is None:
            return cp.hstack([pnorm(each, p) for each in x])
        return cp.norm(grouped(x[0], groups), p, axis=1)

    def norm(self, lengths: Operand, q: Exponent) -> Operand:
        """The q-norm of non-negative entries."""
        return pnorm(lengths, q)

    # Each method below gives a list of constraints.

    def compare(self, left: Operand, sign: str, right: Operand) -> list:
        return [COMPARISONS[sign](left, right)]

    def at_most_minus(self, left: Operand, right: Operand) -> list:
        """left <= -right."""
        return [left + right <= 0]

    def implied(self, left: Operand, sign: str, *right: Operand) -> list:
        """A chain such as 0 <= a <= w, which is printed, but which the term's atoms enforce."""
        return []

    def between(self, low: Coefficient, x: Operand, high: Coefficient) -> list:
        """low <= x <= high, wherever these are finite."""
        lowest, highest = (self.column(edge, x.size).value for edge in (low, high))
        return where_finite(x, lowest, upper=False) + where_finite(x, highest, upper=True)

    def in_cone(self, x: Operand, constraints: Callable, description: str, dual: bool) -> list:
        """x lies in a cone or in its dual, which `constraints(x, dual)` states for cvxpy."""
        return constraints(x, dual)

    # Entries of weight zero are left out of a conjugate, and their multipliers are pinned. A
    # solver's a = -1e-12 would otherwise give it an infinite value. In print, a note says this.

    def pinned(self, a: Operand, where: np.ndarray, sign: str = "==") -> list:
        return self.compare(a[where], sign, 0) if where.any() else []

    def entries(self, x: Operand, where: np.ndarray) -> Operand:
        return x if where.all() else x[where]


def where_finite(side: cp.Expression, edge: np.ndarray, upper: bool) -> list[cp.Constraint]:
    """side <= edge, or side >= edge, for the entries at which the edge is finite."""
    finite = np.isfinite(edge)
    if not finite.any():
        return []
    side, edge = (side, edge) if finite.all() else (side[finite], edge[finite])
    return [side <= edge if upper else side >= edge]


def grouped(vector: cp.Expression, groups: np.ndarray) -> cp.Expression:
    return cp.reshape(vector[groups.ravel()], groups.shape, order="C")
