"""A proximal Newton method, which gives exact zeros in x:

    minimise  penalty(x) + losses(f + Tx),   with L1, group and ridge penalties

A loss with kinks, or a constraint, is smoothed by the method of multipliers: each round subtracts
curvature (a - anchor)^2 / 2 inside its maximum over a, and then moves the anchor to the new a.
Each Newton step is a lasso problem on a working set of columns.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ...geometry.kernels import Matrix, dense
from .factored import as_csr
from .newton import SmoothLoss
from .qp import QP, Answer, Report, best_multipliers, conjugate, duality_gap, ignore, is_free

STEPS, ROUNDS = 400, 40  # Newton steps in all, and moves of the anchor
FEWEST_ADDED = 50  # groups that may leave zero in one step
DENSE_ABOVE = 0.2  # the share of non-zeros
LEAST_DAMPING, LEAST_CURVATURE = 1e-12, 1e-6  # as shares of their natural sizes

Pair = tuple[np.ndarray, np.ndarray]  # the multipliers a of the losses, and the point x

LASSO_ROUNDS = 8
FEWEST_SWEEPS, MOST_SWEEPS = 10, 300  # in one round
LARGEST_SOLVE = 3000  # entries
MOST_ZEROED = 300  # entries, in one direct solve
JITTER = 1e-12  # the share of its diagonal that is added to a matrix before it is factorised


class Penalty(NamedTuple):
    """slope'x + ridge'x^2 / 2 + sum(max(low x, high x)) + the sum of radius |x_g| over the groups.

    Here low <= 0 <= high. They are -c and c for c |x|, and an infinite one forbids a sign. Each
    entry is in one group, which may be the entry alone with a radius of zero. `groups` numbers
    them, and `radii` has one entry for each number.
    """

    slope: np.ndarray
    ridge: np.ndarray
    low: np.ndarray
    high: np.ndarray
    groups: np.ndarray
    radii: np.ndarray

    def on(self, entries: np.ndarray) -> "Penalty":
        """The penalty of these entries, when all others are zero."""
        used, groups = np.unique(self.groups[entries], return_inverse=True)
        slope, ridge, low, high = (each[entries] for each in self[:4])
        return Penalty(slope, ridge, low, high, groups, self.radii[used])

    def lengths(self, x: np.ndarray) -> np.ndarray:
        """The length of each group."""
        return np.sqrt(np.bincount(self.groups, x * x, len(self.radii)))

    def sides(self, x: np.ndarray) -> np.ndarray:
        """The slope of max(low x, high x) where x is not zero, and zero elsewhere."""
        return np.where(x > 0, self.high, np.where(x < 0, self.low, 0))

    def value(self, x: np.ndarray) -> float:
        slopes = self.slope + self.ridge * x / 2 + self.sides(x)
        return float(slopes @ x + self.radii @ self.lengths(x))

    def residual(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The shortest subgradient at x of the penalty plus a function with this gradient."""
        total = gradient + self.slope + self.ridge * x + self.sides(x)
        total += np.where(x == 0, np.clip(-total, self.low, self.high), 0)
        if not self.radii.any():
            return total
        lengths = self.lengths(x)
        pull = self.radii / np.where(lengths > 0, lengths, np.inf)
        cancelled = np.minimum(self.radii / np.maximum(self.lengths(total), 1e-100), 1)
        kept = np.where(lengths > 0, 1, 1 - cancelled)
        return kept[self.groups] * total + pull[self.groups] * x

    @property
    def thresholds(self) -> np.ndarray:
        """How large a gradient of either sign the penalty can cancel at each entry of x = 0."""
        return np.minimum(-self.low, self.high) + self.radii[self.groups]


class Penalised(NamedTuple):
    """minimise  constant + penalty(x) + losses(f + Tx).  T is dense or in CSC format.

    The `box` holds the piecewise losses, as in `qp.py`. It is zero on the span of a `smooth` loss.
    """

    T: Matrix
    f: np.ndarray
    box: np.ndarray
    smooth: Sequence[tuple[slice, SmoothLoss]]
    penalty: Penalty
    constant: float

    @property
    def kinked(self) -> np.ndarray:
        """Marks the box's losses that are not smooth."""
        low, high, curvature, _ = self.box
        return (curvature == 0) & (low < high)


