"""The working of one problem: its dual in numbers, and all that is printed about it.

A problem, of which a twin model has two, goes through these steps:

1. `symbols.py` builds a formulation's primal with a symbol for every number that can change.
2. `preparation.py` analyses it as a person would, and derives its dual in numbers.
3. `printing/` derives the same dual as formulas, and `kernel_weights.py` eliminates any weights.
4. A `Working` gathers these into the sections of a page, with notes on what they rest on.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from ..analysis.affine import ZERO, Role
from ..analysis.loops import with_vector_variables
from ..analysis.losses import Perspective
from ..analysis.structure import Structure
from ..analysis.trees import before_broadcast, is_named, nodes, roots
from ..errors import SolveError
from ..language.dual import Dual
from ..language.formulation import (
    Formulation,
    takes_all_classes,
)
from ..language.matrices import Partition
from ..language.subproblems import Margin, Regression, Subproblem
from ..solvers.nonconvex import Tree, first_majoriser
from ..solvers.problem import DECLARE
from .kernel_weights import WeightElimination, split
from .preparation import (
    Derived,
    analysed,
    is_conic,
    uses_parts,
    without_inner_problems,
)
from .printing.decision import outputs
from .printing.derivation import Derivation
from .printing.formulas import Formula
from .printing.kernels import KernelDerivation, KernelWriter, under_a_norm
from .printing.stacked import Matrices, StackedDual
from .printing.statements import (
    Line,
    Phrase,
    Program,
    Relation,
    Sections,
    Sentence,
    as_lines,
    symbols_in,
)
from .printing.steps import LagrangianSteps
from .printing.translation import HUBER, Names, Translation, names_for
from .printing.writer import Writer
from .symbols import Sampled, dual_roots, entries, with_known_signs, with_symbols

SIGN = (
    "A multiplier of a constraint of the dual is taken with the dual as a minimisation, and "
    "multiplies the left side minus the right."
)


@dataclass
class Working:
    """One problem with its `dual` in numbers, and everything that is printed about it.

    `stated` holds the primal under its title, and then a majoriser or a hand-written dual.
    """

    primal: cp.Problem
    dual: Derived | Dual
    translate: Translation
    stated: dict[str, Program]
    subproblem: Subproblem | None = None
    derivation: Derivation | None = None
    steps: LagrangianSteps | None = None
    elimination: WeightElimination | None = None
    outputs: list[Relation] = field(default_factory=list)
    remarks: list[Sentence | str] = field(default_factory=list)
    caution: str = ""

    @property
    def names(self) -> Names:
        return self.translate.names

    def derive(self, derived: Derived, steps: bool, general: bool = True) -> Derivation:
        """The plain form. For `general`, see `Writer`."""
        writer = Writer(derived.structure, self.translate, general)
        self.derivation = Derivation(writer, derived.groups)
        if steps:
            self.steps = LagrangianSteps(self.derivation)
            self.stated["Primal with slacks"] = self.steps.primal
        return self.derivation

    def derive_with_kernels(
        self, derived: Derived, subproblem: Subproblem, title: str
    ) -> Derivation:
        """The kernel form, whose primal is always the one with slacks."""
        writer = KernelWriter(derived.structure, self.translate, subproblem)
        self.derivation = KernelDerivation(writer, derived.groups)
        self.steps = LagrangianSteps(self.derivation)
        self.steps.primal.definitions = writer.definitions()
        self.stated[f"{title} in terms of K"] = self.steps.primal
        if self.translate.printed_rows:
            raise SolveError(
                f"There is no kernel form: the primal computes a constant from the features in "
                f"{', '.join(sorted(self.translate.printed_rows))}. Compute it from view.kernel "
                "instead."
            )
        return self.derivation

    def say_derived_for(self, fixed: Mapping[str, Any]) -> None:
        """State the values that the formulas rest on."""
        parts: list[Phrase] = []
        for name, value in fixed.items():
            if np.ndim(value):
                text = " as it is now"
            else:
                text = f" = {value:.9g}" if isinstance(value, float | np.ndarray) else f" = {value}"
            parts += [", ", Formula.named(name), text]
        if parts:
            self.remarks.append(("This was derived for ", *parts[1:], "."))

    def stacked(self) -> StackedDual:
        if not self.derivation:
            raise SolveError("There is no stacked form: the primal is not convex.")
        return StackedDual(self.derivation)

    def matrices(self) -> Matrices:
        """A kernel form's S squares K, which loses digits. The plain form has the same H."""
        stacked = self.stacked()
        if self.outputs and stacked.derivation.blocks:
            assert isinstance(self.dual, Derived)
            stacked = StackedDual(plain_form(self.dual))
        return stacked.matrices()

    def sections(self, steps: bool, minimise: bool, stacked: bool, in_rule: set[str]) -> Sections:
        """In the order of the page, which leaves out those that are empty.

        `in_rule` holds the symbols of the decision function.
        """
        found = {title: program.lines() for title, program in self.stated.items()}
        remarks = [HUBER] * self.translate.has_huber + self.remarks
        if steps and self.steps:
            found |= self.steps.sections()
        if self.elimination:
            found |= self.elimination.sections
        if self.derivation:
            dual = self.derivation.dual
            if minimise and dual.sense == "maximise":
                dual = dual.flipped()
                remarks.append("The optimal value of this dual is minus the primal's.")
            title = "Dual (with a conic part)" if is_conic(self.derivation.structure) else "Dual"
            found[title] = dual.lines()
        if stacked:
            found |= self.stacked().sections(folded=bool(self.translate.n_folded))
        if self.derivation:
            recovery = self.derivation.recovery
            found["Recovery"] = as_lines(
                (x.sides[0], " is the multiplier of ", x.multiplier_of) if x.multiplier_of else x
                for x in recovery
            )
            if steps and any(x.multiplier_of for x in recovery):
                remarks.append(SIGN)
            found["Multipliers"] = as_lines(self.derivation.legend)
            found["Outputs"] = as_lines(self.outputs)
            writer = self.derivation.writer
            if isinstance(writer, KernelWriter) and any(name[0] == "w" for name in in_rule):
                found["Outputs"] += as_lines(writer.lengths_of_normals())
        closing = as_lines(remarks)
        found["Notes"] = self._notes(symbols_in(*found.values(), closing)) + closing
        if self.caution:
            found["Caution"] = as_lines([self.caution])
        return found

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


