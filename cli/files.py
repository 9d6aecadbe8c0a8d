"""The files that a command reads and writes."""

import argparse
import inspect
from pathlib import Path
from typing import Any

from ..data.dataset import Dataset
from ..data.readers.files import ARRAYS, TABLES, read, read_dataset
from ..estimators.classifier import Classifier
from ..estimators.fitting.inputs import Layout
from ..estimators.storage.files import load

READING = [name for name in inspect.signature(read).parameters if name != "path"]


def read_labelled(options: argparse.Namespace) -> Dataset:
    data = read_dataset(options.files, **_flags(options))
    if data.y is None:
        raise ValueError(f"No labels were found in {options.files[0]}. Name them with --label.")
    return data


def remember_reading(model: Classifier, options: argparse.Namespace, data: Dataset) -> None:
    """Keep in the model how to read new files: by the training columns' names, if there are any."""
    kept = {k: v for k, v in _flags(options).items() if k in ("views", "id", "unlabeled")}
    if isinstance(label := getattr(options, "label", None), str) and not Path(label).is_file():
        kept["label"] = label
    if all(data.columns):
        kept["views"] = [list(columns or ()) for columns in data.columns]
    kind = _kind(options.files)
    if kind == "table" and model.views is None:
        names = tuple(tuple(columns) if columns else None for columns in data.columns)
        model._layout = Layout(model._layout.widths, names)
    model._reading = {kind: kept}


def read_new(model: Classifier, options: argparse.Namespace) -> Dataset:
    """Files of another kind than the training files have other names, and are taken by position."""
    names = model._layout.names
    from_frames = {"table": {"views": [list(each) for each in names]}} if all(names) else {}
    kept = getattr(model, "_reading", from_frames).get(_kind(options.files), {})
    return read_dataset(options.files, predicting=True, **kept | _flags(options))


def _flags(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in READING}


def _kind(files: list[str]) -> str:
    suffix = Path(files[0]).suffix.lower()
    return "table" if suffix in TABLES else "arrays" if suffix in ARRAYS else "other"


def check_model_output(out: Path) -> None:
    if _exists(out):
        try:
            load(out)
        except ValueError:
            raise ValueError(f"--out would overwrite {out}, which is not a saved model.") from None


def check_predictions_output(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".txt", ""):
        raise ValueError(f"Predictions are written as CSV, so --out cannot be {out}.")
    if _exists(out):
        with out.open("rb") as file:
            if b"prediction,decision" not in file.readline():
                raise ValueError(f"--out would overwrite {out}, which does not hold predictions.")


def _exists(out: Path) -> bool:
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"--out must be a file in a folder that exists, got {out}.")
    return out.exists() and out.stat().st_size > 0
