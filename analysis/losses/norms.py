"""Norms, mixed norms and their squares, and the constraint that bounds a norm."""

from dataclasses import dataclass
from math import inf

import cvxpy as cp
import numpy as np

from ...geometry.mixing import norm
from .algebra import Algebra, Exponent, Groups, Operands, Statement
from .base import Arrays, Loss
from .coefficients import Coefficient


def dual_exponent(p: Exponent) -> Exponent:
    return inf if p == 1 else 1 if p == inf else p / (p - 1)


def _lengths(t: Arrays, groups: Groups, p: Exponent) -> np.ndarray:
    if groups is not None:
        return np.linalg.norm(t[0][groups], float(p), axis=1)
    return np.array([norm(np.abs(each), float(p)) for each in t])


def _shrunk(a: Arrays, groups: Groups, p: Exponent, radii: np.ndarray) -> list:
    """Each group scaled down, if need be, to a length of at most its radius."""
    lengths = _lengths(a, groups, p)
    factors = np.divide(radii, lengths, out=np.ones(len(lengths)), where=lengths > radii)
    if groups is None:
        return [each * factor for each, factor in zip(a, factors)]
    shrunk = a[0].copy()
    shrunk[groups] *= factors[:, None]
    return [shrunk]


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

    def project(self, a: Arrays) -> list[np.ndarray]:
        if self.power == 2:
            return list(a)
        if self.q == 1:
            count = len(a if self.groups is None else self.groups)
            return _shrunk(
                a, self.groups, dual_exponent(self.p), np.zeros(count) + self.weight.value
            )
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


@dataclass(frozen=True, eq=False)
class NormBound(Loss):
    """|u_g|_p + s_g <= 0 for each group g, in the arguments (u, s).

    Its multipliers (z, mu) satisfy |z_g|_p* <= mu_g.
    """

    p: Exponent
    groups: Groups = None
    kind, letter = "norm bound", "z"

    def conjugate(self, a: Arrays) -> float:
        return 0.0

    def project(self, a: Arrays) -> list[np.ndarray]:
        radii = np.maximum(a[1], 0)
        return [*_shrunk(a[:1], self.groups, dual_exponent(self.p), radii), radii]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return write.zero, write.at_most_minus(write.lengths(t[:1], self.groups, self.p), t[1])

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        lengths = write.lengths(a[:1], self.groups, dual_exponent(self.p))
        return write.zero, write.compare(lengths, "<=", a[1])
