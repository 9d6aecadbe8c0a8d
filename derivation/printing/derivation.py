"""The dual of a structure and the way back to the primal's unknowns, as formulas."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.affine import Affine, Part
from ...analysis.blocks import Block
from ...analysis.unknowns import Unknown
from . import functions
from .features import Writer
from .formulas import ONE, ZERO, Formula
from .losses import FormulaAlgebra
from .names import subscripted
from .quadratics import Quadratics
from .statements import (
    InRange,
    IsMultiplier,
    MultiplierOf,
    Program,
    Relation,
    Sentence,
    related,
)

LONGEST_STACK = 44  # characters


class UnknownGroup(NamedTuple):
    """Unknowns that share squares, and whether the matrix of those squares is zero or singular."""

    unknowns: list[Unknown]
    free: bool
    singular: bool


class Derivation:
    """`dual` has the primal's optimal value. `recovery` holds a relation for each unknown."""

    def __init__(self, writer: Writer, groups: list[UnknownGroup]) -> None:
        self.writer, self.structure, self.names = writer, writer.structure, writer.names
        self.multipliers = [writer.multipliers(block) for block in self.structure.blocks]
        self.quadratics, self.algebra = Quadratics(writer), FormulaAlgebra(writer)
        self.dual = Program("maximise", self.quadratics.at_zero())
        self.recovery: list[Relation] = []
        self.conjugates: list[Formula] = []
        self.subscript = ""
        for block, a in zip(self.structure.blocks, self.multipliers):
            self._add_block(block, a)
        penalised = [group for group in groups if not group.free]
        for group in groups:
            if group.free:
                for unknown in group.unknowns:
                    self.add_free(unknown)
            else:
                self.subscript = f"_{penalised.index(group) + 1}" if len(penalised) > 1 else ""
                self.add_penalised(group)
        for radius in self.structure.radii:
            rho, own = writer.symbol(radius.rho), writer.symbol(radius.unknown)
            shift = ZERO
            for centre, factor in radius.factors.items():
                length = functions.quadratic(writer.symbol(centre), writer.metric(centre))
                shift += writer.of(factor) * length
            self.recovery.append(related(own, "==", rho + shift))
            self.names.note(
                radius.rho.name, " stands for ", own - shift, ", which makes the primal quadratic."
            )
        for slack, found in self.structure.slacks:
            pieces = [writer.affine(piece) for piece in found]
            largest = functions.maximum(pieces) if len(pieces) > 1 else pieces[0]
            self.recovery.append(related(writer.symbol(slack), "==", largest))
        self.dual.objective = self.dual.objective.positive_first()
        self.dual.definitions = list(self.names.definitions)
        if self.structure.sign < 0:
            self.dual = self.dual.flipped()

    def _add_block(self, block: Block, a: list[Formula]) -> None:
        for argument, each in zip(block.arguments, a):
            self.dual.objective += self.writer.offset(argument).factored().factor().T * each
        conjugate, domain = block.loss.as_conjugate(a, self.algebra)
        self.conjugates.append(conjugate)
        self.dual.objective -= conjugate
        self.dual.constraints += domain

    def _multiplied(self) -> Iterator[tuple[Block, Affine, Formula]]:
        """Each argument of each block, with its multipliers."""
        for block, multipliers in zip(self.structure.blocks, self.multipliers):
            for argument, a in zip(block.arguments, multipliers):
                yield block, argument, a

    def legend(self) -> list[Sentence]:
        return [
            (a, " multiplies ", self.writer.affine(t), f"  ({block.loss.kind})")
            for block, t, a in self._multiplied()
        ]

    def pulls(self, unknown: Unknown) -> list[tuple[Part, Formula]]:
        """Each part of the unknown in the Lagrangian's linear terms, with what multiplies it."""
        pairs = [(t, a) for _, t, a in self._multiplied()]
        pairs += [(t, self.writer.column(weight, t.size)) for weight, t in self.structure.linear]
        return [(part, a) for t, a in pairs for part in t.parts if part.unknown is unknown]

    def xi(self, unknown: Unknown) -> Formula:
        """Minus the gradient of the Lagrangian at zero."""
        writer, total = self.writer, self.quadratics.gradient(unknown, at_zero=True)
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
        symbols = {a.atom for each in self.multipliers for a in each}
        alone = [p for p in xi.products if len(p.chain) == 1 and p.chain[0].atom in symbols]
        constant = [p for p in xi.products if not p.chain or p.chain[-1].atom not in symbols]
        lone = alone if len(alone) == 1 and alone[0].number < 0 else []
        right = -Formula(tuple(constant or lone))
        left = xi + right
        if not left:
            left, right = xi, ZERO
        equality = related(left.factored(), "==", right)
        atom = MultiplierOf(multiplier.shape, equality)
        if any(isinstance(x, IsMultiplier) and x.sides[1].atom == atom for x in self.recovery):
            # Only the sum of the two unknowns matters, and the earlier one takes all of it.
            if unknown.variable is not None:
                self.recovery.append(related(multiplier, "==", ZERO))
            return
        self.dual.constraints.append(equality)
        if unknown.variable is None:
            return
        formula = self._from_conjugate(unknown)
        if formula is not None:
            self.recovery.append(related(self.writer.symbol(unknown), "==", formula))
        else:
            self.recovery.append(IsMultiplier("==", (multiplier, Formula.of(atom))))

    def _from_conjugate(self, unknown: Unknown) -> Formula | None:
        """An unknown that is itself the argument of a loss is the gradient of its conjugate."""
        for block, a in zip(self.structure.blocks, self.multipliers):
            for k, argument in enumerate(block.arguments):
                if argument.is_plain and argument.has(unknown):
                    found = self.algebra.argument(block.loss, a, k)
                    if found is not None:
                        return self.writer.diagonal(argument.parts[0].scale) ** -1 * found
        return None

    def define(self, letter: str, meaning: Formula, size: int, **flags: bool) -> Formula:
        shape = (size, size if letter == "S" else 1)
        return self.names.define(self.names.own(letter + self.subscript), meaning, shape, **flags)

    def define_xi(self, parts: list[Formula], sizes: list[int]) -> Formula:
        parts = [each.factored() for each in parts]
        whole = functions.stack(parts, sizes)
        if len(parts) > 1 and len(whole.bracketed().text) > LONGEST_STACK:
            name = self.names.own("xi" + self.subscript)
            parts = [
                self.names.define(subscripted(name, k + 1), each, (size, 1))
                for k, (each, size) in enumerate(zip(parts, sizes))
            ]
            whole = functions.stack(parts, sizes)
        return self.define("xi", whole, sum(sizes))

    def add_penalised(self, group: UnknownGroup, invertible: bool = True) -> None:
        """Without `invertible`, S may be singular even where xi always lies in its range."""
        sizes = [self.writer.size(unknown) for unknown in group.unknowns]
        x = functions.stack([self.writer.symbol(each) for each in group.unknowns], sizes)
        hessian = self.quadratics.hessian(group.unknowns)
        xi = self.define_xi([self.xi(each) for each in group.unknowns], sizes)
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
            self.dual.constraints.append(InRange("in", (xi, S)))
            solution += Formula.of(MultiplierOf((sum(sizes), 1), self.dual.constraints[-1]))
        self.recovery.append(related(x, "==", solution))
