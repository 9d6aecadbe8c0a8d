"""`verify`: solve a formulation's primal and dual apart, and compare them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import SolveError
from ..language.base import Formulation
from ..language.probes import moderated, random_task
from ..language.subproblems import Task
from ..solvers.checking.apart import Check, solve_apart
from ..solvers.checking.diagnosis import diagnose
from ..solvers.checking.report import Report
from .classifier import Classifier
from .fitting.multiclass import make_task, pairs
from .fitting.settings import check_settings
from .fitting.training import Workshop, training_set

SEEDS = range(4)


def verify(model: Any, X: Any = None, y: Any = None, *, seed: int | None = None) -> Report:
    """Check that a dual has its primal's optimal value, and recovers an optimal plane.

    `model` is a formulation or a `Classifier`. Without data, the check runs on small seeded
    problems, linear and RBF, at the model's own weights and at others. A hand-written dual that
    fails is diagnosed; a formulation without one is checked against its derived dual.
    """
    if isinstance(model, type) and issubclass(model, Formulation):
        model = model()
    if not isinstance(model, Classifier):
        model = Classifier(model)
    check_settings(model)
    formulation = model.formulation
    solver = "osqp" if model.solver == "osqp" else "clarabel"
    kind = "hand-written" if formulation.follows_primal("dual") else "derived"
    title = f"{type(formulation).__name__} against its {kind} dual"
    if X is None and y is not None:
        raise ValueError("verify was given y without X.")
    if X is None:
        return _seeded(formulation, title, SEEDS if seed is None else [seed], solver, model.tol)
    data = training_set(model, X, y)
    workshop = Workshop(data)
    design = workshop.design(model)
    geometry, classes = workshop.geometry(model, design), data.labels.classes.tolist()
    codes, weights = data.labels.codes[design.rows], data.weights[design.rows]
    checks: list[Check] = []
    for pair in pairs(len(classes), model.multiclass):
        name = f"{classes[pair[0]]} against {'the rest' if pair[1] is None else classes[pair[1]]}"
        task = make_task(geometry, codes, weights, pair)
        checks += _checks(formulation, task, name, solver, model.tol)
    report = Report(title, tuple(checks))
    if report.ok:
        return report
    small = _seeded(formulation, title, SEEDS, solver, model.tol, len(geometry.views))
    return replace(report, findings=small.findings, seed=small.seed)


def _checks(formulation: Any, task: Task, name: str, solver: str, tol: float) -> Iterator[Check]:
    subproblems = formulation.subproblems(task)
    for index, subproblem in enumerate(subproblems):
        bound = formulation.bind(index, len(task.geometry.views))
        label = f"{name}, plane {index + 1}" if len(subproblems) > 1 else name
        yield solve_apart(bound, subproblem, label, solver, tol)


def _seeded(
    formulation: Any, title: str, seeds: Any, solver: str, tol: float, n_views: int = 0
) -> Report:
    per_view = getattr(formulation, "C", None) if formulation.multi_view else None
    n_views = n_views or (len(per_view) if isinstance(per_view, list | tuple) else 0)
    n_views = n_views or 1 + formulation.multi_view
    formulation.check(n_views)
    checks: list[Check] = []
    for seed in seeds:
        # At weights of 1, as defaults often are, a dual that forgets one would pass.
        model = formulation if seed % 4 > 1 else type(formulation)(**moderated(formulation))
        kernel = "rbf" if seed % 2 else "linear"
        for separation in (0.3, 3.0):  # the second is for a hard margin
            task = random_task(seed, n_views, kernel, separation)
            try:
                found = list(_checks(model, task, f"seed {seed}, {kernel}", solver, tol))
                break
            except SolveError:
                if separation > 1:
                    raise
        checks += found
        for index, check in enumerate(found):
            if not check.ok:
                written, subproblem = model.follows_primal("dual"), model.subproblems(task)[index]
                findings = diagnose(model, subproblem, index, check) if written else []
                return Report(title, tuple(checks), tuple(findings), seed)
    return Report(title, tuple(checks))
