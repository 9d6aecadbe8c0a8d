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
from .curvature import bfgs_update, hessian
from .fixed import FixedWeights, PlanesOptimum, Routes
from .steps import WeightIterate, WeightProblem

MOST_STEPS, MOST_IDLE = 300, 12
ENTERING = 20  # kernels that are off and may be switched on in one step
FIRST_DAMPING, LEAST_DAMPING = 0.03, 1e-8
ROUNDING = 1e-9  # of the objective


@dataclass(frozen=True)
class KernelWeightsRoute:
    """`routes` lists those for the problem at fixed weights."""

    routes: Routes

    name = "kernel weights"

    def refusal(self, problem: ConvexProblem) -> str | None:
        form = kernel_learning(problem.structure)
        if form is None or not form.is_invariant:
            return "takes kernel weights that meet the planes only in |w|^2 / mu"
        return None

    def attempts(self, problem: ConvexProblem) -> Iterator[Attempt]:
        form = kernel_learning(problem.structure)
        assert form is not None
        descent = _iterates(form, FixedWeights(form, problem, self.routes))
        history, target, last = list[float](), problem.settings.tol / 2, None
        for step, at, bounding, gap in descent:
            history.append(at.value + step.cost)
            problem.settings.report(gap)
            last = step, at, bounding, tuple(history)
            if gap <= target:
                yield _attempt(problem.structure, form, *last)
                target, last = gap / 3, None
        if last is not None:
            yield _attempt(problem.structure, form, *last)


def _iterates(
    form: KernelLearning, planes: FixedWeights
) -> Iterator[tuple[WeightIterate, PlanesOptimum, WeightIterate, float]]:
    """The weights, the planes, the step whose multipliers give the bound, and the gap."""
    weights, ones = WeightProblem(form), np.ones(len(form.weights))
    step = weights.minimise(-1e3 * ones, np.diag(1e3 * ones), 1e3)  # the nearest to ones
    at = planes.solve(step.mu) if step else None
    if step is None or at is None:
        return
    H, before, best, idle, damping = None, at, np.inf, 0, FIRST_DAMPING
    for _ in range(MOST_STEPS):
        value, scale = at.value + step.cost, abs(at.value) + abs(step.cost) or 1.0
        tangent = weights.minimise(-at.slopes, None, scale)
        gap = _gap(step, at, tangent) / (abs(value) or 1.0)
        yield step, at, tangent or step, gap

        exact = hessian(form, at)
        if exact is not None and np.isfinite(exact).all():
            H = exact
        elif H is None:
            H = np.diag(at.slopes / np.maximum(at.mu, at.mu.mean() or 1.0))
        else:
            H = bfgs_update(H, at.mu - before.mu, before.slopes - at.slopes)

        # Levenberg and Marquardt's method: damp the step more until the objective falls.
        total = at.mu.sum() or 1.0
        typical = at.slopes @ at.mu / total or at.slopes.max() or 1.0
        metric = np.abs(H.diagonal()) + np.maximum(at.slopes, typical) / total
        movable = _movable(at, tangent)  # any other kernel gets no gain, so its weight stays zero
        slopes, model = at.slopes * movable, H * np.outer(movable, movable)
        for _ in range(MOST_IDLE):
            damped = model + np.diag(damping * metric)
            new = weights.minimise(-slopes - damped @ at.mu, damped, scale)
            solved = planes.solve(new.mu) if new else None
            if new and solved and solved.value + new.cost <= value + ROUNDING * scale:
                break
            damping = max(8 * damping, 1e-3)
        else:
            return
        move, gain = new.mu - at.mu, value - solved.value - new.cost
        predicted = step.cost - new.cost + slopes @ move - move @ model @ move / 2
        if gain > 0.5 * predicted - ROUNDING * scale:
            damping = max(damping / 5, LEAST_DAMPING)
        elif gain < 0.2 * predicted:
            damping *= 3

        before, step, at = at, new, solved
        improved = gap < 0.9 * best or gain > ROUNDING * scale
        best, idle = min(best, gap), 0 if improved else idle + 1
        if idle == MOST_IDLE:
            return


def _gap(step: WeightIterate, at: PlanesOptimum, tangent: WeightIterate | None) -> float:
    """How far the minimum of the tangent lies below the objective."""
    if tangent is not None:
        return float(step.cost - tangent.cost + at.slopes @ (tangent.mu - at.mu))
    # The tangent is unbounded below, as under a penalty on the sum of the weights.
    excess = at.slopes + step.prices
    return float(max(excess.max(), 0) * at.mu.sum() + np.abs(excess) @ at.mu)


def _movable(at: PlanesOptimum, tangent: WeightIterate | None) -> np.ndarray:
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
    step: WeightIterate,
    at: PlanesOptimum,
    bounding: WeightIterate,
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