def plain_form(derived: Derived) -> Derivation:
    """The dual as formulas, under names of their own."""
    translate = Translation(names_for(derived.structure.problem))
    translate.take_apart(derived.structure.reader)
    return Derivation(Writer(derived.structure, translate), derived.groups)


def of_problem(problem: cp.Problem, steps: bool, reserved: Iterable[str]) -> Working:
    """`reserved` holds the names that the user has chosen, which nothing else may take."""
    joined, scalars = with_vector_variables(without_inner_problems(problem))
    derived = Derived(replace(analysed(joined, None, False), substitutes=scalars))
    translate = Translation(names_for(joined, reserved))
    working = Working(problem, derived, translate, {"Primal": translate.problem(joined)})
    derivation = working.derive(derived, steps, general=bool(joined.parameters()))
    working.say_derived_for(_absorbed(joined, derivation))
    return working


def of_formulation(
    formulation: Formulation,
    partition: Partition,
    plane: int,
    steps: bool = False,
    kernel: bool = False,
    reserved: Iterable[str] = (),
    is_sample: bool = True,
    folded: bool = False,
) -> Working:
    """With symbols for the hyper-parameters, or if that fails with their numbers.

    If it is to be `folded`, whatever belongs to a view is named by that view's number.
    """

    def attempt(symbols: bool) -> Working:
        sampled = Sampled(formulation, partition, plane, reserved, symbols, is_sample)
        return _of_sample(sampled, steps, kernel, folded)

    # cvxpy may be unable to tell the sign of a term such as 1 - tau without its number.
    with suppress(SolveError):
        return attempt(symbols=True)
    return attempt(symbols=False)


