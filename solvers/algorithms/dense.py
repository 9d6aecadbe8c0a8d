"""The QP of `qp.py`, with Q as an array:

    maximise  f'a - a'Qa / 2 - g(a)   subject to  E'a = e

Cheap steps find most of the bounds: SMO if there is one equality, and otherwise coordinate ascent.
Block pivoting, or else the active-set method, then makes the answer exact. Where g confines a to
one second-order cone in place of a box, `cone` solves the problem.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
import piqp
from scipy import linalg
from scipy.linalg import lapack
from scipy.optimize import brentq

from ...geometry.memory import LANDMARKS, require_memory
from .qp import (
    QP,
    Answer,
    duality_gap,
    is_free,
    objective,
    split_by_sign,
)

# The sweeps of each stage, and the most free multipliers for the active-set method after it.
STAGES = ((12, 300), (40, 600), (150, 2000))
EXACT_UP_TO = 1000  # free multipliers, above which a small enough gap saves the factorisation
ENTRIES_PER_CALL = 2**29  # of Q, read by one call of compiled code
PENALTY = 0.3  # of the equalities, as a share of the diagonal of Q

WIDEST = 100.0  # natural logarithm of the largest root that is looked for


def dense_answers(
    qp: QP[np.ndarray], box: np.ndarray, tol: float, start: Answer | None = None
) -> Iterator[Answer]:
    """Ever more exact answers: by sweeps, pivoting or an active set, and an interior point."""
    from .active_set import active_set

    a, nu, _ = start or Answer(np.zeros(len(qp.f)), np.zeros(len(qp.e)))
    answer = Answer(np.clip(a, box[0], box[1]), nu)
    for sweeps, most_free in STAGES:
        answer = ascend(qp, box, answer, sweeps)
        if not answer.is_finite:
            break
        free = np.count_nonzero(is_free(box, answer.a))
        # A factorisation is costly here, so first spend up to the same work on more sweeps.
        for _ in range(free // 200 if free > EXACT_UP_TO else 0):
            slope = qp.f - qp.Q @ answer.a
            gap, _ = duality_gap(qp, box, answer, slope, objective(qp, box, answer.a, slope))
            if gap <= tol / 4:
                yield answer
                tol /= 100
            answer = ascend(qp, box, answer, 8)
        exact = _pivoting(qp, box, answer)
        if exact is not None:
            yield exact
            break
        if free <= most_free:
            yield from active_set(qp, box, answer)
            break
    yield from _interior_point(qp, box)


def _interior_point(qp: QP[np.ndarray], box: np.ndarray) -> Iterator[Answer]:
    """PIQP's answer, or none if it breaks down. This is the last resort, for a singular Q."""
    origin, (f, low, high, curvature) = split_by_sign(qp.f, box)
    require_memory(5 * len(origin) ** 2, len(qp.f), LANDMARKS)
    Q = qp.Q.take(origin, 0).take(origin, 1)
    Q[np.diag_indices_from(Q)] += curvature
    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_duality_gap_abs = 1e-11
    settings.eps_rel = settings.eps_duality_gap_rel = 1e-11
    settings.max_iter = 60
    solver.setup(Q.T, -f, np.asfortranarray(qp.E[origin].T), qp.e, x_l=low, x_u=high)
    solver.solve()
    a, nu = np.bincount(origin, solver.result.x), -np.array(solver.result.y)
    if np.isfinite(a).all() and np.isfinite(nu).all():
        yield Answer(np.clip(a, box[0], box[1]), nu)


