"""Time and peak memory of large fits. `python scale.py FIGURE` also plots them against the rows."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import (
    compile_routes,
    documents,
    each_in_a_process,
    fit_seconds,
    gaussians,
    peak_gigabytes,
    seconds,
    table,
)
from matplotlib.figure import Figure
from sklearn.datasets import dump_svmlight_file
from sklearn.neighbors import NearestNeighbors

from twinview import TSVM, Classifier, MvLapTSVM, MvTSVM
from twinview.data import load_digits
from twinview.geometry.graphs import distances

KERNEL, LINEAR = "MvLapTSVM, RBF, 300 landmarks", "MvTSVM, linear"
CLASSES, VIEWS, DIGITS = "TSVM, RBF, 100 classes", "MvLapTSVM, RBF, 20 views", "Ten digits, 6 views"
CASES = [(KERNEL, n) for n in (10_000, 30_000, 100_000)] + [(LINEAR, 10**k) for k in (4, 5, 6)]
CASES += [(CLASSES, 2000), (VIEWS, 320), (DIGITS, 2000)]


def problem(name: str, n: int) -> tuple[Classifier, Any, np.ndarray]:
    if name == LINEAR:
        return Classifier(MvTSVM()), *gaussians(n, 50)
    if name == CLASSES:
        rng, y = np.random.default_rng(0), np.arange(n) % 100
        X = rng.normal(size=(100, 20))[y] + rng.normal(size=(n, 20))
        return Classifier(TSVM(), kernel="rbf"), X, y
    model = Classifier(MvLapTSVM(), kernel="rbf", n_components=300 if name == KERNEL else None)
    if name == DIGITS:
        X, y = load_digits(("fou", "fac", "kar", "pix", "zer", "mor"))
        return model, X, np.where(np.arange(n) % 4, np.nan, y)
    X, y = gaussians(n, 8, 2 if name == KERNEL else 20)
    y[n // (10 if name == KERNEL else 2) :] = np.nan
    return model, X, y


def measure(case: tuple[str, int]) -> list[Any]:
    compile_routes()
    model, X, y = problem(*case)
    taken = fit_seconds(model, X, y, 3 if case[1] == 10_000 else 1)
    return [*case, taken, peak_gigabytes(), f"{model.certificate_.gap:.0e}"]


def graphs() -> Iterator[list[Any]]:
    """The recall is that of 500 rows' 7 neighbours."""
    rng = np.random.default_rng(0)
    for spanned in (50, 10):
        basis = np.linalg.qr(rng.normal(size=(50, spanned)))[0]
        for n in (20_000, 200_000):
            X, found = gaussians(n, spanned, 1)[0][0] @ basis.T, []
            taken = seconds(lambda X=X, to=found: to.append(distances(X, 7, approximate=True)), 1)
            true = NearestNeighbors(n_neighbors=8).fit(X).kneighbors(X[:500])[1][:, 1:]
            recall = np.mean([np.isin(each, ours) for each, ours in zip(true, found[0].index)])
            exact = seconds(lambda X=X: distances(X, 7), 1) if n == 20_000 else ""
            yield [spanned, n, taken, 100 * recall, exact]


def commands() -> Iterator[list[Any]]:
    """Whole processes. The first starts with no compiled code."""

    def run(name: str, *arguments: str) -> list[Any]:
        ended = []
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder) / "cache")}
        options: dict[str, Any] = {"env": environment, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, *arguments], **options) as process:
            taken = seconds(lambda: ended.extend(os.wait4(process.pid, 0)), 1)
        if ended[1]:
            raise RuntimeError(f"{arguments} failed.")
        return [name, taken, ended[2].ru_maxrss * 1024 / 1e9]

    with tempfile.TemporaryDirectory() as folder:
        start = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import common"
        yield run("Every compiled route, first call", "-c", f"{start}; common.compile_routes()")
        yield run("The same, from the cache", "-c", f"{start}; common.compile_routes()")
        path, out = (str(Path(folder) / name) for name in ("text.libsvm", "model.npz"))
        dump_svmlight_file(*documents(), path)
        for model in ("SVM", "TSVM"):
            fit = ["-m", "twinview", "fit", model, path, "--out", out]
            yield run(f"`twinview fit {model}`, 20,000 x 50,000 LIBSVM file", *fit)


def plot(rows: list[list[Any]], path: str) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in (KERNEL, LINEAR):
        axes.loglog(*zip(*(row[1:3] for row in rows if row[0] == name)), "o-", label=name)
    axes.set(xlabel="Training rows", ylabel="Seconds per certified fit, one thread")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    table(["Process", "Time, s", "Peak, GB"], commands())
    rows = list(each_in_a_process(measure, CASES))
    table(["Model", "Rows", "Fit, s", "Peak, GB", "Gap"], rows)
    if len(sys.argv) > 1:
        plot(rows, sys.argv[1])
    table(["Dimensions spanned", "Rows", "Approximate, s", "Recall, %", "Exact, s"], graphs())
