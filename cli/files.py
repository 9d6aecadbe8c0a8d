"""The files that a command reads and writes."""

import argparse
import inspect
import re
import sys
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..atomic import destination
from ..data.readers.dataset import Dataset, Hint, Origin, ReadError, View
from ..data.readers.libsvm import zero_may_be_unlabelled
from ..data.readers.reading import Recipe, read, read_dataset
from ..errors import warn
from ..estimators.estimator import Estimator
from ..estimators.export.storage import load
from ..estimators.fitting.inputs import Layout
from ..language.formulation import TaskName
from .arguments import number_or_text

_READING = inspect.signature(read).parameters
GROUPS = "(groups)"
# A view with a greater share of non-zero entries is faster as a dense array, and little larger.
_SPARSE_SHARE = 0.25


def reading_flags(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that are keywords of `read`, and that the user gave."""
    return {name: value for name, value in vars(options).items() if name in _READING}


def read_training(options: argparse.Namespace, task: TaskName) -> Dataset:
    """The data for a fit without tuning, for which a detector needs no labels."""
    if task != "novelty detection":
        return read_labelled(options, task)
    data = read_files(options, task)
    if pd.Series(data.y).nunique() > 1:
        warn(
            f"{options.files[0]} has labels, which a detector does not learn from: it takes every "
            "labelled row as normal. If that column is a feature, add --label False."
        )
        return replace(data, y=np.where(pd.isna(data.y), np.nan, 1))
    return data


def read_labelled(options: argparse.Namespace, task: TaskName, **changes: object) -> Dataset:
    """The labelled data, with some flags changed. --groups goes to `row_data[GROUPS]`."""
    if getattr(options, "groups", None) is not None:
        changes["row_data"] = [*getattr(options, "row_data", ()), f"{GROUPS}={options.groups}"]
    options = argparse.Namespace(**vars(options) | changes)
    data = read_files(options, task)
    if data.y is None:
        missing = "targets" if task == "regression" else "labels"
        reason = " A detector needs them to be scored." if task == "novelty detection" else ""
        raise ValueError(
            f"No {missing} were found in {options.files[0]}.{reason} Name them with --label."
        )
    settled = "unlabeled" in options or any(pair.startswith("unlabeled=") for pair in options.set)
    if task == "classification" and zero_may_be_unlabelled(data) and not settled:
        raise ReadError(
            f"{options.files[0]}: its labels are -1, 0 and 1. If 0 is a class, add --set "
            "unlabeled=None.",
            Hint("if it marks unlabelled rows, as for SVMlight", unlabeled=0),
        )
    return data


def remember_reading(model: Estimator, data: Dataset) -> None:
    """Keep in the model how to read new files."""
    if data.recipe["kind"] == "table":
        onehot = data.recipe["keywords"]["categorical"] == "onehot"
        names = tuple(_feature_names(*each, onehot) for each in zip(data.columns, data.origins))
        model._layout = Layout(model._layout.widths, names)
    model._reading = {"recipe": data.recipe}


def _feature_names(
    columns: list[str] | None, origin: Origin, onehot: bool
) -> tuple[str, ...] | None:
    """An indicator is named after its column and its category, as by `pandas.get_dummies`."""
    names: list[str] = []
    for name, categories in zip_longest(columns or (), origin.get("categories", ())):
        names += [f"{name}_{each}" for each in categories] if categories and onehot else [name]
    return tuple(names) if columns else None


def read_files(
    options: argparse.Namespace, task: TaskName, recipe: Recipe | None = None
) -> Dataset:
    """Read `options.files` by the reading flags, and by a saved model's recipe if given."""
    flags = reading_flags(options)
    if "views" in flags:
        flags["views"] = list(map(_view, flags["views"]))
    if "row_data" in flags:
        pairs = (text.partition("=") for text in flags["row_data"])
        flags["row_data"] = {name: number_or_text(column or name) for name, _, column in pairs}
    data = read_dataset(options.files, recipe=recipe, task=task, sparse=True, **flags)
    if data.kept is not None:
        count = f"{np.sum(~data.kept)} of {len(data.kept)} rows"
        print(f"twinview: {count} have missing values and are left out.", file=sys.stderr)
    return replace(data, views=list(map(_compact, data.views)))


def _view(text: str) -> str | list[int | str]:
    """A pattern or variable, or columns separated by commas, among them ranges such as 0:76."""
    columns: list[int | str] = []
    for part in text.split(","):
        span = re.fullmatch(r"(\d+):(\d+)", part)
        columns += range(*map(int, span.groups())) if span else [number_or_text(part)]
    return text if columns == [text] else columns


def _compact(view: View) -> View:
    if isinstance(view, np.ndarray) or view.nnz <= _SPARSE_SHARE * np.prod(view.shape):
        return view
    return view.toarray()


def check_model_output(out: Path) -> None:
    if would_overwrite(out):
        try:
            load(out)
        except ValueError:
            raise ValueError(f"--out would overwrite {out}, which is not a saved model.") from None


def would_overwrite(out: Path) -> bool:
    """Whether the file holds anything. Raise if --out cannot be written at all."""
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"--out must be a file in a folder that exists, got {out}.")
    return destination(out).exists() and out.stat().st_size > 0
