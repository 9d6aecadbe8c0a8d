"""The range and the null space of a large sparse matrix, without a dense factorisation of it.

A slack, the variable of a cone, or a weight under an L1 penalty has a row in which it stands alone.
Such columns form a triangular matrix. Only the few others, such as biases, are treated as dense.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import norm, splu

from ..geometry.factorisations import SINGULAR_CUTOFF
from ..geometry.kernels import all_finite
from ..geometry.memory import require_memory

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
        scales = norm(B, axis=0) + norm(self.T, axis=0) @ np.abs(self.shift)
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
    sizes = sparse.csr_array(abs(F))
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
