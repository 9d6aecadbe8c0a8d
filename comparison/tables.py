"""The tables of a report, as cells of text, and the names that they print."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import gmean

from ..derivation.printing.notation import CheckedSymbols
from ..documents import Table
from ..errors import require_choice
from ..estimators.export.plots import symbol_forms, value_text, value_texts
from ..estimators.tuning.metrics import ACCURACY, Metric, Unit
from .examples import Examples
from .protocol import CALIBRATED
from .statistics import (
    aggregate,
    can_rank,
    failures,
    friedman,
    mean_ranks,
    mean_scores,
    merits,
    p_text,
    paired_tests,
    too_few_tasks,
    usual_params,
    wilcoxon,
    win_tie_loss,
)

# More tasks than this do not fit across a page, so they go down it.
WIDEST = 5
# An ablation is named after its model and the weight that is 0, as in "TSVM without ridge".
WITHOUT = " without "
_ROUTES = (
    "Runs are grouped by the route that solved the final fit. Times on different routes compare "
    "the solvers as much as the models."
)


def printed_names(
    methods: Sequence[str], names: Mapping[str, str], symbols: CheckedSymbols
) -> tuple[dict[str, str], dict[str, str]]:
    """What is printed for each method, and the LaTeX of the symbols in that.

    An ablation of the first method says only what it leaves out.
    """
    for name in names:
        require_choice("method", name, methods)
    labels: dict[str, str] = {}
    formulas = {}
    for method in methods:
        label, weight = method, method.removeprefix(methods[0] + WITHOUT)
        if weight != method:
            symbol, formulas[symbol] = symbol_forms(f"formulation__{weight}", symbols)
            label = f"without {symbol}"
        label = str(names.get(method, label))
        if label in labels.values():
            raise ValueError(f"Two methods would be printed as {label!r}. Give one another name.")
        labels |= {method: label, method + CALIBRATED: label + CALIBRATED}
    return labels, formulas


def in_sections(make: Callable[..., Table], runs: pd.DataFrame, *arguments: object) -> Table:
    """One table with a section `make(part, *arguments)` for each setting, such as a noise level."""
    tables = {key: make(part, *arguments) for key, part in runs.groupby("setting", sort=False)}
    (setting, first), *others = tables.items()
    if not others:
        return replace(first, caption=f"{first.caption} With {setting}.") if setting else first
    bold = np.vstack([table.bold for table in tables.values()])
    cells = pd.concat({key: table.cells for key, table in tables.items()}, names=["Setting"])
    cells = cells.fillna("").reset_index(level=0, allow_duplicates=True)
    return replace(first, cells=cells, keys=2, bold=bold, across="")


def data_table(tasks: Mapping[str, Examples]) -> Table:
    """The size of each data set, and how its labels are distributed."""
    lines, caption = [], "The data sets."
    for examples in tasks.values():
        views = enumerate(examples.views)
        shapes = [getattr(view, "shape", []) for k, view in views if k not in examples.kernels]
        widths = [shape[1] for shape in shapes if len(shape) == 2]  # a list of texts has none
        line: dict[str, object] = {
            "Rows": len(examples),
            "Unlabelled": np.sum(~examples.known) or "",
            "Features": " + ".join(map(str, widths)),
            "Kernels": len(examples.kernels) or "",
        }
        if len(widths) > WIDEST:
            line["Features"] = f"{sum(widths)} in {len(widths)} views"
        values = examples.values[examples.known]
        if examples.kind == "regression":
            line["Target"] = f"{value_text(values.mean(), 4)} ± {value_text(values.std(), 4)}"
            caption = "The data sets, with the mean ± standard deviation of their targets."
        elif examples.kind == "novelty detection":
            line["Novel"], line["Normal"] = np.bincount(values)
        else:
            counts = np.bincount(values)
            line |= {"Classes": len(counts), "Imbalance": f"{counts.max() / counts.min():.2f}"}
            caption = "The data sets. Imbalance is the size of the largest class over the smallest."
        lines.append(line)
    cells = pd.DataFrame(lines, list(tasks), dtype=object).fillna("")
    return _laid_out("data", caption, cells.loc[:, (cells != "").any()], "Data set")


def score_table(
    runs: pd.DataFrame, metric: Metric = ACCURACY, paper: pd.DataFrame | None = None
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
    texts, winners = zip(*columns)
    cells = pd.concat(texts, axis=1).fillna("")
    bold = np.column_stack(np.broadcast_arrays(*winners))
    bold &= len(cells) > 1  # a single method is not a winner
    counts = sorted(set(runs.groupby("task")["repeat"].nunique()))
    splits = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    over = "one split" if counts == [1] else f"mean ± standard deviation of {splits} splits"
    return _laid_out(metric.name, f"Test {metric.label}, {over}.", cells, "Method", n_tasks, bold)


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


def gap_tables(runs: pd.DataFrame) -> list[Table]:
    """The worst duality gap of each method that has a certificate, if any has."""
    by_method = runs.dropna(subset="gap").groupby("method", sort=False)
    text = _formatted(by_method["gap"].max(), "{:.0e}")
    if text.empty:
        return []
    text[by_method["local"].any()] += " (local)"
    caption = "The largest relative duality gap among the final fits."
    return [_laid_out("gaps", caption, text.to_frame("Worst gap"), "Method")]


def tests_table(runs: pd.DataFrame, metric: Metric, reference: str | None) -> Table:
    """The differences within each task: of every pair, or of `reference` from the others."""
    tests, unit = paired_tests(runs, metric, reference), metric.unit

    def cell(difference: float, p: float) -> str:
        places = unit.decimals(pd.Series([10 * difference]))
        return "" if np.isnan(p) else f"{difference:+z.{places}f} ({p_text(p)})"

    pairs = tests["other"] if reference else tests["method"] + " minus " + tests["other"]
    texts = list(map(cell, tests["difference"], tests["p_holm"]))
    cells = aggregate(tests.assign(method=pairs, text=texts), "text", "first")
    measure = ", in points" if unit is Unit.PERCENT else unit.suffix
    measure += f": {reference} minus each other method" if reference else ""
    caption = (
        f"Differences in {metric.title}{measure}. p is from the corrected resampled t-test, with "
        "Holm's adjustment over these pairs within each task."
    )
    corner = "Method" if reference else "Pair"
    return _laid_out(f"differences {metric.name}", caption, cells, corner, cells.shape[1])


def ranking_table(runs: pd.DataFrame, metric: Metric, reference: str) -> Table:
    """The tests across tasks at each setting, with `reference` against each other method."""
    table = in_sections(_ranks, runs, metric, reference)
    sentences = [table.caption]
    for setting, part in runs.groupby("setting", sort=False):
        means = merits(part, metric)
        if can_rank(means):
            sentences.append(f"With {setting}: " * (table.keys > 1) + str(friedman(means)))
    return replace(table, caption=" ".join([*sentences, too_few_tasks(*means.shape)]))


def _ranks(runs: pd.DataFrame, metric: Metric, reference: str) -> Table:
    means = merits(runs, metric)
    tests = wilcoxon(means, reference).set_index("other")
    columns = {
        "Mean rank": mean_ranks(means).map("{:.2f}".format),
        "Lead": _formatted(tests["difference"], "{:+z.2f}"),
        "Win-tie-loss": win_tie_loss(means, reference).astype(str).agg("-".join, axis=1),
        "Wilcoxon": tests["p_holm"].map(p_text),
    }
    cells = pd.DataFrame(columns).loc[means.index].fillna("")
    lead = "100 times the mean log ratio" if metric.unit is Unit.ERROR else "the mean difference"
    caption = (
        f"Ranks by {metric.title} over {means.shape[1]} tasks. The last three columns are for "
        f"{reference} against each other method, with Holm's adjustment. The lead is {lead}."
    )
    return _laid_out(f"ranks {metric.name}", caption, cells, "Method")


def params_table(runs: pd.DataFrame, symbols: CheckedSymbols) -> Table:
    """A row for each parameter of each method."""
    chosen = usual_params(runs)
    labels, rows, formulas = [], [], dict[str, str]()
    for method, by_task in chosen.iterrows():
        for key in dict.fromkeys(key for params in by_task for key in params):
            symbol, formula = symbol_forms(key, symbols)
            formulas.setdefault(symbol, formula)  # the user's models come before the baselines
            labels.append(f"{method}: {symbol}")
            rows.append(value_texts([params.get(key, "") for params in by_task], 4))
    cells = pd.DataFrame(rows, labels, chosen.columns)
    caption = "The parameters chosen most often, exactly or else within 20%, or on the first split."
    table = _laid_out("parameters", caption, cells, "Parameter", cells.shape[1])
    return replace(table, formulas=formulas)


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
    n_tasks: int = 0,
    bold: ArrayLike = (),
) -> Table:
    """The table with its index as the first column. If its columns are tasks, it may be turned."""
    cells = cells.reset_index(names=corner, allow_duplicates=True)
    table = Table(caption, cells, bold=bold, across="Data set" if n_tasks else "", name=name)
    return table.turned() if n_tasks > WIDEST else table


def _formatted(values: pd.Series | pd.DataFrame, form: str) -> Any:
    """Each number written by the template `form`. NaN is left blank."""
    return values.map(lambda value: "" if np.isnan(value) else form.format(value))
