"""Two-class subproblems from any number of classes, and their decisions put together."""

from itertools import combinations

import numpy as np

from ...geometry.views import Geometry
from ...language.subproblems import Task

Pair = tuple[int, int | None]  # the positive class, and the negative one or None for the rest


def pairs(n_classes: int, scheme: str) -> list[Pair]:
    if scheme == "ovr" and n_classes > 2:
        return [(k, None) for k in range(n_classes)]
    return [(j, i) for i, j in combinations(range(n_classes), 2)]


def make_task(geometry: Geometry, codes: np.ndarray, weights: np.ndarray, pair: Pair) -> Task:
    """Rows of other classes, and rows of zero weight, stay in the geometry without a label."""
    positive, negative = pair
    against = (codes >= 0) & (codes != positive) if negative is None else codes == negative
    sign = ((codes == positive).astype(int) - against) * (weights > 0)
    return Task(geometry, sign, weights, codes < 0)


def binary_decisions(values: np.ndarray, norms: np.ndarray, rule: str) -> np.ndarray:
    """From outputs (rows, planes, views) to a value a subproblem, above 0 for its positive side.

    `rule` is "mean" or "sum" for single planes, and "raw" or "perpendicular" for twin planes.
    """
    if rule in ("mean", "sum"):
        return values.mean(axis=2) if rule == "mean" else values.sum(axis=2)
    distances = np.abs(values) / (np.maximum(norms, 1e-150) if rule == "perpendicular" else 1)
    mean = distances.mean(axis=2)
    return mean[:, 1::2] - mean[:, 0::2]


def class_scores(decisions: np.ndarray, n_classes: int, scheme: str) -> np.ndarray:
    """One value a row for two classes. Otherwise one a class: votes, with ties broken by margin."""
    if n_classes == 2:
        return decisions[:, 0]
    if scheme == "ovr":
        return decisions
    votes, margins = np.zeros((2, len(decisions), n_classes))
    for (positive, negative), decision in zip(pairs(n_classes, scheme), decisions.T):
        votes[:, positive] += decision > 0
        votes[:, negative] += decision <= 0
        margins[:, positive] += decision
        margins[:, negative] -= decision
    return votes + margins / (3 * (np.abs(margins) + 1))


def winners(scores: np.ndarray) -> np.ndarray:
    return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
