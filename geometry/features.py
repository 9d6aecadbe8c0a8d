"""Explicit features Phi with Phi Phi' = K. Every kernel model is the linear model on them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from sklearn.utils.extmath import svd_flip

from .memory import LANDMARKS, require_memory

# Eigenvalues under this share of the largest are rounding noise.
RANK_CUTOFF = 1e-14
# A kernel stored in single precision has negative eigenvalues of nearly this share.
INDEFINITE = 1e-6


class Factor(NamedTuple):
    """K = Phi Phi' but for eigenvalues of at most `dropped`, and K @ inverse = Phi."""

    Phi: np.ndarray
    inverse: np.ndarray
    dropped: float


def principal_components(K: np.ndarray) -> Factor:
    """Kernel PCA: from K = U S U', Phi = U S^1/2. The largest component comes first.

    Each axis points towards the row that lies farthest along it, whatever the order of the rows.
    """
    values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
    noise = max(RANK_CUTOFF * values[-1], -2 * values[0])
    keep = values > noise
    if not keep.any():
        return Factor(np.zeros((len(K), 1)), np.zeros((len(K), 1)), 0.0)
    dropped = max(np.abs(values[~keep]).max(initial=0), np.finfo(float).eps * values[-1])
    vectors, roots = vectors[:, keep][:, ::-1], np.sqrt(values[keep])[::-1]
    vectors = svd_flip(vectors, None)[0]
    return Factor(vectors * roots, vectors / roots, float(dropped))


def any_features(K: np.ndarray) -> Factor:
    """Kernel PCA up to a rotation, by pivoted Cholesky, which takes a fifth of the time."""
    noise = 10 * RANK_CUTOFF * K.diagonal().max()
    L, order, rank, _ = lapack.dpstrf(K, tol=noise, lower=1)
    L, order = np.tril(L[:, :rank]), order - 1
    rest = order[rank:]
    if not rank or np.abs(K[np.ix_(rest, rest)] - L[rank:] @ L[rank:].T).max(initial=0) > 4 * noise:
        return principal_components(K)
    # A repeated row has noise where its twin has zeros, which a solver would take for a feature.
    lengths, tail = np.sqrt(K.diagonal()[order]), L[rank:]
    tail[np.abs(tail * L.diagonal()) < RANK_CUTOFF * np.outer(lengths[rank:], lengths[:rank])] = 0
    Phi, inverse = np.empty((len(K), rank)), np.zeros((len(K), rank))
    Phi[order], inverse[order[:rank]] = L, lapack.dtrtri(L[:rank], lower=1)[0].T
    return Factor(Phi, inverse, noise * max(len(rest), 1))


def any_root(K: np.ndarray) -> np.ndarray:
    """Some Phi with Phi Phi' = K up to rounding."""
    require_memory(4 * K.size, len(K), LANDMARKS)
    L, order, rank, _ = lapack.dpstrf(K, lower=1)
    return np.tril(L[:, :rank])[np.argsort(order)]


def require_kernel(K: np.ndarray, view: int) -> None:
    """Raise an error unless K is symmetric and positive semi-definite, up to single precision."""
    name, size = f"The kernel of view {view + 1}", np.abs(K).max()
    if np.abs(K - K.T).max() > INDEFINITE * size:
        raise ValueError(f"{name} is not symmetric on the training rows.")
    if not size or not lapack.dpotrf(K + INDEFINITE * size * np.eye(len(K)), lower=1)[1]:
        return
    values = linalg.eigvalsh(K, check_finite=False)
    if values[0] < -INDEFINITE * abs(values[-1]):
        raise ValueError(
            f"{name} is not positive semi-definite: it has the negative eigenvalue "
            f"{values[0]:.3g} (the largest is {values[-1]:.3g}), so the model is not convex. To "
            f"accept it, as when it was rounded, fit on K + {-1.1 * values[0]:.2g} * "
            "np.eye(len(K)) with kernel='precomputed', and predict from the rows of the unchanged "
            "kernel."
        )
