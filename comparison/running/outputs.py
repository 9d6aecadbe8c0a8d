"""What a fitted model said about some rows. Every named metric is computed from this alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

_SAVED = ("predicted", "decision", "probability")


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

    def take(self, rows: np.ndarray) -> "Outputs":
        arrays = {name: getattr(self, name) for name in ("truth", *_SAVED)}
        return replace(self, **{k: v[rows] for k, v in arrays.items() if v is not None})

    def to_json(self) -> dict[str, list[Any]]:
        arrays = {name: getattr(self, name) for name in _SAVED}
        return {name: values.tolist() for name, values in arrays.items() if values is not None}

    @classmethod
    def from_json(
        cls, saved: dict[str, list[Any]], classes: np.ndarray, truth: np.ndarray
    ) -> "Outputs":
        arrays = {name: np.array(values) for name, values in saved.items()}
        return cls(classes, truth, **arrays)


class Replay(ClassifierMixin, BaseEstimator):
    """Repeats saved outputs to a scikit-learn scorer, whatever X is."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs

    @property
    def classes_(self) -> np.ndarray:
        return self.outputs.classes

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
