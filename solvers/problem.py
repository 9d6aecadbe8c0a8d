"""One convex problem, as the routes receive it, and what they return.

A `Route` turns a `ConvexProblem` into `Attempt`s, and `solve.py` turns the best of those into a
`Solution`. The last section names the term that keeps a problem from a route or from a dual.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from ..analysis.affine import Point, Role, Values
from ..analysis.evaluation import Evaluation, violation
from ..analysis.least_norm import least_norm, may_tie
from ..analysis.losses import Box, Maximum
from ..analysis.reduction import (
    Explicit,
    Multipliers,
    Reduction,
    explicit,
    is_mostly_zero,
    kept_ridge,
    reduce,
    with_positive_squares,
)
from ..analysis.structure import Structure
from ..analysis.trees import describe
from ..cvxpy_internals import DivExpression
from ..errors import SolveError
from ..geometry.kernels import all_finite
from ..language.dual import Dual
from ..language.formulation import Formulation
from ..language.subproblems import Subproblem
from .algorithms.qp import Report, WarmStart, ignore
from .certificate import Certificate, Source, revalued

SOLVERS = ("auto", "cvxpy", "clarabel", "osqp", "fast", "pcg")
# Measured in benchmarks/routes.py; see docs/performance.md.
MOST_SLACKS, MOST_SPARSE_COLUMNS = 60, 300  # that the dense routes take before Clarabel does
DENSE_WORK = 2e9  # multipliers * variables^2, which is some seconds of dense factorisation


NamedMultipliers = dict[str, np.ndarray]  # by the names that a written dual gives them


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
    max_rounds: int = 1000


@dataclass(frozen=True)
class Attempt:
    """A candidate solution. Nothing in it is trusted: `solve` computes its value and its bound.

    The bound uses the `multipliers` of the structure's blocks, and the tangents of its squares at
    `reference`, which should minimise the Lagrangian. By default that is the point itself.
    `tied` marks a point that may be one optimum among many, and not the one of least norm.
    `source` has the value of the `solver` parameter that selects the route, and the route's name.
    """

    source: Source
    point: Point
    multipliers: Multipliers
    reference: Point | None = None
    history: tuple[float, ...] = ()
    extras: NamedMultipliers = field(default_factory=dict)  # multipliers to report only
    tied: bool = False


@dataclass(frozen=True)
class WrittenSolution:
    """What a hand-written dual gave. If it was not solved, its `value` is NaN.

    `values` holds the recovered planes, in the coordinates of `ConvexProblem.explicit`.
    """

    dual: Dual
    status: str
    value: float
    values: Values | None

    @property
    def multipliers(self) -> NamedMultipliers:
        """By the names that their author gave them."""
        return {x.name(): np.array(x.value) for x in self.dual.problem.variables()}


@dataclass(frozen=True)
class Solution:
    """`evaluation` holds the structure and its optimal point. `notes` are warnings for the user."""

    evaluation: Evaluation
    certificate: Certificate
    multipliers: Multipliers
    extras: NamedMultipliers
    history: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    def as_written(self, at: Evaluation) -> "Solution":
        """Valued in the user's own tree, if the solution `at` is that of a rewritten one.

        So a wrong rewriting cannot be certified. The point gains the variables that were replaced.
        """
        written, own = at.as_written(), self.evaluation
        if written is at:
            return self
        certificate = revalued(self.certificate, written, violation(written, by_change=False))
        point = written.point.values | own.point.values
        evaluation = Evaluation(own.structure, own.point.replaced(point))
        return replace(self, evaluation=evaluation, certificate=certificate)


@dataclass(eq=False)
class ConvexProblem:
    """One convex problem to solve. The `warm_start` is shared with related ones."""

    structure: Structure
    settings: Settings
    warm_start: WarmStart = field(default_factory=WarmStart)
    formulation: Formulation | None = None  # given only if the structure is that of its own primal
    subproblem: Subproblem | None = None
    written_solutions: list[WrittenSolution] = field(default_factory=list)  # those found so far

    @property
    def has_written_dual(self) -> bool:
        return self.formulation is not None and self.formulation.follows_primal("dual")

    @property
    def margin_advice(self) -> str:
        """The end of an error about constraints that were not met, if there are classes."""
        if self.subproblem is None or len(self.subproblem.partition.sides) < 2:
            return ""
        return (
            " A hard margin (C=inf) needs classes that the kernel separates: give C a finite value."
        )

    @cached_property
    def is_sparse(self) -> bool:
        """Whether a dual would be dense in the columns of many slacks, or of a wide sparse view."""
        unknowns, invariant = self.structure.unknowns, self.structure.invariant
        slacks = sum(x.size for x in unknowns if x.role is Role.OTHER and x.space is None)
        columns = sum(x.size for x in unknowns if x not in invariant and is_mostly_zero(x.space))
        return slacks > MOST_SLACKS or columns > MOST_SPARSE_COLUMNS

    @property
    def suits_primal(self) -> bool:
        """Whether Clarabel is quicker on the primal than on a dual."""
        return self.is_sparse or not self.structure.is_quadratic

    @property
    def is_too_large_to_densify(self) -> bool:
        """Whether a sparse problem's dense matrices would take long to factorise."""
        return self.is_sparse and self.structure.n_multipliers * self.n_variables**2 > DENSE_WORK

    @cached_property
    def explicit(self) -> Explicit:
        """The structure with its views' features multiplied out into matrices."""
        return explicit(self.structure)

    @cached_property
    def sparse_explicit(self) -> Explicit:
        """For a solver that takes sparse matrices."""
        return explicit(self.structure, keep_sparse=True)

    @cached_property
    def reduction(self) -> Reduction:
        """The derived dual, in arrays."""
        return reduce(self.explicit.structure)

    @property
    def n_variables(self) -> int:
        """An invariant w needs no more coordinates than it has rows."""
        return sum(
            min(x.size, x.space.n_rows) if x.space and x in self.structure.invariant else x.size
            for x in self.structure.unknowns
        )

    def attempts(
        self,
        source: Source,
        values: Values,
        multipliers: Multipliers,
        reference: Values | None = None,
        posed: Explicit | None = None,
    ) -> Iterator[Attempt]:
        """The attempts that a solution of the `posed` structure gives: by default, `explicit`."""
        numbers = [*values.values(), *(a for each in multipliers for a in each)]
        if not all(map(all_finite, numbers)):
            return
        posed = posed or self.explicit
        anchor = None if reference is None else posed.restore(reference)
        tied = may_tie(self.structure)
        if tied:
            for each in least_norm(posed.structure, values, multipliers):
                yield Attempt(source, posed.restore(each), multipliers, anchor)
        yield Attempt(source, posed.restore(values), multipliers, anchor, tied=tied)


