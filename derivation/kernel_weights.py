"""The printed dual of a problem that learns kernel weights, by swapping a minimum and a maximum.

    minimise over w and mu >= 0   sum_k c_k |w_k|^2 / mu_k  +  f(w)  +  h(mu)

For fixed mu, each |w_k|^2 / mu_k is a ridge, and the dual's objective is D - mu's, where s_k is a
quadratic form in kernel k. The least value of h(mu) - mu's has a dual of its own, which only gets
lower as s grows. The two duals together are that of the whole problem.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..analysis.affine import ONE, Affine, Unknown, coefficient_of
from ..analysis.affine import ZERO as NOTHING
from ..analysis.blocks import Block, Square, unknowns_of
from ..analysis.kernel_weights import KernelLearning, kernel_learning
from ..analysis.losses import Perspective
from ..analysis.structure import Structure, numbered
from ..analysis.terms import Summand, Terms, split_sum
from ..analysis.trees import label_of
from ..cvxpy_internals import Inequality
from ..geometry.kernels import dense
from ..language.subproblems import Subproblem
from .preparation import analysed, is_conic
from .printing import functions
from .printing.derivation import Derivation
from .printing.formulas import ZERO, Formula
from .printing.statements import (
    Program,
    as_lines,
    as_multiplier,
    equation,
    listed,
    related,
)
from .printing.steps import LagrangianSteps
from .printing.translation import Translation
from .printing.writer import Writer

Weight = tuple[Unknown, int]  # one kernel weight: its vector, and its place there


@dataclass
class WeightElimination:
    """A primal as its `inner` problem for fixed weights, and what it says about the weights alone.

    `whole` is the structure that was split, with its multipliers named as in the two parts.
    `costs` holds the terms in the weights and `constraints` their constraints. In `relaxed`, each
    curved constraint has joined those terms, times the multiplier that `prices` gives it.
    """

    whole: Structure
    inner: Structure
    entries: dict[Weight, Formula]
    relaxed: Structure
    costs: list[Summand]
    constraints: list[cp.Constraint]
    prices: list[tuple[Formula, cp.Constraint]]

    def eliminate(self, derivation: Derivation, steps: LagrangianSteps | None) -> None:
        """Turn the derivation of `inner` into that of the whole problem.

        `fixed` keeps the dual for fixed weights, and `sections` show the way from there.
        """
        names = derivation.names
        translate = derivation.writer.translate
        inner = derivation.dual
        rest = inner.objective
        coupling = ZERO
        symbols = {}
        for k, (entry, mu) in enumerate(self.entries.items(), start=1):
            own = Formula(tuple(p for p in rest.products if mu.atom in dict(p.scalars)))
            symbols[entry] = names.define(names.own(f"s_{k}"), -own * mu**-1)
            rest = rest - own
            coupling = coupling + mu * symbols[entry]
        definitions = list(names.definitions)
        self.fixed = Program("maximise", rest - coupling, inner.constraints, definitions)
        limits = list(map(translate.constraint, self.constraints))
        self.cost = ZERO
        for weight, term in self.costs:
            self.cost += derivation.writer.weights(weight, term.size) @ translate(term)
        if steps:
            steps.primal.objective += self.cost
            steps.primal.constraints += limits

        # The dual of the terms in the weights, minus mu's, over mu >= 0.
        vectors = dict.fromkeys(x for x, _ in self.entries)
        structure = _with_scalar_ridges(self.relaxed, vectors)
        outer = Derivation(Writer(structure, translate), [])
        for x in structure.unknowns:
            if x in vectors:
                _add_weights(outer, x, functions.stack([symbols[x, k] for k in range(x.size)]))
            else:
                outer.add_free(x)
        constraints = [*inner.constraints, *outer.dual.constraints]
        for price, curved in self.prices:
            constraints.append(related(price, ">=", ZERO))
            derivation.legend.append(
                (price, " is the multiplier of ", translate.constraint(curved))
            )
        derivation.legend += outer.legend
        objective = (rest + outer.dual.objective).positive_first()
        derivation.dual = Program("maximise", objective, constraints, definitions)
        derivation.recovery = [*outer.recovery, *derivation.recovery]

        # The two steps, as they are printed.
        swap = (
            "This is convex in ",
            *listed(map(outer.writer.symbol, vectors)),
            " and concave in the multipliers, so the minimum and the maximum may be swapped. "
            "The problem below is then replaced by its own dual.",
        )
        in_weights = Program("minimise", self.cost - coupling, limits)
        self.sections = {
            "Dual for fixed kernel weights": self.fixed.lines(),
            "Eliminating the kernel weights": as_lines([swap]) + in_weights.lines(),
        }


def _add_weights(outer: Derivation, unknown: Unknown, s: Formula) -> None:
    """Eliminate a vector mu >= 0 of weights, which has the further term -mu's."""
    xi = outer.xi(unknown)
    mu = outer.writer.symbol(unknown)
    ridge = outer.hessian([unknown])
    if ridge:
        excess = functions.formed("pos", s.shape, cp.pos, (s + xi).factored())
        outer.dual.objective -= functions.squared_over(functions.norm(excess), ridge * 2)
        outer.recovery.append(equation(mu, excess / ridge))
    else:
        limit = related(s, "<=", (-xi).positive_first().factored())
        outer.dual.constraints.append(limit)
        outer.recovery.append(as_multiplier(mu, limit))


