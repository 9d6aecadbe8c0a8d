"""Pictures of a fitted model with its rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor
from sklearn.utils.validation import check_is_fitted

from ...geometry.kernels import dense
from ..fitting.inputs import is_list_of_views
from ..fitting.labels import read_targets, split_labels
from ..fitting.tasks import NoveltyTask
from .axes import LITERAL, axes_or_new
from .ticks import value_text

Legend = list[tuple[Any, str]]

_RESOLUTION = 200
_NEAR = 0.2


def plot_planes(model: BaseEstimator, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a fitted model with its rows, and return the axes. Unlabelled rows are grey.

    A Classifier needs two columns, and shading gives the predicted class. With two classes, a twin
    model shows each class's plane f = 0 and the band |f| = 0.2 in that class's colour, and any
    other model its plane and its margins f = ±1. With several views, f is the mean of theirs.

    A Regressor needs one column. It shows its prediction, with the two bounds of a twin model, or
    else the tube of a parameter or a variable called `epsilon`.

    A NoveltyDetector needs two columns. It shows its boundary, and marks the rows outside it.
    If y has normal and novel rows, as for `Search`, the novel ones have a ring around them.

    Parameters
    ----------
    model : a fitted estimator or Search.
    X, y : the rows to draw, as in `fit`.
    ax : Matplotlib axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from twinview import TSVM, Classifier, plot_planes
    >>> X, y = [[0, 0], [1, 0], [0, 2], [1, 2]], ["low", "low", "high", "high"]
    >>> ax = plot_planes(Classifier(TSVM()).fit(X, y), X, y, Figure().subplots())
    >>> ax.get_legend().get_texts()[0].get_text()
    'class high'
    """
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    several = is_list_of_views(X)
    points = np.hstack([dense(view) for view in (X if several else [X])]).astype(float)
    width, wanted = (1, "one column") if is_regressor(model) else (2, "two columns")
    if points.ndim != 2 or points.shape[1] != width:
        raise ValueError(
            f"plot_planes draws {wanted} in all for a {type(model).__name__}, but X has shape "
            f"{points.shape}."
        )
    if y is None and not is_outlier_detector(model):
        raise ValueError(f"plot_planes needs y to draw the rows of a {type(model).__name__}.")
    count = np.asarray(y, dtype=object).size
    if y is not None and count != len(points):
        raise ValueError(f"X has {len(points)} rows, but y has {count} labels.")

    low, high = points.min(axis=0), points.max(axis=0)
    border = np.where(high > low, 0.12 * (high - low), 1)
    grid = np.meshgrid(*np.linspace(low - border, high + border, _RESOLUTION).T)
    mesh: Any = np.column_stack([each.ravel() for each in grid])
    if several:
        mesh = np.hsplit(mesh, len(X))
    elif isinstance(X, pd.DataFrame):
        mesh = pd.DataFrame(mesh, columns=X.columns)

    ax = axes_or_new(ax)
    if is_regressor(model):
        legend = _draw_fit(ax, model, mesh, grid[0], points[:, 0], y)
    elif is_outlier_detector(model):
        legend = _draw_boundary(
            ax, model.decision_function(mesh), grid, points, model.predict(X), y
        )
    else:
        legend = _draw_classes(ax, model, mesh, grid, points, y)
    box = ax.legend(*zip(*legend), fontsize="small")
    for text in box.get_texts():
        text.set(**LITERAL)
    return ax


def _draw_fit(
    ax: Axes, model: BaseEstimator, mesh: Any, grid: np.ndarray, x: np.ndarray, y: Any
) -> Legend:
    labels, prediction = read_targets(y), model.predict(mesh)
    assert labels.targets is not None
    dots = ax.scatter(x[labels.known], labels.targets[labels.known], s=18, color="C0", zorder=3)
    legend: Legend = [(dots, "targets")]
    if not labels.known.all():
        hidden, edge = x[~labels.known], ax.get_xaxis_transform()
        (ticks,) = ax.plot(hidden, np.full(len(hidden), 0.02), "|", color="0.55", transform=edge)
        legend.append((ticks, "unlabelled"))
    legend.append((ax.plot(grid, prediction, color="black", zorder=4)[0], "prediction"))
    epsilon = model.planes_[0].state.get("epsilon", getattr(model.formulation, "epsilon", 0))
    if len(model.planes_) == 2:
        bounds = model.plane_values(mesh).mean(axis=2).T
        for f, color, name in zip(bounds, ("C1", "C2"), ("lower bound", "upper bound")):
            legend.append((ax.plot(grid, f, "--", color=color)[0], name))
    elif np.size(epsilon) == 1 and np.min(epsilon) > 0:
        half = np.asarray(epsilon).item()
        tube = ax.fill_between(grid, prediction - half, prediction + half, color="C1", alpha=0.25)
        legend.append((tube, f"tube, ε = {half:.3g}"))
    return legend


