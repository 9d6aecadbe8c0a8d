"""The analysis of a whole problem, on which `dualize`, the certificate and every route run:

    minimise  constant + linear terms + squares + sum of g(t) over the blocks.

`analyse` reads the objective and the constraints, names the multipliers, and finds the vectors w
that a solver may represent through a Gram matrix.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from types import UnionType
from typing import Any

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import QuadForm
from ..geometry.kernels import Matrix
from ..geometry.spaces import Space
from .affine import (
    MINUS_ONE,
    ONE,
    ZERO,
    Affine,
    Coefficient,
    Point,
    Radius,
    Role,
    Unknown,
    Values,
    total_size,
)
from .blocks import Block, Linear, Pieces, Square, Term, arguments_of, with_pinballs
from .constraints import add_constraints, declared
from .epigraphs import SIGNS
from .loops import Substitutes
from .losses import Box, Maximum, Norm, NormBound, Perspective
from .reader import Reader, constant_factor
from .terms import Terms, squared_base
from .trees import Node, label_of

DISCRETE = ("integer", "boolean", "complex", "imag", "hermitian")


@dataclass(frozen=True, eq=False)
class Structure:
    """minimise  constant + linear + squares + blocks,  which is `sign` times the objective.

    Explicit slack variables are folded into the blocks. `added` holds the unknowns that the
    analysis made. `unsupported` lists the terms, constraints and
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
    slacks: list[tuple[Unknown, Pieces]]
    added: list[Unknown]
    unsupported: list[Node]
    invariant: frozenset[Unknown]
    radii: list[Radius] = field(default_factory=list)  # see spheres.py
    obstacle: str = ""  # why spheres.py could not make the primal convex, for an error message
    # If `problem` is a rewritten one: what it was before, and what stands for its variables.
    written: "Structure | None" = None
    substitutes: Substitutes = field(default_factory=dict)

    @cached_property
    def spaces(self) -> dict[Unknown, Space]:
        """How each w is held: as its space does if it is invariant, and else in plain features."""
        return {
            w: w.space if w in self.invariant else w.space.plain
            for w in self.unknowns
            if w.space is not None
        }

    def point(self, values: Values) -> Point:
        """Zero for each unknown that has no value."""
        return Point({x: values.get(x, np.zeros(x.size)) for x in self.unknowns}, self.spaces)

    def completed(self, point: Point) -> Point:
        """The point with values for the user's variables that the analysis removed."""
        for radius in self.radii:
            shift, rho = radius.shift(point), point.values[radius.rho]
            rho = np.maximum(rho, -shift) if radius.nonnegative else rho
            point = point.replaced({radius.rho: rho, radius.unknown: rho + shift})
        for slack, pieces in reversed(self.slacks):
            point = point.replaced({slack: reduce(np.maximum, [t.at(point) for t in pieces])})
        return point

    def point_from(
        self, value_of: Callable[[Unknown], np.ndarray], spaces: Mapping[Unknown, Space]
    ) -> Point:
        """The converse of `completed`: the point at which the user's variables have these values.

        `value_of` is also asked for the unknowns that the analysis made, and may give them zeros.
        """
        unknowns = self.unknowns + [radius.unknown for radius in self.radii]
        point = Point({x: value_of(x) for x in unknowns}, spaces)
        return point.replaced({r.rho: point.values[r.unknown] - r.shift(point) for r in self.radii})

    @cached_property
    def ridges(self) -> dict[Unknown, Matrix]:
        """The D of each unknown's term x'Dx / 2, as a number or a diagonal."""
        found: dict[Unknown, Matrix] = dict.fromkeys(self.unknowns, 0.0)
        for square in self.squares:
            if square.is_ridge:
                unknown, weight = square.ridge
                found[unknown] = found[unknown] + 2 * weight.value
        return found

    def stacked_ridges(self, unknowns: list[Unknown]) -> np.ndarray:
        """The diagonal of D for these unknowns, one under another."""
        return np.concatenate([[], *(np.zeros(x.size) + self.ridges[x] for x in unknowns)])

    @property
    def other_squares(self) -> list[Square]:
        """The squares that are not among the `ridges`."""
        return [square for square in self.squares if not square.is_ridge]

    def blocks_of(self, kind: type | UnionType) -> list[Block]:
        """The blocks whose loss is of this class."""
        return [block for block in self.blocks if isinstance(block.loss, kind)]

    @property
    def block_arguments(self) -> list[Affine]:
        """The arguments that have multipliers, in the order in which those are stacked."""
        return [argument for block in self.blocks for argument in block.arguments]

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
        return total_size(self.block_arguments)

    def is_radial(self, argument: Affine) -> bool:
        """Whether a block's argument is an invariant w, of which only the length matters."""
        return argument.is_plain and argument.part.unknown in self.invariant

    @property
    def terms(self) -> list[Term]:
        return [*self.linear, *self.squares, *self.blocks]

    def arguments(self) -> list[Affine]:
        return [argument for term in self.terms for argument in arguments_of(term)]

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


