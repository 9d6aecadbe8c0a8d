"""The dual of a structure as formulas, by Fenchel duality.

    minimise  x'Sx / 2 + c'x + sum_j g_j(F_j x + f_j)

Each loss is g_j(t) = max over a_j of a_j't - g_j*(a_j). With xi = -c - sum_j F_j'a_j, the least
value over x is at x = S^-1 xi, which leaves

    maximise  sum_j (f_j'a_j - g_j*(a_j)) - xi'S^-1 xi / 2.

An unknown without a square gives the equality xi = 0 instead, and a singular S gives xi in
range(S). The equation numbers are those of Xie and Sun.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cvxpy as cp

from ...analysis.affine import HALF, Affine, Operation, Part, Unknown
from ...analysis.blocks import Block, Square
from ...analysis.trees import kind_of
from . import functions
from .formulas import ONE, ZERO, Formula
from .notation import subscripted
from .statements import (
    InRange,
    IsMultiplier,
    MultiplierOf,
    Program,
    Relation,
    Sentence,
    equation,
)
from .subscripts import numbers_of, subscripts
from .writer import Writer

LONGEST_STACK = 44  # characters


class UnknownGroup(NamedTuple):
    """Unknowns that share squares, and whether the matrix of those squares is zero or singular."""

    unknowns: list[Unknown]
    free: bool
    singular: bool


class Derivation:
    """`dual` has the primal's optimal value. `recovery` holds a relation for each unknown.

    `blocks` pairs each block with the multipliers of its arguments.
    """

    def __init__(self, writer: Writer, groups: list[UnknownGroup]) -> None:
        self.writer = writer
        self.structure = writer.structure
        self.names = writer.names
        self.blocks = [(block, writer.multipliers(block)) for block in self.structure.blocks]
        self.quadratics = Quadratics(writer)
        self.dual = Program("maximise", self.quadratics.at_zero())
        self.recovery: list[Relation] = []
        self.conjugates: list[Formula] = []
        self.subscript = ""
        for block, a in self.blocks:
            self._add_block(block, a)
        penalised = iter(self._subscripts([each.unknowns for each in groups if not each.free]))
        for group in groups:
            if group.free:
                for unknown in group.unknowns:
                    self.add_free(unknown)
            else:
                self.subscript = next(penalised)
                self.add_penalised(group)
        for radius in self.structure.radii:
            rho = writer.symbol(radius.rho)
            own = writer.symbol(radius.unknown)
            shift = ZERO
            for centre, factor in radius.factors.items():
                length = functions.quadratic(writer.symbol(centre), writer.metric(centre))
                shift += writer.constant(factor) * length
            self.recovery.append(equation(own, rho + shift))
            self.names.note(
                radius.rho.name, " stands for ", own - shift, ", which makes the primal quadratic."
            )
        for slack, found in self.structure.slacks:
            pieces = [writer.affine(piece) for piece in found]
            shape = max(each.shape for each in pieces)
            largest = (
                functions.called("max", shape, cp.maximum, *pieces) if pieces[1:] else pieces[0]
            )
            self.recovery.append(equation(writer.symbol(slack), largest))
        self.dual.objective = self.dual.objective.positive_first()
        self.dual.definitions = list(self.names.definitions)
        if self.structure.sign < 0:
            self.dual = self.dual.flipped()

    def _subscripts(self, groups: Iterable[Iterable[Unknown]]) -> list[str]:
        return subscripts(list(map(self.names.places.of, groups)))

    def _add_block(self, block: Block, a: list[Formula]) -> None:
        for argument, each in zip(block.arguments, a):
            self.dual.objective += self.writer.offset(argument).factored().factor().T * each
        conjugate, domain = block.loss.as_conjugate(a, self.writer)
        self.conjugates.append(conjugate)
        self.dual.objective -= conjugate
        self.dual.constraints += domain

    def multiplied(self) -> Iterator[tuple[Block, Affine, Formula]]:
        """Each argument of each block, with its multipliers."""
        for block, multipliers in self.blocks:
            for argument, a in zip(block.arguments, multipliers):
                yield block, argument, a

    def legend(self) -> list[Sentence]:
        return [
            (a, " multiplies ", self.writer.affine(t), f"  ({block.loss.kind})")
            if self.writer.affine(t)
            else (a, " belongs to the lower bound ", ZERO, " of a maximum.")
            for block, t, a in self.multiplied()
        ]

    def pulls(self, unknown: Unknown) -> list[tuple[Part, Formula]]:
        """Each part of the unknown in the Lagrangian's linear terms, with what multiplies it."""
        pairs = [(t, a) for _, t, a in self.multiplied()]
        pairs += [(t, self.writer.column(weight, t.size)) for weight, t in self.structure.linear]
        return [(part, a) for t, a in pairs for part in t.parts_in(unknown)]

    def xi(self, unknown: Unknown) -> Formula:
        """Minus the gradient of the Lagrangian at zero."""
        writer = self.writer
        total = self.quadratics.gradient(unknown, at_zero=True)
        for part, a in self.pulls(unknown):
            metric = writer.metric(unknown) if part.is_plain else ONE
            total += writer.coefficient(part).T * metric * a
        return (-total).positive_first()

    def add_free(self, unknown: Unknown) -> None:
        """An unknown without a square gives an equality, and is its multiplier."""
        xi = self.xi(unknown)
        if xi:
            self.add_equality(unknown, xi, self.writer.symbol(unknown))

    def add_equality(self, unknown: Unknown, xi: Formula, multiplier: Formula) -> None:
        """xi = 0, with its constants or a lone multiplier on the right."""
        symbols = {a.atom for _, _, a in self.multiplied()}
        alone = [p for p in xi.products if len(p.chain) == 1 and p.chain[0].atom in symbols]
        constant = [p for p in xi.products if not p.chain or p.chain[-1].atom not in symbols]
        lone = alone if len(alone) == 1 and alone[0].number < 0 else []
        right = -Formula(tuple(constant or lone))
        left = xi + right
        if not left:
            left = xi
            right = ZERO
        equality = equation(left.factored(), right)
        atom = MultiplierOf(multiplier.shape, equality)
        if any(isinstance(x, IsMultiplier) and x.sides[1].atom == atom for x in self.recovery):
            # Only the sum of the two unknowns matters, and the earlier one takes all of it.
            if unknown.variable is not None:
                self.recovery.append(equation(multiplier, ZERO))
            return
        self.dual.constraints.append(equality)
        if unknown.variable is None:
            return
        formula = self._from_conjugate(unknown)
        if formula:
            self.recovery.append(equation(self.writer.symbol(unknown), formula))
        else:
            self.recovery.append(IsMultiplier("==", (multiplier, Formula.of(atom))))

    def _from_conjugate(self, unknown: Unknown) -> Formula:
        """An unknown that is itself the argument of a loss is the gradient of its conjugate.

        This is ZERO for any other, and where the gradient has no formula.
        """
        for block, a in self.blocks:
            for k, argument in enumerate(block.arguments):
                if argument.is_plain and argument.has(unknown):
                    found = self.writer.argument(block.loss, a, k)
                    if found:
                        return self.writer.diagonal(argument.part.scale) ** -1 * found
        return ZERO

    def define(self, letter: str, meaning: Formula, size: int, **flags: bool) -> Formula:
        shape = (size, size if letter == "S" else 1)
        return self.names.define(self._own(letter), meaning, shape, **flags)

    def _own(self, letter: str) -> str:
        return self.names.own(subscripted(letter, self.subscript))

    def _define_xi(self, unknowns: list[Unknown], sizes: list[int]) -> Formula:
        """The stacked parts, each under a name of its own if they are long or belong to a view."""
        parts = [self.xi(each).factored() for each in unknowns]
        is_long = len(functions.stack(parts, sizes).bracketed().text) > LONGEST_STACK
        if len(parts) > 1 and (is_long or any(self.names.places.of([x]) for x in unknowns)):
            indices = self._subscripts([x] for x in unknowns)
            parts = [
                self.names.define(subscripted(self._own("xi"), index), each, (size, 1))
                for index, each, size in zip(indices, parts, sizes)
            ]
        return self.define("xi", functions.stack(parts, sizes), sum(sizes))

    def _hessian(self, by_place: list[list[Unknown]]) -> Formula:
        """Where squares join several views, it has a block for each pair of them."""
        if len(by_place) == 1:
            return self.quadratics.hessian(*by_place)
        sizes = [sum(self.writer.sizes(each)) for each in by_place]
        blocks = []
        each_view = zip(by_place, self._subscripts(by_place), sizes)
        for (rows, k, height), (columns, j, width) in product(each_view, repeat=2):
            block = self.quadratics.hessian(rows, columns).as_matrix(height)
            name = subscripted(self._own("S"), f"{k},{j}")
            blocks.append(block and self.names.define(name, block, (height, width)))
        return functions.blocks(blocks, sizes)

    def add_penalised(self, group: UnknownGroup, invertible: bool = True) -> None:
        """Eliminate a group through its S, as in (30) to (33).

        Without `invertible`, S may be singular even where xi always lies in its range.
        """
        by_place = defaultdict(list)
        for unknown in group.unknowns:
            by_place[self.names.places.of([unknown])].append(unknown)
        unknowns = [unknown for each in by_place.values() for unknown in each]
        sizes = self.writer.sizes(unknowns)
        x = functions.stack(list(map(self.writer.symbol, unknowns)))
        hessian = self._hessian(list(by_place.values()))
        xi = self._define_xi(unknowns, sizes)
        if sum(sizes) == 1:
            hessian = hessian.collapsed()
        if hessian.is_scalar:
            solver = hessian**-1
        else:
            S = self.define("S", hessian.as_matrix(sum(sizes)), sum(sizes), symmetric=True)
            regular = invertible and not group.singular
            solver = functions.inverse(S) if regular else functions.pseudo_inverse(S)
        self.dual.objective -= functions.quadratic(xi, solver) * 0.5
        solution = solver * xi
        if group.singular:
            self.dual.constraints.append(InRange("in", (xi, functions.range_of(S))))
            solution += Formula.of(MultiplierOf((sum(sizes), 1), self.dual.constraints[-1]))
        self.recovery.append(equation(x, solution))


