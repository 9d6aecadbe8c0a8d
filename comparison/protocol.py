"""The protocol: every method on every split of every scenario.

`run_all` plans the runs, recalls the saved ones and sends the others to the workers. `run_one`
tunes a method with `choose`, fits it, and only then looks at the test rows.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from tqdm.auto import tqdm

from ..errors import SolveError, collected_warnings, warn
from ..estimators.fitting.fit import FOLDS, probabilities, sigmoids
from ..estimators.fitting.folds import Fold, search_folds
from ..estimators.fitting.options import require_flag, whole
from ..estimators.fitting.tasks import winners
from ..estimators.tuning.candidates import Params, candidates, spread, with_params
from ..estimators.tuning.metrics import ACCURACY, Metric, Outputs, distinct, usual_metrics
from ..estimators.tuning.scoring import mean_margin, scorer
from ..estimators.tuning.search import (
    FoldScore,
    Search,
    best_index,
    cv_results,
    is_searchable,
    last_step,
    try_candidate,
)
from ..estimators.tuning.workers import isolated, run_calls
from . import resume
from .examples import Examples
from .methods import Method, in_data_units
from .resume import plain
from .scenarios import Scenario

CALIBRATED = ", calibrated"
CALIBRATION_NOTE = (
    'A row marked "calibrated" has the parameters of the row above it, and predicts through a '
    "sigmoid that is fitted on held-out training rows."
)
# A run's own part of its line in the table, which is saved as JSON. BLANK has the defaults.
Record = dict[str, Any]
# The errors that fail one run. A warning is one only if the user's filters raise it.
FAILURES = (ValueError, ArithmeticError, Warning)
BLANK: Record = {
    "gap": np.nan,
    "certified": None,
    "local": False,
    "solver": "",
    "labeled": 0,
    "unlabeled": 0,
    "tested": 0,
    "candidates": 0,
    "seconds": np.nan,
    "tune_seconds": np.nan,
    "fit_seconds": np.nan,
    "params": "{}",
    "warning": "",
    "error": "",
}
NOISES = ["label_noise", "feature_noise"]
NAMING = ["task", "setting", *NOISES, "method", "repeat"]
# Columns that hold arrays. They stay out of the table that users get.
KEPT = ["outputs", "test_rows"]
# The records of a run, the id of its process and the digest of the source there.
_Attempt = tuple[list[Record], int, str]


@dataclass(frozen=True)
class Budget:
    """What every method may spend: `n_iter` candidates on `cv` folds, and then a calibration."""

    n_iter: int = 20
    cv: int = 4
    scoring: Metric = ACCURACY
    calibrate: bool = False

    def __post_init__(self) -> None:
        whole(self.n_iter, "n_iter", 0)
        whole(self.cv, "cv", 2)
        require_flag("calibrate", self.calibrate)


# Further columns of a run, from the tuned method, the fitted model, training and test rows.
Measure = Callable[[Method, BaseEstimator, Examples, Examples], dict[str, float]]


# ---- All the runs ----


def run_all(
    methods: Sequence[Method],
    scenarios: Sequence[Scenario],
    budget: Budget,
    *,
    metrics: Sequence[Metric] = (),
    measure: Measure | None = None,
    out: Path | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """One line per run. With `out`, each is saved as it ends, and saved ones are not run again."""
    kind = scenarios[0].examples.kind
    if budget.calibrate and kind != "classification":
        raise ValueError(f"calibrate is for classifiers, and these models are for {kind}.")
    metrics = distinct([*usual_metrics(kind), budget.scoring, *metrics])
    check_names(metrics)
    on_model = [metric for metric in metrics if metric.needs_model]
    plan = [
        (scenario, repeat, method)
        for scenario in scenarios
        for repeat in range(len(scenario.splits))
        for method in methods
    ]
    library, files = resume.library_digest(), []
    if out is not None:
        folder = out / "checkpoints"
        folder.mkdir(parents=True, exist_ok=True)
        keys = resume.run_keys(methods, scenarios, (library, budget, on_model, measure))
        files = [folder / f"{key}.json" for key in keys]
    records = [resume.recall(file) for file in files] or [[]] * len(plan)
    missing = [number for number, saved in enumerate(records) if not saved]

    def calls() -> Iterator[Callable[[], _Attempt]]:
        # A generator, so that only the splits being worked on are held in memory.
        for number in missing:
            scenario, repeat, method = plan[number]
            split = scenario.splits[repeat]
            train, test = scenario.divide(split)
            must_work = method.required and number < len(methods)
            label = f"{method.name} on {scenario.task}" if must_work else None
            method = method.on_rows(split.train)
            run = partial(run_one, method, train, test, budget, split.seed, on_model, measure)
            yield partial(_attempt, run, 1 + budget.calibrate, label)

    outdated = False
    hidden = None if progress is None else not progress
    with tqdm(total=len(plan), initial=len(plan) - len(missing), unit="run", disable=hidden) as bar:
        for position, (found, pid, source) in run_calls(calls(), n_jobs):
            number = missing[position]
            records[number] = found
            if pid != os.getpid() and source != library:
                outdated = True
            elif files and "error" not in found[0]:
                resume.remember(files[number], found)
            bar.update()
    if outdated:
        warn(
            "A worker runs other twinview source than this machine holds, so its runs were not "
            "saved. Restart Python and the workers, with the same twinview everywhere."
        )
    runs = pd.DataFrame(line for run, saved in zip(plan, records) for line in _lines(*run, saved))
    if (runs["error"] != "").all():
        first = runs.iloc[0]
        raise ValueError(
            f"Every run failed. {first['method']} on {first['task']}: {first['error']}"
        )
    return scored(runs, [metric for metric in metrics if not metric.needs_model])


def scored(runs: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """The runs with a column per metric, in its unit. It is NaN where it is not defined."""
    with isolated(), collected_warnings():
        columns = {m.name: [shown(m, outputs) for outputs in runs["outputs"]] for m in metrics}
    rest = [name for name in runs if name not in NAMING and name not in columns]
    return runs.assign(**columns)[[*NAMING, *columns, *rest]]


def check_names(metrics: Sequence[Metric]) -> None:
    """A metric's column may not replace another column of the runs."""
    for metric in metrics:
        if metric.name in (*NAMING, *KEPT, *BLANK):
            raise ValueError(f"The runs have a column {metric.name!r}. Give the metric a new name.")


