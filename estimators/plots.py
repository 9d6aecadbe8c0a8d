"""Pictures of a fitted model and of a search."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

from ..geometry.kernels import dense

_RESOLUTION = 200
_MOST_CELLS = 10
_NEAR = 0.2
# Labels and values come from the user, so a dollar sign in one is not markup.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_planes(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted Classifier on data of two columns, and return the axes.

    Shading gives the predicted class, and unlabelled rows are grey. With two classes, a twin
    model shows each class's plane f = 0 and the band |f| = 0.2 in that class's colour, and any
    other model its plane and its margins f = ±1. With several views, f is the mean of theirs.
    `model` may be a fitted Search.
    """
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    several = isinstance(X, list | tuple) and np.ndim(X[0]) == 2
    points = np.hstack([dense(view) for view in (X if several else [X])]).astype(float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"plot_planes draws two columns in all, but X has shape {points.shape}.")
    labels = np.asarray(y, dtype=object).ravel()
    if len(labels) != len(points):
        raise ValueError(f"X has {len(points)} rows, but y has {len(labels)} labels.")

    low, high = points.min(axis=0), points.max(axis=0)
    border = np.where(high > low, 0.12 * (high - low), 1)
    across, up = np.meshgrid(*np.linspace(low - border, high + border, _RESOLUTION).T)
    mesh: Any = np.column_stack([across.ravel(), up.ravel()])
    if several:
        mesh = np.hsplit(mesh, len(X)) if len(X) > 1 else [mesh]
    elif isinstance(X, pd.DataFrame):
        mesh = pd.DataFrame(mesh, columns=X.columns)

    ax = _axes(ax)
    classes = pd.Index(model.classes_, dtype=object)
    colors = [colormaps["tab10"](number % 10) for number in range(len(classes))]
    regions = classes.get_indexer(model.predict(mesh).astype(object)).reshape(across.shape)
    shading = ListedColormap([0.15 * np.array(color[:3]) + 0.85 for color in colors])
    ax.pcolormesh(across, up, regions, cmap=shading, vmin=-0.5, vmax=len(classes) - 0.5)
    ax.collections[-1].set_rasterized(True)

    legend: list[tuple[Any, str]] = []
    codes = classes.get_indexer(labels)
    if (codes < 0).any():
        dots = ax.scatter(points[codes < 0, 0], points[codes < 0, 1], s=9, color="0.55")
        legend.append((dots, "unlabelled"))
    for code, (name, color) in enumerate(zip(classes, colors)):
        own, marker = points[codes == code], "osD^v"[code % 5]
        dots = ax.scatter(own[:, 0], own[:, 1], s=45, color=color, marker=marker, ec="k", zorder=3)
        legend.append((dots, f"class {_name(name)}"))
    for values, levels, color, dashes, name in _curves(model, mesh, colors):
        levels = [level for level in levels if values.min() < level < values.max()]
        if levels:
            surface = values.reshape(across.shape)
            ax.contour(across, up, surface, levels, colors=[color], linestyles=dashes)
            legend.append((Line2D([], [], color=color, linestyle=dashes), name))

    box = ax.legend(*zip(*legend), fontsize="small")
    for text in box.get_texts():
        text.set(**_LITERAL)
    return ax


def plot_search(
    search: Any, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a fitted Search as a heat map over two parameters, and return the axes.

    A cell holds the best cross-validated score of the candidates in it, and is blank if none was
    tried or all failed. A star marks the chosen candidate. `x` and `y` default to the first
    parameters that vary; "C" is short for "formulation__C". Long ranges are drawn in bins.
    """
    check_is_fitted(search, "cv_results_")
    candidates = list(search.cv_results_["params"])
    names = sorted({name for candidate in candidates for name in candidate})
    asked = [None if name is None else _full_name(name, names) for name in (x, y)]
    varying = (
        name
        for name in names
        if name not in asked and len({repr(each.get(name)) for each in candidates}) > 1
    )
    x, y = (name or next(varying, None) for name in asked)
    (columns, x_ticks), (rows, y_ticks) = (_cells(candidates, name) for name in (x, y))
    best = np.full((len(y_ticks), len(x_ticks)), np.nan)
    np.fmax.at(best, (rows, columns), np.asarray(search.cv_results_["mean_test_score"], float))

    top = np.nanmax(best)
    span = max(top - np.nanmin(best), 0.01)
    ax = _axes(ax)
    image = ax.imshow(best, origin="lower", aspect="auto", vmin=top - span, vmax=top)
    ax.figure.colorbar(image, ax=ax, label="Best cross-validated score")
    chosen = [repr(candidate) for candidate in candidates].index(repr(search.best_params_))
    ax.plot(columns[chosen], rows[chosen], "*", color="white", mec="black", markersize=14)
    ax.set_xticks(range(len(x_ticks)), x_ticks, rotation=45, ha="right", **_LITERAL)
    ax.set_yticks(range(len(y_ticks)), y_ticks, **_LITERAL)
    ax.set_xlabel((x or "").removeprefix("formulation__"), **_LITERAL)
    ax.set_ylabel((y or "").removeprefix("formulation__"), **_LITERAL)
    return ax


def _curves(model: Any, mesh: Any, colors: list[Any]) -> list[tuple[Any, ...]]:
    """The values on the mesh, levels, colour, line style and name of each curve."""
    if len(model.classes_) > 2:
        return []
    if len(model.planes_) == 1:
        f = model.decision_function(mesh)
        return [(f, [0], "black", "solid", "plane"), (f, [-1, 1], "black", "dashed", "margins")]
    planes = model.plane_values(mesh).mean(axis=2).T[::-1]
    curves: list[tuple[Any, ...]] = []
    for f, color, label in zip(planes, colors, model.classes_):
        curves.append((f, [0], color, "solid", f"plane of class {_name(label)}"))
        # With a kernel, f may come close to 0 all over its class and never cross it.
        curves.append(
            (f, [-_NEAR, _NEAR], color, "dashed", f"|f| = {_NEAR} of class {_name(label)}")
        )
    return curves


def _cells(candidates: list[dict[str, Any]], name: str | None) -> tuple[list[int], list[str]]:
    """Each candidate's position along the axis of one parameter, and that axis's labels."""
    if name is None:
        return [0] * len(candidates), [""]
    values: list[Any] = [candidate.get(name) for candidate in candidates]
    distinct = list({repr(value): value for value in values}.values())
    n_cells = len(distinct)
    if all(_is_numeric(value) for value in distinct):
        distinct.sort(key=lambda value: np.ravel(value).tolist())
        n_cells = min(n_cells, _MOST_CELLS)
    bins = np.array_split(np.arange(len(distinct)), n_cells)
    cell = {repr(distinct[index]): number for number, part in enumerate(bins) for index in part}
    ends = [dict.fromkeys(_name(distinct[index]) for index in part[[0, -1]]) for part in bins]
    return [cell[repr(value)] for value in values], [" to ".join(pair) for pair in ends]


def _full_name(name: str, names: Sequence[str]) -> str:
    for full in (name, f"formulation__{name}"):
        if full in names:
            return full
    raise ValueError(f"The search did not set {name!r}. It set: {', '.join(names)}.")


def _is_numeric(value: Any) -> bool:
    parts = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(part, Real) for part in parts)


def _name(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_name, value))})"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.3g}"
    return str(value)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot chooses a backend, which a caller with axes of their own has done already.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
