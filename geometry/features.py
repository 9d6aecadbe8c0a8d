"""Explicit features Phi with Phi Phi' = K. Every kernel model is the linear model on them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from sklearn.utils import gen_batches

from .kernels import Kernel, Matrix, dense

# Eigenvalues under this share of the largest are rounding noise.
RANK_CUTOFF = 1e-12
# A kernel stored in single precision has negative eigenvalues of nearly this share.
INDEFINITE = 1e-6
BATCH = 4096


@dataclass(frozen=True)
class Features:
    """`Phi` on the training rows, and the way from a weight vector back to the user's terms."""

    Phi: np.ndarray
    kernel: Kernel
    basis: Matrix | None  # the rows that lambda multiplies; None for a linear view
    back: tuple[Matrix, ...] = ()

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """The paper's lambda of (37), or w on the columns of a linear view."""
        for matrix in reversed(self.back):
            w = matrix @ w
        return w * np.sqrt(self.kernel.scale) if self.basis is None else w

    def rotated(self, rotation: np.ndarray) -> "Features":
        return replace(self, Phi=self.Phi @ rotation, back=(*self.back, rotation))


def embed(
    kernel: Kernel, X: Matrix, rows: np.ndarray, landmarks: np.ndarray | None, compress: bool
) -> Features:
    """Features of the training rows X, which are `rows` of what the user gave.

    `landmarks` are positions in X for a Nystroem approximation. `compress` says that the model is
    the same in any orthonormal basis, so that a wide linear view can be replaced by its row space.
    """
    n, d = X.shape
    if kernel.function == "linear" and (landmarks is None or d <= len(landmarks) or not compress):
        return _linear(kernel, X, compress and d > n)
    chosen = slice(None) if landmarks is None else landmarks
    anchors = X[chosen]
    basis = rows[chosen] if kernel.function == "precomputed" else anchors.copy()
    Phi, inverse = _factor(kernel.gram(anchors, basis), kernel, any_basis=compress)
    if landmarks is None:
        return Features(Phi, kernel, basis, (inverse,))
    Phi = np.empty((n, inverse.shape[1]))
    for batch in gen_batches(n, BATCH):
        Phi[batch] = kernel.gram(X[batch], basis) @ inverse
    return Features(Phi, kernel, basis, (inverse,))


def _linear(kernel: Kernel, X: Matrix, compress: bool) -> Features:
    if kernel.scale != 1:
        X = X * np.sqrt(kernel.scale)
    if not compress:
        return Features(dense(X), kernel, None)
    if sparse.issparse(X):
        Phi, inverse = _factor(dense(X @ X.T), kernel, any_basis=True)
        return Features(Phi, kernel, None, (X.T, inverse))
    # QR keeps small columns beside large ones, which the Gram matrix would round away.
    Q, R = linalg.qr(X.T, mode="economic")
    return Features(R.T, kernel, None, (Q,))


def _factor(K: np.ndarray, kernel: Kernel, any_basis: bool) -> tuple[np.ndarray, np.ndarray]:
    """Phi, and T with K T = Phi. From K = U S U' they are U S^1/2 and U S^-1/2, less the noise."""
    view = f"The kernel of view {kernel.source + 1}"
    if np.abs(K - K.T).max() > INDEFINITE * np.abs(K).max():
        raise ValueError(f"{view} is not symmetric on the training rows.")
    if any_basis and (found := _cholesky(K)):
        return found
    values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
    if values[0] < -INDEFINITE * abs(values[-1]):
        raise ValueError(
            f"{view} is not positive semi-definite: it has the negative eigenvalue "
            f"{values[0]:.3g} (the largest is {values[-1]:.3g}), so the model is not convex."
        )
    keep = values > max(RANK_CUTOFF * values[-1], -2 * values[0])
    if not keep.any():
        return np.zeros((len(K), 1)), np.zeros((len(K), 1))
    vectors, roots = vectors[:, keep], np.sqrt(values[keep])
    return vectors * roots, vectors / roots


def _cholesky(K: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The same features up to a rotation, in a fifth of the time, if K is cleanly semi-definite."""
    noise = RANK_CUTOFF * K.diagonal().max()
    L, order, rank, _ = lapack.dpstrf(K, tol=noise, lower=1)
    L, order = np.tril(L[:, :rank]), order - 1
    rest = order[rank:]
    if not rank or np.abs(K[np.ix_(rest, rest)] - L[rank:] @ L[rank:].T).max(initial=0) > 4 * noise:
        return None
    Phi, inverse = np.empty((len(K), rank)), np.zeros((len(K), rank))
    Phi[order], inverse[order[:rank]] = L, lapack.dtrtri(L[:rank], lower=1)[0].T
    return Phi, inverse
