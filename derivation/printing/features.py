"""The unknowns and the affine expressions of a structure, as formulas in the features."""

from collections.abc import Sequence

from ...analysis.affine import Affine, Part
from ...analysis.blocks import Block
from ...analysis.structure import Structure
from ...analysis.trees import (
    label_of,
)
from ...analysis.unknowns import Role, Unknown
from . import functions
from .atoms import Symbol
from .constants import Constants
from .formulas import ONE, ZERO, Formula
from .statements import listed
from .translation import Translation

ADDED = {"s": "a maximum", "r": "a norm", "u": "a conic form"}


class Writer(Constants):
    """What a loss needs to write itself, and what a derivation needs to write its arguments."""

    def __init__(self, structure: Structure, translate: Translation, general: bool = True) -> None:
        super().__init__(translate, general)
        self.structure = structure
        self.metrics: dict[Formula, Formula] = {}
        self.multiplier_names: dict[str, str] = {}

    def zero_weights(self, a: Formula, factors: Sequence[Formula] = ()) -> None:
        """`factors` are the factors of the weight that hold the zeros, if they have names."""
        assert isinstance(a.atom, Symbol)
        where = listed(factors, " or ") or ["its weight"]
        rule = " is 0, and its term in the dual's objective is left out there."
        self.names.note(a.atom.name, " is 0 wherever ", *where, rule, topic="zeros")

    def symbol(self, unknown: Unknown) -> Formula:
        names, variable = self.names, unknown.variable
        if variable is None:
            name = names.own(unknown.name, "added")
            names.note(name, f" is an added unknown, for {ADDED[unknown.name[0]]}.")
            return names.variable(name, (unknown.size,))
        if unknown.size == variable.size:
            return functions.vec(self.translate(variable))
        if unknown.role is not Role.OTHER:
            return names.variable(unknown.name, (unknown.size,))
        if unknown.size == 1:
            return self.translate(variable[-1 if unknown.start else 0])
        return self.translate(variable[1:] if unknown.start else variable[:-1])

    def size(self, unknown: Unknown) -> int:
        return unknown.size

    def metric(self, unknown: Unknown) -> Formula:
        """The M for which x'Mx is the unknown's squared length."""
        return ONE

    def outer(self, part: Part) -> Formula:
        """What multiplies the outputs of the part's rows, or else its unknown."""
        scale = self.diagonal(part.scale)
        return scale if part.matrix is None else scale * self.of(part.matrix)

    def rows(self, part: Part) -> Formula:
        assert part.rows is not None
        return self.translate.rows(part.rows)

    def coefficient(self, part: Part) -> Formula:
        return self.outer(part) if part.rows is None else self.outer(part) * self.rows(part)

    def columns(self, argument: Affine, unknown: Unknown) -> Formula:
        return sum((self.coefficient(p) for p in argument.parts if p.unknown is unknown), ZERO)

    def offset(self, argument: Affine) -> Formula:
        return self.column(argument.offset, argument.size)

    def affine(self, argument: Affine) -> Formula:
        parts = (self.coefficient(part) * self.symbol(part.unknown) for part in argument.parts)
        found = sum(parts, self.offset(argument)).factored()
        return self._measured(found, argument)

    def _measured(self, x: Formula, argument: Affine) -> Formula:
        """x, after noting that its length is measured as the argument's is."""
        metric = self.inner_metric(argument)
        if metric != ONE:
            self.metrics[x] = metric
        return x

    def inner_metric(self, argument: Affine) -> Formula:
        """The M in a'Mt, where a multiplies the argument t."""
        return self.metric(argument.parts[0].unknown) if argument.is_plain else ONE

    def multipliers(self, block: Block) -> list[Formula]:
        found = []
        for name, argument in zip(block.names, block.arguments):
            shown = name if label_of(block.source) else self.names.own(name, "multiplier")
            self.multiplier_names[name] = shown
            if shown != name:
                self.names.note(shown, f" is multipliers['{name}'].")
            size = self.size(argument.parts[0].unknown) if argument.is_plain else argument.size
            found.append(self._measured(self.names.variable(shown, (size,)), argument))
        return found
