"""`twinview fit`, with its search and its figures."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from ..comparison.examples import Examples
from ..comparison.methods import Method
from ..comparison.report import figure_files, write_files
from ..data.readers.dataset import Dataset
from ..derivation.printing.notation import checked
from ..errors import require_choice, warn
from ..estimators.estimator import Estimator
from ..estimators.export.plots import (
    COLUMN_FIGURE,
    plot_history,
    plot_search,
    short_name,
    symbol_forms,
    value_text,
    value_texts,
)
from ..estimators.export.storage import save
from ..estimators.tuning.candidates import Ranges
from ..estimators.tuning.metrics import Unit
from ..estimators.tuning.search import Search
from .arguments import flag_for, tuning_keywords
from .files import (
    GROUPS,
    check_model_output,
    read_labelled,
    read_training,
    remember_reading,
)
from .models import chosen_grids, chosen_model, chosen_settings, chosen_symbols

_MOST_VALUES = 8


def run_fit(options: argparse.Namespace) -> int:
    model = chosen_model(options)
    if options.scale:
        model.set_params(scale=options.scale)
    for name in "n_iter", "groups", "grid":
        if getattr(options, name) not in (None, []) and not options.search:
            raise ValueError(f"{flag_for(name)} needs --search.")
    if options.sensitivity and not options.figures:
        raise ValueError("--sensitivity needs --figures DIR.")
    if options.out:
        check_model_output(options.out)
    (grid,) = chosen_grids([model], options)
    task = model._task().name
    is_scored = options.search or options.sensitivity
    data = read_labelled(options, task) if is_scored else read_training(options, task)
    groups = data.row_data.pop(GROUPS, None)
    varied = (
        _sensitivity_grid(model, data, options.sensitivity, grid or {})
        if options.sensitivity
        else {}
    )
    # A detector's novel rows are only scored, so its fit leaves them out.
    fitted_on = _normal_rows(model, data) if is_scored and task == "novelty detection" else data
    if options.search:
        model = _tuned(Search(model, grid, **tuning_keywords(options)), data, groups, options)
    else:
        model.fit(fitted_on.views, fitted_on.y, row_data=fitted_on.row_data)
    shapes = ", ".join(str(view.shape[1]) for view in data.views)
    learnt = f"classes: {model.classes_.tolist()}" if task == "classification" else task
    target = f"target: {data.label!r}; " if data.label else ""
    print(f"{len(data)} rows; features by view: {shapes}; {target}{learnt}")
    print(model.formulation, model.certificate_, sep="\n")
    if options.out:
        remember_reading(model, data)
        save(model, options.out)
        print(f"Saved to {options.out}")
    if options.figures:
        _write_figures(model, data, fitted_on, varied, options)
    return int(not model.certificate_.ok and not model.early_stopping)


def _normal_rows(detector: Estimator, data: Dataset) -> Dataset:
    """The rows of labelled data that a detector may learn from, as in a comparison."""
    method = Method("", detector)
    examples = Examples.of(data.views, data.y, None, data.row_data, method.kind)
    seen = method.seen(examples.with_kernels(method.precomputed(len(data.views))))
    return replace(data, views=seen.against(seen), y=seen.y, row_data=dict(seen.row_data))


def _tuned(
    search: Search, data: Dataset, groups: np.ndarray | None, options: argparse.Namespace
) -> Estimator:
    """Search, print the choice, and return the model that was fitted with it."""
    search._fixed = chosen_settings(options)  # what the user set is not tuned
    codes = None if groups is None else pd.factorize(groups)[0]
    search.fit(data.views, data.y, codes, row_data=data.row_data)
    metric = search._metric
    score = -search.best_score_ if metric.unit is Unit.ERROR else search.best_score_
    form = ".2%" if is_classifier(search) and metric.unit is Unit.PERCENT else ".6g"
    print(f"Cross-validated {metric.name.replace('_', ' ')}: {score:{form}}")
    for name, value in sorted(search.best_params_.items()):
        print(f"  {short_name(name)}={value_text(value, 6).replace(' ', '')}")
    return search.best_estimator_


# ---- The figures ----


def _sensitivity_grid(
    model: Estimator, data: Dataset, names: list[str], given: dict[str, list[object]]
) -> dict[str, list[object]]:
    """The `given` values of each named parameter, or else a few from its default range."""
    ranges = Ranges(model, data.views, data.y, data.row_data).grid | given
    keys = {short_name(key): key for key in ranges}
    grid = {}
    for name in map(short_name, names):
        require_choice("tuned parameter", name, keys)
        values = ranges[keys[name]]
        grid[keys[name]] = given.get(keys[name], values[:: -(-len(values) // _MOST_VALUES)])
    if len(grid) < len(names):
        raise ValueError("--sensitivity takes two different parameters.")
    return grid


def _write_figures(
    model: Estimator,
    data: Dataset,
    fitted_on: Dataset,
    grid: dict[str, list[object]],
    options: argparse.Namespace,
) -> None:
    """The convergence of the fitted model and, with a grid, the scores around it."""
    new_figure = partial(Figure, COLUMN_FIGURE, layout="constrained")
    figures = {"history": new_figure(label="Convergence of the objective.")}
    try:
        ax = figures["history"].subplots()
        plot_history(model, fitted_on.views, fitted_on.y, ax, row_data=fitted_on.row_data)
    except ValueError as error:
        del figures["history"]
        warn(f"There is no plot of the convergence. {error}")
    if grid:
        search = Search(model, grid, refit=False, **tuning_keywords(options) | {"n_iter": None})
        search.fit(data.views, data.y, row_data=data.row_data)
        # The fitted values need not be on the grid, so they are given in words.
        symbols, params = chosen_symbols(options), model.get_params()
        fitted = " and ".join(
            f"{symbol_forms(key, checked(symbols))[0]} = "
            + ("the default" if params[key] is None else value_texts([params[key]])[0])
            for key in grid
        )
        caption = f"The star is the best point of this grid. The fitted model has {fitted}."
        x, y = grid
        for name, projection in ("heat_map", None), ("surface", "3d"):
            figures[name] = new_figure(label=f"Sensitivity to the parameters. {caption}")
            ax = figures[name].add_subplot(projection=projection)
            plot_search(search, x, y, ax, surface=name == "surface", symbols=symbols)
    write_files(options.figures / "fit", figure_files(figures, options.figures.resolve().name))
    print(f"The figures are in {options.figures / 'fit'}")
