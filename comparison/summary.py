"""From one line a run to means, ranks and paired tests, and from those to tables."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from .significance import corrected_t, holm
from .typeset import Table

# More tasks than this do not fit across a page, so they go down it.
_WIDEST = 5


def by_setting(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, with each point of a learning curve named as a task of its own."""
    names = [", ".join(filter(None, pair)) for pair in zip(runs["task"], runs["setting"])]
    return runs.assign(task=names).drop(columns="setting")


def aggregate(runs: pd.DataFrame, column: str, how: str = "mean") -> pd.DataFrame:
    """Methods down and tasks across, in the order of the runs."""
    values = runs.groupby(["method", "task"])[column].agg(how).unstack()
    return values.loc[runs["method"].unique(), runs["task"].unique()]


def mean_ranks(runs: pd.DataFrame, score: str) -> pd.Series:
    """1 is best. Means are rounded first, so that the order of a sum does not break a tie."""
    return aggregate(runs, score).round(9).rank(ascending=False).mean(axis=1).rename("mean rank")


def paired_tests(runs: pd.DataFrame, score: str, reference: str | None = None) -> pd.DataFrame:
    """Every pair of methods, or `reference` against the rest. Holm's family is one task."""
    methods = list(runs["method"].unique())
    if reference is None:
        pairs = list(combinations(methods, 2))
    else:
        pairs = [(reference, other) for other in methods if other != reference]
    lines = []
    for task, part in runs.groupby("task", sort=False):
        scores = part.pivot(index="repeat", columns="method", values=score)
        sizes = (part["labeled"] + part["unlabeled"]).mean(), part["tested"].mean()
        differences = [(scores[first] - scores[second]).to_numpy() for first, second in pairs]
        tests = [corrected_t(difference, *sizes) for difference in differences]
        adjusted = holm([p for _, p in tests])
        lines += [
            (task, *pair, difference.mean(), *test, p)
            for pair, difference, test, p in zip(pairs, differences, tests, adjusted)
        ]
    columns = ["task", "method", "other", "difference", "t", "p", "p_holm"]
    return pd.DataFrame(lines, columns=columns)


def score_cells(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    cells = aggregate(runs, score).map("{:.2f}".format)
    spread = aggregate(runs, score, "std").map(_or_blank(" ± {:.2f}".format))
    return cells + spread


def score_table(
    runs: pd.DataFrame, score: str, beside: Mapping[str, pd.DataFrame] | None = None
) -> Table:
    """Mean ± standard deviation. Each frame of `beside` adds a column to the right of a task's."""
    ours = score_cells(runs, score)
    columns = []
    for task in ours:
        columns.append(ours[task])
        for label, cells in (beside or {}).items():
            if task in cells:
                columns.append(cells[task].reindex(ours.index).rename(f"{task} ({label})"))
    if ours.shape[1] > 1:
        columns.append(mean_ranks(runs, score).map("{:.2f}".format).rename("Mean rank"))
    gaps = aggregate(runs, "gap", "max").max(axis=1)
    if gaps.notna().any():
        columns.append(gaps.map(_or_blank("{:.0e}".format)).rename("Worst gap"))
    repeats = runs["repeat"].nunique()
    over = f"mean ± standard deviation of {repeats} random splits" if repeats > 1 else "one split"
    caption = f"Test {score.replace('_', ' ')} (%), {over}."
    return _laid_out(caption, pd.concat(columns, axis=1).fillna(""), "Method", ours.shape[1])


def tests_table(tests: pd.DataFrame, score: str) -> Table:
    def cell(difference: float, p: float) -> str:
        evidence = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
        return f"{round(difference, 2) + 0.0:+.2f} ({evidence})"

    columns = {
        task: list(map(cell, part["difference"], part["p_holm"]))
        for task, part in tests.groupby("task", sort=False)
    }
    pairs = tests[["method", "other"]].drop_duplicates().to_numpy()
    caption = (
        f"Differences in {score.replace('_', ' ')}, in points. p is from the corrected resampled "
        "t-test, with Holm's adjustment within each task."
    )
    if len(columns) > _WIDEST and len(set(pairs[:, 0])) == 1:
        caption += f" Each column is {pairs[0, 0]} minus that method."
        index = list(pairs[:, 1])
    else:
        index = [f"{first} minus {second}" for first, second in pairs]
    return _laid_out(caption, pd.DataFrame(columns, index=index), "Pair", len(columns))


def cautions(runs: pd.DataFrame) -> list[str]:
    """What a reader must know before trusting the table."""
    notes = []
    for method, part in runs.groupby("method", sort=False):
        if failed := part["certified"].eq(False).sum():
            notes.append(f"{method}: {failed} of {len(part)} fits are NOT certified.")
        if len(warned := part.loc[part["warning"] != "", "warning"]):
            notes.append(f"{method}: {len(warned)} of {len(part)} runs warned: {warned.iloc[0]}")
    untuned = runs.loc[runs["candidates"] == 0, "method"].unique()
    if len(untuned):
        notes.append(
            "Fitted as given, for want of a grid, of candidates or of two labels a class: "
            f"{', '.join(untuned)}."
        )
    return notes


def _laid_out(caption: str, cells: pd.DataFrame, corner: str, n_tasks: int) -> Table:
    if n_tasks > _WIDEST:
        cells, corner = cells.T, "Task"
    body = np.column_stack([cells.index.to_numpy(dtype=object), cells.to_numpy(dtype=object)])
    return Table(caption, pd.DataFrame(body, columns=[corner, *cells.columns]))


def _or_blank(show: Callable[[float], str]) -> Callable[[float], str]:
    return lambda value: "" if np.isnan(value) else show(value)
