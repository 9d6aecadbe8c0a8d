"""How each weight of a regression must change when the targets are multiplied by a number.

A tube's width has the unit of y. So has the C of a hinge-like loss, but not that of a squared one.
This is read from the values of the primal, and not from names. If the problem stays the same when
y and the variables are multiplied by s and weight k by s^p_k, then its objective F is multiplied
by some s^q. At s = 1 that gives Euler's equation, which is linear in p and q:

    dF/ds + sum_k p_k weight_k dF/dweight_k = q F

It holds at every point, and for each constraint with a q of its own. A variable of the primal's own
need not have the unit of y: a kernel's weight mu has none. So each gets a further power, like a
weight.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...analysis.evaluation import Evaluation
from ...analysis.structure import Structure
from ...analysis.unknowns import Role, Unknown
from ...geometry.kernels import dense
from ..fitting.plan import Plan

STEP = 1e-6  # of the finite differences
EXACT = 1e-4  # the largest residual of an equation that holds
# The columns of the q are shrunk, so that where there is a choice, the solution has q = 2.
SHRINK = 1e-2


def spread(targets: np.ndarray) -> float:
    """The standard deviation of the known targets, or 1 if they are all equal."""
    return float(np.nanstd(targets)) if np.nanmax(targets) > np.nanmin(targets) else 1.0


def weight_factors(plan: Plan, typical: Mapping[str, float]) -> dict[str, float]:
    """The factor that converts each weight from standardised targets to the real ones.

    `typical` holds a value of each weight that suits standardised targets.
    """
    targets = plan.data.labels.targets
    if targets is None or not typical:
        return dict.fromkeys(typical, 1.0)
    size = spread(targets)
    standard = (targets - np.nanmean(targets)) / size
    powers, exact = _powers(plan, typical, standard, 1.0)
    if not exact:
        # The primal holds a constant in the unit of y, such as a fixed threshold. Take the nearest
        # whole powers at the real size of the targets.
        moved = {name: typical[name] * size ** round(p) for name, p in zip(typical, powers)}
        powers = _powers(plan, moved, standard, size)[0].round().clip(-2, 2)
    return {name: float(size**power) for name, power in zip(typical, powers)}


def _powers(
    plan: Plan, weights: Mapping[str, float], standard: np.ndarray, size: float
) -> tuple[np.ndarray, bool]:
    """The least-squares solution p of Euler's equation, and whether it is exact."""

    def structures(scale: float, changed: Mapping[str, float]) -> list[Structure]:
        formulation = copy.copy(plan.formulation).set_params(**{**weights, **changed})
        data = replace(plan.data, labels=replace(plan.data.labels, targets=scale * standard))
        primals = replace(plan, formulation=formulation, data=data).first_primals
        return [each.structure for each in primals]

    def slope(moved: list[Structure], scale: float, shrunk: Unknown | None = None) -> np.ndarray:
        return (base - _values(moved, scale, n_points, shrunk)).ravel() / STEP

    def weight_slope(name: str) -> np.ndarray:
        try:
            return slope(structures(size, {name: weights[name] * (1 - STEP)}), size)
        except (TypeError, ValueError, IndexError):  # a count, which takes no fraction
            return np.zeros(base.size)

    given, smaller = structures(size, {}), size * (1 - STEP)
    own = [x for structure in given for x in structure.unknowns if x.role is Role.OTHER]
    n_points = 8 + 2 * (len(weights) + len(own))
    base = _values(given, size, n_points)
    with np.errstate(all="ignore"):
        growth = slope(structures(smaller, {}), smaller)
        slopes = [*map(weight_slope, weights), *(slope(given, size, x) for x in own)]
        degrees = np.vstack([np.diag(row) for row in base])
        matrix = np.column_stack([*slopes, -SHRINK * degrees])
        sizes = np.abs(base.ravel()) + np.abs(growth)
        matrix, right = matrix / sizes[:, None], (2 * base.ravel() - growth) / sizes
    usable = np.isfinite(matrix).all(axis=1) & np.isfinite(right)
    matrix, right = matrix[usable], right[usable]
    solution = np.linalg.lstsq(matrix, right, rcond=1e-6)[0]
    exact = np.abs(matrix @ solution - right).max(initial=0) < EXACT
    return solution[: len(weights)].round(2), bool(exact)


def _values(
    structures: list[Structure], scale: float, n_points: int, shrunk: Unknown | None = None
) -> np.ndarray:
    """A row for each seeded point: the objectives, and each constraint's sum of squared sides.

    The unknown `shrunk` is smaller by one step.
    """
    rng = np.random.default_rng(0)

    def drawn(x: Unknown) -> np.ndarray:
        size = scale * 10 ** rng.uniform(-1.5, 0.5) * (1 - STEP * (x is shrunk))
        entries = size * rng.normal(size=x.size) / np.sqrt(x.size)
        return np.abs(entries) if x.role is Role.OTHER else entries  # such as a divisor mu

    def row(structure: Structure) -> list[float]:
        at = Evaluation(structure, structure.point({x: drawn(x) for x in structure.unknowns}))
        sides = [
            sum(np.sum(dense(at.value(side)) ** 2) for side in constraint.args)
            for constraint in structure.constraints
        ]
        return [at.objective(), *sides]

    return np.array([np.hstack([row(each) for each in structures]) for _ in range(n_points)])
