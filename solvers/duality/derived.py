"""The dual that a person would derive, as a cvxpy problem."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ..analysis.reduction import Reduction


def derive(dual: Reduction) -> tuple[cp.Problem, Callable[[], None]]:
    """The dual problem, and a function that sets the primal variables once it is solved."""
    blocks = [cp.Variable(rows.block.argument.size, name=rows.block.name) for rows in dual.rows]
    objective, constraints, pulls = cp.Constant(dual.constant), [], []
    for a, (_, span, _) in zip(blocks, dual.rows):
        objective += dual.f[span] @ a
        if dual.curvature[span].any():
            objective -= cp.sum_squares(cp.multiply(np.sqrt(dual.curvature[span] / 2), a))
        if dual.epsilon[span].any():
            objective -= dual.epsilon[span] @ cp.abs(a)
        for direction, edge in ((-1, dual.low[span]), (1, dual.high[span])):
            if (finite := np.isfinite(edge)).any():
                side = a if finite.all() else a[finite]
                constraints.append(side <= edge[finite] if direction > 0 else side >= edge[finite])
    for k, group in enumerate(dual.groups):
        pull = [Z[k].T @ a for a, (_, _, Z) in zip(blocks, dual.rows) if k in Z]
        pulls.append(sum(pull, cp.Constant(group.h)))
        if len(group.h):
            objective -= cp.sum_squares(pulls[-1]) / 2
    equalities = []
    if len(dual.e):
        sides = [dual.E[span].T @ a for a, (_, span, _) in zip(blocks, dual.rows)]
        equalities.append(sum(sides[1:], sides[0]) == dual.e)

    def recover() -> None:
        nu = -np.ravel(equalities[0].dual_value) if equalities else np.zeros(0)
        dual.recover([-pull.value for pull in pulls], nu)

    goal = cp.Maximize(objective) if dual.structure.sign > 0 else cp.Minimize(-objective)
    return cp.Problem(goal, constraints + equalities), recover
