"""The QP of `qp.py`, with Q given by the rows of a factor Z:

    maximise  f'a - |h + Z'a|^2 / 2 - g(a)   subject to  E'a = e

Both methods cost time in proportion to the rows. Dual coordinate ascent, as in liblinear, reads
only the non-zeros of Z. The interior-point method needs dense rows, but few steps on any problem.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import row_norms

from ...geometry.kernels import Matrix, batches
from ...geometry.memory import require_memory
from .qp import (
    Answer,
    FactoredQP,
    Report,
    Simplices,
    conjugate,
    duality_gap,
    is_free,
    penalty_scale,
)

PENALTY = 0.1  # of the equalities, as a share of a row's squared length
VISITS = 2  # of each multiplier on average, between two checks of the gap
MOST_SWEEPS = 100  # between two checks of the gap, however few multipliers are left to move

ITERATIONS = 200  # of the interior-point method
CHUNK = 8192  # rows scaled at a time, so that the copy is small and stays in the cache


def coordinate_ascent(
    qp: FactoredQP,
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

    box = qp.box
    (low, high, _, epsilon), rows = box, qp.Q.rows
    stored = [as_csr(each.matrix) for each in rows]
    boxes = [np.ascontiguousarray(box[:, each.span]) for each in rows]
    diagonal = np.concatenate([row_norms(each.matrix, squared=True) for each in rows])
    unit = penalty_scale(qp.E, PENALTY * diagonal.sum())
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
        gap, errors = duality_gap(qp, answer, slope, value)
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


# The interior-point method.
#
# Each Newton step solves normal equations the size of the features. The primal point is an iterate
# of its own: computed from the multipliers, it would lose the digits that the last steps gain.


def interior_point(
    qp: FactoredQP,
    tol: float,
    report: Report,
    simplices: Sequence[Simplices] = (),
) -> Iterator[Answer]:
    """Mehrotra's predictor-corrector. Yields ever better answers once the gap is near `tol`.

    The sums of the `simplices` hold at the start, and no step changes them. Each row of their
    matrices must be one `FactorRows` of the factor.
    """
    origin, (f, low, high, curvature) = _split_by_sign(qp)
    width = len(qp.Q.h)
    require_memory(3 * (width + len(qp.e)) ** 2 + 30 * len(f), len(f))

    merged = partial(np.bincount, origin)  # the sum of each multiplier's parts

    def times(x: np.ndarray) -> np.ndarray:
        return (qp.Q.times(x[:width]) + qp.E.dot(x[width:]))[origin]

    def transposed_times(parts: np.ndarray) -> np.ndarray:
        a = merged(parts)
        return np.concatenate([qp.Q.transposed_times(a), a @ qp.E])

    def answer(parts: np.ndarray, x: np.ndarray) -> Answer:
        return Answer(np.clip(merged(parts), qp.box[0], qp.box[1]), x[width:], x[:width])

    fixed = low >= high
    # Row 0 is the lower bound and row 1 the upper. An infinite bound has slack 1 and dual 0.
    present = np.isfinite([low, high]) & ~fixed
    sign = np.array([[1.0], [-1.0]]) * present
    count = max(present.sum(), 1)
    extent = np.where(present.all(axis=0), high - low, 2.0)
    a = np.where(present[0], low + extent / 2, np.where(present[1], high - 1, 0))
    a[fixed] = low[fixed]
    slack, dual = np.where(present, extent / 2, 1.0), present * 1.0
    for each in simplices:
        each.of(a)[:] = each.totals / len(each.of(a))
        each.of(slack[0])[:] = np.where(each.totals > 0, each.of(a), 1.0)
        each.of(extent)[:] = each.totals
    x = np.zeros(width + len(qp.e))  # (z, nu)
    penalised = np.arange(len(x)) < width
    target = np.r_[-qp.Q.h, qp.e]
    best, idle = np.inf, 0
    for _ in range(ITERATIONS):
        gradient = (f + times(x) - curvature * a) * ~fixed
        for each in simplices:  # subtract the multiplier of each sum
            each.of(gradient)[:] -= _mean(each.of(gradient + dual[0]), each.of(a))
        primal_residual = target - transposed_times(a) - penalised * x
        dual_residual = gradient + (sign * dual).sum(axis=0)
        complementarity = float(np.vdot(slack, dual))
        error = complementarity + np.abs(dual_residual) @ (np.abs(a) + extent)
        error += np.abs(primal_residual) @ (np.abs(x) + np.abs(primal_residual))
        z = x[penalised]
        size = abs(qp.constant + a @ (f - curvature * a / 2) - z @ z / 2)
        if not np.isfinite(error):
            return
        report(error / max(size, 1e-300))
        if error < tol * size or idle >= 5:
            yield answer(a, x)
        best, idle = (error, 0) if error < best or error > 1e-3 * size else (best, idle + 1)
        if idle > 5 or error < 1e-15 * max(size, 1e-15):
            break
        if not (slack * dual)[present].all():  # underflow, as on an infeasible primal
            break
        diagonal = curvature + (dual / slack).sum(axis=0)
        weights = ~fixed / np.maximum(diagonal, 1e-11)
        try:
            factor = _normal_equations(qp, merged(weights), simplices)
        except linalg.LinAlgError:
            break
        wanted = np.zeros_like(slack)
        for corrector in (False, True):
            right_side = gradient + (sign * wanted / slack).sum(axis=0)
            pulled = transposed_times(_step(right_side, weights, simplices))
            dx = linalg.cho_solve(factor, primal_residual - pulled, check_finite=False)
            da = _step(right_side + times(dx), weights, simplices)
            dslack = sign * da
            ddual = ((wanted - dual * dslack) / slack - dual) * present
            shrink = -min((dslack / slack).min(), (ddual / (dual + ~present)).min())
            step = min(1.0, (0.995 if corrector else 1.0) / max(shrink, 1e-300))
            if not corrector:
                after = np.vdot(slack + step * dslack, dual + step * ddual)
                centring = (after / complementarity) ** 3 if complementarity else 0.0
                wanted = centring * complementarity / count - dslack * ddual
        a, x = a + step * da, x + step * dx
        slack, dual = slack + step * dslack, dual + step * ddual
    yield answer(a, x)


def _split_by_sign(qp: FactoredQP) -> tuple[np.ndarray, np.ndarray]:
    """Write each multiplier that has an epsilon as a positive plus a negative part, to remove |a|.

    Returns the multiplier that each part belongs to, and their rows f, low, high and curvature.
    """
    f, (low, high, curvature, epsilon) = qp.f, qp.box
    split = np.flatnonzero(epsilon)
    positive = np.array([f - epsilon, np.where(epsilon, 0, low), high, curvature])
    negative = np.array([f + epsilon, low, np.zeros(len(f)), curvature]).take(split, 1)
    return np.r_[np.arange(len(f)), split], np.hstack([positive, negative])


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each column, or 0 where it has no weight."""
    return np.sum(weights * values, axis=0) / np.maximum(weights.sum(axis=0), 1e-300)


