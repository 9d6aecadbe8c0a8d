"""One method on one split: tune, fit, and only then look at the test rows."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ...estimators.tuning.isolation import recorded_warnings
from .baselines import in_data_units
from .calibration import calibrated
from .examples import Examples
from .methods import Method, last_step
from .metrics import Metric
from .tuning import Budget, Choice, choose, score_model

# Further columns of a run, from the choice, the fitted model, training and test rows.
Measure = Callable[[Choice, BaseEstimator, Examples, Examples], dict[str, float]]
# A line of the table of runs, in values that JSON can hold.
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
    "outputs": None,
}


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
    if len(np.unique(train.codes[train.labeled])) < len(train.classes):
        raise ValueError("The label noise left a class without a training label.")
    # A worker's warnings would be lost or repeated, so they go into the record instead.
    with recorded_warnings() as messages:
        start = time.thread_time()
        choice = choose(method, train, budget, seed)
        tuned = time.thread_time()
        fitted = choice.method.fit(train, method.final)
        fit_seconds = time.thread_time() - tuned
        outputs = method.outputs(fitted, train, test)
        seconds = time.thread_time() - start
    with recorded_warnings():
        further = {} if measure is None else measure(choice, fitted, train, test)
        for metric in metrics:
            score = score_model(metric, method, fitted, train, test)
            further[metric.name] = metric.unit.value * score
    record = {
        **blank_record(train, test),
        **_certificate(fitted),
        **{name: float(value) for name, value in further.items()},
        "candidates": len(choice.candidates),
        "seconds": round(seconds, 4),
        "tune_seconds": round(tuned - start, 4),
        "fit_seconds": round(fit_seconds, 4),
        "params": json.dumps(in_data_units(choice.params, fitted), default=plain, sort_keys=True),
        "warning": " ".join(sorted(set(messages))),
        "outputs": outputs.to_json(),
    }
    if not budget.calibrate:
        return [record]

    start = time.thread_time()
    try:
        with recorded_warnings() as messages:
            outputs = calibrated(choice.method, outputs, train, test)
    except FAILURES as error:
        return [record, failure(blank_record(train, test), error)]
    extra = time.thread_time() - start
    changes = {
        **dict.fromkeys(further, np.nan),
        "seconds": round(seconds + extra, 4),
        "fit_seconds": round(fit_seconds + extra, 4),
        "warning": " ".join(sorted(set(messages))),
        "outputs": outputs.to_json(),
    }
    return [record, record | changes]


def failure(blank: Record, error: BaseException) -> Record:
    return blank | {"error": " ".join(str(error).split()) or repr(error)}


def plain(value: object) -> object:
    """A stand-in that JSON can hold."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def blank_record(train: Examples, test: Examples) -> Record:
    labeled = int(train.labeled.sum())
    return BLANK | {"labeled": labeled, "unlabeled": len(train) - labeled, "tested": len(test)}


def _certificate(fitted: BaseEstimator) -> Record:
    certificate = getattr(last_step(fitted), "certificate_", None)
    if certificate is None:
        return {}
    return {
        "gap": float(certificate.gap),
        "certified": bool(certificate.ok),
        "local": bool(certificate.local),
        "solver": str(certificate.solver),
    }
