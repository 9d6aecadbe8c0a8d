"""Pictures of a fitted model with its rows, of its convergence, and of a search."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from numbers import Integral, Real
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, NoNorm
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor
from sklearn.utils.validation import check_is_fitted

from ...derivation.printing.notation import (
    LETTERS,
    NAME,
    SUBSCRIPTS,
    CheckedSymbols,
    Notation,
    Symbols,
    checked,
    spelled,
)
from ...errors import collected_warnings
from ...geometry.kernels import dense
from ...language.formulation import build_primal
from ..estimator import Estimator
from ..fitting.inputs import RowData, is_list_of_views
from ..fitting.tasks import NoveltyTask, read_targets, split_labels
from ..tuning.candidates import Params
from ..tuning.metrics import Metric, Unit
from ..tuning.search import last_step, transformed
from ..tuning.workers import isolated
from ..verification import partitions

# Names and labels come from the user, so a dollar sign or an underscore in one is not markup.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

# In inches. In a column of a two-column paper, its text has 8 points.
COLUMN_FIGURE = 4.0, 3.5

_RESOLUTION = 200
_NEAR = 0.2

_MOST_ITERATIONS = 100
# A relative difference that no solver's error explains.
_ANOTHER_PROBLEM = 1e-3

_MOST_TICKS = 8
_LETTERS_ACROSS = 26  # of ticks that fit beside each other on an axis
_STAR: dict[str, Any] = {"color": "white", "mec": "black", "markersize": 14, "zorder": 4}

_MOST_CELLS = 10
_SUPERSCRIPTS = str.maketrans("-0123456789.", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹·")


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

    ax = _axes_or_new(ax, size=None)
    if is_regressor(model):
        _draw_fit(ax, model, mesh, grid[0], points[:, 0], y)
    elif is_outlier_detector(model):
        _draw_boundary(ax, model.decision_function(mesh), grid, points, model.predict(X), y)
    else:
        _draw_classes(ax, model, mesh, grid, points, y)
    for text in ax.legend(fontsize="small").get_texts():
        text.set(**LITERAL)
    return ax


def _draw_fit(
    ax: Axes, model: BaseEstimator, mesh: Any, grid: np.ndarray, x: np.ndarray, y: Any
) -> None:
    """A regressor's targets and prediction, with its two bounds or its tube."""
    labels, prediction = read_targets(y), model.predict(mesh)
    known = labels.known
    ax.scatter(x[known], labels.values[known], s=18, color="C0", zorder=3, label="targets")
    if not known.all():
        hidden, edge = x[~known], ax.get_xaxis_transform()
        heights = np.full(len(hidden), 0.02)
        ax.plot(hidden, heights, "|", color="0.55", transform=edge, label="unlabelled")
    ax.plot(grid, prediction, color="black", zorder=4, label="prediction")
    epsilon = model.planes_[0].state.get("epsilon", getattr(model.formulation, "epsilon", 0))
    if len(model.planes_) == 2:
        lower, upper = model.plane_values(mesh).mean(axis=2).T
        ax.plot(grid, lower, "C1--", label="lower bound")
        ax.plot(grid, upper, "C2--", label="upper bound")
    elif np.size(epsilon) == 1 and np.min(epsilon) > 0:
        half = np.asarray(epsilon).item()
        tube = prediction - half, prediction + half
        ax.fill_between(grid, *tube, color="C1", alpha=0.25, label=f"tube, ε = {half:.3g}")


