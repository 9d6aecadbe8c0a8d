"""What a route receives, and what it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from ...analysis.explicit import Explicit, Values, explicit
from ...analysis.least_norm import least_norm, may_tie
from ...analysis.reduction import Multipliers, Reduction, reduce
from ...analysis.structure import Structure
from ...analysis.unknowns import Point
from ...language.base import Formulation
from ...language.subproblems import Subproblem
from ..algorithms.qp import Answer, Report

SOLVERS = ("auto", "cvxpy", "clarabel", "osqp", "fast", "pcg")


def ignore(gap: float) -> None:
    """The report of a fit that shows no progress."""


@dataclass(frozen=True)
class Settings:
    """A route that may take long passes its estimate of the gap to `report` as it goes.

    A `trial` is one fit of many, of which only the predictions are used.
    """

    solver: str = "auto"
    tol: float = 1e-6
    early_stopping: bool = False
    report: Report = ignore
    trial: bool = False


@dataclass(frozen=True)
class Attempt:
    """A candidate solution. Nothing in it is trusted: `solve` computes its value and its bound.

    The bound uses the `multipliers` of the structure's blocks, and the tangents of its squares at
    `reference`, which should minimise the Lagrangian. By default that is the point itself.
    `tied` marks a point that may be one optimum among many, and not the one of least norm.
    `solver` is the value of the `solver` parameter that selects the route. An empty `route` stands
    for the name of the route's class, in words.
    """

    solver: str
    point: Point
    multipliers: Multipliers | None = None
    reference: Point | None = None
    history: tuple[float, ...] = ()
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # multipliers to report only
    tied: bool = False
    route: str = ""


@dataclass(frozen=True)
class Claim:
    """The optimum and the point that a hand-written dual gave, for `solve` to compare with."""

    value: float
    point: Point | None


@dataclass(eq=False)
class ConvexProblem:
    """One convex problem to solve. `memory` is kept between related ones, for warm starts."""

    structure: Structure
    settings: Settings
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    # The bound formulation, if it has a hand-written dual for this primal.
    dual_formulation: Formulation | None = None
    subproblem: Subproblem | None = None
    claims: list[Claim] = field(default_factory=list)  # one for each solve of the written dual

    @cached_property
    def explicit(self) -> Explicit:
        return explicit(self.structure)

    @cached_property
    def sparse_explicit(self) -> Explicit:
        """For a solver that takes sparse matrices."""
        return explicit(self.structure, keep_sparse=True)

    @cached_property
    def reduction(self) -> Reduction:
        return reduce(self.explicit.structure)

    @property
    def n_variables(self) -> int:
        """An invariant w needs no more coordinates than it has rows."""
        return sum(
            min(x.size, x.space.n_rows) if x.space and x in self.structure.invariant else x.size
            for x in self.structure.unknowns
        )

    def remembered(self, box: np.ndarray, answers: Iterator[Answer]) -> Iterator[Answer]:
        """Pass the answers on, and keep the latest as the start of the next related problem."""
        for answer in answers:
            if np.isfinite(answer.a).all() and np.isfinite(answer.nu).all():
                self.memory |= {"a": answer.a, "nu": answer.nu, "box": box[:2]}
            yield answer

    def warm_start(self, box: np.ndarray, n_equalities: int) -> Answer | None:
        """The remembered answer. A multiplier at a non-zero bound moves to the new bound."""
        a, nu = self.memory.get("a"), self.memory.get("nu")
        if a is None or nu is None or (len(a), len(nu)) != (box.shape[1], n_equalities):
            return None
        for old, new in zip(self.memory["box"], box):
            a = np.where((a == old) & (a != 0) & np.isfinite(new), new, a)
        return Answer(a, nu)

    def attempts(
        self,
        solver: str,
        values: Values,
        multipliers: Multipliers,
        reference: Values | None = None,
        posed: Explicit | None = None,
    ) -> Iterator[Attempt]:
        """The attempts that a solution of the `posed` structure gives: by default, `explicit`."""
        numbers = [*values.values(), *(a for each in multipliers for a in each)]
        if not all(np.isfinite(each).all() for each in numbers):
            return
        posed = posed or self.explicit
        restore = posed.restore
        anchor, tied = None if reference is None else restore(reference), may_tie(self.structure)
        for each in least_norm(posed.structure, values, multipliers) if tied else ():
            yield Attempt(solver, restore(each), multipliers, anchor)
        yield Attempt(solver, restore(values), multipliers, anchor, tied=tied)


class Route(Protocol):
    def refusal(self, instance: ConvexProblem) -> str | None:
        """Why this route cannot take the structure, or None if it can."""

    def attempts(self, instance: ConvexProblem) -> Iterator[Attempt]:
        """Ever better candidates. Each is computed only when it is asked for."""
