"""A primal active-set method for the QP of `qp.py`, with Q as an array:

    maximise  f'a - a'Qa / 2 - g(a)   subject to  E'a = e

One multiplier is freed or held at a time, and the Cholesky factor R'R of the free block is updated.
Every step raises the objective, so it also ends on nearly singular blocks. The equalities are in an
augmented Lagrangian, whose Hessian is H. The loops are compiled by numba, so import this only where
it is used.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from ...geometry.compiled import compiled
from ...geometry.kernels import all_finite, max_norm
from ...geometry.memory import require_memory
from ...geometry.spaces import submatrix
from .qp import Answer, DenseQP, is_free, penalty_scale
from .sweeps import cost, limit

PENALTY = 100.0  # of the equalities, as a multiple of the diagonal of Q
SHIFT = 1e-12  # added to the diagonal, so that the null directions of a block reach a bound
REFINEMENTS = 30
STEPS = 4  # per multiplier, at most
ENTRIES_PER_CALL = 2**30  # of Q, so that Ctrl-C gets through between calls

_compiled = compiled("reassoc", "contract")


def active_set(qp: DenseQP, start: Answer) -> Iterator[Answer]:
    """Yields the exact answer, or none if it is not found in a few steps per multiplier."""
    box = qp.box
    a, size, curvature, epsilon = start.a.copy(), len(start.a), box[2], box[3]
    require_memory(2 * size**2, size)
    movable = box[0] < box[1]
    unit = penalty_scale(qp.E[movable], PENALTY * qp.Q.diagonal() @ movable)
    E, e, nu = unit * qp.E.T, unit * qp.e, start.nu / unit
    H = np.dot(E.T, E.copy())  # the copy avoids a slow routine for symmetric products
    H += qp.Q
    H.flat[:: size + 1] += curvature
    R, free, side = np.empty((size, size)), np.zeros(size, np.int64), np.sign(a)
    inside = np.flatnonzero(is_free(box, a))
    count = len(inside)
    free[:count] = inside
    block = submatrix(H, inside, inside)
    block.flat[:: count + 1] *= 1 + SHIFT
    L, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
    R[:count, :count] = L.T
    for k in range(count if failed else 0):  # slower, but it takes a block that is singular
        _append(H, R, free, k, inside[k])
    left, refinements, error = STEPS * size + 100, 0, np.inf
    while left > 0 and refinements < REFINEMENTS:
        slope = qp.f - qp.Q @ a - curvature * a + (nu - (E @ a - e)) @ E
        noise = 1e-13 * max_norm(qp.f)
        allowed = min(left, max(ENTRIES_PER_CALL // size**2, 1))
        count, taken, done = _steps(H, box, R, free, count, a, side, slope, allowed, noise)
        left -= taken
        if not all_finite(a):
            return
        if not done:
            continue
        residual, refinements = E @ a - e, refinements + 1
        nu -= residual
        unmet = np.abs(residual) / np.maximum(np.abs(E) @ np.abs(a), 1e-300)
        unbalanced = np.abs(slope - epsilon * side)[free[:count]] / (max_norm(qp.f) or 1.0)
        previous, error = error, max(unmet.max(initial=0), unbalanced.max(initial=0))
        if error < 1e-13 or previous / 2 < error < 1e-9:
            yield Answer(a, unit * nu)
            return


@_compiled
def _forward(R: np.ndarray, count: int, x: np.ndarray) -> None:
    """Replace x by the solution of R'y = x."""
    for k in range(count):
        x[k] /= R[k, k]
        value, row, rest = x[k], R[k, k + 1 : count], x[k + 1 : count]
        for j in range(len(row)):
            rest[j] -= value * row[j]


@_compiled
def _backward(R: np.ndarray, count: int, x: np.ndarray) -> None:
    """Replace x by the solution of Ry = x."""
    for k in range(count - 1, -1, -1):
        value, row, rest = x[k], R[k, k + 1 : count], x[k + 1 : count]
        for j in range(len(row)):
            value -= row[j] * rest[j]
        x[k] = value / R[k, k]


@_compiled
def _append(H: np.ndarray, R: np.ndarray, free: np.ndarray, count: int, i: int) -> None:
    """Free multiplier i, which gives R one more column."""
    free[count], column, pivot = i, np.empty(count), H[i, i]
    for k in range(count):
        column[k] = H[i, free[k]]
    _forward(R, count, column)
    for k in range(count):
        R[k, count] = column[k]
        pivot -= column[k] * column[k]
    R[count, count] = np.sqrt(max(pivot, 0.0) + SHIFT * H[i, i] + 1e-100)


@_compiled
def _delete(R: np.ndarray, free: np.ndarray, count: int, place: int) -> None:
    """Remove a column of R, and make R triangular again by Givens rotations."""
    for k in range(count):
        row = R[k, max(place, k - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(place, count - 1):
        free[k] = free[k + 1]
        upper, lower = R[k, k : count - 1], R[k + 1, k : count - 1]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@_compiled
def _steps(
    H: np.ndarray,
    box: np.ndarray,
    R: np.ndarray,
    free: np.ndarray,
    count: int,
    a: np.ndarray,
    side: np.ndarray,
    slope: np.ndarray,
    allowed: int,
    noise: float,
) -> tuple[int, int, bool]:
    """Returns the number of free multipliers, the steps taken, and whether the bounds are right.

    With an epsilon, zero is a bound too, and `side` is the sign that a free multiplier has to keep.
    """
    size, entered = len(a), -1
    before, step, wanted = a.copy(), np.empty(size), np.empty(size)
    for k in range(count):
        wanted[k] = slope[free[k]] - box[3, free[k]] * side[free[k]]
    for taken in range(1, allowed + 1):
        for k in range(count):
            step[k] = wanted[k]
        _forward(R, count, step)
        _backward(R, count, step)
        share, blocked, stop = 1.0, -1, 0.0
        for k in range(count):
            i = free[k]
            end = limit(box, i, side[i], step[k])
            if abs(end - a[i]) < share * abs(step[k]):
                share, blocked, stop = abs((end - a[i]) / step[k]), k, end
        for k in range(count):
            i = free[k]
            a[i] = min(max(a[i] + share * step[k], box[0, i]), box[1, i])
            wanted[k] *= 1 - share
        if blocked >= 0:
            if share == 0 and free[blocked] == entered:  # it was freed by a rounding error
                noise = 2 * max(noise, abs(wanted[blocked]))
            a[free[blocked]] = stop
            _delete(R, free, count, blocked)
            count -= 1
            for k in range(blocked, count):
                wanted[k] = wanted[k + 1]
            continue

        for i in range(size):  # move the slope from the multipliers `before` to a
            row, change, before[i] = H[i], a[i] - before[i], a[i]
            if change != 0:
                for k in range(size):
                    slope[k] -= change * row[k]
        worst, entered = noise, -1
        for k in range(count):
            wanted[k] = slope[free[k]] - box[3, free[k]] * side[free[k]]
            worst = max(worst, 2 * abs(wanted[k]))  # the error of the solve
        for i in range(size):
            gain = max(slope[i] - cost(box, i, a[i], 1.0), -slope[i] - cost(box, i, a[i], -1.0))
            if gain > worst and i not in free[:count]:
                worst, entered = gain, i
        if entered < 0:
            return count, taken, True
        side[entered] = np.sign(a[entered] if a[entered] != 0 else slope[entered])
        wanted[count] = slope[entered] - box[3, entered] * side[entered]
        _append(H, R, free, count, entered)
        count += 1
    return count, allowed, False
