"""Say what kind of mistake a hand-written dual has, and where.

The derived dual gives the true multipliers (`Truth`). They are put into the written dual's
variables (`_matches`, `_place`). A constraint that they break is wrong, and so is an objective that
then misses the primal's value. If neither is, a constraint is missing or the recovery is wrong.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np

from ...analysis.affine import Unsupported
from ...analysis.losses import Box, Loss
from ...cvxpy_internals import AddExpression
from ...language.dual import Dual
from ...language.formulation import Formulation, build_primal, grids, is_sequence
from ...language.subproblems import Subproblem
from ...solvers import backends
from ...solvers.wrapper import relative_violation
from ..preparation import Derived, analysed, uses_parts
from ..printing.derivation import Derivation
from ..printing.notation import Notation
from ..printing.statements import Relation
from ..printing.translation import Translation, names_for, plain_text
from ..printing.writer import Writer
from ..symbols import all_roots, dual_roots, with_symbols
from .apart import Check, problem_to_check, solve_apart

FACTORS = (-1, 0, 0.25, 0.5, 2, 4)
NOT_CONVEX = (
    "By cvxpy's rules the dual is not a convex problem at these values. Look at the sign of each "
    "square and norm, and at whether it is maximised or minimised."
)


@dataclass(frozen=True)
class Finding:
    """One mistake of a hand-written dual. `where` is the term or the name that it is in."""

    kind: Literal["constraint", "missing constraint", "objective", "recovery", "parameter"]
    where: str
    message: str


def diagnose(formulation: Formulation, subproblem: Subproblem, check: Check) -> list[Finding]:
    """`formulation` is bound to the subproblem."""
    in_numbers = formulation.dual(subproblem)  # type: ignore[attr-defined]
    if not in_numbers.problem.is_dcp():
        return [Finding("objective", "", NOT_CONVEX)]
    symbolic, _ = with_symbols(
        formulation,
        lambda x: [*all_roots(build_primal(x, subproblem)), *dual_roots(x, subproblem)],
        general=False,
    )
    truth = Truth.of(build_primal(symbolic, subproblem), subproblem)
    dual = symbolic.dual(subproblem)  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        if check.gap <= check.tol:
            found = _recovery(in_numbers, truth) if truth else []
        else:
            found = list(_at_true_multipliers(dual, truth, check) if truth else ())
            found = found or [_direction(check)]
    return found + list(_parameters(formulation, subproblem, check))


def _differences(dual: Dual, truth: Truth) -> Iterator[tuple[str, str]]:
    """The name of each recovered variable that is off, and how."""
    scale = max(np.linalg.norm(value) for value in truth.planes.values())
    for x, true in truth.planes.items():
        got = np.array(x.value)
        if x in dual.recovery and np.linalg.norm(got - true) > 10 * NOTICEABLE * scale:
            ratio = np.sum(got * true) / (np.sum(true * true) or 1)
            parallel = np.linalg.norm(got - ratio * true) < 10 * NOTICEABLE * scale
            yield x.name(), f"is {ratio:.3g} times the true one" if parallel else "is off"


def _recovery(dual: Dual, truth: Truth) -> list[Finding]:
    """For a dual whose value is right: the recovered variables that are off."""
    if not _solve(dual.problem):
        return []
    dual.recover()
    lead = "The dual's value is right, so only the recovery is off: "
    return [
        Finding("recovery", name, f"{lead}the recovered {name} {how}.")
        for name, how in _differences(dual, truth)
    ]


def _at_true_multipliers(dual: Dual, truth: Truth, check: Check) -> Iterator[Finding]:
    """What is wrong at the true multipliers, in the pairing that leaves the fewest faults."""
    problem = dual.problem

    def faults(match: Match) -> float:
        if not match or not _place(problem, match):
            return np.inf
        missed = not abs(problem.objective.value / check.primal - 1) <= NOTICEABLE
        wrong = [*_violated(problem.constraints), *_wrong_formulas(dual, truth)]
        return len(wrong) + missed

    match = min(_matches(problem, truth.multipliers), key=faults)
    if faults(match) == np.inf:
        return
    broken = _violated(problem.constraints)
    for constraint in broken:
        text, amount = plain_text(constraint), np.max(constraint.violation())
        yield Finding("constraint", text, f"The true multipliers violate {text}, by {amount:.3g}.")
    shortfall = check.primal - problem.objective.value
    if not abs(shortfall) <= 10 * check.tol * abs(check.primal):
        yield _objective(dual, truth, shortfall, check.primal)
    elif not broken:
        yield from _missing(problem, truth, match)


def _wrong_formulas(dual: Dual, truth: Truth) -> Iterator[str]:
    """The variables whose explicit recovery formulas are wrong at the current multipliers."""
    explicit = Dual(
        dual.problem,
        {
            x: rule
            for x, rule in dual.recovery.items()
            if hasattr(type(rule), "value")
            and not isinstance(rule, cp.Constraint)
            and not getattr(rule, "constraints", None)
        },
    )
    explicit.recover()
    return (name for name, _ in _differences(explicit, truth))


def _objective(dual: Dual, truth: Truth, shortfall: float, value: float) -> Finding:
    """Look for a term whose sign or factor explains the shortfall."""
    lead = (
        f"At the true multipliers the dual's objective is {value - shortfall:.6g}, not {value:.6g}."
    )
    objective = dual.problem.objective.expr
    terms = objective.args if isinstance(objective, AddExpression) else [objective]
    shown = [(plain_text(term), float(term.value)) for term in terms]
    # A loop over the views repeats one mistake in terms that differ in their subscripts.
    families: dict[str, list[tuple[str, float]]] = {}
    for text, amount in shown:
        if not np.isfinite(amount):
            return Finding(
                "objective", text, f"The true multipliers lie outside the domain of {text}."
            )
        families.setdefault(re.sub(r"_\d+|[-()]", "", text), []).append((text, amount))
    for group in [*([each] for each in shown), *families.values()]:
        total = sum(amount for _, amount in group)
        for factor in FACTORS:
            if abs((factor - 1) * total - shortfall) < NOTICEABLE * abs(shortfall):
                where = " and ".join(text for text, _ in group)
                cure = f"multiplied by {Fraction(factor)}" if factor else "removed"
                return Finding("objective", where, f"{lead} It matches with {where} {cure}.")
    names = ", ".join(_wrong_formulas(dual, truth))
    if names:
        cause = f"The formula for {names} misses too, so look at the xi or the S that they share."
        return Finding("objective", names, f"{lead} {cause}")
    return Finding("objective", "", f"{lead} A term is missing or has the wrong weight.")


def _missing(problem: cp.Problem, truth: Truth, match: Match) -> Iterator[Finding]:
    """The dual is right at the true multipliers, so its own optimum breaks a true constraint."""
    limits = [cp.abs(x) <= 1e3 for x in problem.variables()]
    backends.run(cp.Problem(problem.objective, problem.constraints + limits), "clarabel")
    for text in truth.broken_by(match) if backends.is_solved(problem) else []:
        message = f"The dual's optimum breaks {text}: that constraint is missing or too loose."
        yield Finding("missing constraint", text, message)


def _direction(check: Check) -> Finding:
    """All that can be said without the true multipliers: on which side the dual's value is."""
    if np.isnan(check.dual):
        return Finding(
            "objective", "", "The dual is infeasible or unbounded, or its solver failed."
        )
    if check.dual > check.primal:
        cause = "above the primal's: a constraint is missing or loose, or a penalty is too small"
    else:
        cause = "below the primal's: a constraint is too tight, or a penalty is too large"
    return Finding("objective", "", f"The dual's optimum is {cause}.")


