"""Damped Newton steps in the kernel weights, each of which solves the planes at fixed weights.

The optimum J(mu) at fixed weights is convex, and its multipliers give its gradient. Minimising its
tangent over the weights gives the multipliers of their own terms, and so a bound on the whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....analysis.kernel_weights import KernelLearning, kernel_learning
from ....analysis.losses.perspective import Perspective
from ....analysis.structure import Structure
from ..base import Attempt, ConvexProblem
from .curvature import hessian, updated
from .fixed import FixedWeights, Routes, Solved
from .steps import Step, Steps

MOST_STEPS, MOST_IDLE = 300, 12
ENTERING = 20  # kernels that are off and may be switched on in one step
FIRST_DAMPING, LEAST_DAMPING = 0.03, 1e-8
ROUNDING = 1e-9  # of the objective


@dataclass(frozen=True)
class KernelWeights:
    """`routes` lists those for the problem at fixed weights."""

    routes: Routes

    name = "kernel weights"

    def refusal(self, instance: ConvexProblem) -> str | None:
        form = kernel_learning(instance.structure)
        if form is None or not form.is_invariant:
            return "takes kernel weights that meet the planes only in |w|^2 / mu"
        return None

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        form = kernel_learning(instance.structure)
        assert form is not None
        descent = _Descent(form, Steps(form), FixedWeights(form, instance, self.routes))
        history, target, last = list[float](), instance.settings.tol / 2, None
        for step, at, bounding, gap in descent.iterates():
            history.append(at.value + step.cost)
            instance.settings.report(gap)
            last = step, at, bounding, tuple(history)
            if gap <= target:
                yield _attempt(instance.structure, form, *last)
                target, last = gap / 3, None
        if last is not None:
            yield _attempt(instance.structure, form, *last)


@dataclass
class _Descent:
    form: KernelLearning
    steps: Steps
    planes: FixedWeights
    damping: float = FIRST_DAMPING

    def iterates(self) -> Iterator[tuple[Step, Solved, Step, float]]:
        """The weights, the planes, the step whose multipliers give the bound, and the gap."""
        ones = np.ones(len(self.form.weights))
        step = self.steps.minimise(-1e3 * ones, np.diag(1e3 * ones), 1e3)  # the nearest to ones
        if step is None or (at := self.planes.solve(step.mu)) is None:
            return
        H, before, best, idle = None, at, np.inf, 0
        for _ in range(MOST_STEPS):
            scale = abs(at.value) + abs(step.cost) or 1.0
            size = abs(at.value + step.cost) or 1.0
            if tangent := self.steps.minimise(-at.slopes, None, scale):
                gap = (step.cost - tangent.cost + at.slopes @ (tangent.mu - at.mu)) / size
            else:  # the tangent is unbounded below, as under a penalty on the sum of the weights
                excess = np.maximum(at.slopes + step.prices, 0)
                gap = (excess.max() * at.mu.sum() + abs(at.slopes + step.prices) @ at.mu) / size
            yield step, at, tangent or step, gap
            exact = hessian(self.form, at)
            if exact is not None and np.isfinite(exact).all():
                H = exact
            elif H is None:
                H = np.diag(at.slopes / np.maximum(at.mu, at.mu.mean() or 1.0))
            else:
                H = updated(H, at.mu - before.mu, before.slopes - at.slopes)
            before, value = at, at.value + step.cost
            if (found := self._descend(step, at, H, _movable(at, tangent), scale)) is None:
                return
            step, at = found
            improved = gap < 0.9 * best or at.value + step.cost < value - ROUNDING * scale
            best, idle = min(best, gap), 0 if improved else idle + 1
            if idle == MOST_IDLE:
                return

    def _descend(
        self, step: Step, at: Solved, H: np.ndarray, movable: np.ndarray, scale: float
    ) -> tuple[Step, Solved] | None:
        """Levenberg and Marquardt's method: damp the step more until the objective falls."""
        total = at.mu.sum() or 1.0
        typical = at.slopes @ at.mu / total or at.slopes.max() or 1.0
        metric = np.abs(H.diagonal()) + np.maximum(at.slopes, typical) / total
        # A kernel that may not enter gets a gain of zero, so its weight stays zero.
        slopes, H = at.slopes * movable, H * np.outer(movable, movable)
        for _ in range(MOST_IDLE):
            damped = H + np.diag(self.damping * metric)
            new = self.steps.minimise(-slopes - damped @ at.mu, damped, scale)
            if new is not None and (solved := self.planes.solve(new.mu)) is not None:
                move, saving = new.mu - at.mu, step.cost - new.cost
                predicted = saving + slopes @ move - move @ H @ move / 2
                actual = saving + at.value - solved.value
                if actual >= -ROUNDING * scale:
                    if actual > 0.5 * predicted - ROUNDING * scale:
                        self.damping = max(self.damping / 5, LEAST_DAMPING)
                    elif actual < 0.2 * predicted:
                        self.damping *= 3
                    return new, solved
            self.damping = max(8 * self.damping, 1e-3)
        return None


def _movable(at: Solved, tangent: Step | None) -> np.ndarray:
    """The kernels that are on, those that the tangent would use, and the steepest others."""
    if tangent is None:
        return np.ones(len(at.mu), dtype=bool)
    movable = (at.mu > 0) | (tangent.mu > 0)
    off = np.flatnonzero(~movable)
    movable[off[np.argsort(-at.slopes[off])[:ENTERING]]] = True
    return movable


def _attempt(
    structure: Structure,
    form: KernelLearning,
    step: Step,
    at: Solved,
    bounding: Step,
    history: tuple[float, ...],
) -> Attempt:
    given = dict(zip(map(id, form.planes.blocks), at.multipliers))
    given |= zip(map(id, form.of_weights.blocks), bounding.multipliers)
    # The multiplier of w cancels the part of its gradient that its ridge does not.
    shares = 2 * form.costs / (2 * form.costs + form.ridges * at.mu)
    z = [
        share * (np.array([length]) if w.space else -at.gradients[w])
        for w, share, length in zip(form.weighted, shares, at.lengths)
    ]
    for k, link in enumerate(form.links):
        if isinstance(link.loss, Perspective):
            given[id(link)] = [z[k], bounding.prices[k : k + 1]]
        else:
            given[id(link)] = [a / abs(x.parts[0].scale.value) for a, x in zip(z, link.arguments)]
    multipliers = [given[id(block)] for block in structure.blocks]
    # The bound takes the tangents of the weights' own squares where their multipliers were found.
    point = structure.point(at.values | step.values)
    reference = point.replaced({x: v for x, v in bounding.values.items() if x in point.values})
    return Attempt("fast", point, multipliers, reference, history)
