"""`compare`: the experiments' protocol, for a researcher's own models and data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..errors import TwinviewWarning
from ..estimators.classifier import Classifier
from ..estimators.search import Search
from ..estimators.tuning.grids import candidates
from . import baselines as standard
from .figures import dot_plot
from .methods import Method, last_step
from .protocol import run_all
from .report import budget_note, describe, write_report
from .splits import count, draw_splits
from .summary import aggregate, cautions, mean_ranks, paired_tests, score_table, tests_table
from .tasks import Rows, Task
from .tuning import Budget, configured
from .typeset import Table, as_latex, as_markdown, as_text


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Print it for the whole report. `runs` has one line a run."""

    runs: pd.DataFrame
    _score: str
    _notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """The mean test score in per cent, with methods down and tasks across."""
        return aggregate(self.runs, self._score)

    @property
    def ranks(self) -> pd.Series:
        """Each method's mean rank across the tasks; 1 is best."""
        return mean_ranks(self.runs, self._score)

    @property
    def tests(self) -> pd.DataFrame:
        """For each task and pair of methods: the mean difference, t, p, and p after Holm."""
        return paired_tests(self.runs, self._score)

    def figure(self) -> Figure:
        """A new figure of every run's score, with a panel a task."""
        return dot_plot(self.runs, self._score)

    def to_markdown(self) -> str:
        return as_markdown(self._tables(), self._notes)

    def to_latex(self) -> str:
        """The tables, for the booktabs package."""
        return as_latex(self._tables())

    def __repr__(self) -> str:
        return as_text(self._tables(), self._notes)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _tables(self) -> list[Table]:
        tests = self.tests.dropna()
        tested = [tests_table(tests, self._score)] if len(tests) else []
        return [score_table(self.runs, self._score), *tested]


