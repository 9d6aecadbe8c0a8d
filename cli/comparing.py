"""`twinview compare` and `twinview timing`."""

import argparse
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

from ..comparison.ablation import ablations
from ..comparison.compare import compare, data_files, kind_of, read_methods
from ..comparison.examples import dense_floats, join
from ..comparison.report import REFIT_FILE, write_files
from ..comparison.statistics import troubles
from ..comparison.tables import WITHOUT
from ..comparison.timing import timing
from ..data.readers.dataset import Dataset
from ..documents import Document
from ..estimators.estimator import Estimator
from ..estimators.tuning.workers import cluster
from ..language.formulation import COMMON_WEIGHTS, TaskName
from .arguments import as_flags, given_flags, tuning_keywords
from .files import GROUPS, read_labelled, reading_flags
from .models import (
    chosen_grids,
    chosen_models,
    chosen_settings,
    chosen_symbols,
    parameters_of,
    parse_settings,
    split_pairs,
)


def run_compare(options: argparse.Namespace) -> int:
    models = chosen_models(options.models, options) if options.models else {}
    data = _task_keywords(options, kind_of(read_methods(models, calibrate=True)))
    several = all(len(views) > 1 for views, *_ in data["X"].values())
    usual = ["LapTSVM", "SVM2K", "MvLapTSVM"] if several else ["SVM", "TSVM", "LapTSVM"]
    specs = options.models or usual
    models = models or chosen_models(specs, options)
    grids = chosen_grids(models.values(), options)
    for name in COMMON_WEIGHTS:
        if None in grids and chosen_settings(options).get(name, 0) not in (0, inf):
            raise ValueError(
                f"compare tunes {name}; without --grid, --set can only switch a term off, with 0."
            )
    entries: dict[str, Any] = dict(zip(models, zip(models.values(), grids)))
    commands = {
        name: _fit_command(options, spec, models[name]) for name, spec in zip(models, specs)
    }
    if options.ablations is not None:
        first = next(iter(models))
        for name, entry in list(ablations(entries[first], *options.ablations).items())[1:]:
            weight = name.partition(WITHOUT)[2]
            entries[first + WITHOUT + weight] = entry
            commands[name] = _fit_command(options, specs[0], models[first], f"{weight}=0")
    shared = ("hide", "label_noise", "feature_noise", "scale", "metrics", "calibrate", "out")
    with cluster(options.scheduler):
        result = compare(
            entries,
            names=split_pairs(options.names),
            symbols=chosen_symbols(options),
            baselines=not options.no_baselines,
            **data,
            **given_flags(options, *shared),
            **tuning_keywords(options),
        )
    # The report ends with commands in place of Python.
    result._code = _refit_code(options, commands)
    if options.out:
        page = Document([], code=result._code).markdown()
        write_files(options.out, {REFIT_FILE: page.encode()}, whole=False)
    print(result.to_text(params=options.params, times=options.times))
    return 1 if troubles(result.runs) else 0


# ---- From the files and flags to the tasks and their splits ----


def _task_keywords(options: argparse.Namespace, task: TaskName) -> dict[str, Any]:
    """The keywords of `compare` that say what the data is and how it is split."""
    tasks = {
        name: read_labelled(options, task, files=files)
        for name, files in _task_files(options).items()
    }
    splitting = _splitting(options, task)
    if options.test:
        if len(tasks) > 1:
            raise ValueError("--test goes with one data set. For a folder, use --outer FILE.")
        ((name, train),) = tasks.items()
        test = read_labelled(options, task, files=options.test, like=options.files)
        tasks = {name: _stacked(train, test, chosen_settings(options).get("kernel"))}
        rows = np.arange(len(train) + len(test))
        splitting = {"outer": [(rows[: len(train)], rows[len(train) :])]}
    X = {name: (d.views, d.y, d.row_data.pop(GROUPS, None)) for name, d in tasks.items()}
    return {"X": X, "row_data": {name: d.row_data for name, d in tasks.items()}, **splitting}


