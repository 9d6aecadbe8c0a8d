"""Read and check the models and the tasks that `compare` is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ...data import read
from ...estimators.choosing import estimator_for
from ...estimators.classifier import Classifier
from ...estimators.fitting.options import require_choice
from ...estimators.tuning.grids import Grid, candidates, with_params
from ...estimators.tuning.scoring import Scoring
from ...estimators.tuning.search import Search
from ...language.base import Formulation
from ...language.families import TaskName
from .examples import Examples
from .methods import Method, graph_matrices, last_step

Entry: TypeAlias = BaseEstimator | tuple[BaseEstimator, Grid | None]
Models: TypeAlias = Entry | Sequence[Entry] | Mapping[str, Entry]
_NOT_DATA = {".md", ".names", ".pdf", ".py", ".ipynb", ".m", ".json", ".tex", ".png"}
_NOT_DATA_NAMES = (".", "~$", "readme", "license", "thumbs.db", "desktop.ini")


def data_files(folder: Path, out: Path | None = None) -> dict[str, Path]:
    """The files of a folder by their task names, without notes, code and hidden files.

    `out` is the folder that will receive the report.
    """
    if out and out.resolve() == folder.resolve():
        raise ValueError("out must not be the folder of the data, where its files would be tasks.")
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Read one file with twinview.data.read.")
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file()
        and path.suffix.lower() not in _NOT_DATA
        and not path.name.lower().startswith(_NOT_DATA_NAMES)
    ]
    if not files:
        raise ValueError(f"{folder} holds no data file.")
    stems = [path.stem for path in files]
    return {path.stem if stems.count(path.stem) == 1 else path.name: path for path in files}


def read_folder(folder: Path, out: Path | None) -> dict[str, object]:
    tasks: dict[str, object] = {}
    for name, path in data_files(folder, out).items():
        views, y = read(path)
        if y is None:
            raise ValueError(f"{path} has no labels. Read it with read(label=), and pass a dict.")
        tasks[name] = views, y
    return tasks


def read_tasks(
    X: Any, y: ArrayLike | None, groups: ArrayLike | None, row_data: Any, kind: TaskName
) -> dict[str, Examples]:
    if not isinstance(X, Mapping):
        if y is None:
            raise ValueError("Pass y, or pass X as a folder or a dict from task names to (X, y).")
        return {"data": Examples.of(X, y, groups, row_data, kind)}
    if y is not None or groups is not None or not X:
        raise ValueError("Several tasks go in one dict from names to (X, y) or (X, y, groups).")
    tasks = {}
    for name, data in X.items():
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise ValueError(f"Task {name!r} must be (X, y) or (X, y, groups).")
        grouping = data[2] if len(data) == 3 else None
        try:
            tasks[str(name)] = Examples.of(
                data[0], data[1], grouping, _row_data_of(row_data, name), kind
            )
        except ValueError as error:
            raise ValueError(f"Task {name!r}: {error}") from None
    if len(tasks) < len(X):
        raise ValueError("Two tasks have the same name.")
    return tasks


def read_methods(models: Models, calibrate: bool) -> list[Method]:
    if isinstance(models, Mapping):
        methods = [_read_method(entry, calibrate, str(name)) for name, entry in models.items()]
    else:
        several = isinstance(models, list | tuple) and not _is_pair(models)
        methods = [_read_method(entry, calibrate) for entry in (models if several else [models])]
    names = [method.name for method in methods]
    repeated = [name for name in names if names.count(name) > 1]
    if repeated:
        raise ValueError(f"Two models are called {repeated[0]}. Pass a dict to name them.")
    return methods


def kind_of(methods: Sequence[Method]) -> TaskName:
    """What the models are for. They must agree."""
    kinds = {method.kind: method.name for method in methods}
    if len(kinds) > 1:
        found = " and ".join(f"{name} is for {kind}" for kind, name in kinds.items())
        raise ValueError(f"The models cannot be compared with each other: {found}.")
    return next(iter(kinds), "classification")


def own_scoring(methods: Sequence[Method]) -> Scoring | None:
    """The default score that some of the formulations name. They must agree."""
    stated = [getattr(last_step(method.model), "formulation", None) for method in methods]
    named = [each.default_scoring() for each in stated if isinstance(each, Formulation)]
    scorings = {repr(each): each for each in named if each is not None}
    if len(scorings) > 1:
        raise ValueError(
            f"The models name different scores: {' and '.join(scorings)}. Choose one with "
            "scoring=, or compare the models separately."
        )
    return next(iter(scorings.values()), None)


def suited(examples: Examples, methods: Sequence[Method]) -> Examples:
    """The examples with their precomputed kernels marked, once they suit every method."""
    marks = {method.name: _precomputed(method, len(examples.views)) for method in methods}
    kernels = max(marks.values(), key=len, default=[])
    for method in methods:
        mixed = 0 < len(kernels) < len(examples.views)
        if marks[method.name] != kernels or (mixed and not method.takes_views):
            raise ValueError(
                f"{method.name} would read a precomputed kernel as features. Give every model "
                'kernel="precomputed" for the same views, or pass the kernel as a callable.'
            )
        for matrix in graph_matrices(method.graph):
            if np.shape(matrix) != (len(examples), len(examples)):
                raise ValueError(
                    f"{method.name}: graph must be {len(examples)} x {len(examples)}, over all "
                    f"rows, or a callable, but has shape {np.shape(matrix)}."
                )
    return examples.with_kernels(kernels)


def _row_data_of(row_data: object, task: str) -> Mapping[str, ArrayLike] | None:
    """With several tasks, `row_data` holds one dict per task."""
    if row_data is None:
        return None
    if not isinstance(row_data, Mapping) or not isinstance(row_data.get(task), Mapping):
        raise ValueError(f"row_data must be {{{task!r}: {{name: array}}, ...}}, one dict per task.")
    return row_data[task]


def _read_method(entry: Entry, calibrate: bool, name: str | None = None) -> Method:
    model: BaseEstimator
    model, grid = entry if _is_pair(entry) else (entry, None)
    if isinstance(model, Search):
        model, grid = model.model, model.grid
    if isinstance(model, type):
        raise ValueError(f"Pass an instance, such as {model.__name__}(), not the class.")
    if hasattr(model, "primal"):
        model = estimator_for(model)
    if not all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        raise ValueError(f"{model!r} is neither a formulation nor a scikit-learn estimator.")
    core = last_step(model)
    name = type(getattr(core, "formulation", core)).__name__ if name is None else name
    if not pd.isna(getattr(core, "unlabeled", None)):
        raise ValueError(f"{name}: leave out `unlabeled`, and mark unlabelled rows with NaN in y.")
    if isinstance(core, Classifier) and core.calibrate:
        if not calibrate:
            raise ValueError(
                f"{name}: calibration goes to all methods or to none. Pass calibrate=True to "
                "compare, which reports every method with and without it."
            )
        model = Method(name, model).with_setting(calibrate=False).model
    if isinstance(grid, str):
        require_choice("grid", grid, ("paper",))
        if not Method(name, model).is_searchable:
            raise ValueError(f"{name}: only twinview's estimators have the grid {grid!r}.")
    elif grid:
        # A misspelt name should raise now, and not after the other models have been run.
        with_params(model, candidates(grid, 1, 0)[0])
        for part in [grid] if isinstance(grid, Mapping) else grid:
            for key, values in part.items():
                if key.rpartition("__")[2] == "graph" and any(map(graph_matrices, values)):
                    raise ValueError(f"{name}: a graph in a grid must be a callable, not a matrix.")
    return Method(name, model, grid, required=True)


def _is_pair(entry: object) -> bool:
    if not isinstance(entry, tuple) or len(entry) != 2:
        return False
    return entry[1] is None or isinstance(entry[1], Mapping | list | str)


def _precomputed(method: Method, n_views: int) -> list[int]:
    core = last_step(method.model)
    kernel = getattr(core, "kernel", None)
    kernels = list(kernel) if isinstance(kernel, list | tuple) else [kernel] * n_views
    return [
        number
        for number, each in enumerate(kernels[:n_views])
        if isinstance(each, str) and each == "precomputed"
    ]
