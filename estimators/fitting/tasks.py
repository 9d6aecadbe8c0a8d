"""What depends on the meaning of y: how to read it, split it into problems, and score by it.

A `Task` holds all of that, so that the fit path is the same for classes, real targets and novelty.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from ...errors import warn
from ...language.formulation import TaskName

# Numbers with more distinct values than this, and few rows for each, are probably measurements.
MANY_CLASSES, FEW_ROWS_EACH = 20, 5

# The classes of one subproblem, by position. Of two, the positive one is first, and a second that
# is None stands for all the other classes.
ClassGroup = tuple[int | None, ...]
# Each pair of classes, each class against the rest, all classes at once, or no classes.
Scheme = Literal["ovo", "ovr", "joint", "single"]


@dataclass(eq=False)
class Task:
    """Its fields come from `Classifier`. The defaults suit a task without classes."""

    name: ClassVar[TaskName]
    example: ClassVar[str]  # one of its formulations, for messages
    # The scores that a comparison always reports. The first is the default for tuning.
    metrics: ClassVar[tuple[str, ...]]
    unlabeled: Any = np.nan
    scheme: Scheme = "single"
    class_weight: str | dict | None = None
    distance: str = "raw"
    calibrate: bool = False

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        raise NotImplementedError

    def weights(
        self, labels: Labels, sample_weight: ArrayLike | None, train: np.ndarray
    ) -> np.ndarray:
        """Each row's weight, for a fit on the labels of the rows that `train` marks."""
        known, names = labels.known & train, labels.classes.tolist()
        given = np.asarray(1 if sample_weight is None else sample_weight, dtype=float)
        if given.ndim and given.shape != known.shape:
            raise ValueError(f"sample_weight has shape {given.shape}, for {len(known)} rows.")
        weights, codes = np.where(known, given, 1), labels.codes[known]
        _check_weights(weights, "sample_weight")
        if isinstance(self.class_weight, dict):
            strangers = set(self.class_weight) - set(names)
            if strangers:
                raise ValueError(f"class_weight names {strangers}, but y holds {labels.classes}.")
            by_class = np.array([self.class_weight.get(label, 1) for label in names], float)
            _check_weights(by_class, "class_weight")
            weights[known] *= by_class[codes]
        totals = np.bincount(codes, weights[known], len(names))
        for label, total in zip(names, totals):
            if not total:
                raise ValueError(f"Every row of class {label!r} has zero weight.")
        if not totals.any():
            raise ValueError("Every labelled row has zero weight.")
        if self.class_weight == "balanced":
            weights[known] *= totals.mean() / totals[codes]
        return weights

    def truth(self, y: ArrayLike | None) -> Labels:
        """The labels that held-out rows are scored against."""
        return self.encode(y, n_rows=0)  # the count matters only where y may be None

    def learns_from(self, codes: np.ndarray) -> np.ndarray:
        """Which rows a model may be fitted on, given their codes in `truth`."""
        return np.ones(len(codes), dtype=bool)

    def tuning_labels(self, y: ArrayLike | None) -> ArrayLike | None:
        """y, with NaN in the rows that serve only to score the candidates of a search."""
        return y

    def predictions(self, decision: np.ndarray) -> np.ndarray:
        """The predicted targets, or the codes of the predicted classes."""
        return decision


class RegressionTask(Task):
    """y holds real targets."""

    name, example = "regression", "TSVR"
    metrics = ("rmse", "mae", "r2")

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        return read_targets(y)


class NoveltyTask(Task):
    """A fit sees normal rows only. Labels serve to score the candidates of a search."""

    name, example = "novelty detection", "OneClassSVM"
    metrics = ("roc_auc",)

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        """Only the gaps in y matter: they mark rows that are not known to be normal."""
        known = np.ones(n_rows, dtype=bool) if y is None else split_labels(y, np.nan)[0]
        if not known.any():
            raise ValueError("y marks every row as unlabelled, so no row is known to be normal.")
        return Labels(np.zeros(0), np.where(known, 0, -1))

    def truth(self, y: ArrayLike | None) -> Labels:
        """-1 is novel and 1 is normal. Of any other labels, the commonest is normal."""
        known, labels = split_labels([] if y is None else y, np.nan)
        found, counts = np.unique(labels, return_counts=True)
        if len(found) < 2:
            raise ValueError(
                "To tune or compare detectors, y must hold both normal rows (1) and novel ones "
                "(-1). Without novel rows there is nothing to score by: fit the detector as it is."
            )
        if found.tolist() == [-1, 1]:
            normal = 1
            if counts[0] > counts[1]:
                warn(
                    "A detector takes the label 1 as normal and -1 as novel, but most of y is -1. "
                    "If 1 marks the anomalies, pass -y."
                )
        elif np.sum(counts == counts.max()) == 1:
            normal = found[counts.argmax()]
        else:
            raise ValueError(
                "No label of y is the commonest, so it is not clear which rows are normal. Give "
                "normal rows the label 1, and novel ones -1."
            )
        codes = np.full(len(known), -1)
        codes[known] = labels == normal
        return Labels(np.array([-1, 1]), codes)

    def learns_from(self, codes: np.ndarray) -> np.ndarray:
        return codes != 0

    def tuning_labels(self, y: ArrayLike | None) -> ArrayLike | None:
        if y is None or len(np.unique(split_labels(y, np.nan)[1])) < 2:
            return y
        return np.where(self.truth(y).codes == 1, 1, np.nan)

    def predictions(self, decision: np.ndarray) -> np.ndarray:
        return (decision >= 0).astype(int)