def _draw_boundary(
    ax: Axes,
    values: np.ndarray,
    grid: Sequence[np.ndarray],
    points: np.ndarray,
    predicted: np.ndarray,
    y: Any,
) -> None:
    """A novelty detector's rows, and the region that it takes as normal."""
    known = np.ones(len(points), dtype=bool) if y is None else split_labels(y, np.nan)[0]
    for rows, color, marker, name in (
        (~known, "0.55", ".", "unlabelled"),
        (known & (predicted > 0), "C0", "o", "inside"),
        (known & (predicted < 0), "C3", "x", "outside"),
    ):
        if rows.any():
            _draw_rows(ax, points[rows], name, s=25, color=color, marker=marker)
    with suppress(ValueError):  # y need not say which rows are novel
        novel = points[NoveltyTask().truth(y).codes == 0]
        _draw_rows(ax, novel, "labelled novel", s=110, facecolors="none", ec="k")
    ax.contourf(*grid, values.reshape(grid[0].shape), [0, np.inf], colors="C0", alpha=0.15)
    _draw_levels(ax, grid, values, 0, "black", "boundary")


def _draw_classes(
    ax: Axes,
    model: BaseEstimator,
    mesh: Any,
    grid: Sequence[np.ndarray],
    points: np.ndarray,
    y: Any,
) -> None:
    """A classifier's regions and rows, and its planes if there are two classes."""
    classes = pd.Index(model.classes_, dtype=object)
    names = [f"class {value_text(each)}" for each in classes]
    colors = [f"C{number}" for number in range(len(classes))]
    regions = classes.get_indexer(model.predict(mesh).astype(object)).reshape(grid[0].shape)
    shading = ListedColormap(colors)
    ax.pcolormesh(*grid, regions, cmap=shading, norm=NoNorm(), alpha=0.15, rasterized=True)

    codes = classes.get_indexer(np.asarray(y, dtype=object).ravel())
    if (codes < 0).any():
        _draw_rows(ax, points[codes < 0], "unlabelled", s=9, color="0.55")
    for code, (name, color) in enumerate(zip(names, colors)):
        marker = "osD^v"[code % 5]
        _draw_rows(ax, points[codes == code], name, s=45, color=color, marker=marker, ec="k")

    if len(classes) > 2:
        return
    if len(model.planes_) == 1:
        f = model.decision_function(mesh)
        _draw_levels(ax, grid, f, 0, "black", "plane")
        _draw_levels(ax, grid, f, 1, "black", "margins")
        return
    for f, color, name in zip(model.plane_values(mesh).mean(axis=2).T[::-1], colors, names):
        _draw_levels(ax, grid, f, 0, color, f"plane of {name}")
        # With a kernel, f may come close to 0 all over its class and never cross it.
        _draw_levels(ax, grid, f, _NEAR, color, f"|f| = {_NEAR} of {name}")


def _draw_rows(ax: Axes, rows: np.ndarray, name: str, **style: Any) -> None:
    ax.scatter(rows[:, 0], rows[:, 1], label=name, zorder=3, **style)


def _draw_levels(
    ax: Axes, grid: Sequence[np.ndarray], f: np.ndarray, height: float, color: Any, name: str
) -> None:
    """The curves |f| = height that cross the picture: solid for 0, and otherwise dashed."""
    levels = [level for level in sorted({height, -height}) if f.min() < level < f.max()]
    dashes = "dashed" if height else "solid"
    if levels:
        ax.contour(*grid, f.reshape(grid[0].shape), levels, colors=[color], linestyles=dashes)
        ax.plot([], [], color=color, linestyle=dashes, label=name)  # a legend shows no contours


# The objective against the round or the iteration.