def _with_scalar_ridges(structure: Structure, weights: Collection[Unknown]) -> Structure:
    """Any square other than a multiple of |mu|^2 gets multipliers."""
    squares = []
    for k, square in enumerate(structure.squares, start=1):
        scale, _, _, unknown = square.argument.parts[0]
        uniform = square.is_ridge and square.weight.is_scalar and scale.is_scalar
        if not (uniform and unknown in weights):
            square = square.rooted()._replace(name=square.name or f"zeta_{k}")
        squares.append(square)
    return replace(structure, squares=squares).lifted()


# The split. It starts from the one that the solver uses, in `analysis/kernel_weights.py`.

# The value of a constant that is printed as a variable. Only its sign matters.
PLACEHOLDER = 1.37


def split(
    structure: Structure, subproblem: Subproblem, translate: Translation
) -> WeightElimination | None:
    """None unless each w meets the weights only in one term |w|^2 / mu[k]."""
    learning = _separated(structure)
    if learning is None:
        return None
    names = translate.names
    problem = structure.problem
    whole = _renamed(structure, learning)
    variables = {x.variable for x in learning.of_weights.unknowns}
    constraints = [c for c in structure.constraints if variables.issuperset(c.variables())]

    # A curved constraint joins the objective, times its multiplier.
    curved = [c for c in constraints if _is_curved(c, structure)]
    objective = problem.objective.expr
    prices = []
    for letter, constraint in zip(numbered(["gamma"] * len(curved)), curved):
        price = names.variable(names.own(letter, "curved constraint"), ()).collapsed()
        prices.append((price, constraint))
        objective = objective + _standing_for(price, translate) * constraint.expr
    others = [c for c in problem.constraints if c not in set(curved)]
    relaxed = analysed(
        cp.Problem(cp.Minimize(objective), others), subproblem, bool(translate.parts)
    )
    learning = _separated(relaxed)
    learning = learning and kernel_learning(_renamed(relaxed, learning))
    if learning is None:
        return None

    # For fixed weights, each |w|^2 / mu is a ridge.
    entries = dict[Weight, Formula]()
    ridges = list[Square]()
    for block in learning.links:
        w, denominator = block.arguments
        entry = _entry(denominator)
        assert entry and isinstance(block.loss, Perspective)
        assert isinstance(block.source, cp.Expression)
        symbol = entries[entry] = translate.entry_symbol(entry[0].variable, entry[1])
        scale = denominator.part.scale
        if scale.value == 1:
            translate.meanings[block.source.args[1]] = symbol
        divisor = scale * coefficient_of(_standing_for(symbol, translate))
        ridges.append(Square(block.loss.weight * divisor.inverse(), w))

    # With multipliers for every other square in a w, the dual is linear in the weights.
    squares = [
        s.rooted()._replace(name="t") if not s.name and _is_in(s, learning.weighted) else s
        for s in learning.planes.squares
    ]

    # The constants that the terms in the weights bring go with those terms.
    own_terms = Terms(relaxed.reader)
    for each in _terms_in(variables, objective):
        own_terms.add(*each)
    constant = relaxed.constant - own_terms.constant
    fixed = replace(
        learning.planes, squares=ridges + squares, constant=constant, slacks=relaxed.slacks
    )
    blocks = [block for block in learning.of_weights.blocks if not _is_sign(block, learning)]
    outer = replace(learning.of_weights, constant=own_terms.constant, blocks=blocks)
    costs = _terms_in(variables, problem.objective.expr)
    return WeightElimination(whole, fixed, entries, outer, costs, constraints, prices)


