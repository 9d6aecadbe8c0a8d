"""`twinview predict`."""

import argparse
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..atomic import replacing
from ..comparison.typeset import class_columns, write_csv
from ..data.readers.dataset import Dataset, View
from ..data.readers.reading import ARRAYS, TABLES, Recipe
from ..errors import warn
from ..estimators.estimator import Estimator
from ..estimators.export.storage import load
from ..estimators.fitting.inputs import RowData
from .files import read_files, would_overwrite

_PREDICTIONS_HEADER = re.compile(rb"(id,)?prediction(,\"?decision|\r?$)")


def run_predict(options: argparse.Namespace) -> int:
    if options.out:
        _check_predictions_output(options.out)
    model = load(options.saved)
    data = _read_new(model, options)
    table = pd.DataFrame(_columns(model, data.views, data.row_data))
    if data.kept is not None:
        if table["prediction"].dtype.kind != "f":  # gaps would turn whole numbers into floats
            table = table.astype({"prediction": "string"})
        # Dropped rows get empty lines, so that the output lines up with the input.
        table = table.set_axis(np.flatnonzero(data.kept)).reindex(range(len(data.kept)))
    if data.ids:
        table.insert(0, "id", data.ids)
    with replacing(options.out) if options.out else nullcontext(sys.stdout) as target:
        write_csv(table, target)
    return 0


def _columns(model: Any, views: list[View], row_data: RowData) -> dict[str, np.ndarray]:
    """The predictions, and the decision values and probabilities of a model that has them."""
    predictions = model.predict(views, row_data=row_data)
    if not hasattr(model, "decision_function"):
        return {"prediction": predictions}
    # Whole-number classes became floats if y held NaN for unlabelled rows.
    dtype = int if predictions.dtype.kind == "f" else predictions.dtype
    columns = {"prediction": predictions.astype(dtype)}
    classes = np.array(getattr(model, "classes_", ()), dtype)
    columns |= class_columns("decision", model.decision_function(views, row_data=row_data), classes)
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(views, row_data=row_data)
        columns |= class_columns("probability", probabilities, classes)
    return columns


def _read_new(model: Estimator, options: argparse.Namespace) -> Dataset:
    """A view that exists only in training may be absent, and is not read."""
    recipe, needed = _recipe(model, Path(options.files[0])), sorted(model._predictor.needed)
    count = len(model._layout.widths)
    keywords, origins = recipe["keywords"], recipe["origins"]
    groups = keywords.get("views") or (origins and origins[0].get("variables")) or ()
    if max(len(needed), len(options.files)) < count == len(groups) and "views" not in options:
        keywords["views"] = [groups[k] for k in needed]
        recipe["origins"] = [origins[k] for k in needed if origins]
    data = read_files(options, model._task().name, recipe)
    knows_columns = hasattr(model, "_reading") or any(model._layout.names)
    if not knows_columns and data.recipe["kind"] == "table" and any(data.columns):
        warn(
            f"{options.saved} was fitted on arrays without column names, so the columns of "
            f"{options.files[0]} are taken by position. They must be in the order of the training "
            "data. To match them by name, fit on a DataFrame or with `twinview fit`."
        )
    return data


def _recipe(model: Estimator, path: Path) -> Recipe:
    """How to read new files in the way that the model's training files were read."""
    names = model._layout.names
    from_frames = {"table": {"views": names}} if all(names) else {}
    reading = getattr(model, "_reading", from_frames)
    if "recipe" in reading:
        return reading["recipe"]
    # A model file of format 1 holds only keywords, under the kind of the training file.
    suffix = path.suffix.lower()
    word = "table" if suffix in TABLES else "arrays" if suffix in ARRAYS else "other"
    return {"kind": None, "keywords": reading.get(word, {}), "origins": []}


def _check_predictions_output(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".txt", ""):
        raise ValueError(f"Predictions are written as CSV, so --out cannot be {out}.")
    if would_overwrite(out):
        with out.open("rb") as file:
            if not _PREDICTIONS_HEADER.match(file.readline()):
                raise ValueError(f"--out would overwrite {out}, which does not hold predictions.")
