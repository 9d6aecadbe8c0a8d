"""The figures of `twinview fit --figures`."""

import argparse

from matplotlib.figure import Figure

from ..comparison.reports.folder import write_files
from ..comparison.reports.report import figure_files
from ..data.readers.dataset import Dataset
from ..errors import warn
from ..estimators.base import Estimator
from ..estimators.plots.history import plot_history
from ..estimators.plots.sensitivity import plot_search
from ..estimators.plots.ticks import short_name, value_text
from ..estimators.tuning.grids import default_grid
from ..estimators.tuning.search import Search
from ..naming import unknown
from .arguments import tuning_keywords
from .files import row_keywords

_MOST_VALUES = 8


def sensitivity_grid(model: Estimator, data: Dataset, names: list[str]) -> dict[str, list[object]]:
    """A few evenly spaced values from the default range of each named parameter."""
    ranges = default_grid(model, data.views, data.y, **row_keywords(data))
    keys = {short_name(key): key for key in ranges}
    grid = {}
    for name in map(short_name, names):
        if name not in keys:
            raise unknown("tuned parameter", name, list(keys))
        values = ranges[keys[name]]
        grid[keys[name]] = values[:: -(-len(values) // _MOST_VALUES)]
    if len(grid) < len(names):
        raise ValueError("--sensitivity takes two different parameters.")
    return grid


def _sensitivity_title(model: Estimator, keys: list[str]) -> str:
    """The fitted values need not be on the grid, so they are given in words."""
    values = {short_name(key): model.get_params()[key] for key in keys}
    fitted = " and ".join(
        f"the default {name}" if value is None else f"{name} = {value_text(value)}"
        for name, value in values.items()
    )
    return f"The star is the best point of this grid.\nThe fitted model has {fitted}."


def write_figures(
    model: Estimator,
    data: Dataset,
    fitted_on: Dataset,
    grid: dict[str, list[object]],
    options: argparse.Namespace,
) -> None:
    """The convergence of the fitted model and, with a grid, the scores around it."""
    figures = {name: Figure(layout="constrained") for name in ("history", "heat_map", "surface")}
    try:
        ax = figures["history"].subplots()
        plot_history(model, fitted_on.views, fitted_on.y, ax, **row_keywords(fitted_on))
    except ValueError as error:
        warn(f"There is no plot of the convergence. {error}")
    if grid:
        search = Search(model, grid, refit=False, **tuning_keywords(options) | {"n_iter": None})
        search.fit(data.views, data.y, **row_keywords(data))
        x, y = grid
        plot_search(search, x, y, figures["heat_map"].subplots())
        plot_search(search, x, y, figures["surface"].add_subplot(projection="3d"), surface=True)
        for name in ("heat_map", "surface"):
            figures[name].suptitle(_sensitivity_title(model, list(grid)), fontsize="medium")
    drawn = {name: each for name, each in figures.items() if any(ax.has_data() for ax in each.axes)}
    write_files(options.figures / "fit", figure_files(drawn))
    print(f"The figures are in {options.figures / 'fit'}")