def shown(metric: Metric, outputs: Outputs | None) -> float:
    """The score in its unit, or NaN where it is not defined."""
    try:
        return np.nan if outputs is None else metric.unit.value * metric(outputs)
    except (AttributeError, *FAILURES):  # no probabilities, say, or one class among the test rows
        return np.nan


def _attempt(run: Callable[[], list[Record]], n_records: int, label: str | None) -> _Attempt:
    """Do a run, and say which process and which source of twinview did it.

    A run with a `label` shows whether the method suits the data at all, so its error is raised.
    """
    try:
        records = run()
    except FAILURES as error:
        if label is not None and not isinstance(error, SolveError):
            raise ValueError(f"{label}: {error}") from error
        records = [_failure(error)] * n_records
    return records, os.getpid(), resume.LIBRARY_AT_IMPORT


def _lines(
    scenario: Scenario, repeat: int, method: Method, records: list[Record]
) -> Iterator[Record]:
    """A run's lines in the table: one, or two with calibration."""
    split = scenario.splits[repeat]
    for suffix, record in zip(["", CALIBRATED], records):
        outputs = None
        if "outputs" in record:
            arrays = {name: np.array(values) for name, values in record["outputs"].items()}
            outputs = Outputs(scenario.examples.classes, **arrays)
        yield {
            "task": scenario.task,
            "setting": scenario.setting,
            "label_noise": scenario.label_noise,
            "feature_noise": scenario.feature_noise,
            "method": method.name + suffix,
            "repeat": repeat,
            **BLANK,
            "labeled": np.sum(~split.hidden),
            "unlabeled": np.sum(split.hidden),
            "tested": len(split.test),
            **record,
            "outputs": outputs,
            "test_rows": split.test,
        }


