"""The tables of a report, as cells of text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..estimators.tuning.scoring import Unit
from .metrics import ACCURACY, Metric
from .statistics import (
    aggregate,
    can_rank,
    failures,
    friedman,
    local_methods,
    mean_ranks,
    mean_scores,
    merits,
    p_text,
    usual_params,
    wilcoxon,
    win_tie_loss,
)
from .typeset import Table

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
    beside: Mapping[str, pd.DataFrame] | None = None,
) -> Table:
    """Mean ± standard deviation. Each frame of `beside` adds a column to the right of a task's."""
    means, unit = mean_scores(runs, metric.name), metric.unit
    deviations = aggregate(runs, metric.name, "std").where(means.notna())
    places = {task: unit.decimals(means[task]) for task in means}

    def written(values: pd.DataFrame, before: str = "") -> pd.DataFrame:
        return values.apply(lambda task: _formatted(task, f"{before}{{:.{places[task.name]}f}}"))

    ours = written(means) + written(deviations, " ± ")
    ours = ours.mask(failures(runs) > 0, "failed")
    shown_merits = unit.merits(means.round(places))
    best = shown_merits == shown_merits.max()
    columns = []
    for task in ours:
        columns.append((ours[task], best[task]))
        for label, cells in (beside or {}).items():
            if task in cells:
                copied = cells[task].reindex(ours.index).rename(f"{task} ({label})")
                columns.append((copied, None))
    if ours.shape[1] > 1:
        columns.append(_mean_over_tasks(means, unit))
        ranks = mean_ranks(unit.merits(means)).rename("Mean rank")
        columns.append((ranks.map("{:.2f}".format), ranks == ranks.min()))
    gaps = aggregate(runs, "gap", "max").max(axis=1)
    if gaps.notna().any():
        shown = _formatted(gaps, "{:.0e}").rename("Worst gap")
        local = shown.index.isin(local_methods(runs))
        columns.append((shown.mask(local, shown + " (local)"), None))
    cells = pd.concat([text for text, _ in columns], axis=1).fillna("")
    bold = np.column_stack([[False] * len(cells) if b is None else b for _, b in columns])
    bold &= len(cells) > 1  # a single method is not a winner
    counts = sorted(set(runs.groupby("task")["repeat"].nunique()))
    splits = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    over = "one split" if counts == [1] else f"mean ± standard deviation of {splits} splits"
    caption = f"Test {metric.label}{condition}, {over}."
    return _laid_out(f"{metric.name}{condition}", caption, cells, "Method", ours.shape[1], bold)


def _mean_over_tasks(means: pd.DataFrame, unit: Unit) -> tuple[pd.Series, pd.Series]:
    """The cells, and which are best. Errors differ in their units, so their mean is geometric."""
    overall = means.mean(axis=1, skipna=False).rename("Mean")
    if unit is Unit.ERROR and not (means < 0).any(axis=None):
        roots = means ** (1 / means.shape[1])
        overall = roots.prod(axis=1, skipna=False).rename("Geometric mean")
    places = unit.decimals(overall)
    shown = overall.round(places)
    best = shown.min() if unit is Unit.ERROR else shown.max()
    return _formatted(overall, f"{{:.{places}f}}"), shown == best


def tests_table(tests: pd.DataFrame, metric: Metric, condition: str = "") -> Table:
    """The differences within each task, from the result of `paired_tests`."""
    unit = metric.unit

    def cell(difference: float, p: float) -> str:
        text = f"{difference:+.{unit.decimals(pd.Series([10 * difference]))}f}"
        text = _signed(difference) if unit is Unit.PERCENT else text
        return "" if np.isnan(p) else f"{text} ({p_text(p)})"

    columns = {
        task: list(map(cell, part["difference"], part["p_holm"]))
        for task, part in tests.groupby("task", sort=False)
    }
    pairs = tests[["method", "other"]].drop_duplicates().to_numpy()
    measure = ", in points" if unit is Unit.PERCENT else unit.suffix
    caption = (
        f"Differences in {metric.title}{condition}{measure}. p is from the corrected resampled "
        "t-test, with Holm's adjustment over these pairs within each task."
    )
    if len(columns) > WIDEST and len(set(pairs[:, 0])) == 1:
        caption += f" Each column is {pairs[0, 0]} minus that method."
        index = list(pairs[:, 1])
    else:
        index = [f"{first} minus {second}" for first, second in pairs]
    cells = pd.DataFrame(columns, index=index)
    return _laid_out(f"differences {metric.name}{condition}", caption, cells, "Pair", len(columns))


