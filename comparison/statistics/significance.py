"""Paired tests between methods whose training sets overlap from one repeat to the next."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from ...estimators.tuning.isolation import recorded_warnings
from ..running.metrics import Metric
from ..running.outputs import Outputs
from ..running.protocol import shown

# A larger test set is left out in this many blocks, which can only overstate a step.
_MOST_BLOCKS = 100


def corrected_t(
    differences: np.ndarray, n_train: float, n_test: float, step: float = 0.0
) -> tuple[float, float]:
    """The corrected resampled t of Nadeau and Bengio (2003), and its two-sided p-value.

    `differences` holds one difference of scores per repeat. Repeats share rows, so their mean is
    less certain than the usual 1/repeats of the variance says. One test row moves a difference by
    `step`, so the variance is at least that of one such step in one repeat.
    """
    repeats = len(differences)
    if repeats < 2:
        return np.nan, np.nan
    if not differences.any():
        return 0.0, 1.0
    variance = max(np.var(differences, ddof=1), step**2 / repeats)
    t = np.mean(differences) / np.sqrt((1 / repeats + n_test / n_train) * variance)
    return float(t), float(2 * stats.t.sf(abs(t), repeats - 1))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding in the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def method_pairs(methods: list[str], reference: str | None) -> list[tuple[str, str]]:
    """Every pair of methods, or `reference` against the rest."""
    if reference is None:
        return list(combinations(methods, 2))
    return [(reference, other) for other in methods if other != reference]


def paired_tests(runs: pd.DataFrame, metric: Metric, reference: str | None = None) -> pd.DataFrame:
    """Corrected t-tests within each task, which is also the family of Holm's adjustment."""
    pairs = method_pairs(list(runs["method"].unique()), reference)
    jackknife = None if metric.needs_model else cache(partial(_jackknife, metric))
    lines = []
    for task, part in runs.groupby("task", sort=False):
        scores = part.pivot(index="repeat", columns="method", values=metric.name)
        outputs = part.pivot(index="repeat", columns="method", values="outputs")
        sizes = (part["labeled"] + part["unlabeled"]).mean(), part["tested"].mean()
        tests = []
        for first, second in pairs:
            is_tie = np.isclose(scores[first], scores[second], rtol=1e-12, atol=0)
            differences = (scores[first] - scores[second]).mask(is_tie, 0).dropna()
            step = _step(differences, outputs[[first, second]], jackknife)
            tests.append((differences.mean(), *corrected_t(differences.to_numpy(), *sizes, step)))
        adjusted = holm([p for _, _, p in tests])
        lines += [(task, *pair, *test, p) for pair, test, p in zip(pairs, tests, adjusted)]
    columns = ["task", "method", "other", "difference", "t", "p", "p_holm"]
    return pd.DataFrame(lines, columns=columns)


def _step(
    differences: pd.Series, outputs: pd.DataFrame, jackknife: Callable[[Outputs], pd.Series] | None
) -> float:
    """How far one test row moves the difference of two methods' scores.

    The smallest difference that was seen is an upper bound. If that bound would decide the
    variance, the step is measured on one split, as the range of the leave-one-out differences.
    """
    seen = differences[differences != 0].abs()
    bound = seen.min()
    if jackknife is None or not differences.var() * len(differences) < bound**2:
        return bound
    first, second = outputs.loc[seen.index[0]]
    left_out = jackknife(first) - jackknife(second)
    measured = np.fmin(left_out.max() - left_out.min(), bound)
    # The range is 0 if every row adds the same share of the difference.
    return max(measured, bound / len(first.truth))


def _jackknife(metric: Metric, outputs: Outputs) -> pd.Series:
    """The score without each test row in turn."""
    rows = np.arange(len(outputs.truth))
    blocks = np.array_split(rows, min(len(rows), _MOST_BLOCKS))
    with recorded_warnings():
        return pd.Series([shown(metric, outputs.take(np.delete(rows, block))) for block in blocks])