def _of_sample(sampled: Sampled, steps: bool, kernel: bool, folded: bool) -> Working:
    resolved = sampled.resolved
    subproblem = sampled.subproblem
    translate = sampled.translate
    convex = problem = sampled.problem
    if resolved.nonconvex:
        convex = first_majoriser(Tree(subproblem, problem), type(resolved).__name__).problem
    places = translate.names.places
    places.find(convex, subproblem)
    if folded:
        places.rename_leaves(convex)
        translate.n_folded = len(subproblem.views if resolved.multi_view else subproblem.planes)
    title, masks = _name_constants(convex, problem, translate.names)

    # Analyse it, with a twin's v taken `apart` into w and b where that reads better.
    apart = uses_parts(problem, subproblem)
    with subproblem.usage.watch():
        structure = analysed(convex, subproblem, apart)
    if kernel and not apart and (structure.blocks_of(Perspective) or _has_only_ridges(structure)):
        structure = analysed(convex, subproblem, True)
    translate.take_apart(structure.reader)
    if structure.unsupported and resolved.follows_primal("dual"):
        return _hand_written(sampled, steps or kernel or folded)
    weights = split(structure, subproblem, translate)

    # Derive the dual. With kernel weights, the formulas start from the problem for fixed weights.
    kept = {mu.variable for mu, _ in weights.entries} if weights else set()
    named = partial(places.with_letters, taken=set(translate.names.taken), kept=kept)
    derived = Derived(weights.whole if weights else structure, DECLARE, named=named)
    shown = Derived(weights.inner, named=named) if weights else derived
    primal = convex if resolved.nonconvex else with_known_signs(sampled.written)
    working = Working(primal, derived, translate, {}, subproblem, elimination=weights)
    if kernel:
        derivation = working.derive_with_kernels(shown, subproblem, title)
    else:
        working.stated = {"Primal": translate.problem(problem), title: translate.problem(convex)}
        derivation = working.derive(shown, steps)
        if translate.parts and not steps:
            working.remarks.append("The matrices of rows have no column of ones here.")
    if steps:
        _explain_data(derivation.writer, subproblem)
    if steps or kernel:
        working.outputs = outputs(derivation.writer, subproblem)
    if weights:
        weights.eliminate(derivation, working.steps)
        if steps:
            working.remarks.append(
                "The Lagrangian and its conditions are for fixed kernel weights."
            )

    _explain_masks(masks, convex, problem, derivation)
    fixed = sampled.fixed | _absorbed(convex, derivation) | _degenerate_parameters(convex, sampled)
    if folded:  # all views have the same value
        fields = {each.name: each.field for each in entries(resolved)}
        fixed = {fields.get(name, name): value for name, value in fixed.items()}
    elif sampled.is_sample and takes_all_classes(resolved):
        working.remarks.append("This is for three classes.")
    _add_remarks(working, sampled, fixed)
    return working


def _hand_written(sampled: Sampled, wants_more: bool) -> Working:
    """The formulation's own `dual`, for a primal that is not convex."""
    if wants_more:
        raise SolveError(
            f"The primal of {type(sampled.resolved).__name__} is not convex, so no dual is "
            "derived, and there are no steps and no kernel form, and no sums over any number of "
            "views. Without them, its written dual is printed."
        )
    subproblem = sampled.subproblem
    translate = sampled.translate
    symbolic, symbols = with_symbols(sampled.resolved, lambda x: dual_roots(x, subproblem))
    dual = symbolic.dual(subproblem)  # type: ignore[attr-defined]
    stated = {
        "Primal": translate.problem(sampled.problem),
        "Dual (hand-written: the primal is not convex)": translate.problem(dual.problem),
    }
    working = Working(sampled.written, dual, translate, stated, subproblem)
    sampled.symbols = {k: x for k, x in symbols.items() if k in sampled.symbols}
    _add_remarks(working, sampled, sampled.fixed)
    return working


def _has_only_ridges(structure: Structure) -> bool:
    """Whether no square joins w and b, and no norm holds both, so that b needs no matrix."""
    if any(x.role is Role.NORMAL_AND_BIAS for x in under_a_norm(structure)):
        return False
    return all(each.name for each in structure.other_squares)


