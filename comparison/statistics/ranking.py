"""Tests across data sets. `scores` has methods down and tasks across; NaN counts as the worst."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ...naming import unknown
from .significance import holm, method_pairs

LEVEL = 0.05
# Means are rounded first, so that the order of a sum does not break a tie.
_DECIMALS = 9
# With more unequal tasks than this, Wilcoxon's p comes from the normal approximation.
_EXACT_UP_TO = 200


@dataclass(frozen=True, eq=False)
class Friedman:
    """The Friedman test of equal mean ranks, and what follows from it.

    Attributes
    ----------
    statistic, p : the chi-square, corrected for ties, and its p-value.
    iman_davenport, iman_davenport_p : the F form of the statistic, and its p-value.
    critical_difference : Nemenyi's. Mean ranks at least this far apart differ at the 5% level.
    ranks : each method's mean rank; 1 is best.
    n_tasks : the number of data sets.
    """

    statistic: float
    p: float
    iman_davenport: float
    iman_davenport_p: float
    critical_difference: float
    ranks: pd.Series
    n_tasks: int

    def __repr__(self) -> str:
        return (
            f"Friedman chi-square = {self.statistic:.2f} ({p_text(self.p)}); "
            f"Iman-Davenport F = {self.iman_davenport:.2f} ({p_text(self.iman_davenport_p)}); "
            f"Nemenyi's critical difference at 5% = {self.critical_difference:.2f}."
        )


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def task_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.round(_DECIMALS).rank(ascending=False, na_option="bottom")


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    return task_ranks(scores).mean(axis=1).rename("mean rank")


def can_rank(scores: pd.DataFrame) -> bool:
    return scores.shape[0] >= 3 and scores.shape[1] >= 2


def friedman(scores: pd.DataFrame) -> Friedman:
    k, n = scores.shape
    if not can_rank(scores):
        raise ValueError(
            f"The Friedman test needs 3 methods and 2 tasks, but there are {k} and {n}. For two "
            "methods see wilcoxon(), and for one task see tests."
        )
    ranks = task_ranks(scores).to_numpy()
    statistic, p = (0.0, 1.0) if np.ptp(ranks) == 0 else stats.friedmanchisquare(*ranks)
    # The statistic reaches n (k - 1) when all tasks agree on the order, which shows no certainty.
    # Leave the residual of one swap of two neighbours on one task, as one test row may cause.
    residual = max(n * (k - 1) - statistic, 24 * (n - 1) / (n * k * (k + 1)))
    f = (n - 1) * statistic / residual
    q = stats.studentized_range.ppf(1 - LEVEL, k, np.inf) / np.sqrt(2)
    return Friedman(
        statistic=float(statistic),
        p=float(p),
        iman_davenport=float(f),
        iman_davenport_p=float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))),
        critical_difference=float(q * np.sqrt(k * (k + 1) / (6 * n))),
        ranks=mean_ranks(scores),
        n_tasks=n,
    )


def wilcoxon(scores: pd.DataFrame, method: str | None = None) -> pd.DataFrame:
    """Signed-rank tests of every pair, or of `method` against the rest, where both have scores."""
    _check_method(method, scores)
    lines = []
    for first, second in method_pairs(list(scores.index), method):
        differences = (scores.loc[first] - scores.loc[second]).dropna().round(_DECIMALS)
        statistic, p = _signed_rank(differences.to_numpy())
        lines.append((first, second, differences.mean(), float(statistic), float(p)))
    tests = pd.DataFrame(lines, columns=["method", "other", "difference", "statistic", "p"])
    return tests.assign(p_holm=holm(tests["p"]))


def _signed_rank(differences: np.ndarray) -> tuple[float, float]:
    """The smaller sum of ranks, and its two-sided p. Differences of 0 are left out.

    SciPy has no exact p for more than 13 differences if some of them are equal or 0.
    """
    differences = differences[differences != 0]
    if len(differences) > _EXACT_UP_TO:
        return tuple(stats.wilcoxon(differences))
    # Tied ranks may end in a half, so twice each rank is a whole number.
    doubled = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)
    smaller = min(doubled[differences > 0].sum(), doubled[differences < 0].sum())
    # chances[s] is the probability of the sum s, if each rank is included with probability 1/2.
    chances = np.zeros(doubled.sum() + 1)
    chances[0] = 1
    for rank in doubled:
        chances = (chances + np.roll(chances, rank)) / 2
    return smaller / 2, min(1.0, 2 * chances[: smaller + 1].sum())


def win_tie_loss(scores: pd.DataFrame, method: str) -> pd.DataFrame:
    """On how many tasks `method` is above, level with and below each other method."""
    _check_method(method, scores)
    ranks = task_ranks(scores)
    lead = ranks.drop(index=method) - ranks.loc[method]
    outcomes = {"win": lead > 0, "tie": lead == 0, "loss": lead < 0}
    counts = {name: found.sum(axis=1) for name, found in outcomes.items()}
    return pd.DataFrame(counts).rename_axis("other")


def cliques(ranks: pd.Series, critical_difference: float) -> list[tuple[float, float]]:
    """The longest spans of mean ranks within which no two methods differ."""
    values = np.sort(ranks.to_numpy())
    ends = np.searchsorted(values, values + critical_difference) - 1
    return [
        (values[start], values[end])
        for start, end in enumerate(ends)
        if end > start and (start == 0 or end > ends[start - 1])
    ]


def _check_method(method: str | None, scores: pd.DataFrame) -> None:
    if method is not None and method not in scores.index:
        raise unknown("method", method, scores.index)
