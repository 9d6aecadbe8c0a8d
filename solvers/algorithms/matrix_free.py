"""The QP of `qp.py`, with a Q that is too large to hold:

    maximise  f'a - a'Qa / 2 - g(a)   subject to  E'a = e

`working_sets` is a decomposition method, which gives `dense.py` one block of multipliers at a time.
`row_ascent` is coordinate ascent for a dual with several multipliers on each training row.
"""

from collections.abc import Generator, Iterator

import numpy as np

from .dense import ascend, dense_answers, disjoint_groups, onto_equalities, sweeper
from .qp import QP, Answer, Operator, Report, RowwiseHessian, conjugate, duality_gap, objective

NEW = 240  # multipliers that join the free ones in each block, at least
PARTNERS = 8  # multipliers in a block that can raise each equality, and as many that can lower it
LARGEST = 8000  # multipliers in one block
ROUNDS, PATIENCE = 2000, 30
ROUGH = 0.02  # the gap above which a block is only swept, since later blocks will change it
BALANCED_ABOVE = 2e-4  # the gap above which each block chooses the nu of disjoint groups again

SWEEPS = 6  # of the rows, between two checks of the gap
SWEEP_PATIENCE = 20  # checks, within which the gap has to halve
CROWDED = 25  # multipliers per row that earn as many checks again, since other methods cost more


