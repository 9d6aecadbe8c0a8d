"""Figures of the runs, as wide as a column or the page of a paper. Each one's label is its caption.

None of them touches pyplot, so they need no display and leave no state.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ..documents import one_line
from ..estimators.export.plots import COLUMN_FIGURE, LITERAL
from ..estimators.tuning.metrics import ACCURACY, Metric, Unit
from .protocol import CALIBRATED
from .statistics import Friedman, aggregate, cliques, mean_scores
from .tables import WIDEST, mean_over_tasks

_COLUMN, _PAGE = COLUMN_FIGURE[0], 8.1  # inches
_INCHES_PER_LINE = 0.2
_INCHES_PER_LETTER = 0.075
_BAR_STEP = 0.45  # in lines


def dot_plot(runs: pd.DataFrame, metric: Metric = ACCURACY) -> Figure:
    """One panel per task: each repeat as a faint dot, under the mean and its standard deviation."""
    tasks, methods = runs.groupby("task", sort=False), runs["method"].unique()
    caption = f"Test {metric.label} on each split, with the mean ± standard deviation."
    figure, axes = panels(len(tasks), 0.7 + 0.25 * len(methods), caption, WIDEST, sharey=True)
    figure.supxlabel(_axis_label(metric), fontsize="medium", **LITERAL)
    for ax, (task, part) in zip(axes, tasks):
        for row, method in enumerate(methods):
            scores = part.loc[part["method"] == method, metric.name]
            offsets = np.linspace(-0.25, 0.25, len(scores) + 2)[1:-1]
            ax.plot(scores, row + offsets, ".", color=style(row)["color"], alpha=0.35)
            ax.errorbar(scores.mean(), row, xerr=scores.std(), **style(row))
        ax.set_yticks(range(len(methods)), map(one_line, methods), **LITERAL)
        ax.set_ylim(len(methods) - 0.5, -0.5)
        ax.set_title(fill(one_line(task), 16), fontsize="medium", **LITERAL)
    return figure


def learning_curves(runs: pd.DataFrame, metrics: Sequence[Metric], x: str, xlabel: str) -> Figure:
    """A panel for each task and score, with one line per method against the column `x`."""
    # Calibrated runs get panels of their own, in the same colours.
    marked = runs["method"].str.endswith(CALIBRATED)
    runs = runs.assign(
        task=runs["task"].mask(marked, runs["task"] + CALIBRATED),
        method=runs["method"].str.removesuffix(CALIBRATED),
    )
    views = list(product(runs["task"].unique(), metrics))
    methods = runs["method"].unique()
    figure, axes = panels(len(views), 2.8, "Learning curves: mean ± standard error.", 2)
    for ax, (task, metric) in zip(axes, views):
        points = runs[runs["task"] == task].groupby([x, "method"])[metric.name]
        ax.set(xscale="log", xlabel=xlabel, ylabel=_axis_label(metric))
        ax.set_title(one_line(task), **LITERAL)
        _curves(ax, points.mean().unstack()[methods], points.sem().unstack())
    _add_legend(figure, methods)
    return figure


def noise_curves(runs: pd.DataFrame, metric: Metric = ACCURACY) -> Figure:
    """One line per method: its mean over the tasks, against the noise.

    A bar is the standard deviation over the splits, averaged over the tasks.
    If both kinds of noise vary, each level of feature noise has a panel.
    """
    if runs["label_noise"].nunique() > 1:
        x, xlabel = "label_noise", "Flipped training labels (%)"
        parts = list(runs.groupby("feature_noise"))
    else:
        x, xlabel = "feature_noise", "Feature noise (% of std. dev.)"
        parts = [(0, runs)]
    methods, several = runs["method"].unique(), runs["task"].nunique() > 1
    # Each task's errors have their own unit, which a geometric mean does not depend on.
    geometric = metric.unit is Unit.ERROR and several
    over = "mean ± standard deviation over the splits"
    if several:
        mean, kind = ("geometric mean", "relative ") if geometric else ("mean", "")
        over = f"{mean} over the tasks ± average {kind}standard deviation over the splits"
    caption = f"Test {metric.label} against the noise in the training rows: {over}."
    figure, axes = panels(len(parts), 2.8 + 0.08 * len(methods), caption, sharey=True)
    for ax, (feature_noise, part) in zip(axes, parts):
        centres, spreads = pd.DataFrame(columns=methods), pd.DataFrame(columns=methods)
        for level, own in part.groupby(100 * part[x]):
            means = mean_scores(own, metric.name)
            deviations = aggregate(own, metric.name, "std").fillna(0)
            centres.loc[level] = mean_over_tasks(means, metric.unit)
            if geometric:  # it is the relative deviations that are averaged
                deviations = (deviations / means).mul(centres.loc[level], axis=0)
            spreads.loc[level] = deviations.mean(axis=1)
        _curves(ax, centres, spreads)
        ax.set_xlabel(xlabel)
        ax.set_ylabel(_axis_label(metric), **LITERAL)
        if feature_noise or len(parts) > 1:
            ax.set_title(f"{100 * feature_noise:g}% feature noise")
    _add_legend(figure, methods)
    return figure


def time_curves(seconds: pd.DataFrame) -> Figure:
    """One line per method, from a table with methods down and numbers of rows across."""
    figure, (ax,) = panels(
        1, 2.8 + 0.08 * len(seconds), "Median time of one fit on synthetic data."
    )
    ax.set(xscale="log", yscale="log", xlabel="Training rows", ylabel="Seconds for one fit")
    _curves(ax, seconds.T, {})
    _add_legend(figure, seconds.index)
    return figure


def _curves(ax: Axes, means: pd.DataFrame, errors: Mapping[str, pd.Series]) -> None:
    """One line per method, from tables with x down and methods across."""
    scale = ax.xaxis.get_transform()
    places = scale.transform(means.index.to_numpy(dtype=float))
    # Lines with error bars are nudged sideways, so that the bars do not hide each other.
    step = 0.06 * np.ptp(places) / means.shape[1] if len(errors) else 0
    for number, method in enumerate(means):
        x = scale.inverted().transform(places + step * (number - (means.shape[1] - 1) / 2))
        ax.errorbar(x, means[method], errors.get(method), elinewidth=0.8, **style(number))
    ax.set_xticks(means.index, map("{:g}".format, means.index))
    ax.set_xticks([], minor=True)


def score_map(runs: pd.DataFrame, metric: Metric = ACCURACY) -> Figure:
    """Tasks down and methods across. A cell is shaded by how far it is behind its task's best."""
    means, unit = mean_scores(runs, metric.name).T, metric.unit
    merits = unit.merits(means)
    behind = merits.rsub(merits.max(axis=1), axis=0).to_numpy()
    n_tasks, n_methods = means.shape
    size = 2.4 + 0.5 * n_methods, 1 + _INCHES_PER_LINE * n_tasks
    figure = Figure(
        size, layout="constrained", label=f"Mean test {metric.label}. The best is bold."
    )
    ax = figure.subplots()
    shades = ListedColormap(colormaps["Oranges"](np.linspace(0, 0.7, 64)))
    farthest = max(np.percentile(np.nan_to_num(behind), 95), 0.01 if unit is Unit.PLAIN else 1)
    image = ax.imshow(behind, cmap=shades, vmin=0, vmax=farthest, aspect="auto")
    label = "100 log(error / the task's lowest)" if unit is Unit.ERROR else "Behind the task's best"
    figure.colorbar(image, label=label, extend="max", aspect=40)
    for (row, column), mean in np.ndenumerate(means.to_numpy()):
        weight = "bold" if behind[row, column] < 1e-9 else "normal"
        places = max(unit.decimals(means.iloc[row]) - 1, 0)
        text = "" if np.isnan(mean) else f"{mean:.{places}f}"
        ax.text(column, row, text, ha="center", va="center", fontsize="small", fontweight=weight)
    ax.set_xticks(
        range(n_methods), map(one_line, means.columns), rotation=40, ha="right", **LITERAL
    )
    ax.set_yticks(range(n_tasks), map(one_line, means.index), **LITERAL)
    ax.set_title(_axis_label(metric), fontsize="medium", **LITERAL)
    return figure


