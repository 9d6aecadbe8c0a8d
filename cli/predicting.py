"""`twinview predict`."""

import argparse
import sys
from typing import Any

import numpy as np
import pandas as pd

from ..atomic import replacing
from ..comparison.reports.typeset import class_columns, write_csv
from ..data.readers.dataset import View
from ..estimators.storage.files import load
from .files import check_predictions_output, read_new, row_keywords


def run_predict(options: argparse.Namespace) -> int:
    if options.out:
        check_predictions_output(options.out)
    model = load(options.saved)
    data = read_new(model, options)
    table = pd.DataFrame(_columns(model, data.views, row_keywords(data)))
    if data.kept is not None:
        if table["prediction"].dtype.kind != "f":  # gaps would turn whole numbers into floats
            table = table.astype({"prediction": "string"})
        # Dropped rows get empty lines, so that the output lines up with the input.
        table = table.set_axis(np.flatnonzero(data.kept)).reindex(range(len(data.kept)))
    if data.ids is not None:
        table.insert(0, "id", data.ids)
    if options.out is None:
        write_csv(table, sys.stdout)
    else:
        with replacing(options.out) as scratch:
            write_csv(table, scratch)
    return 0


def _columns(model: Any, views: list[View], keywords: dict[str, Any]) -> dict[str, np.ndarray]:
    """The predictions, and the decision values and probabilities of a model that has them."""
    predictions = model.predict(views, **keywords)
    if not hasattr(model, "decision_function"):
        return {"prediction": predictions}
    # Whole-number classes became floats if y held NaN for unlabelled rows.
    whole = predictions.dtype.kind == "f"
    columns = {"prediction": predictions.astype(int) if whole else predictions}
    classes = [int(c) if whole else c for c in getattr(model, "classes_", ())]
    columns |= class_columns("decision", model.decision_function(views, **keywords), classes)
    if hasattr(model, "predict_proba"):
        columns |= class_columns("probability", model.predict_proba(views, **keywords), classes)
    return columns
