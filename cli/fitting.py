"""`twinview fit`."""

import argparse
from pathlib import Path

from .arguments import (
    FILES,
    MODEL,
    Commands,
    add_command,
    add_reading,
    add_scale,
    add_settings,
    add_tuning,
    tuning_keywords,
)


def add_fit(commands: Commands) -> None:
    fit = add_command(
        commands, "fit", "fit a model and save it", "MvLapTSVM data.mat --search --out model.npz"
    )
    fit.add_argument("model", metavar="MODEL", help=MODEL)
    fit.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    fit.add_argument("-o", "--out", type=Path, metavar="PATH", help="where to save the model")
    fit.add_argument("--search", action="store_true", help="tune on the labelled rows first")
    fit.add_argument("--groups", metavar="COLUMN", help="rows with one value stay in one fold")
    add = fit.add_argument_group("figures").add_argument
    add("--figures", type=Path, metavar="DIR", help="draw the convergence, in DIR/fit")
    add("--sensitivity", nargs=2, metavar="NAME", help="also draw the score against two parameters")
    add_settings(fit)
    add_scale(fit)
    add_tuning(fit, n_iter=40)
    add_reading(fit)
    fit.set_defaults(run=run_fit)


def run_fit(options: argparse.Namespace) -> int:
    import numpy as np
    import pandas as pd

    from ..comparison.running.metrics import Metric
    from ..estimators.storage.files import save
    from ..estimators.tuning.defaults import default_candidates
    from ..estimators.tuning.score_units import Unit
    from ..estimators.tuning.search import Search
    from .figures import sensitivity_grid, write_figures
    from .files import (
        check_model_output,
        read_training,
        remember_reading,
        row_keywords,
        without_novel_rows,
    )
    from .models import chosen_settings, estimators
    from .tasks import read_with_groups

    settings = chosen_settings(options)
    (model,) = estimators([options.model], settings)
    if options.scale:
        model.set_params(scale=options.scale)
    if options.n_iter is not None and not options.search:
        raise ValueError("--n-iter needs --search.")
    if options.sensitivity and not options.figures:
        raise ValueError("--sensitivity needs --figures DIR.")
    if options.out:
        check_model_output(options.out)
    task = model._task().name
    is_scored = options.search or options.sensitivity
    if options.groups is not None and not options.search:
        raise ValueError("--groups needs --search.")
    if is_scored:
        data, groups = read_with_groups(options, task)
    else:
        data, groups = read_training(options, task), None
    varied = sensitivity_grid(model, data, options.sensitivity) if options.sensitivity else {}
    # A detector's novel rows are only scored, so its fit leaves them out.
    fitted_on = without_novel_rows(model, data) if is_scored else data
    if options.search:
        search = Search(model, **tuning_keywords(options))
        rows = data.views, data.y, row_keywords(data).get("row_data")
        # What the user set is not tuned.
        tried = default_candidates(model, *rows, search.n_iter, search.random_state, fixed=settings)
        search.set_params(grid=[{name: [value] for name, value in each.items()} for each in tried])
        codes = None if groups is None else pd.factorize(groups)[0]
        search.fit(data.views, np.asarray(data.y), codes, **row_keywords(data))
        model = search.best_estimator_
        metric = Metric.of(search._scoring(), kind=task)
        score = -search.best_score_ if metric.unit is Unit.ERROR else search.best_score_
        form = ".2%" if task == "classification" else ".6g"
        print(f"Cross-validated {metric.name.replace('_', ' ')}: {score:{form}}")
        for name, value in sorted(search.best_params_.items()):
            numbers = ",".join(f"{each:.6g}" for each in np.atleast_1d(value))
            print(f"  {name.removeprefix('formulation__')}={numbers}")
    else:
        model.fit(fitted_on.views, fitted_on.y, **row_keywords(fitted_on))
    shapes = ", ".join(str(view.shape[1]) for view in data.views)
    learnt = f"classes: {model.classes_.tolist()}" if task == "classification" else task
    print(f"{len(data)} rows; features by view: {shapes}; {learnt}")
    print(model.formulation, model.certificate_, sep="\n")
    if options.out:
        remember_reading(model, data)
        save(model, options.out)
        print(f"Saved to {options.out}")
    if options.figures:
        write_figures(model, data, fitted_on, varied, options)
    return int(not model.certificate_.ok and not model.early_stopping)
