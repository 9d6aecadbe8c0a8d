"""Factorisations of matrices that may be singular.

Features: given a Gram matrix K, find Phi with Phi Phi' = K, by an eigendecomposition (kernel PCA)
or by pivoted Cholesky. Every kernel model is the linear model on such features.

Whitening: given S, find W with W W' = S^+ and a basis N of its null space. In the coordinates
x = W z + N nu, the quadratic form x'Sx is |z|^2.

Null spaces: given F, find the x with Fx = 0, by an SVD or, if F is sparse, by elimination.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import norm as sparse_norm
from scipy.sparse.linalg import splu
from sklearn.utils.extmath import svd_flip

from .kernels import ArrayMap, Kernel, Matrix, all_finite, dense, max_norm
from .memory import require_memory

# Eigenvalues under this share of the largest are rounding noise.
RANK_CUTOFF = 1e-14
# A kernel stored in single precision has negative eigenvalues of nearly this share.
INDEFINITE = 1e-6

# After equilibration, eigenvalues under this share of the largest count as zero.
NULL_CUTOFF = 1e-13
NEGATIVE_CUTOFF = 1e-9
SINGULAR_CUTOFF = 1e-11  # the same for singular values


# Features.


class Factor(NamedTuple):
    """K = Phi Phi' but for eigenvalues of at most `dropped`, and K @ inverse = Phi.

    For explicit features, `inverse` only turns a w into coefficients of the columns that they were
    made from. It may then be a number, as an array, or a `LinearOperator`.
    """

    Phi: np.ndarray
    inverse: Matrix = np.array(1.0)
    dropped: float = 0.0


def principal_components(K: np.ndarray) -> Factor:
    """Kernel PCA: from K = U S U', Phi = U S^1/2. The largest component comes first.

    Each axis points towards the row that lies farthest along it, whatever the order of the rows.
    """
    values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
    noise = max(RANK_CUTOFF * values[-1], -2 * values[0])
    keep = values > noise
    if not keep.any():
        return Factor(np.zeros((len(K), 1)), np.zeros((len(K), 1)))
    dropped = max(max_norm(values[~keep]), np.finfo(float).eps * values[-1])
    vectors, roots = vectors[:, keep][:, ::-1], np.sqrt(values[keep])[::-1]
    vectors = svd_flip(vectors, None)[0]
    return Factor(vectors * roots, vectors / roots, float(dropped))


def any_features(K: np.ndarray) -> Factor:
    """Kernel PCA up to a rotation, by pivoted Cholesky, which takes a fifth of the time."""
    noise = 10 * RANK_CUTOFF * K.diagonal().max()
    L, order, rank, _ = lapack.dpstrf(K, tol=noise, lower=1)
    L, order = np.tril(L[:, :rank]), order - 1
    rest = order[rank:]
    if not rank or max_norm(K[np.ix_(rest, rest)] - L[rank:] @ L[rank:].T) > 4 * noise:
        return principal_components(K)
    # A repeated row has noise where its twin has zeros, which a solver would take for a feature.
    lengths, tail = np.sqrt(K.diagonal()[order]), L[rank:]
    tail[np.abs(tail * L.diagonal()) < RANK_CUTOFF * np.outer(lengths[rank:], lengths[:rank])] = 0
    Phi, inverse = np.empty((len(K), rank)), np.zeros((len(K), rank))
    Phi[order], inverse[order[:rank]] = L, lapack.dtrtri(L[:rank], lower=1)[0].T
    return Factor(Phi, inverse, noise * max(len(rest), 1))


def span_of_rows(X: np.ndarray) -> Factor:
    """A wide X in an orthonormal basis of its rows, which is `inverse`, so that Phi Phi' = XX'."""
    # QR with the largest columns first keeps the small ones, which XX' would round away.
    sizes = np.abs(X).max(axis=0)
    order, smallest = np.argsort(-sizes, kind="stable"), sizes[sizes > 0].min(initial=1.0)
    Q, R, rows = linalg.qr(X.T[order], mode="economic", pivoting=True, check_finite=False)
    rank = max(int(np.sum(np.abs(R.diagonal()) > 1e-13 * smallest)), 1)
    return Factor(R[:rank, np.argsort(rows)].T, Q[np.argsort(order), :rank])


def any_root(K: np.ndarray) -> np.ndarray:
    """Some Phi with Phi Phi' = K up to rounding."""
    require_memory(4 * K.size, len(K))
    L, order, rank, _ = lapack.dpstrf(K, lower=1)
    return np.tril(L[:, :rank])[np.argsort(order)]


