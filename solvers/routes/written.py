"""A hand-written dual. It supplies planes and multipliers, but its value proves nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ...analysis.explicit import Values
from ...analysis.reduction import Multipliers
from ...analysis.unknowns import Role
from ...geometry.maps import space_of
from ...language.dual import Dual
from ...language.subproblems import Subproblem
from ..duality.bound import arguments_at
from ..duality.derived import pose_primal
from . import backends
from .base import Attempt, Claim, ConvexProblem
from .general import General

CHECKED_UP_TO = 400  # multipliers or variables, for which Clarabel takes a fraction of a second


@dataclass(frozen=True)
class Written:
    """A formulation's own dual, built on the coordinates of the explicit structure."""

    instance: ConvexProblem
    dual: Dual
    subproblem: Subproblem

    @classmethod
    def build(cls, instance: ConvexProblem) -> "Written":
        assert instance.dual_formulation is not None and instance.subproblem is not None
        partition, formulation = instance.subproblem.partition, instance.dual_formulation
        private = {w.space: each for w, each in instance.explicit.coordinates.items()}
        spaces = [
            space_of(private[space], space.present) if space in private else space
            for space in partition.geometry.spaces
        ]
        geometry = replace(partition.geometry, spaces=spaces)
        # The planes of a twin regression share one partition, and differ in their sign.
        planes = formulation.subproblems(replace(partition, geometry=geometry))
        subproblem = planes[getattr(instance.subproblem, "sign", 1) < 0]
        subproblem.state_values = instance.subproblem.state_values
        dual = formulation.dual(subproblem)  # type: ignore[attr-defined]
        if not isinstance(dual, Dual):
            raise ValueError(
                f"{type(formulation).__name__}.dual must return Dual(problem, recovery)."
            )
        return cls(instance, dual, subproblem)

    def solve(self, solver: str | None, brief: bool = False) -> str:
        """With no solver, take the closed form."""
        if solver is not None:
            return backends.run(backends.condensed(self.dual.problem), solver, brief)
        for variable, value in self.dual.closed_form.items():
            variable.save_value(np.asarray(value))
        return cp.OPTIMAL

    def planes(self) -> Values:
        """What the recovery gives, with zero for a plane's variable that it leaves out."""
        for variable in self.subproblem.variables:
            variable.save_value(np.zeros(variable.shape))
        self.dual.recover()
        by_name = {x.name(): np.ravel(x.value) for x in self.subproblem.variables}
        values = {}
        for unknown in self.instance.explicit.structure.unknowns:
            if unknown.role is not Role.OTHER and unknown.variable is not None:
                whole = by_name.get(unknown.variable.name(), np.zeros(unknown.size))
                values[unknown] = whole[-1:] if unknown.role is Role.BIAS else whole[: unknown.size]
        return values

    def values(self) -> Values | None:
        """The planes, and the best values of the primal's other variables for them."""
        structure, values = self.instance.explicit.structure, self.planes()
        if len(values) == len(structure.unknowns) or structure.unsupported:
            return structure.point(values).values
        posed = pose_primal(structure, pinned=values)
        backends.run(posed.problem, "clarabel")
        return posed.values() if backends.is_solved(posed.problem) else None

    def named(self) -> dict[str, np.ndarray]:
        return {x.name(): np.array(x.value) for x in self.dual.problem.variables()}

    def multipliers(self, values: Values) -> Multipliers:
        """Those that have a block's name and size. The others are guessed from the planes."""
        structure, named = self.instance.explicit.structure, self.named()
        point, found = structure.point(values), []
        for block in structure.blocks:
            guesses = block.loss.gradient(arguments_at(block, structure, point))
            given = [np.ravel(named.get(name, [])) for name in block.names]
            found.append([a if len(a) == len(guess) else guess for a, guess in zip(given, guesses)])
        return found


class WrittenDual(General):
    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        written = Written.build(instance)
        status, problem = written.solve(self.solver, self.brief), written.dual.problem
        if status in (cp.INFEASIBLE, cp.UNBOUNDED):
            instance.claims.append(Claim(np.nan, None))
        if not backends.is_solved(problem):
            return
        values = written.values()
        if status == cp.OPTIMAL:
            point = None if values is None else instance.explicit.restore(values)
            instance.claims.append(Claim(float(problem.objective.value), point))
        if values is not None:
            for attempt in instance.attempts(self.solver, values, written.multipliers(values)):
                yield replace(attempt, extras=written.named())


def users_multipliers(instance: ConvexProblem) -> dict[str, np.ndarray]:
    """Solve a small dual that the user wrote, if a quicker route has made that unnecessary.

    This gives its multipliers by the user's names, and a claim that shows whether it is stale.
    The duals of the built-in models are checked by the tests.
    """
    formulation, settings = instance.dual_formulation, instance.settings
    if formulation is None or settings.solver != "auto" or settings.trial or instance.claims:
        return {}
    owner = next(cls for cls in type(formulation).__mro__ if "dual" in vars(cls))
    size = max(instance.structure.n_multipliers, instance.n_variables)
    if owner.__module__.startswith("twinview.") or size > CHECKED_UP_TO:
        return {}
    attempt = next(WrittenDual("clarabel").attempts(instance), None)
    return {} if attempt is None else dict(attempt.extras)
