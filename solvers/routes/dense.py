"""Box QPs whose Hessian is held in full: coordinate ascent, block pivoting, and then PIQP."""

import zlib
from collections.abc import Iterator

import numpy as np
import piqp
from scipy.linalg import lapack

from ...geometry.memory import LANDMARKS, require_memory
from .qp import Answer, DenseQP, conjugate, slackness

SWEEPS = (12, 40, 150)  # before each try of pivoting
PATIENCE = 3  # rounds of pivoting without fewer wrong guesses
# Keeps a singular block factorable: its null directions then run to a bound.
SHIFT = 1e-11
EXACT_UP_TO = 1000  # free multipliers, above which a small enough gap saves the factorisations
ENTRIES_PER_CALL = 2**29  # of Q, read by one call of compiled code
PENALTY = 0.3  # of the equalities, as a share of the diagonal of Q


def dense_answers(qp: DenseQP, tol: float, start: Answer | None = None) -> Iterator[Answer]:
    """Ever more careful answers. Sweeps find most of the bounds, and pivoting the rest."""
    low, high = qp.table[:2]
    a = np.clip(0 if start is None else start.a, low, high)
    answer = Answer(a, None, np.zeros(len(qp.e)) if start is None else start.nu)
    for sweeps in SWEEPS:
        answer = ascend(qp, answer, sweeps)
        if not np.isfinite(answer.a).all():
            break
        free = np.count_nonzero((low < answer.a) & (answer.a < high))
        # As many more sweeps as would cost what pivoting does.
        for _ in range(free // 200 if free > EXACT_UP_TO else 0):
            if _gap(qp, answer) <= tol / 4:
                yield answer
                tol /= 100
            answer = ascend(qp, answer, 8)
        if found := pivoting(qp, answer):
            yield found
            break
    yield from dense_interior(qp)


def _gap(qp: DenseQP, answer: Answer) -> float:
    a, _, nu = answer
    t = qp.f - qp.Q @ a
    value = qp.constant + a @ (qp.f + t) / 2 - conjugate(qp.table, a)
    gap = slackness(qp.table, a, t + qp.E @ nu).sum() + np.abs(nu) @ np.abs(a @ qp.E - qp.e)
    return float(gap / abs(value))


def ascend(qp: DenseQP, start: Answer, sweeps: int) -> Answer:
    from .compiled import sweep_hessian

    a, unit = start.a.copy(), 1.0
    if qp.E.any():
        unit = np.sqrt(PENALTY * np.median(qp.Q.diagonal()) * len(a) / np.sum(qp.E**2)) or 1.0
    E, nu = np.ascontiguousarray(unit * qp.E), start.nu / unit
    t, residual = qp.f - qp.Q @ a, a @ E - unit * qp.e
    seed = 1 + zlib.crc32(a.tobytes()) % 2**30  # another order from each start
    at_once = max(ENTRIES_PER_CALL // qp.Q.size, 1)
    for done in range(0, sweeps, at_once):
        count = min(at_once, sweeps - done)
        sweep_hessian(qp.Q, qp.table, E, a, t, nu, residual, count, seed + done)
    return Answer(a, None, unit * nu)


def pivoting(qp: DenseQP, start: Answer) -> Answer | None:
    """Hold the multipliers that are at a bound, solve for the rest, and correct all wrong guesses.

    It usually ends in a few factorisations, but may cycle, and then returns None. With an epsilon,
    zero is a bound too, and `side` is the sign that a free multiplier has to keep.
    """
    (low, high, _, epsilon), a, nu = qp.table, start.a.copy(), start.nu.copy()
    kinked, side = epsilon > 0, np.sign(a)
    free = (low < a) & (a < high) & ~(kinked & (a == 0))
    noise = 1e-13 * np.abs(qp.f).max()
    fewest, idle = len(a) + 1, 0
    while idle < PATIENCE:
        pull = _solve_free(qp, a, nu, free.nonzero()[0], epsilon * side)
        if pull is None:
            return None
        inside = np.minimum(np.maximum(a, low), high)
        inside[kinked & (a * side < 0)] = 0
        up = (pull - np.copysign(epsilon, a + 0.0) > noise) & (a < high)
        down = (pull + np.copysign(epsilon, 0.0 - a) < -noise) & (a > low)
        leaving, entering = inside != a, (up | down) & ~free
        wrong = int(np.count_nonzero(leaving | entering))
        if not wrong:
            unmet = np.abs(a @ qp.E - qp.e) > 1e-9 * (np.abs(a) @ np.abs(qp.E))
            return None if unmet.any() else Answer(a, None, nu)
        a, free = inside, (free | entering) & ~leaving
        side = np.sign(np.where(a == 0, pull, a))
        fewest, idle = min(wrong, fewest), 0 if wrong < fewest else idle + 1
    return None


def _solve_free(
    qp: DenseQP, a: np.ndarray, nu: np.ndarray, free: np.ndarray, cost: np.ndarray
) -> np.ndarray | None:
    """Move the `free` entries of a, and nu, to their optimum. Return the smooth gradient."""
    curvature = qp.table[2]
    pull = qp.f - qp.Q @ a - curvature * a + qp.E @ nu
    if not len(free):
        return pull
    rows, E = qp.Q.take(free, 0), qp.E[free]
    block = rows.take(free, 1)
    diagonal = np.einsum("ii->i", block)
    diagonal += curvature[free] + SHIFT * diagonal
    L, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
    if failed:
        return None
    if len(nu):
        B = lapack.dpotrs(L, E, lower=1)[0]
        inverse = np.linalg.pinv(E.T @ B, 1e-14, hermitian=True)
    for _ in range(2):  # the second pass takes the shift back out
        step = lapack.dpotrs(L, (pull - cost)[free], lower=1)[0]
        if len(nu):
            change = inverse @ (qp.e - a @ qp.E - step @ E)
            step += B @ change
            nu += change
            pull += qp.E @ change
        a[free] += step
        pull -= step @ rows
        pull[free] -= curvature[free] * step
    return pull if np.isfinite(pull).all() else None


def dense_interior(qp: DenseQP) -> Iterator[Answer]:
    """PIQP, with each multiplier that has an epsilon as its two signed parts."""
    (low, high, curvature, epsilon), m = qp.table, len(qp.f)
    twice = np.flatnonzero(epsilon)
    origin = np.r_[np.arange(m), twice]
    require_memory(5 * len(origin) ** 2, m, LANDMARKS)
    G = qp.Q.take(origin, 0).take(origin, 1)
    G[np.diag_indices_from(G)] += curvature[origin]
    c = np.r_[epsilon, -epsilon[twice]] - qp.f[origin]
    lowest, highest = (
        np.r_[np.where(epsilon, 0, low), low[twice]],
        np.r_[high, np.zeros(len(twice))],
    )
    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_duality_gap_abs = 1e-11
    settings.eps_rel = settings.eps_duality_gap_rel = 1e-11
    settings.max_iter = 60
    solver.setup(G.T, c, np.asfortranarray(qp.E[origin].T), qp.e, x_l=lowest, x_u=highest)
    solver.solve()
    a, nu = np.bincount(origin, solver.result.x), -np.array(solver.result.y)
    if np.isfinite(a).all() and np.isfinite(nu).all():
        yield Answer(np.clip(a, low, high), None, nu)