def require_kernel(K: np.ndarray, kernel: Kernel) -> None:
    """Raise an error unless K is symmetric and positive semi-definite, up to single precision."""
    if kernel.is_semidefinite:
        return
    name, size = f"The kernel of view {kernel.source + 1}", max_norm(K)
    if max_norm(K - K.T) > INDEFINITE * size:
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


# Whitening.


@dataclass(frozen=True)
class Whitening:
    """Coordinates x = W z + N nu in which x'Sx = |z|^2.

    If S `is_indefinite`, they are those of its positive part.
    """

    whiten: ArrayMap  # F -> F W
    restore: ArrayMap  # z -> W z
    null: np.ndarray  # N
    is_indefinite: bool = False

    @property
    def rank(self) -> int:
        return self.null.shape[0] - self.null.shape[1]


def diagonal_of(S: np.ndarray) -> np.ndarray | None:
    """The diagonal of S if it has no other entries."""
    return S.diagonal() if np.count_nonzero(S) == np.count_nonzero(S.diagonal()) else None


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
        if max_norm(U) < 1e4:  # beyond this the update cancels too many digits
            return _low_rank(scale, U)
    S = np.diag(diagonal)
    for U in factors:
        S += U.T @ U
    for matrix in full:
        S += dense(matrix)
    if not all_finite(S):
        raise linalg.LinAlgError("The squares overflow.")
    found = _by_cholesky(S)
    if found:
        return found
    roots = [signed_roots(dense(matrix)) for matrix in full]
    if any(len(negative) for _, negative in roots):
        positive, negative = signed_roots(S)
        return replace(_by_factors(np.zeros(len(S)), positive), is_indefinite=len(negative) > 0)
    return _by_factors(diagonal, np.vstack([*factors, *(positive for positive, _ in roots)]))


