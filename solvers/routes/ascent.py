"""Coordinate ascent on a dual that is given by rows, in time proportional to their non-zeros."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .qp import Answer, Piece, conjugate, slackness

PENALTY = 0.1  # of the equalities, as a share of a row's squared length
VISITS = 2  # of each multiplier on average, between two looks at the gap
MOST_SWEEPS = 100  # between two looks at the gap, however few multipliers are left to move


class RowQP(NamedTuple):
    """maximise constant + f'a - conjugate(table, a) - |h + Z'a|^2 / 2  over the box, with E'a = e.

    Each of the `pieces` holds some rows of Z, dense or in CSR format.
    """

    pieces: list[Piece]
    table: np.ndarray
    f: np.ndarray
    h: np.ndarray
    E: np.ndarray
    e: np.ndarray
    constant: float


def coordinate_ascent(
    qp: RowQP, tol: float, budget: float, report: Callable[[float], None]
) -> Iterator[Answer]:
    """Yields ever better answers within `tol`, for the work of about `budget` whole sweeps.

    The last answer may be short of it. Multipliers that rest at a bound are left out of the sweeps.
    """
    low, high, _, epsilon = qp.table
    diagonal = np.concatenate([row_norms(piece.T, squared=True) for piece in qp.pieces])
    unit = np.sqrt(PENALTY * diagonal.sum() / (np.sum(qp.E**2) or 1.0)) or 1.0
    E, e = np.ascontiguousarray(unit * qp.E), unit * qp.e
    diagonal += np.sum(E**2, axis=1)
    a, z, nu, residual = np.zeros(len(qp.f)), -qp.h, np.zeros(len(e)), -e
    active, target, seed, before = low < high, tol / 2, 0, qp.f
    for _ in range(int(budget / (VISITS + 1)) + 1):
        orders = [np.flatnonzero(active[piece.span]) for piece in qp.pieces]
        sweeps = VISITS * len(a) // max(sum(map(len, orders)), 1)
        for _ in range(min(sweeps, MOST_SWEEPS)):
            for (span, columns, Z), order in zip(qp.pieces, orders):
                x, seed = z[columns], seed + 1
                numbers = qp.f[span], qp.table, span.start, diagonal[span], E[span], nu
                _sweep(Z, *numbers, a[span], x, residual, order, seed)
                z[columns] = x
            nu = nu - residual
        t = qp.f + np.concatenate([Z @ z[columns] for _, columns, Z in qp.pieces]) + E @ nu
        errors = slackness(qp.table, a, t)
        value = qp.constant + a @ qp.f - conjugate(qp.table, a) - z @ z / 2
        gap = (errors.sum() + np.abs(nu) @ np.abs(residual)) / max(abs(value), 1e-300)
        report(gap)
        if not np.isfinite(value):
            return
        if gap <= target:
            yield Answer(a.copy(), z.copy(), unit * nu)
            if (target := gap / 10) < 1e-14:
                return
        # A multiplier stays in while its argument is as near its kink as it has just moved.
        near = np.abs(np.abs(t) - epsilon) < np.abs(t - before).mean()
        free = (low < a) & (a < high) & ((a != 0) | (epsilon == 0))
        active, before = (free | near | (errors > 0)) & (low < high), t
    yield Answer(a, z, unit * nu)


def _sweep(Z: np.ndarray | sparse.csr_array, *state: object) -> None:
    from .compiled import sweep_dense, sweep_sparse

    if isinstance(Z, np.ndarray):
        sweep_dense(Z, *state)
    else:
        sweep_sparse(Z.data, Z.indices.view(f"u{Z.indices.itemsize}"), Z.indptr, *state)
