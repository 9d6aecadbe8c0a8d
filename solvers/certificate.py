"""The proof that a fit is optimal: a primal value and a dual bound that meet."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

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
        shown = self._shown()
        names = "".join(f"<th>{name}</th>" for name in shown)
        values = "".join(f"<td>{escape(value.strip(chr(39)))}</td>" for value in shown.values())
        return f"<table><caption>Certificate</caption><tr>{names}</tr><tr>{values}</tr></table>"


def combine(parts: Sequence[Certificate]) -> Certificate:
    rounds = max(len(part.history) for part in parts)
    # A subproblem that ended early keeps its last value.
    histories = [[*p.history, *[p.primal] * (rounds - len(p.history))] for p in parts]
    return Certificate(
        primal=sum(part.primal for part in parts),
        dual=sum(part.dual for part in parts),
        gap=float(np.max([part.gap for part in parts])),
        infeasibility=float(np.max([part.infeasibility for part in parts])),
        solver=joined(part.solver for part in parts),
        tol=parts[0].tol,
        parts=tuple(parts),
        rests_on=WRITTEN if any(part.rests_on == WRITTEN for part in parts) else DERIVED,
        local=any(part.local for part in parts),
        history=tuple(map(sum, zip(*histories))),
        converged=all(part.converged for part in parts),
        route=joined(part.route for part in parts),
    )


def joined(names: Iterable[str]) -> str:
    """The distinct names in alphabetical order, with "+" between them."""
    return "+".join(sorted({each for name in names for each in name.split("+")} - {""}))


def relative_gap(primal: float, dual: float, floor: float = 0.0) -> float:
    """|primal - dual| over the largest of the three. A dual above its primal is a gap too."""
    if not math.isfinite(primal - dual):
        return np.inf
    size = max(abs(primal), abs(dual), floor)
    return abs(primal - dual) / size if size else 0.0
