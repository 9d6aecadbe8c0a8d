"""Say which mistakes a hand-written dual has, and where.

It is compared with the derived dual in each pairing of their variables, and the one with the fewest
faults counts. The recovery is then checked on the mended dual. Faults that have one cause, such as
a line in a loop over the views, make one finding.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from ...analysis.affine import Unsupported
from ...analysis.constraints import declared
from ...analysis.trees import Node, nodes
from ...language.dual import Dual, Recovery, Stationary
from ...language.formulation import Formulation, grids, is_sequence
from ...language.subproblems import Subproblem
from ...solvers.wrapper import relative_violation
from ..preparation import Derived, analysed, uses_parts
from ..printing.notation import Notation
from ..printing.translation import Names, Translation
from ..symbols import dual_roots, with_symbols
from ..working import plain_form
from .apart import Check, problem_to_check, solve_apart, solves, symbolic_primal
from .comparison import NOTICEABLE, Correction, Fault, nodes_of, pairings

NOT_CONVEX = " By cvxpy's rules the dual is not a convex problem at these values."


@dataclass(frozen=True)
class Finding:
    """One mistake of a hand-written dual. `where` is the term or the name that it is in."""

    kind: Literal["constraint", "missing constraint", "objective", "recovery", "parameter"]
    where: str
    message: str


def diagnose(formulation: Formulation, subproblem: Subproblem, check: Check) -> list[Finding]:
    """`formulation` is bound to the subproblem."""
    symbolic, _ = with_symbols(formulation, lambda x: dual_roots(x, subproblem), general=False)
    dual = _prepared(symbolic.dual(subproblem))  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        faults = _faults(dual, symbolic_primal(formulation, subproblem), subproblem, check)
    first, *others = _findings(faults) or [_direction(check)]
    if not formulation.dual(subproblem).problem.is_dcp():  # type: ignore[attr-defined]
        first = replace(first, message=first.message + NOT_CONVEX)
    # A term that is absent, or that cannot be singled out, may still be traced to a parameter.
    is_located = any(each.written and each.is_located for each in faults)
    if first.kind == "objective" and not others and not is_located:
        names = list(_parameters(formulation, subproblem, check))
        if names:
            name = max(names, key=lambda each: Notation().symbol(each) in first.where)
            return [Finding("parameter", name, f"{first.message} The gap vanishes at {name} = 0.")]
    return [first, *others]


def _prepared(dual: Dual) -> Dual:
    """Its variables get distinct names, and `nonneg=True` becomes a constraint like any other."""
    variables = dual.problem.variables()
    translate = Translation(Names())
    problem = cp.Problem(dual.problem.objective, dual.problem.constraints + declared(variables))
    for x in sorted(variables, key=lambda x: x.id):
        x._name = translate.name_of(x)
        x.attributes.update(nonneg=False, nonpos=False)
    return replace(dual, problem=problem)


def _faults(dual: Dual, primal: cp.Problem, subproblem: Subproblem, check: Check) -> list[Fault]:
    structure = analysed(primal, subproblem, uses_parts(primal, subproblem))
    derived = None if structure.unsupported else Derived(structure)
    if derived is None or not solves(derived.problem):
        return []
    derived.recover()
    planes = {x: np.array(x.value) for x in primal.variables()}
    spread = 10 * np.abs(np.hstack([1, *(a.value for a in derived.problem.variables())])).max()
    derivation = plain_form(derived)

    corrections = []
    for pairing in (
        pairings(dual.problem.variables(), derivation) if not check.gap <= check.tol else []
    ):
        with contextlib.suppress(ArithmeticError):
            corrections.append(Correction(dual, derivation, pairing, spread))
    best = min(corrections, key=_extent, default=None)
    faults, mended = (best.faults, best.mended) if best else ([], dual.problem)
    if solves(mended) and np.isclose(mended.objective.value, check.primal, rtol=NOTICEABLE):
        try:
            dual.recover()
        except (ValueError, TypeError):  # a rule may read a constraint that was taken out
            return faults
        is_optimal = np.isclose(primal.objective.value, check.primal, rtol=check.tol)
        if not is_optimal or any(relative_violation(x) > NOTICEABLE for x in primal.constraints):
            faults += list(_recovery(dual, planes, faults))
    return faults


def _extent(correction: Correction) -> tuple[int, bool, int]:
    faults = correction.faults
    pieces = sum(len(each.written + each.true) for each in faults)
    return len(_findings(faults)), not all(each.is_located for each in faults), pieces


def _recovery(dual: Dual, planes: dict[Node, np.ndarray], faults: list[Fault]) -> Iterator[Fault]:
    """The recovered variables that are off, unless that follows from one of the `faults`."""
    slack = 10 * NOTICEABLE * max(map(np.linalg.norm, planes.values()))
    for x, rule in dual.recovery.items():
        true = planes.get(x, x.value)
        parts = _compound(_formulas(rule))
        ratio = np.sum(x.value * true) / (np.sum(true * true) or 1)
        # A factor in xi enters the energy squared, and one in S as it is.
        follows = any(
            parts & _compound(nodes_of(each.written) + each.formulas)
            and (not each.factor or np.isclose(each.factor * ratio ** np.r_[1, 2], 1, 0.01).any())
            for each in faults
        )
        if np.linalg.norm(x.value - true) > slack and not follows:
            is_multiple = np.linalg.norm(x.value - ratio * true) < slack
            how = f"{ratio:.3g} times the true one" if is_multiple else "off"
            yield Fault("recovery", x.name(), f"The recovered {x.name()} is {how}.", [], [])


def _formulas(rule: Recovery) -> list[Node]:
    """The expressions that a rule of recovery reads."""
    read: Iterable[Any] = [rule, *getattr(rule, "args", ())]
    if inspect.isfunction(rule):
        read = inspect.getclosurevars(rule).nonlocals.values()
    found = (each.energy if isinstance(each, Stationary) else each for each in read)
    return [each for each in found if isinstance(each, Node)]


def _compound(roots: list[Node]) -> set[Node]:
    return {node for node in nodes(roots) if node.args and node.variables()}


def _findings(faults: list[Fault]) -> list[Finding]:
    """Faults are one mistake if they differ only in indices and signs, or share a subexpression."""
    groups: list[tuple[set, list[Fault]]] = []
    for fault in sorted(faults, key=lambda each: each.kind != "objective"):
        causes = {re.sub(r"_[\d,()]+|[-+() ]", "", fault.message) if fault.is_located else ""}
        causes |= set() if fault.factor else _compound(nodes_of(fault.written))
        for known, members in groups:
            if known & causes:
                known |= causes
                members.append(fault)
                break
        else:
            groups.append((causes, [fault]))
    return [
        Finding(
            members[0].kind,  # type: ignore[arg-type]
            " and ".join(each.where for each in members),
            " ".join(each.message for each in members),
        )
        for _, members in groups
    ]


def _direction(check: Check) -> Finding:
    """All that can be said without the true multipliers: on which side the dual's value is."""
    if np.isnan(check.dual):
        cause = "was not found: the dual is infeasible or unbounded, or its solver failed"
    elif check.gap <= check.tol:
        return Finding("recovery", "", "The dual's optimum is right, so only the recovery is off.")
    elif check.dual > check.primal:
        cause = "is above the primal's: a constraint is missing or loose, or a penalty is too small"
    else:
        cause = "is below the primal's: a constraint is too tight, or a penalty is too large"
    return Finding("objective", "", f"The dual's optimum {cause}.")


def _parameters(formulation: Formulation, subproblem: Subproblem, check: Check) -> Iterator[str]:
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
            yield name