def _separated(structure: Structure) -> KernelLearning | None:
    """The analysis's split, if the weights fill their vectors and no w has a ridge."""
    learning = kernel_learning(structure) if structure.blocks_of(Perspective) else None
    if learning is None or structure.radii:
        return None
    squares = [s for s in structure.squares if _is_in(s, learning.weighted)]
    entries = set(map(_entry, learning.weights))
    if None in entries or any(s.weight.lowest <= 0 or s.argument.is_plain for s in squares):
        return None
    used = Counter(entry[0] for entry in entries if entry)
    return learning if all(count == x.size for x, count in used.items()) else None


def _is_in(term: Block | Square, unknowns: list[Unknown]) -> bool:
    return not unknowns_of(term).isdisjoint(unknowns)


def _is_curved(constraint: cp.Constraint, structure: Structure) -> bool:
    """Whether it is one curved inequality whose terms can be printed with a symbol as weight."""
    if not isinstance(constraint, Inequality) or constraint.size > 1 or constraint.expr.is_affine():
        return False
    terms = Terms(structure.reader)
    terms.add(ONE, constraint.expr)
    return not terms.others and not is_conic(terms)


def _terms_in(variables: set[cp.Variable], objective: cp.Expression) -> list[Summand]:
    """The terms of a sum that hold these variables and no other."""

    def belongs(term: cp.Expression) -> bool:
        return bool(term.variables()) and variables.issuperset(term.variables())

    return [(weight, term) for weight, term in split_sum(ONE, objective, belongs) if belongs(term)]


def _standing_for(symbol: Formula, translate: Translation) -> cp.Constant:
    constant = cp.Constant(PLACEHOLDER)
    translate.meanings[constant] = symbol
    return constant


def _entry(denominator: Affine) -> Weight | None:
    """The weight that a w is divided by, if this is a positive multiple of one entry."""
    part, *others = denominator.parts
    offset = denominator.offset
    row = np.ones(1) if part.matrix is None else dense(part.matrix.value).ravel()
    places = np.flatnonzero(row)
    if others or offset is not NOTHING or part.scale.lowest <= 0 or row[places].tolist() != [1]:
        return None
    variable = part.unknown.variable
    is_whole = variable is not None and variable.size == part.unknown.size and variable.ndim < 2
    return (part.unknown, int(places[0])) if is_whole else None


def _is_sign(block: Block, learning: KernelLearning) -> bool:
    """Whether it is mu >= 0, which the terms |w|^2 / mu already imply."""
    return any(block.nonnegative is weight.part.unknown for weight in learning.weights)


def _renamed(structure: Structure, learning: KernelLearning) -> Structure:
    """Name multipliers gamma for constraints on the weights, and z for losses on them."""
    own = learning.of_weights.unknowns

    def letter(term: Block | Square) -> str:
        if isinstance(term, Block) and isinstance(term.loss, Perspective):
            return "u"
        if label_of(term.source) or not _is_in(term, own):
            return term.name
        if isinstance(term, Block) and _is_sign(term, learning):
            return "omega"
        return "gamma" if isinstance(term.source, cp.Constraint) else "z"

    terms: list[Block | Square] = [*structure.blocks, *structure.squares]
    names = numbered([term.name and letter(term) for term in terms])
    blocks = [block._replace(name=name) for block, name in zip(structure.blocks, names)]
    squares = [s._replace(name=name) for s, name in zip(structure.squares, names[len(blocks) :])]
    return replace(structure, blocks=blocks, squares=squares)
