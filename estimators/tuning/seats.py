"""One plane of one fold of a search, which candidate after candidate is solved on."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from ...language.parameters import grids, is_sequence
from ...language.probes import build_primal
from ...language.subproblems import Subproblem
from ...solvers.analysis.structure import analyse
from ...solvers.routes.choice import Settings
from ...solvers.solve import Solution, solve_structure


@dataclass
class Seat:
    subproblem: Subproblem
    index: int
    memory: dict[str, Any] = field(default_factory=dict)
    _key: str = ""
    _symbols: Any = None
    _problem: Any = None

    def solve(self, formulation: Any, settings: Settings, reuse: bool) -> Solution:
        """With `reuse`, only the weights of the last primal are replaced.

        Building cvxpy's tree anew would cost as much as solving it.
        """
        n_views = len(self.subproblem.task.geometry.views)
        bound = formulation.bind(self.index, n_views)
        primal = analyse(self._reused(formulation, bound, n_views)) if reuse else None
        # cvxpy's conic form needs plain numbers to tell the sign of a term such as 1 - tau.
        if primal is None or primal.unsupported:
            primal = analyse(build_primal(bound, self.subproblem))
        return solve_structure(bound, self.subproblem, primal, settings, self.memory)

    def _reused(self, formulation: Any, bound: Any, n_views: int) -> cp.Problem:
        weights = {name: _each(getattr(bound, name)) for name in grids(formulation)}
        # Zero and infinity stay numbers, and so do the parameters that are not weights.
        numbers = {name: [0 < x < np.inf or str(x) for x in each] for name, each in weights.items()}
        if (key := repr(vars(bound) | numbers)) != self._key:
            self._symbols = formulation.bind(self.index, n_views, weights)
            self._problem, self._key = build_primal(self._symbols, self.subproblem), key
        for name, values in weights.items():
            for symbol, value in zip(_each(getattr(self._symbols, name)), values):
                if isinstance(symbol, cp.Parameter):
                    symbol.save_value(np.asarray(float(value)))
        return self._problem


def _each(value: Any) -> Any:
    return value if is_sequence(value) else [value]
