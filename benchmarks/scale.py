"""Time and peak memory against the number of rows. `python scale.py FIGURE` also plots them."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from common import fit_seconds, gaussians, seconds, table
from matplotlib.figure import Figure

from twinview import Classifier, MvLapTSVM, MvTSVM
from twinview.geometry.graphs import distances

KERNEL, LINEAR = "RBF, 300 landmarks, 7 neighbours", "Linear, no graph"
CASES = [(KERNEL, n) for n in (10_000, 30_000, 100_000)] + [(LINEAR, 10**k) for k in (4, 5, 6)]


def measure(case: tuple[str, int]) -> list[Any]:
    name, n = case
    X, y = gaussians(n, 8 if name == KERNEL else 50)
    model = Classifier(MvTSVM())
    if name == KERNEL:
        y[n // 10 :] = np.nan
        model = Classifier(MvLapTSVM(), kernel="rbf", n_components=300, n_neighbors=7)
    model.fit([view[:400] for view in X], y[:400])  # imports and first-call caches
    repeats = 3 if n <= 10_000 else 1
    total = fit_seconds(model, X, y, repeats)
    search = seconds(lambda: [distances(v, 7) for v in X], repeats) if name == KERNEL else 0.0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [name, n, total, search, total - search, peak, f"{model.certificate_.gap:.0e}"]


def plot(rows: list[list[Any]], path: str) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in (KERNEL, LINEAR):
        axes.loglog(*zip(*(row[1:3] for row in rows if row[0] == name)), "o-", label=name)
    axes.set(xlabel="Training rows", ylabel="Seconds a certified fit, one thread")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    # A process for each case, so that its peak memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, CASES))
    table(["Model", "Rows", "Fit, s", "Neighbours, s", "The rest, s", "Peak, GB", "Gap"], rows)
    if len(sys.argv) > 1:
        plot(rows, sys.argv[1])
