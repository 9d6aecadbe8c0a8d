"""Everything that is printed for one problem, in sections."""

from dataclasses import dataclass, field

from ...analysis.structure import Structure
from .derivation import Derivation
from .elimination import WeightElimination
from .layout import symbols_in
from .names import Names
from .statements import Line, Program, Relation, Sections, Sentence, as_lines
from .steps import LagrangianSteps
from .translation import HUBER, Translation


@dataclass
class Printed:
    """`stated` holds the primal under its title, and then a majoriser or a hand-written dual."""

    translate: Translation
    stated: dict[str, Program] = field(default_factory=dict)
    derivation: Derivation | None = None
    steps: LagrangianSteps | None = None
    elimination: WeightElimination | None = None
    outputs: dict[str, Relation] = field(default_factory=dict)
    remarks: list[Sentence | str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return self.translate.names

    def sections(self, steps: bool, minimise: bool, decision: list[Relation]) -> Sections:
        """In the order of the page, without those that are empty."""
        found = {title: program.lines() for title, program in self.stated.items()}
        remarks = as_lines([HUBER] * self.translate.has_huber + self.remarks)
        if steps and self.steps:
            found |= self.steps.sections()
        if self.elimination:
            found |= self.elimination.sections()
        if self.derivation:
            dual = self.derivation.dual
            if minimise and dual.sense == "maximise":
                dual = dual.flipped()
                remarks += as_lines(["The optimal value of this dual is minus the primal's."])
            found["Dual (with a conic part)" if is_conic(self.derivation.structure) else "Dual"] = (
                dual.lines()
            )
            found["Recovery"] = as_lines(self.derivation.recovery)
            found["Multipliers"] = as_lines(self.derivation.legend())
        if self.elimination:
            found["Multipliers"] += as_lines(self.elimination.legend())
        found["Outputs"] = as_lines(decision)
        found["Notes"] = self._notes(symbols_in(*found.values(), remarks)) + remarks
        found["Caution"] = as_lines(self.cautions)
        return {title: lines for title, lines in found.items() if lines}

    def _notes(self, shown: set[str]) -> list[Line]:
        """The notes on the printed symbols, and then on the symbols that those notes use."""
        found: list[Line] = []
        explained: set[str] = set()
        while shown:
            new = as_lines(note for (name, _), note in self.names.notes.items() if name in shown)
            found += new
            explained |= shown
            shown = symbols_in(new) - explained
        return found


def is_conic(structure: Structure) -> bool:
    """Whether some term was taken in the conic form that cvxpy gives it."""
    return any(block.loss.kind == "conic" for block in structure.blocks)
