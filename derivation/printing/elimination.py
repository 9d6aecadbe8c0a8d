"""The step from the dual for fixed kernel weights mu to the dual without them.

For fixed mu, the dual's objective is D - mu's, where s_k is a quadratic form in kernel k. The least
value over mu >= 0 of the remaining terms has a dual of its own, which only gets lower as s grows.
"""

from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp

from ...analysis.structure import Structure
from ...analysis.summands import Summand
from ...analysis.unknowns import Unknown
from . import functions
from .atoms import Call
from .derivation import Derivation, UnknownGroup
from .features import Writer
from .formulas import ZERO, Formula
from .names import subscripted
from .statements import (
    IsMultiplier,
    MultiplierOf,
    Program,
    Relation,
    Sections,
    Sentence,
    as_lines,
    listed,
    related,
)
from .translation import Translation

Weight = tuple[Unknown, int]  # one kernel weight: its vector, and its place there


class WeightSplit(NamedTuple):
    """A primal as its problem for `fixed` weights, and what it says about the weights alone.

    `whole` is the structure that was split, with its multipliers named as in the two parts.
    `costs` holds the terms in the weights and `constraints` their constraints. In `relaxed`, each
    curved constraint has joined those terms, times the multiplier that `prices` gives it.
    """

    whole: Structure
    fixed: Structure
    entries: dict[Weight, Formula]
    relaxed: Structure
    costs: list[Summand]
    constraints: list[cp.Constraint]
    prices: list[tuple[Formula, cp.Constraint]]


def entry_symbol(entry: Weight, translate: Translation) -> Formula:
    """mu_1 for mu[0], since the kernels are numbered from 1."""
    mu, place = entry
    whole = translate(mu.variable)
    if mu.size == 1:
        return whole.collapsed()
    name = subscripted(translate.name_of(mu.variable), place + 1)
    write = lambda notation, _: notation.symbol(name)  # noqa: E731
    return Formula.scalar(Call((1, 1), name, (whole,), lambda x: x[place], write))


class _WeightDerivation(Derivation):
    """The dual of the terms in the weights, minus mu's, over mu >= 0."""

    def __init__(self, writer: Writer, gains: dict[Unknown, Formula]) -> None:
        self.gains = gains
        super().__init__(
            writer, [UnknownGroup([x], True, False) for x in writer.structure.unknowns]
        )

    def add_free(self, unknown: Unknown) -> None:
        if unknown not in self.gains:
            super().add_free(unknown)
            return
        s, xi, mu = self.gains[unknown], self.xi(unknown), self.writer.symbol(unknown)
        ridge = self.quadratics.hessian([unknown])
        if ridge:
            excess = functions.formed("pos", s.shape, cp.pos, (s + xi).factored())
            self.dual.objective -= functions.squared_over(functions.norm(excess), ridge * 2)
            self.recovery.append(related(mu, "==", ridge.factor().collapsed() ** -1 * excess))
            return
        limit = related(s, "<=", (-xi).positive_first().factored())
        self.dual.constraints.append(limit)
        self.recovery.append(IsMultiplier("==", (mu, Formula.of(MultiplierOf(mu.shape, limit)))))


def _with_scalar_ridges(structure: Structure, weights: set[Unknown]) -> Structure:
    """Any square other than a multiple of |mu|^2 gets multipliers."""
    squares = []
    for k, square in enumerate(structure.squares, start=1):
        scale, _, _, unknown = square.argument.parts[0]
        uniform = square.is_ridge and square.weight.is_scalar and scale.is_scalar
        if not (uniform and unknown in weights):
            square = square.rooted()._replace(name=square.name or f"zeta_{k}")
        squares.append(square)
    return replace(structure, squares=squares).lifted()


class WeightElimination:
    """Turns the `derivation` for fixed weights into that of the whole problem.

    `fixed` keeps the dual for fixed weights, and `weights` is the problem that is left in them.
    """

    def __init__(self, derivation: Derivation, terms: WeightSplit) -> None:
        self.names, self.translate = derivation.names, derivation.writer.translate
        self.terms, inner = terms, derivation.dual
        rest, coupling, forms, symbols = inner.objective, ZERO, [], {}
        for k, (entry, mu) in enumerate(terms.entries.items(), start=1):
            own = Formula(tuple(p for p in rest.products if mu.atom in dict(p.scalars)))
            symbols[entry] = self.names.define(self.names.own(f"s_{k}"), -own * mu**-1, (1, 1))
            forms.append(self.names.definitions[-1])
            rest, coupling = rest - own, coupling + mu * symbols[entry]
        definitions = [*inner.definitions, *forms]
        self.fixed = Program("maximise", rest - coupling, inner.constraints, definitions)
        self.limits: list[Relation] = list(map(self.translate.constraint, terms.constraints))
        self.cost = ZERO
        for weight, term in terms.costs:
            self.cost += derivation.writer.column(weight, term.size).factor() @ self.translate(term)
        self.weights = Program("minimise", self.cost - coupling, self.limits)

        gains = {
            x: functions.stack([symbols[x, k] for k in range(x.size)], [1] * x.size)
            for x, _ in terms.entries
        }
        structure = _with_scalar_ridges(terms.relaxed, set(gains))
        self.outer = _WeightDerivation(Writer(structure, self.translate), gains)
        constraints = [*inner.constraints, *self.outer.dual.constraints]
        constraints += [related(price, ">=", ZERO) for price, _ in terms.prices]
        objective = (rest + self.outer.dual.objective).positive_first()
        derivation.dual = Program("maximise", objective, constraints, definitions)
        derivation.recovery = [*self.outer.recovery, *derivation.recovery]

    def sections(self) -> Sections:
        mu = dict.fromkeys(self.outer.writer.symbol(x) for x, _ in self.terms.entries)
        swap = (
            "This is convex in ",
            *listed(mu),
            " and concave in the multipliers, so the minimum and the maximum may be swapped. "
            "The problem below is then replaced by its own dual.",
        )
        return {
            "Dual for fixed kernel weights": self.fixed.lines(),
            "Eliminating the kernel weights": as_lines([swap]) + self.weights.lines(),
        }

    def legend(self) -> list[Sentence]:
        priced: list[Sentence] = [
            (price, " is the multiplier of ", self.translate.constraint(constraint))
            for price, constraint in self.terms.prices
        ]
        return priced + self.outer.legend()
