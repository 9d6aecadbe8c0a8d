"""Coordinate ascent on a dual that is given by rows, in time proportional to their non-zeros."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils.extmath import row_norms

from ...geometry.kernels import Matrix
from .qp import QP, Answer, FactoredHessian, Report, conjugate, duality_gap, is_free

PENALTY = 0.1  # of the equalities, as a share of a row's squared length
VISITS = 2  # of each multiplier on average, between two checks of the gap
MOST_SWEEPS = 100  # between two checks of the gap, however few multipliers are left to move


def coordinate_ascent(
    qp: QP[FactoredHessian],
    box: np.ndarray,
    tol: float,
    budget: float,
    report: Report,
    kinks: np.ndarray | None = None,
    rough: bool = True,
) -> Iterator[Answer]:
    """Yields ever better answers within `tol`, for the work of about `budget` whole sweeps.

    If `rough`, it ends with an answer that may miss `tol`.
    Multipliers that stay at a bound are left out of the sweeps.
    The rows of Z may be dense or in CSR format. `kinks` has two rows, low and high, and adds
    the penalty max(low z, high z) to the primal. Z must then be one `FactorRows`.
    """
    from .sweeps import sweep_rows

    (low, high, _, epsilon), rows = box, qp.Q.rows
    stored = [as_csr(each.matrix) for each in rows]
    boxes = [np.ascontiguousarray(box[:, each.span]) for each in rows]
    diagonal = np.concatenate([row_norms(each.matrix, squared=True) for each in rows])
    unit = np.sqrt(PENALTY * diagonal.sum() / (np.sum(qp.E**2) or 1.0)) or 1.0
    E, e = np.ascontiguousarray(unit * qp.E), unit * qp.e
    diagonal += np.sum(E**2, axis=1)
    a, z, nu, residual = np.zeros(len(qp.f)), -qp.Q.h, np.zeros(len(e)), -e
    active, target, seed, before = low < high, tol / 2, 0, qp.f
    for _ in range(int(budget / (VISITS + 1)) + 1):
        orders = [np.flatnonzero(active[each.span]) for each in rows]
        sweeps = VISITS * len(a) // max(sum(map(len, orders)), 1)
        for _ in range(min(sweeps, MOST_SWEEPS)):
            for (span, columns, _), Z, own_box, order in zip(rows, stored, boxes, orders):
                x, seed = z[columns], seed + 1
                numbers = qp.f[span], own_box, diagonal[span], E[span], nu
                sweep_rows(*Z, *numbers, a[span], x, residual, order, seed, kinks)
                z[columns] = x
            nu = nu - residual
        point = z.copy() if kinks is None else z - np.clip(z, *kinks)
        answer, slope = Answer(a.copy(), unit * nu, point), qp.f + qp.Q.times(point)
        value = qp.constant + a @ qp.f - conjugate(box, a) - point @ point / 2
        gap, errors = duality_gap(qp, box, answer, slope, value)
        report(gap)
        if not np.isfinite(value):
            return
        if gap <= target:
            yield answer
            target = gap / 10
            if target < 1e-14:
                return
        # Keep sweeping a multiplier if one more step of the usual size could cross its kink.
        t = slope + E @ nu
        near = np.abs(np.abs(t) - epsilon) < np.abs(t - before).mean()
        active = (is_free(box, a) | near | (errors > 0)) & (low < high)
        before = t
    if rough:
        yield answer


def as_csr(Z: Matrix) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The entries, their columns, and where each row starts."""
    if isinstance(Z, np.ndarray):
        return Z.ravel(), None, Z.shape[1] * np.arange(len(Z) + 1)
    # With unsigned indices, numba does not test for negative ones.
    return Z.data, Z.indices.view(f"u{Z.indices.itemsize}"), Z.indptr
