"""One tree serves many subproblems, and gives the results that a tree for each would."""

import gc
import sys
import warnings
import weakref
from collections import Counter
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from random_models import draw
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from twinview import SVM, TSVM, Classifier, MarginFormulation, MvLapSVM, MvLapTSVM, Search
from twinview.estimators.fitting import plan, sharing

X, Y = make_blobs(72, 4, centers=4, cluster_std=4, random_state=0)
X, GROUPS = X / 5, np.random.default_rng(0).uniform(-0.1, 2, len(Y))
SETTINGS = {"scale": 1.0}


def with_and_without_sharing(run):
    shared = run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharing, "MOST_TREES", 0)
        return shared, run()


@pytest.fixture
def counts(monkeypatch):
    """How many primals were built, and how many were analysed."""
    found = {"build_primal": 0, "Tree": 0}
    for name in found:

        def counted(*given, name=name, original=getattr(sharing, name)):  # noqa: B008
            found[name] += 1
            return original(*given)

        monkeypatch.setattr(sharing, name, counted)
    return found


def test_a_search_builds_one_tree_for_each_weight_and_analyses_it_once_for_each_fold(counts):
    grid = {"formulation__C": [0.5, 2.0], "gamma": [0.1, 0.3, 1.0]}
    Search(Classifier(SVM(), kernel="rbf"), grid, cv=3, refit=False).fit(X, Y % 2)
    assert counts == {"build_primal": 2, "Tree": 2 * 3}


def test_the_planes_of_all_pairs_of_one_size_have_one_tree_and_one_analysis(counts):
    Classifier(MvLapTSVM(), kernel="rbf", views=[[0, 1], [2, 3]]).fit(X, Y)
    assert counts == {"build_primal": 1, "Tree": 1}


def variant(loss):
    def primal(self, data):
        hinge = cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
        objective = cp.sum_squares(data.w[0]) + data.weights @ hinge + loss(data, hinge)
        return cp.Problem(cp.Minimize(objective))

    return type("Variant", (MarginFormulation,), {"primal": primal})()


def by_sign(data, hinge):
    return cp.sum(hinge) * (1 if data.row_data("s").X.is_nonneg() else 5)