class ClassificationTask(Task):
    """y holds classes."""

    name, example = "classification", "MvLapTSVM"
    metrics = ("accuracy", "balanced_accuracy")

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        labels = encode(y, self.unlabeled)
        count, rows = len(labels.classes), int(labels.known.sum())
        if labels.classes.dtype.kind in "iuf" and count > max(MANY_CLASSES, rows / FEW_ROWS_EACH):
            warn(
                f"y has {count} classes in {rows} labelled rows, so it looks like measurements. To "
                "predict numbers, use Regressor with a formulation such as EpsilonSVR()."
            )
        return labels

    def predictions(self, decision: np.ndarray) -> np.ndarray:
        return winners(decision)


TASKS: dict[TaskName, Task] = {
    task.name: task for task in (ClassificationTask(), RegressionTask(), NoveltyTask())
}


# Labels as users give them: any type, with a marker on the unlabelled rows.


@dataclass(frozen=True, eq=False)
class Labels:
    """Without classes, every labelled row has the code 0. Only a regression has `targets`."""

    classes: np.ndarray
    codes: np.ndarray  # positions in `classes`, and -1 for an unlabelled row
    targets: np.ndarray | None = None

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    @property
    def values(self) -> np.ndarray:
        """What predictions are compared with: the targets, or else the codes."""
        return self.codes if self.targets is None else self.targets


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
    """Classes, with an error for each y that could be read in two ways."""
    known, labels = split_labels(y, marker)
    if not known.any():
        raise ValueError(
            "y has no labelled rows: every entry is missing or the `unlabeled` marker."
        )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("Input y contains infinity. NaN marks an unlabelled row.")
    kind = type_of_target(labels, input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. y must hold one class for each row. For fractions and "
            "other measurements, use Regressor with a formulation such as EpsilonSVR()."
        )
    classes, positions = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    if isinstance(marker, float) and np.isnan(marker):
        _refuse_markers(classes.tolist())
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
    return Labels(np.zeros(0), np.where(known, 0, -1), targets)


def _refuse_markers(names: list[Any]) -> None:
    """Raise an error if one of these classes may be meant to mark the unlabelled rows."""
    for text in ("", "nan"):
        if text in names:
            raise ValueError(
                f"y holds the text {text!r}. Pass unlabeled={text!r} if it marks "
                "unlabelled rows, or unlabeled=None if it is a class."
            )
    if names == [-1, 0, 1]:
        raise ValueError(
            "y holds -1, 0 and 1. Which value means unlabelled? Pass unlabeled=0 if the "
            "classes are -1 and 1, unlabeled=-1 if they are 0 and 1, or unlabeled=None for "
            "three classes."
        )
    if len(names) > 2 and -1 in names:
        raise ValueError(
            f"y holds -1 beside the labels {[c for c in names if c != -1]}. Which value "
            "means unlabelled? Pass unlabeled=-1 if it is -1, or unlabeled=None if -1 is a class."
        )


def _check_weights(weights: np.ndarray, name: str) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative.")


# Subproblems from any number of classes, and their decisions put together.


def class_groups(n_classes: int, scheme: Scheme) -> list[ClassGroup]:
    """The groups of classes that are fitted together."""
    if scheme == "single":
        return [(0,)]
    if scheme == "joint":
        return [tuple(range(n_classes))]
    if scheme == "ovr" and n_classes > 2:
        return [(k, None) for k in range(n_classes)]
    return [(j, i) for i, j in combinations(range(n_classes), 2)]


@cache
def _pairs_of_classes(n_classes: int) -> list[sparse.csr_array]:
    """Matrices of classes by pairs, which mark the positive class of each, and the negative one."""
    classes = sparse.eye_array(n_classes, format="csr")
    return [classes[:, list(side)] for side in zip(*class_groups(n_classes, "ovo"))]


def class_scores(
    decisions: np.ndarray, votes: list[np.ndarray], n_classes: int, scheme: Scheme
) -> np.ndarray:
    """One value per row for up to two classes. Otherwise one per class: votes, then margins.

    `decisions` has one row per group, or for "joint" one per class. `votes` has such a matrix for
    each of the two sides, or is empty if the sign of the decision casts them.
    """
    if n_classes <= 2:
        return decisions[0]
    if scheme != "ovo":
        return decisions.T
    positive, negative = _pairs_of_classes(n_classes)
    first, second = votes or (decisions > 0, decisions <= 0)
    totals = positive @ first + negative @ second
    margins = positive @ decisions - negative @ decisions
    # A formulation's own votes need not be whole numbers, and a margin must not outweigh them.
    weight = 1 / 3 if np.all(totals == totals.round()) else 1e-9
    return (totals + weight * margins / (np.abs(margins) + 1)).T


def winners(scores: np.ndarray) -> np.ndarray:
    """A tie goes to the first class."""
    return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)


def recalls(truth: ArrayLike, predictions: ArrayLike, weights: np.ndarray | None) -> np.ndarray:
    """The recall of each class that occurs in `truth`."""
    codes = np.unique(truth, return_inverse=True)[1]
    right = np.asarray(truth) == np.asarray(predictions)
    weights = np.ones(len(codes)) if weights is None else np.asarray(weights)
    return np.bincount(codes, weights * right) / np.bincount(codes, weights)