def _draw_boundary(
    ax: Axes,
    values: np.ndarray,
    grid: Sequence[np.ndarray],
    points: np.ndarray,
    predicted: np.ndarray,
    y: Any,
) -> Legend:
    known = np.ones(len(points), dtype=bool) if y is None else split_labels(y, np.nan)[0]
    legend: Legend = []
    for rows, color, marker, name in (
        (~known, "0.55", ".", "unlabelled"),
        (known & (predicted > 0), "C0", "o", "inside"),
        (known & (predicted < 0), "C3", "x", "outside"),
    ):
        if rows.any():
            across, up = points[rows].T
            dots = ax.scatter(across, up, s=25, color=color, marker=marker, zorder=3)
            legend.append((dots, name))
    with suppress(ValueError):  # y need not say which rows are novel
        across, up = points[NoveltyTask().truth(y).codes == 0].T
        rings = ax.scatter(across, up, s=110, facecolors="none", edgecolors="black", zorder=3)
        legend.append((rings, "labelled novel"))
    surface = values.reshape(grid[0].shape)
    if values.max() > 0:
        ax.contourf(*grid, surface, [0, values.max()], colors=["C0"], alpha=0.15)
    if values.min() < 0 < values.max():
        ax.contour(*grid, surface, [0], colors=["black"])
        legend.append((Line2D([], [], color="black"), "boundary"))
    return legend


def _draw_classes(
    ax: Axes,
    model: BaseEstimator,
    mesh: Any,
    grid: Sequence[np.ndarray],
    points: np.ndarray,
    y: Any,
) -> Legend:
    across, up = grid
    classes = pd.Index(model.classes_, dtype=object)
    colors = [colormaps["tab10"](number % 10) for number in range(len(classes))]
    regions = classes.get_indexer(model.predict(mesh).astype(object)).reshape(across.shape)
    shading = ListedColormap([0.15 * np.array(color[:3]) + 0.85 for color in colors])
    ax.pcolormesh(across, up, regions, cmap=shading, vmin=-0.5, vmax=len(classes) - 0.5)
    ax.collections[-1].set_rasterized(True)

    legend: Legend = []
    codes = classes.get_indexer(np.asarray(y, dtype=object).ravel())
    if (codes < 0).any():
        dots = ax.scatter(points[codes < 0, 0], points[codes < 0, 1], s=9, color="0.55")
        legend.append((dots, "unlabelled"))
    for code, (name, color) in enumerate(zip(classes, colors)):
        own, marker = points[codes == code], "osD^v"[code % 5]
        dots = ax.scatter(own[:, 0], own[:, 1], s=45, color=color, marker=marker, ec="k", zorder=3)
        legend.append((dots, f"class {value_text(name)}"))
    for values, levels, color, dashes, name in _curves(model, mesh, colors):
        levels = [level for level in levels if values.min() < level < values.max()]
        if levels:
            surface = values.reshape(across.shape)
            ax.contour(across, up, surface, levels, colors=[color], linestyles=dashes)
            legend.append((Line2D([], [], color=color, linestyle=dashes), name))
    return legend


def _curves(model: BaseEstimator, mesh: Any, colors: list[Any]) -> list[tuple[Any, ...]]:
    """The values on the mesh, levels, colour, line style and name of each curve."""
    if len(model.classes_) > 2:
        return []
    if len(model.planes_) == 1:
        f = model.decision_function(mesh)
        return [(f, [0], "black", "solid", "plane"), (f, [-1, 1], "black", "dashed", "margins")]
    planes = model.plane_values(mesh).mean(axis=2).T[::-1]
    curves: list[tuple[Any, ...]] = []
    for f, color, label in zip(planes, colors, model.classes_):
        curves.append((f, [0], color, "solid", f"plane of class {value_text(label)}"))
        # With a kernel, f may come close to 0 all over its class and never cross it.
        curves.append(
            (f, [-_NEAR, _NEAR], color, "dashed", f"|f| = {_NEAR} of class {value_text(label)}")
        )
    return curves
