"""The best point and the best bound that the routes have shown for one subproblem."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from ..analysis.evaluation import Evaluation
from ..analysis.feasibility import violation
from ..analysis.slacks import with_repaired_slacks
from ..analysis.structure import Structure
from ..analysis.unknowns import Point, Role, Unknown
from .certificate import Certificate, Source, joined, relative_gap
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


def _rank(infeasibility: float, value: float, allowed: float) -> tuple[float, float]:
    """A key that sorts by infeasibility, where it is more than allowed, and then by value."""
    return (infeasibility if infeasibility > allowed else 0.0), value


class BestBounds:
    """The lowest feasible value and the highest lower bound so far, with the gap between them.

    Any point and any bound certify each other, whichever routes they came from.
    """

    def __init__(self, structure: Structure, tol: float, at: Evaluation | None = None) -> None:
        self.structure, self.tol, self.evaluation = structure, tol, at
        self.value, self.infeasibility = np.inf, np.inf
        self.bound = Bound(-np.inf)
        self._point_from = self._bound_from = ("", "")

    def add_point(self, point: Point, source: Source) -> None:
        evaluation = with_repaired_slacks(Evaluation(self.structure, point))
        value, infeasibility = evaluation.objective(), violation(evaluation)
        better = self._order(infeasibility, value) < self._order(self.infeasibility, self.value)
        if np.isfinite(value) and better:
            self.evaluation, self.value, self.infeasibility = evaluation, value, infeasibility
            self._point_from = source

    def offer(self, point: Point, source: Source = ("", "")) -> None:
        """Add the point. If it is not certified, try multiples of it, and zero.

        Margins that are a rounding error short of 1 cost C times that, or break a hard margin.
        Where the zero plane is optimal, any noise around it is an infinite relative error.
        """
        self.add_point(point, source)
        if not self.is_certified:
            for factor in (*STRETCHES, -1):
                self.add_point(point.scaled(1 + factor), source)

    def add_bound(self, bound: Bound, source: Source) -> None:
        new, old = (_rank(x.infeasibility, -x.value, self.tol) for x in (bound, self.bound))
        if np.isfinite(bound.value) and (self.bound.value == -np.inf or new < old):
            self.bound, self._bound_from = bound, source

    @property
    def error(self) -> float:
        """The largest of the gap and the two infeasibilities."""
        gap = self.gap(self.value, self.bound.value)
        return max(gap, self.infeasibility, self.bound.infeasibility)

    @property
    def is_certified(self) -> bool:
        return self.error <= self.tol

    def _order(self, infeasibility: float, value: float) -> tuple[bool, float, float]:
        """A point that the bound certifies comes first, even if a worse one is more feasible."""
        certified = infeasibility <= self.tol and relative_gap(value, self.bound.value) <= self.tol
        return not certified, *_rank(infeasibility, value, self.tol / 100)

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
