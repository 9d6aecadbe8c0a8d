"""The inner loops of the coordinate methods. They need numba, so import this only where it is used.

The steps on multipliers raise  f'a - a'Qa / 2 - g(a),  in the symbols of `qp.py`: one at a time in
`sweep_outputs` and `sweep_rows`, and in pairs in `smo`. `sweep_columns` takes proximal steps on a
primal. Each call does a bounded amount of work, so Ctrl-C gets through between calls.
"""

import numpy as np

from ...geometry.compiled import compiled
from ...geometry.kernels import max_norm
from .qp import Answer, DenseQP

_compiled = compiled("reassoc", "contract")

INDEX_BITS, SMALLEST_KEY = 2**18 - 1, -(2**63)  # see `_key`

_compiled_in_order = compiled("contract")  # sums keep their order


@_compiled
def add_block(total: np.ndarray, rows: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    """total[np.ix_(rows, columns)] += block, for which NumPy takes several times as long."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            total[rows[i], columns[j]] += block[i, j]


@_compiled
def _best(box: np.ndarray, i: int, a: float, t: float, diagonal: float) -> float:
    """The best value of multiplier i, whose argument is t at its present value a."""
    wanted = t + diagonal * a
    size = max(abs(wanted) - box[3, i], 0.0) / max(diagonal + box[2, i], 1e-100)
    return min(max(size if wanted > 0 else -size, box[0, i]), box[1, i])


@_compiled
def _shuffle(order: np.ndarray, state: int) -> int:
    """Shuffle in place, since a fixed order converges far more slowly. Returns the next seed."""
    run = min(1 + len(order) // 2048, 16)  # neighbouring rows are read from memory together
    for k in range(len(order) // run - 1, 0, -1):
        state = state * 48271 % 2147483647
        other = state * (k + 1) >> 31
        for j in range(run):
            order[k * run + j], order[other * run + j] = order[other * run + j], order[k * run + j]
    return state


@_compiled
def sweep_outputs(
    grams: np.ndarray,
    gram_of: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    pointers: np.ndarray,
    width: int,
    edges: np.ndarray,
    box: np.ndarray,
    t: np.ndarray,
    a: np.ndarray,
    residual: np.ndarray,
    nu: np.ndarray,
    sweeps: int,
    seed: int,
) -> None:
    """Sweep the training rows. Row r owns the multipliers from edges[r] to edges[r + 1].

    They all take a step before the row of each Gram matrix is read once. The matrix in CSR
    format has the columns of `RowwiseHessian.weights`, and then the E of an augmented Lagrangian,
    whose `nu` takes a step after each sweep. At the start, t = f - Qa and `residual` = E'a - e.
    """
    n, count = len(edges) - 1, len(gram_of)
    order, outputs = np.arange(n), np.zeros((count, n))
    # What a column takes from the arguments, and how that changes with its sum of steps.
    levels, own, steps = np.zeros(width), np.ones(width), np.zeros(width)
    first = width - len(nu)
    for _ in range(sweeps):
        seed = _shuffle(order, seed)
        for j in range(len(nu)):
            levels[first + j] = residual[j] - nu[j]
        for r in order:
            for k in range(count):
                levels[k], own[k], steps[k] = outputs[k, r], grams[gram_of[k], r, r], 0.0
            for i in range(edges[r], edges[r + 1]):
                argument, diagonal = t[i], 0.0
                for j in range(pointers[i], pointers[i + 1]):
                    k = columns[j]
                    argument -= weights[j] * (levels[k] + own[k] * steps[k])
                    diagonal += weights[j] * weights[j] * own[k]
                best = _best(box, i, a[i], argument, diagonal)
                step, a[i] = best - a[i], best
                if step != 0:
                    for j in range(pointers[i], pointers[i + 1]):
                        steps[columns[j]] += step * weights[j]
            for k in range(count):
                if steps[k] != 0:
                    row, changed, step = grams[gram_of[k], r], outputs[k], steps[k]
                    for j in range(n):
                        changed[j] += step * row[j]
        for j in range(len(nu)):
            nu[j] -= residual[j] + steps[first + j]


@_compiled
def sweep_rows(
    data: np.ndarray,
    indices: np.ndarray | None,
    pointers: np.ndarray,
    f: np.ndarray,
    box: np.ndarray,
    diagonal: np.ndarray,
    E: np.ndarray,
    nu: np.ndarray,
    a: np.ndarray,
    z: np.ndarray,
    residual: np.ndarray,
    order: np.ndarray,
    seed: int,
    kinks: np.ndarray | None,
) -> None:
    """Sweep the rows in `order` of a Z in CSR format, and keep z + Z'a fixed.

    Dense rows have no `indices`, and numba compiles that case separately. With `kinks`, the
    outputs come from z after soft thresholding between their two rows.
    """
    _shuffle(order, seed)
    for i in order:
        row, argument = data[pointers[i] : pointers[i + 1]], f[i]
        if indices is not None:
            columns = indices[pointers[i] : pointers[i + 1]]
        for j in range(len(row)):
            # Without the casts, numba would make a float of a signed and an unsigned 64-bit index.
            k = np.uint64(j) if indices is None else np.uint64(columns[j])
            entry = z[k]
            if kinks is not None:
                entry -= min(max(entry, kinks[0, k]), kinks[1, k])
            argument += row[j] * entry
        for j in range(len(nu)):
            argument += E[i, j] * (nu[j] - residual[j])
        best = _best(box, i, a[i], argument, diagonal[i])
        step, a[i] = best - a[i], best
        if step != 0:
            for j in range(len(row)):
                if indices is None:
                    z[j] -= step * row[j]
                else:
                    z[columns[j]] -= step * row[j]
            for j in range(len(nu)):
                residual[j] += step * E[i, j]


@_compiled
def _shrunk_length(pull: np.ndarray, steepness: np.ndarray, radius: float) -> float:
    """The length of the x that minimises steepness'x^2 / 2 - pull'x + radius |x|, if it is not 0.

    It is the root s of 1 / |pull / (steepness s + radius)| = 1, found by Newton's method.
    """
    length = 0.0
    for _ in range(30):
        squares, slope = 0.0, 0.0
        for j in range(len(pull)):
            inverse = 1 / (steepness[j] * length + radius)
            square = (pull[j] * inverse) ** 2
            squares, slope = squares + square, slope + square * steepness[j] * inverse
        step = squares * (np.sqrt(squares) - 1) / slope
        if not step > 1e-15 * length:
            break
        length += step
    return length


@_compiled
def sweep_columns(
    data: np.ndarray,
    indices: np.ndarray | None,
    pointers: np.ndarray,
    table: np.ndarray,
    edges: np.ndarray,
    radii: np.ndarray,
    steepness: np.ndarray,
    x: np.ndarray,
    outputs: np.ndarray,
    sweeps: int,
    target: float,
    seed: int,
) -> float:
    """Proximal steps on one group at a time, for `lasso` in `proximal_newton.py`.

    B is in CSC format, and `outputs` is kept at B(x - start). `table` has the penalty's slope,
    ridge, low and high. Group g lies between edges g and g + 1, and its Hessian is at most the
    diagonal `steepness`. Returns the last sweep's squared movement, and stops at `target`.
    """
    order, wanted, moved = np.arange(len(radii)), np.empty(len(x)), 0.0
    for _ in range(sweeps):
        seed, moved = _shuffle(order, seed), 0.0
        for g in order:
            squares = 0.0
            for j in range(edges[g], edges[g + 1]):
                column, gradient = data[pointers[j] : pointers[j + 1]], 0.0
                if indices is not None:
                    rows = indices[pointers[j] : pointers[j + 1]]
                for i in range(len(column)):
                    gradient += column[i] * (outputs[i] if indices is None else outputs[rows[i]])
                pull = (steepness[j] - table[1, j]) * x[j] - table[0, j] - gradient
                wanted[j] = pull - min(max(pull, table[2, j]), table[3, j])
                squares += wanted[j] ** 2
            bend = 0.0 if squares > radii[g] ** 2 else np.inf
            if bend == 0 and radii[g] > 0:
                own = slice(edges[g], edges[g + 1])
                bend = radii[g] / _shrunk_length(wanted[own], steepness[own], radii[g])
            for j in range(edges[g], edges[g + 1]):
                best = wanted[j] / (steepness[j] + bend) + 0.0  # never a negative zero
                step, x[j] = best - x[j], best
                if step != 0:
                    moved += steepness[j] * step * step
                    column = data[pointers[j] : pointers[j + 1]]
                    if indices is not None:
                        rows = indices[pointers[j] : pointers[j + 1]]
                    for i in range(len(column)):
                        if indices is None:
                            outputs[i] += step * column[i]
                        else:
                            outputs[rows[i]] += step * column[i]
        if moved <= target:
            break
    return moved


# Sequential minimal optimisation, for a QP whose equalities hold disjoint groups of multipliers.
#
# Pairs are chosen within a group by the second-order rule of Fan, Chen and Lin (2005), as in
# libsvm. The steps are measured in u = Ea, entry by entry, so that each equality fixes a sum of u.


def smo(qp: DenseQP, groups: np.ndarray, start: Answer, sweeps: int) -> Answer:
    """The groups take turns. It stops early if the largest violation has halved `sweeps` times.

    The start must meet the equalities. A multiplier that is in no group stays where it is.
    """
    a, E = start.a.copy(), np.where(groups.any(axis=0), np.sum(qp.E.T * groups, axis=0), 1.0)
    box = qp.box
    slope = (qp.f - qp.Q @ a - box[2] * a) / E
    diagonal = (qp.Q.diagonal() + box[2]) / E**2

    def turns(steps: int, target: float) -> np.ndarray:
        arrays = qp.Q, box, E, diagonal, a, slope
        return np.transpose([_steps(*arrays, group, steps, target) for group in groups])

    highest, lowest = turns(0, 0.0)
    target = max(0.5**sweeps * np.max(highest - lowest), 1e-9 * max_norm(qp.f / E))
    for _ in range(sweeps):
        highest, lowest = turns(1 + len(a) // 4, target)
        if max(highest - lowest) <= target:
            break
    middle = -(highest + lowest) / 2
    return Answer(a, np.where(np.isfinite(middle), middle, np.clip(start.nu, -lowest, -highest)))


@_compiled_in_order
def _key(value: float, index: int) -> np.int64:
    """An integer that sorts as `value` does, with `index` in its last bits.

    The compiler vectorises a maximum of integers, but not a search for the largest float.
    """
    bits = np.float64(value).view(np.int64)
    return ((bits if bits >= 0 else ~bits ^ SMALLEST_KEY) & ~INDEX_BITS) | index


@_compiled_in_order
def limit(box: np.ndarray, i: int, a: float, direction: float) -> float:
    """How far multiplier i can go in this direction: to its bound, or to the kink of |a|."""
    bound = box[1, i] if direction > 0 else box[0, i]
    return 0.0 if box[3, i] > 0 and a * bound < 0 else bound


@_compiled_in_order
def cost(box: np.ndarray, i: int, a: float, change: float) -> float:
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
    group: np.ndarray,
    steps: int,
    target: float,
) -> tuple[float, float]:
    """Returns the highest slope of a u that can rise, and the lowest of one that can fall."""
    size = len(a)
    inverse, rise, fall = 1 / E, np.full(size, np.inf), np.full(size, np.inf)
    for k in range(size):
        if group[k]:
            rise[k], fall[k] = cost(box, k, a[k], inverse[k]), cost(box, k, a[k], -inverse[k])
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
        end_i, end_j = limit(box, i, a[i], E[i]), limit(box, j, a[j], -E[j])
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
            rise[k], fall[k] = cost(box, k, new, inverse[k]), cost(box, k, new, -inverse[k])
