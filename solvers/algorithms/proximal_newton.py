"""A proximal Newton method for a penalty plus losses of t = f + Tx, with exact zeros in x.

A loss with kinks, or a constraint, is smoothed by the method of multipliers: each round subtracts
curvature (a - anchor)^2 / 2 inside its maximum over a, and then moves the anchor to the new a.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from ...geometry.kernels import Matrix
from .lasso import lasso
from .newton import SmoothLoss
from .penalty import Penalty
from .qp import QP, Answer, Report, best_multipliers, conjugate, duality_gap, is_free

STEPS, ROUNDS = 400, 40  # Newton steps in all, and moves of the anchor
FEWEST_ADDED = 50  # groups that may leave zero in one step
DENSE_ABOVE = 0.2  # the share of non-zeros
LEAST_DAMPING, LEAST_CURVATURE = 1e-12, 1e-6  # as shares of their natural sizes

Pair = tuple[np.ndarray, np.ndarray]  # the multipliers a of the losses, and the point x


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
    newton = _Newton(problem)
    finest = min(1e-3 * tol, 1e-9)  # so that the multipliers are feasible whatever `tol` is
    if not problem.kinked.any():
        for target in (finest, finest / 1000):
            newton.minimise(target, report)
            yield newton.a, newton.x
        return
    losses = QP(None, problem.f, np.zeros((len(problem.f), 0)), np.zeros(0))
    gap, target, least = 1.0, tol / 10, LEAST_CURVATURE * newton.curvature
    for _ in range(ROUNDS):
        accuracy = finest if gap < 10 * tol else min(gap, 1.0) / 20
        error, before = newton.minimise(accuracy, lambda _: None), gap
        answer = Answer(newton.box_multipliers(newton.t), np.zeros(0))
        gap = abs(duality_gap(losses, problem.box, answer, newton.t, newton.value)[0])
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
        entries = T.data * np.sqrt(second)[T.indices]
        B = sparse.csc_array((entries, T.indices.copy(), T.indptr.copy()), T.shape)
        B.eliminate_zeros()
        return B
    rows = np.flatnonzero(second) if second.any() else np.zeros(1, dtype=int)
    return (T.toarray() if sparse.issparse(T) else T)[rows] * np.sqrt(second[rows])[:, None]
