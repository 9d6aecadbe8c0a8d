"""Scores: scikit-learn's, a few more names, and the margin that breaks ties."""

from collections.abc import Callable
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from ...errors import require_choice, warn
from ..fitting.tasks import Task, recalls

# The name of a scorer, or a function of (estimator, X, y).
Scoring = str | Callable[..., float]
# One weight for each scored row, or None if all count equally.
Weights = np.ndarray | None
# These take the label 1 for the positive class, and refuse data that has no such label.
_NEED_A_POSITIVE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
# As in scikit-learn, the score is minus the error, so that a higher score is always better.
SHORT_NAMES = {"rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}


def gmean(truth: ArrayLike, predictions: ArrayLike, sample_weight: Weights = None) -> float:
    """The geometric mean of the classes' recalls."""
    found = recalls(truth, predictions, sample_weight)
    return float(np.prod(found) ** (1 / len(found)))


def scorer(scoring: Scoring, classes: ArrayLike = ()) -> Callable[..., float]:
    """A scikit-learn scorer, from its name, "gmean", or a callable (estimator, X, y).

    Of two `classes` without the label 1, the second is the positive one.
    """
    if callable(scoring):
        return get_scorer(scoring)
    names = [*get_scorer_names(), "gmean", *SHORT_NAMES]
    require_choice("scoring", scoring, names)
    if scoring == "gmean":
        return make_scorer(gmean)
    score = get_scorer(SHORT_NAMES.get(scoring, scoring))  # which is a copy
    labels = np.asarray(classes).tolist()
    if scoring in _NEED_A_POSITIVE_CLASS and len(labels) == 2 and 1 not in labels:
        score._kwargs["pos_label"] = labels[1]
    return score


def for_task(scoring: Scoring | None, task: Task) -> Scoring:
    """The task's default for None. The name of a score for another task is refused."""
    if scoring is None:
        return task.metrics[0]
    home = getattr(getattr(scorer(scoring), "_score_func", None), "__module__", "")
    if task.name == "regression" and isinstance(scoring, str) and "regression" not in home:
        raise ValueError(
            f"{scoring} is a score for classes. For a regression, use one such as "
            f"{', '.join(task.metrics)}."
        )
    if task.name == "novelty detection" and isinstance(scoring, str) and "regression" in home:
        raise ValueError(
            f"{scoring} is a score for a regression. For a detector, use one such as roc_auc, "
            "balanced_accuracy, f1."
        )
    return scoring


def score_weights(scoring: Scoring, sample_weight: Weights) -> Weights:
    """The rows' weights in the score. A scorer that takes none gets none, with a warning."""
    if sample_weight is None:
        return None
    score = scorer(scoring)
    if "sample_weight" not in signature(getattr(score, "_score_func", score)).parameters:
        warn(f"The scoring {scoring!r} takes no sample_weight, so held-out rows count equally.")
        return None
    return sample_weight


def direct_score(
    scoring: Scoring, predictions: np.ndarray, truth: np.ndarray, weights: Weights = None
) -> float | None:
    """The score from the predictions alone, or None if it needs a scorer.

    This takes a hundredth of the time of a scikit-learn scorer.
    """
    match scoring:
        case "accuracy":
            return np.average(truth == predictions, weights=weights)
        case "balanced_accuracy":
            return recalls(truth, predictions, weights).mean()
        case "gmean":
            return gmean(truth, predictions, weights)
        case "rmse":
            return -np.sqrt(np.average((truth - predictions) ** 2, weights=weights))
        case "mae":
            return -np.average(np.abs(truth - predictions), weights=weights)
    return None


def mean_margin(
    scoring: Scoring, decision: np.ndarray, truth: np.ndarray, weights: Weights = None
) -> float:
    """How far the true class leads on average, divided by the root mean square of the leads.

    For accuracy each row counts by its weight. For any other score the classes count equally.
    """
    decision = np.nan_to_num(decision)
    if decision.ndim == 1:
        leads = np.where(truth == 1, decision, -decision)
    else:
        own = truth[:, None] == np.arange(decision.shape[1])
        leads = decision[own] - np.where(own, -np.inf, decision).max(axis=1)
    weights = np.ones(len(truth)) if weights is None else weights
    if scoring != "accuracy":
        weights = weights / np.bincount(truth, weights)[truth]
    weights = weights / weights.sum()
    size = np.sqrt(weights @ leads**2)
    return float(weights @ leads / size) if size > 0 else 0.0