def _parameters(
    formulation: Formulation, subproblem: Subproblem, check: Check
) -> Iterator[Finding]:
    """The parameters at whose zero the gap vanishes."""
    for name, value in formulation.get_params(deep=False).items():
        tunable = name in grids(formulation) or isinstance(value, float)
        if not tunable or name in ("C", "p") or not np.any(value):
            continue
        without = copy.copy(formulation)
        setattr(without, name, (0.0,) * len(value) if is_sequence(value) else 0.0)
        try:
            without.check(subproblem.partition.n_views)
            again = solve_apart(problem_to_check(without, subproblem, check.tol), "")
        except (ValueError, TypeError, ArithmeticError, Unsupported):  # it cannot be 0
            continue
        if again.ok and abs(again.primal) > NOTICEABLE * abs(check.primal):
            yield Finding(
                "parameter", name, f"The gap vanishes at {name} = 0: look where it enters."
            )


# The derived dual of a formulation, solved, as the reference for a hand-written one.


@dataclass(frozen=True)
class Truth:
    """The multipliers and the planes of the derived dual, with its printed form."""

    multipliers: list[Multiplier]
    planes: dict[cp.Variable, np.ndarray]
    derivation: Derivation

    @classmethod
    def of(cls, primal: cp.Problem, subproblem: Subproblem) -> Truth | None:
        """None where no dual can be derived or solved."""
        apart = uses_parts(primal, subproblem)
        structure = analysed(primal, subproblem, apart)
        if structure.unsupported:
            return None
        derived = Derived(structure)
        if not _solve(derived.problem):
            return None
        derived.recover()
        multipliers = [
            Multiplier(name, block.loss, a, is_floor=not argument.parts)
            for block, found in zip(derived.structure.blocks, derived.multipliers())
            for name, a, argument in zip(block.names, block.loss.project(found), block.arguments)
        ]
        planes = {x: np.array(x.value) for x in primal.variables()}
        translate = Translation(names_for(primal))
        if apart:
            translate.take_apart(subproblem)
        writer = Writer(derived.structure, translate)
        return cls(multipliers, planes, Derivation(writer, derived.groups))

    def broken_by(self, match: Match) -> list[str]:
        """The printed constraints that the matched variables' values break.

        Constraints on further multipliers count together, if no values of those can meet them.
        """
        scope = self.derivation.names.scope()
        printed_as = self.derivation.writer.multiplier_names
        for name in {each.name for _, each, _ in match}:
            scope.values[printed_as[name]] = sum(
                sign * np.ravel(x.value, order="F") for x, each, sign in match if each.name == name
            )
        posed = {each: each.constraints(scope) for each in self.derivation.dual.constraints}
        fixed = [each for each, found in posed.items() if not any(c.variables() for c in found)]
        broken = [each for each in fixed if _violated(posed[each])]
        if broken:
            return [each.show(Notation()) for each in broken]

        def infeasible(relations: list[Relation]) -> bool:
            problem = cp.Problem(cp.Minimize(0), [c for each in relations for c in posed[each]])
            return backends.run(problem, "clarabel") in backends.NO_POINT

        needed = [each for each in posed if each not in fixed]
        if not infeasible(needed):
            return []
        for relation in list(needed):
            fewer = [each for each in needed if each is not relation]
            if infeasible(fewer):
                needed = fewer
        return [" with ".join(each.show(Notation()) for each in needed)]


