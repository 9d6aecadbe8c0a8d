"""Scorers by name, with the geometric mean of the classes' recalls beside scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from ...naming import unknown

# These take the label 1 for the positive class, and refuse data that has no such label.
_NEED_A_POSITIVE_CLASS = {
    "f1": "predict",
    "precision": "predict",
    "recall": "predict",
    "jaccard": "predict",
    "average_precision": ("decision_function", "predict_proba"),
}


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


def for_classes(scoring: Any, classes: np.ndarray) -> Any:
    """The scorer or its name. Of two classes without the label 1, the second is positive."""
    labels = classes.tolist()
    named = isinstance(scoring, str) and scoring in _NEED_A_POSITIVE_CLASS
    if not named or len(labels) > 2 or 1 in labels:
        return scoring
    return make_scorer(
        getattr(metrics, f"{scoring}_score"),
        response_method=_NEED_A_POSITIVE_CLASS[scoring],
        pos_label=labels[1],
    )
