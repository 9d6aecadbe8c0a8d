"""Measure rows that are far from the origin from their mean, if the primal cannot tell.

That is so if it reads the rows and the centres only through their distances, as a sphere does.
"""

from dataclasses import replace

import cvxpy as cp

from ...geometry.spaces import Geometry, centred_if_far
from ...language.base import Formulation, build_primal
from ...language.matrices import Rows
from ...language.partition import Partition
from ...language.subproblems import Subproblem


def centred_geometry(formulation: Formulation, partition: Partition) -> Geometry | None:
    """None if no view is far from the origin, or if moving it might change the model."""
    spaces = [centred_if_far(space) for space in partition.geometry.spaces]
    if spaces == list(partition.geometry.spaces) or formulation.defines("update_state"):
        return None
    for index, subproblem in enumerate(formulation.subproblems(partition)):
        problem = build_primal(formulation.bound_to(subproblem, index), subproblem)
        if _sees_the_origin(problem, subproblem):
            return None
    return replace(partition.geometry, spaces=spaces)


def _sees_the_origin(problem: cp.Problem, subproblem: Subproblem) -> bool:
    harmless = {id(part) for view in subproblem.views for part in view.in_distances}
    vectors = {id(vector.variable) for vector in subproblem.vectors}

    def sees(node: cp.Expression) -> bool:
        if isinstance(node, Rows) or id(node) in vectors:
            return True
        return id(node) not in harmless and any(map(sees, node.args))

    read_values = "rows" in subproblem.usage.kinds
    return read_values or any(map(sees, [problem.objective, *problem.constraints]))
