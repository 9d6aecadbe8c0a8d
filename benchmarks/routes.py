"""The measurements behind solver="auto" and behind the fast path's choice of method."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any
from unittest.mock import patch

import daqp
import numpy as np
from common import digits, seconds, table

from twinview import SVM2K, Classifier, LapTSVM, MvLapTSVM, Search
from twinview.solvers.routes import fast as route
from twinview.solvers.routes.dense import dense_interior, pivoting
from twinview.solvers.routes.interior import interior_point


def cvxpy_solvers() -> Iterator[list[Any]]:
    """Whole fits at 12 random points of the paper's grid: the mean time, and the failures."""
    rng = np.random.default_rng(0)
    for kernel, kind in product(("rbf", "linear"), (LapTSVM, SVM2K, MvLapTSVM)):
        X, y = digits()
        names = [name for name in kind().get_params() if name != "epsilon"]
        points = [{name: 2 ** rng.uniform(-7, 7) for name in names} for _ in range(12)]
        cells: list[Any] = []
        for solver in ("clarabel", "osqp"):
            models = [Classifier(kind(**p), kernel=kernel, solver=solver) for p in points]
            times = [fit(model, X[: 1 + kind.multi_view], y) for model in models]
            cells += [np.mean(times), max(times), sum(not m.certificate_.ok for m in models)]
        yield [kind.__name__, kernel, *cells]


def fit(model: Classifier, X: Any, y: Any) -> float:
    return seconds(lambda: model.fit(X, y), 1)


def sizes() -> Iterator[list[Any]]:
    for labelled in (160, 400, 700, 1200):
        X, y = digits(labelled, 160)
        models = [
            Classifier(MvLapTSVM(), kernel="rbf", solver=s) for s in ("clarabel", "osqp", "fast")
        ]
        yield [labelled, 3 * labelled // 2, *(fit(model, X, y) for model in models)]


def active_set(qp: Any) -> None:
    G, c, Et = qp.dense
    sense = np.r_[np.zeros(len(c)), np.full(len(qp.e), 5)].astype(np.intc)
    daqp.solve(G, c, Et, np.r_[qp.high, qp.e], np.r_[qp.low, qp.e], sense, primal_tol=1e-11)


def box_qps() -> Iterator[list[Any]]:
    """Milliseconds a QP, on those of a real search. Pivoting falls back on PIQP when it cycles."""
    methods = [
        lambda qp: next(pivoting(qp, None), None) or next(dense_interior(qp)),
        active_set,
        lambda qp: next(dense_interior(qp)),
        lambda qp: next(interior_point(qp, 1e-6)),
    ]
    cases = [(MvLapTSVM, "rbf", 160), (SVM2K, "rbf", 160), (MvLapTSVM, "rbf", 700)]
    for kind, kernel, labelled in [*cases, (MvLapTSVM, "linear", 160), (MvLapTSVM, "linear", 700)]:
        qps = captured(Classifier(kind(), kernel=kernel), *digits(labelled))
        for qp in qps:
            qp.dense  # noqa: B018  (formed once, outside the timing)
        times = [1e3 * np.mean([once(method, qp) for qp in qps]) for method in methods]
        yield [kind.__name__, kernel, len(qps[0].f), qps[0].n_features, *times]


def once(method: Any, qp: Any) -> float:
    return seconds(lambda: method(qp), 1)


def captured(model: Classifier, X: Any, y: Any) -> list[Any]:
    with patch.object(route, "_answers", wraps=route._answers) as spy:
        Search(model, n_iter=8, refit=False).fit(X, y)
    calls = spy.call_args_list
    return [call.args[0] for call in calls[:: len(calls) // 8]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    columns = [
        f"{s} {what}" for s in ("Clarabel", "OSQP") for what in ("mean, s", "worst, s", "failed")
    ]
    table(["Model", "Kernel", *columns], cvxpy_solvers())
    table(["Labelled rows", "Multipliers", "Clarabel, s", "OSQP, s", "Fast, s"], sizes())
    methods = ["Pivoting", "DAQP", "PIQP", "Low-rank interior point"]
    table(["Model", "Kernel", "Multipliers", "Features", *methods], box_qps())
