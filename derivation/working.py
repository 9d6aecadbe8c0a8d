"""Work out one problem: its dual in numbers, and all that is printed about it."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..analysis.broadcasts import broadcast_warning
from ..analysis.kernel_weights import perspectives
from ..analysis.losses.coefficients import ZERO
from ..analysis.structure import Structure
from ..analysis.unknowns import Role
from ..errors import SolveError, warn
from ..language.base import Formulation
from ..language.families import takes_all_classes
from ..language.partition import Partition
from ..language.subproblems import Subproblem
from ..solvers.duality.refusals import DECLARE
from ..solvers.rounds import Tree, first_majoriser
from .kernel_weights import split
from .loops import with_vector_variables
from .majorisers import explain_masks, name_constants
from .preparation import Derived, analysed, uses_parts
from .printing import decision
from .printing.derivation import Derivation
from .printing.elimination import WeightElimination
from .printing.features import Writer
from .printing.formulas import Formula
from .printing.kernels import KernelDerivation, KernelWriter
from .printing.layout import symbols_in
from .printing.pages import Printed, is_conic
from .printing.statements import as_lines
from .printing.steps import LagrangianSteps
from .printing.translation import Translation, names_for
from .sampling import Sampled
from .symbols import dual_roots, entries, with_known_signs, with_symbols


@dataclass(frozen=True)
class Worked:
    primal: cp.Problem
    problem: cp.Problem
    conic: bool
    recover: Callable[[], None]
    printed: Printed
    subproblem: Subproblem | None = None


def of_problem(problem: cp.Problem, steps: bool, reserved: Iterable[str] = ()) -> Worked:
    joined, entries = with_vector_variables(problem)
    _warn_of_broadcasts(joined)
    derived = Derived.of(analysed(joined, None, False))
    translate = Translation(names_for(joined, reserved))
    printed = Printed(translate, {"Primal": translate.problem(joined)})
    _derive(printed, derived, steps, general=bool(joined.parameters()))
    _say_derived_at(_absorbed(printed, joined), printed)

    def recover() -> None:
        derived.recover()
        for variable, entry in entries.items():
            variable.save_value(entry.value)

    return Worked(problem, derived.posed.problem, is_conic(derived.structure), recover, printed)


def of_formulation(
    formulation: Formulation,
    partition: Partition,
    plane: int,
    steps: bool = False,
    kernel: bool = False,
    reserved: Iterable[str] = (),
    is_sample: bool = True,
) -> Worked:
    def attempt(symbols: bool) -> Worked:
        sampled = Sampled(formulation, partition, plane, reserved, symbols, is_sample)
        return _of_sample(sampled, steps, kernel)

    worked = None
    # cvxpy may be unable to tell the sign of a term such as 1 - tau without its number.
    with contextlib.suppress(SolveError):
        worked = attempt(symbols=True)
    worked = worked or attempt(symbols=False)
    _warn_of_broadcasts(worked.primal)
    return worked


def _of_sample(sampled: Sampled, steps: bool, kernel: bool) -> Worked:
    resolved, subproblem, translate = sampled.resolved, sampled.subproblem, sampled.translate
    convex = problem = sampled.problem
    title, masks = "Primal", list[cp.Constant]()
    if resolved.nonconvex:
        convex = first_majoriser(Tree(subproblem, problem), type(resolved).__name__).problem
        title, masks = name_constants(convex, problem, translate.names)
    apart = uses_parts(problem, subproblem)
    with subproblem.usage.watch():
        structure = analysed(convex, subproblem, apart)
    if kernel and not apart and (perspectives(structure) or _has_only_ridges(structure)):
        apart, structure = True, analysed(convex, subproblem, True)
    if apart:
        translate.take_apart(subproblem)
    parts = split(structure, subproblem, translate)
    printed = Printed(translate, {} if kernel else {"Primal": translate.problem(problem)})
    if structure.unsupported and resolved.follows_primal("dual"):
        return _hand_written(sampled, printed, steps or kernel)
    derived = Derived.of(parts.whole if parts else structure, DECLARE)
    shown = Derived.of(parts.fixed) if parts else derived
    if kernel:
        derivation = _derive_with_kernels(printed, shown, subproblem, title)
    else:
        if resolved.nonconvex:
            printed.stated[title] = translate.problem(convex)
        derivation = _derive(printed, shown, steps)
        if translate.parts:
            printed.remarks.append("The matrices of rows have no column of ones here.")
    if parts:
        printed.elimination = WeightElimination(derivation, parts)
        if printed.steps:
            printed.steps.primal.objective += printed.elimination.cost
            printed.steps.primal.constraints += printed.elimination.limits
        if steps:
            printed.remarks.append(
                "The Lagrangian and its conditions are for fixed kernel weights."
            )
    explain_masks(masks, convex, problem, derivation)
    fixed = sampled.fixed | _absorbed(printed, convex) | _degenerate_parameters(convex, sampled)
    _add_remarks(printed, sampled, fixed)
    primal = convex if resolved.nonconvex else with_known_signs(sampled.written)
    conic = is_conic(derived.structure)
    return Worked(primal, derived.posed.problem, conic, derived.recover, printed, subproblem)


def _derive(printed: Printed, derived: Derived, steps: bool, general: bool = True) -> Derivation:
    writer = Writer(derived.structure, printed.translate, general)
    printed.derivation = Derivation(writer, derived.groups)
    if steps:
        printed.steps = LagrangianSteps(printed.derivation)
        printed.stated["Primal with slacks"] = printed.steps.primal
    return printed.derivation


def _derive_with_kernels(
    printed: Printed, derived: Derived, subproblem: Subproblem, title: str
) -> Derivation:
    translate, spaces = printed.translate, list(subproblem.partition.geometry.spaces)
    writer = KernelWriter(derived.structure, translate, spaces)
    printed.derivation = KernelDerivation(writer, derived.groups)
    printed.steps = LagrangianSteps(printed.derivation)
    printed.outputs = decision.outputs(writer, subproblem)
    # The matrices that both problems use are defined with the first.
    primal, dual = printed.steps.primal, printed.derivation.dual
    primal.definitions = writer.definitions()
    dual.definitions = [each for each in dual.definitions if each not in primal.definitions]
    printed.stated[f"{title} in terms of K"] = primal
    if translate.printed_rows:
        raise SolveError(
            f"There is no kernel form: the primal computes a constant from the features in "
            f"{', '.join(sorted(translate.printed_rows))}. Compute it from view.kernel instead."
        )
    return printed.derivation


def _hand_written(sampled: Sampled, printed: Printed, more: bool) -> Worked:
    if more:
        raise SolveError(
            f"The primal of {type(sampled.resolved).__name__} is not convex, so no dual is "
            "derived, and there are no steps and no kernel form. Without them, its written dual "
            "is printed."
        )
    subproblem = sampled.subproblem
    symbolic, symbols = with_symbols(sampled.resolved, lambda x: dual_roots(x, subproblem))
    dual = symbolic.dual(subproblem)  # type: ignore[attr-defined]
    title = "Dual (hand-written: the primal is not convex)"
    printed.stated[title] = printed.translate.problem(dual.problem)
    sampled.symbols = {k: x for k, x in symbols.items() if k in sampled.symbols}
    _add_remarks(printed, sampled, sampled.fixed)
    return Worked(sampled.written, dual.problem, True, dual.recover, printed, sampled.subproblem)


def _warn_of_broadcasts(problem: cp.Problem) -> None:
    message = broadcast_warning(problem)
    if message:
        warn(message)


def _has_only_ridges(structure: Structure) -> bool:
    plain = [t for block in structure.blocks for t in block.arguments if t.is_plain]
    under_a_norm = any(t.parts[0].unknown.role is Role.NORMAL_AND_BIAS for t in plain)
    return not under_a_norm and all(each.is_ridge or each.name for each in structure.squares)


def _absorbed(printed: Printed, problem: cp.Problem) -> dict[str, Any]:
    """The parameters whose numbers went into the dual, and not their names."""
    assert printed.derivation is not None
    shown = symbols_in(printed.derivation.dual.lines(), as_lines(printed.names.definitions))
    found = {printed.translate.name_of(each): each.value for each in problem.parameters()}
    return {name: value for name, value in found.items() if name not in shown}


def _degenerate_parameters(problem: cp.Problem, sampled: Sampled) -> dict[str, float]:
    """The parameters at whose value a loss is of a special kind, as a pinball loss is at 1."""

    def outline() -> list:
        structure = analysed(problem, sampled.subproblem, sampled.translate.apart)
        arguments = [(len(t.parts), t.offset is ZERO) for t in structure.arguments()]
        return [*(block.loss.kind for block in structure.blocks), *arguments]

    found, before = dict[str, float](), outline()
    for name, symbol in sampled.symbols.items():
        number = float(symbol.value)
        symbol.value = number * (1 - 1e-6)
        if outline() != before:
            found[name] = number
        symbol.value = number
    return found


def _say_derived_at(fixed: Mapping[str, Any], printed: Printed) -> None:
    parts: list[str | Formula] = []
    for name, value in fixed.items():
        number = isinstance(value, float | np.ndarray) and not np.ndim(value)
        text = f" = {value:.9g}" if number else " as it is now" if np.ndim(value) else f" = {value}"
        parts += [", ", Formula.named(name), text]
        printed.names.shared.add(name)
    if parts:
        printed.remarks.append(("This was derived for ", *parts[1:], "."))


def _add_remarks(printed: Printed, sampled: Sampled, fixed: Mapping[str, Any]) -> None:
    for name in sampled.subproblem.state_values:
        printed.names.note(name, " is constant in each round, and update_state then changes it.")
    _say_derived_at(fixed, printed)
    for entry in entries(sampled.resolved):
        if entry.number and entry.name not in sampled.symbols:
            reason = " was used as a number, because a symbol cannot take its place here."
            printed.remarks.append((Formula.named(entry.name), reason))
    if not sampled.is_sample:
        return
    if takes_all_classes(sampled.resolved):
        printed.remarks.append("This is for three classes.")
    if "row data" in sampled.subproblem.usage.kinds:
        printed.remarks.append("This is for row data that holds only ones and twos.")
    if sampled.depends_on_size:
        d = sampled.subproblem.partition.geometry.spaces[0].size
        sizes = sampled.subproblem.sizes() | {"d": d}
        listed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
        printed.cautions.append(
            f"The terms or indices above depend on the size of the data. They are for {listed}."
        )