def plot_history(
    model: BaseEstimator,
    X: Any = None,
    y: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    row_data: RowData | None = None,
) -> Axes:
    """Draw a fitted model's objective against the round or iteration, and return the axes.

    A fit in rounds, such as a non-convex one, keeps its history, and so does `solver="pcg"`.
    Other fits keep none. For them, pass the training rows: the plot then follows Clarabel's
    interior-point method on the same primal, which takes far longer than the fit.
    The objectives of several problems, such as a twin model's two, are added up.

    Parameters
    ----------
    model : a fitted estimator, pipeline or Search.
    X, y, row_data : as in its `fit`. They are used only if the fit kept no history.
    ax : Matplotlib axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from twinview import TSVM, Classifier, plot_history
    >>> X, y = [[0, 0], [1, 0], [0, 2], [1, 2]], [0, 0, 1, 1]
    >>> plot_history(Classifier(TSVM()).fit(X, y), X, y, Figure().subplots()).get_xlabel()
    "Iteration of Clarabel's interior-point method"
    """
    whole = getattr(model, "best_estimator_", model)
    check_is_fitted(whole)
    fitted, _ = last_step(whole)
    if not isinstance(fitted, Estimator):
        raise ValueError(f"plot_history needs one of twinview's estimators, and got {fitted!r}.")
    certificate = fitted.certificate_
    # The planes of a joint problem share one certificate and one history.
    kept = list({id(plane.certificate): plane.history for plane in fitted.planes_}.values())
    if certificate.history:
        values, step = np.array(certificate.history), "Round"
    elif all(kept):
        values, step = _total(kept), "Iteration"
    elif X is None:
        raise ValueError(
            "This fit is convex and kept no history. Call plot_history(model, X, y) with its "
            "training rows, to follow an interior-point method on the same problem."
        )
    else:
        values = _solved_again(fitted, transformed(whole, X), y, row_data)
        step = "Iteration of Clarabel's interior-point method"

    ax = _axes_or_new(ax)
    ax.plot(np.arange(1, len(values) + 1), values, "o-", markersize=4, label="objective")
    if not certificate.local and np.isfinite(certificate.dual):
        ax.axhline(certificate.dual, color="0.4", linestyle="--", label="lower bound from the dual")
        ax.legend()
    if 0 < 100 * np.nanmin(values) < np.nanmax(values):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel=step, ylabel="Objective")
    return ax


def _solved_again(
    model: Estimator, X: Any, y: ArrayLike | None, row_data: RowData | None
) -> np.ndarray:
    formulation, optimum = model.formulation, model.certificate_.primal
    values = _total(
        [
            _iterates(build_primal(formulation.bound_to(subproblem, index), subproblem))
            for _, partition in partitions(model._plan(X, y, row_data))
            for index, subproblem in enumerate(formulation.subproblems(partition))
        ]
    )
    if not np.isclose(values[-1], optimum, rtol=_ANOTHER_PROBLEM, atol=1e-6):
        raise ValueError(
            f"Clarabel ends at {values[-1]:.6g} on these rows, but the fit at {optimum:.6g}. "
            "plot_history needs the rows of the fit, and a fit without sample weights."
        )
    return values


def _iterates(problem: cp.Problem) -> list[float]:
    """cvxpy shows only a solver's last point, so each solve stops one iteration later."""
    values = []
    for limit in range(1, _MOST_ITERATIONS + 1):
        try:
            with isolated(), collected_warnings(), np.errstate(all="ignore"):
                problem.solve(solver=cp.CLARABEL, max_iter=limit, warm_start=False)
        except (cp.SolverError, cp.DCPError) as error:
            raise ValueError(f"Clarabel cannot solve this primal as written: {error}") from error
        values.append(float(problem.value) if np.isfinite(problem.value) else np.nan)
        if problem.status == cp.OPTIMAL or problem.solver_stats.num_iters < limit:
            break
    return values


def _total(histories: Sequence[Sequence[float]]) -> np.ndarray:
    """A problem that ended early keeps its last value."""
    longest = max(map(len, histories))
    return np.sum([np.pad(each, (0, longest - len(each)), "edge") for each in histories], axis=0)


# The cross-validated score against one or two parameters of a search.


