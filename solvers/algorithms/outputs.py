"""Coordinate ascent for a dual with several multipliers on each training row.

Its Hessian is several times as wide as the Gram matrices, and singular. Sweeping the training rows
reads only the Gram matrices, and settles the multipliers of one row together.
"""

from collections.abc import Generator
from itertools import count
from typing import NamedTuple

import numpy as np

from .qp import QP, Answer, Operator, Report, duality_gap, objective

SWEEPS = 6  # between two checks of the gap
PASSES = 6  # over the multipliers of one row
SWEEP_PATIENCE = 20  # checks, within which the gap has to halve


class RowwiseHessian(NamedTuple):
    """Q[i, j] = Y[i]'Y[j] + the sum over k of weights[i, k] weights[j, k] K_k[rows[i], rows[j]].

    K_k is `grams[gram_of[k]]`. This has to hold only for the multipliers that can move.
    """

    grams: np.ndarray
    gram_of: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    Y: np.ndarray


def row_ascent(
    qp: QP[Operator],
    outputs: RowwiseHessian,
    box: np.ndarray,
    tol: float,
    report: Report,
    start: Answer | None,
) -> Generator[Answer, None, Answer]:
    """For a QP without equalities. When progress is slow, it returns a start for another method."""
    from .sweeps import sweep_outputs

    a, nu = np.clip(0.0 if start is None else start.a, box[0], box[1]), np.zeros(0)
    order = np.flatnonzero(box[0] < box[1])
    order = order[np.argsort(outputs.rows[order], kind="stable")]
    edges = np.searchsorted(outputs.rows[order], np.arange(outputs.grams.shape[1] + 1))
    fixed = *outputs[:2], outputs.weights[order], outputs.Y[order], edges, box.take(order, 1)
    target, best, idle = tol / 4, np.inf, 0
    before, highest, streak = a, -np.inf, 0
    for seed in count(1):
        t = qp.f - qp.Q.times(a)
        value = objective(qp, box, a, t)
        gap = duality_gap(qp, box, Answer(a, nu), t, value)[0]
        report(gap)
        if gap <= target:
            yield Answer(a, nu)
            target = gap / 30
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if idle == SWEEP_PATIENCE or target < 1e-13:
            break
        # Nesterov's momentum, which starts again whenever the objective falls.
        streak, highest = streak + 1 if value > highest else 0, value
        ahead = np.clip(a + streak / (streak + 3) * (a - before), box[0], box[1])
        t, moving = qp.f - qp.Q.times(ahead), ahead[order]
        sweep_outputs(
            *fixed, t[order], moving, np.zeros(outputs.Y.shape[1]), nu, SWEEPS, PASSES, seed
        )
        if not np.isfinite(moving).all():
            break
        ahead[order] = moving
        before, a = a, ahead
    return Answer(a, nu)
