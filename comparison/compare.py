"""`compare`: the experiments' protocol, for a researcher's own models and data."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import warn
from ..estimators.fitting.options import SCALES, require_choice, whole
from ..estimators.tuning.scoring import Scoring
from .reports.report import budget_notes, describe
from .result import Comparison
from .running.baselines import BASELINES_NOTE, baselines_for, scaled_like
from .running.examples import Examples
from .running.inputs import (
    Models,
    kind_of,
    own_scoring,
    read_folder,
    read_methods,
    read_tasks,
    suited,
)
from .running.methods import Method, last_step
from .running.metrics import Metric, Metrics, distinct, read_metrics, usual_metrics
from .running.outer import outer_splits
from .running.protocol import run_all
from .running.refit import Refit
from .running.scaling import scale_views
from .running.scenarios import Scenario
from .running.splits import Split, count, draw_splits
from .running.tuning import Budget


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
    budget = Budget(n_iter, cv, Metric.of(scoring or own_scoring(methods), kind=kind), calibrate)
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
    if calibrate and kind != "classification":
        raise ValueError(f"calibrate is for classifiers, and these models are for {kind}.")
    if any(levels) and kind == "regression":
        raise ValueError("label_noise moves labels to another class, and a regression has none.")
    if scale is not None:
        require_choice("scale", scale, SCALES)
    folder = None if out is None else Path(out)
    if isinstance(X, str | PathLike):
        X = read_folder(Path(X), folder)
    tasks = read_tasks(X, y, groups, row_data, kind)
    if isinstance(outer, Iterator):
        outer = list(outer)

    def splits_of(name: str, examples: Examples) -> tuple[Split, ...]:
        if outer is not None:
            return outer_splits(_outer_of(name, outer), examples, hide, random_state)
        test = max(1, count(test_size, int(examples.labeled.sum())))
        return draw_splits(
            examples.codes,
            test=test,
            hide=hide,
            groups=examples.groups,
            repeats=repeats,
            seed=random_state,
        )

    scenarios = []
    preprocess = None if scale is None else partial(scale_views, scale)
    for name, examples in tasks.items():
        try:
            examples = suited(examples, methods)
            if scale and examples.kernels:
                raise ValueError("scale is for features, and cannot apply to a precomputed kernel.")
            if any(feature_levels) and examples.kernels:
                raise ValueError("feature_noise cannot apply to a precomputed kernel.")
            for metric in reported:
                metric.check(examples.classes)
            splits = splits_of(name, examples)
        except ValueError as error:
            raise ValueError(f"Task {name!r}: {error}" if len(tasks) > 1 else error) from None
        scenarios += [
            Scenario(name, examples, splits, preprocess, "", *noise)
            for noise in product(levels, feature_levels)
        ]

    notes = [*budget_notes(budget), *_data_notes(methods, scenarios, scale)]
    added = _baselines(scenarios, taken={method.name for method in methods}) if baselines else []
    if added:
        added, scaling_notes = scaled_like(added, methods, scale)
        methods += added
        notes += [BASELINES_NOTE, *scaling_notes]
    notes += _kernel_notes(methods)
    if not methods:
        raise ValueError("There is nothing to compare: models is empty.")

    runs = run_all(
        methods, scenarios, budget, metrics=reported, out=folder, n_jobs=n_jobs, progress=progress
    )
    data_sets = {scenario.task: scenario.examples for scenario in scenarios}
    refit = Refit(methods, data_sets, budget, scale, random_state)
    result = Comparison(runs, reported, notes, refit=refit)
    if folder is not None:
        random = {"test_size": test_size, "repeats": repeats}
        splitting = random if outer is None else {"outer": outer}
        data = {
            "hide": hide,
            "label_noise": levels,
            "feature_noise": feature_levels,
            "scale": scale,
            "seed": random_state,
        }
        result._write(folder, {**splitting, **data, **describe(methods, budget)})
    _warn_of_trouble(runs)
    return result


def _check_size(name: str, size: float) -> None:
    """1.0 is refused: it could mean all of the rows or one of them."""
    if isinstance(size, float | np.floating):
        is_valid = 0 <= size < 1 or (size > 1 and float(size).is_integer())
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
    notes = [f"Columns are scaled ({scale}) on the training rows."] if scale else []
    if scenarios[0].examples.kind == "novelty detection":
        notes.append(
            "Detectors are fitted without the novel rows, which serve only for scoring. Normal is "
            "the label 1 of -1 and 1, or else the commonest label."
        )
    unsplit = [m for m in methods if getattr(last_step(m.model), "views", None) is None]
    joined = [method for method in unsplit if not method.takes_views]
    if joined and any(len(scenario.examples.views) > 1 for scenario in scenarios):
        is_scaled = scale or any(
            any(method.values_of("scale")) or method.model is not last_step(method.model)
            for method in joined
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


def _baselines(scenarios: list[Scenario], taken: set[str]) -> list[Method]:
    """The standard baselines, unless one of the user's models has taken the name."""
    unlabelled = any(scenario.splits[0].hidden.any() for scenario in scenarios)
    methods = baselines_for(scenarios[0].examples, unlabelled)
    return [method for method in methods if method.name not in taken]


def _warn_of_trouble(runs: pd.DataFrame) -> None:
    names = runs.loc[runs["certified"].eq(False), "method"].unique()
    if len(names):
        warn(
            f"Some fits of {', '.join(names)} are not certified, so their scores may not be "
            "those of the stated model. See the gap and warning columns of runs."
        )
    failed = runs[runs["error"] != ""]
    if len(failed):
        warn(
            f"Some runs of {', '.join(failed['method'].unique())} failed; see the error column "
            f"of runs. The first said: {failed['error'].iloc[0]}"
        )
