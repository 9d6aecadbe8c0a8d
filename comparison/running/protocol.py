"""Every method on every split of every scenario, with finished runs kept and recalled."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ...errors import SolveError, warn
from ...estimators.tuning.isolation import isolated, recorded_warnings
from ...estimators.tuning.workers import run_calls
from . import keys
from .calibration import CALIBRATED
from .checkpoints import recall, remember
from .methods import Method
from .metrics import Metric, distinct, usual_metrics
from .outputs import Outputs
from .run import BLANK, FAILURES, Measure, Record, blank_record, failure, run_one
from .scenarios import Scenario
from .tuning import Budget

NOISES = ["label_noise", "feature_noise"]
NAMING = ["task", "setting", *NOISES, "method", "repeat"]
# Columns that hold arrays. They stay out of the table that users get.
KEPT = ["outputs", "test_rows"]
# The records of a run, the id of its process and the digest of the source there.
_Attempt = tuple[list[Record], int, str]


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
    metrics = distinct([*usual_metrics(scenarios[0].examples.kind), budget.scoring, *metrics])
    check_names(metrics)
    on_model = [metric for metric in metrics if metric.needs_model]
    plan = [
        (scenario, repeat, method)
        for scenario in scenarios
        for repeat in range(len(scenario.splits))
        for method in methods
    ]
    folder = None if out is None else out / "checkpoints"
    library = keys.library_digest()
    run_keys = [""] * len(plan)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        run_keys = list(keys.run_keys(methods, scenarios, (library, budget, on_model, measure)))
    records = [recall(folder, key) for key in run_keys]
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
            blanks = [blank_record(train, test)] * (1 + budget.calibrate)
            yield partial(_attempt, run, blanks, label)

    outdated = False
    hidden = None if progress is None else not progress
    with tqdm(total=len(plan), initial=len(plan) - len(missing), unit="run", disable=hidden) as bar:
        for position, (found, pid, source) in run_calls(calls(), n_jobs):
            number = missing[position]
            records[number] = found
            if pid != os.getpid() and source != library:
                outdated = True
            elif not found[0]["error"]:
                remember(folder, run_keys[number], found)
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
    with isolated(), recorded_warnings():
        columns = {m.name: [shown(m, outputs) for outputs in runs["outputs"]] for m in metrics}
    rest = [name for name in runs if name not in NAMING and name not in columns]
    return runs.assign(**columns)[[*NAMING, *columns, *rest]]


def check_names(metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        if metric.name in (*NAMING, *KEPT, *BLANK):
            raise ValueError(f"The runs have a column {metric.name!r}. Give the metric a new name.")


def shown(metric: Metric, outputs: Outputs | None) -> float:
    """The score in its unit, or NaN where it is not defined."""
    try:
        return np.nan if outputs is None else metric.unit.value * metric(outputs)
    except (AttributeError, *FAILURES):  # no probabilities, say, or one class among the test rows
        return np.nan


def _attempt(run: Callable[[], list[Record]], blanks: list[Record], label: str | None) -> _Attempt:
    """Do a run, and say which process and which source of twinview did it.

    A run with a `label` shows whether the method suits the data at all, so its error is raised.
    """
    try:
        records = run()
    except FAILURES as error:
        if label is not None and not isinstance(error, SolveError):
            raise ValueError(f"{label}: {error}") from error
        records = [failure(blank, error) for blank in blanks]
    return records, os.getpid(), keys.LIBRARY_AT_IMPORT


def _lines(
    scenario: Scenario, repeat: int, method: Method, records: list[Record]
) -> Iterator[Record]:
    examples, rows = scenario.examples, scenario.splits[repeat].test
    for suffix, record in zip(["", CALIBRATED], records):
        outputs = None
        if record["outputs"] is not None:
            outputs = Outputs.from_json(record["outputs"], examples.classes, examples.truth[rows])
        yield {
            "task": scenario.task,
            "setting": scenario.setting,
            "label_noise": scenario.label_noise,
            "feature_noise": scenario.feature_noise,
            "method": method.name + suffix,
            "repeat": repeat,
            **record,
            "outputs": outputs,
            "test_rows": rows,
        }
