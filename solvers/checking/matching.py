"""Put the true multipliers, from the derived dual, into the variables of a hand-written one."""

from itertools import product

import cvxpy as cp
import numpy as np

from ..analysis.blocks import Block, box
from ..analysis.feasible import violation
from ..routes import backends

# Each variable is the sign times its block's multiplier.
Match = list[tuple[cp.Variable, Block, int]]


def matches(dual: cp.Problem, blocks: list[Block]) -> list[Match]:
    """Pairings by name, or else by size and order, with either sign where that is a convention."""
    # The multiplier of a coupling has no conventional scale either, so it is left to be solved for.
    left = [block for block in blocks if block.kind != "coupling"]
    variables, pairs = sorted(dual.variables(), key=lambda variable: variable.id), []
    for by_name in (True, False):
        for x in variables:
            fitting = [block for block in left if block.argument.size == x.size]
            rivals = [other for other in variables if other.size == x.size]
            if by_name:
                fitting = [block for block in fitting if block.name == x.name()]
            elif len(rivals) != len(fitting):
                continue
            if fitting:
                pairs.append((x, fitting[0]))
                left = [block for block in left if block is not fitting[0]]
                variables = [other for other in variables if other is not x]
    kinds = sorted({block.kind for _, block in pairs if np.any(box(block)[0] < 0)})
    return [
        [(x, block, dict(zip(kinds, signs)).get(block.kind, 1)) for x, block in pairs]
        for signs in product((1, -1), repeat=len(kinds))
    ]


def place(dual: cp.Problem, match: Match, truth: dict[str, np.ndarray]) -> bool:
    """Set the matched variables, and the others to their best values for those."""
    values = [(x, sign * truth[block.name].reshape(x.shape)) for x, block, sign in match]
    ids = {x.id for x, _ in values}
    if any(x.id not in ids for x in dual.variables()):
        open_ones = [c for c in dual.constraints if any(x.id not in ids for x in c.variables())]
        for constraints in (open_ones, []):
            rest = cp.Problem(dual.objective, [*constraints, *(x == value for x, value in values)])
            backends.run(rest, "clarabel")
            if backends.is_solved(rest):
                break
    for x, value in values:
        x.save_value(value)
    return backends.is_solved(dual)


def violated(dual: cp.Problem, tol: float) -> list[cp.Constraint]:
    return [constraint for constraint in dual.constraints if violation([constraint]) > tol]
