"""The tables of a report, as cells of text."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import gmean

from ..documents import Table
from ..estimators.tuning.metrics import ACCURACY, Metric, Unit
from .statistics import (
    aggregate,
    can_rank,
    failures,
    friedman,
    mean_ranks,
    mean_scores,
    merits,
    p_text,
    usual_params,
    wilcoxon,
    win_tie_loss,
)

# More tasks than this do not fit across a page, so they go down it.
WIDEST = 5
# If more methods than this are compared, the report tests only the reference against the others.
ALL_PAIRS_UP_TO = 5
_ROUTES = (
    "Runs are grouped by the route that solved the final fit. Times on different routes compare "
    "the solvers as much as the models."
)


def score_table(
    runs: pd.DataFrame,
    metric: Metric = ACCURACY,
    condition: str = "",
    paper: pd.DataFrame | None = None,
) -> Table:
    """Mean ± standard deviation. The cells of `paper` stand to the right of their tasks."""
    means, unit = mean_scores(runs, metric.name), metric.unit
    deviations = aggregate(runs, metric.name, "std").where(means.notna())
    failed, n_tasks = failures(runs) > 0, len(means.columns)
    columns = []  # the cells of each, and which of them are best
    for task in means:
        text, best = _score_column(means[task], unit)
        text += _formatted(deviations[task], f" ± {{:.{unit.decimals(means[task])}f}}")
        columns.append((text.mask(failed[task], "failed"), best))
        if paper is not None and task in paper:
            columns.append((paper[task].reindex(means.index).rename(f"{task} (paper)"), False))
    if n_tasks > 1:
        columns.append(_score_column(mean_over_tasks(means, unit), unit))
        ranks = mean_ranks(unit.merits(means)).rename("Mean rank")
        columns.append((ranks.map("{:.2f}".format), ranks == ranks.min()))
    gaps = aggregate(runs, "gap", "max").max(axis=1)
    if gaps.notna().any():
        text = _formatted(gaps, "{:.0e}").rename("Worst gap")
        text[runs.groupby("method")["local"].any()] += " (local)"
        columns.append((text, False))
    texts, winners = zip(*columns)
    cells = pd.concat(texts, axis=1).fillna("")
    bold = np.column_stack(np.broadcast_arrays(*winners))
    bold &= len(cells) > 1  # a single method is not a winner
    counts = sorted(set(runs.groupby("task")["repeat"].nunique()))
    splits = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    over = "one split" if counts == [1] else f"mean ± standard deviation of {splits} splits"
    caption = f"Test {metric.label}{condition}, {over}."
    return _laid_out(f"{metric.name}{condition}", caption, cells, "Method", n_tasks, bold)


def _score_column(means: pd.Series, unit: Unit) -> tuple[pd.Series, pd.Series]:
    """The cells, and which are best as they are shown."""
    places = unit.decimals(means)
    shown = unit.value * means.round(places)
    return _formatted(means, f"{{:.{places}f}}"), shown == shown.max()


def mean_over_tasks(means: pd.DataFrame, unit: Unit) -> pd.Series:
    """Errors differ in their units, so their mean is geometric."""
    if unit is Unit.ERROR and not (means < 0).any(axis=None):
        return pd.Series(gmean(means, axis=1), means.index, name="Geometric mean")
    return means.mean(axis=1, skipna=False).rename("Mean")


def tests_table(tests: pd.DataFrame, metric: Metric, condition: str = "") -> Table:
    """The differences within each task, from the result of `paired_tests`."""
    unit = metric.unit

    def cell(difference: float, p: float) -> str:
        places = unit.decimals(pd.Series([10 * difference]))
        return "" if np.isnan(p) else f"{difference:+z.{places}f} ({p_text(p)})"

    pairs = tests["method"] + " minus " + tests["other"]
    texts = list(map(cell, tests["difference"], tests["p_holm"]))
    cells = aggregate(tests.assign(method=pairs, text=texts), "text", "first")
    measure = ", in points" if unit is Unit.PERCENT else unit.suffix
    caption = (
        f"Differences in {metric.title}{condition}{measure}. p is from the corrected resampled "
        "t-test, with Holm's adjustment over these pairs within each task."
    )
    return _laid_out(
        f"differences {metric.name}{condition}", caption, cells, "Pair", cells.shape[1]
    )


def ranking_table(runs: pd.DataFrame, metric: Metric, reference: str, condition: str) -> Table:
    """The tests across tasks, with `reference` against each other method."""
    means, unit = merits(runs, metric), metric.unit
    heading, overall = "Mean", means.mean(axis=1, skipna=False)
    if unit is Unit.ERROR:
        heading, overall = "Ratio to best", np.exp((means.max().mean() - overall) / 100)
    tests = wilcoxon(means, reference).set_index("other")
    counts = win_tie_loss(means, reference)
    columns = {
        heading: _formatted(overall, "{:.2f}" if unit is Unit.PERCENT else "{:.3f}"),
        "Mean rank": mean_ranks(means).map("{:.2f}".format),
        "Lead": _formatted(tests["difference"], "{:+z.2f}"),
        "Win-tie-loss": counts.astype(str).agg("-".join, axis=1),
        "Wilcoxon": tests["p_holm"].map(p_text),
    }
    cells = pd.DataFrame(columns).loc[means.index].fillna("")
    caption = (
        f"Test {metric.label}{condition} over {means.shape[1]} tasks. The last "
        f"three columns are for {reference} against each other method, with Holm's adjustment."
    )
    if unit is Unit.ERROR:
        caption += " The ratio is a geometric mean, and the lead is 100 times the mean log ratio."
    if can_rank(means):
        caption += f" {friedman(means)}"
    return _laid_out(f"ranks {metric.name}{condition}", caption, cells, "Method")


def params_table(runs: pd.DataFrame, condition: str = "") -> Table:
    chosen = usual_params(runs)
    lines = [(task, name, text) for task in chosen for name, text in chosen[task].items() if text]
    cells = pd.DataFrame(lines, columns=["Task", "Method", "Parameters"])
    caption = f"The parameters chosen most often{condition}, or else on the first split."
    return Table(caption, cells, keys=3, name=f"parameters{condition}")


def time_tables(runs: pd.DataFrame) -> list[Table]:
    """The times overall and, if there are several tasks, that of the final fit on each."""
    done = runs[runs["error"] == ""].replace({"solver": {"": "own solver"}})
    done["method"] += " (" + done["solver"] + ")"
    done = done.sort_values("solver", kind="stable")
    seconds = done.groupby("method", sort=False)[["tune_seconds", "fit_seconds"]].median()
    cells = _formatted(seconds, "{:.4f}").set_axis(["Tuning", "Final fit"], axis=1)
    caption = f"Median CPU seconds per run. {_ROUTES}"
    tables = [_laid_out("times", caption, cells, "Method (route)")]
    tasks = runs["task"].unique()
    if len(tasks) > 1:
        cells = _formatted(
            aggregate(done, "fit_seconds", "median").reindex(columns=tasks), "{:.4f}"
        )
        caption = f"Training time: median CPU seconds of the final fit. {_ROUTES}"
        tables.append(_laid_out("training times", caption, cells, "Method (route)", len(tasks)))
    return tables


def _laid_out(
    name: str,
    caption: str,
    cells: pd.DataFrame,
    corner: str,
    n_tasks: int = 1,
    bold: ArrayLike = (),
) -> Table:
    """The table with its index as the first column, and turned if the tasks are many."""
    if n_tasks > WIDEST:
        cells, bold, corner = cells.T, np.transpose(bold), "Task"
    marked = frozenset((row, column + 1) for row, column in np.argwhere(bold).tolist())
    cells = cells.reset_index(names=corner, allow_duplicates=True)
    return Table(caption, cells, bold=marked, name=name)


def _formatted(values: pd.Series | pd.DataFrame, form: str) -> Any:
    """Each number written by the template `form`. NaN is left blank."""
    return values.map(lambda value: "" if np.isnan(value) else form.format(value))