def panels(
    count: int, height: float, caption: str, columns: int = 3, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with that many lightly gridded axes, in rows of `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    size = _PAGE if count > 1 else _COLUMN, height * rows + 0.3
    figure = Figure(size, layout="constrained", label=caption)
    figure.subplots(rows, columns, sharey=sharey)
    for ax in figure.axes[count:]:
        ax.remove()
    for ax in figure.axes:
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def style(number: int) -> dict[str, Any]:
    """Colour and marker both differ, so that a figure survives printing in grey."""
    color, marker = colormaps["tab10"](number % 10), "osD^vP*X<"[number % 9]
    return {"color": color, "marker": marker, "markersize": 5, "linewidth": 1.3}


def _axis_label(metric: Metric) -> str:
    return metric.label[:1].upper() + metric.label[1:]


def _add_legend(figure: Figure, methods: Iterable[str]) -> None:
    """Name the lines that `_curves` has drawn."""
    names = list(methods)
    lines: list[Any] = figure.axes[0].containers
    entry = 0.7 + _INCHES_PER_LETTER * max(map(len, names))  # with its line, in inches
    columns = int(np.clip(figure.get_figwidth() // entry, 1, min(4, len(names))))
    # Matplotlib fills a legend by columns, and people read it by rows.
    order = sorted(range(len(names)), key=lambda number: number % columns)
    # Matplotlib drops a label that starts with an underscore, so the names are set afterwards.
    legend = figure.legend(
        [lines[number] for number in order],
        ["."] * len(lines),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
    )
    for text, number in zip(legend.get_texts(), order):
        text.set(text=one_line(names[number]), **LITERAL)


# ---- The critical-difference diagram ----


def cd_diagram(tests: Mapping[str, Friedman], metric: Metric = ACCURACY) -> Figure:
    """One panel per test, under its name."""
    heights = [_depth(test) + 3 + bool(name) for name, test in tests.items()]
    letters = max(len(one_line(name)) for test in tests.values() for name in test.ranks.index)
    width = max(_COLUMN, 1.5 + 2 * _INCHES_PER_LETTER * (letters + 7))
    size = width, _INCHES_PER_LINE * sum(heights)
    caption = (
        f"Mean rank by {metric.title} over the tasks. A bar joins methods that do not differ at 5% "
        "by Nemenyi's test."
    )
    figure = Figure(size, layout="constrained", label=caption)
    axes = figure.subplots(len(tests), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (heading, test) in zip(axes, tests.items()):
        _draw(ax, test)
        ax.set_title(heading, fontsize="medium")
    return figure


def _depth(test: Friedman) -> float:
    """The lines below the axis: the bars, and then half of the names."""
    return _BAR_STEP * len(cliques(test.ranks, test.critical_difference)) + len(test.ranks) / 2 + 1


def _draw(ax: Axes, test: Friedman) -> None:
    """The axis of mean ranks, the bars, and a line from each rank to its method's name."""
    ranks, difference = test.ranks.sort_values(kind="stable"), test.critical_difference
    k, spans = len(ranks), cliques(ranks, difference)
    margin = 0.03 * k
    ax.set(xticks=range(1, k + 1, 1 + k // 10), yticks=[])
    ax.xaxis.tick_top()
    ax.spines["top"].set(position=("data", 0), bounds=(1, k))
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.plot([1, 1 + difference], [-1.7, -1.7], marker="|", color="black", linewidth=0.8)
    ax.text(1 + difference / 2, -1.85, f"CD = {difference:.2f}", ha="center", va="bottom")

    for number, span in enumerate(spans, 1):
        level = [_BAR_STEP * number] * 2
        ax.plot(span, level, color="black", linewidth=3, solid_capstyle="round", gid="clique")
    for number, (name, rank) in enumerate(ranks.items()):
        on_left = number < (k + 1) // 2
        line = _BAR_STEP * len(spans) + 1 + (number if on_left else k - 1 - number)
        edge = 1 - margin if on_left else k + margin
        ax.plot([rank, rank, edge], [0, line, line], color="0.35", linewidth=0.8)
        label = f"{one_line(name)} ({rank:.2f}) " if on_left else f" ({rank:.2f}) {one_line(name)}"
        ax.text(edge, line, label, ha="right" if on_left else "left", va="center", **LITERAL)
    ax.set(xlim=(1 - margin, max(k, 1 + difference) + margin), ylim=(_depth(test), -2.9))
