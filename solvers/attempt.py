"""One try at a subproblem, and the best that several tries have shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

from .certificate import Certificate, evaluate, relative_gap


@dataclass(frozen=True)
class Attempt:
    """A dual bound and the multipliers that give it. The primal point is in the variables."""

    solver: str
    bound: float = -np.inf
    infeasibility: float = 0.0
    multipliers: Mapping[str, np.ndarray] = field(default_factory=dict)
    history: tuple[float, ...] = ()


class Record:
    """The best primal point and the best dual bound so far. Any two such certify each other."""

    def __init__(self, problem: cp.Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.point: list[np.ndarray] | None = None
        self.value, self.infeasibility, self.solver = np.inf, np.inf, ""
        self.dual: Attempt | None = None

    def add_point(self, solver: str) -> None:
        value, infeasibility = evaluate(self.problem)
        if np.isfinite(value) and self._rank(infeasibility, value) < self._rank(
            self.infeasibility, self.value
        ):
            self.point = [np.array(variable.value) for variable in self.problem.variables()]
            self.value, self.infeasibility, self.solver = value, infeasibility, solver

    def add_bound(self, attempt: Attempt) -> None:
        # A value above a feasible primal point's is no bound: it must not displace a true one.
        def rank(each: Attempt) -> tuple[float, float]:
            return self._rank(each.infeasibility, abs(self.value - each.bound))

        if np.isfinite(attempt.bound) and (self.dual is None or rank(attempt) < rank(self.dual)):
            self.dual = attempt

    def _rank(self, infeasibility: float, value: float) -> tuple[float, float]:
        return (infeasibility if infeasibility > self.tol / 100 else 0.0), value

    def restore(self) -> None:
        for variable, value in zip(self.problem.variables(), self.point or []):
            variable.save_value(value.copy())

    def certificate(self) -> Certificate:
        dual = self.dual or Attempt(self.solver)
        return Certificate(
            primal=self.value,
            dual=dual.bound,
            gap=relative_gap(self.value, dual.bound, self.problem),
            infeasibility=max(self.infeasibility, dual.infeasibility),
            solver="+".join(sorted({self.solver, dual.solver})),
            tol=self.tol,
        )