# ---- One method on one split ----


def run_one(
    method: Method,
    train: Examples,
    test: Examples,
    budget: Budget,
    seed: int,
    metrics: Sequence[Metric],
    measure: Measure | None,
) -> list[Record]:
    """The run's record and, if the budget says so, a second one after calibration.

    `metrics` are those that need the fitted model. The others come from the saved outputs.
    Times are the CPU time of this thread, so that runs on other threads do not add to them.
    """
    if len(np.unique(train.codes[train.known])) < len(train.classes):
        raise ValueError("The label noise left a class without a training label.")
    # A worker's warnings would be lost or repeated, so they go into the record instead.
    with collected_warnings() as messages:
        start = time.thread_time()
        method = choose(method, train, budget, seed)
        tuned = time.thread_time()
        fitted = method.fit(train, method.final)
        fit_seconds = time.thread_time() - tuned
        outputs = method.outputs(fitted, train, test)
        seconds = time.thread_time() - start
    with collected_warnings():
        further = {} if measure is None else measure(method, fitted, train, test)
        for metric in metrics:
            score = _score_model(metric, method, fitted, train, test)
            further[metric.name] = metric.unit.value * score
    record = {
        **_certificate(fitted),
        **further,
        "candidates": len(method.candidates),
        "seconds": seconds,
        "tune_seconds": tuned - start,
        "fit_seconds": fit_seconds,
        "params": json.dumps(in_data_units(method.params, fitted), default=plain, sort_keys=True),
        "warning": " ".join(sorted(set(messages))),
        "outputs": outputs.by_row,
    }
    if not budget.calibrate:
        return [record]

    start = time.thread_time()
    try:
        with collected_warnings() as messages:
            outputs = calibrated(method, outputs, train, test)
    except FAILURES as error:
        return [record, _failure(error)]
    extra = time.thread_time() - start
    changes = {
        **dict.fromkeys(further, np.nan),
        "seconds": seconds + extra,
        "fit_seconds": fit_seconds + extra,
        "warning": " ".join(sorted(set(messages))),
        "outputs": outputs.by_row,
    }
    return [record, record | changes]


def _failure(error: BaseException) -> Record:
    """The record of a run that failed."""
    return {"error": " ".join(str(error).split()) or repr(error)}


def _certificate(fitted: BaseEstimator) -> Record:
    """The columns that describe the certificate, if the model has one."""
    certificate = getattr(last_step(fitted)[0], "certificate_", None)
    if certificate is None:
        return {}
    return {
        "gap": certificate.gap,
        "certified": certificate.ok,
        "local": certificate.local,
        "solver": certificate.solver,
    }


# ---- Tuning ----
#
# Nothing here is ever given a test row.


def choose(method: Method, train: Examples, budget: Budget, seed: int) -> Method:
    """The method with the parameters that cross-validation on the labelled rows chooses.

    The folds depend on the rows and the seed alone.
    """
    method = _candidate(method, {}, seed)
    if method.adapt is not None:
        method = replace(method, model=method.adapt(method.model, train))
    has_grid = is_searchable(method.model) if method.grid is None else bool(method.grid)
    folds = _inner_folds(train, budget.cv, seed) if has_grid and budget.n_iter else []
    if not folds:
        return method

    if is_searchable(method.model):
        search = Search(
            method.model,
            method.grid,
            n_iter=budget.n_iter,
            cv=folds,
            scoring=budget.scoring.scoring,
            refit=False,
            progress=False,
            n_jobs=1,
            random_state=seed,
        )
        search.fit(method.against(train, train), train.y, train.groups, **method.keywords(train))
        results = search.cv_results_
    else:
        assert not isinstance(method.grid, str), "only Search knows a grid by name"
        tried = candidates(method.grid or {}, budget.n_iter, seed, first=method.first)
        for name in method.in_target_units:
            tried = [{**each, name: each[name] * spread(train.y)} for each in tried]
        trials = [
            try_candidate(_fold_scores(method, params, train, folds, budget.scoring, seed))
            for params in tried
        ]
        results = cv_results(tried, trials)
    best = results["params"][best_index(results)]
    return replace(_candidate(method, best, seed), params=best, candidates=results["params"])


