"""Sequential minimal optimisation, for a QP with one equality. Import this only where it is used.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005), as in libsvm. The steps are
measured in u = Ea, entry by entry, so that the equality fixes the sum of u.
"""

import numpy as np

from ...geometry.compiled import compiled
from .qp import QP, Answer

ENTRIES_PER_CALL = 2**27  # of Q, so that Ctrl-C gets through between calls
INDEX_BITS, SMALLEST_KEY = 2**18 - 1, -(2**63)

_compiled_in_order = compiled("contract")


def smo(qp: QP[np.ndarray], box: np.ndarray, start: Answer, steps: int, shrink: float) -> Answer:
    """Take `steps` steps, or stop when the largest violation has fallen by the factor `shrink`.

    The start must meet the equality, and every multiplier that can move must be in it.
    """
    a, E = start.a.copy(), np.where(box[0] < box[1], qp.E[:, 0], 1.0)
    slope = (qp.f - qp.Q @ a - box[2] * a) / E
    diagonal = (qp.Q.diagonal() + box[2]) / E**2
    arrays = qp.Q, box, E, diagonal, a, slope
    highest, lowest = _steps(*arrays, 0, 0.0)
    target = max(shrink * (highest - lowest), 1e-9 * np.abs(qp.f / E).max())
    at_once = max(ENTRIES_PER_CALL // len(a), 1)
    for done in range(0, steps, at_once):
        highest, lowest = _steps(*arrays, min(at_once, steps - done), target)
    if np.isfinite(highest - lowest):
        return Answer(a, np.array([-(highest + lowest) / 2]))
    return Answer(a, np.clip(start.nu, -lowest, -highest))


@_compiled_in_order
def _key(value: float, index: int) -> np.int64:
    """An integer that sorts as `value` does, with `index` in its last bits.

    The compiler vectorises a maximum of integers, but not a search for the largest float.
    """
    bits = np.float64(value).view(np.int64)
    return ((bits if bits >= 0 else ~bits ^ SMALLEST_KEY) & ~INDEX_BITS) | index


@_compiled_in_order
def _limit(box: np.ndarray, i: int, a: float, direction: float) -> float:
    """How far multiplier i can go in this direction: to its bound, or to the kink of |a|."""
    bound = box[1, i] if direction > 0 else box[0, i]
    return 0.0 if box[3, i] > 0 and a * bound < 0 else bound


@_compiled_in_order
def _cost(box: np.ndarray, i: int, a: float, change: float) -> float:
    """The rate at which epsilon |a| grows as a moves by `change`. It is infinite at a bound."""
    if a >= box[1, i] if change > 0 else a <= box[0, i]:
        return np.inf
    return box[3, i] * (abs(change) if a * change >= 0 else -abs(change))


@_compiled_in_order
def _steps(
    Q: np.ndarray,
    box: np.ndarray,
    E: np.ndarray,
    diagonal: np.ndarray,
    a: np.ndarray,
    slope: np.ndarray,
    steps: int,
    target: float,
) -> tuple[float, float]:
    """Returns the highest slope of a u that can rise, and the lowest of one that can fall."""
    size = len(a)
    inverse, rise, fall = np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        inverse[k] = 1 / E[k]
        rise[k], fall[k] = _cost(box, k, a[k], inverse[k]), _cost(box, k, a[k], -inverse[k])
    while True:
        key = SMALLEST_KEY
        for k in range(size):
            key = max(key, _key(slope[k] - rise[k], k))
        i = key & INDEX_BITS
        highest, first = slope[i] - rise[i], Q[i]
        own, twice, least = diagonal[i], 2 * inverse[i], 1e-12 * diagonal[i] + 1e-100
        key, steepest = SMALLEST_KEY, SMALLEST_KEY
        for k in range(size):
            gain = highest - slope[k] - fall[k]
            curvature = own + diagonal[k] - twice * first[k] * inverse[k]
            key = max(key, _key(gain * abs(gain) / (curvature if curvature > least else least), k))
            steepest = max(steepest, _key(-slope[k] - fall[k], k))
        j, k = key & INDEX_BITS, steepest & INDEX_BITS
        lowest, gain = slope[k] + fall[k], highest - slope[j] - fall[j]
        if steps == 0 or not (highest - lowest > target and gain > 0):
            return highest, lowest
        steps -= 1

        step = gain / max(own + diagonal[j] - twice * first[j] * inverse[j], least)
        end_i, end_j = _limit(box, i, a[i], E[i]), _limit(box, j, a[j], -E[j])
        room_i, room_j = (end_i - a[i]) * E[i], (a[j] - end_j) * E[j]
        step = min(step, room_i, room_j)
        reach = step * (1 + 1e-12)  # so that rounding leaves no multiplier just short of a bound
        new_i = end_i if room_i <= reach else a[i] + step * inverse[i]
        new_j = end_j if room_j <= reach else a[j] - step * inverse[j]
        change_i, change_j, second = new_i - a[i], new_j - a[j], Q[j]
        for k in range(size):
            slope[k] -= (change_i * first[k] + change_j * second[k]) * inverse[k]
        for k, new in ((i, new_i), (j, new_j)):
            slope[k] -= box[2, k] * (new - a[k]) * inverse[k]
            a[k] = new
            rise[k], fall[k] = _cost(box, k, new, inverse[k]), _cost(box, k, new, -inverse[k])