# The quadratic terms


class Form(NamedTuple):
    """left' middle right. The two sides are the same, except in a product of two expressions."""

    left: Affine
    middle: Formula
    right: Affine
    square: Square


class Quadratics:
    """The constant, linear and quadratic terms of a structure, with their derivatives."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.structure = writer.structure
        self.forms = list(self._forms())
        # The gradient is the sum of F' middle t over these, with F from the first side.
        self.orders: list[tuple[Affine, Formula, Affine]] = []
        for left, middle, right, _ in self.forms:
            if left is right:
                self.orders.append((left, middle * 2, right))
            else:
                self.orders += [(left, middle, right), (right, middle, left)]

    def _forms(self) -> Iterator[Form]:
        writer = self.writer
        squares = list(self.structure.squares)
        while squares:
            square = squares.pop(0)
            if square.whole:
                square = square.whole
                squares = [each for each in squares if each.whole is not square]
            t = square.argument
            middle = writer.diagonal(square.weight)
            if squares and _is_pair(square, squares[0]):
                other = squares.pop(0).argument
                yield Form(
                    t.plus(other).times(HALF), middle * 4, t.minus(other).times(HALF), square
                )
                continue
            if square.matrix is not None:
                middle = middle * writer.constant(square.matrix)
            yield Form(t, middle * writer.inner_metric(t), t, square)

    def value(self) -> Formula:
        """The constant, linear and quadratic terms of the objective."""
        writer = self.writer
        total = ZERO
        for left, middle, right, _ in self.forms:
            t = writer.affine(left)
            if left is right:
                total += functions.quadratic(t, middle)
            else:
                total += t.factor().T * middle * writer.affine(right).factor()
        for weight, argument in self.structure.linear:
            total += writer.column(weight, argument.size).T * writer.affine(argument)
        return total + writer.constant(self.structure.constant)

    def at_zero(self) -> Formula:
        total = self.writer.constant(self.structure.constant)
        for left, middle, right, _ in self.forms:
            offset = self.writer.offset(left)
            if left is right and len(offset.products) > 1:
                total += functions.quadratic(-offset, middle)
            else:
                total += offset.T * middle * self.writer.offset(right)
        return total

    def gradient(self, unknown: Unknown, at_zero: bool = False) -> Formula:
        """Of the quadratic terms."""
        writer = self.writer
        total = ZERO
        for first, middle, second in self.orders:
            if first.has(unknown):
                t = writer.offset(second) if at_zero else writer.affine(second).factor()
                total += writer.columns(first, unknown).T * middle * t
        return total

    def hessian(self, unknowns: list[Unknown], others: Sequence[Unknown] = ()) -> Formula:
        """For a group of unknowns, or its block between them and the `others`.

        The terms in a single unknown form one block-diagonal matrix.
        """
        columns = self.writer.columns
        others = list(others) or unknowns
        joint = ZERO
        own = dict.fromkeys(unknowns, ZERO)
        for first, middle, second in self.orders:
            left = [x for x in unknowns if columns(first, x)]
            right = [x for x in others if columns(second, x)]
            if len(left) == 1 and left == right:
                (x,) = left
                own[x] += columns(first, x).factor().T * middle * columns(second, x).factor()
            elif left and right:
                joint += self._wide(first, unknowns).T * middle * self._wide(second, others)
        if len(unknowns) == 1 or not any(own.values()):
            return sum(own.values(), joint)
        return joint + functions.block_diagonal(list(own.values()), self.writer.sizes(unknowns))

    def _wide(self, side: Affine, unknowns: list[Unknown]) -> Formula:
        """The side's matrix for the stacked unknowns, under a name if it is long."""
        entries = [self.writer.columns(side, x) for x in unknowns]
        if len(entries) == 1:
            return entries[0].factor()
        matrix = functions.beside(entries, side.size, self.writer.sizes(unknowns))
        text = matrix.bracketed().text
        if len(text) <= 16:
            return matrix
        names = self.writer.names
        name = names.own(subscripted("F", numbers_of(names.places.of(unknowns))), "columns")
        return names.define(names.distinct(name, text), matrix, matrix.shape)


def _is_pair(first: Square, second: Square) -> bool:
    """Whether they are the (f + g)^2 and the (f - g)^2 that a product of f and g was read as."""
    product = kind_of(first.source) in ("multiply", "MulExpression")
    same = first.source is second.source and first.argument.unknowns == second.argument.unknowns
    return (
        product
        and same
        and second.weight.op is Operation.MULTIPLY
        and second.weight.args[-1] is first.weight
    )
