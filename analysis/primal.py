"""A primal as it was built for one subproblem."""

from dataclasses import dataclass, field

import cvxpy as cp

from ..language.subproblems import Subproblem
from .reader import Reader
from .spheres import analyse_with_spheres
from .structure import Structure


@dataclass(eq=False)
class Tree:
    """A built primal, with the reader that remembers its affine parts."""

    subproblem: Subproblem
    problem: cp.Problem
    reader: Reader = field(init=False)

    def __post_init__(self) -> None:
        self.reader = Reader(self.subproblem)

    def analysed(self, problem: cp.Problem | None = None) -> Structure:
        """The primal, or a problem that is made of its nodes."""
        with self.subproblem.usage.watch():
            return analyse_with_spheres(problem or self.problem, self.reader)
