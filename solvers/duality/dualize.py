"""`dualize`: the dual of a cvxpy problem or of a formulation's primal."""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...language.base import Formulation, build_primal
from ...language.samples import random_partition, sample_views, symbolic
from ..analysis.evaluation import Evaluation
from ..analysis.explicit import explicit
from ..analysis.reader import Reader
from ..analysis.reduction import reduce
from ..analysis.structure import Structure, analyse
from ..losses.cones import Cones
from .derived import pose_dual
from .refusals import require_convex


@dataclass(frozen=True, repr=False)
class Dualization:
    """A primal, and a dual `problem` of the same optimal value. `conic` marks a conic part."""

    primal: cp.Problem
    problem: cp.Problem
    conic: bool
    _recover: Callable[[], None]

    @property
    def multipliers(self) -> dict[str, cp.Variable]:
        """The dual's variables by name."""
        return {variable.name(): variable for variable in self.problem.variables()}

    def recover(self) -> None:
        """Set the primal's variables from the solved dual."""
        if any(variable.value is None for variable in self.problem.variables()):
            raise ValueError(
                f"The dual has no solution to recover from (its status is {self.problem.status}). "
                "Call .problem.solve() first."
            )
        self._recover()


def dualize(problem: cp.Problem | Formulation, *, n_views: int | None = None) -> Dualization:
    """Derive the dual of a convex problem, with a way back to its variables."""
    if isinstance(problem, Formulation):
        n_views = n_views or sample_views(problem)
        problem.check(n_views)
        subproblem = problem.subproblems(random_partition(problem, 0, n_views, "rbf"))[0]
        primal = build_primal(symbolic(problem, subproblem, 0, "primal"), subproblem)
        return _of_structure(analyse(primal, Reader(subproblem, split=False)))
    if not isinstance(problem, cp.Problem):
        raise TypeError(
            f"dualize takes a cvxpy Problem or a formulation such as TSVM(), got {problem!r}."
        )
    return _of_structure(analyse(problem))


def _of_structure(structure: Structure) -> Dualization:
    require_convex(structure)
    numbers = explicit(structure, private=False).structure
    posed = pose_dual(reduce(numbers.lifted()))

    def recover() -> None:
        at = Evaluation(structure, numbers.point(posed.values()))
        for variable in structure.problem.variables():
            variable.save_value(np.asarray(at.value(variable)))

    conic = any(isinstance(block.loss, Cones) for block in structure.blocks)
    return Dualization(structure.problem, posed.problem, conic, recover)
