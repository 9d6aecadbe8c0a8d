"""twinview against MvLapTSVM in plain cvxpy: single fits, a search, and 10,000 labelled rows."""

import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baseline import fit_as_printed
from common import compile_routes, digits, fit_seconds, gaussians, seconds, table
from sklearn.base import clone

from twinview import Classifier, MvLapTSVM, Search

PINBALL = Path(__file__).parents[1] / "examples" / "pinball.py"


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
    search = Search(Classifier(formulation, kernel="rbf"), n_iter=100, cv=4, refit=False)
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
    yield row("Default fit", fit_seconds(model, X, y, 7), base)
    yield row('`solver="fast"`', fit_seconds(model.set_params(solver="fast"), X, y, 7), base)
    yield row("`Search`, per fit", search_seconds(MvLapTSVM(), X, y), base)
    pinball = runpy.run_path(str(PINBALL))["PinballTSVM"]()
    yield row("`Search` of the pinball variant, per fit", search_seconds(pinball, X, y), base)
    X, y = gaussians(10_000, 50)
    model = Classifier(MvLapTSVM(manifold=0))
    yield row("Linear, 10,000 rows, no graph", fit_seconds(model, X, y), baselines(model, X, y, 1))


if __name__ == "__main__":
    compile_routes()
    table(["Case", "twinview, s", "Multiplied out, s", "Ratio", "As printed, s", "Ratio"], rows())
