"""Move a solver's multipliers onto the feasible set, which it meets only to its tolerance."""

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from .known import INFINITY, ZERO
from .structure import Structure


def project(
    a: np.ndarray, low: np.ndarray, high: np.ndarray, E: np.ndarray, e: np.ndarray
) -> np.ndarray:
    """A point near `a` with low <= a <= high exactly, and E'a = e to rounding if it can be."""
    a = np.clip(a, low, high)
    for _ in range(8 if len(e) else 0):
        residual = e - a @ E
        if np.abs(residual).max() <= 2e-16 * max(np.abs(E).max(), 1) * np.abs(a).sum():
            break
        # Steps in proportion to the room on both sides leave multipliers at a bound where they are.
        room = np.minimum(np.minimum(a - low, high - a), np.abs(a).max() or 1.0)
        root = np.sqrt(room + 1e-9 * (room.max() or 1.0) * (low < high))
        step = np.linalg.lstsq(E.T * root, residual, rcond=1e-12)[0]
        a = np.clip(a + root * step, low, high)
    return a


def make_feasible(dual: Structure) -> None:
    """Project the variables of a solved dual onto its bounds and equalities.

    A variable that bounds a convex expression from above, as in |x| <= r, is then raised to it.
    """
    variables = dual.variables
    if not variables:
        return
    edges = np.cumsum([0] + [variable.size for variable in variables])
    span = {x.id: slice(start, stop) for x, start, stop in zip(variables, edges, edges[1:])}
    low, high = np.full(edges[-1], -np.inf), np.full(edges[-1], np.inf)
    equations, targets = [np.zeros((0, edges[-1]))], [np.zeros(0)]
    for block in dual.blocks:
        argument = block.argument
        if block.kind == "equality":
            equations.append(argument.columns(variables))
            targets.append(np.zeros(argument.size) - argument.offset.value)
        elif block.kind == "inequality" and len(argument.parts) == 1:
            scale, matrix, variable = argument.parts[0]
            if matrix is not None or not np.all(scale.value):
                continue
            lowest = -INFINITY if block.low is ZERO else -block.epsilon
            ends = [(end - argument.offset).value / scale.value for end in (lowest, block.epsilon)]
            where = span[variable.id]
            low[where] = np.maximum(low[where], np.minimum(*ends))
            high[where] = np.minimum(high[where], np.maximum(*ends))
    a = np.concatenate([np.ravel(x.value, order="F") for x in variables])
    a = project(a, low, high, np.vstack(equations).T, np.concatenate(targets))
    for variable in variables:
        variable.save_value(a[span[variable.id]].reshape(variable.shape, order="F"))
    for constraint in dual.unsupported:
        if isinstance(constraint, Inequality) and isinstance(constraint.args[1], cp.Variable):
            below, above = constraint.args
            if below.shape == above.shape:
                above.save_value(np.maximum(above.value, below.value))


def violation(constraints: list[cp.Constraint]) -> float:
    """The largest violation at the current values, relative to its sides where they exceed 1."""
    worst = 0.0
    for constraint in constraints:
        amount = float(np.max(constraint.violation(), initial=0))
        if amount > 0:
            sides = [float(np.max(abs(side.value))) for side in constraint.args]
            worst = max(worst, amount / max(1.0, *sides))
    return worst
