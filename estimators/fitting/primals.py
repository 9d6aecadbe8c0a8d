"""Call `primal` with plain numbers, and analyse and check what it returns."""

import copy
from collections.abc import Callable
from typing import NamedTuple

from ...analysis.broadcasts import broadcast_warning
from ...analysis.compiled import Compiled
from ...analysis.structure import Structure
from ...analysis.tree import Tree
from ...language.base import Formulation, build_primal
from ...language.partition import Partition
from ...language.subproblems import Subproblem


class Primal(NamedTuple):
    """One subproblem, ready to solve. `formulation` is bound to it, and `notes` are warnings."""

    formulation: Formulation
    tree: Tree
    structure: Structure
    notes: list[str]
    compiled: Compiled


def built(
    formulation: Formulation, partition: Partition, check: Callable[[Subproblem, Structure], None]
) -> list[Primal]:
    found = []
    for index, subproblem in enumerate(formulation.subproblems(partition)):
        bound = formulation.bound_to(subproblem, index)
        compiled = Compiled(Tree(subproblem, build_primal(bound, subproblem)))
        check(subproblem, compiled.structure)
        notes = []
        if broadcast := broadcast_warning(compiled.tree.problem):
            notes.append(f"In the primal of {type(formulation).__name__}: {broadcast}")
        found.append(Primal(bound, compiled.tree, compiled.structure, notes, compiled))
    return found


def reweighted(earlier: list[Primal], formulation: Formulation) -> list[Primal] | None:
    """The primals of another candidate, if they differ from these only in their terms' weights."""
    if formulation.nonconvex or formulation.defines("update_state"):
        return None  # their rounds change the subproblem
    found = []
    for index, primal in enumerate(earlier):
        subproblem = primal.tree.subproblem
        subproblem.usage.needs.clear()
        subproblem.state_values.clear()
        bound = formulation.bound_to(subproblem, index)
        if (structure := primal.compiled.at(build_primal(bound, subproblem))) is None:
            return None
        tree = copy.copy(primal.tree)
        tree.problem = structure.problem
        found.append(primal._replace(formulation=bound, tree=tree, structure=structure))
    return found