# What the formulas rest on

# The data's letters. A class is named by a symbol, since the second plane swaps A and B.
A = Formula.named("A")
B = Formula.named("B")
DATA: dict[str, Sentence] = {
    "A": (" holds the rows of class ", A),
    "B": (" holds the rows of class ", B),
    "W": (" holds the rows of the other classes",),
    "X": (" holds the labelled rows",),
    "U": (" holds the unlabelled rows",),
    "J": (" holds all the rows",),
    "Phi": (" holds all the rows",),
    "L": (" is the Laplacian of the neighbour graph",),
}


def _explain_data(writer: Writer, subproblem: Subproblem) -> None:
    """A full derivation says what its data's symbols stand for."""
    translate = writer.translate
    names = writer.names
    is_twin = subproblem.vectors[0].bias
    for name in sorted(names.shared):
        letter = name.partition("_")[0]
        if letter in DATA and (letter == "L" or name in translate.printed_rows):
            has_ones = is_twin and letter != "L" and not translate.parts
            names.note(name, *DATA[letter], " with a column of ones" * has_ones + ".")
    if isinstance(writer, KernelWriter):  # the rows are printed without their view, as in K(A, Z)
        for letter in sorted(writer.letters & DATA.keys()):
            names.note(letter, *DATA[letter], ".")
        writer.explain_substitution()
    if isinstance(subproblem, Regression):
        names.note("y", " holds the targets.")
    elif isinstance(subproblem, Margin):
        names.note("y", " holds the labels +1 and -1.")
    names.note("e", " holds the rows' weights", *(" in class ", B) * is_twin, ".")
    names.note("e_A", " holds the rows' weights in class ", A, ".")


def _absorbed(problem: cp.Problem, derivation: Derivation) -> dict[str, Any]:
    """The parameters whose numbers went into the dual, and not their names."""
    shown = symbols_in(derivation.dual.lines())
    found = {derivation.writer.translate.name_of(x): x.value for x in problem.parameters()}
    return {name: value for name, value in found.items() if name not in shown}


def _degenerate_parameters(problem: cp.Problem, sampled: Sampled) -> dict[str, float]:
    """The parameters at whose value a loss is of a special kind, as a pinball loss is at 1."""

    def outline() -> list:
        structure = analysed(problem, sampled.subproblem, apart=True)
        arguments = [(len(t.parts), t.offset is ZERO) for t in structure.arguments()]
        return [*(block.loss.kind for block in structure.blocks), *arguments]

    found = dict[str, float]()
    before = outline()
    for name, symbol in sampled.symbols.items():
        number = float(symbol.value)
        symbol.value = number * (1 - 1e-6)
        if outline() != before:
            found[name] = number
        symbol.value = number
    return found


def _add_remarks(working: Working, sampled: Sampled, fixed: Mapping[str, Any]) -> None:
    subproblem = sampled.subproblem
    remarks = working.remarks
    for name in subproblem.state_values:
        working.names.note(name, " is constant in each round, and update_state then changes it.")
    working.say_derived_for(fixed)
    if not sampled.is_sample:
        return
    if "row data" in subproblem.usage.needs and sampled.reads_ids():
        remarks.append("This is for row data that holds only ones and twos.")
    if sampled.depends_on_size:
        sizes = subproblem.sizes() | {"d": subproblem.partition.geometry.spaces[0].size}
        listed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
        working.caution = (
            f"The terms or indices above depend on the size of the data. They are for {listed}."
        )


# A majoriser's constants. `solvers/nonconvex.py` gives each kind of them its own letter.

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


def _name_constants(
    convex: cp.Problem, problem: cp.Problem, names: Names
) -> tuple[str, list[cp.Constant]]:
    """Give the majoriser's constants names that the user has not taken.

    Return the heading of the convex problem, and the masks, which pick the active pieces.
    """
    title = "Primal" if convex is problem else "Majoriser"
    masks = []
    users = set(nodes(roots(problem)))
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


def _explain_masks(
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
    for (_, multipliers), conjugate in zip(derivation.blocks, derivation.conjugates):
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
