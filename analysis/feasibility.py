"""How far a point breaks the user's constraints, in units that matter to the model.

An absolute tolerance is not enough. Beside a column of size 1e6, a weight of -1e-7 is no small
violation of w >= 0. So a violation is also compared with what the constraint changes by when the
unknowns move enough to change the outputs by 1.
"""

from collections.abc import Callable
from functools import cache, partial

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import Equality, Inequality
from ..geometry.kernels import dense
from ..geometry.spaces import KernelSpace
from .constraints import has_entries
from .evaluation import Evaluation
from .structure import Structure
from .unknowns import Unknown

STEP, DRAWS = 1e-3, 3


def violation(at: Evaluation) -> float:
    """The largest violation / min(max(1, size of the sides), change per unit of output)."""
    if not at.structure.constraints:
        return 0.0
    nearby = cache(partial(_nearby, at))
    with np.errstate(all="ignore"):
        found = [_violation(c, at, nearby) for c in at.structure.constraints if has_entries(c)]
    return np.inf if np.isnan(found).any() else max(found, default=0.0)


def column_sizes(unknown: Unknown, structure: Structure) -> np.ndarray:
    """The largest coefficient of each entry in any term, and at least 1."""
    sizes = np.ones(unknown.size)
    parts = [part for t in structure.arguments() if t.size for part in t.parts_in(unknown)]
    matrices = [part.coefficient() for part in parts if part.rows is None]
    if unknown.space is not None and len(matrices) < len(parts):
        matrices.append(unknown.space.plain.matrix)
    for matrix in matrices:
        sizes = np.maximum(sizes, dense(abs(matrix).max(axis=0)).ravel())
    return sizes


def _violation(
    constraint: cp.Constraint, at: Evaluation, nearby: Callable[[], list[Evaluation]]
) -> float:
    sides = at.sides(constraint)
    elementwise = isinstance(constraint, Inequality | Equality)
    if elementwise:
        amount = sides[0] - sides[1]
        amount = np.maximum(amount, 0) if isinstance(constraint, Inequality) else abs(amount)
        scale = np.maximum(1, np.minimum(*map(abs, sides)))
    else:
        amount = np.max(constraint.copy([cp.Constant(side) for side in sides]).violation())
        scale = max(1.0, *(np.max(abs(side)) for side in sides))
    if np.any(amount > 0) and not holds_eliminated_slack(constraint, at.structure):
        change = 0.0
        for moved in nearby():
            steps = [np.nan_to_num(a - b) for a, b in zip(moved.sides(constraint), sides)]
            found = abs(steps[0] - steps[1]) if elementwise else max(abs(s).max() for s in steps)
            change = np.maximum(change, found / STEP)
        scale = np.minimum(scale, change)
    return float(np.max(np.where(amount == 0, 0, amount / scale)))


def holds_eliminated_slack(constraint: cp.Constraint, structure: Structure) -> bool:
    """Such a slack was set so that its constraints hold, up to rounding."""
    slacks = {id(slack.variable) for slack, _ in structure.slacks}
    return not slacks.isdisjoint(map(id, constraint.variables()))


def _nearby(at: Evaluation) -> list[Evaluation]:
    """A few points at random, whose outputs differ from those of `at` by about STEP."""
    structure, point, rng = at.structure, at.point, np.random.default_rng(0)
    moves: list[dict[Unknown, np.ndarray]] = [{} for _ in range(DRAWS)]
    for unknown in (x for x in structure.unknowns if x in point.values):
        space = point.spaces.get(unknown)
        sizes = 1 if isinstance(space, KernelSpace) else column_sizes(unknown, structure)
        for move in moves:
            step = rng.choice([-1, 1], unknown.size) * rng.uniform(0.5, 1.5, unknown.size) / sizes
            if isinstance(space, KernelSpace):
                step /= np.abs(space.outputs(step)).max() or 1
            move[unknown] = point.values[unknown] + STEP * step
    return [Evaluation(structure, point.replaced(move)) for move in moves]
