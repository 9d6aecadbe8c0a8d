"""The neighbour graph of a view, and its Laplacian.

    W_ij = exp(-|x_i - x_j|^2 / 2 sigma^2)   if i or j is among the other's k nearest, eq. (8)
    L = diag(W 1) - W                         so that f'Lf = sum_{i<j} W_ij (f_i - f_j)^2, eq. (9)

Neighbours come from a k-d tree for few columns, from comparing all pairs for many, or on request
from an approximate index.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.extmath import row_norms

from ..errors import warn
from .kernels import CLOSE, Matrix, centred, dense, euclidean, max_norm
from .memory import require_memory

Neighbours = tuple[np.ndarray, np.ndarray]  # the distances to each row's neighbours, and those rows

# Up to this many rows the root of a Laplacian is square.
SQUARE_ROOT_UP_TO = 1000
# A power of a Laplacian with more than this share of non-zero entries goes on as a dense matrix.
DENSE_ABOVE = 0.15

# The dense graph takes its default width from this many neighbours.
WIDTH_NEIGHBOURS = 7
# Above this many columns a k-d tree loses to comparing all pairs in blocks.
TREE_COLUMNS = 15
# Up to this many rows, comparing all pairs is quicker than building an index.
EXACT_UP_TO = 10_000
# On many rows of up to this many columns, our scan of the pairs beats scikit-learn's search.
MANY_ROWS, PAIRS_COLUMNS = 4000, 200

# Distances that differ by less than this share are equal but for rounding.
TIE = 1e-9

CELL_ROWS, CELLS_SEARCHED = 500, 48
SHORTLIST = 3  # candidates per neighbour, whose distances are then computed in full
MOST_CODES = 64  # columns that each get a code of their own; beyond this, pairs share one
BATCH = 2**13  # rows at a time, so that Ctrl-C gets through
SAMPLE = 200  # rows on which the recall is measured
RECALL_LOST, LOW_RECALL = 0.02, 0.9


@dataclass(frozen=True, eq=False)
class Graph:
    """L = base^power, where `make` gives the Laplacian `base` when it is first needed.

    `plain` says that L = diag(W1) - W, so that L1 = 0.
    """

    make: Callable[[], Matrix]
    plain: bool = True
    power: int = 1

    @cached_property
    def base(self) -> Matrix:
        return self.make()

    @cached_property
    def L(self) -> Matrix:
        product = self.base
        for _ in range(self.power - 1):
            if sparse.issparse(product) and product.nnz > DENSE_ABOVE * product.shape[0] ** 2:
                product = dense(product)
            product = self.base @ product
        return product

    def times(self, F: np.ndarray) -> np.ndarray:
        """LF, one factor at a time: a power has far more entries than its base."""
        for _ in range(self.power):
            F = self.base @ F
        return F

    def centred(self, f: np.ndarray) -> np.ndarray:
        """f minus its mean if L1 = 0. The mean then has no effect on f'Lf, except on rounding."""
        return f - np.add.reduce(f) / len(f) if self.plain else f

    def form(self, F: np.ndarray) -> np.ndarray:
        """F'LF."""
        F = self.centred(F)
        product = F.T @ self.times(F)
        return (product + product.T) / 2

    @cached_property
    def R(self) -> Matrix:
        """R'R = L. It is square, or has one row per edge for a large sparse graph."""
        L, n = self.L, self.L.shape[0]
        if sparse.issparse(L) and not L.nnz:
            return sparse.csr_array((1, n))
        # A dual has a variable for each row of R, and a neighbour graph has many edges per node.
        if not sparse.issparse(L) or not self.plain or n <= SQUARE_ROOT_UP_TO:
            require_memory(4 * n * n, n, "view.roughness in place of R")
            values, vectors = linalg.eigh(dense(L), driver="evd")
            return self.centred(vectors * np.sqrt(np.maximum(values, 0))).T
        edges = sparse.triu(-L, k=1)
        lengths, rows = np.sqrt(edges.data), np.tile(np.arange(edges.nnz), 2)
        entries = (np.r_[lengths, -lengths], (rows, np.r_[edges.row, edges.col]))
        return sparse.csr_array(entries, shape=(edges.nnz, n))


