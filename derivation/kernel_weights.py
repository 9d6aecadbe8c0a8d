"""Split a problem with kernel weights mu into the problem for fixed mu, and the terms in mu."""

from collections import Counter
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..analysis.affine import Affine
from ..analysis.blocks import Block, Square, unknowns_of
from ..analysis.kernel_weights import KernelLearning, kernel_learning, perspectives
from ..analysis.losses.coefficients import ONE, coefficient_of
from ..analysis.losses.coefficients import ZERO as NOTHING
from ..analysis.losses.perspective import Perspective
from ..analysis.structure import Structure, numbered
from ..analysis.summands import Summand, split_sum
from ..analysis.terms import Terms
from ..analysis.trees import label_of
from ..analysis.unknowns import Unknown
from ..cvxpy_internals import Inequality
from ..geometry.kernels import dense
from ..language.subproblems import Subproblem
from .preparation import analysed
from .printing.elimination import Weight, WeightSplit, entry_symbol
from .printing.formulas import Formula
from .printing.translation import Translation

# The value of a constant that is printed as a variable. Only its sign matters.
PLACEHOLDER = 1.37


def split(
    structure: Structure, subproblem: Subproblem, translate: Translation
) -> WeightSplit | None:
    """None unless each w meets the weights only in one term |w|^2 / mu[k]."""
    learning = _separated(structure)
    if learning is None:
        return None
    names, problem, whole = translate.names, structure.problem, _renamed(structure, learning)
    variables = {x.variable for x in learning.of_weights.unknowns}
    constraints = [c for c in structure.constraints if variables.issuperset(c.variables())]

    # A curved constraint joins the objective, times its multiplier.
    curved = [c for c in constraints if _is_curved(c, structure)]
    objective, prices = problem.objective.expr, []
    for letter, constraint in zip(numbered(["gamma"] * len(curved)), curved):
        price = names.variable(names.own(letter, "curved constraint"), ()).collapsed()
        prices.append((price, constraint))
        objective = objective + _standing_for(price, translate) * constraint.expr
    others = [c for c in problem.constraints if c not in set(curved)]
    relaxed = analysed(cp.Problem(cp.Minimize(objective), others), subproblem, translate.apart)
    learning = _separated(relaxed)
    learning = learning and kernel_learning(_renamed(relaxed, learning))
    if learning is None:
        return None

    # For fixed weights, each |w|^2 / mu is a ridge.
    entries, ridges = dict[Weight, Formula](), list[Square]()
    for block in learning.links:
        (w, denominator), entry = block.arguments, _entry(block.arguments[1])
        assert entry and isinstance(block.loss, Perspective)
        assert isinstance(block.source, cp.Expression)
        symbol = entries[entry] = entry_symbol(entry, translate)
        scale = denominator.parts[0].scale
        if scale.value == 1:
            translate.meanings[block.source.args[1]] = symbol
        divisor = scale * coefficient_of(_standing_for(symbol, translate))
        ridges.append(Square(block.loss.weight * divisor.inverse(), w))

    # With multipliers for every other square in a w, the dual is linear in the weights.
    squares = list(learning.planes.squares)
    unnamed = [k for k, s in enumerate(squares) if not s.name and _is_in(s, learning.weighted)]
    for k, name in zip(unnamed, numbered(["t"] * len(unnamed))):
        squares[k] = squares[k].rooted()._replace(name=name)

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
    return WeightSplit(whole, fixed, entries, outer, costs, constraints, prices)


def _separated(structure: Structure) -> KernelLearning | None:
    """The analysis's split, if the weights fill their vectors and no w has a ridge."""
    if not perspectives(structure) or structure.radii:
        return None
    learning = kernel_learning(structure)
    if learning is None:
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
    return not terms.others and all(block.loss.kind != "conic" for block in terms.blocks)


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
    (part, *others), offset = denominator.parts, denominator.offset
    row = np.ones(1) if part.matrix is None else dense(part.matrix.value).ravel()
    places = np.flatnonzero(row)
    if others or offset is not NOTHING or part.scale.lowest <= 0 or row[places].tolist() != [1]:
        return None
    variable = part.unknown.variable
    is_whole = variable is not None and variable.size == part.unknown.size and variable.ndim < 2
    return (part.unknown, int(places[0])) if is_whole else None


def _is_sign(block: Block, learning: KernelLearning) -> bool:
    """Whether it is mu >= 0, which the terms |w|^2 / mu already imply."""
    return any(block.nonnegative is weight.parts[0].unknown for weight in learning.weights)


def _renamed(structure: Structure, learning: KernelLearning) -> Structure:
    """Name multipliers gamma for constraints on the weights, and z for losses on them."""
    own = learning.of_weights.unknowns

    def letter(term: Block | Square) -> str:
        if isinstance(term, Block) and isinstance(term.loss, Perspective):
            return "u"
        if label_of(term.source):
            return term.name
        if not _is_in(term, own):
            stem, _, number = term.name.rpartition("_")
            return stem if number.isdigit() else term.name
        if isinstance(term, Block) and _is_sign(term, learning):
            return "omega"
        return "gamma" if isinstance(term.source, cp.Constraint) else "z"

    terms: list[Block | Square] = [*structure.blocks, *structure.squares]
    names = numbered([term.name and letter(term) for term in terms])
    if any(block.piece_names for block in structure.blocks):  # their numbers must stay distinct
        names = [new if _is_in(t, own) else t.name for t, new in zip(terms, names)]
    blocks = [block._replace(name=name) for block, name in zip(structure.blocks, names)]
    squares = [s._replace(name=name) for s, name in zip(structure.squares, names[len(blocks) :])]
    return replace(structure, blocks=blocks, squares=squares)