# Put the true multipliers, from the derived dual, into the variables of a hand-written one.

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


def _matches(dual: cp.Problem, truth: list[Multiplier]) -> list[Match]:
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
    """Pairings of one variable with one multiplier, one for each choice of signs."""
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


def _place(dual: cp.Problem, match: Match) -> bool:
    """Set the matched variables, and the others to their best values for those."""
    values = {x: sign * each.value.reshape(x.shape, order="F") for x, each, sign in match}
    values |= {x: np.maximum(values[x], 0) for x, each, _ in match if each.is_half}
    unmatched = set(dual.variables()).difference(values)
    if unmatched:
        open_ones = [c for c in dual.constraints if unmatched.intersection(c.variables())]
        pins = [x == value for x, value in values.items()]
        if not _solve(cp.Problem(dual.objective, open_ones + pins)):
            _solve(cp.Problem(dual.objective, pins))
    for x, value in values.items():
        x.save_value(value)
    return backends.is_solved(dual)


def _solve(problem: cp.Problem) -> bool:
    """Run Clarabel, and say whether it found a point."""
    backends.run(problem, "clarabel")
    return backends.is_solved(problem)


def _violated(constraints: list[cp.Constraint]) -> list[cp.Constraint]:
    """The constraints whose violation is more than a solver's error."""
    return [each for each in constraints if relative_violation(each) > NOTICEABLE]
