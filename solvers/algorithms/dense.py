"""The QP of `qp.py`, with Q as an array:

    maximise  f'a - a'Qa / 2 - g(a)   subject to  E'a = e

Cheap steps find most of the bounds: SMO if the equalities hold disjoint groups of multipliers, and
otherwise coordinate ascent. The active-set method then makes the answer exact. Where g confines a
to one second-order cone in place of a box, `cone` solves the problem.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import brentq

from ...geometry.factorisations import any_root
from .factored import as_csr, interior_point
from .qp import (
    QP,
    Answer,
    DenseQP,
    FactoredHessian,
    RowwiseHessian,
    duality_gap,
    ignore,
    is_free,
    objective,
    penalty_scale,
)

# The sweeps of each stage, and the most free multipliers for the active-set method after it.
STAGES = ((12, 300), (40, 600), (150, np.inf))
# It also starts if a stage freed or held no more than this many, since its step costs one sweep.
SETTLED = 150
EXACT_UP_TO = 1000  # free multipliers, above which a small enough gap saves the factorisation
ENTRIES_PER_CALL = 2**29  # of Q, read by one call of compiled code
PENALTY = 0.3  # of the equalities, as a share of the diagonal of Q

WIDEST = 100.0  # natural logarithm of the largest root that is looked for


def dense_answers(qp: DenseQP, tol: float, start: Answer) -> Iterator[Answer]:
    """Ever more exact answers: by sweeps, an active set, and an interior point."""
    from .active_set import active_set

    answer = start
    box = qp.box
    for sweeps, most_free in STAGES:
        was_free, answer = is_free(box, answer.a), ascend(qp, answer, sweeps)
        if not answer.is_finite:
            break
        free = np.count_nonzero(is_free(box, answer.a))
        changed = np.count_nonzero(is_free(box, answer.a) != was_free)
        # A factorisation is costly here, so first spend up to the same work on more sweeps.
        for _ in range(free // 200 if free > EXACT_UP_TO else 0):
            slope = qp.f - qp.Q @ answer.a
            gap, _ = duality_gap(qp, answer, slope, objective(qp, answer.a, slope))
            if gap <= tol / 4:
                yield answer
                tol /= 100
            answer = ascend(qp, answer, 8)
        if free <= most_free or changed <= SETTLED:
            yield from active_set(qp, answer)
            break
    yield from _on_a_root(qp, tol)


def _on_a_root(qp: DenseQP, tol: float) -> Iterator[Answer]:
    """The last resort. A Q that defeats the active set is nearly singular: its root is narrow."""
    factored = QP(FactoredHessian.of(any_root(qp.Q)), *qp[1:])
    for a, nu, _ in interior_point(factored, tol, ignore):
        yield Answer(a, nu)


def ascend(qp: DenseQP, start: Answer, sweeps: int) -> Answer:
    """About the work of this many sweeps: by pairs if the equalities allow it, or else singly."""
    from .sweeps import smo

    groups = disjoint_groups(qp)
    if len(groups):
        start = Answer(onto_equalities(qp, groups, start.a), start.nu)
        return smo(qp, groups, start, sweeps)
    size = len(qp.f)
    # Q is the one Gram matrix, and each multiplier has a row of it to itself.
    hessian = RowwiseHessian(qp.Q[None], np.zeros(1, int), np.arange(size), np.ones((size, 1)))
    sweep = sweeper(qp, hessian, np.arange(size))
    at_once = max(ENTRIES_PER_CALL // qp.Q.size, 1)
    for done in range(0, sweeps, at_once):
        start = sweep(start, qp.f - qp.Q @ start.a, min(at_once, sweeps - done))
    return start


def disjoint_groups(qp: QP[object]) -> np.ndarray:
    """For each equality, a row that marks the multipliers which can move and are in no other.

    It has no rows unless they cover nearly all: fewer are left out than there are equalities.
    """
    movable = qp.box[0] < qp.box[1]
    sizes = np.abs(qp.E.T, order="C") * movable
    groups = sizes > 1e-6 * sizes.max(axis=1, keepdims=True)
    groups &= groups.sum(axis=0) == 1
    is_covered = movable.sum() - groups.sum() < len(groups) and groups.any(axis=1).all()
    return groups if is_covered else groups[:0]


def onto_equalities(qp: QP[object], groups: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Meet each equality by moving few of its group, and first those that are not at a bound."""
    (low, high), a = qp.box[:2], a.copy()
    for group, E, e in zip(groups, qp.E.T, qp.e):
        missing = e - a @ E
        if abs(missing) <= 1e-14 * (np.abs(a) @ np.abs(E)):
            continue
        order = np.random.default_rng(0).permutation(np.flatnonzero(group))
        at_bound = (a == low) | (a == high)
        order = order[np.argsort(np.where(a == 0, 2, at_bound)[order], kind="stable")]
        ends = np.where(missing * E > 0, high, low)[order]
        reach = np.cumsum(np.abs((ends - a[order]) * E[order]))
        count = int(np.searchsorted(reach, abs(missing)))
        a[order[:count]] = ends[:count]
        if count < len(order):
            a[order[count]] += (e - a @ E) / E[order[count]]
    return np.clip(a, low, high)


def sweeper(
    qp: QP[object], hessian: RowwiseHessian, movable: np.ndarray
) -> Callable[[Answer, np.ndarray, int], Answer]:
    """Coordinate ascent, with the equalities in an augmented Lagrangian.

    The result takes a start, its slope f - Qa, and the number of sweeps.
    """
    from .sweeps import sweep_outputs

    grams, gram_of, rows, weights = hessian
    order = movable[np.argsort(rows[movable], kind="stable")]
    edges = np.searchsorted(rows[order], np.arange(grams.shape[1] + 1))
    trace = np.median(grams.diagonal(axis1=1, axis2=2)) * np.sum(weights[order] ** 2)  # roughly
    unit = penalty_scale(qp.E[order], PENALTY * trace)
    matrix = sparse.csr_array(np.hstack([weights, unit * qp.E])[order])
    fixed = grams, gram_of, *as_csr(matrix), matrix.shape[1], edges, qp.box.take(order, 1)

    def sweep(start: Answer, slope: np.ndarray, sweeps: int) -> Answer:
        a, moving, nu = start.a.copy(), start.a[order], start.nu / unit
        seed = 1 + zlib.crc32(a.tobytes()) % 2**30  # another order from each start
        residual = unit * (a @ qp.E - qp.e)
        sweep_outputs(*fixed, slope[order], moving, residual, nu, sweeps, seed)
        a[order] = moving
        return Answer(a, unit * nu)

    return sweep


# One second-order cone, solved exactly from one eigendecomposition.


def cone(qp: DenseQP) -> Iterator[Answer]:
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
        yield Answer(np.zeros(len(qp.f)))
        return
    mu = _root(slope)
    if np.isfinite(mu):
        yield Answer(np.append(vectors @ best(mu)[0], mu))


def _root(falling: Callable[[float], float]) -> float:
    """The positive root of a decreasing function: tiny if it is always negative, or infinite."""

    def in_logarithms(x: float) -> float:
        return falling(float(np.exp(x)))

    step = 4.0 if falling(1.0) > 0 else -4.0
    for x in step * np.arange(WIDEST / 4 + 1):
        if in_logarithms(x + step) * step <= 0:
            return float(np.exp(brentq(in_logarithms, x, x + step, xtol=1e-15, disp=False)))
    return np.inf if step > 0 else float(np.exp(-WIDEST))