def compare(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    hide: float = 0,
    test_size: float = 0.25,
    repeats: int = 10,
    n_iter: int = 20,
    cv: int = 4,
    scoring: str = "accuracy",
    baselines: bool = True,
    out: str | PathLike[str] | None = None,
    progress: bool | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Comparison:
    """Tune and test models on the same random splits, with the same folds and budget.

    Parameters
    ----------
    models
        A list, or a dict from names, of formulations, Classifiers, scikit-learn classifiers or
        pairs (model, grid). Without a grid, twinview's models get Search's default and others
        are fitted as given. A model that takes one matrix gets the views joined side by side.
    X, y
        One matrix or a list of views, and labels with NaN or None where there is none. For
        several tasks, leave out y and pass a dict from names to (X, y) or (X, y, groups).
    groups
        Rows with the same value stay on one side of every split and fold.
    hide
        The share (under 1) or number of training labels to hide. Those rows train unlabelled.
    test_size
        The share (under 1) or number of labelled rows to test on.
    repeats
        The number of random, stratified splits.
    n_iter, cv, scoring
        Candidates (0 fits every model as given), folds, and "accuracy" or "balanced_accuracy".
    baselines
        Add a Gaussian SVC and, if there are unlabelled rows, LabelSpreading.
    out
        A folder for the report. Runs are saved there as they end, and a later call resumes.
    progress
        Whether to show a bar. By default it shows on a terminal.
    n_jobs, random_state
        joblib workers, which do not affect the scores, and the seed of splits and candidates.
    """
    budget = Budget(n_iter, cv, scoring)
    _check_numbers(hide, test_size, repeats, random_state)
    tasks = []
    for name, rows in _read_tasks(X, y, groups).items():
        test = max(1, count(test_size, int(rows.labeled.sum())))
        splits = draw_splits(
            rows.codes, test=test, hide=hide, groups=rows.groups, repeats=repeats, seed=random_state
        )
        tasks.append(Task(name, rows, splits))

    methods = _read_methods(models)
    notes = [budget_note(budget)]
    joined = [m.name for m in methods if not m.takes_views and not _picks_views(m.model)]
    if joined and any(len(task.rows.views) > 1 for task in tasks):
        notes.append(f"Given the views joined side by side, unscaled: {', '.join(joined)}.")
    if baselines:
        methods += _baselines(tasks, taken={method.name for method in methods})
        notes.append(standard.NOTE)
    if not methods:
        raise ValueError("There is nothing to compare: models is empty.")

    folder = None if out is None else Path(out)
    runs = run_all(methods, tasks, budget, out=folder, n_jobs=n_jobs, progress=progress)
    result = Comparison(runs.drop(columns="setting"), scoring, (*notes, *cautions(runs)))
    if folder is not None:
        splitting = {"hide": hide, "test_size": test_size, "repeats": repeats, "seed": random_state}
        write_report(
            folder,
            runs=result.runs,
            tables=result._tables(),
            notes=result._notes,
            figure=result.figure(),
            settings={**splitting, **describe(methods, budget)},
        )
    if len(failed := runs.loc[runs["certified"].eq(False), "method"].unique()):
        warnings.warn(
            f"Some fits of {', '.join(failed)} are not certified, so their scores may not be "
            "those of the stated model. See the gap and warning columns of runs.",
            TwinviewWarning,
            stacklevel=2,
        )
    return result


def _check_numbers(hide: float, test_size: float, repeats: int, seed: int) -> None:
    for name, size in {"hide": hide, "test_size": test_size}.items():
        whole = isinstance(size, int | np.integer) and size >= 0
        if not (whole or isinstance(size, float | np.floating) and _share_or_count(size)):
            raise ValueError(f"{name} must be a share under 1 or a number of rows, not {size!r}.")
    if test_size == 0:
        raise ValueError("test_size must be above 0.")
    for name, value, least in [("repeats", repeats, 1), ("random_state", seed, 0)]:
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _share_or_count(size: Any) -> bool:
    """1.0 is neither: it could mean all of the rows or one of them."""
    return 0 <= size < 1 or (size > 1 and size.is_integer())


def _read_tasks(X: Any, y: Any, groups: Any) -> dict[str, Rows]:
    if not isinstance(X, Mapping):
        if y is None:
            raise ValueError("Pass y, or pass X as a dict from task names to (X, y).")
        return {"data": Rows.of(X, y, groups)}
    if y is not None or groups is not None or not X:
        raise ValueError("Several tasks go in one dict from names to (X, y) or (X, y, groups).")
    tasks = {}
    for name, data in X.items():
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise ValueError(f"Task {name!r} must be (X, y) or (X, y, groups).")
        try:
            tasks[str(name)] = Rows.of(*data)
        except ValueError as error:
            raise ValueError(f"Task {name!r}: {error}") from None
    if len(tasks) < len(X):
        raise ValueError("Two tasks have the same name.")
    return tasks


def _read_methods(models: Any) -> list[Method]:
    if isinstance(models, Mapping):
        methods = [_read_method(entry, str(name)) for name, entry in models.items()]
    else:
        several = isinstance(models, list | tuple) and not _is_pair(models)
        methods = [_read_method(entry) for entry in (models if several else [models])]
    names = [method.name for method in methods]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two models are called {repeated[0]}. Pass a dict to name them.")
    return methods


def _read_method(entry: Any, name: str | None = None) -> Method:
    model, grid = entry if _is_pair(entry) else (entry, None)
    if isinstance(model, Search):
        model, grid = model.model, model.grid
    if isinstance(model, type):
        raise ValueError(f"Pass an instance, such as {model.__name__}(), not the class.")
    if hasattr(model, "primal"):
        model = Classifier(model)
    if not all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        raise ValueError(f"{model!r} is neither a formulation nor a scikit-learn classifier.")
    core = last_step(model)
    name = type(getattr(core, "formulation", core)).__name__ if name is None else name
    kernel = getattr(core, "kernel", None)
    if "precomputed" in (kernel if isinstance(kernel, list | tuple) else [kernel]):
        raise ValueError(f"{name}: compare splits rows of features. Pass the kernel as a callable.")
    if not pd.isna(getattr(core, "unlabeled", None)):
        raise ValueError(f"{name}: leave out `unlabeled`, and mark unlabelled rows with NaN in y.")
    if grid:
        # A misspelt name should raise now, and not after the other models have been run.
        configured(model, candidates(grid, 1, 0)[0])
    return Method(name, model, grid)


def _is_pair(entry: Any) -> bool:
    if not isinstance(entry, tuple) or len(entry) != 2:
        return False
    return entry[1] is None or isinstance(entry[1], Mapping | list)


def _picks_views(model: Any) -> bool:
    return getattr(last_step(model), "views", None) is not None


def _baselines(tasks: list[Task], taken: set[str]) -> list[Method]:
    """The standard baselines, unless one of the user's models has taken the name."""
    methods = [standard.svc()]
    if any(task.splits[0].hidden.any() for task in tasks):
        methods.append(standard.label_spreading())
    return [method for method in methods if method.name not in taken]
