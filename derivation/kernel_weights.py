"""Split a problem with kernel weights mu into the problem for fixed mu, and the terms in mu."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..analysis.affine import Affine
from ..analysis.blocks import Block, Square
from ..analysis.invariance import Term
from ..analysis.kernel_weights import connected, part_in, unknowns_of
from ..analysis.losses.box import Box
from ..analysis.losses.coefficients import ONE, ZERO, Coefficient, coefficient_of
from ..analysis.losses.perspective import Perspective
from ..analysis.structure import Structure
from ..analysis.summands import Summand, summands
from ..analysis.terms import Terms
from ..analysis.unknowns import Role, Unknown
from ..cvxpy_internals import Inequality
from ..geometry.kernels import dense
from ..language.subproblems import Subproblem
from .preparation import analysed
from .printing.elimination import Weight, WeightSplit, entry_symbol
from .printing.formulas import Formula
from .printing.translation import Translation

# The value of a constant that is printed as a variable. Only its sign matters.
PLACEHOLDER = 1.37


def has_kernel_weights(structure: Structure) -> bool:
    return any(map(_is_perspective, structure.blocks))


def split(
    structure: Structure, subproblem: Subproblem, translate: Translation
) -> WeightSplit | None:
    """None unless each w meets the weights only in one term |w|^2 / mu[k]."""
    if not _is_separable(structure):
        return None
    names, problem, own = translate.names, structure.problem, _weight_unknowns(structure)
    variables = {x.variable.id for x in own if x.variable is not None}
    constraints = [c for c in structure.constraints if {x.id for x in c.variables()} <= variables]
    # A curved constraint joins the objective, times its multiplier.
    curved = [c for c in constraints if _is_curved(c, structure)]
    objective, prices = problem.objective.expr, []
    for k, constraint in enumerate(curved, start=1):
        name = names.own("gamma" + f"_{k}" * (len(curved) > 1), "curved constraint")
        prices.append((names.variable(name, ()).collapsed(), constraint))
        objective = objective + _standing_for(prices[-1][0], translate) * constraint.expr
    others = [c for c in problem.constraints if not any(c is each for each in curved)]
    relaxed = analysed(cp.Problem(cp.Minimize(objective), others), subproblem, translate.apart)
    if not _is_separable(relaxed):
        return None
    relaxed = _renamed(relaxed)
    own = _weight_unknowns(relaxed)
    links = list(filter(_is_perspective, relaxed.blocks))
    inner = part_in(relaxed, set(relaxed.unknowns) - own, links, constants=True)
    inner, outer = replace(inner, slacks=relaxed.slacks), part_in(relaxed, own, links)

    entries, ridges = dict[Weight, Formula](), list[Square]()
    for block in links:
        assert isinstance(block.loss, Perspective) and isinstance(block.source, cp.Expression)
        entry, (w, denominator) = _entry(block), block.arguments
        assert entry is not None
        symbol = entries.setdefault(entry, entry_symbol(entry, translate))
        if denominator.parts[0].scale.value == 1:
            translate.meanings[block.source.args[1]] = symbol
        divisor = denominator.parts[0].scale * coefficient_of(_standing_for(symbol, translate))
        ridges.append(Square(block.loss.weight * divisor.inverse(), w))
    # With multipliers for every other square in a w, the dual is linear in the weights.
    divided = {ridge.argument.parts[0].unknown for ridge in ridges}
    squares = list(inner.squares)
    unnamed = [k for k, s in enumerate(squares) if not s.name and divided & {*s.argument.unknowns}]
    for count, k in enumerate(unnamed, start=1):
        squares[k] = squares[k].rooted()._replace(name="t" + f"_{count}" * (len(unnamed) > 1))
    # The constants that the terms in the weights bring go with those terms.
    outer_terms = Terms(relaxed.reader)
    for each in _terms_in(variables, ONE, objective):
        outer_terms.add(*each)
    fixed = replace(inner, squares=ridges + squares, constant=inner.constant - outer_terms.constant)
    outer = replace(outer, constant=outer_terms.constant)
    outer = replace(outer, blocks=[b for b in outer.blocks if not _is_sign(b, entries)])
    costs = list(_terms_in(variables, ONE, problem.objective.expr))
    return WeightSplit(_renamed(structure), fixed, entries, outer, costs, constraints, prices)


def _is_curved(constraint: cp.Constraint, structure: Structure) -> bool:
    """Whether it is one curved inequality whose terms can be printed with a symbol as weight."""
    if not isinstance(constraint, Inequality) or constraint.size > 1 or constraint.expr.is_affine():
        return False
    terms = Terms(structure.reader)
    terms.add(ONE, constraint.expr)
    return not terms.others and all(block.loss.kind != "conic" for block in terms.blocks)


def _terms_in(variables: set[int], weight: Coefficient, term: cp.Expression) -> Iterator[Summand]:
    """The terms of a sum that hold only these variables."""
    held = {x.id for x in term.variables()}
    if held and held <= variables:
        yield weight, term
    elif held & variables:
        for each in summands(weight, term) or ():
            yield from _terms_in(variables, *each)


def _standing_for(symbol: Formula, translate: Translation) -> cp.Constant:
    constant = cp.Constant(PLACEHOLDER)
    translate.meanings[constant] = symbol
    return constant


def _is_perspective(term: Term) -> bool:
    return isinstance(term, Block) and isinstance(term.loss, Perspective)


def _weight_unknowns(structure: Structure) -> set[Unknown]:
    """The kernel weights, and all that other terms than |w|^2 / mu link them to."""
    links = list(filter(_is_perspective, structure.blocks))
    return connected(structure, [block.arguments[1] for block in links], links)


def _entry(block: Block) -> Weight | None:
    """The weight that the block divides by, if it is a positive multiple of one entry."""
    denominator: Affine = block.arguments[1]
    (part, *others), offset = denominator.parts, denominator.offset
    row = np.ones(1) if part.matrix is None else dense(part.matrix.value).ravel()
    places = np.flatnonzero(row)
    if others or offset is not ZERO or part.scale.lowest <= 0 or row[places].tolist() != [1]:
        return None
    variable = part.unknown.variable
    is_whole = variable is not None and variable.size == part.unknown.size and variable.ndim < 2
    return (part.unknown, int(places[0])) if is_whole else None


def _is_separable(structure: Structure) -> bool:
    blocks = list(filter(_is_perspective, structure.blocks))
    if not blocks or structure.unsupported or structure.is_indefinite or structure.radii:
        return False
    divided, entries = Counter(b.argument.parts[0].unknown for b in blocks), [*map(_entry, blocks)]
    squares = [s for s in structure.squares if divided.keys() & unknowns_of(s)]
    if None in entries or max(divided.values()) > 1:
        return False
    if any(s.weight.lowest <= 0 or s.argument.is_plain for s in squares):
        return False
    used = Counter(entry[0] for entry in set(entries) if entry)
    return all(count == x.size for x, count in used.items()) and all(
        x.role is Role.OTHER for x in _weight_unknowns(structure)
    )


def _is_sign(block: Block, entries: Iterable[Weight]) -> bool:
    """Whether it is mu >= 0, which the terms |w|^2 / mu already imply."""
    loss, argument = block.loss, block.argument
    if not isinstance(loss, Box) or loss.kind != "inequality" or not argument.is_plain:
        return False
    scale: Coefficient = argument.parts[0].scale
    is_weight = any(argument.has(entry[0]) for entry in entries)
    return is_weight and loss.low is ZERO and bool(np.all(scale.value < 0))


def _renamed(structure: Structure) -> Structure:
    """Name multipliers gamma for constraints on the weights, and z for losses on them."""
    own = _weight_unknowns(structure)
    entries = [e for block in structure.blocks if _is_perspective(block) and (e := _entry(block))]

    def letter(term: Block | Square) -> str:
        if _is_perspective(term):
            return "u"
        if getattr(term.source, "label", None):
            return term.name
        if not unknowns_of(term) & own:
            stem, _, number = term.name.rpartition("_")
            return stem if number.isdigit() else term.name
        if isinstance(term, Block) and _is_sign(term, entries):
            return "omega"
        return "gamma" if isinstance(term.source, cp.Constraint) else "z"

    terms: list[Block | Square] = [*structure.blocks, *structure.squares]
    letters = [letter(term) if term.name else "" for term in terms]
    names = [
        f"{each}_{letters[: k + 1].count(each)}" if each and letters.count(each) > 1 else each
        for k, each in enumerate(letters)
    ]
    if any(block.piece_names for block in structure.blocks):  # their numbers must stay distinct
        names = [new if unknowns_of(t) & own else t.name for t, new in zip(terms, names)]
    blocks = [block._replace(name=name) for block, name in zip(structure.blocks, names)]
    squares = [s._replace(name=name) for s, name in zip(structure.squares, names[len(blocks) :])]
    return replace(structure, blocks=blocks, squares=squares)