def proximal_newton(problem: Penalised, tol: float, report: Report) -> Iterator[Pair]:
    """Yields ever better pairs within `tol`. The last may miss `tol`.

    In a dense T, the columns that have no penalty, such as the bias, are first projected out of
    the others. That centres the features.
    """
    T, penalty = problem.T, problem.penalty
    free = (penalty.ridge == 0) & (penalty.low == penalty.high) & (penalty.thresholds == 0)
    if sparse.issparse(T) or not free.any():
        yield from _answers(problem, tol, report)
        return
    means = np.linalg.lstsq(T[:, free], T)[0] * ~free
    penalty = penalty._replace(slope=penalty.slope - penalty.slope[free] @ means)
    centred = problem._replace(T=T - T[:, free] @ means, penalty=penalty)
    for a, z in _answers(centred, tol, report):
        x = z.copy()
        x[free] -= means @ x
        yield a, x


def _answers(problem: Penalised, tol: float, report: Report) -> Iterator[Pair]:
    """The rounds of the method of multipliers. A smooth problem needs none."""
    newton = _Newton(problem)
    finest = min(1e-3 * tol, 1e-9)  # so that the multipliers are feasible whatever `tol` is
    if not problem.kinked.any():
        for target in (finest, finest / 1000):
            newton.minimise(target, report)
            yield newton.a, newton.x
        return
    losses = QP(None, problem.f, np.zeros((len(problem.f), 0)), np.zeros(0), problem.box)
    gap, target, least = 1.0, tol / 10, LEAST_CURVATURE * newton.curvature
    for _ in range(ROUNDS):
        accuracy = finest if gap < 10 * tol else min(gap, 1.0) / 20
        error, before = newton.minimise(accuracy, ignore), gap
        answer = Answer(newton.box_multipliers(newton.t))
        gap = abs(duality_gap(losses, answer, newton.t, newton.value)[0])
        report(gap + error)
        if gap + error <= target:
            yield newton.a, newton.x
            target = (gap + error) / 10
        if newton.steps >= STEPS or target < 1e-14 or not np.isfinite(gap + error):
            break
        newton.anchor = answer.a
        if gap > before / 10:
            newton.curvature = np.maximum(newton.curvature / 4, least)
    yield newton.a, newton.x