# A route yields ever better candidates, each only when it is asked for. It yields none if the
# problem is not of the form that it takes. `solve.py` lists the routes.
Route = Callable[[ConvexProblem], Iterator[Attempt]]


# Name the term that keeps a problem from a solver or from a dual.

DECLARE = (
    " If it is convex, restate it, for example a root of squares as cp.norm. If not, declare "
    "nonconvex = True in the formulation."
)


def beyond_quadratic(structure: Structure) -> str | None:
    """The first term that is neither quadratic nor piecewise linear."""
    others = [each.source for each in structure.blocks if not isinstance(each.loss, Box | Maximum)]
    found = structure.unsupported + others
    return describe(found[0]) if found else None


def _is_square_over_variable(term: cp.Expression | cp.Constraint) -> bool:
    if type(term) is not DivExpression:
        return False
    top, bottom = term.args
    is_square = top.is_convex() and top.is_quadratic() and not top.is_affine()
    return is_square and bottom.is_affine() and not bottom.is_constant()


def require_convex(structure: Structure, advice: str = DECLARE) -> float:
    """Raise a `SolveError` that names the cause. Otherwise return the bound's `kept_ridge`."""
    advice = f" {structure.obstacle}" if structure.obstacle else advice
    for culprit in structure.unsupported[::-1]:
        if isinstance(culprit, cp.Variable):
            kind = "complex" if culprit.is_complex() else "integer or boolean"
            raise SolveError(f"The problem has no exact dual: {describe(culprit)} is {kind}.")
        if isinstance(culprit, cp.FiniteSet):
            raise SolveError("The problem has no exact dual: FiniteSet makes a variable discrete.")
    if structure.unsupported:
        if _is_square_over_variable(structure.unsupported[0]):
            advice = " Write cp.sum_squares(w) / mu as cp.quad_over_lin(w, mu), which is convex."
        cause = f"by cvxpy's rules, because of {describe(structure.unsupported[0])}"
        raise SolveError(f"The problem is not convex {cause}.{advice}")
    if not with_positive_squares(structure).is_indefinite:
        return 1.0
    share = kept_ridge(explicit(structure).structure)
    if share is None:
        term = next(square.source for square in structure.squares if square.weight.lowest < 0)
        is_distance = any(term is length for length in structure.reader.centres.values())
        name = "a subtracted squared_distances" if is_distance else describe(term)
        cause = f"as a whole on this data, because of {name}"
        raise SolveError(f"The problem is not convex {cause}.{advice}")
    return share