def _inner_folds(train: Examples, cv: int, seed: int) -> list[Fold]:
    """At most `cv` folds with every class in each, or none if a class has one label or group."""
    units = np.arange(len(train)) if train.groups is None else train.groups
    codes = range(max(len(train.classes), 1))  # a regression has the one code 0
    rarest = min(len(np.unique(units[train.codes == code])) for code in codes)
    if rarest < 2:
        return []
    return search_folds(min(cv, rarest), train, train.known, train.groups, seed)


def _score_model(
    metric: Metric, method: Method, fitted: BaseEstimator, train: Examples, test: Examples
) -> float:
    """The value of a metric that needs the model itself."""
    X = method.against(test, method.seen(train))
    return float(scorer(metric.scoring)(fitted, X, method.labels(test)))


def _fold_scores(
    method: Method,
    params: Params,
    train: Examples,
    folds: list[Fold],
    metric: Metric,
    seed: int,
) -> Iterator[FoldScore]:
    """Fit and score a candidate. Its warnings are dropped, since a poor fit scores poorly."""
    method = _candidate(method, params, seed)
    for fold in folds:
        inside, outside = map(train.take, fold)
        with collected_warnings():
            fitted = method.fit(inside)
            outputs = method.outputs(fitted, inside, outside)
            try:
                if metric.needs_model:
                    score = _score_model(metric, method, fitted, inside, outside)
                else:
                    score = metric(outputs)
            except AttributeError as error:
                raise ValueError(f"It cannot be scored by {metric.name}: {error}") from error
            margin = 0.0
            if outputs.confidence is not None:
                margin = mean_margin(metric.scoring, outputs.confidence, outputs.truth)
        yield FoldScore(score, margin)


def _candidate(method: Method, params: Params, seed: int) -> Method:
    """A copy with these parameters, and with the seed in every `random_state` left open."""
    model = with_params(method.model, params)
    unset = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return replace(method, model=model.set_params(**dict.fromkeys(unset, seed)))


# ---- Calibration: the same held-out sigmoid for every method ----


def calibrated(method: Method, plain: Outputs, train: Examples, test: Examples) -> Outputs:
    """The outputs of the tuned method after calibration, given those without it."""
    if method.is_twinview and train.groups is None:
        fitted = method.with_setting(calibrate=True).fit(train)
        return method.outputs(fitted, train, test)
    # Without groups, these are the folds of a Classifier with its default seed.
    folds = _inner_folds(train, FOLDS, seed=0)
    if not folds:
        raise ValueError("Calibration needs two labels per class.")
    if plain.confidence is None:
        raise ValueError("Calibration needs decision_function or predict_proba.")
    values: list[Any] = []
    for fold in folds:
        inside, outside = map(train.take, fold)
        values.append(method.outputs(method.fit(inside), inside, outside).confidence)
    codes = np.concatenate([train.codes[held_out] for _, held_out in folds])
    slopes, offsets = sigmoids(np.concatenate(values), codes, np.ones(len(codes)))
    logits = slopes * plain.confidence + offsets
    return Outputs(plain.classes, plain.truth, winners(logits), logits, probabilities(logits))
