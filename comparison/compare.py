"""`compare`: the experiments' protocol, for a researcher's own models and data.

It reads the models as `Method`s and the data as `Scenario`s, adds the baselines, and hands both to
`protocol.run_all`. The runs become a `Comparison`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ..data import read
from ..derivation.printing.notation import Symbols, checked
from ..errors import require_choice, warn
from ..estimators.estimator import Classifier, estimator_for
from ..estimators.fitting.options import SCALES, graph_matrices, whole
from ..estimators.tuning.candidates import Grid, candidates, parts_of, with_params
from ..estimators.tuning.metrics import Metric, Metrics, distinct, read_metrics, usual_metrics
from ..estimators.tuning.scoring import Scoring
from ..estimators.tuning.search import Search, is_searchable, last_step
from ..language.formulation import Formulation, TaskName
from .examples import Examples
from .methods import Method, baselines_for
from .protocol import Budget, run_all
from .report import budget_notes, describe
from .result import Comparison, refitted
from .scenarios import Scenario, count, draw_splits, outer_splits, scale_views
from .statistics import troubles
from .tables import data_table, printed_names

Entry: TypeAlias = BaseEstimator | tuple[BaseEstimator, Grid | None]
Models: TypeAlias = Entry | Sequence[Entry] | Mapping[str, Entry]
_NOT_DATA = {".md", ".names", ".pdf", ".py", ".ipynb", ".m", ".json", ".tex", ".png"}
_NOT_DATA_NAMES = (".", "~$", "readme", "license", "thumbs.db", "desktop.ini")


def compare(
    models: Models,
    X: Any,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    row_data: Mapping[str, Any] | None = None,
    outer: Any = None,
    test_size: float = 0.25,
    repeats: int = 10,
    hide: float = 0,
    label_noise: float | Sequence[float] = 0,
    feature_noise: float | Sequence[float] = 0,
    scale: str | None = None,
    n_iter: int = 20,
    cv: int = 4,
    scoring: Scoring | None = None,
    metrics: Metrics = None,
    calibrate: bool = False,
    baselines: bool = True,
    names: Mapping[str, str] | None = None,
    symbols: Symbols | None = None,
    out: str | PathLike[str] | None = None,
    progress: bool | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Comparison:
    """Tune and test models on the same splits, with the same folds and budget.

    Parameters
    ----------
    models
        A list, or a dict from names, of formulations, twinview's or scikit-learn's estimators, or
        pairs (model, grid). All are classifiers, or regressors, or detectors. Without a grid,
        twinview's models get Search's default and others are fitted as given. A model that takes
        one matrix gets the views joined side by side.
    X, y
        One matrix or a list of views, and labels with NaN or None where there is none. For
        several tasks, leave out y and pass a folder of files, or a dict from names to (X, y) or
        (X, y, groups).
    groups
        Rows with the same value stay on one side of every split and fold.
    row_data
        A dict of arrays with one entry per row, for twinview's models; or one dict per task.
    outer
        A number of folds, a scikit-learn splitter, a pair (train, test) of row numbers or a list
        of such pairs; or a dict with one of these per task. It replaces the next two.
    test_size, repeats
        The share (under 1) or number of labelled rows to test on, in that many random splits.
    hide
        The share (under 1) or number of training labels to hide. Those rows train unlabelled.
    label_noise
        The share of training labels to flip, or a list of shares to run one after another.
    feature_noise
        Gaussian noise on the training rows, as a share of each column's standard deviation, or
        a list of shares. Each is run at every level of `label_noise`.
    scale
        "minmax" or "standard": scale each column by statistics of the training rows, as the
        estimators' `scale` does.
    n_iter, cv
        Candidates per method (0 fits every model as given), and the folds that score them.
    scoring, metrics
        The scorer to tune and rank by, and further scorers to report: scikit-learn's, their
        names, or "gmean". `metrics` is a list, or a dict from column names. The default is the
        score that a formulation names, such as the pinball loss of `QuantileSVR`, or else
        accuracy, RMSE for a regression (with MAE and R^2 beside it), and AUC for detectors.
    calibrate
        Report every method twice: by its own rule, and through a sigmoid on held-out rows.
    baselines
        Add an SVC and, if there are unlabelled rows, LabelSpreading. A regression gets an SVR and
        boosting, and detectors a one-class SVM and an isolation forest. They get the same `scale`
        as the models, and run once for each if the models differ in it.
    names
        What the tables and figures print for a method, such as {"LabelSpreading": "LS"}.
    symbols
        What they print for a parameter, as in `dualize`: {"ridge": "c_3"}. A name that is no
        parameter is ignored, so that one dict serves both.
    out
        A folder for the report. Runs are saved there as they end, and a later call resumes.
    progress
        Whether to show a bar. By default it shows on a terminal.
    n_jobs, random_state
        joblib workers, which do not affect the scores, and the seed of splits and candidates.

    Examples
    --------
    >>> from twinview import TSVM, compare
    >>> from twinview.data import load_ionosphere
    >>> result = compare([TSVM()], *load_ionosphere(), outer=2, n_iter=0, metrics=["roc_auc"])
    >>> list(result.table.index)
    ['TSVM', 'SVC']
    >>> result.runs[["accuracy", "roc_auc"]].shape
    (4, 2)
    """
    methods = read_methods(models, calibrate)
    kind = kind_of(methods)
    budget = Budget(n_iter, cv, Metric.of(scoring or _own_scoring(methods), kind=kind), calibrate)
    usual = usual_metrics(kind) if kind == "regression" else []
    reported = distinct([budget.scoring, *usual, *read_metrics(metrics, kind)])
    _check_size("hide", hide)
    _check_size("test_size", test_size)
    if test_size == 0:
        raise ValueError("test_size must be above 0.")
    whole(repeats, "repeats")
    whole(random_state, "random_state", 0)
    levels = _noise_levels("label_noise", label_noise, below=1)
    feature_levels = _noise_levels("feature_noise", feature_noise, below=np.inf)
    if any(levels) and kind == "regression":
        raise ValueError("label_noise moves labels to another class, and a regression has none.")
    if scale is not None:
        require_choice("scale", scale, SCALES)
    folder = None if out is None else Path(out)
    if isinstance(X, str | PathLike):
        X = {name: _read_file(path) for name, path in data_files(Path(X), folder).items()}
    given = _given_tasks(X, y, groups, row_data)
    if isinstance(outer, Iterator):
        outer = list(outer)

    tasks, scenarios = {}, []
    preprocess = None if scale is None else partial(scale_views, scale)
    for name, data in given.items():
        try:
            examples = tasks[name] = _suited(Examples.of(*data, kind), methods)
            if examples.kernels and (scale or any(feature_levels)):
                option = "scale" if scale else "feature_noise"
                raise ValueError(f"{option} cannot apply to a precomputed kernel.")
            for metric in reported:
                metric.check(examples.classes)
            if outer is None:
                splits = draw_splits(
                    examples.codes,
                    test=max(1, count(test_size, examples.known.sum())),
                    hide=hide,
                    groups=examples.groups,
                    repeats=repeats,
                    seed=random_state,
                )
            else:
                splits = outer_splits(_outer_of(name, outer), examples, hide, random_state)
        except ValueError as error:
            raise ValueError(f"Task {name!r}: {error}" if len(given) > 1 else error) from None
        scenarios += [
            Scenario(name, examples, splits, preprocess, "", *noise)
            for noise in product(levels, feature_levels)
        ]

    notes = budget_notes(budget) + _data_notes(methods, scenarios, scale)
    if baselines:
        added, baseline_notes = baselines_for(methods, scenarios, scale)
        methods += added
        notes += baseline_notes
    notes += _kernel_notes(methods)
    if not methods:
        raise ValueError("There is nothing to compare: models is empty.")
    renamed = checked(symbols)
    labels, formulas = printed_names([method.name for method in methods], names or {}, renamed)

    runs = run_all(
        methods, scenarios, budget, metrics=reported, out=folder, n_jobs=n_jobs, progress=progress
    )
    refit = partial(refitted, methods, tasks, budget, scale, random_state)
    code = _refit_code(methods, list(tasks))
    result = Comparison(
        runs,
        reported,
        notes,
        data_table(tasks),
        methods[0].name,
        refit,
        code,
        labels,
        formulas,
        renamed,
    )
    if folder is not None:
        settings = (
            {"test_size": test_size, "repeats": repeats} if outer is None else {"outer": outer}
        )
        settings |= {
            "hide": hide,
            "label_noise": levels,
            "feature_noise": feature_levels,
            "scale": scale,
            "seed": random_state,
        }
        result._write(folder, settings | describe(methods, budget))
    for message in troubles(runs):
        warn(message)
    return result


def _check_size(name: str, size: float) -> None:
    """1.0 is refused: it could mean all of the rows or one of them."""
    if isinstance(size, float | np.floating):
        is_valid = 0 <= size < 1 or (size > 1 and size % 1 == 0)
    else:
        is_valid = isinstance(size, int | np.integer) and size >= 0
    if not is_valid:
        raise ValueError(f"{name} must be a share under 1 or a number of rows, not {size!r}.")


def _noise_levels(name: str, given: float | Sequence[float], below: float) -> list[float]:
    levels = np.ravel(given).tolist()
    if not levels or not all(isinstance(x, Real) and 0 <= float(x) < below for x in levels):
        limit = "of 0 or more" if below == np.inf else f"under {below}"
        raise ValueError(f"{name} must be shares {limit}, such as 0.1, not {given!r}.")
    return list(dict.fromkeys(map(float, levels)))


def _outer_of(task: str, outer: Any) -> Any:
    if not isinstance(outer, Mapping):
        return outer
    by_task = {str(name): splits for name, splits in outer.items()}
    if task not in by_task:
        raise ValueError(f"outer is a dict, but has no splits for the task {task!r}.")
    return by_task[task]


def _data_notes(methods: list[Method], scenarios: list[Scenario], scale: str | None) -> list[str]:
    """What the report says about the form in which the methods got the rows."""
    notes = [f"Columns are scaled ({scale}) on the training rows."] if scale else []
    if scenarios[0].examples.kind == "novelty detection":
        notes.append(
            "Detectors are fitted without the novel rows, which serve only for scoring. Normal is "
            "the label 1 of -1 and 1, or else the commonest label."
        )
    joined = [m for m in methods if not m.takes_views and getattr(m.core, "views", None) is None]
    if joined and any(len(scenario.examples.views) > 1 for scenario in scenarios):
        is_scaled = scale or any(
            any(method.values_of("scale")) or method.model is not method.core for method in joined
        )
        form = "the views joined side by side" + ("" if is_scaled else ", unscaled")
        form = "the sum of the kernels" if scenarios[0].examples.kernels else form
        notes.append(f"Given {form}: {', '.join(method.name for method in joined)}.")
    return notes


def _kernel_notes(methods: list[Method]) -> list[str]:
    """The kernel of each method that has one. A grid may hold several."""
    by_kernel: dict[str, list[str]] = {}
    for method in methods:
        kernels = dict.fromkeys(map(_kernel_name, method.values_of("kernel")))
        if kernels:
            by_kernel.setdefault(" or ".join(kernels), []).append(method.name)
    parts = [f"{kernel} for {', '.join(names)}" for kernel, names in by_kernel.items()]
    return [f"Kernels: {'; '.join(parts)}."] if parts else []


def _kernel_name(kernel: object) -> str:
    if isinstance(kernel, list | tuple):
        return f"[{', '.join(map(_kernel_name, kernel))}] by view"
    if isinstance(kernel, str):
        return "Gaussian (rbf)" if kernel == "rbf" else kernel
    return "default" if kernel is None else getattr(kernel, "__name__", type(kernel).__name__)


def _refit_code(methods: list[Method], tasks: list[str]) -> str:
    """The call of `Comparison.refit` for each method, on the first task."""
    task = f", task={tasks[0]!r}" if len(tasks) > 1 else ""
    calls = [f"model = result.refit({method.name!r}{task})" for method in methods]
    return "\n".join(["# To tune a method in the same way on all the rows, and fit it:", *calls])


# ---- Reading and checking the models and the tasks ----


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


def _read_file(path: Path) -> tuple[Any, ArrayLike]:
    views, y = read(path)
    if y is None:
        raise ValueError(f"{path} has no labels. Read it with read(label=), and pass a dict.")
    return views, y


def _given_tasks(
    X: Any, y: ArrayLike | None, groups: ArrayLike | None, row_data: Any
) -> dict[str, tuple[Any, Any, Any, Any]]:
    """X, y, groups and row_data for each task, by its name. A single data set is called "data"."""
    if not isinstance(X, Mapping):
        if y is None:
            raise ValueError("Pass y, or pass X as a folder or a dict from task names to (X, y).")
        return {"data": (X, y, groups, row_data)}
    if y is not None or groups is not None or not X:
        raise ValueError("Several tasks go in one dict from names to (X, y) or (X, y, groups).")
    tasks = {}
    for name, data in X.items():
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise ValueError(f"Task {name!r} must be (X, y) or (X, y, groups).")
        own_rows = row_data.get(name) if isinstance(row_data, Mapping) else None
        if row_data is not None and not isinstance(own_rows, Mapping):
            raise ValueError(
                f"row_data must be {{{name!r}: {{name: array}}, ...}}, one dict per task."
            )
        tasks[str(name)] = data[0], data[1], data[2] if len(data) == 3 else None, own_rows
    if len(tasks) < len(X):
        raise ValueError("Two tasks have the same name.")
    return tasks


def read_methods(models: Models, calibrate: bool) -> list[Method]:
    """One method for each model, with a name of its own."""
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


def _own_scoring(methods: Sequence[Method]) -> Scoring | None:
    """The default score that some of the formulations name. They must agree."""
    stated = [getattr(method.core, "formulation", None) for method in methods]
    named = [each.default_scoring() for each in stated if isinstance(each, Formulation)]
    scorings = {repr(each): each for each in named if each is not None}
    if len(scorings) > 1:
        raise ValueError(
            f"The models name different scores: {' and '.join(scorings)}. Choose one with "
            "scoring=, or compare the models separately."
        )
    return next(iter(scorings.values()), None)


def _suited(examples: Examples, methods: Sequence[Method]) -> Examples:
    """The examples with their precomputed kernels marked, once they suit every method."""
    marks = [method.precomputed(len(examples.views)) for method in methods]
    kernels = max(marks, key=len, default=[])
    mixed = 0 < len(kernels) < len(examples.views)
    for method, own in zip(methods, marks):
        if own != kernels or (mixed and not method.takes_views):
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
    core, _ = last_step(model)
    name = type(getattr(core, "formulation", core)).__name__ if name is None else name
    if not pd.isna(getattr(core, "unlabeled", None)):
        raise ValueError(f"{name}: leave out `unlabeled`, and mark unlabelled rows with NaN in y.")
    method = Method(name, model, grid, required=True)
    if isinstance(core, Classifier) and core.calibrate:
        if not calibrate:
            raise ValueError(
                f"{name}: calibration goes to all methods or to none. Pass calibrate=True to "
                "compare, which reports every method with and without it."
            )
        method = method.with_setting(calibrate=False)
    if isinstance(grid, str):
        require_choice("grid", grid, ("paper",))
        if not is_searchable(model):
            raise ValueError(f"{name}: only twinview's estimators have the grid {grid!r}.")
    elif grid:
        # A misspelt name should raise now, and not after the other models have been run.
        with_params(model, candidates(grid, 1, 0)[0])
        for part in parts_of(grid):
            for key, values in part.items():
                if key.rpartition("__")[2] == "graph" and any(map(graph_matrices, values)):
                    raise ValueError(f"{name}: a graph in a grid must be a callable, not a matrix.")
    return method


def _is_pair(entry: object) -> bool:
    """Whether this is (model, grid), and not a tuple of two models."""
    return (
        isinstance(entry, tuple)
        and len(entry) == 2
        and isinstance(entry[1], Mapping | list | str | None)
    )
