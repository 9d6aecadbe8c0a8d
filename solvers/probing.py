"""Points near the end of a non-convex fit, from which further rounds may go lower."""

from collections.abc import Callable, Iterator

import numpy as np

from ..analysis.evaluation import Evaluation
from ..analysis.unknowns import Role, Unknown
from ..errors import SolveError
from .majorisation import slopes

# A step's length is the most that it changes an output.
STEPS, TINY_STEP = (1e-1, 1e-2, 1e-3), 1e-5
RANDOM_DIRECTIONS = 2

Direction = dict[Unknown, np.ndarray]


def restarts(at: Evaluation, is_lower: Callable[[Evaluation], bool]) -> Iterator[Evaluation]:
    """Nearby points that are lower, and then perturbed restarts, to leave a kink.

    At a kink, or where a slope is zero, a tiny step changes the majoriser entirely. Solving that
    majoriser finds a descent even where constraints or other kinks block every direct step.
    """
    directions = _directions(at)
    for direction in [*directions, at.point.values]:
        moved = (_moved(at, direction, sign * step) for step in STEPS for sign in (-1, 1))
        yield from filter(is_lower, moved)
    if any(_slopes_jump(at, _moved(at, directions[-1], sign * TINY_STEP)) for sign in (-1, 1)):
        yield from perturbed(at, 1.0)
        yield from perturbed(at, TINY_STEP)


def perturbed(at: Evaluation, step: float) -> Iterator[Evaluation]:
    """The points at this distance along each of the directions, both ways."""
    for direction in _directions(at):
        yield _moved(at, direction, -step)
        yield _moved(at, direction, step)


def _directions(at: Evaluation) -> list[Direction]:
    """The biases alone, which move all outputs to one side, and then seeded random directions."""
    unknowns, rng = at.structure.unknowns, np.random.default_rng(0)
    directions = [{x: np.ones(x.size) for x in unknowns if x.role is Role.BIAS}]
    for _ in range(RANDOM_DIRECTIONS):
        direction = {x: rng.normal(size=x.size) for x in unknowns}
        for x, step in direction.items():
            change = at.point.spaces[x].outputs(step) if x.space else 10 * step
            step /= np.abs(change).max(initial=0) or 1
        directions.append(direction)
    return directions


def _moved(at: Evaluation, direction: Direction, step: float) -> Evaluation:
    changes = {x: at.point.values[x] + step * each for x, each in direction.items()}
    return Evaluation(at.structure, at.point.replaced(changes))


def _slopes_jump(at: Evaluation, near: Evaluation) -> bool:
    try:
        pairs = zip(slopes(at), slopes(near), strict=True)
    except SolveError:  # the step left a term's domain
        return False
    return any((abs(new - old) - abs(new) / 2).max() > 0 for old, new in pairs)
