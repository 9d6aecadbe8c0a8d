"""The QP of `qp.py`, with Q as an array:

    maximise  f'a - a'Qa / 2 - g(a)   subject to  E'a = e

Cheap steps find most of the bounds: SMO if there is one equality, and otherwise coordinate ascent.
The active-set method then makes the answer exact. Where g confines a to one second-order cone in
place of a box, `cone` solves the problem.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg
from scipy.optimize import brentq

from ...geometry.factorisations import any_root
from .factored import interior_point
from .qp import QP, Answer, FactoredHessian, duality_gap, is_free, objective, penalty_scale

# The sweeps of each stage, after which the active-set method takes over if few enough are free.
STAGES = ((12, 600), (40, 2000), (150, 8000))
EXACT_UP_TO = 1000  # free multipliers, above which a small enough gap saves the factorisation
ENTRIES_PER_CALL = 2**29  # of Q, read by one call of compiled code
PENALTY = 0.3  # of the equalities, as a share of the diagonal of Q

WIDEST = 100.0  # natural logarithm of the largest root that is looked for


def dense_answers(
    qp: QP[np.ndarray], box: np.ndarray, tol: float, start: Answer | None = None
) -> Iterator[Answer]:
    """Ever more exact answers: by sweeps, by an active-set method, and by an interior point."""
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
        if free <= most_free:
            yield from active_set(qp, box, answer)
            break
    # A Q that defeats the active-set method is nearly singular, so its root has few columns.
    factored = QP(FactoredHessian.of(any_root(qp.Q)), *qp[1:])
    for a, nu, _ in interior_point(factored, box, tol, lambda gap: None):
        yield Answer(a, nu)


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

    a, unit = start.a.copy(), penalty_scale(qp, PENALTY)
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
