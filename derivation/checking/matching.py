"""Put the true multipliers, from the derived dual, into the variables of a hand-written one."""

from itertools import product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.losses.base import Loss
from ...analysis.losses.box import Box
from ...solvers.routes import backends
from ...solvers.wrapper import relative_violation

# The true multipliers come from a solver, and are less exact than its objective.
NOTICEABLE = 1e-4


class Multiplier(NamedTuple):
    """The true multipliers of one argument of a loss. That of a floor, such as 0, is constant."""

    name: str
    loss: Loss
    value: np.ndarray
    is_floor: bool = False
    is_half: bool = False  # one of alpha and alpha*, where the multipliers are alpha - alpha*


# Each variable is the sign times its multiplier, or for a half, the positive part of that.
Match = list[tuple[cp.Variable, Multiplier, int]]


def matches(dual: cp.Problem, truth: list[Multiplier]) -> list[Match]:
    """Pairings by name, or else by size and order, in every convention that their kinds allow."""
    # The multiplier of a coupling has no conventional scale, so it is left to be solved for.
    truth = [each for each in truth if each.loss.kind not in ("coupling", "conic")]
    variables = sorted(dual.variables(), key=lambda variable: variable.id)
    found = _one_to_one(variables, truth)
    if any(each.is_floor for each in truth):
        # Papers eliminate the multiplier of a slack's floor, and list the others in either order.
        pieces = [each for each in truth if not each.is_floor]
        found += _one_to_one(variables, pieces) + _one_to_one(variables[::-1], pieces)
    return found + _in_halves(variables, truth)


def _in_halves(variables: list[cp.Variable], truth: list[Multiplier]) -> list[Match]:
    """Pairings of two variables alpha and alpha* with each block of multipliers of both signs."""
    signed = [each for each in truth if isinstance(each.loss, Box) and -1 in _signs(each)]
    match: Match = []
    for size in {each.value.size for each in signed}:
        rivals = [x for x in variables if x.size == size]
        halves = [
            (each._replace(is_half=True), sign)
            for each in signed
            for sign in (1, -1)
            if each.value.size == size
        ]
        if len(rivals) == len(halves):
            match += [(x, each, sign) for x, (each, sign) in zip(rivals, halves)]
    return [match, [(x, each, -sign) for x, each, sign in match]] if match else []


def _one_to_one(variables: list[cp.Variable], left: list[Multiplier]) -> list[Match]:
    pairs = []
    for by_name in (True, False):
        for x in variables:
            fitting = [each for each in left if each.value.size == x.size]
            rivals = [other for other in variables if other.size == x.size]
            if by_name:
                fitting = [each for each in fitting if each.name == x.name()]
            elif len(rivals) != len(fitting):
                continue
            if fitting:
                pairs.append((x, fitting[0]))
                left = [each for each in left if each is not fitting[0]]
                variables = [other for other in variables if other is not x]
    conventions = {each.loss.kind: _signs(each) for _, each in pairs}
    choices = (dict(zip(conventions, signs)) for signs in product(*conventions.values()))
    return [
        [(x, each, choice[each.loss.kind]) for x, each in pairs if choice[each.loss.kind]]
        for choice in choices
    ]


def _signs(multiplier: Multiplier) -> tuple[int, ...]:
    """The possible signs. With 0 the variable is solved for: it may be a radius or a share."""
    if multiplier.loss.bounds(multiplier.value.size)[0].min() >= 0:
        return (1,)
    return (1, -1) if isinstance(multiplier.loss, Box) else (1, -1, 0)


def place(dual: cp.Problem, match: Match) -> bool:
    """Set the matched variables, and the others to their best values for those."""
    values = {x: sign * each.value.reshape(x.shape, order="F") for x, each, sign in match}
    values |= {x: np.maximum(values[x], 0) for x, each, _ in match if each.is_half}
    ids = {x.id for x in values}
    if any(x.id not in ids for x in dual.variables()):
        open_ones = [c for c in dual.constraints if any(x.id not in ids for x in c.variables())]
        pins = [x == value for x, value in values.items()]
        for constraints in (open_ones, []):
            rest = cp.Problem(dual.objective, constraints + pins)
            backends.run(rest, "clarabel")
            if backends.is_solved(rest):
                break
    for x, value in values.items():
        x.save_value(value)
    return backends.is_solved(dual)


def violated(constraints: list[cp.Constraint]) -> list[cp.Constraint]:
    """The constraints whose violation is more than a solver's error."""
    return [each for each in constraints if relative_violation(each) > NOTICEABLE]