class _Newton:
    """The iterate x with its arguments t, multipliers a and smoothed `value`."""

    def __init__(self, problem: Penalised) -> None:
        self.problem, self.steps, self.damping = problem, 0, 1e-3
        self.x, self.t = np.zeros(problem.T.shape[1]), problem.f
        self.a, self.value = np.zeros(len(problem.f)), np.inf
        self.squares = row_norms(problem.T.T, squared=True)
        self.anchor = np.zeros(len(problem.f))
        # At first each kink is rounded over about one unit of its argument.
        widths, kinked = problem.box[1] - problem.box[0], problem.kinked
        finite = kinked & np.isfinite(widths)
        widths = np.where(finite, widths, widths[finite].mean() if finite.any() else 1.0)
        self.curvature = kinked / widths

    def minimise(self, target: float, report: Report) -> float:
        """Take steps until the estimate of the relative gap is within `target`, and return it."""
        T, penalty, idle = self.problem.T, self.problem.penalty, 0
        while True:
            before = self.value
            self.value, self.a = self._value(self.x, self.t), self._multipliers(self.t)
            gradient = self.a @ T
            residual = penalty.residual(self.x, gradient)
            error = self._error(residual)
            report(error)
            idle = idle + 1 if abs(before - self.value) <= 1e-14 * abs(self.value) else 0
            if not error > target or self.steps >= STEPS or idle > 4:
                return error
            self._step(gradient, residual, float(np.clip(np.sqrt(error), 1e-3, 0.1)))

    def box_multipliers(self, t: np.ndarray) -> np.ndarray:
        """Those of the piecewise losses, after the smoothing."""
        smoothed = self.problem.box.copy()
        smoothed[2] += self.curvature
        return best_multipliers(smoothed, t + self.curvature * self.anchor)

    def _multipliers(self, t: np.ndarray) -> np.ndarray:
        a = self.box_multipliers(t)
        for span, loss in self.problem.smooth:
            a[span] = loss.gradient([t[span]])[0]
        return a

    def _value(self, x: np.ndarray, t: np.ndarray) -> float:
        problem, a = self.problem, self.box_multipliers(t)
        boxes = a @ t - conjugate(problem.box, a) - self.curvature @ (a - self.anchor) ** 2 / 2
        smooth = sum(loss.value(t[span]) for span, loss in problem.smooth)
        return float(problem.constant + problem.penalty.value(x) + boxes + smooth)

    def _second(self) -> np.ndarray:
        """The second derivative of each smoothed loss."""
        box = self.problem.box
        second = is_free(box, self.a) / np.maximum(box[2] + self.curvature, 1e-200)
        for span, loss in self.problem.smooth:
            second[span] = loss.second(self.t[span])
        return second

    def _error(self, residual: np.ndarray) -> float:
        """A ridge makes the gap quadratic in the residual. Without one, it is linear."""
        penalty = self.problem.penalty
        ridged, thresholds = penalty.ridge > 0, penalty.thresholds
        gap = residual[ridged] ** 2 @ (0.5 / penalty.ridge[ridged]) / max(abs(self.value), 1e-300)
        natural = np.sqrt(self.squares * (self.a @ self.a) / len(self.a)) + np.abs(penalty.slope)
        sizes = np.maximum(np.where(thresholds > 0, thresholds, natural), 1e-300)
        return float(gap + np.max(np.abs(residual) / sizes, where=~ridged, initial=0))

    def _working_set(self, residual: np.ndarray) -> np.ndarray:
        """The entries of the non-zero groups, and of those that gain most by leaving zero."""
        penalty = self.problem.penalty
        chosen = penalty.lengths(self.x) > 0
        gains = penalty.lengths(residual / np.sqrt(self.squares + penalty.ridge + 1e-200))
        waiting = np.flatnonzero(~chosen & (gains > 0))
        chosen[waiting[np.argsort(-gains[waiting])[: max(FEWEST_ADDED, chosen.sum())]]] = True
        entries = np.flatnonzero(chosen[penalty.groups])
        return entries[np.argsort(penalty.groups[entries], kind="stable")]

    def _step(self, gradient: np.ndarray, residual: np.ndarray, accuracy: float) -> None:
        """One damped proximal Newton step, with a backtracking line search."""
        self.steps += 1
        entries, second = self._working_set(residual), self._second()
        T, x = self.problem.T[:, entries], self.x[entries]
        penalty = self.problem.penalty.on(entries)
        # Damping keeps the step finite along directions in which the losses have no curvature.
        damping = self.damping * (second.mean() or 1.0) * self.squares[entries] + 1e-100
        slope = penalty.slope + gradient[entries] - damping * x
        model = penalty._replace(slope=slope, ridge=penalty.ridge + damping)
        step = lasso(_weighted(T, second), model, x, accuracy) - x
        descent = gradient[entries] @ step + penalty.value(x + step) - penalty.value(x)
        change, length, moved = T @ step, 1.0, self.x.copy()
        # Near the optimum the decrease is lost in rounding, and the full step is right.
        allowed = self.value + 1e-14 * abs(self.value)
        while length > 1e-12:
            moved[entries], t = x + length * step, self.t + length * change
            if self._value(moved, t) <= allowed + 0.1 * length * min(descent, 0):
                self.x, self.t = moved, t
                break
            length /= 2
        self.damping = max(self.damping * (0.1 if length == 1 else 2 / length), LEAST_DAMPING)


def _weighted(T: Matrix, second: np.ndarray) -> Matrix:
    """A B with B'B = T' diag(second) T."""
    if sparse.issparse(T) and T.nnz < DENSE_ABOVE * T.shape[0] * T.shape[1]:
        B = T.copy()
        B.data *= np.sqrt(second)[B.indices]
        B.eliminate_zeros()
        return B
    rows = np.flatnonzero(second) if second.any() else np.zeros(1, dtype=int)
    return dense(T)[rows] * np.sqrt(second[rows])[:, None]


# The subproblem of one step: minimise |B(x - start)|^2 / 2 plus a penalty.
#
# Coordinate descent finds which entries are zero. It is slow on correlated columns, so it
# alternates with a direct solve on the other entries.


