"""The one fit path: solve every subproblem, and say what should not be trusted."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...language.base import Formulation
from ...solvers.certificate import Certificate, combine
from ...solvers.problem import Settings
from .cache import Cache, key_of
from .calibration import calibration_folds, sigmoids
from .diagnosis import collapse_warnings, graph_warnings, kernel_warnings, regression_warnings
from .options import Options
from .plan import Need, Plan, scaled, with_enough_rows
from .planes import Grams, Predictor
from .progress import Progress
from .solving import solve_groups
from .tasks import Task
from .training import TrainingSet


@dataclass(frozen=True)
class Fit:
    """`notes` are the warnings that the user should see. `flat` has the classes with w = 0."""

    predictor: Predictor
    certificate: Certificate
    notes: list[str]
    flat: Sequence[object] = ()

    def scores(self, data: TrainingSet, rows: np.ndarray, cache: Cache | None = None) -> np.ndarray:
        """The decision values of some rows of the training set."""
        views = {k: data.views[k][rows] for k in self.predictor.needed}
        for k, view in views.items():
            if not data.present[k][rows].all():
                view[~data.present[k][rows]] = np.nan
        predictor, row_data = self.predictor, {k: each[rows] for k, each in data.row_data.items()}
        key = predictor.kernels, key_of(predictor.bases)
        grams: Grams = cache.get(("held out", rows.tobytes()), key, dict) if cache else None
        return predictor.scores(views, row_data, grams)


def fit(
    formulation: Formulation,
    task: Task,
    data: TrainingSet,
    options: Options,
    cache: Cache | None = None,
    train: np.ndarray | None = None,
) -> Fit:
    """Fit on the rows that `train` marks, or on all. Related fits pass the same `cache`.

    A fit on some of the rows is one of many, so it shows no progress and is not diagnosed.
    """
    rows = np.ones(data.n_rows, dtype=bool) if train is None else train
    plan = scaled(Plan(formulation, task, data, options, cache or Cache(), rows))
    solved, found = with_enough_rows(partial(_fit, trial=train is not None), plan)
    if task.calibrate:
        found = _calibrated(found, plan)
    if train is None:
        found = _diagnosed(found, solved)
    # Until here the predictor was given rows that were already scaled.
    return replace(found, predictor=replace(found.predictor, scalings=plan.scalings))


def _diagnosed(fit: Fit, plan: Plan) -> Fit:
    notes = [*fit.notes, *graph_warnings(plan), *kernel_warnings(plan)]
    if fit.certificate.ok or plan.options.early_stopping:
        scores = partial(fit.scores, plan.data)
        notes += collapse_warnings(plan, fit.flat, scores) or regression_warnings(plan, scores)
    return replace(fit, notes=notes)


def _calibrated(fit: Fit, plan: Plan) -> Fit:
    data, options, row_weights = plan.data, plan.options, plan.weights
    scores, codes, weights, notes = [], [], [], list(fit.notes)
    folds = calibration_folds(data.labels, row_weights, plan.train, options.random_state)
    for inner, held in folds:
        _, fold = with_enough_rows(partial(_fit, trial=True), replace(plan, train=inner))
        scores.append(fold.scores(data, held))
        codes.append(data.labels.codes[held])
        weights.append(row_weights[held])
        if not fold.certificate.ok and not options.early_stopping:
            notes.append(
                "A fit for the calibration was not certified. Check the features' scaling."
            )
    found = sigmoids(*map(np.concatenate, (scores, codes, weights)))
    predictor = replace(fit.predictor, sigmoids=found)
    return replace(fit, predictor=predictor, notes=list(dict.fromkeys(notes)))


def _fit(plan: Plan, trial: bool) -> Fit | Need:
    options, count, outcomes = plan.options, len(plan.class_groups), []
    with closing(Progress(count, False if trial else options.progress)) as progress:
        settings = Settings(
            options.solver, options.tol, options.early_stopping, progress.report, trial
        )
        for outcome in solve_groups(plan, settings, None if trial else options.n_jobs):
            if isinstance(outcome, Need):
                return outcome
            outcomes.append(outcome)
            progress.solved()
    certificate = combine([each for outcome in outcomes for each in outcome.certificates])
    notes = dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
    flat = [label for outcome in outcomes for label in outcome.flat]
    predictor = Predictor(
        plan.design.kernels,
        plan.design.bases,
        [outcome.group for outcome in outcomes],
        len(plan.data.labels.classes),
        plan.scheme,
        plan.data.categories,
    )
    if not certificate.ok and not options.early_stopping:
        return Fit(predictor, certificate, [_uncertified(certificate, plan)])
    return Fit(predictor, certificate, list(notes), flat)


def _uncertified(certificate: Certificate, plan: Plan) -> str:
    name, options = type(plan.formulation).__name__, plan.options
    if not certificate.converged:
        return (
            f"The fit of {name} was still changing after {len(certificate.history)} rounds, so it "
            "may not be a local optimum. See certificate_.history."
        )
    broken = certificate.infeasibility > certificate.gap
    what = "violates a constraint by" if broken else "has a relative duality gap of"
    other = ", or use solver='auto'" if options.solver != "auto" else ""
    inputs = "features" if plan.data.labels.targets is None else "features and the targets"
    helps = "" if options.scale else " (scale='standard' helps)"
    return (
        f"The fit of {name} {what} {certificate.error:.1e}, above tol={options.tol:g}, so it may "
        f"not be optimal. Check the scaling of the {inputs}{helps}, bring extreme "
        f"weights nearer to 1, add a ridge{other}."
    )