LOSSES = {
    "count": lambda data, hinge: 30 * cp.sum(hinge) / data.n_labelled,
    "other classes": lambda data, hinge: data.views[0].rest.shape[0] / 30 * cp.sum(hinge),
    "mean": lambda data, hinge: cp.abs(cp.mean(data.outputs[0]) - cp.mean(data.y)),
    "mean of rows": lambda data, hinge: cp.square(cp.mean(data.views[0].X, axis=0) @ data.w[0]),
    "sign": by_sign,
    "values of y": lambda data, hinge: (data.y.value > 0) @ hinge,
    "values of rows": lambda data, hinge: np.linalg.norm(data.views[0].X.value, axis=1) @ hinge,
    "kernel": lambda data, hinge: abs(data.views[0].kernel(*[data.views[0].X] * 2))[0] @ hinge,
    "row data": lambda data, hinge: cp.abs(data.row_data("s").X) @ hinge,
    "state": lambda data, hinge: data.state("cost", data.weights.value**2) @ hinge,
    "rows as a matrix": lambda data, hinge: cp.sum_squares(data.views[0].X.T @ data.outputs[0]),
    "graph": lambda data, hinge: data.views[0].roughness(data.w[0]),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:The primal of Variant")
def test_pairs_of_classes_get_the_same_planes_as_without_sharing(name, weighted):
    rows = slice(4 * weighted, None)  # then the classes have unequal sizes too

    def run():
        weights = np.linspace(0.5, 2, len(Y))[rows] if weighted else None
        model = Classifier(variant(LOSSES[name]), kernel="rbf")
        model.fit(X[rows], Y[rows], weights, row_data={"s": GROUPS[rows]})
        assert model.certificate_.ok
        return model.decision_function(X)

    np.testing.assert_array_equal(*with_and_without_sharing(run))


def test_a_global_that_changes_between_fits_is_seen(monkeypatch):
    model = Classifier(variant(lambda data, hinge: SETTINGS["scale"] * cp.sum(hinge)))
    before = model.fit(X, Y).certificate_.primal
    monkeypatch.setitem(SETTINGS, "scale", 3.0)
    assert model.fit(X, Y).certificate_.primal > 1.5 * before


def test_an_idle_tree_keeps_no_space_alive():
    fitted = Classifier(TSVM(), kernel="rbf")._plan(X, Y, None)
    trees, space = fitted.cache.trees, weakref.ref(fitted.geometry.spaces[0])
    del fitted
    gc.collect()
    assert trees and space() is None


def searched(seed, task):
    """The optimum and the decision values of each fit in a search of a random formulation."""
    case, found = draw(seed, task=task), []

    def record(model, X, y):
        found.append([model.certificate_.primal, *np.ravel(model._scores(X, None))])
        return 0.0

    order = np.random.default_rng(seed).permutation(len(case.y))
    labelled, others = (order[np.isnan(case.y[order]) == flag] for flag in (False, True))
    folds = [(np.r_[labelled[a], others], labelled[b]) for a, b in KFold(3).split(labelled)]
    if task == "novelty":  # a search needs outliers to score on
        y = case.y.copy()
        y[[fold[1][0] for fold in folds]] = -1
        case = replace(case, y=y)
    grid = {"gamma": [0.1, 0.4]} if case.kernel == "rbf" else {"sigma": [1.0, 3.0]}
    search = Search(case.estimator(), grid, cv=folds, scoring=record, refit=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            search.fit(case.given(case.X), case.y, sample_weight=case.weights)
        except (ValueError, RuntimeError) as error:
            return type(error).__name__
    return found


@pytest.mark.parametrize(
    ("seed", "task"), [(0, "regression"), *((k, "classification") for k in range(5))]
)
def test_a_search_of_a_random_formulation_is_the_same_as_without_sharing(seed, task):
    shared, alone = with_and_without_sharing(lambda: searched(seed, task))
    assert shared == alone


class ReadsMore(MarginFormulation):
    def primal(self, data):
        (view,) = data.views
        try:
            seen = view.kernel(view.X, view.U), view.U.value, view.laplacian.value, data.R.value
        except BaseException:
            pytest.fail("Reading the unlabelled rows or the graph raised an exception.")
        self.seen.append(seen)
        return SVM().primal(data)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_call_of_a_primal_reads_real_numbers(kernel, monkeypatch):
    monkeypatch.setattr(plan, "check_outputs", lambda *_: [])
    monkeypatch.setattr(ReadsMore, "seen", [], raising=False)
    y = np.where(np.arange(len(Y)) < 30, Y % 2, np.nan)
    Classifier(ReadsMore(), kernel=kernel, gamma=0.5).fit(X, y)
    (first_K, first_U, first_form, first_R), (K, _, _, R) = ReadsMore.seen
    expected = X[:30] @ X[30:].T if kernel == "linear" else rbf_kernel(X[:30], X[30:], gamma=0.5)
    np.testing.assert_allclose([first_K, K], [expected] * 2, atol=1e-6)
    np.testing.assert_allclose(first_R.T @ first_R, R.T @ R, atol=1e-9)
    assert first_U.any(axis=1).all() and np.trace(first_form) > 0


def test_a_state_that_brings_in_the_unlabelled_rows_widens_the_fit():
    class Later(MarginFormulation):
        start: float = 0.0

        def primal(self, data):
            problem, (view,), (w,) = SVM().primal(data), data.views, data.w
            pull = data.state("on", self.start) * cp.sum_squares(view.U @ w)
            return cp.Problem(cp.Minimize(problem.objective.expr + pull))

        def update_state(self, data):
            return {"on": 1.0}

    y = np.where(np.arange(len(Y)) < 30, Y % 2, np.nan)
    late, early = (Classifier(Later(start), kernel="rbf").fit(X, y) for start in (0.0, 1.0))
    assert late.certificate_.primal == pytest.approx(early.certificate_.primal, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_written_dual_may_read_the_rows_that_the_fit_left_out(kernel):
    y, formulation = (
        np.where(np.arange(len(Y)) < 30, Y % 2, np.nan),
        MvLapSVM(manifold=0, consensus=0),
    )
    model = Classifier(formulation, kernel=kernel, views=[[0, 1], [2, 3]], solver="cvxpy")
    assert model.fit(X, y).certificate_.route == "written dual"
    assert model.certificate_.primal == pytest.approx(
        clone(model).fit(X[:30], y[:30]).certificate_.primal, rel=1e-5
    )


if __name__ == "__main__":  # python tests/estimators/test_sharing.py FIRST_SEED LAST_SEED TASK
    tally = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        shared, alone = with_and_without_sharing(lambda: searched(seed, sys.argv[3]))  # noqa: B023
        kind = "refused" if isinstance(shared, str) else "fitted"
        tally[kind if shared == alone else f"different at seed {seed}"] += 1
    print(dict(tally))
