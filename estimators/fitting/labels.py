"""Labels as users give them: any type, with a marker on the unlabelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target


@dataclass(frozen=True)
class Labels:
    """Without classes, every labelled row has the code 0. Only a regression has `targets`."""

    classes: np.ndarray
    codes: np.ndarray  # positions in `classes`, and -1 for an unlabelled row
    targets: np.ndarray | None = None

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0


def split_labels(y: ArrayLike | None, marker: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are labelled, and their labels. NaN, None and a mask mean unlabelled."""
    if y is None:
        raise ValueError("The estimator requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN or a -1 among strings into a string.
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    known = ~pd.isna(values)
    if np.ma.isMaskedArray(y):
        known &= ~np.ma.getmaskarray(y).ravel()
    if not pd.isna(marker):
        # In an array of text, NumPy has already turned the marker into a string.
        as_text = values.dtype.kind in "UO" and not isinstance(marker, str)
        for spelling in [marker, str(marker)] if as_text else [marker]:
            known[known] = values[known] != spelling
    labels = values[known]
    if labels.dtype == object and len(labels):
        texts = sum(isinstance(label, str) for label in labels)
        if 0 < texts < len(labels):
            raise ValueError(
                "y mixes strings with numbers. If a number marks the unlabelled rows, say so, as "
                "in unlabeled=-1."
            )
        labels = labels if texts else np.array(labels.tolist())
    return known, labels


def encode(y: ArrayLike | None, marker: Any) -> Labels:
    known, labels = split_labels(y, marker)
    if not known.any():
        raise ValueError(
            "y has no labelled rows: every entry is missing or the `unlabeled` marker."
        )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("Input y contains infinity. NaN marks an unlabelled row.")
    if labels.dtype.kind == "f" and np.any(labels != labels.round()):
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, and not classes. For measurements, "
            "use Regressor with a formulation such as EpsilonSVR()."
        )
    kind = type_of_target(labels, input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. y must hold one class for each row.")
    classes, positions = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    names = classes.tolist()
    for text in ("", "nan"):
        if text in names and _is_default(marker):
            raise ValueError(
                f"y holds the text {text!r}. Pass unlabeled={text!r} if it marks "
                "unlabelled rows, or unlabeled=None if it is a class."
            )
    if len(classes) > 2 and -1 in names and _is_default(marker):
        if names == [-1, 0, 1]:
            raise ValueError(
                "y holds -1, 0 and 1. Which value means unlabelled? Pass unlabeled=0 if the "
                "classes are -1 and 1, unlabeled=-1 if they are 0 and 1, or unlabeled=None for "
                "three classes."
            )
        raise ValueError(
            f"y holds -1 beside the labels {[c for c in names if c != -1]}. Which value "
            "means unlabelled? Pass unlabeled=-1 if it is -1, or unlabeled=None if -1 is a class."
        )
    codes = np.full(len(known), -1)
    codes[known] = positions
    return Labels(classes, codes)


def read_targets(y: ArrayLike | None) -> Labels:
    """Numbers to regress on. NaN, None and a mask mean unlabelled."""
    given = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    shape = getattr(y, "shape", given.shape)
    if shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y has the shape {shape}, but a Regressor fits one column of targets. For several, "
            "wrap it in scikit-learn's MultiOutputRegressor."
        )
    if given.dtype.kind in "OUS":
        for row, value in enumerate(given.ravel().tolist()):
            if isinstance(value, str | bytes):
                raise ValueError(
                    f"y holds the text {value[:40]!r} in row {row} (counted from 0). Targets are "
                    "numbers, with NaN for an unlabelled row. For classes, use Classifier."
                )
    known, values = split_labels(y, np.nan)
    if not known.any():
        raise ValueError("y has no labelled rows: every entry is NaN or missing.")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Targets must be real numbers, but y holds {values.dtype}.")
    targets = np.full(len(known), np.nan)
    targets[known] = values
    infinite = np.isinf(targets)
    if infinite.any():
        raise ValueError(
            f"Input y contains infinity, in row {infinite.argmax()} (counted from 0). NaN marks an "
            "unlabelled row."
        )
    return without_classes(known, targets)


def without_classes(known: np.ndarray, targets: np.ndarray | None = None) -> Labels:
    return Labels(np.zeros(0), np.where(known, 0, -1), targets)


def _is_default(marker: object) -> bool:
    return isinstance(marker, float) and np.isnan(marker)


def row_weights(
    labels: Labels, class_weight: str | dict | None, sample_weight: ArrayLike | None
) -> np.ndarray:
    weights = np.ones(len(labels.codes))
    if sample_weight is not None:
        given = np.asarray(sample_weight, dtype=float)
        if given.ndim and given.shape != weights.shape:
            raise ValueError(f"sample_weight has shape {given.shape}, for {len(weights)} rows.")
        weights[labels.known] = np.broadcast_to(given, weights.shape)[labels.known]
        _check(weights, "sample_weight")
    names = labels.classes.tolist()
    if isinstance(class_weight, dict):
        strangers = set(class_weight) - set(names)
        if strangers:
            raise ValueError(f"class_weight names {strangers}, but y holds {labels.classes}.")
        by_class = np.array([class_weight.get(label, 1) for label in names], float)
        _check(by_class, "class_weight")
        weights[labels.known] *= by_class[labels.codes[labels.known]]
    elif class_weight is not None:
        counted = labels.known & (weights > 0)
        totals = np.bincount(labels.codes[counted], weights[counted], len(labels.classes))
        weights[counted] *= totals.mean() / totals[labels.codes[counted]]
    for code, label in enumerate(names):
        if not weights[labels.codes == code].any():
            raise ValueError(f"Every row of class {label!r} has zero weight.")
    if not weights[labels.known].any():
        raise ValueError("Every labelled row has zero weight.")
    return weights


def _check(weights: np.ndarray, name: str) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative.")
