"""The derived dual of a formulation, solved, as the reference for a hand-written one."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...language.subproblems import Subproblem
from ...solvers.routes import backends
from ..preparation import Derived, analysed, uses_parts
from ..printing.derivation import Derivation
from ..printing.features import Writer
from ..printing.notation import Notation
from ..printing.statements import Relation
from ..printing.translation import Translation, names_for
from .matching import Match, Multiplier, violated


@dataclass(frozen=True)
class Truth:
    multipliers: list[Multiplier]
    planes: dict[cp.Variable, np.ndarray]
    derivation: Derivation

    @classmethod
    def of(cls, primal: cp.Problem, subproblem: Subproblem) -> "Truth | None":
        """None where no dual can be derived or solved."""
        apart = uses_parts(primal, subproblem)
        structure = analysed(primal, subproblem, apart)
        if structure.unsupported:
            return None
        derived = Derived.of(structure)
        backends.run(derived.posed.problem, "clarabel")
        if not backends.is_solved(derived.posed.problem):
            return None
        derived.recover()
        multipliers = [
            Multiplier(name, block.loss, a, is_floor=not argument.parts)
            for block, found in zip(derived.structure.blocks, derived.posed.multipliers())
            for name, a, argument in zip(block.names, block.loss.project(found), block.arguments)
        ]
        planes = {x: np.array(x.value) for x in primal.variables()}
        translate = Translation(names_for(primal))
        if apart:
            translate.take_apart(subproblem)
        writer = Writer(derived.structure, translate)
        return cls(multipliers, planes, Derivation(writer, derived.groups))

    def broken_by(self, match: Match) -> list[str]:
        """The printed constraints that the matched variables' values break.

        Constraints on further multipliers count together, if no values of those can meet them.
        """
        scope = self.derivation.names.scope()
        printed_as = self.derivation.writer.multiplier_names
        for name in {each.name for _, each, _ in match}:
            scope.values[printed_as[name]] = sum(
                sign * np.ravel(x.value, order="F") for x, each, sign in match if each.name == name
            )
        posed = {each: each.constraints(scope) for each in self.derivation.dual.constraints}
        fixed = [each for each, found in posed.items() if not any(c.variables() for c in found)]
        broken = [each for each in fixed if violated(posed[each])]
        if broken:
            return [each.show(Notation()) for each in broken]

        def infeasible(relations: list[Relation]) -> bool:
            problem = cp.Problem(cp.Minimize(0), [c for each in relations for c in posed[each]])
            return backends.run(problem, "clarabel") in backends.NO_POINT

        needed = [each for each in posed if each not in fixed]
        if not infeasible(needed):
            return []
        for relation in list(needed):
            fewer = [each for each in needed if each is not relation]
            if infeasible(fewer):
                needed = fewer
        return [" with ".join(each.show(Notation()) for each in needed)]
