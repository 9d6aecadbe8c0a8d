"""`twinview compare` and `twinview timing`."""

import argparse
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

from ..comparison.ablation import ablations
from ..comparison.compare import compare, data_files, kind_of
from ..comparison.examples import dense_floats
from ..comparison.methods import Method
from ..comparison.report import REFIT_FILE, write_files
from ..comparison.result import Refit
from ..comparison.statistics import has_trouble
from ..comparison.timing import timing
from ..comparison.typeset import as_markdown
from ..data.readers.dataset import Dataset
from ..estimators.estimator import Estimator
from ..estimators.tuning.workers import cluster
from ..language.formulation import COMMON_WEIGHTS, TaskName
from .arguments import as_flags, given_flags, tuning_keywords
from .files import GROUPS, read_with_groups, reading_flags
from .models import chosen_settings, named_estimators, parse_settings


def run_compare(options: argparse.Namespace) -> int:
    settings = chosen_settings(options)
    for name in COMMON_WEIGHTS:
        if settings.get(name, 0) not in (0, inf):
            raise ValueError(f"compare tunes {name}; --set can only switch a term off, with 0.")
    models: dict[str, Any] = named_estimators(options.models, settings) if options.models else {}
    data = _task_keywords(options, kind_of([Method(*each) for each in models.items()]))
    several = all(len(views) > 1 for views, *_ in data["X"].values())
    usual = ["LapTSVM", "SVM2K", "MvLapTSVM"] if several else ["SVM", "TSVM", "LapTSVM"]
    specs = options.models or usual
    if not models:
        models |= named_estimators(specs, settings)
    arguments = {name: [spec] for name, spec in zip(models, specs)}
    if options.ablations is not None:
        _, *reduced = ablations(next(iter(models.values())), *options.ablations).items()
        models.update(reduced)
        arguments |= {name: [specs[0], f"{name.split()[-1]}=0"] for name, _ in reduced}
    shared = ("hide", "label_noise", "feature_noise", "scale", "metrics", "calibrate", "out")
    with cluster(options.scheduler):
        result = compare(
            models,
            baselines=not options.no_baselines,
            **data,
            **given_flags(options, *shared),
            **tuning_keywords(options),
        )
    assert result._refit is not None
    # The report ends with commands in place of Python.
    result._code = _fit_commands(options, models, arguments, result._refit)
    if options.out:
        page = as_markdown([], code=result._code)
        write_files(options.out, {REFIT_FILE: page.encode()}, whole=False)
    print(result.to_text(params=options.params, times=options.times))
    return int(has_trouble(result.runs))


# ---- From the files and flags to the tasks and their splits ----


def _task_keywords(options: argparse.Namespace, task: TaskName) -> dict[str, Any]:
    """The keywords of `compare` that say what the data is and how it is split."""
    tasks = {
        name: read_with_groups(options, task, files=files)
        for name, files in _task_files(options).items()
    }
    splitting = _splitting(options, task)
    if options.test:
        if len(tasks) > 1:
            raise ValueError("--test goes with one data set. For a folder, use --outer FILE.")
        ((name, train),) = tasks.items()
        test = read_with_groups(options, task, files=options.test, like=options.files)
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
    views = []
    for pair in zip(train.views, test.views):
        if kernel == "precomputed":
            # Nothing reads a kernel's columns of test rows.
            views.append(
                np.pad(np.vstack([dense_floats(part) for part in pair]), [(0, 0), (0, len(test))])
            )
        elif any(map(sparse.issparse, pair)):
            views.append(sparse.vstack([sparse.csr_array(part) for part in pair], format="csr"))
        else:
            views.append(np.vstack(pair))
    y = np.concatenate([np.asarray(data.y, dtype=object) for data in (train, test)])
    row_data = {k: np.concatenate([v, test.row_data[k]]) for k, v in train.row_data.items()}
    return replace(train, views=views, y=y, row_data=row_data)


# ---- The `twinview fit` commands that end the report ----


def _fit_commands(
    options: argparse.Namespace,
    models: Mapping[str, Estimator],
    arguments: Mapping[str, Sequence[str]],
    refit: Refit,
) -> str:
    """`arguments` holds each method's MODEL, followed by any further NAME=VALUE of its own."""
    (task, files), *other_tasks = _task_files(options).items()
    flags = reading_flags(options) | given_flags(options, "kernel", "scale")
    search = []
    if refit.budget.n_iter:
        search = ["--search", "--n-iter", str(refit.budget.n_iter)]
        search += as_flags(given_flags(options, "cv", "scoring", "seed", "groups"))
    elif options.groups is not None:  # the column must still not be a feature
        flags["row_data"] = [*flags.get("row_data", ()), f"groups={options.groups}"]
    heading = "# To tune a method in the same way on all the rows, fit it and save it"
    lines = [heading + (" (for another task, change the file):" if other_tasks else ":")]
    for name, (spec, *own) in arguments.items():
        known = {key.removeprefix("formulation__") for key in models[name].get_params()}
        pairs = [pair for pair in options.set if parse_settings([pair]).keys() <= known] + own
        words = ["twinview", "fit", spec, *files, *as_flags(flags)]
        words += ["--set", *pairs] if pairs else []
        stem = re.sub(r"\W+", "-", f"{task}-{name}").strip("-")
        lines.append(shlex.join([*words, *search, "--out", f"{stem}.npz"]))
    lines += [
        f"# {name} is scikit-learn's. Fit it in Python, with compare(...).refit({name!r})."
        for name in (method.name for method in refit.methods)
        if name not in models
    ]
    return "\n".join(lines)


# ---- Timing ----


def run_timing(options: argparse.Namespace) -> int:
    models = named_estimators(options.models, chosen_settings(options))
    given = given_flags(options, "rows", "n_features", "hide", "repeats", "random_state", "out")
    result = timing(models, baselines=not options.no_baselines, **given)
    print(result)
    return int(has_trouble(result.runs))
