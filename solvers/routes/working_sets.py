"""Solve a large dual a block of multipliers at a time, so that its Hessian is never held whole."""

from collections.abc import Callable, Iterator

import numpy as np

from .dense import ascend, dense_answers
from .gram_dual import GramDual
from .qp import Answer, DenseQP, conjugate, slackness

NEW, LARGEST = 600, 8000  # multipliers that join the free ones in a block, and in a whole block
ROUNDS, PATIENCE = 2000, 30
ROUGH = 0.02  # the gap above which a block is only swept, since its solution will not last


def working_sets(
    dual: GramDual,
    table: np.ndarray,
    tol: float,
    report: Callable[[float], None],
    start: Answer | None,
) -> Iterator[Answer]:
    """Each block holds the multipliers that are inside their boxes, and the worst of the others."""
    low, high = table[:2]
    a, nu = (start.a, start.nu) if start else (np.zeros(len(low)), np.zeros(dual.E.shape[1]))
    a = np.clip(a, low, high)
    t = dual.f - dual.times(a)
    order = np.random.default_rng(0).permutation(len(a))  # ties must not follow the classes
    target, best, idle = tol / 4, -np.inf, 0
    for round_ in range(ROUNDS):
        residual, errors = a @ dual.E, slackness(table, a, t + dual.E @ nu)
        value = dual.constant + a @ (dual.f + t) / 2 - conjugate(table, a)
        gap = (errors.sum() + np.abs(nu) @ np.abs(residual)) / max(abs(value), 1e-300)
        report(gap)
        best, idle = (value, 0) if value > best + 1e-14 * abs(value) else (best, idle + 1)
        if not np.isfinite(value) or idle > PATIENCE:
            break
        if gap <= target and round_:
            yield Answer(a.copy(), None, nu)
            if (target := gap / 30) < 1e-13:
                return
        errors[low == high] = -1
        free = (low < a) & (a < high) & (a != 0)
        chosen = _chosen(errors, free, order, gap > ROUGH)
        Q, E, old = dual.hessian(chosen), dual.E[chosen], a[chosen]
        f = t[chosen] + Q @ old
        constant = value - old @ (f + t[chosen]) / 2 + conjugate(table[:, chosen], old)
        block = DenseQP(Q, f, table.take(chosen, 1), E, old @ E - residual, constant)
        before = Answer(old, None, nu)
        if gap > ROUGH and not idle and round_ < 3 * len(a) / NEW:
            found = ascend(block, before, 10)
        else:
            found = next(dense_answers(block, max(target, min(gap, ROUGH) ** 2), before), before)
        step = np.zeros(len(a))
        step[chosen] = found.a - old
        a[chosen], nu = found.a, found.nu
        del Q, block
        t -= dual.times(step)
    yield Answer(a, None, nu)


def _chosen(errors: np.ndarray, free: np.ndarray, order: np.ndarray, rough: bool) -> np.ndarray:
    ranked = order[np.argsort(-errors[order], kind="stable")]
    inside, outside = ranked[free[ranked]], ranked[~free[ranked]]
    inside = inside[: LARGEST - NEW]
    new = max(NEW, min(len(order) // 6, LARGEST - len(inside), int(np.sum(errors[outside] > 0))))
    if rough:
        # The very worst rows are outliers, and a block of them alone would overshoot.
        wrong = order[(errors[order] > 0) & ~free[order]]
        outside = np.r_[wrong, outside[len(wrong) :]]
    return np.sort(np.r_[inside, outside[:new]])
