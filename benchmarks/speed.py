"""MvLapTSVM against plain cvxpy, `Search` against `GridSearchCV(SVC())`, and many small fits."""

import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from baseline import fit_as_printed
from common import compile_routes, digits, fit_seconds, gaussians, seconds, table
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from twinview import SVM, Classifier, MvLapTSVM, Search
from twinview.data.public_sets import load_keel

PINBALL = Path(__file__).parents[1] / "examples" / "pinball.py"
SEARCHED_SETS = ("wdbc", "pima", "vehicle1", "yeast1", "mammographic", "contraceptive")
C_GRID, GAMMA_GRID = list(2.0 ** np.arange(-5, 16, 2)), list(2.0 ** np.arange(-11, 1, 2))


def baselines(model: Classifier, X: Any, y: Any, repeats: int) -> list[float]:
    optimum, values = clone(model).fit(X, y).certificate_.primal, []
    times = [
        seconds(lambda out=out: values.append(fit_as_printed(model, X, y, out)), repeats)  # type: ignore[misc]
        for out in ((False, True) if model.formulation.manifold else (False,))
    ]
    if any(abs(value / optimum - 1) > 2e-6 for value in values):
        raise RuntimeError(f"The baseline reached {values}, and twinview {optimum}.")
    return [times[0], times[-1]]


def search_seconds(formulation: Any, X: Any, y: Any) -> float:
    search = Search(Classifier(formulation, kernel="rbf"), "paper", n_iter=100, cv=4, refit=False)
    taken = seconds(lambda: search.fit(X, y), 1)
    if not search.cv_results_["gap"].max() <= 1e-6:
        raise RuntimeError("A candidate was not certified.")
    return taken / 400


def rows() -> Iterator[list[Any]]:
    def row(name: str, ours: float, theirs: list[float]) -> list[Any]:
        return [name, ours, theirs[1], theirs[1] / ours, theirs[0], theirs[0] / ours]

    X, y = digits()
    model = Classifier(MvLapTSVM(), kernel="rbf")
    base = baselines(model, X, y, 3)
    yield row('`solver="cvxpy"`', fit_seconds(model.set_params(solver="cvxpy"), X, y, 7), base)
    yield row('`solver="fast"`', fit_seconds(model.set_params(solver="fast"), X, y, 7), base)
    yield row("`Search`, per fit", search_seconds(MvLapTSVM(), X, y), base)
    pinball = runpy.run_path(str(PINBALL))["PinballTSVM"]()
    yield row("`Search` of the pinball variant, per fit", search_seconds(pinball, X, y), base)
    X, y = gaussians(10_000, 50)
    model = Classifier(MvLapTSVM(manifold=0))
    yield row("Linear, 10,000 rows, no graph", fit_seconds(model, X, y), baselines(model, X, y, 1))


def grid_search_row(name: str) -> list[Any]:
    """An RBF SVM over 11 x 6 candidates, on the same four folds of 500 standardised rows."""
    (X,), y = load_keel(name)
    chosen = np.random.default_rng(0).permutation(len(y))[:500]
    X, y, folds = scale(X[chosen]), y[chosen], StratifiedKFold(4)
    grid = {"formulation__C": C_GRID, "gamma": GAMMA_GRID}
    ours = Search(Classifier(SVM(), kernel="rbf"), grid, n_iter=None, cv=folds)
    theirs = GridSearchCV(SVC(), {"C": C_GRID, "gamma": GAMMA_GRID}, cv=folds)
    our_time, their_time = seconds(lambda: ours.fit(X, y), 3), seconds(lambda: theirs.fit(X, y), 3)
    if not ours.cv_results_["gap"].max() <= 1e-6:
        raise RuntimeError(f"A candidate was not certified on {name}.")
    return [name, our_time, their_time, our_time / their_time, ours.best_score_, theirs.best_score_]


def small_subproblems() -> Iterator[list[Any]]:
    """Fits whose time goes mostly on other things than the QP, in milliseconds for each."""
    X, y = make_classification(500, 20, n_informative=8, flip_y=0.05, random_state=0)
    grid = {"formulation__C": list(2.0 ** np.arange(-3, 7)), "gamma": list(2.0 ** np.arange(-9, 1))}
    search = Search(Classifier(SVM(), kernel="rbf"), grid, n_iter=None, cv=5, refit=False)
    taken = seconds(lambda: search.fit(scale(X), y))
    if not search.cv_results_["gap"].max() <= 1e-6:
        raise RuntimeError("A candidate was not certified.")
    yield ["`Search` of the RBF `SVM`, 10 x 10 candidates x 5 folds, 500 rows", 1e3 * taken / 500]

    rng = np.random.default_rng(0)
    shares = rng.uniform(0.5, 1.5, 40)
    labels = {
        "equal classes, in order": np.repeat(np.arange(40), 50),
        "unequal classes, shuffled": rng.choice(40, 2000, p=shares / shares.sum()),
    }
    for name, y in labels.items():
        X = 0.7 * rng.normal(size=(40, 20))[y] + rng.normal(size=(2000, 20))
        taken = fit_seconds(Classifier(SVM(), kernel="rbf"), X, y)
        yield [f"RBF `SVM`, 2,000 rows in 40 {name}", 1e3 * taken / 780]

    taken = search_seconds(MvLapTSVM(), *digits())
    yield ["`Search` of MvLapTSVM, 100 candidates x 4 folds, 320 rows", 1e3 * taken]


if __name__ == "__main__":
    compile_routes()
    table(["Case", "twinview, s", "Multiplied out, s", "Ratio", "As printed, s", "Ratio"], rows())
    header = ["Data", "`Search`, s", "`GridSearchCV`, s", "Ratio", "Our accuracy", "Its accuracy"]
    table(header, map(grid_search_row, SEARCHED_SETS))
    table(["Case", "Per fit or pair, ms"], small_subproblems())
