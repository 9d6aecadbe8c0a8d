"""The optimum of least norm of a penalised problem, among the entries that can be non-zero."""

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.lapack import dpstrf
from sklearn.utils.extmath import safe_sparse_dot

from ...analysis.least_norm import interval, shortest
from ...geometry.kernels import Matrix
from ..algorithms.proximal_newton import Penalised

NEARNESS = 1e-7  # of a multiplier to its bound, as a share of its range
MOST_ENTRIES = 4000


def least_norm_point(
    penalised: Penalised, x: np.ndarray, a: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """The point of least weighted norm that has the multipliers `a`. It is x itself if unique.

    Returns None if there are too many entries to search.
    """
    T, penalty = penalised.T, penalised.penalty
    wanted = -(a @ T + penalty.slope)
    near = NEARNESS * np.where(np.isfinite(penalty.thresholds), penalty.thresholds, 0)
    rises = (x > 0) | (wanted >= penalty.high - near) | (penalty.low == penalty.high)
    falls = (x < 0) | (wanted <= penalty.low + near) | (penalty.low == penalty.high)
    strict = (penalty.ridge > 0) | (penalty.radii[penalty.groups] > 0)
    entries = np.flatnonzero((rises | falls) & ~strict)
    if not len(entries):
        return x
    if len(entries) > MOST_ENTRIES:
        return None
    t, columns = penalised.f + T @ x, T[:, entries]
    lowest, highest = interval(penalised.box, a, t, NEARNESS)
    for span, _ in penalised.smooth:  # a smooth loss keeps its argument
        lowest[span] = highest[span] = t[span]
    null = _null_space(columns[np.flatnonzero(lowest == highest)])
    if not null.size:
        return x
    moving = null.any(axis=1)
    entries, columns, null = entries[moving], columns[:, np.flatnonzero(moving)], null[moving]
    G = np.vstack([columns.toarray() if sparse.issparse(columns) else columns, np.eye(len(null))])
    low = np.r_[lowest - t, np.where(falls, -np.inf, -x)[entries]]
    high = np.r_[highest - t, np.where(rises, np.inf, -x)[entries]]
    best = shortest(x[entries], weights[entries], null, G, low, high)
    moved = x.copy()
    moved[entries] = np.where(np.abs(best) > 1e-12 * np.abs(x[entries]).max(), best, 0)
    return moved


def _null_space(M: Matrix) -> np.ndarray:
    """A basis with one column for each dependent column of M. It is sparse if they are repeats."""
    gram = safe_sparse_dot(M.T, M, dense_output=True)
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    R, pivots, rank, _ = dpstrf(gram / np.outer(lengths, lengths), tol=1e-12)
    null = np.zeros((len(gram), len(gram) - rank))
    null[pivots[rank:] - 1] = np.eye(len(gram) - rank)
    if 0 < rank < len(gram):
        null[pivots[:rank] - 1] = -linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    return np.where(np.abs(null) > 1e-9, null, 0) / lengths[:, None]
