"""Solve the class groups of a plan, in this process or in several."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from ...solvers.algorithms.qp import WarmStart
from ...solvers.certificate import Certificate
from ...solvers.nonconvex import solve_in_rounds
from ...solvers.problem import ConvexProblem, Settings, ignore
from ...solvers.solve import solve
from .extraction import plane_group, read_planes, record_rules, with_dual_variables
from .multiclass import ClassGroup
from .plan import Need, Plan
from .planes import PlaneGroup
from .primals import share


class Outcome(NamedTuple):
    group: PlaneGroup
    certificates: list[Certificate]
    notes: list[str]
    flat: list[object]  # the classes whose planes have w = 0


def solve_groups(plan: Plan, settings: Settings, n_jobs: int | None) -> Iterator[Outcome | Need]:
    """The first is always solved here, so that workers receive the geometry already computed."""
    first, *others = plan.class_groups
    yield _solve(plan, first, settings)
    if n_jobs in (None, 1) or not others:
        yield from (_solve(plan, group, settings) for group in others)
        return
    # The plan holds closures, which only cloudpickle can send, whatever joblib's backend is.
    packed, settings = cloudpickle.dumps(plan), replace(settings, report=ignore)
    batches = np.array_split(np.arange(len(others)), min(len(others), 2 * effective_n_jobs(n_jobs)))
    calls = (
        delayed(_solve_packed)(packed, [others[k] for k in each], settings) for each in batches
    )
    for outcomes in Parallel(n_jobs=n_jobs)(calls):
        yield from outcomes


def _solve_packed(
    packed: bytes, groups: list[ClassGroup], settings: Settings
) -> list[Outcome | Need]:
    plan = cloudpickle.loads(packed)
    return [_solve(plan, group, settings) for group in groups]


def _solve(plan: Plan, group: ClassGroup, settings: Settings) -> Outcome | Need:
    formulation, data, rows = plan.formulation, plan.data, plan.design.rows
    classes = data.labels.classes.tolist()
    labels = [None if c is None else classes[c] for c in group] if classes else [None, None]
    pairs = (
        [(label, None) for label in labels] if len(labels) > 2 else list(zip(labels, labels[::-1]))
    )
    found, certificates, notes = [], [], list[str]()
    for index, primal in enumerate(plan.each_primal(group)):
        if isinstance(primal, Need):
            return primal
        bound, tree, structure, warnings, _ = primal
        slot = ("warm start", plan.train.tobytes(), group, index)
        warm_start = plan.cache.get(slot, None, WarmStart) if plan.cache.reuse else WarmStart()
        if bound.nonconvex or bound.defines("update_state"):
            solution = solve_in_rounds(tree, structure, bound, settings, warm_start)
        else:
            problem = ConvexProblem(structure, settings, warm_start, bound, tree.subproblem)
            solution = solve(problem, type(bound).__name__)
        if tree.subproblem.usage.exceeds_scope:  # since an `update_state`
            return Need(tree.subproblem.usage.scope)
        if not settings.trial:
            solution = with_dual_variables(solution, bound, tree.subproblem)
        found += read_planes(solution, tree.subproblem, pairs[index:], rows)
        certificates.append(solution.certificate)
        notes += [*warnings, *solution.notes]
        share(primal, plan.cache.trees)
    flat = [each.plane.positive for each in found if each.is_flat]
    row_data = {name: values[rows] for name, values in data.row_data.items()}
    perpendicular = plan.task.distance == "perpendicular"
    rules = record_rules(formulation, found, perpendicular, len(classes) > 2)
    return Outcome(plane_group(found, rules, row_data), certificates, notes, flat)
