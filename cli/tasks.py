"""From the files and flags of `twinview compare` to its tasks and their splits."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

from ..comparison.running.examples import dense_floats
from ..comparison.running.inputs import data_files
from ..data.readers.dataset import Dataset
from ..language.families import TaskName
from .arguments import given_flags
from .files import GROUPS, read_with_groups
from .models import chosen_settings


def task_keywords(options: argparse.Namespace, task: TaskName) -> dict[str, Any]:
    """The keywords of `compare` that say what the data is and how it is split."""
    tasks = {
        name: read_with_groups(options, task, files=files)
        for name, files in task_files(options).items()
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


def task_files(options: argparse.Namespace) -> dict[str, list[str]]:
    first = Path(options.files[0])
    if not first.is_dir():
        return {first.stem: options.files}
    if len(options.files) > 1:
        raise ValueError(f"{first} is a folder of tasks, so it must be the only FILE.")
    return {name: [str(path)] for name, path in data_files(first, options.out).items()}


def _splitting(options: argparse.Namespace, task: TaskName) -> dict[str, Any]:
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
