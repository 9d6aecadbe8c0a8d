"""Choose the classifiers' default weights, and measure them against scikit-learn's SVC.

A model that is more than LAG points behind SVC on the CHOOSING tables, with either kernel, has its
weights chosen again, as does a model that is named. That is a coordinate ascent from its defaults,
on the mean of accuracy and balanced accuracy, in which those tables and the papers' data count
equally. A weight moves only for a gain of more than MARGIN points. An uncertified fit scores 0.
The HELD_OUT tables only measure the defaults, and inform no choice.

python benchmarks/defaults.py [MODEL ...] [--only choose|measure] [--cache FOLDER]
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from common import table
from joblib import Memory
from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from twinview import Classifier, SolveError
from twinview.data import load_advertisements, load_digits, load_ionosphere
from twinview.data.public_sets import load_keel
from twinview.formulations import built_in
from twinview.language.formulation import PAPER_GRID, grids, task_of

# KEEL_SETS without ionosphere and the four artificial sets, dealt in turn in alphabetical order.
CHOOSING = (
    *("appendicitis", "cleveland", "dermatology", "flare", "haberman"),
    *("mammographic", "pima", "spectfheart", "vehicle1", "wisconsin"),
)
HELD_OUT = (
    *("bupa", "contraceptive", "ecoli1", "glass1", "lymphography"),
    *("new_thyroid1", "saheart", "tae", "wdbc", "yeast1"),
)
KERNELS = ("linear", "rbf")
SEED = 1000  # no reported experiment uses it
ROWS, FOLDS, PAPER_SPLITS = 300, 3, 4
LAG, MARGIN = 3.0, 0.25
WEIGHTS = [2.0**power for power in (-6, -4, -2, 0, 2, 4)]
# No weight brings these near SVC. Linear SVMPlus is mostly w = 0, so its scores vary by rounding.
LIMITED = ("GEPSVM", "SVMPlus")
CLASSIFIERS = {
    name: kind for name, kind in built_in().items() if task_of(kind()) == "classification"
}


class Split(NamedTuple):
    """`views` and `single` hold all rows, for multi-view models and for the others."""

    kernel: str
    views: list[np.ndarray]
    single: np.ndarray
    y: np.ndarray
    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray


def table_splits(name: str) -> Iterator[Split]:
    """Folds of a standardised table, whose columns are halved into two views."""
    (X,), y = load_keel(name)
    if len(y) > ROWS:
        X, _, y, _ = train_test_split(X, y, train_size=ROWS, stratify=y, random_state=SEED)
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=SEED).split(X, y):
        scaled = StandardScaler().fit(X[train]).transform(X)
        for kernel in KERNELS:
            yield Split(kernel, np.array_split(scaled, 2, axis=1), scaled, y, train, y[train], test)


def paper_splits() -> Iterator[Split]:
    """Six tasks on the papers' three sets, with 10 to 70 labels among 140 rows."""
    digits, digit = load_digits()
    radar, quality = load_ionosphere()
    tasks = [("rbf", *load_advertisements(), 70)]
    tasks += [(kernel, radar, quality, 70) for kernel in KERNELS]
    for kernel, pair, labelled in ("rbf", (3, 5), 10), ("rbf", (1, 7), 40), ("linear", (3, 9), 20):
        rows = np.isin(digit, pair)
        tasks.append((kernel, [X[rows] for X in digits], digit[rows], labelled))
    for kernel, views, y, labelled in tasks:
        for seed in range(SEED, SEED + PAPER_SPLITS):
            train, test = train_test_split(
                np.arange(len(y)), train_size=140, stratify=y, random_state=seed
            )
            _, hidden = train_test_split(
                np.arange(140), train_size=labelled, stratify=y[train], random_state=seed
            )
            both = views[:2]
            if len(views) == 1:
                both.append(PCA(21).fit(views[0][train]).transform(views[0]))
            labels = y[train].astype(float)
            labels[hidden] = np.nan
            yield Split(kernel, both, both[seed % 2], y, train, labels, test[:400])


@cache
def splits(source: str) -> list[Split]:
    return list(paper_splits() if source == "papers" else table_splits(source))