def ranking_table(runs: pd.DataFrame, metric: Metric, reference: str, condition: str) -> Table:
    """The tests across tasks, with `reference` against each other method."""
    means, unit = merits(runs, metric), metric.unit
    heading, overall = "Mean", means.mean(axis=1, skipna=False)
    if unit is Unit.ERROR:
        heading, overall = (
            "Ratio to best",
            np.exp((means.max() - means).mean(axis=1, skipna=False) / 100),
        )
    tests = wilcoxon(means, reference).set_index("other")
    counts = win_tie_loss(means, reference)
    columns = {
        heading: _formatted(overall, "{:.2f}" if unit is Unit.PERCENT else "{:.3f}"),
        "Mean rank": mean_ranks(means).map("{:.2f}".format),
        "Lead": tests["difference"].map(_signed, na_action="ignore"),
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
    return _laid_out(f"ranks {metric.name}{condition}", caption, cells, "Method", 1)


def params_table(runs: pd.DataFrame, condition: str = "") -> Table:
    chosen = usual_params(runs)
    lines = [(task, name, text) for task in chosen for name, text in chosen[task].items() if text]
    cells = pd.DataFrame(lines, columns=["Task", "Method", "Parameters"])
    caption = f"The parameters chosen most often{condition}, or else on the first split."
    return Table(caption, cells, keys=3, name=f"parameters{condition}")


def time_tables(runs: pd.DataFrame) -> list[Table]:
    """The times overall and, if there are several tasks, that of the final fit on each."""
    done = _by_route(runs)
    seconds = done.groupby("method", sort=False)[["tune_seconds", "fit_seconds"]].median()
    cells = _formatted(seconds, "{:.4f}").set_axis(["Tuning", "Final fit"], axis=1)
    caption = f"Median CPU seconds per run. {_ROUTES}"
    tables = [_laid_out("times", caption, cells, "Method (route)", 1)]
    tasks = [task for task in runs["task"].unique() if task in set(done["task"])]
    if len(tasks) > 1:
        cells = _formatted(aggregate(done, "fit_seconds", "median")[tasks], "{:.4f}")
        caption = f"Training time: median CPU seconds of the final fit. {_ROUTES}"
        tables.append(_laid_out("training times", caption, cells, "Method (route)", len(tasks)))
    return tables


def _by_route(runs: pd.DataFrame) -> pd.DataFrame:
    """The finished runs in the order of their routes, with the route in each method's name."""
    done = runs[runs["error"] == ""]
    done = done.assign(solver=done["solver"].replace("", "own solver"))
    done = done.assign(method=done["method"] + " (" + done["solver"] + ")")
    return done.sort_values("solver", kind="stable")


def _laid_out(
    name: str,
    caption: str,
    cells: pd.DataFrame,
    corner: str,
    n_tasks: int,
    bold: np.ndarray | None = None,
) -> Table:
    """The table with its index as the first column, and turned if the tasks are many."""
    bold = np.zeros(cells.shape, dtype=bool) if bold is None else bold
    if n_tasks > WIDEST:
        cells, bold, corner = cells.T, bold.T, "Task"
    body = np.column_stack([cells.index.to_numpy(dtype=object), cells.to_numpy(dtype=object)])
    marked = frozenset((row, column + 1) for row, column in np.argwhere(bold).tolist())
    return Table(
        caption, pd.DataFrame(body, columns=[corner, *cells.columns]), bold=marked, name=name
    )


def _signed(difference: float) -> str:
    return f"{round(difference, 2) + 0.0:+.2f}"


def _formatted(values: pd.Series | pd.DataFrame, form: str) -> Any:
    """Each number written by the template `form`. NaN is left blank."""
    return values.map(lambda value: "" if np.isnan(value) else form.format(value))
