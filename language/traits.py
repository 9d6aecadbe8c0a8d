"""What a primal depends on. It is measured, so that an edit needs no flag beside it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..geometry.views import Geometry, make_view
from .base import Formulation
from .parameters import grids
from .probes import build_primal, once_per_model, random_task
from .subproblems import Subproblem, Task


@dataclass(frozen=True)
class Traits:
    graph: bool = True
    unlabelled: bool = True
    weights: bool = True
    coordinates: bool = True  # changed by a rotation of the features, as an L1 penalty is


@once_per_model
def traits(formulation: Formulation, n_views: int) -> Traits:
    """Change one part of a small problem at a time, and see whether the primal's values move."""
    task, rng = random_task(0, n_views), np.random.default_rng(0)
    features = [view.features for view in task.geometry.views]
    graphs = [view.L for view in task.geometry.views]
    turns = [np.linalg.qr(rng.normal(size=(f.Phi.shape[1],) * 2))[0] for f in features]
    moved = [dataclasses.replace(f, Phi=f.Phi + task.unlabelled[:, None]) for f in features]

    def on(features: list[Any], graphs: list[Any]) -> Task:
        views = [make_view(f, L, rotate=False) for f, L in zip(features, graphs)]
        return dataclasses.replace(task, geometry=Geometry(views))

    try:
        base = _all_values(formulation, task)
        changed = [
            _all_values(formulation, on(features, [2 * L for L in graphs])),
            _all_values(formulation, on(moved, graphs)),
            _all_values(formulation, dataclasses.replace(task, weights=task.weights**2)),
            _all_values(
                formulation, on([f.rotated(Q) for f, Q in zip(features, turns)], graphs), turns
            ),
        ]
    except Exception:  # a primal made for one shape of data; a true fault recurs on the real data
        return Traits()
    return Traits(
        *(each.shape != base.shape or not np.allclose(each, base, 1e-10, 0) for each in changed)
    )


@once_per_model
def weights_are_replaceable(formulation: Formulation, n_views: int) -> bool:
    """Whether a primal built with symbols for its weights follows when their values change.

    It does not if it compares them, hands them to NumPy, or takes the value of a term with them.
    """
    subproblem, names = formulation.subproblems(random_task(0, n_views))[0], grids(formulation)
    try:
        problem = build_primal(formulation.bind(0, n_views, names), subproblem)
        for symbol in problem.parameters():
            symbol.value = symbol.value / 2
        halved = {name: np.divide(getattr(formulation, name), 2).tolist() for name in names}
        other = type(formulation)(**formulation.get_params(deep=False) | halved)
        direct = build_primal(other.bind(0, n_views), subproblem)
        return np.allclose(_values(problem, subproblem), _values(direct, subproblem), 1e-10, 0)
    except Exception:
        return False


def _all_values(formulation: Formulation, task: Task, turns: list[Any] | None = None) -> np.ndarray:
    n_views = len(task.geometry.views)
    return np.concatenate(
        [
            _values(build_primal(formulation.bind(index, n_views), each), each, turns)
            for index, each in enumerate(formulation.subproblems(task))
        ]
    )


def _values(
    problem: cp.Problem, subproblem: Subproblem, turns: list[Any] | None = None
) -> np.ndarray:
    """The objective and the constraints' sides at two fixed points, turned with the features."""
    rng, values = np.random.default_rng(0), []
    for size in (0.3, 10.0):
        for variable in problem.variables():
            variable.save_value(np.asarray(size * rng.normal(size=variable.shape)))
        for variable, Q in zip(subproblem.variables, turns or []):
            if variable.value is not None:
                variable.value[: len(Q)] = Q.T @ variable.value[: len(Q)]
        sides = [side for constraint in problem.constraints for side in constraint.args]
        with np.errstate(all="ignore"):
            values += [np.ravel(each.value) for each in [problem.objective, *sides]]
    return np.concatenate(values)
