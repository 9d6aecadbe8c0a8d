"""A primal as it was built for one subproblem."""

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp

from ..cvxpy_internals import PartialProblem, PerspectiveAtom, indicator
from ..language.subproblems import Subproblem
from .loops import with_vector_variables
from .reader import Reader
from .spheres import analyse_with_spheres
from .structure import Structure, invariant_unknowns, parts_of
from .trees import nodes, roots

OPAQUE = PartialProblem, PerspectiveAtom, indicator  # these hold more than their arguments


@dataclass(eq=False)
class Tree:
    """A built primal, with the reader that remembers its affine parts."""

    subproblem: Subproblem
    problem: cp.Problem

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.subproblem)

    def analysed(self, problem: cp.Problem | None = None) -> Structure:
        """The primal with its loops joined, or else a problem that is made of its nodes."""
        written, reader = problem or self.problem, self.reader
        with self.subproblem.usage.watch():
            if problem or any(isinstance(node, OPAQUE) for node in nodes(roots(written))):
                return analyse_with_spheres(written, reader)
            joined, entries = with_vector_variables(written, reader.unknowns, groups=True)
            structure = analyse_with_spheres(joined, reader)
            if joined is written:
                return structure
            # Reading the written tree lets it be evaluated from the outputs, as the joined one is.
            parts = [part for root in roots(written) for part in parts_of(root, reader)]
        invariant = invariant_unknowns(structure.unknowns, parts)
        before = replace(
            structure, problem=written, constraints=written.constraints, invariant=invariant
        )
        return replace(structure, written=before, substitutes=entries)
