"""A loss in print: the algebra in which it states itself as formulas, and its gradients."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from math import inf

import cvxpy as cp
import numpy as np

from ...analysis.losses.algebra import Algebra, Exponent, Groups
from ...analysis.losses.base import Loss
from ...analysis.losses.coefficients import Coefficient
from ...analysis.losses.norms import Norm, dual_exponent
from ...analysis.losses.smooth import Entropy, Exponential, Logarithm, Logistic
from . import functions
from .features import Writer
from .formulas import ONE, ZERO, Formula
from .statements import InCone, Relation, related

# The atoms that are not printed as name(x).
SPECIAL = {cp.logistic: functions.logistic, cp.square: functions.squared}


class FormulaAlgebra(Algebra):
    """Builds formulas. `Algebra` says what each operation means."""

    zero = ZERO

    def __init__(self, writer: Writer) -> None:
        self.writer, self.names = writer, writer.names

    def constant(self, known: Coefficient) -> Formula:
        return self.writer.of(known)

    def column(self, known: Coefficient, size: int) -> Formula:
        return self.writer.column(known, size)

    def weights(self, known: Coefficient, size: int) -> Formula:
        return self.column(known, size).factor()

    def entrywise(self, atom: Callable, *x: Formula) -> Formula:
        return SPECIAL[atom](*x) if atom in SPECIAL else functions.entrywise(atom, *x)

    def for_each_group(self, atom: Callable, x: Formula, groups: np.ndarray) -> Formula:
        if atom is cp.sum:
            return functions.group_rows(x, groups) * self.names.ones(groups.shape[1])
        return functions.for_each_group(
            x, groups, partial(functions.called, atom.__name__, (1, 1), atom), atom
        )

    over = staticmethod(functions.over)
    relative_entropy = staticmethod(functions.relative_entropy)

    def weighted_squares(self, x: Formula, known: Coefficient) -> Formula:
        return functions.quadratic(x, self.writer.diagonal(known))

    def weighted_sizes(self, x: Formula, known: Coefficient) -> Formula:
        size = self._length(x, 1) if known.is_scalar else functions.absolute(x)
        return self.constant(known).factor() @ size

    def squared_length(self, x: Formula, divisor: Formula | None = None) -> Formula:
        if divisor is None:
            return functions.quadratic(x, self.writer.metrics.get(x, ONE))
        return functions.squared_over(self._length(x, 2), divisor)

    def _length(self, x: Formula, p: Exponent) -> Formula:
        if x in self.writer.metrics:
            return functions.length(x, self.writer.metrics[x])
        return functions.absolute(x) if x.shape == (1, 1) else functions.norm(x, p)

    def lengths(self, x: Sequence[Formula], groups: Groups, p: Exponent) -> Formula:
        if groups is None:
            return functions.stack([self._length(each, p) for each in x], [1] * len(x))
        return functions.for_each_group(
            x[0], groups, partial(functions.norm, p=p), partial(cp.norm, p=p)
        )

    def norm(self, lengths: Formula, q: Exponent) -> Formula:
        return lengths if lengths.shape == (1, 1) else functions.norm(lengths, q)

    def compare(self, left: Formula, sign: str, *right: Formula) -> list[Relation]:
        return [related(left, sign, *right)]

    implied = compare

    def at_most_minus(self, left: Formula, right: Formula) -> list[Relation]:
        return self.compare(left, "<=", (-right).positive_first())

    def between(self, low: Coefficient, x: Formula, high: Coefficient) -> list[Relation]:
        if np.all(np.isinf(low.value)):
            return []
        if np.all(np.isinf(high.value)):
            return self.compare(x, ">=", self.constant(low))
        return self.compare(self.constant(low), "<=", x, self.constant(high))

    def in_cone(
        self, x: Formula, constraints: Callable, description: str, dual: bool
    ) -> list[Relation]:
        name = self.names.numbered("K", "cone", constraints)
        self.names.note(name, f" is a product of cones: {description}.")
        return [InCone("in", (x,), name, dual)]

    def pinned(self, a: Formula, where: np.ndarray, sign: str = "==") -> list[Relation]:
        if where.any():
            self.writer.zero_weights(a)
        return []

    def entries(self, x: Formula, where: np.ndarray) -> Formula:
        return x

    # These two only shorten a derivation. A loss that they do not list is printed without them.

    def gradient(self, loss: Loss, t: Formula) -> Formula | None:
        """The multiplier that goes with the argument t, if g is differentiable."""
        ones = self.names.ones(t.shape[0])
        match loss:
            case Logistic():
                return functions.over(loss.weights(self), ones + functions.exp(-t))
            case Exponential():
                return self.writer.diagonal(loss.weight) * functions.exp(t)
            case Entropy():
                return self.writer.diagonal(loss.weight) * (ones + functions.log(t)).factor()
            case Logarithm():
                return -functions.over(loss.weights(self), t)
        return None

    def argument(self, loss: Loss, a: Sequence[Formula], k: int) -> Formula | None:
        """The argument k that goes with the multipliers a, if g* is differentiable."""
        match loss:
            case Entropy():
                ratio = functions.over(a[0], loss.weights(self))
                return functions.exp(ratio - self.names.ones(loss.size))
            case Logarithm():
                return self.gradient(loss, a[0])
            case Norm(power=2, p=2, groups=None) if loss.q not in (1, inf):
                # The kernel weights of multiple kernel learning, times a multiplier.
                q = Fraction(dual_exponent(loss.q))
                total, own = self.norm(self.lengths(a, None, 2), q), self._length(a[k], 2)
                share = functions.over(own, total).collapsed() ** (q - 2) if q != 2 else ONE
                return (self.constant(loss.weight) * 2) ** -1 * share * a[k]
        return None
