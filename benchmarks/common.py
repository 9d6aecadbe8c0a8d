"""Data and timing for the benchmarks. Importing this pins the linear algebra to one thread."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

import numpy as np
import sklearn.svm  # noqa: F401  (loads every BLAS before the limit is set)
from threadpoolctl import threadpool_limits

from twinview.data import load_digits

threadpool_limits(1)


def seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def fit_seconds(model: Any, X: Any, y: Any, repeats: int = 3) -> float:
    """The median time of a fit from the raw rows. An uncertified fit is an error."""
    taken = seconds(lambda: model.fit(X, y), repeats)
    if not model.certificate_.ok:
        raise RuntimeError(f"{model} was not certified: {model.certificate_}")
    return taken


def digits(
    labelled: int = 160, unlabelled: int = 160, views: tuple[str, ...] = ("fou", "kar")
) -> tuple[list[np.ndarray], np.ndarray]:
    """2 against 4, or even against odd where more than their 400 rows are wanted."""
    X, y = load_digits(views)
    n = labelled + unlabelled
    pool = np.flatnonzero(np.isin(y, (2, 4)) | (n > 400))
    rows = np.random.default_rng(0).permutation(pool)[:n]
    labels = (y[rows] if n <= 400 else y[rows] % 2).astype(float)
    labels[labelled:] = np.nan
    return [view[rows] for view in X], labels


def gaussians(n: int, d: int, n_views: int = 2) -> tuple[list[np.ndarray], np.ndarray]:
    """Two unit Gaussians whose means are 2.5 apart in each view: about 11% Bayes error a view."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n).astype(float)
    return [rng.normal(size=(n, d)) + 2.5 / np.sqrt(d) * y[:, None] for _ in range(n_views)], y


def table(header: list[str], rows: Iterable[list[Any]]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
