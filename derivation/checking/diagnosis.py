"""Say what kind of mistake a hand-written dual has, and where."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import cvxpy as cp
import numpy as np

from ...analysis.affine import Unsupported
from ...cvxpy_internals import AddExpression
from ...language.base import Formulation, build_primal
from ...language.dual import Dual
from ...language.parameters import grids, is_sequence
from ...language.subproblems import Subproblem
from ...solvers.routes import backends
from ..printing.translation import plain_text
from ..symbols import all_roots, dual_roots, with_symbols
from .apart import Check, problem_to_check, solve_apart
from .matching import NOTICEABLE, Match, matches, place, violated
from .truth import Truth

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
    resolved, _ = with_symbols(
        formulation,
        lambda x: [*all_roots(build_primal(x, subproblem)), *dual_roots(x, subproblem)],
        general=False,
    )
    truth = Truth.of(build_primal(resolved, subproblem), subproblem)
    dual = resolved.dual(subproblem)  # type: ignore[attr-defined]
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
    backends.run(dual.problem, "clarabel")
    if not backends.is_solved(dual.problem):
        return []
    dual.recover()
    lead = "The dual's value is right, so only the recovery is off: "
    return [
        Finding("recovery", name, f"{lead}the recovered {name} {how}.")
        for name, how in _differences(dual, truth)
    ]


def _at_true_multipliers(dual: Dual, truth: Truth, check: Check) -> Iterator[Finding]:
    problem = dual.problem

    def faults(match: Match) -> float:
        if not match or not place(problem, match):
            return np.inf
        missed = not abs(problem.objective.value / check.primal - 1) <= NOTICEABLE
        wrong = [*violated(problem.constraints), *_wrong_formulas(dual, truth)]
        return len(wrong) + missed

    match = min(matches(problem, truth.multipliers), key=faults)
    if faults(match) == np.inf:
        return
    broken = violated(problem.constraints)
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
    lead = (
        f"At the true multipliers the dual's objective is {value - shortfall:.6g}, not {value:.6g}."
    )
    objective = dual.problem.objective.expr
    terms = objective.args if isinstance(objective, AddExpression) else [objective]
    shown = [(plain_text(term), float(term.value)) for term in terms]
    for text, amount in shown:
        if not np.isfinite(amount):
            return Finding(
                "objective", text, f"The true multipliers lie outside the domain of {text}."
            )
    # A loop over the views repeats one mistake in terms that differ in their subscripts.
    families: dict[str, list[tuple[str, float]]] = {}
    for text, amount in shown:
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
