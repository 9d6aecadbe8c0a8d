"""Data and timing for the benchmarks. Importing this pins the linear algebra to one thread."""

import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import cvxpy as cp
import numpy as np
import sklearn.svm  # noqa: F401  (loads every BLAS before the limit is set)
from scipy import sparse
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from twinview import PSVM2V, SVM, TSVM, Classifier, Margin
from twinview.data import load_digits
from twinview.estimators.estimator import estimator_for
from twinview.language.formulation import Formulation, task_of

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
    """Two unit Gaussians whose means are 2.5 apart in each view: a Bayes error of 11% per view."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n).astype(float)
    return [rng.normal(size=(n, d)) + 2.5 / np.sqrt(d) * y[:, None] for _ in range(n_views)], y


def for_task(formulation: Formulation, X: list[np.ndarray], y: np.ndarray) -> tuple[Any, ...]:
    """The estimator, and Gaussian classes as its data: noisy targets, or rows off the origin."""
    model, task = estimator_for(formulation), task_of(formulation)
    if task == "regression":
        y = y + np.random.default_rng(1).normal(0, 0.3, len(y))
    return model, [view + 2 for view in X] if task == "novelty detection" else X, y


def documents(n: int = 20_000, width: int = 50_000) -> tuple[Any, np.ndarray]:
    """Rows of unit length with 100 entries each, labelled by a noisy linear rule."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, width), density=100 / width, format="csr", rng=rng)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    X = normalize(X)
    scores = X @ rng.normal(size=width)
    return X, 1.0 * (scores + 0.3 * scores.std() * rng.normal(size=n) > 0)


class Lasso(SVM):
    def primal(self, data: Margin) -> cp.Problem:
        loss = data.weights @ cp.logistic(-cp.multiply(data.y, data.outputs[0]))
        return cp.Problem(cp.Minimize(cp.norm1(data.w[0]) + 10 * loss))


class ElasticNet(SVM):
    def primal(self, data: Margin) -> cp.Problem:
        problem = super().primal(data)
        return cp.Problem(cp.Minimize(problem.objective.expr + cp.norm1(data.w[0]) / 10))


def compile_routes() -> None:
    """Load or compile the machine code, which happens once per process and is timed apart."""
    from twinview.geometry.compiled import nearest_pairs  # this imports numba

    (X,), y = gaussians(8000, 5, 1)
    Classifier(TSVM(), solver="fast").fit(X, y)
    Classifier(TSVM(), solver="fast", kernel="rbf").fit(X[:1100], y[:1100])
    X, y = documents(2100, 2100)
    Classifier(SVM(), solver="fast").fit(X, y)
    long = X[:200]  # each type of index is compiled apart
    long.indices, long.indptr = long.indices.astype(np.int64), long.indptr.astype(np.int64)
    for formulation in Lasso(), ElasticNet():
        for rows in X[:200], long, gaussians(200, 300, 1)[0][0]:
            Classifier(formulation, solver="fast").fit(rows, y[:200])
    views, y = gaussians(600, 20)
    Classifier(SVM(), solver="fast", kernel="rbf").fit(views[0], y)
    Classifier(PSVM2V(), solver="fast", kernel="rbf").fit(views, y)
    nearest_pairs(views[0], 2)


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def each_in_a_process(measure: Callable[[Any], Any], cases: Iterable[Any]) -> Iterable[Any]:
    """So that each case's peak memory is its own."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        yield from pool.map(measure, cases)


def table(header: list[str], rows: Iterable[list[Any]]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
