"""What a fitted model said about the test rows, and the metrics that are computed from it.

Outputs are saved with each run, so another metric needs no new fit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ...language.formulation import TaskName
from ..fitting.inputs import take_rows
from ..fitting.tasks import TASKS
from .scoring import Scoring, direct_score, for_task, scorer

_TITLES = {
    "roc_auc": "AUC",
    "f1": "F1",
    "gmean": "G-mean",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
Metrics = Scoring | Iterable[Scoring] | Mapping[str, Scoring] | None


@dataclass(frozen=True, eq=False)
class Outputs:
    """`truth` and `predicted` are positions in `classes`, or else the numbers of a regression.

    `decision` and `probability` are None for a model that does not give them.
    """

    classes: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    decision: np.ndarray | None = None
    probability: np.ndarray | None = None

    def labels(self, values: np.ndarray) -> np.ndarray:
        """`truth` or `predicted`, as the user's y has them."""
        return self.classes[values] if self.classes.size else values

    @property
    def confidence(self) -> np.ndarray | None:
        """The decision values, or else the probabilities in the same form."""
        if self.decision is not None or self.probability is None:
            return self.decision
        if len(self.classes) == 2:
            return self.probability[:, 1] - self.probability[:, 0]
        return self.probability

    @property
    def by_row(self) -> dict[str, np.ndarray]:
        """The fields that have one entry per row."""
        return {k: v for k, v in vars(self).items() if k != "classes" and v is not None}

    def take(self, rows: np.ndarray) -> "Outputs":
        return Outputs(self.classes, **take_rows(self.by_row, rows))


class Replay(ClassifierMixin, BaseEstimator):
    """Repeats saved outputs to a scikit-learn scorer, whatever X is."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.classes_ = outputs.classes

    def predict(self, X: None) -> np.ndarray:
        return self.outputs.labels(self.outputs.predicted)

    @available_if(lambda self: self.outputs.decision is not None)
    def decision_function(self, X: None) -> np.ndarray | None:
        return self.outputs.decision

    @available_if(lambda self: self.outputs.probability is not None)
    def predict_proba(self, X: None) -> np.ndarray | None:
        return self.outputs.probability

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.outputs.classes.size else "regressor"
        return tags


# ---- Metrics: scores with a name and a unit ----


class Unit(Enum):
    """The value is the factor from a scikit-learn scorer's result to the number that is shown."""

    PERCENT = 100
    PLAIN = 1
    ERROR = -1

    @property
    def suffix(self) -> str:
        return {Unit.PERCENT: " (%)", Unit.PLAIN: "", Unit.ERROR: " (lower is better)"}[self]

    def merits(self, means: pd.DataFrame) -> pd.DataFrame:
        """Numbers of which the higher is better, and whose differences compare across tasks.

        Each task's errors have their own unit, so they become -100 log(error). A difference of 1
        is then an error that is about 1% lower.
        """
        if self is not Unit.ERROR:
            return means
        if (means < 0).any(axis=None):  # a user's own loss may be negative
            return -means
        return -100 * means.clip(lower=np.finfo(float).tiny).map(np.log)

    def decimals(self, means: pd.Series) -> int:
        """The decimal places for one task. Its lowest error gets four digits."""
        if self is not Unit.ERROR:
            return 2 if self is Unit.PERCENT else 3
        lowest = means[means != 0].abs().min()
        return int(np.clip(3 - np.floor(np.log10(lowest)), 0, 15)) if np.isfinite(lowest) else 3


@dataclass(frozen=True)
class Metric:
    """A column's name, a scorer or the name of one, and how the column shows its result."""

    name: str
    scoring: Scoring
    unit: Unit = Unit.PERCENT

    @classmethod
    def of(
        cls, scoring: Scoring | None, name: str | None = None, kind: TaskName = "classification"
    ) -> "Metric":
        """Without `scoring`, the default score of that kind of task."""
        scoring = for_task(scoring, TASKS[kind])
        score = scorer(scoring)
        unit = Unit.PLAIN if kind == "regression" else Unit.PERCENT
        if getattr(score, "_sign", 1) < 0:
            unit = Unit.ERROR
        if name is None:
            function = getattr(score, "_score_func", scoring)
            name = scoring if isinstance(scoring, str) else getattr(function, "__name__", "score")
            name = name.removeprefix("neg_") if unit is Unit.ERROR else name
        return cls("score" if name == "<lambda>" else name, scoring, unit)

    @property
    def title(self) -> str:
        """The name as it is written in a sentence."""
        return _TITLES.get(self.name, self.name.replace("_", " "))

    @property
    def label(self) -> str:
        """The title, with the unit."""
        return self.title + self.unit.suffix

    @property
    def needs_model(self) -> bool:
        """A plain function of (model, X, y) may look at anything, so outputs cannot replace it."""
        return not hasattr(scorer(self.scoring), "_score_func")

    def __call__(self, outputs: Outputs) -> float:
        """The score. AttributeError means that the model lacks the kind of output it needs."""
        direct = direct_score(self.scoring, outputs.predicted, outputs.truth)
        if direct is not None:
            return direct
        score = scorer(self.scoring, outputs.classes)
        return float(score(Replay(outputs), None, outputs.labels(outputs.truth)))

    def check(self, classes: np.ndarray) -> None:
        """Raise now if the metric is not defined for these classes, and not after the runs."""
        if self.needs_model or not classes.size:
            return
        codes, certain = np.arange(len(classes)), np.eye(len(classes))
        decision = certain if len(classes) > 2 else codes - 0.5
        try:
            self(Outputs(classes, codes, codes, decision, certain))
        except ValueError as error:
            raise ValueError(
                f"{self.name} does not apply to these {len(classes)} classes: {error}"
            ) from None


ACCURACY = Metric("accuracy", "accuracy")


def usual_metrics(kind: TaskName) -> list[Metric]:
    """The columns that every table of runs has."""
    return read_metrics(TASKS[kind].metrics, kind)


def read_metrics(metrics: Metrics, kind: TaskName = "classification") -> list[Metric]:
    """From one scorer, a list of them, or a dict from column names to scorers."""
    if metrics is None:
        return []
    if isinstance(metrics, Mapping):
        return [Metric.of(scoring, str(name), kind) for name, scoring in metrics.items()]
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    return [Metric.of(scoring, kind=kind) for scoring in metrics]


def distinct(metrics: list[Metric]) -> list[Metric]:
    """Without repeats. Two different metrics may not share a name."""
    by_name: dict[str, Metric] = {}
    for metric in metrics:
        if by_name.setdefault(metric.name, metric) != metric:
            raise ValueError(f"Two metrics are called {metric.name}. Pass a dict to name them.")
    return list(by_name.values())
