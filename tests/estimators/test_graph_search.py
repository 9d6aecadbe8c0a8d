"""The default search of a model with a graph: what it covers, and what it never reads."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from support import default_grid

from twinview import Classifier, LapRLS, LapTSVM, MvLapSVM, MvLapTSVM, Search
from twinview.estimators.tuning.candidates import Ranges, candidates
from twinview.geometry.graphs import Graph, distances, laplacian
from twinview.geometry.kernels import dense

X, TRUTH = make_moons(120, noise=0.07, random_state=0)
Y = np.where(np.arange(120) < 12, TRUTH, np.nan)
MODEL = Classifier(LapRLS(), kernel="rbf")


def tried(model, X=X, y=Y, n_iter=40, **options):
    return Ranges(model, X, y, **options).candidates(n_iter, 0, paper=False)


def values(found, name):
    return {each.get(name) for each in found}


@pytest.mark.parametrize("kind", [LapRLS, LapTSVM, MvLapSVM, MvLapTSVM])
def test_it_covers_the_graph_and_reads_no_label(kind):
    model, views = Classifier(kind(), kernel="rbf"), [X, X**3] if kind.multi_view else X
    found = tried(model, views)
    assert len(found) == 40
    assert found[0]["formulation__manifold"] == kind().manifold
    assert values(found, "normalize_graph") == {False, True}
    assert values(found, "graph_power") == {1, 2, 4}
    assert len(values(found, "n_neighbors")) > 2
    ratios = [c["formulation__manifold"] / c.get("formulation__ridge", 1) for c in found]
    assert min(ratios) == 0
    assert max(ratios) > 1e5
    other_labels = np.where(np.arange(120) >= 70, np.arange(120) % 2, np.nan)
    assert tried(model, views, other_labels) == found


def test_what_the_user_set_stays():
    model = Classifier(LapRLS(), kernel="rbf", graph_power=3, n_neighbors=4, sigma=1.0, gamma=2.0)
    found = tried(model, fixed=["normalize_graph"])
    assert {name for each in found for name in each} == {"formulation__C", "formulation__manifold"}
    assert values(tried(Classifier(LapRLS(manifold=0))), "graph_power") == {None}


def test_a_smaller_budget_is_the_beginning_of_a_larger_one():
    assert len(many := tried(MODEL, n_iter=60)) == 60
    assert tried(MODEL, n_iter=7) == many[:7]


def test_the_weights_follow_the_scale_of_the_kernel():
    plain, scaled = (tried(Classifier(LapRLS()), factor * X)[1:] for factor in (1, 32))
    for name in ("formulation__C", "formulation__manifold"):
        assert [each[name] for each in plain] == [32**2 * each[name] for each in scaled]


def test_the_papers_grid_is_available_by_name():
    found = Search(MODEL, "paper", n_iter=3, cv=2, refit=False).fit(X, Y).cv_results_["params"]
    assert found[1:] == candidates(default_grid(MODEL, X, Y), 3, 0)[:2]
    with pytest.raises(ValueError, match="paper"):
        Search(MODEL, "papers").fit(X, Y)


def test_a_fold_is_scored_as_a_fit_that_never_had_its_labels():
    test = np.arange(6, 12)

    def record(model, rows, truth):
        return float(model.decision_function(rows)[0])

    folds = [(np.setdiff1d(np.arange(120), test), test)]
    results = Search(MODEL, n_iter=9, cv=folds, scoring=record, refit=False).fit(X, Y).cv_results_
    hidden = np.where(np.arange(120) < 6, Y, np.nan)
    for params, score in zip(results["params"], results["mean_test_score"]):
        alone = Classifier(LapRLS(), kernel="rbf").set_params(**params).fit(X, hidden)
        assert alone.decision_function(X[6:7])[0] == pytest.approx(score, abs=1e-5)


def test_the_graph_is_used_where_it_helps():
    search = Search(MODEL, cv=2).fit(X, Y)
    assert search.cv_results_["gap"].max() <= 1e-6
    assert search.best_params_["formulation__manifold"] > 0
    assert search.score(X[12:], TRUTH[12:]) > 0.97


def test_the_supervised_model_wins_where_the_graph_misleads():
    ring = np.roll(np.eye(120), 1, axis=1)  # it joins each row to two rows of the other class
    truth = np.arange(120) % 2
    rows = np.random.default_rng(0).normal(size=(120, 2)) + 3 * truth[:, None]
    y = np.where(np.arange(120) < 30, truth, np.nan)
    search = Search(Classifier(LapRLS(), kernel="rbf", graph=ring + ring.T), n_iter=10, cv=2)
    assert search.fit(rows, y).best_params_["formulation__manifold"] == 0


@pytest.mark.parametrize("power", [2, 5])
def test_a_power_is_the_same_in_factors_and_as_a_matrix(power):
    base = laplacian(distances(X, 8).adjacency(1.0), normalize=True)
    graph, expected = Graph(base.copy, False, power), np.linalg.matrix_power(dense(base), power)
    assert dense(graph.L) == pytest.approx(expected, abs=1e-12)
    assert graph.times(X) == pytest.approx(expected @ X, abs=1e-12)
