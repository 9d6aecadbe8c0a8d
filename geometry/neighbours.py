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
# On many rows of few columns, a tree or our scan of the pairs beats scikit-learn's search.
PAIRS_ABOVE, PAIRS_COLUMNS = 4000, 200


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
    if n_neighbors is None:
        return Distances(X if precomputed else euclidean(moved := centred(X, X), moved), None)
    k = min(n_neighbors, X.shape[0] - 1)
    if not precomputed and X.shape[1] <= TREE_COLUMNS and X.shape[0] > PAIRS_ABOVE:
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
    n, metric = X.shape[0], "precomputed" if precomputed else "euclidean"
    count = min(k + 1, n - 1)
    if n > PAIRS_ABOVE and X.shape[1] <= PAIRS_COLUMNS and not sparse.issparse(X):
        from .pairs import nearest_pairs  # which imports numba

        lengths, index = nearest_pairs(X, count)
    else:
        # scikit-learn's trees would reset the warning filters, which all threads share.
        search = NearestNeighbors(n_neighbors=count, metric=metric, algorithm="brute")
        lengths, index = search.fit(X).kneighbors()
    unsure = np.any(lengths[:, k:] <= lengths[:, k - 1 : k] * (1 + TIE), axis=1)
    if not precomputed:  # that search expands the square, which cannot tell close rows apart
        unsure |= lengths[:, 0] < CLOSE * row_norms(X)
    tied = np.flatnonzero(unsure)
    lengths, index = lengths[:, :k], index[:, :k]
    if not tied.size:
        return Distances(lengths, index)
    # Which of several equally near rows that search keeps depends on the threads and the processor.
    # Choose again, in an order that favours no class and ignores where a row stands in the table.
    order = np.argsort(shuffled_rows([X], are_distances=precomputed, ties=ties))
    for batch in gen_batches(tied.size, 1 + 2**21 // n):  # 16 MB of distances at a time
        rows = tied[batch]
        away = X[rows] if precomputed else euclidean(X[rows], X)
        away[np.arange(len(rows)), rows] = np.inf
        last = np.partition(away, k - 1)[:, k - 1 : k]
        rank = np.select([away < last * (1 - TIE), away <= last * (1 + TIE)], [-1, order], n)
        index[rows] = np.sort(np.argpartition(rank, k - 1)[:, :k])
        lengths[rows] = np.take_along_axis(away, index[rows], axis=1)
    return Distances(lengths, index)


def _tree_neighbours(X: np.ndarray, k: int, ties: np.ndarray | None) -> Distances:
    # A tree breaks ties by position, so it gets the rows in one order, however they were listed.
    order = shuffled_rows([X], ties=ties)
    # In the tree's own order successive queries read the same memory, which halves the time.
    order = order[KDTree(X[order], leafsize=32).indices]
    lengths, index = KDTree(X[order], leafsize=32).query(X[order], k + 1)
    back = np.argsort(order)
    lengths, index = lengths[back], order[index[back]]
    # A row is usually its own first neighbour, but a duplicate may come before it or displace it.
    itself = index == np.arange(len(X))[:, None]
    itself[~itself.any(axis=1), -1] = True
    return Distances(lengths[~itself].reshape(-1, k), index[~itself].reshape(-1, k))
