"""The proof that a fit is optimal: a primal value and a dual bound that meet.

For any feasible point x and any lower bound d from `bound.py`,  d <= optimum <= primal(x).  So x is
within (primal(x) - d) / max(|primal(x)|, |d|) of the optimum, which is the relative duality gap.
`BestBounds` keeps the best x and d while routes run, and a `Certificate` is its final statement.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import pandas as pd

from ..analysis.affine import Point, Role, Unknown
from ..analysis.evaluation import Evaluation, violation, with_repaired_slacks
from ..analysis.structure import Structure
from ..documents import Document, Table
from ..geometry.kernels import max_norm
from .bound import NO_BOUND, Bound

DERIVED, WRITTEN = "derived dual", "written dual"
# Where a point or a bound came from: a solver and a route.
Source = tuple[str, str]


@dataclass(frozen=True)
class Certificate:
    """The primal objective at the returned model, against a lower bound from its dual.

    For a model of several subproblems, `primal` and `dual` are sums, `gap` and `infeasibility`
    are the worst, and `parts` holds each subproblem's own certificate. `solver` is the kind of
    solver that gave the point and the bound, and `route` says more exactly how they were found.

    `rests_on` is "written dual" where no dual can be derived, so that the bound is only as right as
    the formulation's own `dual`. If the optimum is `local`, then `history` has the objective after
    each round, `primal` is its last value, and `dual` bounds the last convex problem only.
    """

    primal: float
    dual: float
    gap: float
    infeasibility: float
    solver: str
    tol: float
    parts: tuple["Certificate", ...] = ()
    rests_on: str = DERIVED
    local: bool = False
    history: tuple[float, ...] = ()
    converged: bool = True
    route: str = ""

    @property
    def error(self) -> float:
        return float(np.maximum(self.gap, self.infeasibility))

    @property
    def ok(self) -> bool:
        return self.error <= self.tol and self.converged

    def _shown(self) -> dict[str, str]:
        shown = {
            "primal": f"{self.primal:.9g}",
            "dual": f"{self.dual:.9g}",
            "gap": f"{self.gap:.1e}",
        }
        if not self.infeasibility <= self.tol:
            shown["infeasibility"] = f"{self.infeasibility:.1e}"
        shown["solver"] = repr(self.solver)
        if self.rests_on != DERIVED:
            shown["rests_on"] = repr(self.rests_on)
        if self.local:
            shown |= {"local": "True", "rounds": str(len(self.history))}
        if not self.converged:
            shown["converged"] = "False"
        return shown | {"ok": str(self.ok)}

    def __repr__(self) -> str:
        return f"Certificate({', '.join(f'{k}={v}' for k, v in self._shown().items())})"

    def _repr_html_(self) -> str:
        return Document([Table("Certificate", pd.DataFrame([self._shown()]))]).html()


def combine(parts: Sequence[Certificate]) -> Certificate:
    """The certificate of a model, from those of its subproblems."""
    rounds = max(len(part.history) for part in parts)
    # A subproblem that ended early keeps its last value.
    histories = [[*p.history, *[p.primal] * (rounds - len(p.history))] for p in parts]
    return Certificate(
        primal=sum(part.primal for part in parts),
        dual=sum(part.dual for part in parts),
        gap=float(np.max([part.gap for part in parts])),
        infeasibility=float(np.max([part.infeasibility for part in parts])),
        solver=_joined(part.solver for part in parts),
        tol=parts[0].tol,
        parts=tuple(parts),
        rests_on=WRITTEN if any(part.rests_on == WRITTEN for part in parts) else DERIVED,
        local=any(part.local for part in parts),
        history=tuple(map(sum, zip(*histories))),
        converged=all(part.converged for part in parts),
        route=_joined(part.route for part in parts),
    )


def _joined(names: Iterable[str]) -> str:
    """The distinct names in alphabetical order, with "+" between them."""
    return "+".join(sorted({each for name in names for each in name.split("+")} - {""}))


def _relative_gap(primal: float, dual: float, floor: float = 0.0) -> float:
    """|primal - dual| over the largest of the three. A dual above its primal is a gap too."""
    if not math.isfinite(primal - dual):
        return np.inf
    size = max(abs(primal), abs(dual), floor)
    return abs(primal - dual) / size if size else 0.0


# The best point and the best bound that the routes have shown for one subproblem.

# A relative gap means nothing at an optimum of zero. There, values are compared with this share of
# the zero plane's objective, which at tol = 1e-6 is rounding error.
ZERO_OPTIMUM = 1e-9
BIAS_ROUNDING = 8 * np.finfo(float).eps
STRETCHES = (1e-12, 1e-10, 1e-8, 1e-7)


def _is_penalised(w: Unknown, structure: Structure) -> bool:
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
        self.bound = NO_BOUND
        self._point_from = self._bound_from = ("", "")

    def add_point(self, point: Point, source: Source) -> None:
        """Value the point in the user's own primal, and keep it if it is the best so far."""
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
        """Keep the bound if it is the best so far."""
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
        certified = infeasibility <= self.tol and _relative_gap(value, self.bound.value) <= self.tol
        return not certified, *_rank(infeasibility, value, self.tol / 100)

    @cached_property
    def _at_zero(self) -> float:
        """The size of the objective at the zero plane."""
        value = abs(Evaluation(self.structure, self.structure.point({})).objective())
        return value if 0 < value < np.inf else 1.0

    def _may_be_zero(self, value: float) -> bool:
        """Where w is penalised and is not zero, a tiny objective is only a matter of scale.

        A w counts as zero if its outputs are no more than the rounding error of a bias. Without a
        ridge, no scale explains a value that is the square of a rounding error.
        """
        assert self.evaluation is not None
        point, structure = self.evaluation.point, self.structure
        has_ridge = any(map(np.any, structure.ridges.values()))
        if not has_ridge and abs(value) < BIAS_ROUNDING**2 * self._at_zero:
            return True
        penalised = [w for w in structure.spaces if _is_penalised(w, structure)]
        biases = [max_norm(point.values[x]) for x in structure.unknowns if x.role is Role.BIAS]
        noise = BIAS_ROUNDING * max(biases, default=0.0)
        return all(
            not point.values[w].any() or max_norm(point.outputs(w)) < noise for w in penalised
        )

    def gap(self, value: float, bound: float) -> float:
        """The relative gap, with a floor under the denominator where the optimum may be zero."""
        gap = _relative_gap(value, bound)
        if gap > self.tol and abs(value) < 1e-3 and self.evaluation and self._may_be_zero(value):
            return _relative_gap(value, bound, ZERO_OPTIMUM * self._at_zero)
        return gap

    def certificate(self) -> Certificate:
        solvers, routes = zip(self._point_from, self._bound_from)
        return Certificate(
            primal=self.value,
            dual=self.bound.value,
            gap=self.gap(self.value, self.bound.value),
            infeasibility=max(self.infeasibility, self.bound.infeasibility),
            solver=_joined(solvers),
            route=_joined(routes),
            tol=self.tol,
        )


def revalued(certificate: Certificate, at: Evaluation, infeasibility: float) -> Certificate:
    """The same bound, set against the objective of another evaluation."""
    value = at.objective()
    gap = BestBounds(at.structure, certificate.tol, at).gap(value, certificate.dual)
    infeasibility = max(certificate.infeasibility, infeasibility)
    return replace(certificate, primal=value, gap=gap, infeasibility=infeasibility)