def laplacian(W: Matrix, normalize: bool = False) -> Matrix:
    """D - W, or D^-1/2 (D - W) D^-1/2. Loops in W are ignored."""
    L = csgraph.laplacian(W, normed=normalize)
    return sparse.csr_array(L) if sparse.issparse(L) else L


def mean_graph(graphs: Sequence[Graph]) -> Graph:
    if all(graph is graphs[0] for graph in graphs):
        return graphs[0]
    plain = all(graph.plain for graph in graphs)
    return Graph(lambda: sum(graph.L for graph in graphs) / len(graphs), plain)


# The exact search for neighbours.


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
        return edges.maximum(edges.T)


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
    n = X.shape[0]
    if n_neighbors is None:
        require_memory(4 * n**2, n, "n_neighbors=7, for a sparse graph")
    if precomputed:
        K = dense(X)
        X = np.sqrt(np.maximum(K.diagonal()[:, None] + K.diagonal() - K - K.T, 0))
    moved = X if precomputed else centred(X, X)
    if n_neighbors is None:
        return Distances(X if precomputed else euclidean(moved, moved), None)
    k = min(n_neighbors, n - 1)
    if n > MANY_ROWS and X.shape[1] <= TREE_COLUMNS:
        # A tree breaks ties by position, so it gets the rows in one order, however they are listed.
        X = dense(X)
        return Distances(*_query(X, k, shuffled_rows([X], ties=ties)))
    if approximate and not precomputed and n > EXACT_UP_TO:
        if sparse.issparse(X):
            raise ValueError(
                "neighbor_search='approximate' takes dense views. Reduce a sparse one first, as "
                "with TruncatedSVD, or pass a graph of your own as graph=."
            )
        return Distances(*approximate_neighbours(moved, k))
    return _exact_neighbours(moved, k, precomputed, ties)


def _exact_neighbours(X: Matrix, k: int, precomputed: bool, ties: np.ndarray | None) -> Distances:
    """A search finds one neighbour more. Where that ties with the k-th, all rows are compared."""
    n = X.shape[0]
    count = min(k + 1, n - 1)
    if not precomputed and X.shape[1] <= TREE_COLUMNS:
        lengths, index = _query(dense(X), count, np.arange(n))
    elif n > MANY_ROWS and X.shape[1] <= PAIRS_COLUMNS and not sparse.issparse(X):
        from .compiled import nearest_pairs  # which imports numba

        lengths, index = nearest_pairs(X, count)
    else:
        # scikit-learn's trees would reset the warning filters, which all threads share.
        metric = "precomputed" if precomputed else "euclidean"
        search = NearestNeighbors(n_neighbors=count, metric=metric, algorithm="brute")
        lengths, index = search.fit(X).kneighbors()
    unsure = np.any(lengths[:, k:] <= lengths[:, k - 1 : k] * (1 + TIE), axis=1)
    if not precomputed:  # a search may expand the square, and so not tell close rows apart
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


def _query(X: np.ndarray, k: int, order: np.ndarray) -> Neighbours:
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


def _nearest(away: np.ndarray, priority: np.ndarray, k: int) -> np.ndarray:
    """The places of the k least distances in each row. A tie goes to the lowest `priority`.

    Which of several equally near rows a search keeps depends on the threads, the processor and
    the order of the table. The order of `shuffled_rows` does not, and it favours no class.
    """
    last = np.partition(away, k - 1)[:, k - 1 : k]
    is_nearer, is_as_near = away < last * (1 - TIE), away <= last * (1 + TIE)
    rank = np.select([is_nearer, is_as_near], [-1, priority], priority.max() + 1)
    return np.sort(np.argpartition(rank, k - 1)[:, :k])


# A seeded shuffle that follows what the rows hold, and not where they stand in the table.


