"""The edge weights of eq. (8), on all pairs of rows or on nearest neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from .approximate import approximate_neighbours
from .kernels import CLOSE, Matrix, centred, dense, euclidean
from .memory import require_memory
from .ordering import TIE, shuffled_rows

# The dense graph takes its default width from this many neighbours.
WIDTH_NEIGHBOURS = 7
# Above this many columns a k-d tree loses to comparing all pairs in blocks.
TREE_COLUMNS = 15
# Up to this many rows, comparing all pairs is quicker than building an index.
EXACT_UP_TO = 10_000
# On many rows of up to this many columns, our scan of the pairs beats scikit-learn's search.
MANY_ROWS, PAIRS_COLUMNS = 4000, 200


@dataclass(frozen=True)
class Distances:
    """What a graph needs before its width is chosen. `index` is None when all pairs are kept."""

    lengths: np.ndarray
    index: np.ndarray | None

    def default_sigma(self) -> float:
        """The mean distance from a row to its neighbours, duplicates of it aside."""
        near = self.lengths
        if self.index is None:
            near = np.sort(near, axis=1)[:, 1 : WIDTH_NEIGHBOURS + 1]
        distinct = near[near > 1e-6 * near.max()]
        return float(distinct.mean()) if distinct.size else 1.0

    def adjacency(self, sigma: float) -> Matrix:
        """W. An edge is kept if either end is a neighbour of the other."""
        W = np.exp(-(self.lengths**2) / (2 * sigma**2))
        if self.index is None:
            return W
        n, k = self.index.shape
        edges = sparse.csr_array((W.ravel(), self.index.ravel(), np.arange(n + 1) * k), (n, n))
        return sparse.csr_array(edges.maximum(edges.T))


def distances(
    X: Matrix,
    n_neighbors: int | None,
    precomputed: bool = False,
    approximate: bool = False,
    ties: np.ndarray | None = None,
) -> Distances:
    """Euclidean distances between the rows of X, or those that a Gram matrix X induces.

    With `approximate`, some neighbours of a large, wide view may be missed. `ties` has a
    number for each row, to choose among rows that are equal in this view.
    """
    if n_neighbors is None:
        require_memory(4 * X.shape[0] ** 2, X.shape[0], "n_neighbors=7, for a sparse graph")
    if precomputed:
        K = dense(X)
        X = np.sqrt(np.maximum(K.diagonal()[:, None] + K.diagonal() - K - K.T, 0))
    if n_neighbors is None and precomputed:
        return Distances(X, None)
    if n_neighbors is None:
        X = centred(X, X)
        return Distances(euclidean(X, X), None)
    k = min(n_neighbors, X.shape[0] - 1)
    if not precomputed and X.shape[1] <= TREE_COLUMNS:
        return _tree_neighbours(dense(X), k, ties)
    if approximate and not precomputed and X.shape[0] > EXACT_UP_TO:
        if sparse.issparse(X):
            raise ValueError(
                "neighbor_search='approximate' takes dense views. Reduce a sparse one first, as "
                "with TruncatedSVD, or pass a graph of your own as graph=."
            )
        return Distances(*approximate_neighbours(centred(X, X), k))
    return _compared_neighbours(X if precomputed else centred(X, X), k, precomputed, ties)


def _compared_neighbours(
    X: Matrix, k: int, precomputed: bool, ties: np.ndarray | None
) -> Distances:
    """By comparing all pairs of rows."""
    n = X.shape[0]
    count = min(k + 1, n - 1)
    if n > MANY_ROWS and X.shape[1] <= PAIRS_COLUMNS and not sparse.issparse(X):
        from .pairs import nearest_pairs  # which imports numba

        lengths, index = nearest_pairs(X, count)
    else:
        # scikit-learn's trees would reset the warning filters, which all threads share.
        metric = "precomputed" if precomputed else "euclidean"
        search = NearestNeighbors(n_neighbors=count, metric=metric, algorithm="brute")
        lengths, index = search.fit(X).kneighbors()
    unsure = _is_tied(lengths, k)
    if not precomputed:  # that search expands the square, which cannot tell close rows apart
        unsure |= lengths[:, 0] < CLOSE * row_norms(X)
    tied = np.flatnonzero(unsure)
    lengths, index = lengths[:, :k], index[:, :k]
    if tied.size:
        priority = np.argsort(shuffled_rows([X], are_distances=precomputed, ties=ties))
        for batch in gen_batches(tied.size, 1 + 2**21 // n):  # 16 MB of distances at a time
            rows = tied[batch]
            away = X[rows] if precomputed else euclidean(X[rows], X)
            away[np.arange(len(rows)), rows] = np.inf
            index[rows] = _nearest(away, priority, k)
            lengths[rows] = np.take_along_axis(away, index[rows], axis=1)
    return Distances(lengths, index)


def _tree_neighbours(X: np.ndarray, k: int, ties: np.ndarray | None) -> Distances:
    """By a k-d tree."""
    if len(X) > MANY_ROWS:
        # A tree breaks ties by position, so it gets the rows in one order, however they are listed.
        return Distances(*_query(X, k, shuffled_rows([X], ties=ties)))
    lengths, index = _query(X, min(k + 1, len(X) - 1), np.arange(len(X)))
    rows = np.flatnonzero(_is_tied(lengths, k))
    lengths, index = lengths[:, :k], index[:, :k]
    if not rows.size:
        return Distances(lengths, index)
    priority = np.argsort(shuffled_rows([X], ties=ties))
    # Of many equal rows, only the first k + 1 can be neighbours.
    order = np.lexsort((priority, *X.T))
    spare = np.flatnonzero((X[order[k + 1 :]] == X[order[: -k - 1]]).all(axis=1))
    kept = np.delete(order, spare + k + 1)
    tree, count = KDTree(X[kept], leafsize=32), k + 1
    radius = lengths[:, -1] * (1 + TIE)
    while rows.size:  # look further, until all the rows that tie with the k-th are in sight
        count = min(3 * count, len(kept))
        away, near = tree.query(X[rows], count)
        near = kept[near]
        is_open = (away[:, -1] <= radius[rows]) & (count < len(kept))
        away[near == rows[:, None]] = np.inf
        chosen = _nearest(away, priority[near], k)
        index[rows] = np.take_along_axis(near, chosen, axis=1)
        lengths[rows] = np.take_along_axis(away, chosen, axis=1)
        rows = rows[is_open]
    return Distances(lengths, index)


def _query(X: np.ndarray, k: int, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distances to the k nearest other rows, and those rows, from a tree on X[order]."""
    # In the tree's own order successive queries read the same memory, which halves the time.
    order = order[KDTree(X[order], leafsize=32).indices]
    lengths, index = KDTree(X[order], leafsize=32).query(X[order], k + 1)
    back = np.argsort(order)
    lengths, index = lengths[back], order[index[back]]
    # A row is usually its own first neighbour, but a duplicate may come before it or displace it.
    itself = index == np.arange(len(X))[:, None]
    itself[~itself.any(axis=1), -1] = True
    return lengths[~itself].reshape(-1, k), index[~itself].reshape(-1, k)


def _is_tied(lengths: np.ndarray, k: int) -> np.ndarray:
    """For each row of sorted distances, whether the next one is as near as the k-th."""
    return np.any(lengths[:, k:] <= lengths[:, k - 1 : k] * (1 + TIE), axis=1)


def _nearest(away: np.ndarray, priority: np.ndarray, k: int) -> np.ndarray:
    """The places of the k least distances in each row. A tie goes to the lowest `priority`.

    Which of several equally near rows a search keeps depends on the threads, the processor and
    the order of the table. The order of `shuffled_rows` does not, and it favours no class.
    """
    last = np.partition(away, k - 1)[:, k - 1 : k]
    is_nearer, is_as_near = away < last * (1 - TIE), away <= last * (1 + TIE)
    rank = np.select([is_nearer, is_as_near], [-1, priority], priority.max() + 1)
    return np.sort(np.argpartition(rank, k - 1)[:, :k])
