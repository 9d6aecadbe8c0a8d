"""The cross-validated score against one or two parameters of a search."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..tuning.score_units import Unit, name_and_unit, title
from ..tuning.search import Search
from ..tuning.trials import final_step
from .axes import LITERAL, axes_or_new
from .ticks import axis_cells, full_name, is_numeric, short_name

_MOST_TICKS = 15
_STAR: dict[str, Any] = {"color": "white", "mec": "black", "markersize": 14}


def plot_search(
    search: BaseEstimator,
    x: str | None = None,
    y: str | None = None,
    ax: Axes | None = None,
    *,
    surface: bool = False,
) -> Axes:
    """Draw a fitted Search over one or two parameters, and return the axes.

    One parameter gives a curve, with the standard deviation over the folds as error bars. Two
    give a heat map, with long ranges in bins. A point or cell holds the best cross-validated score
    of its candidates, and is blank if none was tried or all failed. A star marks the best of all.
    The scores of a Search are in the unit of `compare`'s tables.

    Parameters
    ----------
    search : a fitted Search, or one of scikit-learn's searches.
    x, y : the parameters; "C" is short for "formulation__C". They default to the first that vary.
        With `x` alone, `y` is the next parameter that varies, if there is one.
    ax : Matplotlib axes to draw on. By default, those of a new figure.
    surface : draw two parameters as a surface. `ax` must then have `projection="3d"`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from twinview import SVM, Classifier, Search, plot_search
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> search = Search(Classifier(SVM()), {"formulation__C": [2**-6, 1, 2**6]}, cv=2)
    >>> ax = plot_search(search.fit(X, y), ax=Figure().subplots())
    >>> [tick.get_text() for tick in ax.get_xticklabels()]
    ['2⁻⁶', '2⁰', '2⁶']
    """
    check_is_fitted(search, "cv_results_")
    candidates = list(search.cv_results_["params"])
    names = sorted({name for candidate in candidates for name in candidate})
    asked = [None if name is None else full_name(name, names) for name in (x, y)]
    varying = (
        name
        for name in names
        if name not in asked and len({repr(each.get(name)) for each in candidates}) > 1
    )
    x, y = (name or next(varying, None) for name in asked)
    chosen = [repr(candidate) for candidate in candidates].index(repr(search.best_params_))
    name, unit = "score", Unit.PLAIN
    if isinstance(search, Search):
        name, unit = name_and_unit(search._scoring(), final_step(search.model)[0]._task())
    label = f"Cross-validated {title(name)}{unit.suffix}"
    if surface and (x is None or y is None):
        raise ValueError("A surface needs a search in which two parameters vary.")
    if x is None or y is None:
        return _draw_curve(search.cv_results_, x or y, chosen, label, unit, axes_or_new(ax))
    (columns, x_ticks), (rows, y_ticks) = (axis_cells(candidates, name) for name in (x, y))
    best = np.full((len(y_ticks), len(x_ticks)), np.nan)
    np.fmax.at(best, (rows, columns), np.asarray(search.cv_results_["mean_test_score"], float))
    best *= unit.value
    colours = "viridis_r" if unit is Unit.ERROR else "viridis"  # yellow is best

    if surface:
        names_and_ticks = [(x, x_ticks), (y, y_ticks)]
        star = columns[chosen], rows[chosen]
        return _draw_surface(best, names_and_ticks, star, label, colours, ax)

    top = np.nanmax(best)
    span = max(top - np.nanmin(best), unit.point(pd.DataFrame(best)))
    low = np.nanmin(best) if unit is Unit.ERROR else top - span
    ax = axes_or_new(ax)
    image = ax.imshow(best, colours, origin="lower", aspect="auto", vmin=low, vmax=low + span)
    ax.figure.colorbar(image, ax=ax).set_label(label, **LITERAL)
    ax.plot(columns[chosen], rows[chosen], "*", **_STAR)
    ax.set_xticks(range(len(x_ticks)), x_ticks, rotation=45, ha="right", **LITERAL)
    ax.set_yticks(range(len(y_ticks)), y_ticks, **LITERAL)
    ax.set_xlabel(short_name(x), **LITERAL)
    ax.set_ylabel(short_name(y), **LITERAL)
    return ax


def _draw_surface(
    best: np.ndarray,
    sides: list[tuple[str, list[str]]],
    star: tuple[int, int],
    label: str,
    colours: str,
    ax: Axes | None,
) -> Axes:
    """The cells of the heat map as heights. Triangles join the cells that were tried."""
    rows, columns = np.nonzero(np.isfinite(best))
    if np.linalg.matrix_rank(np.c_[rows - rows[0], columns - columns[0]]) < 2:
        raise ValueError("The candidates lie on one line, and span no surface. Try more of them.")
    ax = axes_or_new(ax, "3d")
    if not isinstance(ax, Axes3D):
        raise ValueError('A surface needs axes that were made with projection="3d".')
    ax.computed_zorder = False  # so that the surface does not hide the star
    scores = best[rows, columns]
    ax.plot_trisurf(columns, rows, scores, cmap=colours, edgecolor="0.3", linewidth=0.2)
    ax.plot(*star, best[star[::-1]], "*", zorder=4, **_STAR)
    for axis, (name, ticks) in zip((ax.xaxis, ax.yaxis), sides):
        step = -(-len(ticks) * max(map(len, ticks)) // 32)  # about 32 characters fit on a side
        axis.set_ticks(range(0, len(ticks), step), ticks[::step], fontsize="small", **LITERAL)
        axis.labelpad = 2 * max(map(len, ticks))
        axis.set_label_text(short_name(name), **LITERAL)
    ax.set_zlabel(label, labelpad=10, **LITERAL)
    # Look from the lowest corner, so that a peak does not hide the slope below it.
    across, up = (np.cov(side, scores)[0, 1] >= 0 for side in (columns, rows))
    ax.view_init(28, np.degrees(np.arctan2(-1 if up else 1, -1 if across else 1)) + 8)
    ax.set_box_aspect(None, zoom=0.88)
    return ax


def _draw_curve(
    results: dict[str, Any], name: str | None, chosen: int, label: str, unit: Unit, ax: Axes
) -> Axes:
    candidates = list(results["params"])
    cells, labels = axis_cells(candidates, name, most=len(candidates))
    trials = pd.DataFrame({key: results[f"{key}_test_score"] for key in ("mean", "std")})
    trials["cell"] = cells
    trials["value"] = pd.Series([each.get(name) for each in candidates], dtype=object)
    best = trials.sort_values("mean", ascending=False, kind="stable").drop_duplicates("cell")
    best = best.sort_values("cell")
    on_a_scale = all(
        isinstance(value, Real) and np.isfinite(float(value)) for value in best["value"]
    )
    places = best["value" if on_a_scale else "cell"].to_numpy(float)
    if on_a_scale and places.min() > 0 and _is_geometric(places):
        ax.set_xscale("log", base=2)
    joined = all(map(is_numeric, best["value"]))
    means, deviations = unit.value * best["mean"], abs(unit.value) * best["std"]
    ax.errorbar(places, means, deviations, fmt="o-" if joined else "o", capsize=3)
    star = places[cells[chosen]], unit.value * trials["mean"][chosen]
    ax.plot(*star, "*", zorder=3, **_STAR)
    step = -(-len(places) // _MOST_TICKS) if joined else 1
    ax.set_xticks(places[::step], labels[::step], **LITERAL)
    ax.minorticks_off()
    ax.set_xlabel(short_name(name or ""), **LITERAL)
    ax.set_ylabel(f"{label}\nmean ± standard deviation", **LITERAL)
    return ax


def _is_geometric(values: np.ndarray) -> bool:
    """Whether the values are more evenly spaced on a logarithmic axis than on a linear one."""
    if len(values) < 3:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean())
