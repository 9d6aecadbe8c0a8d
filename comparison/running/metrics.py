"""Scorers by name, applied to saved outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ...estimators.fitting.tasks import TASKS
from ...estimators.tuning.score_units import Unit, name_and_unit
from ...estimators.tuning.scoring import Scoring, direct_score, for_classes, scorer
from ...language.families import TaskName
from .outputs import Outputs, Replay

Metrics = Scoring | Iterable[Scoring] | Mapping[str, Scoring] | None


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
        scoring = TASKS[kind].metrics[0] if scoring is None else scoring
        try:
            scorer(scoring)
        except (ValueError, TypeError) as error:
            raise ValueError(f"metrics and scoring must name scorers. {error}") from None
        own_name, unit = name_and_unit(scoring, TASKS[kind])
        return cls(own_name if name is None else name, scoring, unit)

    @property
    def needs_model(self) -> bool:
        """A plain function of (model, X, y) may look at anything, so outputs cannot replace it."""
        return not hasattr(scorer(self.scoring), "_score_func")

    def __call__(self, outputs: Outputs) -> float:
        """The score. AttributeError means that the model lacks the kind of output it needs."""
        direct = direct_score(self.scoring, outputs.predicted, outputs.truth)
        if direct is not None:
            return direct
        score = scorer(for_classes(self.scoring, outputs.classes))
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
    by_name: dict[str, Metric] = {}
    for metric in metrics:
        if by_name.setdefault(metric.name, metric) != metric:
            raise ValueError(f"Two metrics are called {metric.name}. Pass a dict to name them.")
    return list(by_name.values())
