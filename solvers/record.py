"""The best point and the best bound that the routes have shown for one subproblem."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from ..analysis.evaluation import Evaluation
from ..analysis.feasibility import violation
from ..analysis.slacks import with_repaired_slacks
from ..analysis.structure import Structure
from ..analysis.unknowns import Point, Role, Unknown
from .certificate import Certificate, joined, relative_gap
from .duality.bound import Bound

# A relative gap means nothing at an optimum of zero. There, values are compared with this share of
# the zero plane's objective, which at tol = 1e-6 is rounding error.
ZERO_OPTIMUM = 1e-9
BIAS_ROUNDING = 8 * np.finfo(float).eps
STRETCHES = (1e-12, 1e-10, 1e-8, 1e-7)


def is_penalised(w: Unknown, structure: Structure) -> bool:
    """Whether the objective has a term in w itself, such as a norm, and not only in Xw."""
    terms = [square.argument for square in structure.squares if np.any(square.weight.value)]
    for block in structure.blocks:
        terms += [] if isinstance(block.source, cp.Constraint) else block.arguments
    return any(p.unknown is w and p.is_plain for argument in terms for p in argument.parts)


class BestBounds:
    """Any point and any bound certify each other, whichever routes they came from."""

    def __init__(self, structure: Structure, tol: float, at: Evaluation | None = None) -> None:
        self.structure, self.tol, self.evaluation = structure, tol, at
        self.value, self.infeasibility = np.inf, np.inf
        self.bound = Bound(-np.inf)
        self._point_from = self._bound_from = ("", "")  # a solver and a route

    def add_point(self, point: Point, solver: str, route: str = "") -> None:
        evaluation = with_repaired_slacks(Evaluation(self.structure, point))
        value, infeasibility = evaluation.objective(), violation(evaluation)
        better = self._order(infeasibility, value) < self._order(self.infeasibility, self.value)
        if np.isfinite(value) and better:
            self.evaluation, self.value, self.infeasibility = evaluation, value, infeasibility
            self._point_from = solver, route

    def offer(self, point: Point, solver: str, route: str = "") -> None:
        """Add the point. If it is not certified, try multiples of it, and zero.

        Margins that are a rounding error short of 1 cost C times that, or break a hard margin.
        Where the zero plane is optimal, any noise around it is an infinite relative error.
        """
        self.add_point(point, solver, route)
        if not self.certificate().ok:
            for factor in (*STRETCHES, -1):
                self.add_point(point.scaled(1 + factor), solver, route)

    def add_bound(self, bound: Bound, solver: str, route: str = "") -> None:
        def rank(each: Bound) -> tuple[float, float]:
            return self._rank(each.infeasibility, -each.value, self.tol)

        first = self.bound.value == -np.inf
        if np.isfinite(bound.value) and (first or rank(bound) < rank(self.bound)):
            self.bound, self._bound_from = bound, (solver, route)

    def _order(self, infeasibility: float, value: float) -> tuple[bool, float, float]:
        """A point that the bound certifies comes first, even if a worse one is more feasible."""
        certified = infeasibility <= self.tol and relative_gap(value, self.bound.value) <= self.tol
        return not certified, *self._rank(infeasibility, value)

    def _rank(self, infeasibility: float, value: float, allowed: float = 0) -> tuple[float, float]:
        return (infeasibility if infeasibility > (allowed or self.tol / 100) else 0.0), value

    @cached_property
    def _at_zero(self) -> float:
        value = abs(Evaluation(self.structure, self.structure.point({})).objective())
        return value if 0 < value < np.inf else 1.0

    def _may_be_zero(self) -> bool:
        """Where w is penalised and is not zero, a tiny objective is only a matter of scale.

        A w counts as zero if its outputs are no more than the rounding error of a bias.
        """
        assert self.evaluation is not None
        point, structure = self.evaluation.point, self.structure
        penalised = [w for w in structure.spaces if is_penalised(w, structure)]
        biases = [np.abs(point.values[x]).max() for x in structure.unknowns if x.role is Role.BIAS]
        noise = BIAS_ROUNDING * max(biases, default=0.0)
        return all(
            not point.values[w].any() or np.abs(point.outputs(w)).max() < noise for w in penalised
        )

    def gap(self, value: float, bound: float) -> float:
        gap = relative_gap(value, bound)
        if gap > self.tol and abs(value) < 1e-3 and self.evaluation and self._may_be_zero():
            return relative_gap(value, bound, ZERO_OPTIMUM * self._at_zero)
        return gap

    def certificate(self) -> Certificate:
        solvers, routes = zip(self._point_from, self._bound_from)
        return Certificate(
            primal=self.value,
            dual=self.bound.value,
            gap=self.gap(self.value, self.bound.value),
            infeasibility=max(self.infeasibility, self.bound.infeasibility),
            solver=joined(solvers),
            route=joined(routes),
            tol=self.tol,
        )
