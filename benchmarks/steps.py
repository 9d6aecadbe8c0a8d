"""Granular balls and random layers: their cost on many rows, and their accuracy on real sets.

python steps.py scale
python steps.py accuracy --out FOLDER --jobs 2
"""

import argparse
from typing import Any

from common import compile_routes, each_in_a_process, fit_seconds, gaussians, peak_gigabytes, table

from twinview import GBTSVM, LSSVM, TSVM, Classifier, RandomLayer, compare
from twinview.data.public_sets import KEEL_SETS, load_keel

LARGE = {
    "GBTSVM, linear": Classifier(GBTSVM()),
    "RVFL, 200 hidden units": Classifier(LSSVM(), kernel=RandomLayer(200)),
}
LAYER_GRID = {
    "formulation__C": [2.0**k for k in range(-7, 8)],
    "kernel__n_hidden": [25, 50, 100, 200],
    "kernel__activation": ["sigmoid", "relu", "tanh", "sine"],
}
METHODS = {
    "GBTSVM": Classifier(GBTSVM(), kernel="rbf"),
    "TSVM": Classifier(TSVM(), kernel="rbf"),
    "RVFL": (Classifier(LSSVM(), kernel=RandomLayer()), LAYER_GRID),
    "ELM": (Classifier(LSSVM(), kernel=RandomLayer(direct=False)), LAYER_GRID),
}
NOISES = (0, 0.2)


def measure(case: tuple[str, int]) -> list[Any]:
    compile_routes()
    model, (X, y) = LARGE[case[0]], gaussians(case[1], 20, 1)
    taken = fit_seconds(model, X, y, 3 if case[1] == 10_000 else 1)
    return [*case, taken, peak_gigabytes(), f"{model.certificate_.gap:.0e}"]


def scale() -> None:
    cases = [(name, n) for name in LARGE for n in (10_000, 100_000)]
    table(["Model", "Rows", "Fit, s", "Peak, GB", "Gap"], each_in_a_process(measure, cases))


def accuracy(options: argparse.Namespace) -> None:
    """On every set of experiments/benchmark.py that has 250 to 800 rows."""
    sets = {name: load_keel(name) for name in KEEL_SETS}
    names = [name for name, (_, y) in sets.items() if 250 <= len(y) <= 800][: options.sets]
    result = compare(
        METHODS,
        {name: sets[name] for name in names},
        repeats=options.repeats,
        label_noise=NOISES,
        scale="standard",
        n_iter=20,
        cv=3,
        out=options.out,
        n_jobs=options.jobs,
    )
    runs = result.runs
    print(f"{len(names)} sets: {', '.join(names)}. Failed runs: {(runs['error'] != '').sum()}.")
    seconds = runs.set_index(["method", "task", "label_noise", "repeat"]).sort_index()
    seconds = seconds[["tune_seconds", "fit_seconds"]]
    levels = [result.select(label_noise=noise) for noise in NOISES]

    def row(method: str) -> list[Any]:
        cells: list[Any] = [method]
        for level in levels:
            # A run that failed is left out of its set's mean.
            scores = level.runs[level.runs["method"] == method].groupby("task")["accuracy"].mean()
            cells.append(f"{scores.mean():.1f}")
            if method == "SVC":
                cells += ["", ""]
            else:
                cells.append("/".join(map(str, level.win_tie_loss(method).loc["SVC"])))
                cells.append(float(level.wilcoxon(method).set_index("other")["p"]["SVC"]))
        return [*cells, *(seconds.loc[method] / seconds.loc["SVC"]).median()]

    header = ["Method"]
    for noise in NOISES:
        header += [f"Accuracy, {noise:.0%} noise", "Wins/ties/losses", "p"]
    table([*header, "Tuning time / SVC's", "Fit time / SVC's"], map(row, [*METHODS, "SVC"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scale", "accuracy"])
    parser.add_argument("--out", help="a folder for the runs, from which a later call resumes")
    parser.add_argument("--sets", type=int, help="use only the first so many sets")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    if given.part == "scale":
        scale()
    else:
        accuracy(given)