def shuffled_rows(
    views: Sequence[Matrix],
    random_state: int | np.random.RandomState | None = 0,
    are_distances: bool = False,
    ties: np.ndarray | None = None,
) -> np.ndarray:
    """The positions of all rows, in a random order that is the same however they were listed.

    Before the shuffle, the rows are sorted by their mean squared distance from all rows, which
    ignores the origin, the unit and the order of the columns. A second mean, weighted by the first,
    tells most equally remote rows apart, and `ties`, or else a fixed projection, sorts the rest.
    """
    n = views[0].shape[0]
    views = views if are_distances else [centred(X, X) for X in views]
    remoteness = np.ones(n)
    for _ in range(2):
        weights = np.sqrt(remoteness) / np.sqrt(remoteness).sum()
        squares = (X**2 @ weights if are_distances else _mean_squares(X, weights) for X in views)
        remoteness = np.ones(n) + sum(each / (each.mean() or 1) for each in squares)
    order = np.argsort(remoteness)
    ranks = np.cumsum(np.diff(remoteness[order], prepend=0) > TIE * remoteness[order])
    if ties is None:
        ties = np.sum([X @ np.cos(np.arange(X.shape[1])) for X in views], axis=0)
    order = order[np.lexsort((order, ties[order], ranks))]
    return check_random_state(random_state).permutation(order)


def _mean_squares(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each row's squared distances to all rows."""
    squares = row_norms(X, squared=True)
    return squares - 2 * (X @ (weights @ X)) + weights @ squares


# The approximate search, in a Faiss index of cells with quantised rows. Each row is compared with
# the rows of a fixed number of cells of a fixed size, so the time grows about linearly.


def approximate_neighbours(X: np.ndarray, k: int) -> Neighbours:
    """The exact distances to k near rows of each centred row, and their indices.

    If fewer than k are found, the row's own index fills the remaining places.
    """
    try:
        import faiss
    except ImportError:
        message = "neighbor_search='approximate' needs Faiss: pip install faiss-cpu"
        raise ValueError(message) from None
    n, width = len(X), X.shape[1] + X.shape[1] % 2
    rows = np.zeros((n, width), dtype=np.float32)
    # An outlier moves the mean, and single precision would then lose the other rows' digits.
    rows[:, : X.shape[1]] = (X - np.median(X[:: 1 + n // BATCH], axis=0)) / (max_norm(X) or 1)
    sample = np.random.default_rng(0).permutation(n)[:SAMPLE]
    batches = gen_batches(len(sample), 1 + 2**22 // n)
    radii = np.vstack([np.partition(euclidean(X[sample[b]], X), k)[:, [k]] for b in batches])

    def built(encoding: str) -> Any:
        index = faiss.index_factory(width, f"IVF{n // CELL_ROWS},{encoding}")
        cells = faiss.extract_index_ivf(index)
        cells.nprobe, cells.cp.max_points_per_centroid, cells.cp.niter = CELLS_SEARCHED, 64, 8
        index.train(rows)
        index.add(rows)
        return index

    def search(index: Any, own: np.ndarray) -> Neighbours:
        found = index.search(rows[own], k + 1)[1]
        found = np.where(found < 0, own[:, None], found)
        others_first = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
        near = np.take_along_axis(found, others_first, axis=1)
        return np.column_stack([np.linalg.norm(X[j] - X[own], axis=1) for j in near.T]), near

    def recall(index: Any) -> float:
        return float(np.mean(search(index, sample)[0] <= radii * (1 + 1e-6)))

    # The quick codes share one 8-bit scale, which outliers and heavy tails make too coarse.
    index = built(f"PQ{width if width <= MOST_CODES else width // 2}x4fs,RFlat")
    index.k_factor = SHORTLIST
    found = recall(index)
    if found < 1 - RECALL_LOST:
        uncoded = built("Flat")
        if recall(uncoded) > found + RECALL_LOST:
            index, found = uncoded, recall(uncoded)
    if found < LOW_RECALL:
        warn(
            f"neighbor_search='approximate' found only {found:.0%} of the true neighbours of "
            f"{len(sample)} sampled rows. Use neighbor_search='exact', or reduce the columns first."
        )
    cells = faiss.extract_index_ivf(index).quantizer
    order = np.argsort(cells.assign(rows, 1)[:, 0])  # near rows read the same cells
    lengths, near = np.empty((n, k)), np.empty((n, k), dtype=int)
    for batch in gen_batches(n, BATCH):
        own = order[batch]
        lengths[own], near[own] = search(index, own)
    return lengths, near
