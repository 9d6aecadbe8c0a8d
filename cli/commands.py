"""What each command does: read its arguments, call the library, print."""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..atomic import replacing
from ..estimators.search import Search
from ..estimators.storage.files import load, save
from ..estimators.tuning.grids import default_grid
from ..estimators.verification import verify
from ..formulations.catalogue import built_in
from ..language.parameters import COMMON_WEIGHTS
from ..solvers.duality.dualize import dualize
from .files import (
    check_model_output,
    check_predictions_output,
    read_labelled,
    read_new,
    remember_reading,
)
from .models import classifiers, parse_settings


def run_list(options: argparse.Namespace) -> int:
    for name, cls in built_in().items():
        defaults = ", ".join(f"{key}={value}" for key, value in vars(cls()).items())
        print(f"{name}({defaults})  [{'several views' if cls.multi_view else 'one view'}]")
        print("    " + (cls.__doc__ or "").splitlines()[0])
    return 0


def run_dual(options: argparse.Namespace) -> int:
    (model,) = classifiers([options.model], _settings(options))
    dual = dualize(model.formulation, n_views=options.n_views)
    print(dual.latex() if options.latex else dual)
    return 0


def run_verify(options: argparse.Namespace) -> int:
    (model,) = classifiers([options.model], _settings(options))
    if options.files:
        data = read_labelled(options)
        report = verify(model, data.views, data.y)
    else:
        report = verify(model, seed=options.seed)
    print(report)
    return int(not report.ok)


def run_fit(options: argparse.Namespace) -> int:
    settings = _settings(options)
    (model,) = classifiers([options.model], settings)
    if options.n_iter is not None and not options.search:
        raise ValueError("--n-iter needs --search.")
    if options.out:
        check_model_output(options.out)
    data = read_labelled(options)
    if options.search:
        grid = _open_grid(default_grid(model, data.views, data.y), settings)
        search = Search(model, grid, **_tuning(options)).fit(data.views, data.y)
        model = search.best_estimator_
        print(f"Cross-validated {options.scoring.replace('_', ' ')}: {search.best_score_:.2%}")
        for name, value in sorted(search.best_params_.items()):
            numbers = ",".join(f"{each:.6g}" for each in np.atleast_1d(value))
            print(f"  {name.removeprefix('formulation__')}={numbers}")
    else:
        model.fit(data.views, data.y)
    shapes = ", ".join(str(view.shape[1]) for view in data.views)
    print(
        f"{len(data.views[0])} rows; features by view: {shapes}; classes: {model.classes_.tolist()}"
    )
    print(model.formulation, model.certificate_, sep="\n")
    if options.out:
        remember_reading(model, options, data)
        save(model, options.out)
        print(f"Saved to {options.out}")
    return int(not model.certificate_.ok and not model.early_stopping)


def run_predict(options: argparse.Namespace) -> int:
    from ..comparison.typeset import write_csv

    if options.out:
        check_predictions_output(options.out)
    model = load(options.saved)
    data = read_new(model, options)
    table = pd.DataFrame({} if data.ids is None else {"id": data.ids})
    # Labels that stood beside NaN became floats.
    classes = model.classes_.astype(int) if model.classes_.dtype.kind == "f" else model.classes_
    table["prediction"] = model.predict(data.views).astype(classes.dtype)
    scores = model.decision_function(data.views).reshape(len(table), -1)
    names = ["decision"] if scores.shape[1] == 1 else [f"decision_{c}" for c in classes]
    table[names] = scores
    if options.out is None:
        write_csv(table, sys.stdout)
    else:
        with replacing(options.out) as scratch:
            write_csv(table, scratch)
    return 0


def run_compare(options: argparse.Namespace) -> int:
    from ..comparison.comparison import compare
    from ..estimators.tuning.workers import cluster

    data, settings = read_labelled(options), _settings(options)
    if tuned := [name for name in COMMON_WEIGHTS if settings.get(name, 0) not in (0, np.inf)]:
        raise ValueError(f"compare tunes {tuned[0]}; --set can only switch a term off, with 0.")
    usual = ["LapTSVM", "SVM2K", "MvLapTSVM"] if len(data.views) > 1 else ["SVM", "TSVM", "LapTSVM"]
    specs = options.models or usual
    names = [spec.rpartition(":")[2] for spec in specs]
    models = {
        name if names.count(name) == 1 else spec: model
        for name, spec, model in zip(names, specs, classifiers(specs, settings))
    }
    with cluster(options.scheduler):
        result = compare(
            models,
            {Path(options.files[0]).stem: (data.views, data.y)},
            hide=options.hide,
            test_size=options.test_size,
            repeats=options.repeats,
            out=options.out,
            **_tuning(options),
        )
    print(result)
    return int(result.runs["certified"].eq(False).any())


def run_experiment(options: argparse.Namespace) -> int:
    import_module(f"..experiments.{options.name}", __package__).main(options.rest)
    return 0


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    kernel = getattr(options, "kernel", None)
    settings = parse_settings(options.set + ([f"kernel={kernel}"] if kernel else []))
    if settings.get("kernel", "linear") == "linear" and {"gamma", "degree", "coef0"} & set(
        settings
    ):
        raise ValueError("gamma, degree and coef0 do nothing with the linear kernel. Add --kernel.")
    return settings


def _tuning(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in ("n_iter", "cv", "scoring")}
    given |= {"random_state": options.seed, "n_jobs": options.jobs}
    return {name: value for name, value in given.items() if value is not None}


def _open_grid(grid: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """What the user set is not tuned."""
    return {k: v for k, v in grid.items() if k.removeprefix("formulation__") not in settings}
