"""Linear models: `CrammerSinger` beside liblinear, and every built-in model as the rows grow.

Run with `python benchmarks/linear.py`, or give the names of some models.
"""

import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
from common import compile_routes, each_in_a_process, for_task, gaussians, peak_gigabytes, table
from sklearn.base import BaseEstimator
from sklearn.svm import LinearSVC

from twinview import Classifier, CrammerSinger
from twinview.formulations import built_in

COLUMNS, FEW, MANY = 20, 2_000, 20_000
SEMI_SUPERVISED = {"LapKLR", "LapRLS", "LapSVM", "LapTSVM", "MvLapSVM", "MvLapTSVM", "S3VM"}
SEMI_SUPERVISED |= {"CoRLS", "LapSVR"}


def cpu_seconds(model: BaseEstimator, X: object, y: np.ndarray) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def beside_liblinear() -> Iterator[list[object]]:
    """liblinear runs at its default tolerance, and without a bias, like `CrammerSinger`."""
    compile_routes()
    for classes in (3, 10):
        rng = np.random.default_rng(0)
        y = rng.integers(classes, size=5000)
        X = rng.normal(size=(5000, COLUMNS)) + 0.4 * rng.normal(size=(classes, COLUMNS))[y]
        model = Classifier(CrammerSinger())
        ours = cpu_seconds(model, X, y)
        peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, random_state=0)
        theirs = cpu_seconds(peer, X, y)
        yield [classes, ours, theirs, model.certificate_.ok and ours <= 3 * theirs + 0.1]


def as_rows_grow(names: list[str]) -> list[list[object]]:
    """The memory is the peak of the process so far, which is at least that of the model."""
    warnings.simplefilter("ignore")
    compile_routes()
    rows: list[list[object]] = []
    for name in names:
        formulation, times, certified = built_in()[name](), [], True
        for n in (FEW, MANY):
            model, X, y = for_task(formulation, *gaussians(n, COLUMNS, 1 + formulation.multi_view))
            if name in SEMI_SUPERVISED:
                y[n // 10 :] = np.nan
            times.append(cpu_seconds(model.set_params(kernel="linear"), X, y))
            certified &= model.certificate_.ok
        memory = peak_gigabytes()
        met = times[1] < 10 and times[1] <= 15 * times[0] + 0.5 and memory < 1
        rows.append([name, *times, memory, certified, met])
    return rows


if __name__ == "__main__":
    table(["Classes", "CrammerSinger, s", "liblinear, s", "Target met"], beside_liblinear())
    models = sys.argv[1:] or list(built_in())
    header = ["Model", f"{FEW:,} rows, s", f"{MANY:,} rows, s", "GB", "Certified", "Target met"]
    batches = [models[start : start + 7] for start in range(0, len(models), 7)]
    table(header, (row for rows in each_in_a_process(as_rows_grow, batches) for row in rows))
