"""The squared length of a plane's variable, divided by the weight of its kernel."""

from dataclasses import dataclass

import numpy as np

from .algebra import Algebra, Operands, Statement
from .base import Arrays, Loss
from .coefficients import Coefficient


@dataclass(frozen=True, eq=False)
class Perspective(Loss):
    """weight * |w|^2 / mu for mu >= 0, in the arguments (w, mu). At mu = 0 it requires w = 0.

    w is one whole unknown, and mu is a scalar that is affine in the user's own variables. The
    conjugate is 0 where the multipliers (z, s) satisfy s + |z|^2 / (4 weight) <= 0.
    """

    weight: Coefficient
    kind, letter = "perspective", "z"

    def conjugate(self, a: Arrays) -> float:
        return 0.0

    def project(self, a: Arrays) -> list[np.ndarray]:
        return [a[0], np.minimum(a[1], -(a[0] @ a[0]) / (4 * self.weight.value))]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return write.constant(self.weight) * write.squared_length(*t), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        form = (write.constant(self.weight) * 4) ** -1 * write.squared_length(a[0])
        return write.zero, write.at_most_minus(form, a[1])
