"""Minimise |B(x - start)|^2 / 2 plus a penalty: the subproblem of a proximal Newton step.

Coordinate descent finds which entries are zero. It is slow on correlated columns, so it alternates
with a direct solve on the other entries.
"""

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ...geometry.kernels import Matrix
from .coordinate_ascent import as_csr
from .penalty import Penalty

LASSO_ROUNDS = 8
FEWEST_SWEEPS, MOST_SWEEPS = 10, 300  # in one round
LARGEST_SOLVE = 3000  # entries
MOST_ZEROED = 300  # entries, in one direct solve
JITTER = 1e-12  # the share of its diagonal that is added to a matrix before it is factorised


def lasso(B: Matrix, penalty: Penalty, start: np.ndarray, accuracy: float) -> np.ndarray:
    """Stops when a sweep moves x by `accuracy` times as much as the first one did.

    B is dense or in CSC format. The ridge is positive, and each group's entries are adjacent.
    """
    from .sweeps import sweep_columns

    if not sparse.issparse(B) and B.shape[0] > 2 * B.shape[1]:
        B = _cholesky(B.T @ B)  # the same objective, with fewer rows
    columns, x, outputs = as_csr(B.T), start.copy(), np.zeros(B.shape[0])
    edges = np.flatnonzero(np.diff(penalty.groups, prepend=-1, append=-1))
    sizes = np.diff(edges)  # a group's Hessian is at most its size times its diagonal
    steepness = np.repeat(sizes, sizes) * row_norms(B.T, squared=True) + penalty.ridge
    numbers = *columns, np.array(penalty[:4]), edges, penalty.radii, steepness, x, outputs
    target = accuracy**2 * sweep_columns(*numbers, 1, 0.0, 1)
    for seed in range(2, 2 + LASSO_ROUNDS):
        # Spend about as long on the sweeps as a direct solve takes.
        size = np.count_nonzero(x)
        affordable = (size**3 / 100 + 5 * size**2 + 1e5) / (len(columns[0]) + 10 * len(x))
        sweeps = int(np.clip(affordable, FEWEST_SWEEPS, MOST_SWEEPS))
        if sweep_columns(*numbers, sweeps, target, seed) <= target:
            break
        support = np.flatnonzero(x)
        if 0 < len(support) <= LARGEST_SOLVE:
            x[support] = _improved(B[:, support], penalty.on(support), x[support], outputs)
            outputs[:] = B @ (x - start)
    return x


def _cholesky(H: np.ndarray) -> np.ndarray:
    H[np.diag_indices_from(H)] += JITTER * H.diagonal() + 1e-200
    return linalg.cholesky(H, check_finite=False)


def _improved(B: Matrix, penalty: Penalty, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A Newton step from an x without zeros, at which the objective is smooth."""
    H, gradient = safe_sparse_dot(B.T, B, dense_output=True), outputs @ B
    lengths = penalty.lengths(x)[penalty.groups]
    bend, unit = penalty.radii[penalty.groups] / lengths, x / lengths
    H[np.diag_indices_from(H)] += penalty.ridge + bend
    if bend.any():
        H -= np.equal.outer(penalty.groups, penalty.groups) * np.outer(bend * unit, unit)
    factor = _cholesky(H), False
    goal = x - linalg.cho_solve(factor, penalty.residual(x, gradient), check_finite=False)
    step = _up_to_kinks(factor, penalty, x, goal) - x
    before = penalty.value(x)
    for _ in range(20):
        change = B @ step
        rise = penalty.value(x + step) - before + change @ (outputs + change / 2)
        if rise <= 1e-14 * abs(before):
            return x + step
        step /= 2
    return x


def _up_to_kinks(
    factor: tuple[np.ndarray, bool], penalty: Penalty, x: np.ndarray, goal: np.ndarray
) -> np.ndarray:
    """Walk from x to the `goal`, which minimises a quadratic with this Cholesky factor.

    An entry or a group that reaches its kink at zero stays there, and the goal is updated.
    """
    start, groups, count = x, penalty.groups, 0
    kinked, grouped = penalty.low < penalty.high, penalty.radii[groups] > 0
    zeroed, updates = np.zeros(len(x), dtype=bool), np.empty((MOST_ZEROED, len(x)))

    def share_to_zero(here: np.ndarray, there: np.ndarray, counts: np.ndarray) -> np.ndarray:
        crosses = counts & ~zeroed & (there < 0)
        return np.divide(here, here - there, out=np.ones(len(here)), where=crosses)

    while True:
        single = share_to_zero(start * x, start * goal, kinked)
        here, there = (np.bincount(groups, start * each)[groups] for each in (x, goal))
        shares = np.minimum(single, share_to_zero(here, there, grouped))
        first = int(shares.argmin())
        if not shares[first] < 1:
            return np.where(zeroed, 0, goal)
        x = x + shares[first] * (goal - x)
        whole_group = shares[first] < single[first]
        for j in np.flatnonzero((groups == groups[first]) & ~zeroed) if whole_group else [first]:
            zeroed[j] = True
            column = linalg.cho_solve(factor, np.eye(1, len(x), int(j))[0], check_finite=False)
            column -= updates[:count, j] @ updates[:count]
            if count == MOST_ZEROED or not column[j] > 0:
                return np.where(zeroed, 0, x)
            goal = goal - goal[j] / column[j] * column
            updates[count], count = column / np.sqrt(column[j]), count + 1