def _step(slope: np.ndarray, weights: np.ndarray, simplices: Sequence[Simplices]) -> np.ndarray:
    """W slope, where W is diag(d) for the weights d, and diag(d) - dd' / sum(d) on a simplex."""
    step = weights * slope
    for each in simplices:
        d, centred = each.of(weights), each.of(slope)
        for _ in range(2):  # a large weight would magnify the rounding error of one pass
            centred = centred - _mean(centred, d)
        each.of(step)[:] = d * centred
    return step


def _normal_equations(
    qp: FactoredQP, weights: np.ndarray, simplices: Sequence[Simplices]
) -> tuple[np.ndarray, bool]:
    """The Cholesky factor of T'WT, with T = [Z, E] and the W of `_step`, plus the identity on z."""
    diagonal = weights.copy()
    for each in simplices:
        d = each.of(weights)
        others = (1 - np.eye(len(d))) @ d  # sum(d) - d would cancel
        each.of(diagonal)[:] = d * others / np.maximum(d.sum(axis=0), 1e-300)
    width, roots = len(qp.Q.h), np.sqrt(diagonal)[:, None]
    E = qp.E * roots
    H = np.eye(width + len(qp.e))
    H[width:, width:] = E.T @ E
    for span, columns, Z in qp.Q.rows:
        total = np.zeros((len(columns),) * 2)
        for chunk in batches(len(Z), CHUNK):
            scaled = Z[chunk] * roots[span][chunk]
            total += scaled.T @ scaled
            H[width:, columns] += E[span][chunk].T @ scaled  # only the lower triangle is read
        H[np.ix_(columns, columns)] += total
    for each in simplices:
        _subtract_pairs(H, qp, each, each.of(weights))
    H[np.diag_indices_from(H)] *= 1 + 1e-14
    return linalg.cho_factor(H, lower=True, check_finite=False)


def _subtract_pairs(H: np.ndarray, qp: FactoredQP, simplices: Simplices, d: np.ndarray) -> None:
    """Add to H the part of T'WT that comes from the entries of W off its diagonal."""
    shares = d / np.sqrt(np.maximum(d.sum(axis=0), 1e-300))
    pieces = [r for r in qp.Q.rows if simplices.span.start <= r.span.start < simplices.span.stop]
    earlier: list[tuple[np.ndarray, np.ndarray]] = []
    for (span, columns, Z), share in zip(pieces, shares):
        places = np.r_[columns, len(qp.Q.h) : len(H)]
        T = (np.hstack([Z, qp.E[span]]) if len(qp.e) else Z) * share[:, None]
        for other_places, other in earlier:
            product = T.T @ other
            H[np.ix_(places, other_places)] -= product
            H[np.ix_(other_places, places)] -= product.T
        earlier.append((places, T))
