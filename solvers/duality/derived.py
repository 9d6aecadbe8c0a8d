"""A structure's dual, and its primal, as cvxpy problems in plain numbers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.affine import Affine
from ...analysis.blocks import Block
from ...analysis.explicit import Values
from ...analysis.feasibility import column_sizes
from ...analysis.hessian import at_zero, grouped, quadratic
from ...analysis.losses.algebra import Algebra
from ...analysis.reduction import Multipliers, Reduction
from ...analysis.structure import Structure
from ...analysis.unknowns import Unknown
from ...geometry.whitening import signed_roots

WIDE = 300  # entries of the unknowns that share squares, above which those are not multiplied out


class Posed(NamedTuple):
    """A problem, and the way from its solution to the unknowns and the blocks' multipliers."""

    problem: cp.Problem
    values: Callable[[], Values]
    multipliers: Callable[[], Multipliers]


def pose_dual(dual: Reduction) -> Posed:
    """The dual that a person would derive."""
    blocks = dual.structure.blocks
    by_block = [
        [cp.Variable(argument.size, name=name) for argument, name in zip(b.arguments, b.names)]
        for b in blocks
    ]
    variables = [a for each in by_block for a in each]
    constraints: list[cp.Constraint] = []
    objective, pulls = cp.Constant(dual.constant), []
    for a, (span, _) in zip(variables, dual.bands):
        objective += dual.f[span] @ a
    for block, each in zip(blocks, by_block):
        conjugate, domain = block.loss.as_conjugate(each, Algebra())
        objective, constraints = objective - conjugate, constraints + domain
    for k, group in enumerate(dual.groups):
        pull = [Z[k].T @ a for a, (_, Z) in zip(variables, dual.bands) if k in Z]
        pulls.append(sum(pull, cp.Constant(group.h)))
        if len(group.h):
            objective -= cp.sum_squares(pulls[-1]) / 2
    equalities = []
    if len(dual.e):
        sides = [dual.E[span].T @ a for a, (span, _) in zip(variables, dual.bands)]
        equalities.append(sum(sides[1:], sides[0]) == dual.e)

    def values() -> Values:
        nu = -np.ravel(equalities[0].dual_value) if equalities else np.zeros(0)
        return dual.recover([-pull.value for pull in pulls], nu)

    goal = cp.Maximize(objective) if dual.structure.sign > 0 else cp.Minimize(-objective)
    problem = cp.Problem(goal, constraints + equalities)
    return Posed(problem, values, lambda: [[np.array(a.value) for a in each] for each in by_block])


def _divisors(unknown: Unknown, structure: Structure) -> np.ndarray:
    """A solver's own equilibration stops at a factor of 1e4, which a large column can exceed."""
    return np.maximum(column_sizes(unknown, structure) / 100, 1)


def _row_factors(block: Block, divisors: Mapping[Unknown, np.ndarray]) -> np.ndarray | float:
    """Undo the divisors in a constraint such as w >= 0, which a solver would otherwise overlook."""
    if block.loss.kind not in ("inequality", "equality"):
        return 1.0
    if not any(divisors[x].max(initial=1) > 1 for x in block.argument.unknowns):
        return 1.0
    parts = [(abs(p.coefficient()), divisors[p.unknown]) for p in block.argument.parts]
    before = sum(sizes @ np.ones(len(each)) for sizes, each in parts)
    after = sum(sizes @ (1 / each) for sizes, each in parts)
    return np.clip(before, 1e-300, np.maximum(after, 1)) / np.maximum(after, 1e-300)


def pose_primal(
    structure: Structure,
    pinned: Values | None = None,
    costs: bool = True,
    given: dict[Unknown, cp.Variable] | None = None,
) -> Posed:
    """The primal of an explicit structure. Without `costs`, only its constraints.

    `given` holds the caller's own variables for some of the unknowns.
    """
    pinned = pinned or {}
    divisors = {u: _divisors(u, structure) for u in structure.unknowns}
    x = {
        u: cp.Constant(pinned[u]) if u in pinned else cp.Variable(u.size) / divisors[u]
        for u in structure.unknowns
    } | (given or {})

    def expression(argument: Affine) -> cp.Expression:
        start = cp.Constant(np.zeros(argument.size) + argument.offset.value)
        return sum((part.coefficient() @ x[part.unknown] for part in argument.parts), start)

    groups = grouped(structure.unknowns, structure.squares)
    wide = [] if structure.is_indefinite else [g for g in groups if sum(u.size for u in g) > WIDE]
    apart = {unknown for group in wide for unknown in group}
    separate = [s for s in structure.squares if apart.intersection(s.argument.unknowns)]
    joined = [s for s in structure.squares if not apart.intersection(s.argument.unknowns)]
    constant, gradient = at_zero(replace(structure, squares=joined))
    constraints: list[cp.Constraint] = []
    objective, links = cp.Constant(constant), []
    for square in separate:
        inner = expression(square.argument)
        if square.matrix is None:
            objective += cp.sum_squares(cp.multiply(np.sqrt(square.weight.value), inner))
        else:
            own = cp.Variable(square.argument.size)
            middle = square.graph.L if square.graph else square.matrix.value
            objective += square.weight.value * cp.quad_form(own, middle, assume_PSD=True)
            constraints.append(own == inner)
    objective += sum(gradient.total(u, None) @ x[u] for group in wide for u in group)
    for unknowns in (group for group in groups if group not in wide):
        terms = quadratic(unknowns, structure, gradient)
        stacked = cp.hstack([x[unknown] for unknown in unknowns])
        objective += terms.gradient @ stacked
        roots = [signed_roots(terms.matrix())[0]] if terms.full else terms.factors
        objective += sum(cp.sum_squares(U @ stacked) for U in roots if len(U)) / 2
        if terms.diagonal.any() and not terms.full:
            objective += cp.sum_squares(cp.multiply(np.sqrt(terms.diagonal), stacked)) / 2
    factors = [_row_factors(block, divisors) for block in structure.blocks]
    for block, factor in zip(structure.blocks, factors):
        t = [cp.Variable(argument.size) for argument in block.arguments]
        term, needs = block.loss.as_primal(t, Algebra())
        sides = [cp.multiply(factor, expression(argument)) for argument in block.arguments]
        links.append([side == each for side, each in zip(sides, t)])
        objective, constraints = objective + term, constraints + needs + links[-1]
    return Posed(
        cp.Problem(cp.Minimize(objective if costs else 0), constraints),
        lambda: {unknown: np.ravel(each.value) for unknown, each in x.items()},
        lambda: [
            [s * np.ravel(link.dual_value) for link in each] for s, each in zip(factors, links)
        ],
    )
