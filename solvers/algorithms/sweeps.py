"""Sweeps of coordinate methods, compiled by numba. Import this only where it is used.

Each call does a bounded amount of work, so Ctrl-C gets through between calls. The symbols are
those of `qp.py`.
"""

import numpy as np

from ...geometry.compiled import compiled

_compiled = compiled("reassoc", "contract")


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
    Y: np.ndarray,
    edges: np.ndarray,
    box: np.ndarray,
    t: np.ndarray,
    a: np.ndarray,
    z: np.ndarray,
    nu: np.ndarray,
    sweeps: int,
    passes: int,
    seed: int,
) -> None:
    """Sweep the training rows. Row r owns the multipliers from edges[r] to edges[r + 1].

    They get several `passes` before the row of each Gram matrix is read once. The arrays are those
    of `RowwiseHessian`, and t = f - Qa at the start. Y' times the change of a is added to z.

    Y may instead be the E of an augmented Lagrangian. Then z is the residual E'a - e, and `nu`,
    which is otherwise empty, takes a step after each sweep.
    """
    n, count = len(edges) - 1, len(gram_of)
    order, outputs, steps = np.arange(n), np.zeros((count, n)), np.zeros(count)
    for _ in range(sweeps):
        seed = _shuffle(order, seed)
        for r in order:
            steps[:] = 0
            for _pass in range(passes):
                moved = False
                for i in range(edges[r], edges[r + 1]):
                    argument, diagonal = t[i], 0.0
                    for k in range(count):
                        own = grams[gram_of[k], r, r]
                        argument -= weights[i, k] * (outputs[k, r] + own * steps[k])
                        diagonal += weights[i, k] * weights[i, k] * own
                    for j in range(len(z)):
                        argument -= Y[i, j] * z[j]
                        diagonal += Y[i, j] * Y[i, j]
                    for j in range(len(nu)):
                        argument += Y[i, j] * nu[j]
                    best = _best(box, i, a[i], argument, diagonal)
                    step, a[i] = best - a[i], best
                    moved |= step != 0
                    for k in range(count):
                        steps[k] += step * weights[i, k]
                    for j in range(len(z)):
                        z[j] += step * Y[i, j]
                if not moved:
                    break
            for k in range(count):
                if steps[k] != 0:
                    row, changed, step = grams[gram_of[k], r], outputs[k], steps[k]
                    for j in range(n):
                        changed[j] += step * row[j]
        for j in range(len(nu)):
            nu[j] -= z[j]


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
    """Proximal steps on one group at a time, for the problem of `lasso.py`.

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
