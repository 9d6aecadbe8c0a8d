"""The dual of a cvxpy problem or of a formulation's primal, with its printed pages."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from ..analysis.affine import ZERO, Role
from ..analysis.kernel_weights import perspectives
from ..analysis.structure import Structure
from ..analysis.trees import before_broadcast, broadcast_warning, is_named, nodes, roots
from ..errors import SolveError, warn
from ..geometry.kernels import dense
from ..language.formulation import (
    Formulation,
    TwinFormulation,
    TwinRegressionFormulation,
    fields,
    is_sequence,
    takes_all_classes,
)
from ..language.matrices import Partition
from ..language.samples import sample_views, suggesting_data
from ..language.subproblems import Subproblem
from ..solvers.nonconvex import Tree, first_majoriser
from ..solvers.problem import DECLARE
from .kernel_weights import WeightElimination, split
from .preparation import Derived, analysed, uses_parts, with_vector_variables
from .printing import kernels as decision
from .printing.derivation import Derivation, LagrangianSteps
from .printing.formulas import Formula
from .printing.kernels import KernelDerivation, KernelWriter
from .printing.notation import Renaming, Symbols, checked, in_ascii, printable
from .printing.statements import (
    Line,
    Page,
    Program,
    Relation,
    Sections,
    Sentence,
    as_latex,
    as_lines,
    as_text,
    symbols_in,
)
from .printing.translation import HUBER, Names, Translation, names_for
from .printing.writer import Writer
from .symbols import Sampled, dual_roots, entries, sample, with_known_signs, with_symbols

NO_SOLUTION = {
    "infeasible": "The dual is infeasible, so the primal is unbounded or infeasible too.",
    "unbounded": "The dual is unbounded, so the primal is infeasible.",
}


class DualProblem(cp.Problem):
    """A dual that refuses to be solved once a parameter of its primal has changed."""

    snapshot: tuple[tuple[cp.Parameter, np.ndarray], ...] = ()

    def require_current(self) -> None:
        for parameter, value in self.snapshot:
            if parameter.value is None or not np.array_equal(dense(parameter.value), value):
                raise ValueError(
                    f"The parameter {parameter.name()} has changed since this dual was derived. "
                    "Call dualize again."
                )

    def solve(self, *args: Any, **keywords: Any) -> Any:
        self.require_current()
        return super().solve(*args, **keywords)


@dataclass(frozen=True, repr=False)
class Dualization:
    """A primal, and a dual `problem` of the same optimal value. `conic` marks a conic part."""

    primal: cp.Problem
    problem: DualProblem
    conic: bool
    _worked: list[Worked]
    _pages: list[Page]

    @property
    def multipliers(self) -> dict[str, cp.Variable]:
        """The dual's variables by name. Of two planes, the second's names end in a tilde."""
        return {
            variable.name() + "~" * k: variable
            for k, each in enumerate(self._worked)
            for variable in each.problem.variables()
        }

    def recover(self) -> None:
        """Set the primal's variables from the solved dual."""
        self.problem.require_current()
        status = (self.problem.status or "").removesuffix("_inaccurate")
        if status in NO_SOLUTION:
            raise ValueError(f"There is no solution to recover. {NO_SOLUTION[status]}")
        if any(variable.value is None for variable in self.problem.variables()):
            raise ValueError(
                f"The dual has no solution to recover from (its status is {self.problem.status}). "
                "Call .problem.solve() first."
            )
        for each in self._worked:
            each.recover()

    def text(self, ascii: bool = False) -> str:
        """The plain text; with `ascii`, for a file that cannot hold Greek letters."""
        return in_ascii(as_text(self._pages)) if ascii else as_text(self._pages)

    def latex(self) -> str:
        """An align* environment for amsmath, or several if one would not fit on a page."""
        return as_latex(self._pages)

    def __repr__(self) -> str:
        return printable(self.text())

    def _repr_latex_(self) -> str:
        return self.latex()


