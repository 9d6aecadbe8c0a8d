"""The kinds of loss, each with its convex conjugate (Fenchel duality).

A loss or a constraint on affine arguments t is a convex function

    g(t) = max over a of  a't - g*(a).

Its multipliers a are the variables of the dual, from whose objective g*(a) is subtracted. A class
states g* twice. `conjugate` and `project` are in NumPy, for the certificate's bound. `as_conjugate`
is in the operations of an `Algebra`, which gives a cvxpy expression or a printed formula.

To add an elementwise loss, subclass `Weighted` as `Logistic` does, and enter its atom in
`INCREASING` or `CONCAVE`. Those tables are for atoms without a setting. A power, or any other kind,
needs a branch in terms.py: in `Terms._add_convex`, or in `Terms._add_atom` if the atom is concave.
An operation that `Algebra` lacks must be added to it, and to the printer's `Writer`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import inf
from typing import Any, ClassVar, Literal, TypeAlias

import cvxpy as cp
import numpy as np
from scipy.special import expit, rel_entr

from ..geometry.kernels import norm
from ..language.dual import pnorm
from .affine import ONE, ZERO, Coefficient

Arrays = Sequence[np.ndarray]  # one for each argument of a loss
# A scalar or a vector: a cvxpy expression, or the printer's formula. Either kind has + and -,
# * with a scalar, ** of a scalar, and @ for the inner product.
Operand: TypeAlias = Any
Operands = Sequence[Operand]  # one for each argument of a loss
Statement = tuple[Operand, list]  # a term, and the constraints of its domain
# One row of indices for each group of a vector's entries, or None if each argument is a group.
Groups: TypeAlias = np.ndarray | None
BlockMultipliers = list[np.ndarray]  # a vector of multipliers for each argument of a loss
Interval = tuple[np.ndarray, np.ndarray]  # the least and the greatest value of each entry
Exponent = Fraction | float

COMPARISONS = {
    "<=": operator.le,
    "<": operator.le,
    ">=": operator.ge,
    ">": operator.ge,
    "==": operator.eq,
    ">>": operator.rshift,
}


class Loss:
    """A convex function g(t) = max over a of a't - g*(a). A constraint is 0 where it holds.

    Weak duality rests on two methods: `project` must return a point of the domain of g*, and
    `conjugate` must not underestimate g* there. They share nothing with `as_conjugate`.
    """

    kind: str
    letter = "alpha"  # the usual name of its multipliers
    is_smooth = False  # whether Newton's method can take it

    def conjugate(self, a: Arrays) -> float:
        """g*(a), for an a in its domain."""
        raise NotImplementedError

    def project(self, a: Arrays) -> BlockMultipliers:
        """A point of the domain of g* that is near a, and is a itself if that is one."""
        raise NotImplementedError

    def bounds(self, size: int) -> Interval:
        """A box around the domain of g*, for one argument of this size."""
        return np.full(size, -np.inf), np.full(size, np.inf)

    def gradient(self, t: Arrays) -> BlockMultipliers:
        """The multipliers that go with t where g is smooth, and a guess at them elsewhere."""
        return self.project([np.zeros(len(each)) for each in t])

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        """g(t), for cvxpy or for print: a term, and the constraints that it needs."""
        raise NotImplementedError

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        """g*(a), for cvxpy or for print: a term, and the constraints of its domain."""
        raise NotImplementedError

    # Only a loss that `is_smooth` needs the two methods below. It has one argument.

    def value(self, t: np.ndarray) -> float:
        """g(t)."""
        raise NotImplementedError

    def second(self, t: np.ndarray) -> np.ndarray:
        """The diagonal of the Hessian, which has no other entries."""
        raise NotImplementedError


class Sublinear(Loss):
    """A loss with g(ct) = c g(t) for c > 0, as a norm or a cone. So g* is zero on its domain."""

    def conjugate(self, a: Arrays) -> float:
        return 0.0


# --- Piecewise linear-quadratic losses, and linear constraints ---

# The name of a box in a printed dual. It also tells constraints from losses, and chooses a letter.
BoxKind = Literal[
    "hinge",
    "absolute",
    "pinball",
    "squared hinge",
    "huber",
    "squared",
    "coupling",
    "inequality",
    "equality",
    "piece",
    "linear",
]
LETTERS = {"absolute": "delta", "inequality": "mu", "equality": "nu", "coupling": "t"}


@dataclass(frozen=True, eq=False)
class Box(Loss):
    """The sum over `size` entries t of

        max over low <= a <= high of  a t - curvature a^2 / 2 - epsilon |a|,    low <= 0 <= high.

    A hinge of weight C has the box [0, C], an absolute value [-C, C], `t <= 0` the box [0, inf)
    and `t == 0` no bounds. Squared losses have curvature. A `weight` is a factor of both ends.
    """

    kind: BoxKind
    size: int
    low: Coefficient
    high: Coefficient
    curvature: Coefficient = ZERO
    epsilon: Coefficient = ZERO
    weight: Coefficient = ONE

    @property
    def letter(self) -> str:  # type: ignore[override]
        return LETTERS.get(self.kind, "alpha")

    @cached_property
    def table(self) -> np.ndarray:
        """Rows low, high, curvature and epsilon, with a column for each multiplier."""
        table = np.empty((4, self.size))
        for row, each in zip(table, (self.low, self.high, self.curvature, self.epsilon)):
            row[:] = each.value
        if self.curvature is not ZERO:
            table[:3, np.isinf(table[2])] = 0  # a squared loss of weight zero
        return table

    @property
    def is_smooth(self) -> bool:  # type: ignore[override]
        low, high, curvature, _ = self.table
        return bool(np.all((curvature > 0) | (low == high)))

    def weighted(self, weight: Coefficient) -> Box:
        """For a loss without curvature."""
        return replace(self, low=weight * self.low, high=weight * self.high, weight=weight)

    def conjugate(self, a: Arrays) -> float:
        _, _, curvature, epsilon = self.table
        return float(curvature @ a[0] ** 2 / 2 + epsilon @ np.abs(a[0]))

    def project(self, a: Arrays) -> BlockMultipliers:
        return [np.minimum(np.maximum(a[0], self.table[0]), self.table[1])]

    def bounds(self, size: int) -> Interval:
        return self.table[0], self.table[1]

    def gradient(self, t: Arrays) -> BlockMultipliers:
        _, _, curvature, epsilon = self.table
        excess = np.sign(t[0]) * np.maximum(np.abs(t[0]) - epsilon, 0)
        steep = np.where(excess == 0, 0, np.copysign(np.inf, excess))
        (a,) = self.project([np.divide(excess, curvature, out=steep, where=curvature > 0)])
        return [np.where(np.isfinite(a), a, 0)]

    def value(self, t: np.ndarray) -> float:
        a = self.gradient([t])
        return float(a[0] @ t) - self.conjugate(a)

    def second(self, t: np.ndarray) -> np.ndarray:
        (low, high, curvature, epsilon), (a,) = self.table, self.gradient([t])
        inside = (low < a) & (a < high) & ((a != 0) | (epsilon == 0))
        return np.divide(1, curvature, out=np.zeros(self.size), where=inside & (curvature > 0))

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        """Only for cvxpy. In print, a box loss is written with slack variables."""
        low, high, curvature, epsilon = self.table
        rest, term, constraints = t[0], cp.Constant(0), []
        if curvature.any():
            share = cp.Variable(self.size)
            rest, term = rest - cp.multiply(np.sqrt(curvature), share), cp.sum_squares(share) / 2
        if np.isinf([low, high]).all() and not epsilon.any():
            return term, [rest == 0]
        for excess, slope in ((rest - epsilon, high), (-rest - epsilon, -low)):
            constraints += write.pinned(excess, np.isinf(slope), "<=")
            finite = np.where(np.isinf(slope), 0, slope)
            if finite.any():
                term += finite @ cp.pos(excess)
        return term, constraints

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        term = write.zero
        if np.any(self.curvature.value):
            term += write.weighted_squares(a[0], self.curvature) * 0.5
        pinned = write.pinned(a[0], np.isinf(np.zeros(self.size) + self.curvature.value))
        if np.any(self.epsilon.value):
            term += write.weighted_sizes(a[0], self.epsilon)
        return term, write.between(self.low, a[0], self.high) + pinned


# --- Losses with a non-negative weight for each entry ---


@dataclass(frozen=True, eq=False)
class Weighted(Loss):
    """A sum of terms, each with a weight w. `size` is the number of weights.

    A loss that acts entry by entry states:

    - its `kind` and cvxpy `atom`, and its `domain` unless its multipliers lie in [0, w];
    - `conjugate`, in NumPy, for the bound;
    - `conjugate_at` for w > 0, in the operations of `Algebra`;
    - if it `is_smooth`, its `value`, `gradient` and `second`.
    """

    weight: Coefficient
    size: int
    atom: ClassVar[type]
    domain = 0.0, 1.0  # the least multiplier, which is 0 or -inf, and the greatest over w

    @cached_property
    def w(self) -> np.ndarray:
        return np.zeros(self.size) + self.weight.value

    def bounds(self, size: int) -> Interval:
        low, high = self.domain
        return np.full(size, low), self.w * np.where(self.w > 0, high, 0)

    def project(self, a: Arrays) -> BlockMultipliers:
        return [np.clip(a[0], *self.bounds(self.size))]

    def weights(self, write: Algebra) -> Operand:
        return write.weights(self.weight, self.size)

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        w = self.weights(write)
        return (-w if self.atom in CONCAVE else w) @ write.entrywise(self.atom, *t), []

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        """g*(a) for the entries with a positive weight w, and the constraints of its domain."""
        raise NotImplementedError

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        # A loss that needs t >= 0 does so at a weight of zero too, so its multiplier may fall.
        pinned = write.pinned(a[0], self.w == 0, "<=" if self.domain[0] else "==")
        kept, w = (write.entries(x, self.w > 0) for x in (a[0], self.weights(write)))
        term, domain = self.conjugate_at(kept, w, write)
        return term, domain + pinned


class Logistic(Weighted):
    """w log(1 + exp(t)), whose conjugate is a log(a/w) + (w - a) log(1 - a/w) on [0, w]."""

    kind, is_smooth = "logistic", True
    atom = cp.logistic

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0], self.w) + rel_entr(self.w - a[0], self.w)))

    def gradient(self, t: Arrays) -> BlockMultipliers:
        return [self.w * expit(t[0])]

    def value(self, t: np.ndarray) -> float:
        return float(self.w @ np.logaddexp(0, t))

    def second(self, t: np.ndarray) -> np.ndarray:
        return self.w * expit(t) * expit(-t)

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        term = write.relative_entropy(a, w) + write.relative_entropy(w - a, w)
        return term, write.implied(write.zero, "<=", a, w)


class Exponential(Weighted):
    """w exp(t), whose conjugate is a log(a/w) - a for a >= 0."""

    kind, is_smooth = "exponential", True
    atom = cp.exp
    domain = 0.0, inf

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0], self.w) - a[0]))

    def gradient(self, t: Arrays) -> BlockMultipliers:
        return [self.second(t[0])]

    def value(self, t: np.ndarray) -> float:
        return float(self.second(t).sum())

    def second(self, t: np.ndarray) -> np.ndarray:
        return self.w * np.exp(np.where(self.w > 0, t, 0))

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        term = write.relative_entropy(a, w) - write.column(ONE, a.shape[0]) @ a
        return term, write.implied(a, ">=", write.zero)


class Entropy(Weighted):
    """w t log(t) for t >= 0, whose conjugate is w exp(a/w - 1)."""

    kind, letter = "entropy", "eta"
    atom = cp.entr
    domain = -inf, inf

    def conjugate(self, a: Arrays) -> float:
        divisors = np.where(self.w > 0, self.w, np.inf)
        return float(self.w @ np.exp(a[0] / divisors - 1))

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        return w @ write.entrywise(cp.exp, write.over(a, w) - write.column(ONE, a.shape[0])), []


class Logarithm(Weighted):
    """-w log(t) for t > 0, whose conjugate is -w - w log(-a/w) for a < 0."""

    kind, letter = "logarithm", "eta"
    atom = cp.log
    domain = -inf, 0.0

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(self.w, -a[0]) - self.w))

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        logarithm = write.entrywise(cp.log, write.over(-a, w))
        term = -w @ write.column(ONE, a.shape[0]) - w @ logarithm
        return term, write.implied(a, "<", write.zero)


# The loss of each elementwise atom. An increasing one may also be applied to a convex expression.
INCREASING = {cp.logistic: Logistic, cp.exp: Exponential}
CONCAVE = {cp.entr: Entropy, cp.log: Logarithm}  # the loss is minus the atom


@dataclass(frozen=True, eq=False)
class LogSumExp(Weighted):
    """w log(sum(exp(t))) for each row of t[groups]. The multipliers of a group sum to its w."""

    groups: np.ndarray
    kind = "log-sum-exp"

    def bounds(self, size: int) -> Interval:
        return np.zeros(size), np.full(size, np.inf)

    def project(self, a: Arrays) -> BlockMultipliers:
        shares, group = np.maximum(a[0], 1e-300), group_of_each(self.groups)
        return [shares / shares[self.groups].sum(axis=1)[group] * self.w[group]]

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0][self.groups], self.w[:, None])))

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self.weights(write) @ write.for_each_group(cp.log_sum_exp, t[0], self.groups), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        spread = self.w[group_of_each(self.groups)]
        pinned, kept = write.pinned(a[0], spread == 0), write.entries(a[0], spread > 0)
        w, one = self.weights(write), write.constant(ONE)
        if self.weight.is_scalar:
            term = write.relative_entropy(kept, write.constant(self.weight))
        else:  # the sum of a log(a / w) is that of a log(a), minus that of w log(w)
            term = write.relative_entropy(kept, one) - write.relative_entropy(w, one)
        sums = write.compare(write.for_each_group(cp.sum, a[0], self.groups), "==", w)
        return term, write.implied(a[0], ">=", write.zero) + sums + pinned


class Maximum(Sublinear, Weighted):
    """w max(t_1, ..., t_k), entry by entry, with one argument for each piece.

    Its conjugate is 0 where every a_j >= 0 and a_1 + ... + a_k = w.
    """

    kind = "piece"
    atom = cp.maximum

    def project(self, a: Arrays) -> BlockMultipliers:
        shares = np.maximum(a, 0.0)
        shares[:, ~shares.any(axis=0)] = 1
        return list(shares / shares.sum(axis=0) * self.w)

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        signs = [c for each in a for c in write.compare(each, ">=", write.zero)]
        simplex = write.compare(sum(a[1:], a[0]), "==", write.column(self.weight, self.size))
        return write.zero, signs + simplex


# --- Norms ---


def dual_exponent(p: Exponent) -> Exponent:
    """The q with 1/p + 1/q = 1."""
    return inf if p == 1 else 1 if p == inf else p / (p - 1)


def _lengths(t: Arrays, groups: Groups, p: Exponent) -> np.ndarray:
    """The p-norm of each group."""
    if groups is not None:
        return np.linalg.norm(t[0][groups], float(p), axis=1)
    return np.array([norm(np.abs(each), float(p)) for each in t])


def _shrunk(a: Arrays, groups: Groups, p: Exponent, radii: np.ndarray) -> BlockMultipliers:
    """Each group scaled down, if need be, to a length of at most its radius."""
    lengths = _lengths(a, groups, p)
    factors = np.divide(radii, lengths, out=np.ones(len(lengths)), where=lengths > radii)
    if groups is None:
        return [each * factor for each, factor in zip(a, factors)]
    return [a[0] * factors[group_of_each(groups)]]


@dataclass(frozen=True, eq=False)
class Norm(Loss):
    """weight * |(|t_g|_p for each group g)|_q ^ power, where `power` is 1 or 2.

    The groups are the rows of t[groups], or without `groups` the arguments. The weight may differ
    between them if q and the power are 1.
    """

    weight: Coefficient
    p: Exponent
    q: Exponent = 1
    power: int = 1
    groups: Groups = None
    kind, letter = "norm", "z"

    def _dual_norm(self, a: Arrays) -> float:
        return norm(_lengths(a, self.groups, dual_exponent(self.p)), float(dual_exponent(self.q)))

    def conjugate(self, a: Arrays) -> float:
        return self._dual_norm(a) ** 2 / (4 * self.weight.value) if self.power == 2 else 0.0

    def project(self, a: Arrays) -> BlockMultipliers:
        if self.power == 2:
            return list(a)
        if self.q == 1:
            return _shrunk(a, self.groups, dual_exponent(self.p), self.weight.value)
        return [each / max(self._dual_norm(a) / self.weight.value, 1) for each in a]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        lengths = write.lengths(t, self.groups, self.p)
        if self.q == 1 and self.power == 1:
            return write.column(self.weight, lengths.shape[0]) @ lengths, []
        total = write.norm(lengths, self.q)
        if self.power == 2:
            total = write.entrywise(cp.square, total)
        return write.constant(self.weight) * total, []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        weight = write.constant(self.weight)
        lengths = write.lengths(a, self.groups, dual_exponent(self.p))
        if self.q == 1 and self.power == 1:
            return write.zero, write.compare(lengths, "<=", weight)
        total = write.norm(lengths, dual_exponent(self.q))
        if self.power == 2:
            return (weight * 4) ** -1 * write.entrywise(cp.square, total), []
        return write.zero, write.compare(total, "<=", weight)


DUAL_NORMS = {cp.normNuc: cp.sigma_max, cp.sigma_max: cp.normNuc}


@dataclass(frozen=True, eq=False)
class MatrixNorm(Sublinear):
    """weight * atom(T), for the nuclear or the spectral norm, where t holds the columns of T.

    The conjugate is 0 where the other norm of the matrix of multipliers is at most the weight.
    """

    weight: Coefficient
    atom: type
    shape: tuple[int, int]
    kind, letter = "matrix norm", "Lambda"

    def project(self, a: Arrays) -> BlockMultipliers:
        size = DUAL_NORMS[self.atom](a[0].reshape(self.shape, order="F")).value
        return [a[0] / max(size / self.weight.value, 1)]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return write.constant(self.weight) * write.matrix_norm(self.atom, t[0], self.shape), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        size = write.matrix_norm(DUAL_NORMS[self.atom], a[0], self.shape)
        return write.zero, write.compare(size, "<=", write.constant(self.weight))


@dataclass(frozen=True, eq=False)
class NormBound(Sublinear):
    """|u_g|_p + s_g <= 0 for each group g, in the arguments (u, s).

    Its multipliers (z, mu) satisfy |z_g|_p* <= mu_g.
    """

    p: Exponent
    groups: Groups = None
    kind, letter = "norm bound", "z"

    def project(self, a: Arrays) -> BlockMultipliers:
        radii = np.maximum(a[1], 0)
        return [*_shrunk(a[:1], self.groups, dual_exponent(self.p), radii), radii]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return write.zero, write.compare(write.lengths(t[:1], self.groups, self.p), "<=", -t[1])

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        lengths = write.lengths(a[:1], self.groups, dual_exponent(self.p))
        return write.zero, write.compare(lengths, "<=", a[1])


@dataclass(frozen=True, eq=False)
class Perspective(Sublinear):
    """weight * |w|^2 / mu for mu >= 0, in the arguments (w, mu). At mu = 0 it requires w = 0.

    w is one whole unknown, and mu is a scalar that is affine in the user's own variables. The
    conjugate is 0 where the multipliers (z, s) satisfy s + |z|^2 / (4 weight) <= 0.
    """

    weight: Coefficient
    kind, letter = "perspective", "z"

    def project(self, a: Arrays) -> BlockMultipliers:
        return [a[0], np.minimum(a[1], -(a[0] @ a[0]) / (4 * self.weight.value))]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return write.constant(self.weight) * write.squared_length(*t), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        form = (write.constant(self.weight) * 4) ** -1 * write.squared_length(a[0])
        return write.zero, write.compare(form, "<=", -a[1])


# --- The operations in which a loss is stated ---


class Algebra:
    """Builds cvxpy expressions in plain numbers. The printer's subclass builds formulas."""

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

    def matrix_norm(self, atom: type, x: Operand, shape: tuple[int, int]) -> Operand:
        """Of the matrix whose columns x holds."""
        return atom(cp.reshape(x, shape, order="F"))

    # Each method below gives a list of constraints.

    def compare(self, left: Operand, sign: str, right: Operand) -> list:
        return [COMPARISONS[sign](left, right)]

    def implied(self, left: Operand, sign: str, *right: Operand) -> list:
        """A chain such as 0 <= a <= w, which is printed, but which the term's atoms enforce."""
        return []

    def between(self, low: Coefficient, x: Operand, high: Coefficient) -> list:
        """low <= x <= high, wherever these are finite."""
        found = []
        for edge, sign in ((low, ">="), (high, "<=")):
            edges = np.zeros(x.size) + edge.value
            finite = np.isfinite(edges)
            if finite.any():
                found += self.compare(self.entries(x, finite), sign, edges[finite])
        return found

    def in_cone(self, x: Operand, constraints: Callable, description: str, dual: bool) -> list:
        """x lies in a cone or in its dual, which `constraints(x, dual)` states for cvxpy."""
        return constraints(x, dual)

    # Entries of weight zero are left out of a conjugate, and their multipliers are pinned. A
    # solver's a = -1e-12 would otherwise give it an infinite value. In print, a note says this.

    def pinned(self, a: Operand, where: np.ndarray, sign: str = "==") -> list:
        return self.compare(self.entries(a, where), sign, 0) if where.any() else []

    def entries(self, x: Operand, where: np.ndarray) -> Operand:
        return x if where.all() else x[where]


def group_of_each(groups: np.ndarray) -> np.ndarray:
    """For each entry of a vector, the row of `groups` that holds it."""
    return np.argsort(groups, axis=None) // groups.shape[1]


def grouped(vector: cp.Expression, groups: np.ndarray) -> cp.Expression:
    """A matrix with the entries of each group in a row."""
    return cp.reshape(vector[groups.ravel()], groups.shape, order="C")
