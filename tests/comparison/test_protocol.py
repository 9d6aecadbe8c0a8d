import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from support import default_grid

from twinview import SVM, Classifier, LabeledKFold, LapSVM, MvLapTSVM
from twinview.comparison import methods as baselines
from twinview.comparison.examples import Examples
from twinview.comparison.methods import Method
from twinview.comparison.protocol import Budget, choose, run_all
from twinview.comparison.scenarios import Scenario, Split, draw_splits
from twinview.experiments import paper

METHODS = [
    Method("MvLapTSVM", Classifier(MvLapTSVM(), kernel="rbf")),
    baselines.svc(),
    baselines.label_spreading(),
]


@pytest.fixture
def task(data):
    rows = Examples.of(*data)
    return Scenario("toy", rows, draw_splits(rows.codes, test=15, hide=0.4, repeats=1, seed=0))


def test_test_rows_and_hidden_labels_change_no_chosen_parameter(task):
    (split,) = task.splits
    codes, views = task.examples.codes.copy(), [view.copy() for view in task.examples.views]
    codes[split.test] ^= 1
    codes[split.train[split.hidden]] ^= 1
    views[0][split.test] += 100

    def run(**changes):
        changed = replace(task, examples=replace(task.examples, **changes))
        return run_all(METHODS, [changed], Budget(n_iter=5, cv=2))

    honest, flipped, moved = run(), run(codes=codes), run(views=views)
    assert (honest["candidates"] == 5).all()
    assert list(flipped["params"]) == list(moved["params"]) == list(honest["params"])
    assert list(flipped["accuracy"]) == pytest.approx(list(100 - honest["accuracy"]))


def test_every_method_is_tuned_on_the_same_folds(task, monkeypatch):
    seen, split = [], LabeledKFold.split

    def recorded(self, *arguments, **options):
        folds = list(split(self, *arguments, **options))
        seen.append([sorted(outside) for _, outside in folds])
        return iter(folds)

    monkeypatch.setattr(LabeledKFold, "split", recorded)
    run_all(METHODS, [task], Budget(n_iter=2, cv=3))
    assert len(seen) == 3
    assert seen[0] == seen[1] == seen[2]


class Threshold(ClassifierMixin, BaseEstimator):
    def __init__(self, at=0.0):
        self.at = at

    def fit(self, X, y):
        if self.at is None:
            raise ValueError("no threshold")
        return self

    def decision_function(self, X):
        return X[:, 0] - self.at

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def test_a_tie_goes_to_the_widest_margin_and_a_failed_candidate_is_passed_over():
    y = np.tile([0, 1], 6)
    method = Method("t", Threshold(), {"at": [0.9, None, 0.0, -0.9, 5.0]})
    choice = choose(method, Examples.of(2.0 * y[:, None] - 1, y), Budget(), seed=0)
    assert choice.params == {"at": 0.0}


def test_principal_components_ignore_the_test_rows():
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(2, 40, 30))
    split = Split(np.arange(40), np.zeros(40, dtype=bool), np.arange(40, 80), seed=0)

    def views(test):
        rows = Examples.of(np.vstack([train, test]), np.arange(80) % 2)
        return [part.views for part in Scenario("", rows, (), paper.add_components).divide(split)]

    seen, unseen = views(test)
    seen_again, shifted = views(test + 5)
    assert np.array_equal(seen[1], seen_again[1])
    assert not np.allclose(unseen[1], shifted[1])


def test_a_baseline_does_not_depend_on_the_unit_of_a_view(task):
    first, second = task.examples.views
    rescaled = replace(task, examples=replace(task.examples, views=[first, 1024 * second]))
    runs = [run_all(METHODS[1:], [each], Budget(n_iter=3, cv=2)) for each in (task, rescaled)]
    assert runs[0]["accuracy"].equals(runs[1]["accuracy"])
    for before, after in zip(*(map(json.loads, run["params"]) for run in runs)):
        gamma_1, gamma_2 = before["model__gamma"]  # in the units of each view
        assert after == {**before, "model__gamma": [gamma_1, gamma_2 / 1024**2]}


def test_the_baselines_try_the_widths_of_our_models_and_their_defaults_first(task):
    train, _ = task.divide(task.splits[0])
    one_view = replace(train, views=train.views[:1])
    seen = METHODS[1].seen(one_view)
    ours = default_grid(Classifier(SVM(), kernel="rbf"), seen.views, seen.y)
    variance = one_view.views[0][one_view.known].var(axis=0).sum()
    assert np.multiply(ours["gamma"], variance) == pytest.approx(METHODS[1].grid["model__gamma"])
    (first,) = choose(METHODS[1], train, Budget(n_iter=1), seed=3).candidates
    assert first == {"model__C": 1, "model__gamma": 1}


def test_a_graph_matrix_is_cut_to_the_rows_of_each_inner_fold(data):
    (X, _), y = data
    graph = np.exp(-(((X[:, None] - X) ** 2).sum(axis=2)))
    rows = np.arange(20, 60)
    fitted = Method("m", Classifier(LapSVM(), graph=graph)).fit(Examples.of(X, y).take(rows))
    assert np.array_equal(fitted.graph, graph[20:, 20:])
