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
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cvxpy as cp

from ...analysis.affine import HALF, Affine, Part, Unknown
from ...analysis.affine import ONE as UNIT
from ...analysis.blocks import Block, Source
from ...cvxpy_internals import MulExpression
from . import functions
from .formulas import ONE, ZERO, Formula
from .notation import subscripted
from .statements import (
    InRange,
    MultiplierOf,
    Program,
    Relation,
    Sentence,
    as_multiplier,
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


class Form(NamedTuple):
    """left' middle right, in the metric of its sides, which differ only in a product of two."""

    left: Affine
    middle: Formula
    right: Affine


class Derivation:
    """`dual` has the primal's optimal value. `recovery` holds a relation for each unknown.

    `blocks` pairs each block with the multipliers of its arguments, and `multiplied` lists those
    arguments one by one.
    """

    def __init__(self, writer: Writer, groups: list[UnknownGroup]) -> None:
        self.writer = writer
        self.structure = writer.structure
        self.names = writer.names
        self.blocks = [(block, writer.multipliers(block)) for block in self.structure.blocks]
        self.forms = list(self._forms())
        # Their gradient is the sum of F' middle t over these, with F from the first side.
        self.orders = [order for form in self.forms for order in (form, Form(*form[::-1]))]
        self.dual = Program("maximise", self._at_zero())
        self.recovery: list[Relation] = []
        self.conjugates: list[Formula] = []
        self.multiplied: list[tuple[Block, Affine, Formula]] = []
        self.subscript = ""
        for block, a in self.blocks:
            for argument, each in zip(block.arguments, a):
                self.multiplied.append((block, argument, each))
                self.dual.objective += writer.offset(argument).factored().factor().T * each
            conjugate, domain = block.loss.as_conjugate(a, writer)
            self.conjugates.append(conjugate)
            self.dual.objective -= conjugate
            self.dual.constraints += domain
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

    @cached_property
    def legend(self) -> list[Sentence]:
        return [
            (a, " multiplies ", self.writer.affine(t), f"  ({block.loss.kind})")
            if self.writer.affine(t)
            else (a, " belongs to the lower bound ", ZERO, " of a maximum.")
            for block, t, a in self.multiplied
        ]

    def pulls(
        self, unknown: Unknown, at: Callable[[Affine], Formula]
    ) -> list[tuple[Part, Formula]]:
        """Each part of the unknown in the Lagrangian, with the gradient in that part's argument.

        `at` gives the value of a square's argument, such as its offset for the gradient at zero.
        """
        pairs = [(t, middle * at(other)) for t, middle, other in self.orders if t.has(unknown)]
        pairs += [(t, a) for _, t, a in self.multiplied]
        pairs += [(t, self.writer.column(weight, t.size)) for weight, t in self.structure.linear]
        return [(part, a) for t, a in pairs for part in t.parts_in(unknown) if a]

    def gradient(self, unknown: Unknown, at: Callable[[Affine], Formula]) -> Formula:
        """Of the Lagrangian."""
        total = ZERO
        for part, a in self.pulls(unknown, at):
            metric = self.writer.metric(unknown) if part.is_plain else ONE
            total += self.writer.coefficient(part).T * metric * a
        return total

    def xi(self, unknown: Unknown) -> Formula:
        """Minus the gradient at zero."""
        return (-self.gradient(unknown, self.writer.offset)).positive_first()

    def add_free(self, unknown: Unknown) -> None:
        """An unknown without a square gives an equality, and is its multiplier."""
        xi = self.xi(unknown)
        if xi:
            self.add_equality(unknown, xi, self.writer.symbol(unknown))

    def add_equality(self, unknown: Unknown, xi: Formula, multiplier: Formula) -> None:
        """xi = 0, with its constants or a lone multiplier on the right."""
        symbols = {a.atom for _, _, a in self.multiplied}
        alone = [p for p in xi.products if len(p.chain) == 1 and p.chain[0].atom in symbols]
        constant = [p for p in xi.products if not p.chain or p.chain[-1].atom not in symbols]
        lone = alone if len(alone) == 1 and alone[0].number < 0 else []
        right = -Formula(tuple(constant or lone))
        left = xi + right
        if not left:
            left = xi
            right = ZERO
        equality = equation(left.factored(), right)
        if any(each.multiplier_of == equality for each in self.recovery):
            # Only the sum of the two unknowns matters, and the earlier one takes all of it.
            recovered = equation(multiplier, ZERO)
        else:
            self.dual.constraints.append(equality)
            formula = self._from_conjugate(unknown)
            recovered = as_multiplier(multiplier, equality)
            if formula:
                recovered = equation(self.writer.symbol(unknown), formula)
        if unknown.variable is not None:
            self.recovery.append(recovered)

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

    def define(self, letter: str, meaning: Formula, symmetric: bool = False) -> Formula:
        return self.names.define(self._own(letter), meaning, symmetric)

    def _own(self, letter: str) -> str:
        return self.names.own(subscripted(letter, self.subscript))

    def _define_xi(self, unknowns: list[Unknown], sizes: list[int]) -> Formula:
        """The stacked parts, each under a name of its own if they are long or belong to a view."""
        parts = [self.xi(x).factored() or functions.zeros((n, 1)) for x, n in zip(unknowns, sizes)]
        is_long = len(functions.stack(parts).bracketed().text) > LONGEST_STACK
        if len(parts) > 1 and (is_long or any(self.names.places.of([x]) for x in unknowns)):
            indices = self._subscripts([x] for x in unknowns)
            parts = [
                self.names.define(subscripted(self._own("xi"), index), each)
                for index, each in zip(indices, parts)
            ]
        return self.define("xi", functions.stack(parts))

    def _hessian_by_place(self, by_place: list[list[Unknown]]) -> Formula:
        """Where squares join several views, it has a block for each pair of them."""
        if len(by_place) == 1:
            return self.hessian(*by_place)
        sizes = [sum(self.writer.sizes(each)) for each in by_place]
        blocks = []
        each_view = zip(by_place, self._subscripts(by_place), sizes)
        for (rows, k, height), (columns, j, _) in product(each_view, repeat=2):
            block = self.hessian(rows, columns).as_matrix(height)
            name = subscripted(self._own("S"), f"{k},{j}")
            blocks.append(block and self.names.define(name, block))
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
        hessian = self._hessian_by_place(list(by_place.values()))
        xi = self._define_xi(unknowns, sizes)
        if sum(sizes) == 1:
            hessian = hessian.collapsed()
        if hessian.is_scalar:
            solver = hessian**-1
        else:
            S = self.define("S", hessian.as_matrix(sum(sizes)), symmetric=True)
            regular = invertible and not group.singular
            solver = functions.inverse(S) if regular else functions.pseudo_inverse(S)
        self.dual.objective -= functions.quadratic(xi, solver) * 0.5
        solution = solver * xi
        if group.singular:
            self.dual.constraints.append(InRange("in", (xi, functions.range_of(S))))
            solution += Formula.of(MultiplierOf((sum(sizes), 1), self.dual.constraints[-1]))
        self.recovery.append(equation(x, solution))

    # The constant, linear and quadratic terms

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
            if _is_product(square.source):  # f'g was read as ((f + g)^2 - (f - g)^2) / 4
                other = squares.pop(0).argument
                yield Form(t.plus(other).times(HALF), middle * 4, t.minus(other).times(HALF))
            else:
                yield Form(t, middle * writer.constant(square.matrix or UNIT), t)

    def objective(self) -> Formula:
        """The primal's, without its blocks."""
        writer = self.writer
        total = ZERO
        for left, middle, right in self.forms:
            t = writer.affine(left)
            if left is right:
                total += functions.quadratic(t, middle * writer.inner_metric(left))
            else:
                total += t.factor().T * middle * writer.affine(right).factor()
        for weight, argument in self.structure.linear:
            total += writer.column(weight, argument.size).T * writer.affine(argument)
        return total + writer.constant(self.structure.constant)

    def _at_zero(self) -> Formula:
        total = self.writer.constant(self.structure.constant)
        for left, middle, right in self.forms:
            offset = self.writer.offset(left)
            if left is right and len(offset.products) > 1:
                total += functions.quadratic(-offset, middle)
            else:
                total += offset.T * middle * self.writer.offset(right)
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
                middle = middle * self.writer.inner_metric(first)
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
        matrix = functions.blocks(entries, [side.size], self.writer.sizes(unknowns))
        text = matrix.bracketed().text
        if len(text) <= 16:
            return matrix
        names = self.names
        name = names.own(subscripted("F", numbers_of(names.places.of(unknowns))), "columns")
        return names.define(names.distinct(name, text), matrix)


def _is_product(term: Source) -> bool:
    """Whether it is a product of two different expressions."""
    return isinstance(term, MulExpression) and term.args[0] is not term.args[1]