def analyse(problem: cp.Problem, reader: Reader | None = None) -> Structure:
    """`reader` knows the subproblem's views. Any other variable is an unknown of its own."""
    reader = reader or Reader()
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    terms, variables = Terms(reader), problem.variables()
    terms.add(SIGNS[sign], problem.objective.expr)
    constraints = [*problem.constraints, *declared(variables)]
    unknowns = [unknown for variable in variables for unknown in reader.unknowns_of(variable)]
    slacks = add_constraints(terms, constraints, unknowns)
    kept = [x for x in unknowns if x not in slacks] + terms.added
    squares, blocks = _named(terms.squares, with_pinballs(terms.blocks))
    others = [part for each in terms.others for part in parts_of(each, reader)]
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
        list(slacks.items()),
        terms.added,
        terms.others + discrete,
        invariant_unknowns(kept, [*terms.linear, *squares, *blocks, *others]),
    )


# --- The names of the multipliers ---


def _letter(square: Square) -> str:
    """It is "" unless the square is a loss with targets, or couples two vectors. See `Square`."""
    argument = square.argument
    coupling = sum(unknown.size > 1 for unknown in argument.unknowns) > 1
    if square.matrix is None and (argument.offset is not ZERO or coupling):
        return label_of(square.source) or square.as_block().loss.letter
    return ""


def _letters(block: Block) -> list[str]:
    """One letter for a block, or one for each piece of a maximum."""
    if isinstance(block.loss, Maximum):
        return ["alpha" if piece.parts else "mu" for piece in block.arguments]
    return [block.loss.letter]


def numbered(letters: list[str]) -> list[str]:
    """A letter that occurs several times becomes alpha_1, alpha_2 and so on. "" stays empty."""
    total, seen, names = Counter(letters), Counter[str](), []
    for letter in letters:
        seen[letter] += 1
        names.append(f"{letter}_{seen[letter]}" if letter and total[letter] > 1 else letter)
    return names


def _named(squares: list[Square], blocks: list[Block]) -> tuple[list[Square], list[Block]]:
    """Name each block after its term's label, or with the letter that its kind usually has."""
    convex = all(square.weight.lowest >= 0 for square in squares)
    letters = [label_of(block.source) or letter for block in blocks for letter in _letters(block)]
    letters += [_letter(square) if convex else "" for square in squares]
    named, unused = [], iter(numbered(letters))
    for block in blocks:
        own = tuple(next(unused) for _ in _letters(block))
        # The papers' delta = beta_2 - beta_1 multiplies minus the difference of the outputs.
        variables = {unknown.variable for unknown in block.argument.unknowns}
        if block.loss.kind == "absolute" and len(variables) > 1:
            block = block._replace(arguments=(block.argument.times(MINUS_ONE),))
        named.append(block._replace(name=own[0], piece_names=own if len(own) > 1 else ()))
    return [square._replace(name=next(unused)) for square in squares], named


# --- Invariance: the views that a solver may rotate and compress ---


def invariant_unknowns(unknowns: list[Unknown], terms: Iterable[Term]) -> frozenset[Unknown]:
    """Each w of the views whose variables appear only under their own rows, or as |w|."""
    tied = bound_spaces(terms)
    return frozenset(w for w in unknowns if w.role is Role.NORMAL and w.space not in tied)


def bound_spaces(terms: Iterable[Term]) -> set[Space | None]:
    """The spaces whose coordinates matter to some term."""
    tied = set()
    for term in terms:
        for k, argument in enumerate(arguments_of(term)):
            is_multiple = argument.is_plain and argument.part.scale.is_scalar
            if not (is_multiple and _takes_the_length(term, k)):
                tied |= {part.unknown.space for part in argument.parts if part.rows is None}
    return tied


def _takes_the_length(term: Term, k: int) -> bool:
    """Whether the term depends on its argument k only through its Euclidean length."""
    if isinstance(term, Square):
        return term.matrix is None and term.weight.is_scalar and term.weight.value >= 0
    match term:
        case Block(Norm(p=2, groups=None)):
            return True
        case Block(Perspective() | NormBound(p=2, groups=None)):
            return k == 0
    return False


def parts_of(node: Node, reader: Reader) -> list[Term]:
    """The squares and affine expressions inside a term or a constraint that is not convex."""
    if isinstance(node, cp.Expression):
        if node.is_affine():
            return [Linear(ONE, reader.affine(node))]
        is_form = type(node) is QuadForm and node.args[1].is_constant()
        base = node.args[0] if is_form else squared_base(node)
        if base is not None and base.is_affine() and node.size == 1:
            terms = Terms(reader)
            terms.add(ONE, node)
            return [*terms.squares]
        scaled = constant_factor(node)
        if scaled:  # a term that is switched off is not read
            return [] if scaled[0] is ZERO else parts_of(scaled[1], reader)
    return [term for arg in node.args for term in parts_of(arg, reader)]