def signed_roots(S: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P and N with S = P'P - N'N, less the rounding noise of a symmetric S."""
    diagonal = np.abs(S.diagonal())
    scale = np.sqrt(np.where(diagonal > 1e-24 * diagonal.max(), diagonal, diagonal.max() or 1.0))
    values, vectors = linalg.eigh(S / np.outer(scale, scale), driver="evd")
    top, roots = max_norm(values), (vectors * np.sqrt(np.abs(values))).T * scale
    return roots[values > NULL_CUTOFF * top], roots[values < -NEGATIVE_CUTOFF * top]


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


def _by_cholesky(S: np.ndarray) -> Whitening | None:
    """The quickest way, for an S that is far from singular."""
    if S.diagonal().min() <= 0:
        return None
    scale = 1 / np.sqrt(S.diagonal())
    S = S * np.outer(scale, scale)
    L, failed = lapack.dpotrf(S, lower=1, clean=1)
    if failed or lapack.dpocon(L, np.abs(S).sum(axis=0).max(), uplo="L")[0] < 1e-9:
        return None
    W = scale[:, None] * lapack.dtrtri(L, lower=1)[0].T
    return Whitening(lambda F: F @ W, lambda z: W @ z, np.zeros((len(S), 0)))


def _by_factors(diagonal: np.ndarray, U: np.ndarray) -> Whitening:
    """From U itself, which has twice the digits of U'U. A null direction has no diagonal term."""
    kept, axes = diagonal > 0, np.eye(len(diagonal))
    spanned, null = (axes[:, ~kept] @ each for each in split_directions(U[:, ~kept]))
    basis = np.hstack([spanned, axes[:, kept]])
    stacked = np.vstack([U @ basis, (np.sqrt(diagonal)[:, None] * basis)[kept]])
    R = np.linalg.qr(stacked, mode="r")
    W = linalg.solve_triangular(R, basis.T, trans="T").T
    return Whitening(lambda F: F @ W, lambda z: W @ z, null)


def split_directions(U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bases of the directions x with Ux != 0, and of those with Ux = 0 up to rounding."""
    lengths = np.linalg.norm(U, axis=0)
    lengths[lengths == 0] = 1
    _, values, Vt = linalg.svd(
        U / lengths, full_matrices=len(U) < U.shape[1], lapack_driver="gesvd"
    )
    rank = int(np.sum(values > SINGULAR_CUTOFF * max_norm(values)))
    return (Vt[:rank] / lengths).T, (Vt[rank:] / lengths).T


# The range and the null space of a large sparse matrix, without a dense factorisation of it.
#
# A slack, the variable of a cone, or a weight under an L1 penalty has a row in which it stands
# alone. Such columns form a triangular matrix. Only the few others, such as biases, are dense.

DENSE_WORK = 5e6  # rows * columns^2, up to which a singular value decomposition takes milliseconds
FEW = 20  # columns, which are treated as dense however many rows there are
MOST_LEVELS = 200


def is_small(shape: tuple[int, int]) -> bool:
    """Whether a dense factorisation of a matrix of this shape is quick."""
    rows, columns = shape
    return columns <= FEW or rows * columns**2 <= DENSE_WORK


class Elimination:
    """F's `columns` are triangular on its `pivots`, which are rows. The others are the `border`.

    Subtracting F[:, columns] @ `shift` from the border makes it zero on the pivots. What is left
    has the decomposition U diag(s) Vt on the rows `live`, with its columns divided by `scales`.
    """

    def __init__(self, F: sparse.csr_array) -> None:
        self.pivots, self.columns = _triangle(F)
        self.border = np.setdiff1d(np.arange(F.shape[1]), self.columns)
        self.T, B = F[:, self.columns], F[:, self.border]
        advice = "a ridge on the variables that have none, or fewer columns"
        require_memory(4 * F.shape[0] * len(self.border), F.shape[0], advice)
        self.shift = B[self.pivots].toarray()
        if len(self.columns):
            self.lu = splu(self.T[self.pivots].tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
            self.shift = self.lu.solve(self.shift) if self.shift.any() else self.shift
        scales = sparse_norm(B, axis=0) + sparse_norm(self.T, axis=0) @ np.abs(self.shift)
        self.scales = np.where(scales > 0, scales, 1)
        self.live = np.setdiff1d(np.arange(F.shape[0]), self.pivots)
        rest = (B[self.live].toarray() - self.T[self.live] @ self.shift) / self.scales
        if not all_finite(rest):
            raise linalg.LinAlgError("The elimination overflows.")
        U, s, Vt = np.linalg.svd(rest, full_matrices=False)
        self.U, self.Vt = U[:, s > SINGULAR_CUTOFF], Vt[s > SINGULAR_CUTOFF]

    def distance(self, a: np.ndarray) -> float:
        """The length of a d with F'(a - d) = 0. The shortest such d is no longer."""
        on_live, rest = self.U @ (a[self.live] @ self.U), a.copy()
        rest[self.live] -= on_live
        on_pivots = self.lu.solve(rest @ self.T, trans="T") if len(self.columns) else 0.0
        return float(np.hypot(np.linalg.norm(on_live), np.linalg.norm(on_pivots)))

    def null_space(self) -> np.ndarray:
        """A basis of the x with Fx = 0."""
        rank, width = self.Vt.shape
        free = np.linalg.qr(self.Vt.T, mode="complete")[0][:, rank:] / self.scales[:, None]
        null = np.empty((len(self.columns) + width, width - rank))
        null[self.border], null[self.columns] = free, -self.shift @ free
        return null


def _triangle(F: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, in an order in which F is lower triangular on them."""
    sizes = abs(F)
    sizes.eliminate_zeros()
    pattern = sizes.sign()
    heights, numbers = pattern.sum(axis=0), np.arange(F.shape[1])
    left = heights > 0
    pivots, columns = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
    for _ in range(MOST_LEVELS):
        if not left.any():
            break
        rows = np.flatnonzero(pattern @ left == 1)
        if not len(rows):  # move the fullest columns to the border, and look for pivots again
            left &= heights < heights[left].max() / 2
            continue
        rows = rows[np.argsort(-(sizes[rows] @ left), kind="stable")]
        found, first = np.unique((pattern[rows] @ (left * numbers)).astype(int), return_index=True)
        pivots.append(rows[first])
        columns.append(found)
        left[found] = False
    return np.concatenate(pivots), np.concatenate(columns)
