"""A named model, what it is tuned over, and the form in which it takes the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

from ..estimators.classifier import Classifier
from .tasks import Rows, join


@dataclass(frozen=True, eq=False)
class Method:
    """One row of a table.

    `grid` is None for the default: the paper's range for a Classifier, and no tuning for any
    other estimator. `view` restricts the method to one view. `adapt` changes the model in the
    light of the training rows, before it is tuned.
    """

    name: str
    model: Any
    grid: Any = None
    view: int | None = None
    adapt: Callable[[Any, Rows], Any] | None = None

    @property
    def takes_views(self) -> bool:
        model = self.model
        return (
            isinstance(model, Classifier) and model.formulation.multi_view and model.views is None
        )

    def features(self, rows: Rows) -> Any:
        if self.view is not None:
            return rows.views[self.view]
        return rows.views if self.takes_views and len(rows.views) > 1 else join(rows.views)

    def training_set(self, rows: Rows) -> tuple[Any, np.ndarray]:
        """X and y, with unlabelled rows marked as this model expects, or else left out."""
        if self._marks_with_minus_one:
            return self.features(rows), rows.codes
        if not isinstance(last_step(self.model), Classifier):
            rows = rows.take(np.flatnonzero(rows.labeled))
        return self.features(rows), rows.y

    def predict(self, fitted: Any, rows: Rows) -> np.ndarray:
        """The predicted classes, as positions in `rows.classes`."""
        predicted = fitted.predict(self.features(rows))
        if self._marks_with_minus_one:
            return predicted
        return np.argmax(np.asarray(predicted)[:, None] == rows.classes, axis=1)

    @property
    def _marks_with_minus_one(self) -> bool:
        semi_supervised = LabelPropagation | LabelSpreading | SelfTrainingClassifier
        return isinstance(last_step(self.model), semi_supervised)


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model
