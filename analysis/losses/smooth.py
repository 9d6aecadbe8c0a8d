"""Logistic, exponential and entropy terms, each with a non-negative weight per entry."""

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy.special import expit, rel_entr, softmax

from .algebra import Algebra, Operand, Operands, Statement
from .base import Arrays, Loss
from .coefficients import ONE, Coefficient


@dataclass(frozen=True, eq=False)
class Weighted(Loss):
    """A sum of terms, each with a weight w. `size` is the number of weights.

    A loss that acts entry by entry need only state its conjugate for w > 0, in `conjugate_at`.
    """

    weight: Coefficient
    size: int
    at_zero_weight = "=="  # how a multiplier compares with 0 there: "<=" if g needs t >= 0

    @cached_property
    def w(self) -> np.ndarray:
        return np.zeros(self.size) + self.weight.value

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.divide(1, self.w, out=np.zeros(self.size), where=self.w > 0)

    def project(self, a: Arrays) -> list[np.ndarray]:
        return [np.clip(a[0], *self.bounds(self.size))]

    def weights(self, write: Algebra) -> Operand:
        return write.weights(self.weight, self.size)

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        raise NotImplementedError

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        pinned = write.pinned(a[0], self.w == 0, self.at_zero_weight)
        kept, w = (write.entries(x, self.w > 0) for x in (a[0], self.weights(write)))
        term, domain = self.conjugate_at(kept, w, write)
        return term, domain + pinned


class Logistic(Weighted):
    """w log(1 + exp(t)), whose conjugate is a log(a/w) + (w - a) log(1 - a/w) on [0, w]."""

    kind, is_smooth = "logistic", True

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(size), self.w

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0], self.w) + rel_entr(self.w - a[0], self.w)))

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        return [self.w * expit(t[0])]

    def value(self, t: np.ndarray) -> float:
        return float(self.w @ np.logaddexp(0, t))

    def second(self, t: np.ndarray) -> np.ndarray:
        return self.w * expit(t) * expit(-t)

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self.weights(write) @ write.entrywise(cp.logistic, t[0]), []

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        term = write.relative_entropy(a, w) + write.relative_entropy(w - a, w)
        return term, write.implied(write.zero, "<=", a, w)


class Exponential(Weighted):
    """w exp(t), whose conjugate is a log(a/w) - a for a >= 0."""

    kind, is_smooth = "exponential", True

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(size), np.where(self.w > 0, np.inf, 0)

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0], self.w) - a[0]))

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        return [self.second(t[0])]

    def value(self, t: np.ndarray) -> float:
        return float(self.second(t).sum())

    def second(self, t: np.ndarray) -> np.ndarray:
        return self.w * np.exp(np.where(self.w > 0, t, 0))

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self.weights(write) @ write.entrywise(cp.exp, t[0]), []

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        term = write.relative_entropy(a, w) - write.column(ONE, a.shape[0]) @ a
        return term, write.implied(a, ">=", write.zero)


class Entropy(Weighted):
    """w t log(t) for t >= 0, whose conjugate is w exp(a/w - 1)."""

    kind, letter = "entropy", "eta"
    at_zero_weight = "<="

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full(size, -np.inf), np.where(self.w > 0, np.inf, 0)

    def conjugate(self, a: Arrays) -> float:
        return float(self.w @ np.exp(a[0] * self.inverse - 1))

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        return [self.w * (1 + np.log(np.maximum(t[0], 1e-300)))]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return -self.weights(write) @ write.entrywise(cp.entr, t[0]), []

    def conjugate_at(self, a: Operand, w: Operand, write: Algebra) -> Statement:
        return w @ write.entrywise(cp.exp, write.over(a, w) - write.column(ONE, a.shape[0])), []


class Logarithm(Weighted):
    """-w log(t) for t > 0, whose conjugate is -w - w log(-a/w) for a < 0."""

    kind, letter = "logarithm", "eta"
    at_zero_weight = "<="

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full(size, -np.inf), np.zeros(size)

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(self.w, -a[0]) - self.w))

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        return [-self.w / np.maximum(t[0], 1e-300)]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return -self.weights(write) @ write.entrywise(cp.log, t[0]), []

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

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(size), np.full(size, np.inf)

    def _flat(self, by_group: np.ndarray) -> list[np.ndarray]:
        a = np.empty(self.groups.size)
        a[self.groups] = by_group
        return [a]

    def project(self, a: Arrays) -> list[np.ndarray]:
        shares = np.maximum(a[0][self.groups], 1e-300)
        return self._flat(shares / shares.sum(axis=1, keepdims=True) * self.w[:, None])

    def conjugate(self, a: Arrays) -> float:
        return float(np.sum(rel_entr(a[0][self.groups], self.w[:, None])))

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        return self._flat(softmax(t[0][self.groups], axis=1) * self.w[:, None])

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self.weights(write) @ write.for_each_group(cp.log_sum_exp, t[0], self.groups), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        (spread,) = self._flat(self.w[:, None])
        pinned, kept = write.pinned(a[0], spread == 0), write.entries(a[0], spread > 0)
        w, one = self.weights(write), write.constant(ONE)
        if self.weight.is_scalar:
            term = write.relative_entropy(kept, write.constant(self.weight))
        else:  # the sum of a log(a / w) is that of a log(a), minus that of w log(w)
            term = write.relative_entropy(kept, one) - write.relative_entropy(w, one)
        sums = write.compare(write.for_each_group(cp.sum, a[0], self.groups), "==", w)
        return term, write.implied(a[0], ">=", write.zero) + sums + pinned
