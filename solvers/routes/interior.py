"""An interior-point method for a box QP with many more multipliers than features.

Each Newton step solves normal equations the size of the features, so the cost is linear in the
rows. The primal point is an iterate of its own: computed from the multipliers, it would lose the
digits that the last steps gain.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from ...geometry.memory import LANDMARKS, require_memory
from .base import ignore
from .qp import Answer, BoxQP

ITERATIONS = 200
CHUNK = 8192  # rows scaled at a time, to stay in the cache and out of memory


def interior_point(
    qp: BoxQP, tol: float, report: Callable[[float], None] = ignore
) -> Iterator[Answer]:
    """Mehrotra's predictor-corrector. Yields ever better answers once the gap is near `tol`."""
    require_memory(3 * (qp.n_features + len(qp.e)) ** 2 + 30 * len(qp.f), len(qp.f), LANDMARKS)
    fixed = qp.low >= qp.high
    # Row 0 is the lower bound and row 1 the upper. An absent bound has room 1 and price 0.
    present = np.isfinite([qp.low, qp.high]) & ~fixed
    side = np.array([[1.0], [-1.0]]) * present
    count = max(present.sum(), 1)
    width = np.where(present.all(axis=0), qp.high - qp.low, 2.0)
    a = np.where(present[0], qp.low + width / 2, np.where(present[1], qp.high - 1, 0))
    a[fixed] = qp.low[fixed]
    room, price = np.where(present, width / 2, 1.0), present * 1.0
    x = np.zeros(qp.n_features + len(qp.e))  # (z, nu)
    penalised = np.arange(len(x)) < qp.n_features
    target = np.r_[-qp.h, qp.e]
    best, idle = np.inf, 0
    for _ in range(ITERATIONS):
        gradient = (qp.f + qp.times(x) - qp.curvature * a) * ~fixed
        primal_residual = target - qp.transposed_times(a) - penalised * x
        dual_residual = gradient + (side * price).sum(axis=0)
        slackness = float(np.vdot(room, price))
        error = slackness + np.abs(dual_residual) @ (np.abs(a) + width)
        error += np.abs(primal_residual) @ (np.abs(x) + np.abs(primal_residual))
        z = x[penalised]
        size = abs(qp.constant + a @ (qp.f - qp.curvature * a / 2) - z @ z / 2)
        if not np.isfinite(error):
            return
        report(error / max(size, 1e-300))
        if error < tol * size or idle >= 5:
            yield Answer(a, x[penalised], x[~penalised])
        best, idle = (error, 0) if error < best or error > 1e-3 * size else (best, idle + 1)
        if idle > 5 or error < 1e-15 * max(size, 1e-15):
            break
        if not (room * price)[present].all():  # underflow, as on an infeasible primal
            break
        stiffness = qp.curvature + (price / room).sum(axis=0)
        softness = ~fixed / np.maximum(stiffness, 1e-11)
        try:
            factor = _factor(qp, softness, penalised)
        except linalg.LinAlgError:
            break
        wanted = np.zeros_like(room)
        for corrector in (False, True):
            push = gradient + (side * wanted / room).sum(axis=0)
            dx = linalg.cho_solve(
                factor, primal_residual - qp.transposed_times(softness * push), check_finite=False
            )
            da = softness * (push + qp.times(dx))
            droom = side * da
            dprice = ((wanted - price * droom) / room - price) * present
            shrink = -min((droom / room).min(), (dprice / (price + ~present)).min())
            step = min(1.0, (0.995 if corrector else 1.0) / max(shrink, 1e-300))
            if not corrector:
                after = np.vdot(room + step * droom, price + step * dprice)
                centring = (after / slackness) ** 3 if slackness else 0.0
                wanted = centring * slackness / count - droom * dprice
        a, x = a + step * da, x + step * dx
        room, price = room + step * droom, price + step * dprice
    yield Answer(a, x[penalised], x[~penalised])


def _factor(qp: BoxQP, softness: np.ndarray, penalised: np.ndarray) -> tuple[np.ndarray, bool]:
    H = np.diag(penalised * 1.0)
    roots = np.sqrt(softness)
    for span, columns, T in qp.pieces:
        total = np.zeros((len(columns),) * 2)
        for start in range(0, len(T), CHUNK):
            scaled = T[start : start + CHUNK] * roots[span][start : start + CHUNK, None]
            total += scaled.T @ scaled
        H[np.ix_(columns, columns)] += total
    H[np.diag_indices_from(H)] *= 1 + 1e-14
    return linalg.cho_factor(H, lower=True, check_finite=False)
