"""One kernel on one view, with every setting resolved to a number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.sparsefuncs import mean_variance_axis

Matrix = Any  # a NumPy array or a SciPy sparse matrix
KERNEL_NAMES = ("linear", "rbf", "poly", "precomputed")


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def default_gamma(X: Matrix) -> float:
    """One over the total variance, so that a typical pair of rows has an RBF value of exp(-2)."""
    variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
    total = float(variances.sum())
    return 1 / total if total > 0 else 1.0


@dataclass(frozen=True)
class Kernel:
    """`scale * function` on input view `source`, or on one `column` of it."""

    function: str | Callable[[Matrix, Matrix], Matrix]
    source: int = 0
    column: int | None = None
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    scale: float = 1.0

    def select(self, views: list[Matrix]) -> Matrix:
        X = views[self.source]
        return X if self.column is None else X[:, [self.column]]

    def gram(self, X: Matrix, basis: Matrix) -> np.ndarray:
        """k(X, basis). The basis of a precomputed kernel is a list of its columns."""
        if self.function == "precomputed":
            return self.scale * dense(X[:, basis])
        if isinstance(self.function, str):
            settings = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            K = pairwise_kernels(X, basis, self.function, filter_params=True, **settings)
        else:
            K = dense(self.function(X, basis))
        expected = (X.shape[0], basis.shape[0])
        if K.shape != expected:
            raise ValueError(
                f"The kernel of view {self.source + 1} returned shape {K.shape}, not {expected}. "
                "A callable kernel maps two matrices to their Gram matrix."
            )
        if not np.isfinite(K).all():
            raise ValueError(f"The kernel of view {self.source + 1} gave NaN or infinite values.")
        return self.scale * np.asarray(K, dtype=float)
