"""The statistics of the runs: means, tests within a task, and tests across tasks.

Within a task, J overlapping splits give differences d of two methods' scores. They are tested by
the corrected resampled t-test of Nadeau and Bengio:

    t = mean(d) / sqrt((1/J + n_test/n_train) var(d))

Across tasks, each data set counts once, in the tests of Friedman, Nemenyi and Wilcoxon.
"""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import collected_warnings, require_choice
from ..estimators.tuning.metrics import Metric, Outputs
from .protocol import shown

# A larger test set is left out in this many blocks, which can only overstate a step.
_MOST_BLOCKS = 100
LEVEL = 0.05
# Means are rounded first, so that the order of a sum does not break a tie.
_DECIMALS = 9
# With more unequal tasks than this, Wilcoxon's p comes from the normal approximation.
_EXACT_UP_TO = 200
_FLOAT = re.compile(r"\d+(?:\.\d+)?e[-+]\d+|\d+\.\d+")  # as JSON writes one
# Relative differences within which two values are equal, or else the same point of a default grid.
_SAME = 1e-9, 0.2


# ---- Means, and the cautions that go with them ----


def by_setting(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, with each point of a learning curve named as a task of its own."""
    names = [", ".join(filter(None, pair)) for pair in zip(runs["task"], runs["setting"])]
    return runs.assign(task=names, setting="")


def aggregate(runs: pd.DataFrame, column: str, how: Any = "mean") -> pd.DataFrame:
    """Methods down and tasks across, in the order of the runs."""
    values = runs.groupby(["method", "task"])[column].agg(how).unstack()
    return values.loc[runs["method"].unique(), runs["task"].unique()]


def failures(runs: pd.DataFrame) -> pd.DataFrame:
    """The number of failed runs, with methods down and tasks across."""
    return aggregate(runs.assign(failed=runs["error"] != ""), "failed", "sum")


def mean_scores(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """NaN where a run failed, since a mean over fewer splits is not comparable."""
    return aggregate(runs, score).where(failures(runs) == 0)


def usual_params(runs: pd.DataFrame) -> pd.DataFrame:
    """The parameters that were chosen most often, as dicts. The earliest split breaks a tie."""
    return aggregate(runs, "params", _commonest).map(json.loads)


def _commonest(texts: pd.Series) -> str:
    """A default grid follows each split's data, so its values recur only roughly."""
    numbers = {text: np.array(_FLOAT.findall(text), dtype=float) for text in texts}

    def votes(text: str) -> list[int]:
        alike = [numbers[each] for each in texts if _FLOAT.split(each) == _FLOAT.split(text)]
        return [np.isclose(alike, numbers[text], rtol, 0).all(axis=1).sum() for rtol in _SAME]

    return max(texts, key=votes)


def names_in(runs: pd.DataFrame) -> str:
    return ", ".join(runs["method"].unique())


def troubles(runs: pd.DataFrame) -> list[str]:
    """A message for each method with a fit that is not certified, or with a run that failed."""
    messages = []
    for method, part in runs.groupby("method", sort=False):
        uncertified = part["certified"].eq(False).sum()
        errors = part.loc[part["error"] != "", "error"]
        if uncertified:
            messages.append(
                f"{uncertified} of {len(part)} fits of {method} are not certified, so their scores "
                "may not be those of the stated model. See the gap and warning columns of runs."
            )
        if len(errors):
            messages.append(
                f"{len(errors)} of {len(part)} runs of {method} failed, and it ranks last on those "
                f"tasks; see the error column of runs. The first said: {errors.iloc[0]}"
            )
    return messages


def cautions(runs: pd.DataFrame) -> list[str]:
    """What a reader must know before trusting the table."""
    notes = troubles(runs)
    for method, part in runs.groupby("method", sort=False):
        warned = part.loc[part["warning"] != "", "warning"]
        if len(warned):
            notes.append(f"{method}: {len(warned)} of {len(part)} runs warned: {warned.iloc[0]}")
    local = runs[runs["local"]]
    if len(local):
        notes.append(
            f"The gap is local for {names_in(local)}: it is that of the last convex problem, and "
            "a better optimum may exist."
        )
    untuned = runs[(runs["candidates"] == 0) & (runs["error"] == "")]
    if len(untuned):
        notes.append(
            "Fitted as given, for want of a grid, of candidates or of two labels per class: "
            f"{names_in(untuned)}."
        )
    return notes


# ---- Paired tests within a task ----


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
    return t, 2 * stats.t.sf(abs(t), repeats - 1)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding in the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def _method_pairs(methods: Collection[str], reference: str | None) -> list[tuple[str, str]]:
    """Every pair of methods, or `reference` against the rest."""
    if reference is None:
        return list(combinations(methods, 2))
    require_choice("method", reference, methods)
    return [(reference, other) for other in methods if other != reference]


def paired_tests(runs: pd.DataFrame, metric: Metric, reference: str | None = None) -> pd.DataFrame:
    """Corrected t-tests within each task, which is also the family of Holm's adjustment."""
    pairs = _method_pairs(runs["method"].unique(), reference)
    lines = []
    for task, part in runs.groupby("task", sort=False):
        scores = part.pivot(index="repeat", columns="method", values=metric.name)
        outputs = part.pivot(index="repeat", columns="method", values="outputs")
        sizes = (part["labeled"] + part["unlabeled"]).mean(), part["tested"].mean()
        for first, second in pairs:
            is_tie = np.isclose(scores[first], scores[second], rtol=1e-12, atol=0)
            differences = (scores[first] - scores[second]).mask(is_tie, 0).dropna()
            step = _step(differences, outputs[[first, second]], metric)
            t, p = corrected_t(differences.to_numpy(), *sizes, step)
            lines.append((task, first, second, differences.mean(), t, p))
    tests = pd.DataFrame(lines, columns=["task", "method", "other", "difference", "t", "p"])
    return tests.assign(p_holm=tests.groupby("task")["p"].transform(holm))


def _step(differences: pd.Series, outputs: pd.DataFrame, metric: Metric) -> float:
    """How far one test row moves the difference of two methods' scores.

    The smallest difference that was seen is an upper bound. If that bound would decide the
    variance, the step is measured on one split, as the range of the leave-one-out differences.
    """
    seen = differences[differences != 0].abs()
    bound = seen.min()
    if not differences.var() * len(differences) < bound**2 or metric.needs_model:
        return bound
    first, second = outputs.loc[seen.index[0]]
    left_out = _jackknife(metric, first) - _jackknife(metric, second)
    measured = np.fmin(left_out.max() - left_out.min(), bound)
    # The range is 0 if every row adds the same share of the difference.
    return max(measured, bound / len(first.truth))


@lru_cache  # a method is in several pairs
def _jackknife(metric: Metric, outputs: Outputs) -> pd.Series:
    """The score without each test row in turn."""
    rows = np.arange(len(outputs.truth))
    blocks = np.array_split(rows, min(len(rows), _MOST_BLOCKS))
    with collected_warnings():
        return pd.Series([shown(metric, outputs.take(np.delete(rows, block))) for block in blocks])


# ---- Tests across tasks ----
#
# `scores` has methods down and tasks across. NaN counts as the worst.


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


def merits(runs: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """The mean scores as the tests across tasks take them: the higher is always the better."""
    return metric.unit.merits(mean_scores(runs, metric.name))


def _task_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.round(_DECIMALS).rank(ascending=False, na_option="bottom")


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    return _task_ranks(scores).mean(axis=1).rename("mean rank")


def can_rank(scores: pd.DataFrame) -> bool:
    """Whether there are enough methods and tasks for the Friedman test."""
    return scores.shape[0] >= 3 and scores.shape[1] >= 2


def friedman(scores: pd.DataFrame) -> Friedman:
    k, n = scores.shape
    if not can_rank(scores):
        raise ValueError(
            f"The Friedman test needs 3 methods and 2 tasks, but there are {k} and {n}. For two "
            "methods see wilcoxon(), and for one task see tests."
        )
    ranks = _task_ranks(scores).to_numpy()
    statistic, p = (0.0, 1.0) if np.ptp(ranks) == 0 else stats.friedmanchisquare(*ranks)
    # The statistic reaches n (k - 1) when all tasks agree on the order, which shows no certainty.
    # Leave the residual of one swap of two neighbours on one task, as one test row may cause.
    residual = max(n * (k - 1) - statistic, 24 * (n - 1) / (n * k * (k + 1)))
    f = (n - 1) * statistic / residual
    q = stats.studentized_range.ppf(1 - LEVEL, k, np.inf) / np.sqrt(2)
    return Friedman(
        statistic=statistic,
        p=p,
        iman_davenport=f,
        iman_davenport_p=stats.f.sf(f, k - 1, (k - 1) * (n - 1)),
        critical_difference=q * np.sqrt(k * (k + 1) / (6 * n)),
        ranks=mean_ranks(scores),
        n_tasks=n,
    )


def too_few_tasks(n_methods: int, n_tasks: int) -> str:
    """A sentence on the tests that miss the 5% level even if all tasks agree, or else nothing."""
    # The exact p of Wilcoxon is at least 2 / 2^N, and Holm multiplies it by the number of pairs.
    reaches = {"Wilcoxon": (n_methods - 1) * 2 / 2**n_tasks < LEVEL}
    agreeing = pd.DataFrame([range(n_methods)] * n_tasks).T
    if can_rank(agreeing):
        test = friedman(agreeing)
        reaches["Friedman"] = test.p < LEVEL
        reaches["Iman-Davenport"] = test.iman_davenport_p < LEVEL
        reaches["Nemenyi"] = test.critical_difference <= n_methods - 1
    weak = ", ".join(name for name, can in reaches.items() if not can)
    return weak and f"These tests have too few tasks to reach 5%, whatever the scores: {weak}."


def wilcoxon(scores: pd.DataFrame, method: str | None = None) -> pd.DataFrame:
    """Signed-rank tests of every pair, or of `method` against the rest, where both have scores."""
    lines = []
    for first, second in _method_pairs(scores.index, method):
        differences = (scores.loc[first] - scores.loc[second]).dropna().round(_DECIMALS)
        lines.append((first, second, differences.mean(), *_signed_rank(differences.to_numpy())))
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
    require_choice("method", method, scores.index)
    ranks = _task_ranks(scores)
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