def _task_files(options: argparse.Namespace) -> dict[str, list[str]]:
    """The files of each task: one of a folder's each, or else one for each view."""
    first = Path(options.files[0])
    if not first.is_dir():
        return {first.stem: options.files}
    if len(options.files) > 1:
        raise ValueError(f"{first} is a folder of tasks, so it must be the only FILE.")
    return {name: [str(path)] for name, path in data_files(first, options.out).items()}


def _splitting(options: argparse.Namespace, task: TaskName) -> dict[str, Any]:
    """The keywords of `compare` for --test-size, --repeats and --outer."""
    if options.outer is None and not options.test:
        return given_flags(options, "test_size", "repeats")
    is_number = options.outer is not None and options.outer.isdecimal()
    if options.repeats not in (None, 1):
        if not is_number or options.groups is not None or options.repeats < 1:
            raise ValueError("--repeats applies to random splits, or to K folds without --groups.")
        folds = RepeatedKFold if task == "regression" else RepeatedStratifiedKFold
        return {"outer": folds(n_splits=int(options.outer), n_repeats=options.repeats)}
    if options.outer is None:
        return {}
    try:
        return {
            "outer": json.loads(options.outer if is_number else Path(options.outer).read_bytes())
        }
    except ValueError as error:
        raise ValueError(f"--outer {options.outer} is not JSON: {error}") from None


def _stacked(train: Dataset, test: Dataset, kernel: object) -> Dataset:
    """The training rows above the test rows."""
    widths = [[view.shape[1] for view in data.views] for data in (train, test)]
    if widths[0] != widths[1]:
        raise ValueError(f"The views have {widths[0]} columns, but those of --test {widths[1]}.")
    views = [join([above.T, below.T]).T for above, below in zip(train.views, test.views)]
    if kernel == "precomputed":  # nothing reads a kernel's columns of test rows
        views = [np.pad(dense_floats(view), [(0, 0), (0, len(test))]) for view in views]
    y = np.concatenate([np.asarray(data.y, dtype=object) for data in (train, test)])
    row_data = {k: np.concatenate([v, test.row_data[k]]) for k, v in train.row_data.items()}
    return replace(train, views=views, y=y, row_data=row_data)


# ---- The `twinview fit` commands that end the report ----


def _fit_command(options: argparse.Namespace, spec: str, model: Estimator, *own: str) -> list[str]:
    """The words that fit a method to the first task, with any NAME=VALUE of its `own`."""
    files, *_ = _task_files(options).values()
    known = parameters_of(model).keys()
    settings, grid = (
        [pair for pair in pairs if parse_settings([pair]).keys() <= known]
        for pairs in ([*options.set, *own], options.grid)
    )
    flags = reading_flags(options) | given_flags(options, "kernel", "scale") | {"set": settings}
    search = []
    if options.n_iter:
        tuning = given_flags(options, "n_iter", "cv", "scoring", "seed", "groups")
        search = ["--search", *as_flags(tuning | {"grid": grid})]
    elif options.groups is not None:  # the column must still not be a feature
        flags["row_data"] = [*flags.get("row_data", ()), f"groups={options.groups}"]
    return ["twinview", "fit", spec, *files, *as_flags(flags), *search]


def _refit_code(options: argparse.Namespace, commands: Mapping[str, list[str]]) -> str:
    task, *_ = _task_files(options)
    lines = [f"# To tune a method in the same way on all the rows of {task!r}, fit it and save it:"]
    for name, words in commands.items():
        stem = re.sub(r"\W+", "-", f"{task}-{name}").strip("-")
        lines.append(shlex.join([*words, "--out", f"{stem}.npz"]))
    if not options.no_baselines:
        lines.append(
            "# The baselines are scikit-learn's. Fit them in Python: compare(...).refit(name)."
        )
    return "\n".join(lines)


# ---- Timing ----


def run_timing(options: argparse.Namespace) -> int:
    models = chosen_models(options.models, options)
    given = given_flags(options, "rows", "n_features", "hide", "repeats", "random_state", "out")
    result = timing(
        models, baselines=not options.no_baselines, names=split_pairs(options.names), **given
    )
    print(result)
    return 1 if troubles(result.runs) else 0