def working_sets(qp: QP[Operator], tol: float, report: Report, start: Answer) -> Iterator[Answer]:
    """Each block holds the multipliers that are inside their boxes, and the worst of the others."""
    box = qp.box
    low, high = box[:2]
    groups = disjoint_groups(qp)
    a, nu = onto_equalities(qp, groups, start.a), start.nu
    # Without pairs, sweeps settle the equalities slowly, unless the blocks are large.
    least = NEW if len(groups) else 3 * NEW
    t = qp.f - qp.Q.times(a)
    order = np.random.default_rng(0).permutation(len(a))  # breaks ties, whatever the rows' order
    target, best, idle = tol / 4, -np.inf, 0
    for round_ in range(ROUNDS):
        value = objective(qp, a, t)
        gap, errors = duality_gap(qp, Answer(a, nu), t, value)
        report(gap)
        best, idle = (value, 0) if value > best + 1e-14 * abs(value) else (best, idle + 1)
        if not np.isfinite(value) or idle > PATIENCE:
            break
        if gap <= target and round_:
            yield Answer(a.copy(), nu)
            target = gap / 30
            if target < 1e-13:
                return
        if len(groups) and gap > BALANCED_ABOVE:
            up, down = _gains(box, a, t - box[2] * a)
            equalities = zip(groups, qp.E.T, nu)
            nu = np.array([_balanced(E[own], up[own], down[own], x) for own, E, x in equalities])
            errors = duality_gap(qp, Answer(a, nu), t, value)[1]
        free = (low < a) & (a < high) & (a != 0)
        wrong = (errors > 0) & ~free
        rough = gap > ROUGH and 4 * wrong.sum() > NEW and not idle
        # Of the multipliers that are optimal, those nearest to a violation come first.
        slope = t + qp.E @ nu - box[2] * a
        nearness = -np.abs(np.abs(slope) - box[3])
        priority = np.where(low == high, -np.inf, np.where(wrong | free, errors, nearness))
        count = max(least, min(int(wrong.sum()), len(a) // 6, int(np.count_nonzero(a))))
        chosen = _chosen(priority, free, order, count, rough)
        chosen = np.unique(np.concatenate([chosen, *_partners(qp.E, box, a, slope)]))
        Q, E, old = qp.Q.block(chosen), qp.E[chosen], a[chosen]
        f = t[chosen] + Q @ old
        own_box = box.take(chosen, 1)
        constant = value - old @ (f + t[chosen]) / 2 + conjugate(own_box, old)
        block = QP(Q, f, E, old @ E - (a @ qp.E - qp.e), own_box, constant)
        before = Answer(old, nu)
        if rough and round_ < 3 * len(a) / least:
            found = ascend(block, before, 10)
        else:
            accuracy = max(target, min(gap, ROUGH) ** 2)
            found = next(dense_answers(block, accuracy, before), before)
        step = np.zeros(len(a))
        step[chosen] = found.a - old
        a[chosen], nu = found.a, found.nu
        del Q, block
        t -= qp.Q.times(step)
    yield Answer(a, nu)


def _chosen(
    priority: np.ndarray, free: np.ndarray, order: np.ndarray, count: int, rough: bool
) -> np.ndarray:
    """The free multipliers and `count` others, within the size of the largest block."""
    ranked = order[np.argsort(-priority[order])]
    inside, outside = ranked[free[ranked]], ranked[~free[ranked]]
    inside = inside[: LARGEST - 3 * NEW]
    if rough:
        # The very worst rows are outliers, and a block of them alone would overshoot.
        wrong = order[(priority[order] > 0) & ~free[order]]
        outside = np.r_[wrong, outside[len(wrong) :]]
    return np.r_[inside, outside[: min(count, LARGEST - len(inside))]]


def _partners(
    E: np.ndarray, box: np.ndarray, a: np.ndarray, slope: np.ndarray
) -> Iterator[np.ndarray]:
    """The best multipliers for raising each equality, and for lowering it.

    Without both kinds a block could not move, as when it holds only one class.
    """
    up, down = _gains(box, a, slope)
    count = min(PARTNERS, len(a) - 1)
    for column in (*E.T, *-E.T):
        gains = np.where(column > 0, up, np.where(column < 0, down, -np.inf))
        yield np.argpartition(-gains, count)[:count]


def _balanced(E: np.ndarray, up: np.ndarray, down: np.ndarray, nu: float) -> float:
    """The nu at which as many multipliers gain by raising an equality as by lowering it.

    The nu of the last block can make all wrong multipliers of one kind, and then few could move.
    """
    sizes = np.abs(E)
    raising = -np.sort(-np.where(E > 0, up, down) / sizes)
    lowering = -np.sort(-np.where(E > 0, down, up) / sizes)
    last = max(int(np.sum(raising + lowering > 0)) - 1, 0)  # of the pairs that gain
    middle = (lowering[last] - raising[last]) / 2
    return middle if np.isfinite(middle) else nu


def _gains(box: np.ndarray, a: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The objective's rate of growth as each multiplier goes up, and as it goes down."""
    low, high, _, epsilon = box
    up = np.where(a < high, slope - np.where(a < 0, -epsilon, epsilon), -np.inf)
    down = np.where(a > low, -slope - np.where(a > 0, -epsilon, epsilon), -np.inf)
    return up, down


# Several multipliers on each training row.
#
# Such a Hessian is several times as wide as the Gram matrices, and singular. A sweep of the
# training rows reads only the Gram matrices, once for all the multipliers of a row.


def row_ascent(
    qp: QP[Operator],
    hessian: RowwiseHessian,
    tol: float,
    report: Report,
    start: Answer,
) -> Generator[Answer, None, Answer]:
    """When progress is slow, it returns a start for another method."""
    low, high = qp.box[:2]
    before = answer = start
    movable = np.flatnonzero(low < high)
    per_row = len(movable) // hessian.grams.shape[1]
    sweep = sweeper(qp, hessian, movable)
    target, best, idle = tol / 4, np.inf, 0
    highest, streak = -np.inf, 0
    while answer.is_finite:
        a, nu, _ = answer
        t = qp.f - qp.Q.times(a)
        value = objective(qp, a, t)
        gap = duality_gap(qp, answer, t, value)[0]
        report(gap)
        if gap <= target:
            yield answer
            target = gap / 30
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if idle == SWEEP_PATIENCE * (1 + per_row // CROWDED) or target < 1e-13:
            return answer
        # Nesterov's momentum, which starts again whenever the Lagrangian falls.
        value += nu @ (a @ qp.E - qp.e)
        streak, highest = streak + 1 if value > highest else 0, value
        ahead = np.clip(a + streak / (streak + 3) * (a - before.a), low, high)
        before, answer = answer, sweep(Answer(ahead, nu), qp.f - qp.Q.times(ahead), SWEEPS)
    return before