def plot_search(
    search: BaseEstimator,
    x: str | None = None,
    y: str | None = None,
    ax: Axes | None = None,
    *,
    surface: bool = False,
    symbols: Symbols | None = None,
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
    symbols : names for the axes, as in `dualize`: {"ridge": "c_3"}.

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
    candidates = search.cv_results_["params"]
    names = sorted({name for candidate in candidates for name in candidate})
    asked = [None if name is None else _full_name(name, names) for name in (x, y)]
    varying = (
        name
        for name in names
        if name not in asked and len({repr(each.get(name)) for each in candidates}) > 1
    )
    x, y = (name or next(varying, "") for name in asked)
    metric = getattr(search, "_metric", Metric("score", "", Unit.PLAIN))
    label, unit = f"Cross-validated {metric.label}", metric.unit
    if surface and not (x and y):
        raise ValueError("A surface needs a search in which two parameters vary.")
    ax = _axes_or_new(ax, "3d" if surface else None)
    for axis, name in zip([ax.xaxis, ax.yaxis], filter(None, [x, y])):
        text, formula = symbol_forms(name, checked(symbols))
        axis.set_label_text(formula or text, parse_math=bool(formula), usetex=False)
    if not (x and y):
        return _draw_curve(ax, search, x or y, label, unit)

    most = len(candidates) if surface else _MOST_CELLS
    (columns, x_ticks), (rows, y_ticks) = (_axis_cells(candidates, name, most) for name in (x, y))
    best = np.full((len(y_ticks), len(x_ticks)), np.nan)
    np.fmax.at(best, (rows, columns), search.cv_results_["mean_test_score"])
    best *= unit.value
    colours = "viridis_r" if unit is Unit.ERROR else "viridis"  # yellow is best
    star = columns[search.best_index_], rows[search.best_index_]
    for axis, ticks in (ax.xaxis, x_ticks), (ax.yaxis, y_ticks):
        step = 1
        if surface:
            width = max(map(len, ticks))
            step, axis.labelpad = ceil(len(ticks) * width / _LETTERS_ACROSS), width
        axis.set_ticks(range(0, len(ticks), step), ticks[::step], **LITERAL)
    if surface:
        _draw_surface(ax, best, star, label, colours)
    else:
        image = ax.imshow(best, colours, origin="lower", aspect="auto")
        ax.figure.colorbar(image, ax=ax).set_label(label, size="small", **LITERAL)
        ax.plot(*star, "*", **_STAR)
        if len("".join(x_ticks)) > _LETTERS_ACROSS:
            ax.set_xticklabels(x_ticks, rotation=45, ha="right", **LITERAL)
    return ax


def _draw_surface(
    ax: Axes, best: np.ndarray, star: tuple[int, int], label: str, colours: str
) -> None:
    """The cells of the heat map as heights. Triangles join the cells that were tried."""
    rows, columns = np.nonzero(np.isfinite(best))
    if np.linalg.matrix_rank(np.c_[rows - rows[0], columns - columns[0]]) < 2:
        raise ValueError("The candidates lie on one line, and span no surface. Try more of them.")
    if not isinstance(ax, Axes3D):
        raise ValueError('A surface needs axes that were made with projection="3d".')
    ax.computed_zorder = False  # so that the surface does not hide the star
    scores = best[rows, columns]
    ax.plot_trisurf(columns, rows, scores, cmap=colours, edgecolor="0.3", linewidth=0.2)
    ax.plot(*star, best[star[::-1]], "*", **_STAR)
    ax.tick_params(labelsize="small")
    ax.set_zlabel(label, size="small", **LITERAL)
    # Look from the lowest corner, so that a peak does not hide the slope below it.
    across, up = (np.cov(side, scores)[0, 1] >= 0 for side in (columns, rows))
    ax.view_init(28, np.degrees(np.arctan2(-1 if up else 1, -1 if across else 1)) + 8)
    ax.set_box_aspect(None, zoom=0.85)


def _draw_curve(ax: Axes, search: BaseEstimator, name: str, label: str, unit: Unit) -> Axes:
    """The best candidate at each value of one parameter."""
    results, chosen = search.cv_results_, search.best_index_
    candidates, means = results["params"], results["mean_test_score"]
    values = [each.get(name) for each in candidates]
    places, labels = _axis_cells(candidates, name, most=len(values))
    best = pd.Series(means).fillna(-np.inf).groupby(places).idxmax()
    if all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        places = np.array(values, dtype=float)
        # On a linear axis, half of such values would crowd into its first third.
        if places.min() > 0 and np.median(places[best]) < places.max() / 3:
            ax.set_xscale("log", base=2)
    joined = all(map(_is_numeric, values))
    means, deviations = unit.value * means, abs(unit.value) * results["std_test_score"]
    ax.errorbar(places[best], means[best], deviations[best], fmt="o-" if joined else "o", capsize=3)
    ax.plot(places[chosen], means[chosen], "*", **_STAR)
    step = ceil(len(best) / _MOST_TICKS) if joined else 1
    ax.set_xticks(places[best][::step], labels[::step] if name else [""], **LITERAL)
    ax.minorticks_off()
    ax.set_ylabel(f"{label}\nmean ± standard deviation", **LITERAL)
    return ax


# Axes, where the values of a parameter go on them, and how those are written.


def _axes_or_new(
    ax: Axes | None, projection: str | None = None, size: tuple[float, float] | None = COLUMN_FIGURE
) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot chooses a backend, which a caller with axes of their own has done already.
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot(projection=projection)


def _axis_cells(candidates: list[Params], name: str, most: int) -> tuple[np.ndarray, list[str]]:
    """Each candidate's position along the axis of one parameter, and that axis's labels."""
    values: list[Any] = [candidate.get(name) for candidate in candidates]
    distinct = list({repr(value): value for value in values}.values())
    n_cells = len(distinct)
    if all(map(_is_numeric, distinct)):
        distinct.sort(key=lambda value: np.ravel(value).tolist())
        n_cells = min(n_cells, most)
    bins = np.array_split(np.arange(len(distinct)), n_cells)
    cell = {repr(distinct[index]): number for number, part in enumerate(bins) for index in part}
    texts = value_texts(distinct)
    labels = [" to ".join(dict.fromkeys([texts[part[0]], texts[part[-1]]])) for part in bins]
    return np.array([cell[repr(value)] for value in values]), labels


def _full_name(name: str, names: Sequence[str]) -> str:
    for full in sorted(names, key=len):
        if name in (full, short_name(full)):
            return full
    raise ValueError(f"The search did not set {name!r}. It set: {', '.join(names)}.")


def short_name(name: str) -> str:
    return name.rpartition("formulation__")[2]


def symbol_forms(key: str, symbols: CheckedSymbols) -> tuple[str, str]:
    """A parameter's name as text and, if it is a symbol as in `dualize`, as a formula of LaTeX."""
    name = re.sub(".*(formulation|kernel)__", "", key)
    own = name.rpartition("__")[2]
    given = symbols.get(spelled(name))
    is_symbol = given or "formulation__" in key or own in LETTERS or len(own) == 1
    given = given or (own,)
    if not is_symbol or not all(each.isascii() and NAME.fullmatch(each) for each in given):
        return ",".join(given), ""
    text, formula = (",".join(map(Notation(latex).symbol, given)) for latex in (False, True))
    return re.sub(r"_(\d+)", lambda index: index[1].translate(SUBSCRIPTS), text), f"${formula}$"


def value_texts(values: Sequence[Any], digits: int = 3) -> list[str]:
    """Whole and half powers of two as such, unless most of the numbers are not.

    Counts such as 1, 2 and 4 stay as they are, and a 1 is no evidence either way.
    """
    numbers = {each for each in values if isinstance(each, Real) and 0 < float(each) < np.inf}
    halves = {each: 2 * np.log2(float(each)) for each in numbers}
    powers = {
        each: round(half) / 2 for each, half in halves.items() if abs(half - round(half)) < 1e-9
    }
    are_counts = all(isinstance(each, Integral) and each < 32 for each in numbers)
    if are_counts or len(powers.keys() - {1}) < max(1, len(numbers) - len(powers)):
        powers = {}
    return [
        "2" + f"{powers[each]:g}".translate(_SUPERSCRIPTS)
        if isinstance(each, Real) and each in powers
        else value_text(each, digits)
        for each in values
    ]


def _is_numeric(value: object) -> bool:
    parts = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(part, Real) for part in parts)


def value_text(value: object, digits: int = 3) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(value_text(each, digits) for each in value)})"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"
    return str(value)
