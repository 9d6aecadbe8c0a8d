"""`timing`: the time of one fit against the number of rows, on synthetic data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..documents import Document, Table, one_line
from ..estimators.fitting.options import whole
from ..language.formulation import TaskName
from .compare import Models, compare, kind_of, read_methods
from .figures import time_curves
from .report import write_report
from .statistics import aggregate, cautions, failures
from .typeset import as_latex

_TEST_ROWS, _FEWEST_ROWS = 20, 10


@dataclass(frozen=True, eq=False, repr=False)
class Timing:
    """What `timing` found. `runs` has one line per fit, and its `task` is the number of rows."""

    runs: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """The median seconds, with methods down and numbers of rows across."""
        seconds = aggregate(self.runs, "fit_seconds", "median").where(failures(self.runs) == 0)
        return seconds.rename(columns=int).rename_axis(columns="rows")

    def figure(self) -> Figure:
        """A new figure of the table, on logarithmic axes."""
        return time_curves(self.table)

    def to_latex(self) -> str:
        """The table, for the booktabs package."""
        return as_latex(self._report().tables)

    def __repr__(self) -> str:
        return self._report().text()

    def _report(self) -> Document:
        cells = self.table.map(lambda seconds: "failed" if np.isnan(seconds) else f"{seconds:.4f}")
        cells = cells.add_suffix(" rows").reset_index(names="Method")
        caption = "Median seconds of one fit on synthetic data, on one thread."
        # No model is tuned here, so the caution about untuned ones is left out.
        notes = cautions(self.runs.assign(candidates=1))
        return Document([Table(caption, cells, across="Size", name="seconds")], notes)


def timing(
    models: Models,
    rows: Sequence[int] = (250, 500, 1000, 2000),
    *,
    n_features: int = 20,
    hide: float = 0,
    repeats: int = 3,
    baselines: bool = True,
    names: Mapping[str, str] | None = None,
    out: str | PathLike[str] | None = None,
    random_state: int = 0,
) -> Timing:
    """Time one fit of each model, as it is given, on synthetic data of several sizes.

    The columns are standard normal. Two classes overlap, a target is a noisy sine, and a detector
    gets one cloud. If any model takes several views, the columns form two.

    Parameters
    ----------
    models, hide, baselines, names, random_state : as in `compare`.
    rows, n_features : the numbers of training rows, and the number of columns.
    repeats : the fits at each size. Their median is shown. One more comes first and is not
        counted, since it may load or compile a solver.
    out : a folder. Its subfolder `timing` receives the table and the figure.

    Returns
    -------
    A result with `table`, `runs`, `figure()` and `to_latex()`.

    Examples
    --------
    >>> from twinview import TSVM, timing
    >>> timing([TSVM()], rows=[20, 40], repeats=1).table.shape
    (2, 2)
    """
    sizes = sorted(set(np.ravel(rows).tolist()))
    for size in sizes or [rows]:
        whole(size, "rows", _FEWEST_ROWS)
    whole(n_features, "n_features", 2)
    whole(repeats, "repeats")
    methods = read_methods(models, calibrate=False)
    n_views = 2 if any(method.takes_views for method in methods) else 1
    tasks, splits = {}, {}
    for size in sizes:
        X, y = _synthetic(kind_of(methods), size, n_features, random_state)
        tasks[size] = np.array_split(X, n_views, axis=1), y
        splits[size] = [np.split(np.arange(len(y)), [-_TEST_ROWS])] * (1 + repeats)
    shared: dict[str, Any] = {"hide": hide, "baselines": baselines, "random_state": random_state}
    runs = compare(models, tasks, outer=splits, n_iter=0, n_jobs=1, names=names, **shared).runs
    runs["method"] = runs["method"].replace(names or {})
    runs["repeat"] -= 1  # the first fit is not counted
    runs = runs[runs["repeat"] >= 0].reset_index(drop=True)
    result = Timing(runs)
    if out is not None:
        settings = {"rows": sizes, "n_features": n_features, "repeats": repeats, **shared}
        settings["methods"] = {method.name: one_line(method.model) for method in methods}
        write_report(
            Path(out, "timing"), runs, result._report(), {"figure": result.figure()}, settings
        )
    return result


def _synthetic(
    kind: TaskName, size: int, n_features: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`size` rows to fit, followed by the few that `compare` needs for its scores."""
    rng = np.random.default_rng(seed)
    n_novel = 2 if kind == "novelty detection" else 0  # among the training rows, and never fitted
    n_rows = size + n_novel + _TEST_ROWS
    X, y = rng.normal(size=(n_rows, n_features)), np.resize([1, -1], n_rows)
    direction = np.full(n_features, n_features**-0.5)
    if kind == "regression":
        return X, np.sin(X @ direction) + rng.normal(0, 0.1, n_rows)
    if kind == "novelty detection":
        y[n_novel:-_TEST_ROWS] = 1
        y[:n_novel] = -1
    return X + 1.5 * np.outer(y, direction), y