def ascend(qp: QP[np.ndarray], box: np.ndarray, start: Answer, sweeps: int) -> Answer:
    """About the work of this many sweeps: by pairs if there is one equality, or else singly."""
    if not has_one_equality(qp, box):
        return _sweep(qp, box, start, sweeps)
    from .sweeps import smo

    start = Answer(onto_equality(qp, box, start.a), start.nu)
    return smo(qp, box, start, sweeps * len(qp.f) // 4, shrink=0.5**sweeps)


def has_one_equality(qp: QP[object], box: np.ndarray) -> bool:
    """Whether there is one equality, and every multiplier that can move takes part in it."""
    if len(qp.e) != 1:
        return False
    sizes = np.abs(qp.E[box[0] < box[1], 0])
    return bool(sizes.size and sizes.min() > 1e-6 * sizes.max())


def onto_equality(qp: QP[object], box: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Meet the one equality by moving few multipliers, and first those that are not at a bound."""
    (low, high), E = box[:2], qp.E[:, 0]
    missing = qp.e[0] - a @ E
    if abs(missing) <= 1e-14 * (np.abs(a) @ np.abs(E)):
        return a
    order = np.random.default_rng(0).permutation(np.flatnonzero(low < high))
    at_bound = (a == low) | (a == high)
    order = order[np.argsort(np.where(a == 0, 2, at_bound)[order], kind="stable")]
    ends = np.where(missing * E > 0, high, low)[order]
    reach = np.cumsum(np.abs((ends - a[order]) * E[order]))
    count, a = int(np.searchsorted(reach, abs(missing))), a.copy()
    a[order[:count]] = ends[:count]
    if count < len(order):
        a[order[count]] += (qp.e[0] - a @ E) / E[order[count]]
    return np.clip(a, low, high)


def _sweep(qp: QP[np.ndarray], box: np.ndarray, start: Answer, sweeps: int) -> Answer:
    """Coordinate ascent, with the equalities in an augmented Lagrangian."""
    from .sweeps import sweep_outputs

    a, unit = start.a.copy(), 1.0
    if qp.E.any():  # the mean of the diagonal of EE' suits the sweeps better than its median
        unit = np.sqrt(PENALTY * np.median(qp.Q.diagonal()) * len(a) / np.sum(qp.E**2)) or 1.0
    E, nu = np.ascontiguousarray(unit * qp.E), start.nu / unit
    residual = a @ E - unit * qp.e
    # Q is the one Gram matrix, and each multiplier has a row of it to itself.
    hessian = qp.Q[None], np.zeros(1, int), np.ones((len(a), 1)), E, np.arange(len(a) + 1)
    seed = 1 + zlib.crc32(a.tobytes()) % 2**30  # another order from each start
    at_once = max(ENTRIES_PER_CALL // qp.Q.size, 1)
    for done in range(0, sweeps, at_once):
        count = min(at_once, sweeps - done)
        sweep_outputs(*hessian, box, qp.f - qp.Q @ a, a, residual, nu, count, 1, seed + done)
    return Answer(a, unit * nu)


# Block principal pivoting, which turns a nearly right answer into an exact one.

PATIENCE = 3  # rounds without fewer wrong guesses
# Added to the diagonal so that a singular block factorises. Its null directions then reach a bound.
SHIFT = 1e-11


def _pivoting(qp: QP[np.ndarray], box: np.ndarray, start: Answer) -> Answer | None:
    """Hold the multipliers that are at a bound, solve for the rest, and correct all wrong guesses.

    It usually ends in a few factorisations, but may cycle, and then returns None. With an epsilon,
    zero is a bound too, and `side` is the sign that a free multiplier has to keep.
    """
    (low, high, _, epsilon), a, nu = box, start.a.copy(), start.nu.copy()
    kinked, side = epsilon > 0, np.sign(a)
    free = (low < a) & (a < high) & ~(kinked & (a == 0))
    noise = 1e-13 * np.abs(qp.f).max()
    fewest, idle = len(a) + 1, 0
    while idle < PATIENCE:
        slope = _solve_free(qp, box, a, nu, free.nonzero()[0], epsilon * side)
        if slope is None:
            return None
        inside = np.minimum(np.maximum(a, low), high)
        inside[kinked & (a * side < 0)] = 0
        up = (slope - np.copysign(epsilon, a + 0.0) > noise) & (a < high)
        down = (slope + np.copysign(epsilon, 0.0 - a) < -noise) & (a > low)
        leaving, entering = inside != a, (up | down) & ~free
        wrong = int(np.count_nonzero(leaving | entering))
        if not wrong:
            unmet = np.abs(a @ qp.E - qp.e) > 1e-9 * (np.abs(a) @ np.abs(qp.E))
            return None if unmet.any() else Answer(a, nu)
        a, free = inside, (free | entering) & ~leaving
        side = np.sign(np.where(a == 0, slope, a))
        fewest, idle = min(wrong, fewest), 0 if wrong < fewest else idle + 1
    return None


def _solve_free(
    qp: QP[np.ndarray],
    box: np.ndarray,
    a: np.ndarray,
    nu: np.ndarray,
    free: np.ndarray,
    cost: np.ndarray,
) -> np.ndarray | None:
    """Move the `free` entries of a, and nu, to their optimum. Return the smooth gradient."""
    curvature = box[2]
    slope = qp.f - qp.Q @ a - curvature * a + qp.E @ nu
    if not len(free):
        return slope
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
    for _ in range(2):  # the second pass corrects the error that the shift caused
        step = lapack.dpotrs(L, (slope - cost)[free], lower=1)[0]
        if len(nu):
            change = inverse @ (qp.e - a @ qp.E - step @ E)
            step += B @ change
            nu += change
            slope += qp.E @ change
        a[free] += step
        slope -= step @ rows
        slope[free] -= curvature[free] * step
    return slope if np.isfinite(slope).all() else None


# One second-order cone, solved exactly from one eigendecomposition.


def cone(qp: QP[np.ndarray]) -> Iterator[Answer]:
    """Maximise over a = (z, mu) with |z| <= mu, and no equalities. Yields nothing if unbounded.

    For a fixed mu this is a trust-region problem, whose value is concave in mu.
    """
    values, vectors = linalg.eigh(qp.Q[:-1, :-1], driver="evd", check_finite=False)
    values, f, q = np.maximum(values, 0), qp.f[:-1] @ vectors, qp.Q[-1, :-1] @ vectors

    def best(mu: float) -> tuple[np.ndarray, float]:
        """The best z in the eigenvectors' coordinates, and the multiplier of its bound."""
        side = f - mu * q
        shift = _root(lambda shift: float(np.linalg.norm(side / (values + shift))) - mu)
        return side / (values + shift), shift

    def slope(mu: float) -> float:
        z, shift = best(mu)
        return float(qp.f[-1] - q @ z - qp.Q[-1, -1] * mu + shift * mu)

    if qp.f[-1] + np.linalg.norm(f) <= 0:
        yield Answer(np.zeros(len(qp.f)), np.zeros(0))
        return
    mu = _root(slope)
    if np.isfinite(mu):
        yield Answer(np.append(vectors @ best(mu)[0], mu), np.zeros(0))


def _root(falling: Callable[[float], float]) -> float:
    """The positive root of a decreasing function: tiny if it is always negative, or infinite."""

    def in_logarithms(x: float) -> float:
        return falling(float(np.exp(x)))

    x, step = 0.0, 4.0 if falling(1.0) > 0 else -4.0
    found = in_logarithms(step)
    while found * step > 0 and abs(x) < WIDEST:
        x += step
        found = in_logarithms(x + step)
    if not found * step <= 0:
        return np.inf if step > 0 else float(np.exp(x))
    return float(np.exp(brentq(in_logarithms, x, x + step, xtol=1e-15, disp=False)))
