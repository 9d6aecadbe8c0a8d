"""The largest of several pieces in each row, whose multipliers lie in a simplex for each row."""

import cvxpy as cp
import numpy as np

from .algebra import Algebra, Operands, Statement
from .base import Arrays
from .smooth import Weighted


class Maximum(Weighted):
    """w max(t_1, ..., t_k), entry by entry, with one argument for each piece.

    Its conjugate is 0 where every a_j >= 0 and a_1 + ... + a_k = w.
    """

    kind = "piece"

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(size), self.w

    def conjugate(self, a: Arrays) -> float:
        return 0.0

    def project(self, a: Arrays) -> list[np.ndarray]:
        shares = np.maximum(a, 0.0)
        shares[:, ~shares.any(axis=0)] = 1
        return list(shares / shares.sum(axis=0) * self.w)

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        largest = np.argmax(t, axis=0)
        return [self.w * (largest == j) for j in range(len(t))]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self.weights(write) @ write.entrywise(cp.maximum, *t), []

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        signs = [c for each in a for c in write.compare(each, ">=", write.zero)]
        simplex = write.compare(sum(a[1:], a[0]), "==", write.column(self.weight, self.size))
        return write.zero, signs + simplex
