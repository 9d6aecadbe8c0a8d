"""The analysis of a whole problem, on which `dualize`, the certificate and the fast path run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, Zero

from . import blocks
from .affine import Affine, Unsupported, affine
from .blocks import Block
from .known import HALF, INFINITY, MINUS_ONE, ONE, ZERO, Known
from .terms import Square, Terms

LETTERS = {"absolute": "delta", "inequality": "mu", "equality": "nu", "coupling": "t"}
SIGNS = ("nonneg", "nonpos", "pos", "neg", "bounds")
Bound = tuple[Affine, Any]  # piece <= 0, and the constraint that it came from


@dataclass(frozen=True)
class Structure:
    """minimise  constant + linear + squares + blocks,  which is `sign` times the objective.

    Explicit slack variables are folded into the blocks. `unsupported` lists the terms, constraints
    and variables that fit none of this; the rest describes the problem without them.
    """

    problem: cp.Problem
    sign: int
    variables: list[cp.Variable]
    constant: Known
    linear: list[tuple[Known, cp.Variable]]
    squares: list[Square]
    blocks: list[Block]
    slacks: list[tuple[cp.Variable, list[Affine]]]
    unsupported: list[Any]

    def complete(self) -> None:
        """Give each slack its best value for the other variables' current values."""
        for slack, found in reversed(self.slacks):
            value = np.max([piece.current() for piece in found], axis=0)
            slack.save_value(value.reshape(slack.shape))

    @property
    def n_multipliers(self) -> int:
        return sum(block.argument.size for block in self.blocks if not is_quadratic(block))


def is_quadratic(block: Block) -> bool:
    return block.kind in ("squared", "coupling")


def analyse(problem: cp.Problem, eliminate_slacks: bool = True) -> Structure:
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    terms = Terms()
    terms.add(ONE if sign > 0 else MINUS_ONE, problem.objective.expr)
    variables = problem.variables()
    unsupported: list[Any] = [*terms.others, *filter(_is_special, variables)]
    bounds: list[Bound] = []
    for constraint in [*problem.constraints, *_declared(variables)]:
        try:
            if isinstance(constraint, Equality | Zero):
                argument = affine(constraint.expr)
                terms.blocks.append(
                    Block("equality", argument, -INFINITY, INFINITY, source=constraint)
                )
            elif isinstance(constraint, Inequality | NonNeg):
                direction = 1 if isinstance(constraint, Inequality) else -1
                bounds += [(p, constraint) for p in blocks.pieces(constraint.expr, direction)]
            else:
                raise Unsupported
        except Unsupported:
            unsupported.append(constraint)
    slacks = []
    if bounds and eliminate_slacks:
        pinned = {variable.id for each in unsupported for variable in each.variables()}
        for variable in variables:
            if variable.id not in pinned and (found := _eliminate(variable, terms, bounds)):
                slacks.append((variable, found))
                bounds = [bound for bound in bounds if not bound[0].has(variable)]
    for source in {id(source): source for _, source in bounds}.values():
        terms.blocks += blocks.inequalities([p for p, each in bounds if each is source], source)
    squares = [square for square in terms.squares if not _lifted(square)]
    lifted = [block for square in terms.squares if (block := _lifted(square))]
    named = _named(blocks.merged(terms.blocks) + lifted)
    kept = [x for x in variables if not any(x is slack for slack, _ in slacks)]
    return Structure(
        problem, sign, kept, terms.constant, terms.linear, squares, named, slacks, unsupported
    )


def _is_special(variable: cp.Variable) -> bool:
    flagged = any(v not in (False, None) for k, v in variable.attributes.items() if k not in SIGNS)
    return flagged or variable.size != max(variable.shape, default=1)


def _declared(variables: list[cp.Variable]) -> list[cp.Constraint]:
    """The constraints that `nonneg=True`, `bounds=` and the like stand for."""
    found = []
    for x in variables:
        attributes = x.attributes
        found += [x >= 0] if attributes["nonneg"] or attributes["pos"] else []
        found += [x <= 0] if attributes["nonpos"] or attributes["neg"] else []
        for direction, edge in zip((-1, 1), attributes["bounds"] or ()):
            edge = np.broadcast_to(getattr(edge, "value", edge), x.shape)
            finite = np.isfinite(edge)
            if finite.any():
                side, edge = (x, edge) if finite.all() else (x[finite], edge[finite])
                found.append(side <= edge if direction > 0 else side >= edge)
    return found


def _eliminate(slack: cp.Variable, terms: Terms, bounds: list[Bound]) -> list[Affine] | None:
    """If the variable has a cost and only lower bounds, replace it by their maximum."""
    if any(block.argument.has(slack) for block in terms.blocks):
        return None
    found, source = [], None
    for piece, constraint in bounds:
        own = [part for part in piece.parts if part.variable is slack]
        if not own:
            continue
        if len(own) > 1 or own[0].matrix is not None or not np.all(own[0].scale.value < 0):
            return None
        rest = tuple(part for part in piece.parts if part.variable is not slack)
        found.append(Affine(piece.size, rest, piece.offset).times(-own[0].scale.inverse()))
        source = constraint if rest and source is None else source
    costs = [cost for cost, variable in terms.linear if variable is slack]
    squares = [square for square in terms.squares if square.argument.has(slack)]
    if source is None or bool(costs) == bool(squares):
        return None
    try:
        if costs:
            cost = sum(costs, ZERO)
            if cost.lowest < 0:
                return None
            terms.add_maximum(cost, found, source)
        else:
            found.append(Affine(slack.size))
            terms.blocks.append(blocks.squared(found, sum(map(_own_weight, squares), ZERO), source))
    except Unsupported:
        return None
    terms.linear = [each for each in terms.linear if each[1] is not slack]
    terms.squares = [square for square in terms.squares if not square.argument.has(slack)]
    return found


def _own_weight(square: Square) -> Known:
    part, *others = square.argument.parts
    if others or part.matrix or square.matrix or square.argument.offset is not ZERO:
        raise Unsupported
    return square.weight * part.scale * part.scale


def _lifted(square: Square) -> Block | None:
    """The block of a square that a derivation by hand gives multipliers to.

    Those are the losses, which have targets, and the terms that couple two vectors. The other
    squares make up the matrix S that the dual inverts.
    """
    argument = square.argument
    coupling = sum(variable.size > 1 for variable in argument.variables) > 1
    if square.matrix is not None or (argument.offset is ZERO and not coupling):
        return None
    kind = "coupling" if argument.offset is ZERO else "squared"
    curvature = HALF * square.weight.inverse()
    return Block(kind, argument, -INFINITY, INFINITY, curvature, source=square.source)


def _named(found: list[Block]) -> list[Block]:
    """Name each block after its term's label, or with the letter that its kind usually has."""
    letters = [
        getattr(block.source, "label", None) or LETTERS.get(block.kind, "alpha") for block in found
    ]
    total, seen, named = Counter(letters), Counter[str](), []
    for block, letter in zip(found, letters):
        seen[letter] += 1
        name = f"{letter}_{seen[letter]}" if total[letter] > 1 else letter
        # The papers' delta = beta_2 - beta_1 multiplies minus the difference of the outputs.
        if block.kind == "absolute" and len(block.argument.variables) > 1:
            block = block._replace(argument=block.argument.times(MINUS_ONE))
        named.append(block._replace(name=name))
    return named