def lasso(B: Matrix, penalty: Penalty, start: np.ndarray, accuracy: float) -> np.ndarray:
    """Stops when a sweep moves x by `accuracy` times as much as the first one did.

    B is dense or in CSC format. The ridge is positive, and each group's entries are adjacent.
    """
    from .sweeps import sweep_columns

    if not sparse.issparse(B) and B.shape[0] > 2 * B.shape[1]:
        B = _cholesky(B.T @ B)  # the same objective, with fewer rows
    columns, x, outputs = as_csr(B.T), start.copy(), np.zeros(B.shape[0])
    edges = np.flatnonzero(np.diff(penalty.groups, prepend=-1, append=-1))
    sizes = np.diff(edges)  # a group's Hessian is at most its size times its diagonal
    steepness = np.repeat(sizes, sizes) * row_norms(B.T, squared=True) + penalty.ridge
    numbers = *columns, np.array(penalty[:4]), edges, penalty.radii, steepness, x, outputs
    target = accuracy**2 * sweep_columns(*numbers, 1, 0.0, 1)
    for seed in range(2, 2 + LASSO_ROUNDS):
        # Spend about as long on the sweeps as a direct solve takes.
        size = np.count_nonzero(x)
        affordable = (size**3 / 100 + 5 * size**2 + 1e5) / (len(columns[0]) + 10 * len(x))
        sweeps = int(np.clip(affordable, FEWEST_SWEEPS, MOST_SWEEPS))
        if sweep_columns(*numbers, sweeps, target, seed) <= target:
            break
        support = np.flatnonzero(x)
        if 0 < len(support) <= LARGEST_SOLVE:
            x[support] = _improved(B[:, support], penalty.on(support), x[support], outputs)
            outputs[:] = B @ (x - start)
    return x


def _cholesky(H: np.ndarray) -> np.ndarray:
    """The upper factor. H is overwritten."""
    H[np.diag_indices_from(H)] += JITTER * H.diagonal() + 1e-200
    return linalg.cholesky(H, check_finite=False)


def _improved(B: Matrix, penalty: Penalty, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A Newton step from an x without zeros, at which the objective is smooth."""
    H, gradient = safe_sparse_dot(B.T, B, dense_output=True), outputs @ B
    lengths = penalty.lengths(x)[penalty.groups]
    bend, unit = penalty.radii[penalty.groups] / lengths, x / lengths
    H[np.diag_indices_from(H)] += penalty.ridge + bend
    if bend.any():
        H -= np.equal.outer(penalty.groups, penalty.groups) * np.outer(bend * unit, unit)
    factor = _cholesky(H), False
    goal = x - linalg.cho_solve(factor, penalty.residual(x, gradient), check_finite=False)
    step = _up_to_kinks(factor, penalty, x, goal) - x
    before = penalty.value(x)
    for _ in range(20):
        change = B @ step
        rise = penalty.value(x + step) - before + change @ (outputs + change / 2)
        if rise <= 1e-14 * abs(before):
            return x + step
        step /= 2
    return x


def _up_to_kinks(
    factor: tuple[np.ndarray, bool], penalty: Penalty, x: np.ndarray, goal: np.ndarray
) -> np.ndarray:
    """Walk from x to the `goal`, which minimises a quadratic with this Cholesky factor.

    An entry or a group that reaches its kink at zero stays there, and the goal is updated.
    """
    start, groups, count = x, penalty.groups, 0
    kinked, grouped = penalty.low < penalty.high, penalty.radii[groups] > 0
    zeroed, updates = np.zeros(len(x), dtype=bool), np.empty((MOST_ZEROED, len(x)))

    def share_to_zero(here: np.ndarray, there: np.ndarray, counts: np.ndarray) -> np.ndarray:
        crosses = counts & ~zeroed & (there < 0)
        return np.divide(here, here - there, out=np.ones(len(here)), where=crosses)

    while True:
        single = share_to_zero(start * x, start * goal, kinked)
        here, there = (np.bincount(groups, start * each)[groups] for each in (x, goal))
        shares = np.minimum(single, share_to_zero(here, there, grouped))
        first = int(shares.argmin())
        if not shares[first] < 1:
            return np.where(zeroed, 0, goal)
        x = x + shares[first] * (goal - x)
        whole_group = shares[first] < single[first]
        for j in np.flatnonzero((groups == groups[first]) & ~zeroed) if whole_group else [first]:
            zeroed[j] = True
            column = linalg.cho_solve(factor, np.eye(1, len(x), int(j))[0], check_finite=False)
            column -= updates[:count, j] @ updates[:count]
            if count == MOST_ZEROED or not column[j] > 0:
                return np.where(zeroed, 0, x)
            goal = goal - goal[j] / column[j] * column
            updates[count], count = column / np.sqrt(column[j]), count + 1
