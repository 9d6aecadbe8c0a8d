"""Factor a positive semi-definite matrix S, singular or not, as W W' = S^+ and a null space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from .kernels import Matrix, dense

# After equilibration, eigenvalues under this share of the largest count as zero.
NULL_CUTOFF = 1e-13


@dataclass(frozen=True)
class Whitening:
    """Coordinates x = W z + N nu in which x'Sx = |z|^2."""

    whiten: Callable[[np.ndarray], np.ndarray]  # F -> F W
    restore: Callable[[np.ndarray], np.ndarray]  # z -> W z
    null: np.ndarray  # N

    @property
    def rank(self) -> int:
        return self.null.shape[0] - self.null.shape[1]


def diagonal_of(S: Matrix) -> np.ndarray | None:
    """The diagonal of S if it has no other entries."""
    diagonal = S.diagonal()
    entries = np.count_nonzero(S.data if sparse.issparse(S) else S)
    return diagonal if entries == np.count_nonzero(diagonal) else None


def whitening(
    diagonal: np.ndarray, factors: Sequence[np.ndarray] = (), full: Sequence[Matrix] = ()
) -> Whitening:
    """Whiten S = diag(diagonal) + sum of U'U over `factors` + sum of `full`."""
    if not factors and not full:
        return _diagonal(diagonal)
    rows = sum(len(U) for U in factors)
    if not full and diagonal.min() > 0 and rows < 0.6 * len(diagonal):
        scale = 1 / np.sqrt(diagonal)
        U = np.vstack(factors) * scale
        if np.abs(U).max() < 1e4:  # beyond this the update cancels too many digits
            return _low_rank(scale, U)
    S = np.diag(diagonal)
    for U in factors:
        S += U.T @ U
    for matrix in full:
        S += dense(matrix)
    return _general(S)


def _diagonal(diagonal: np.ndarray) -> Whitening:
    kept, free = np.flatnonzero(diagonal > 0), np.flatnonzero(diagonal <= 0)
    scale = 1 / np.sqrt(diagonal[kept])
    null = np.zeros((len(diagonal), len(free)))
    null[free, np.arange(len(free))] = 1

    def restore(z: np.ndarray) -> np.ndarray:
        x = np.zeros(len(diagonal))
        x[kept] = scale * z
        return x

    return Whitening(lambda F: (F[:, kept] if free.size else F) * scale, restore, null)


def _low_rank(scale: np.ndarray, U: np.ndarray) -> Whitening:
    """(I + U'U)^-1 = V V' for V = I - U' L^-T (L + I)^-1 U, where L L' = I + U U'."""
    identity = np.eye(len(U))
    L = np.linalg.cholesky(identity + U @ U.T)
    core = lapack.dtrtri(L, lower=1)[0].T @ lapack.dtrtri(L + identity, lower=1)[0]

    def whiten(F: np.ndarray) -> np.ndarray:
        F = F * scale
        F -= (F @ U.T) @ core @ U
        return F

    return Whitening(
        whiten, lambda z: scale * (z - (core @ (U @ z)) @ U), np.zeros((len(scale), 0))
    )


def _general(S: np.ndarray) -> Whitening:
    diagonal = S.diagonal()
    live = diagonal > 1e-15 * diagonal.max()
    scale = 1 / np.sqrt(np.where(live, diagonal, 1))
    S = S * np.outer(scale * live, scale * live)
    L, failed = lapack.dpotrf(S, lower=1, clean=1)
    if not failed and lapack.dpocon(L, np.abs(S).sum(axis=0).max(), uplo="L")[0] > 1e-11:
        W, null = lapack.dtrtri(L, lower=1)[0].T, np.zeros((len(S), 0))
    else:
        values, vectors = linalg.eigh(S, driver="evd")
        if values[0] < -1e-6 * max(values[-1], 1) or diagonal.min() < -1e-9 * diagonal.max():
            raise ValueError("A quadratic term is not positive semi-definite, so it is not convex.")
        kept = values > NULL_CUTOFF * values[-1]
        W, null = vectors[:, kept] / np.sqrt(values[kept]), vectors[:, ~kept]
    W = scale[:, None] * W
    return Whitening(lambda F: F @ W, lambda z: W @ z, scale[:, None] * null)
