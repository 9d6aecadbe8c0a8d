"""The graph Laplacian of eq. (9)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from .kernels import Matrix, dense
from .memory import require_memory

# Up to this many rows the root of a Laplacian is square.
SQUARE_ROOT_UP_TO = 1000
# A power of a Laplacian with more than this share of non-zero entries goes on as a dense matrix.
DENSE_ABOVE = 0.15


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
        edges = sparse.coo_array(sparse.triu(-L, k=1))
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
