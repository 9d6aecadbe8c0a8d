"""What depends on the meaning of y: how to read it, split it into problems, and score by it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...errors import unknown, warn
from ...language.base import Formulation
from ...language.families import TaskName, takes_all_classes, task_of
from .labels import Labels, encode, read_targets, row_weights, split_labels, without_classes
from .multiclass import winners
from .options import require_choice, require_flag

# Numbers with more distinct values than this, and few rows for each, are probably measurements.
MANY_CLASSES, FEW_ROWS_EACH = 20, 5


class Task:
    """The defaults suit a task without classes, which is one problem on all the labelled rows."""

    name: ClassVar[TaskName]
    # For messages: the name of its estimator, and of one of its formulations.
    estimator: ClassVar[str]
    example: ClassVar[str]
    # The scores that a comparison always reports. The first is the default for tuning.
    metrics: ClassVar[tuple[str, ...]]
    class_weight: str | dict | None = None
    distance: str = "raw"
    calibrate: bool = False

    def check(self, formulation: Formulation) -> None:
        needed = task_of(formulation)
        if needed != self.name:
            model = type(formulation).__name__
            raise ValueError(
                f"{model} is a model for {needed}, so it goes in {TASKS[needed].estimator}"
                f"({model}()), and not in {self.estimator}."
            )

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        raise NotImplementedError

    def weights(
        self, labels: Labels, sample_weight: ArrayLike | None, train: np.ndarray
    ) -> np.ndarray:
        """Each row's weight, for a fit on the labels of the rows that `train` marks."""
        seen = replace(labels, codes=np.where(train, labels.codes, -1))
        return row_weights(seen, self.class_weight, sample_weight)

    def scheme(self, formulation: Formulation) -> str:
        return "single"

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
    name, estimator, example = "regression", "Regressor", "TSVR"
    metrics = ("rmse", "mae", "r2")

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        return read_targets(y)


class NoveltyTask(Task):
    name, estimator, example = "novelty detection", "NoveltyDetector", "OneClassSVM"
    metrics = ("roc_auc",)

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        """Only the gaps in y matter: they mark rows that are not known to be normal."""
        known = np.ones(n_rows, dtype=bool) if y is None else split_labels(y, np.nan)[0]
        if not known.any():
            raise ValueError("y marks every row as unlabelled, so no row is known to be normal.")
        return without_classes(known)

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


@dataclass(eq=False)
class ClassificationTask(Task):
    """The parameters of `Classifier` that concern classes."""

    name, estimator, example = "classification", "Classifier", "MvLapTSVM"
    metrics = ("accuracy", "balanced_accuracy")
    unlabeled: Any = np.nan
    multiclass: str = "ovo"
    class_weight: str | dict | None = None
    distance: str = "raw"
    calibrate: bool = False

    def check(self, formulation: Formulation) -> None:
        super().check(formulation)
        require_choice("multiclass", self.multiclass, ("ovo", "ovr"))
        require_choice("distance", self.distance, ("raw", "perpendicular"))
        require_flag("calibrate", self.calibrate)
        if isinstance(self.class_weight, str) and self.class_weight != "balanced":
            raise unknown("class_weight", self.class_weight, ["balanced"])
        if not isinstance(self.class_weight, str | dict | None):
            raise ValueError(f"class_weight is 'balanced' or a dict, got {self.class_weight!r}.")
        if self.multiclass == "ovr" and formulation.defines("voting_rule"):
            raise ValueError(
                f"{type(formulation).__name__} has a vote between pairs of classes, so it needs "
                "multiclass='ovo'."
            )

    def encode(self, y: ArrayLike | None, n_rows: int) -> Labels:
        labels = encode(y, self.unlabeled)
        count, rows = len(labels.classes), int(labels.known.sum())
        if labels.classes.dtype.kind in "iuf" and count > max(MANY_CLASSES, rows / FEW_ROWS_EACH):
            warn(
                f"y has {count} classes in {rows} labelled rows, so it looks like measurements. To "
                "predict numbers, use Regressor with a formulation such as EpsilonSVR()."
            )
        return labels

    def scheme(self, formulation: Formulation) -> str:
        return "joint" if takes_all_classes(formulation) else self.multiclass

    def predictions(self, decision: np.ndarray) -> np.ndarray:
        return winners(decision)


TASKS: dict[TaskName, Task] = {
    task.name: task for task in (ClassificationTask(), RegressionTask(), NoveltyTask())
}
