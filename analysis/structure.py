"""The analysis of a whole problem, on which `dualize`, the certificate and every route run."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ..geometry.spaces import Space
from . import piecewise
from .affine import Affine
from .blocks import Block, Linear, Square
from .constraints import Limit, add_constraint, declared, eliminate
from .invariance import invariant_unknowns, parts_of
from .losses.box import Box
from .losses.coefficients import MINUS_ONE, ONE, ZERO, Coefficient
from .losses.maximum import Maximum
from .reader import Reader
from .terms import Terms
from .trees import label_of
from .unknowns import Point, Radius, Role, Unknown

DISCRETE = ("integer", "boolean", "complex", "imag", "hermitian")


@dataclass(frozen=True, eq=False)
class Structure:
    """minimise  constant + linear + squares + blocks,  which is `sign` times the objective.

    Explicit slack variables are folded into the blocks. `added` holds the unknowns that the
    analysis made, with what each stands for. `unsupported` lists the terms, constraints and
    variables that are not convex; the rest describes the problem without them. `invariant` holds
    each w of the views whose rotation would leave the problem as it is.
    """

    problem: cp.Problem
    constraints: list[cp.Constraint]  # with those that the variables' attributes stand for
    reader: Reader
    sign: int
    unknowns: list[Unknown]
    constant: Coefficient
    linear: list[Linear]
    squares: list[Square]
    blocks: list[Block]
    slacks: list[tuple[Unknown, list[Affine]]] = field(default_factory=list)
    added: list[tuple[Unknown, Any]] = field(default_factory=list)
    unsupported: list[Any] = field(default_factory=list)
    invariant: frozenset[Unknown] = frozenset()
    radii: list[Radius] = field(default_factory=list)  # see spheres.py
    obstacle: str = ""  # why spheres.py could not make the primal convex, for an error message

    @cached_property
    def spaces(self) -> dict[Unknown, Space]:
        """How each w is held: as its space does if it is invariant, and else in plain features."""
        return {
            w: w.space if w in self.invariant else w.space.plain
            for w in self.unknowns
            if w.space is not None
        }

    def point(self, values: dict[Unknown, np.ndarray]) -> Point:
        """Zero for each unknown that has no value."""
        return Point({x: values.get(x, np.zeros(x.size)) for x in self.unknowns}, self.spaces)

    @cached_property
    def ridges(self) -> dict[Unknown, Any]:
        """The D of each unknown's term x'Dx / 2, as a number or a diagonal."""
        found: dict[Unknown, Any] = dict.fromkeys(self.unknowns, 0.0)
        for square in self.squares:
            if square.is_ridge:
                scale, _, _, unknown = square.argument.parts[0]
                found[unknown] = found[unknown] + 2 * square.weight.value * scale.value**2
        return found

    @property
    def is_quadratic(self) -> bool:
        """Whether the dual is a QP over a box, with equalities."""
        return all(isinstance(block.loss, Box) for block in self.blocks)

    @property
    def is_piecewise_quadratic(self) -> bool:
        """Whether the dual is a QP over a box and simplices, with equalities."""
        return all(isinstance(block.loss, Box | Maximum) for block in self.blocks)

    @property
    def is_indefinite(self) -> bool:
        """Whether a square is subtracted, so that only the whole can be convex."""
        return any(square.weight.lowest < 0 for square in self.squares)

    @property
    def n_multipliers(self) -> int:
        return sum(argument.size for block in self.blocks for argument in block.arguments)

    def is_radial(self, argument: Affine) -> bool:
        """Whether a block's argument is an invariant w, of which only the length matters."""
        return argument.is_plain and argument.parts[0].unknown in self.invariant

    def arguments(self) -> Iterator[Affine]:
        yield from (each.argument for each in self.linear)
        yield from (each.argument for each in self.squares)
        yield from (argument for block in self.blocks for argument in block.arguments)

    def mapped(self, change: Callable[[Affine], Affine], **fields: Any) -> "Structure":
        """With `change` applied to the argument of every term, and with other `fields`.

        A linear term that is left without an unknown is dropped.
        """
        linear = [each._replace(argument=change(each.argument)) for each in self.linear]
        return replace(
            self,
            linear=[each for each in linear if each.argument.parts],
            squares=[each._replace(argument=change(each.argument)) for each in self.squares],
            blocks=[b._replace(arguments=tuple(map(change, b.arguments))) for b in self.blocks],
            **fields,
        )

    def lifted(self) -> "Structure":
        """With multipliers for the named squares too, as in a derivation by hand."""
        blocks = self.blocks + [square.as_block() for square in self.squares if square.name]
        return replace(self, squares=[s for s in self.squares if not s.name], blocks=blocks)


