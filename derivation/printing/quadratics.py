"""The linear and quadratic terms of a structure, as formulas."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.affine import Affine
from ...analysis.blocks import Square
from ...analysis.losses.coefficients import Operation
from ...analysis.trees import (
    kind_of,
)
from ...analysis.unknowns import Unknown
from . import functions
from .features import Writer
from .formulas import ZERO, Formula


class Side(NamedTuple):
    """An affine expression: a matrix for each unknown, and an offset."""

    columns: dict[Unknown, Formula]
    offset: Formula
    size: int

    def plus(self, other: "Side", sign: int) -> "Side":
        """Half of the sum, or of the difference."""
        columns = {x: (F + other.columns[x] * sign) * 0.5 for x, F in self.columns.items()}
        offset = (self.offset + other.offset * sign) * 0.5
        return Side({x: F for x, F in columns.items() if F}, offset, self.size)


class Form(NamedTuple):
    """left' middle right. The two sides are the same, except in a product of two expressions."""

    left: Side
    middle: Formula
    right: Side
    square: Square

    def orders(self) -> list[tuple[Side, Formula, Side]]:
        """The gradient is the sum of F' middle t over these, with F from the first side."""
        if self.left is self.right:
            return [(self.left, self.middle * 2, self.right)]
        return [(self.left, self.middle, self.right), (self.right, self.middle, self.left)]

    def has(self, unknown: Unknown) -> bool:
        return unknown in self.left.columns or unknown in self.right.columns


class Quadratics:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.structure = writer, writer.structure
        self.forms = list(self._forms())

    def _side(self, argument: Affine) -> Side:
        columns = {x: self.writer.columns(argument, x) for x in argument.unknowns}
        return Side(columns, self.writer.offset(argument), argument.size)

    def _forms(self) -> Iterator[Form]:
        writer, squares = self.writer, list(self.structure.squares)
        while squares:
            square = squares.pop(0)
            side, middle = self._side(square.argument), writer.diagonal(square.weight)
            if squares and _is_pair(square, squares[0]):
                other = self._side(squares.pop(0).argument)
                yield Form(side.plus(other, 1), middle * 4, side.plus(other, -1), square)
                continue
            if square.matrix is not None:
                middle = middle * writer.of(square.matrix)
            yield Form(side, middle * writer.inner_metric(square.argument), side, square)

    def expression(self, side: Side) -> Formula:
        parts = (F * self.writer.symbol(x) for x, F in side.columns.items())
        return sum(parts, side.offset).factored()

    def value(self) -> Formula:
        """The constant, linear and quadratic terms of the objective."""
        writer, total = self.writer, ZERO
        for left, middle, right, _ in self.forms:
            t = self.expression(left)
            if left is right:
                total += functions.quadratic(t, middle)
            else:
                total += t.factor().T * middle * self.expression(right).factor()
        for weight, argument in self.structure.linear:
            total += writer.column(weight, argument.size).T * writer.affine(argument)
        return total + writer.of(self.structure.constant)

    def at_zero(self) -> Formula:
        total = self.writer.of(self.structure.constant)
        for left, middle, right, _ in self.forms:
            if left is right and len(left.offset.products) > 1:
                total += functions.quadratic(-left.offset, middle)
            else:
                total += left.offset.T * middle * right.offset
        return total

    def gradient(self, unknown: Unknown, at_zero: bool = False) -> Formula:
        """Of the quadratic terms."""
        total = ZERO
        for form in self.forms:
            for first, middle, second in form.orders():
                if unknown in first.columns:
                    t = second.offset if at_zero else self.expression(second).factor()
                    total += first.columns[unknown].T * middle * t
        return total

    def hessian(self, unknowns: list[Unknown]) -> Formula:
        """For a group of unknowns. The terms in a single unknown form one block-diagonal matrix."""
        joint, own = ZERO, dict.fromkeys(unknowns, ZERO)
        for form in self.forms:
            inside = [x for x in unknowns if form.has(x)]
            for first, middle, second in form.orders() if inside else []:
                if len(inside) == 1:
                    F, G = (side.columns.get(inside[0], ZERO).factor() for side in (first, second))
                    own[inside[0]] += F.T * middle * G
                else:
                    joint += self._wide(first, unknowns).T * middle * self._wide(second, unknowns)
        if len(unknowns) == 1:
            return own[unknowns[0]]
        if not any(own.values()):
            return joint
        return joint + functions.block_diagonal(list(own.values()), self._sizes(unknowns))

    def _sizes(self, unknowns: list[Unknown]) -> list[int]:
        return [self.writer.size(x) for x in unknowns]

    def _wide(self, side: Side, unknowns: list[Unknown]) -> Formula:
        """The side's matrix for the stacked unknowns, under a name if it is long."""
        entries = [side.columns.get(x, ZERO) for x in unknowns]
        matrix = functions.beside(entries, side.size, self._sizes(unknowns))
        text = matrix.bracketed().text
        if len(text) <= 16:
            return matrix
        names = self.writer.names
        return names.define(names.numbered("F", "columns", text), matrix, matrix.shape)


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
