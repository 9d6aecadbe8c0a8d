"""Scorers by name, with the geometric mean of the classes' recalls beside scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from ...naming import unknown


def recalls(truth: Any, predictions: Any) -> np.ndarray:
    """Of each class that occurs in `truth`."""
    truth, predictions = np.asarray(truth), np.asarray(predictions)
    return np.array([np.mean(predictions[truth == label] == label) for label in np.unique(truth)])


def gmean(truth: Any, predictions: Any) -> float:
    found = recalls(truth, predictions)
    return float(np.prod(found) ** (1 / len(found)))


# These need only the predictions, and take a hundredth of the time of a scikit-learn scorer.
DIRECT: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "accuracy": lambda truth, predictions: float(np.mean(truth == predictions)),
    "balanced_accuracy": lambda truth, predictions: float(recalls(truth, predictions).mean()),
    "gmean": gmean,
}


def scorer(scoring: Any) -> Callable[..., float]:
    """A scikit-learn scorer, from its name, "gmean", or a callable (estimator, X, y)."""
    if callable(scoring):
        return get_scorer(scoring)
    if scoring not in (names := [*get_scorer_names(), "gmean"]):
        raise unknown("scoring", scoring, names)
    return make_scorer(gmean) if scoring == "gmean" else get_scorer(scoring)
