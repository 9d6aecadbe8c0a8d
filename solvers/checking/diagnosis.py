"""Say what kind of mistake a hand-written dual has, and where."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from ...errors import SolveError
from ...language.dual import Dual
from ...language.parameters import grids
from ...language.probes import build_primal, symbolic
from ...language.subproblems import Subproblem
from ..analysis.blocks import box
from ..analysis.reduction import reduce
from ..analysis.structure import Structure, analyse
from ..certificate import evaluate
from ..printing import expressions
from ..printing.derivation import Derivation
from ..printing.notation import Notation
from ..routes import backends
from ..routes import general as routes
from .apart import Check, solve_apart
from .matching import Match, matches, place, violated

# The true multipliers come from a solver, and are less exact than its objective.
NOTICEABLE = 1e-4
FACTORS = (-1, 0, 0.25, 0.5, 2, 4)


@dataclass(frozen=True)
class Finding:
    """`kind` is "constraint", "missing constraint", "objective", "recovery" or "parameter"."""

    kind: str
    where: str
    message: str


def diagnose(formulation: Any, subproblem: Subproblem, index: int, check: Check) -> list[Finding]:
    bound = symbolic(formulation, subproblem, index, "primal", "dual")
    primal, dual = analyse(build_primal(bound, subproblem)), bound.dual(subproblem)
    say = Notation(latex=False)
    if check.gap <= check.tol:
        found = _recovery(dual, primal)
    else:
        found = list(_at_true_multipliers(dual, primal, check, say)) or [_direction(check)]
    return found + list(_parameters(formulation, subproblem, index, check))


def _solved_planes(primal: Structure, dual: Dual) -> dict[cp.Variable, np.ndarray]:
    route = routes.primal_itself if primal.unsupported else routes.derived_dual
    next(route(primal, "clarabel"), None)
    return {x: np.array(x.value) for x in dual.recovery if x.value is not None}


def _differences(dual: Dual, planes: dict[cp.Variable, np.ndarray]) -> Iterator[tuple[str, str]]:
    """The name of each recovered variable that is off, and how."""
    scale = max(np.linalg.norm(value) for value in planes.values())
    for x, true in planes.items():
        got = np.array(x.value)
        if x in dual.recovery and np.linalg.norm(got - true) > 10 * NOTICEABLE * scale:
            ratio = np.sum(got * true) / (np.sum(true * true) or 1)
            parallel = np.linalg.norm(got - ratio * true) < 10 * NOTICEABLE * scale
            yield x.name(), f"is {ratio:.3g} times the true one" if parallel else "is off"


def _recovery(dual: Dual, primal: Structure) -> list[Finding]:
    planes = _solved_planes(primal, dual) if primal.problem.is_dcp() else {}
    next(routes.written_dual(dual, primal, "clarabel"), None)
    lead = "The dual's value is right, so only the recovery is off: "
    return [
        Finding("recovery", name, f"{lead}the recovered {name} {how}.")
        for name, how in (_differences(dual, planes) if planes else [])
    ]


def _at_true_multipliers(
    dual: Dual, primal: Structure, check: Check, say: Notation
) -> Iterator[Finding]:
    truth = None if primal.unsupported else next(routes.derived_dual(primal, "clarabel"), None)
    if truth is None:
        return
    planes = {x: np.array(x.value) for x in dual.recovery}
    problem, multipliers = dual.problem, dict(truth.multipliers)

    def faults(match: Match) -> float:
        if not match or not place(problem, match, multipliers):
            return np.inf
        missed = abs(evaluate(problem)[0] / check.primal - 1) > NOTICEABLE
        wrong = [*violated(problem, NOTICEABLE), *_wrong_formulas(dual, planes)]
        return len(wrong) + missed

    match = min(matches(problem, primal.blocks), key=faults)
    if faults(match) == np.inf:
        return
    broken = violated(problem, NOTICEABLE)
    for constraint in broken:
        text, amount = expressions.constraint(constraint, say), np.max(constraint.violation())
        yield Finding("constraint", text, f"The true multipliers violate {text}, by {amount:.3g}.")
    shortfall = check.primal - evaluate(problem)[0]
    if abs(shortfall) > 10 * check.tol * abs(check.primal):
        yield _objective(dual, planes, shortfall, check.primal, say)
    elif not broken:
        yield from _missing(problem, primal, match, say)


def _wrong_formulas(dual: Dual, planes: dict[cp.Variable, np.ndarray]) -> Iterator[str]:
    """Those of the recovery's explicit formulas that miss at the current multipliers."""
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
    return (name for name, _ in _differences(explicit, planes))


def _objective(
    dual: Dual, planes: dict[cp.Variable, np.ndarray], shortfall: float, value: float, say: Notation
) -> Finding:
    lead = (
        f"At the true multipliers the dual's objective is {value - shortfall:.6g}, not {value:.6g}."
    )
    objective = dual.problem.objective.expr
    terms = objective.args if isinstance(objective, AddExpression) else [objective]
    shown = [(expressions.show(term, say), float(term.value)) for term in terms]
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
    if names := ", ".join(_wrong_formulas(dual, planes)):
        cause = f"The formula for {names} misses too, so look at the xi or the S that they share."
        return Finding("objective", names, f"{lead} {cause}")
    return Finding("objective", "", f"{lead} A term is missing or has the wrong weight.")


def _missing(
    problem: cp.Problem, primal: Structure, match: Match, say: Notation
) -> Iterator[Finding]:
    """The dual is right at the true multipliers, so its own optimum breaks a true constraint."""
    fence = [cp.abs(x) <= 1e3 for x in problem.variables()]
    backends.run(cp.Problem(problem.objective, problem.constraints + fence), "clarabel")
    if not backends.is_solved(problem):
        return
    true = Derivation(primal, reduce(primal, fold=False).groups, say)
    texts = []
    for x, block, sign in match:
        (low, high, *_), a = box(block), sign * np.ravel(x.value)
        if np.any((a < low - NOTICEABLE) | (a > high + NOTICEABLE)):
            texts.append(true.bounds[block.name])
    for text in texts or true.equalities:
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
    formulation: Any, subproblem: Subproblem, index: int, check: Check
) -> Iterator[Finding]:
    n_views = len(subproblem.task.geometry.views)
    for name, value in formulation.get_params(deep=False).items():
        tunable = name in grids(formulation) or isinstance(value, float)
        if not tunable or name in ("C", "p") or not np.any(value):
            continue
        without = copy.copy(formulation)
        setattr(without, name, 0.0)
        try:
            again = solve_apart(without.bind(index, n_views), subproblem, "", "clarabel", check.tol)
        except (SolveError, ArithmeticError):
            continue
        if again.ok and abs(again.primal) > NOTICEABLE * abs(check.primal):
            yield Finding(
                "parameter", name, f"The gap vanishes at {name} = 0: look where it enters."
            )
