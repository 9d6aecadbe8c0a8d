"""This checkout beside an older one: `python release.py FOLDER`, where FOLDER holds `twinview/`.

Each side runs in a process of its own, and the two take turns case by case.
"""

import os
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import compile_routes, digits, fit_seconds, gaussians, seconds, table

from twinview import SVM, TSVM, Classifier, LpMKL, MvLapTSVM, Search
from twinview.data import load_digits

ROOT = Path(__file__).resolve().parents[1]
PAPER_GRID = list(2.0 ** np.arange(-7, 7.5, 0.5))
WEIGHTS = {f"formulation__{name}": PAPER_GRID for name in ("C", "ridge", "manifold", "consensus")}


def rbf(formulation: Any, data: Any, repeats: int = 3, solver: str = "auto") -> float:
    return fit_seconds(Classifier(formulation, kernel="rbf", solver=solver), *data, repeats)


def search(formulation: Any, repeats: int, grid: Any = None) -> float:
    X, y = digits()
    model = Search(Classifier(formulation, kernel="rbf"), grid, n_iter=100, cv=4, refit=False)
    taken = seconds(lambda: model.fit(X, y), repeats)
    if not model.cv_results_["gap"].max() <= 1e-6:
        raise RuntimeError("A candidate was not certified.")
    return taken


def pinball() -> Any:
    return runpy.run_path(str(ROOT / "examples" / "pinball.py"))["PinballTSVM"]()


def ten_classes() -> tuple[np.ndarray, np.ndarray]:
    (X,), y = load_digits(("fou",))
    rows = np.random.default_rng(0).permutation(len(y))[:600]
    return X[rows], y[rows]


CASES: dict[str, Callable[[], float]] = {
    "RBF SVM, 2,000 rows": lambda: rbf(SVM(), digits(2000, 0, ("fou",))),
    "RBF TSVM, 2,000 rows": lambda: rbf(TSVM(), digits(2000, 0, ("fou",))),
    "RBF MvLapTSVM, 2,000 rows, half labelled": lambda: rbf(MvLapTSVM(), digits(1000, 1000)),
    "RBF LpMKL, 2,000 rows, half labelled": lambda: rbf(LpMKL(), digits(1000, 1000)),
    "RBF TSVM, ten classes, 600 rows": lambda: rbf(TSVM(), ten_classes()),
    # The cases of speed.py.
    "RBF MvLapTSVM, 320 rows": lambda: rbf(MvLapTSVM(), digits(), 11),
    'The same with `solver="fast"`': lambda: rbf(MvLapTSVM(), digits(), 11, "fast"),
    "`Search` of it, 100 candidates x 4 folds": lambda: search(MvLapTSVM(), 3),
    "The same over its weights alone": lambda: search(MvLapTSVM(), 3, WEIGHTS),
    "`Search` of the pinball variant": lambda: search(pinball(), 1),
    "Linear MvLapTSVM, 10,000 rows, no graph": lambda: fit_seconds(
        Classifier(MvLapTSVM(manifold=0)), *gaussians(10_000, 50), 7
    ),
}


def rows(older: str) -> Iterator[list[Any]]:
    def start(folder: str | Path) -> subprocess.Popen:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.Popen([sys.executable, __file__], env=environment, **pipes)

    def ask(process: Any, name: str) -> float:
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with start(older) as old, start(ROOT.parent) as new:
        for process in (old, new):
            ask(process, "")  # wait until it is ready
        for name in CASES:
            before, now = ask(old, name), ask(new, name)
            yield [name, before, now, before / now]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        table(["Case", "Older, s", "This, s", "Ratio"], rows(sys.argv[1]))
    else:
        compile_routes()
        for line in sys.stdin:
            print(CASES[line.strip()]() if line.strip() else 0, flush=True)