def predictions(name: str, params: dict[str, Any], split: Split) -> np.ndarray | None:
    """The classes of the test rows, or None if the fit is not certified."""
    if name == "SVC":
        baseline = SVC(kernel=split.kernel).fit(split.single[split.train], split.labels)
        return baseline.predict(split.single[split.test])
    kind = CLASSIFIERS[name]
    views = split.views if kind.multi_view else [split.single]
    model = Classifier(kind(**params), kernel=split.kernel)
    try:
        model.fit([X[split.train] for X in views], split.labels)
    except SolveError:
        return None
    return model.predict([X[split.test] for X in views]) if model.certificate_.ok else None


def scores(name: str, params: dict[str, Any], source: str) -> np.ndarray:
    """Mean accuracy and balanced accuracy in percent, with one row for each kernel."""
    found: dict[str, list[list[float]]] = {kernel: [] for kernel in KERNELS}
    for split in splits(source):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            predicted = predictions(name, params, split)
        found[split.kernel].append(
            [
                0 if predicted is None else 100 * metric(split.y[split.test], predicted)
                for metric in (accuracy_score, balanced_accuracy_score)
            ]
        )
    return np.array([np.mean(found[kernel], axis=0) for kernel in KERNELS])


def mean_scores(name: str, params: dict[str, Any], sources: tuple[str, ...]) -> np.ndarray:
    return np.mean([scores(name, params, source) for source in sources], axis=0)


def distances(name: str, params: dict[str, Any], sources: tuple[str, ...]) -> np.ndarray:
    """Points above SVC, laid out as `scores`."""
    return mean_scores(name, params, sources) - mean_scores("SVC", {}, sources)


def merit(name: str, params: dict[str, Any]) -> float:
    return float(mean_scores(name, params, CHOOSING).mean() + papers_score(name, params)) / 2


def papers_score(name: str, params: dict[str, Any]) -> float:
    return float(scores(name, params, "papers").mean())


def ascend(name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Try the weights in turn, the last one first, until none of them moves."""
    axes = {
        weight: [w for w in WEIGHTS if w in grid] if set(grid) <= set(PAPER_GRID) else list(grid)
        for weight, grid in reversed(grids(CLASSIFIERS[name]()).items())
    }
    best, waiting = merit(name, params), list(axes)
    while waiting:
        weight = waiting.pop(0)
        others = [params | {weight: value} for value in axes[weight] if value != params[weight]]
        merits = [merit(name, each) for each in others]
        if max(merits) > best + MARGIN:
            params, best = others[int(np.argmax(merits))], max(merits)
            waiting += [each for each in axes if each != weight and each not in waiting]
    return params


def signed(points: np.ndarray) -> list[str]:
    return [f"{each:+.1f}" for each in points.ravel()]


def choices(names: list[str]) -> Iterator[list[Any]]:
    for name in names or CLASSIFIERS:
        defaults = CLASSIFIERS[name]().get_params()
        points = distances(name, defaults, CHOOSING)
        if not names and (name in LIMITED or points.min() >= -LAG):
            continue
        yield [name, "defaults", *signed(points), papers_score(name, defaults)]
        chosen = ascend(name, defaults)
        if chosen != defaults:
            moved = ", ".join(f"{k}={v:g}" for k, v in chosen.items() if v != defaults[k])
            points = distances(name, chosen, CHOOSING)
            yield [name, moved, *signed(points), papers_score(name, chosen)]


def measurements(names: list[str]) -> Iterator[list[Any]]:
    for name in names or CLASSIFIERS:
        yield [name, *signed(distances(name, CLASSIFIERS[name]().get_params(), HELD_OUT))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--only", choices=["choose", "measure"])
    parser.add_argument("--cache", help="keep the scores here; empty it when a model changes")
    arguments = parser.parse_args()
    scores = Memory(arguments.cache, verbose=0).cache(scores)
    columns = ["Linear", "Linear, balanced", "RBF", "RBF, balanced"]
    if arguments.only != "measure":
        table(["Model", "Weights", *columns, "Papers' data"], choices(arguments.models))
    if arguments.only != "choose":
        table(["Model, on the held-out tables", *columns], measurements(arguments.models))