def dual_of(
    problem: cp.Problem | Formulation,
    partition: Partition | None,
    n_views: int | None,
    steps: bool,
    kernel: bool,
    plane: Literal[1, 2, "both"],
    symbols: Symbols | None,
    minimise: bool,
) -> Dualization:
    """See `twinview.dualize`. Without a `partition`, a formulation is built on sample data."""
    given = checked(symbols)
    reserved = [name for names in given.values() for name in names if name not in given]
    if plane not in (1, 2, "both"):
        raise ValueError(f"plane is 1, 2 or 'both', got {plane!r}.")
    by_class = isinstance(problem, TwinFormulation)
    if plane != 1 and not (by_class or isinstance(problem, TwinRegressionFormulation)):
        raise ValueError(f"Only a twin model has a problem for each plane, but plane is {plane!r}.")
    planes = [0, 1] if plane == "both" else [plane - 1]
    rule: list[Line] = []
    if isinstance(problem, cp.Problem):
        if kernel:
            raise ValueError("kernel=True needs a formulation: a cvxpy Problem has no views.")
        worked, per_plane = [of_problem(problem, steps, reserved)], set[str]()
    else:
        is_sample, per_plane = partition is None, _per_plane(problem)
        if partition is None:
            n_views = n_views or sample_views(problem)
            problem.check(n_views)
            partition = sample(problem, n_views, 0)
        with suggesting_data("dualize", partition) if is_sample else nullcontext():
            worked = [
                of_formulation(problem, partition, k, steps, kernel, reserved, is_sample)
                for k in planes
            ]
        first = worked[0]
        if kernel and first.subproblem:
            rule = as_lines(decision.rule(problem, first.subproblem, first.primal.variables()))
    pages = []
    for k, each in zip(planes, worked):
        sections = each.printed.sections(steps, minimise, _outputs(each, symbols_in(rule)))
        own = each.printed.names.of_one_plane() | per_plane
        rename = Renaming(given, second=k == 1, own=own, by_class=by_class)
        if plane == 1:
            pages.append(Page(sections, rename))
        elif by_class:
            pages.append(Page(sections, rename, "The plane of class ", rename.given("AB"[k])))
        else:
            pages.append(Page(sections, rename, ("The lower plane", "The upper plane")[k]))
    if rule:
        pages.append(Page({"Decision function": rule}, Renaming(given)))
    _check_symbols(pages, given)
    return _assembled(worked, pages)


def _assembled(worked: list[Worked], pages: list[Page]) -> Dualization:
    """The problems of two planes share no variable, so they are solved as their sum."""
    primal, whole = worked[0].primal, worked[0].problem
    for second in worked[1:]:
        primal, whole = primal + second.primal, whole + second.problem
    dual = DualProblem(whole.objective, whole.constraints)
    dual.snapshot = tuple((x, np.array(dense(x.value))) for x in primal.parameters())
    return Dualization(primal, dual, any(each.conic for each in worked), worked, pages)


def _per_plane(formulation: Formulation) -> set[str]:
    """The hyper-parameters that were given a value for each plane."""
    return {
        field.name
        for field in fields(formulation)
        if formulation.unit_of(field) == "plane" and is_sequence(getattr(formulation, field.name))
    }


def _outputs(worked: Worked, in_rule: set[str]) -> list[Relation]:
    """Each f(x), and each |w| if the rule uses one."""
    found, derivation = list(worked.printed.outputs.values()), worked.printed.derivation
    writer = derivation and derivation.writer
    if isinstance(writer, KernelWriter) and any(name[0] == "w" for name in in_rule):
        found += decision.lengths(writer)
    return found


def _check_symbols(pages: list[Page], given: dict[str, tuple[str, ...]]) -> None:
    used, every = set[str | None](), set[str]()
    for sections, rename, *_ in pages if given else []:
        names = symbols_in(*sections.values())
        rename.require_distinct(names)
        used |= {rename.key(rename.of_class(name)) for name in names}
        every |= names
    unknown = [name for name in given if name not in used]
    if unknown:
        raise ValueError(
            f"symbols renames {unknown[0]!r}, which is not printed. The symbols are: "
            f"{', '.join(sorted(every))}."
        )


# Work out one problem: its dual in numbers, and all that is printed about it.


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


# The names of a majoriser's constants, and the notes that explain them.

NOTES = {
    "g": " holds the slopes of a concave term at the last round's solution.",
    "G": " is the Jacobian of a concave term at the last round's solution.",
    "h": " makes a tangent touch its term at the last round's solution.",
    # The constants that replace a smooth loss, entry by entry.
    "z": " is the argument t of the smooth loss g(t) at the last round's solution.",
    "p": " is g'(z), less the jumps at the convex kinks below z, for a smooth loss g with the "
    "argument z at the last round's solution.",
    "q": " is max(g''(z), m) / 2. Here m is a hundredth of |g'(z)| / (1 + |z|), or 0 where the "
    "linear term and the hinges already have a minimum. Entries under 1e-9 of the largest are 0.",
    "j": " is the jump of g' at a convex kink.",
    "k": " is the argument at which g has a convex kink.",
}
ACTIVE = " is the active piece at the last round's solution, and 0 elsewhere."