def analyse(
    problem: cp.Problem,
    reader: Reader | None = None,
    eliminate_slacks: bool = True,
    objective: Terms | None = None,
    variables: list[cp.Variable] | None = None,
) -> Structure:
    """`reader` knows the subproblem's views. Any other variable is an unknown of its own.

    The terms of the `objective` and the problem's `variables` may be given, if they are known.
    """
    reader = reader or Reader()
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    terms, variables = objective or Terms(reader), variables or problem.variables()
    if objective is None:
        terms.add(ONE if sign > 0 else MINUS_ONE, problem.objective.expr)
    constraints = [*problem.constraints, *declared(variables)]
    limits: list[Limit] = []
    for constraint in constraints:
        add_constraint(constraint, terms, limits)
    unknowns = [unknown for variable in variables for unknown in reader.unknowns_of(variable)]
    slacks = []
    for unknown in unknowns if limits and eliminate_slacks and not terms.others else []:
        if unknown.role is Role.OTHER and (found := eliminate(unknown, terms, limits)):
            slacks.append((unknown, found))
            limits = [limit for limit in limits if not limit[0].has(unknown)]
    for source in {id(source): source for _, source in limits}.values():
        terms.blocks += piecewise.inequalities([p for p, each in limits if each is source], source)
    eliminated = {slack for slack, _ in slacks}
    kept = [x for x in unknowns if x not in eliminated] + [x for x, _ in terms.added]
    squares, blocks = _named(terms.squares, piecewise.merged(terms.blocks))
    others = [parts_of(each, reader) for each in terms.others]
    discrete = [x for x in variables if any(x.attributes[flag] for flag in DISCRETE)]
    return Structure(
        problem,
        constraints + terms.implied,
        reader,
        sign,
        kept,
        terms.constant,
        terms.linear,
        squares,
        blocks,
        slacks,
        terms.added,
        terms.others + discrete,
        invariant_unknowns(kept, [*terms.linear, *squares, *blocks, *sum(others, [])]),
    )


def _has_multipliers(square: Square) -> bool:
    argument = square.argument
    coupling = sum(unknown.size > 1 for unknown in argument.unknowns) > 1
    return square.matrix is None and (argument.offset is not ZERO or coupling)


def _letters(block: Block) -> list[str]:
    """One letter for a block, or one for each piece of a maximum."""
    if isinstance(block.loss, Maximum):
        return ["alpha" if piece.parts else "mu" for piece in block.arguments]
    return [block.loss.letter]


def _named(squares: list[Square], blocks: list[Block]) -> tuple[list[Square], list[Block]]:
    """Name each block after its term's label, or with the letter that its kind usually has."""
    convex = all(square.weight.lowest >= 0 for square in squares)
    lifted = [k for k, square in enumerate(squares) if convex and _has_multipliers(square)]
    letters = [
        label_of(block.source) or letter
        for block in [*blocks, *(squares[k].as_block() for k in lifted)]
        for letter in _letters(block)
    ]
    total, seen, names = Counter(letters), Counter[str](), []
    for letter in letters:
        seen[letter] += 1
        names.append(f"{letter}_{seen[letter]}" if total[letter] > 1 else letter)
    named, unused = [], iter(names)
    for block in blocks:
        own = tuple(next(unused) for _ in _letters(block))
        # The papers' delta = beta_2 - beta_1 multiplies minus the difference of the outputs.
        variables = {id(unknown.variable) for unknown in block.argument.unknowns}
        if block.loss.kind == "absolute" and len(variables) > 1:
            block = block._replace(arguments=(block.argument.times(MINUS_ONE),))
        named.append(block._replace(name=own[0], piece_names=own if len(own) > 1 else ()))
    by_place = dict(zip(lifted, unused))
    return [s._replace(name=by_place.get(k, "")) for k, s in enumerate(squares)], named
