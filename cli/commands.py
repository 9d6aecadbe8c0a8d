"""What each command does: read its arguments, call the library, print."""

import argparse
import inspect
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..atomic import replacing
from ..data.dataset import Dataset
from ..data.files import read, read_dataset
from ..estimators.classifier import Classifier
from ..estimators.grids import default_grid
from ..estimators.search import Search
from ..estimators.storage import load, save
from ..estimators.verification import verify
from ..formulations.catalogue import built_in
from ..formulations.parameters import COMMON_WEIGHTS
from ..solvers.duality.dualize import dualize
from .models import classifiers, parse_settings

READING = [name for name in inspect.signature(read).parameters if name != "path"]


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
        data = _labelled(options)
        report = verify(model, data.views, data.y)
    else:
        report = verify(model, seed=options.seed)
    print(report)
    return int(not report.ok)


def run_fit(options: argparse.Namespace) -> int:
    settings = _settings(options)
    (model,) = classifiers([options.model], settings)
    _check_output(options.out, options.files)
    data = _labelled(options)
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
        model._reading = _remembered(options, data)
        save(model, options.out)
        print(f"Saved to {options.out}")
    return int(not model.certificate_.ok and not model.early_stopping)


def run_predict(options: argparse.Namespace) -> int:
    from ..experiments.typeset import write_csv

    _check_output(options.out, [options.saved, *options.files])
    model = load(options.saved)
    keywords = getattr(model, "_reading", _columns_of(model)) | _reading(options)
    data = read_dataset(options.files, predicting=True, **keywords)
    table = pd.DataFrame({} if data.ids is None else {"id": data.ids})
    table["prediction"] = model.predict(data.views)
    scores = model.decision_function(data.views).reshape(len(table), -1)
    names = ["decision"] if scores.shape[1] == 1 else [f"decision_{c}" for c in model.classes_]
    table[names] = scores
    if options.out is None:
        write_csv(table, sys.stdout)
    else:
        with replacing(options.out) as scratch:
            write_csv(table, scratch)
    return 0


def run_compare(options: argparse.Namespace) -> int:
    from ..estimators.workers import cluster
    from ..experiments.comparison import compare

    data, settings = _labelled(options), _settings(options)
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
    return parse_settings(options.set + ([f"kernel={kernel}"] if kernel else []))


def _tuning(options: argparse.Namespace) -> dict[str, Any]:
    same = {name: getattr(options, name) for name in ("n_iter", "cv", "scoring")}
    return same | {"random_state": options.seed, "n_jobs": options.jobs}


def _open_grid(grid: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """What the user set is not tuned."""
    return {k: v for k, v in grid.items() if k.removeprefix("formulation__") not in settings}


def _reading(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in READING}


def _labelled(options: argparse.Namespace) -> Dataset:
    data = read_dataset(options.files, **_reading(options))
    if data.y is None:
        raise ValueError(f"No labels were found in {options.files[0]}. Name them with --label.")
    return data


def _remembered(options: argparse.Namespace, data: Dataset) -> dict[str, Any]:
    """How to read new files for this model: by the training columns' names where there are any."""
    kept = {k: v for k, v in _reading(options).items() if k in ("views", "id", "unlabeled")}
    if isinstance(label := getattr(options, "label", None), str) and not Path(label).is_file():
        kept["label"] = label
    if all(columns is not None for columns in data.columns):
        kept["views"] = [list(columns or ()) for columns in data.columns]
    return kept


def _columns_of(model: Classifier) -> dict[str, Any]:
    """The same for a model that was fitted on data frames in Python."""
    names = model._layout.names
    return {"views": [list(each) for each in names]} if all(names) else {}


def _check_output(out: Path | None, inputs: list[Any]) -> None:
    if out is None:
        return
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"--out must be a file in a folder that exists, got {out}.")
    if any(out.resolve() == Path(each).resolve() for each in inputs):
        raise ValueError(f"--out would overwrite the input {out}.")