def name_constants(
    convex: cp.Problem, problem: cp.Problem, names: Names
) -> tuple[str, list[cp.Constant]]:
    """Give the majoriser's constants names that the user has not taken.

    Return the heading of the convex problem, and the masks, which pick the active pieces.
    """
    title, masks, users = "Majoriser", [], set(nodes(roots(problem)))
    for constant in [x for x in convex.constants() if x not in users and is_named(x)]:
        letter = constant.name()[0]
        if letter == "m" or letter in NOTES:
            constant._name = names.own(constant.name(), "majoriser")
        if letter == "m":
            masks.append(constant)
        elif letter in NOTES:
            names.note(constant.name(), NOTES[letter])
        if letter == "p":  # the quadratic model of a smooth loss need not lie above it
            title = "One round"
    return title, masks


def explain_masks(
    masks: list[cp.Constant], convex: cp.Problem, problem: cp.Problem, derivation: Derivation
) -> None:
    """Say which piece each mask picks, and what a division by its zeros means."""
    names = derivation.names
    products = [node for node in nodes(roots(convex)) if isinstance(node, cp.multiply)]
    pieces = {before_broadcast(each.args[0]): before_broadcast(each.args[1]) for each in products}
    for mask in masks:
        piece = pieces[mask]
        if isinstance(derivation, KernelDerivation):  # the piece's formula is in the features
            names.note(mask.name(), f" is 1 where {_place(piece, problem)}{ACTIVE}")
        else:
            names.note(mask.name(), " is 1 where ", derivation.writer.translate(piece), ACTIVE)
    for multipliers, conjugate in zip(derivation.multipliers, derivation.conjugates):
        shown = symbols_in(as_lines([conjugate]))
        divisors = [Formula.named(mask.name()) for mask in masks if mask.name() in shown]
        for a in multipliers if divisors else ():
            derivation.writer.zero_weights(a, divisors)


def _place(piece: cp.Expression, problem: cp.Problem) -> str:
    """The piece's position in words, or a general phrase if it is not a node of the primal."""
    places = {
        f"argument {k} of its {type(node).__name__}"
        for node in nodes(roots(problem))
        if isinstance(node, cp.minimum | cp.maximum)
        for k, argument in enumerate(node.args, 1)
        if before_broadcast(argument) is piece
    }
    return places.pop() if len(places) == 1 else "the term that it weighs"


# Everything that is printed for one problem, in sections.


@dataclass
class Printed:
    """`stated` holds the primal under its title, and then a majoriser or a hand-written dual."""

    translate: Translation
    stated: dict[str, Program] = field(default_factory=dict)
    derivation: Derivation | None = None
    steps: LagrangianSteps | None = None
    elimination: WeightElimination | None = None
    outputs: dict[str, Relation] = field(default_factory=dict)
    remarks: list[Sentence | str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return self.translate.names

    def sections(self, steps: bool, minimise: bool, decision: list[Relation]) -> Sections:
        """In the order of the page, without those that are empty."""
        found = {title: program.lines() for title, program in self.stated.items()}
        remarks = as_lines([HUBER] * self.translate.has_huber + self.remarks)
        if steps and self.steps:
            found |= self.steps.sections()
        if self.elimination:
            found |= self.elimination.sections()
        if self.derivation:
            dual = self.derivation.dual
            if minimise and dual.sense == "maximise":
                dual = dual.flipped()
                remarks += as_lines(["The optimal value of this dual is minus the primal's."])
            found["Dual (with a conic part)" if is_conic(self.derivation.structure) else "Dual"] = (
                dual.lines()
            )
            found["Recovery"] = as_lines(self.derivation.recovery)
            found["Multipliers"] = as_lines(self.derivation.legend())
        if self.elimination:
            found["Multipliers"] += as_lines(self.elimination.legend())
        found["Outputs"] = as_lines(decision)
        found["Notes"] = self._notes(symbols_in(*found.values(), remarks)) + remarks
        found["Caution"] = as_lines(self.cautions)
        return {title: lines for title, lines in found.items() if lines}

    def _notes(self, shown: set[str]) -> list[Line]:
        """The notes on the printed symbols, and then on the symbols that those notes use."""
        found: list[Line] = []
        explained: set[str] = set()
        while shown:
            new = as_lines(note for (name, _), note in self.names.notes.items() if name in shown)
            found += new
            explained |= shown
            shown = symbols_in(new) - explained
        return found


def is_conic(structure: Structure) -> bool:
    """Whether some term was taken in the conic form that cvxpy gives it."""
    return any(block.loss.kind == "conic" for block in structure.blocks)
