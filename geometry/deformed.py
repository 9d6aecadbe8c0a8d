"""A kernel deformed by a graph: the inner products under the norm |w|^2 + weight f'Lf."""

import numpy as np
from scipy.linalg import LinAlgError, lapack

from .graphs import Graph
from .memory import LANDMARKS, require_memory


class Deformed:
    """H = (I + weight K L)^-1 K. One LU serves both planes, all pairs of classes and all folds."""

    def __init__(self, K: np.ndarray, graph: Graph, weight: float) -> None:
        n = len(K)
        require_memory(3 * n * n, n, LANDMARKS)
        self.K, self.graph, self.weight = K, graph, weight
        system = graph.times(K)
        system *= weight
        system.flat[:: n + 1] += 1
        self._lu, self._pivots, failed = lapack.dgetrf(system.T, overwrite_a=1)
        if failed:
            raise LinAlgError("The deformed kernel is singular.")
        self._places = np.full(n, -1)  # of each row of H among those computed so far
        self._rows = np.zeros((0, n))

    def gram(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        new = rows[self._places[rows] < 0]
        if len(new):
            new = np.unique(new)
            found = lapack.dgetrs(self._lu, self._pivots, self.K[new].T, overwrite_b=1)[0].T
            self._places[new] = len(self._rows) + np.arange(len(new))
            self._rows = np.vstack([self._rows, found]) if len(self._rows) else found
        return submatrix(self._rows, self._places[rows], columns)

    def coefficients(self, g: np.ndarray) -> np.ndarray:
        """The lambda with K lambda = H g."""
        return lapack.dgetrs(self._lu, self._pivots, g, trans=1)[0]


def submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[np.ix_(rows, columns)], in a third of the time."""
    if len(columns) == matrix.shape[1] and np.array_equal(columns, np.arange(len(columns))):
        return matrix.take(rows, 0)
    if 8 * len(columns) < matrix.shape[1]:
        return matrix[rows[:, None], columns]
    found, step = np.empty((len(rows), len(columns))), 1 + 2**16 // matrix.shape[1]
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        matrix.take(rows[block], 0).take(columns, 1, out=found[block], mode="wrap")
    return found
