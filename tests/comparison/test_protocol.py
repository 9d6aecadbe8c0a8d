from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_info, threadpool_limits

from twinview import Classifier, LabeledKFold, MvLapTSVM
from twinview.comparison import baselines, paper
from twinview.comparison.methods import Method
from twinview.comparison.protocol import run_all
from twinview.comparison.splits import draw_splits
from twinview.comparison.tasks import Rows, Task
from twinview.comparison.tuning import Budget, choose
from twinview.estimators.tuning.workers import run_calls

METHODS = [
    Method("MvLapTSVM", Classifier(MvLapTSVM(), kernel="rbf")),
    baselines.svc(),
    baselines.label_spreading(),
]


@pytest.fixture
def task(data):
    rows = Rows.of(*data)
    return Task("toy", rows, draw_splits(rows.codes, test=15, hide=0.4, repeats=1, seed=0))


def test_test_rows_and_hidden_labels_change_no_chosen_parameter(task):
    (split,) = task.splits
    codes, views = task.rows.codes.copy(), [view.copy() for view in task.rows.views]
    codes[split.test] ^= 1
    codes[split.train[split.hidden]] ^= 1
    views[0][split.test] += 100

    def run(**changes):
        changed = replace(task, rows=replace(task.rows, **changes))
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
    choice = choose(method, Rows.of(2.0 * y[:, None] - 1, y), Budget(), seed=0)
    assert choice.params == {"at": 0.0}


def test_principal_components_ignore_the_test_rows():
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(2, 40, 30))
    seen, unseen = paper.add_components([train], [test])
    seen_again, shifted = paper.add_components([train], [test + 5])
    assert np.array_equal(seen[1], seen_again[1])
    assert not np.allclose(unseen[1], shifted[1])


def test_a_baseline_does_not_depend_on_the_unit_of_a_view(task):
    first, second = task.rows.views
    rescaled = replace(task, rows=replace(task.rows, views=[first, 1024 * second]))
    runs = [run_all(METHODS[1:], [each], Budget(n_iter=3, cv=2)) for each in (task, rescaled)]
    assert runs[0][["accuracy", "params"]].equals(runs[1][["accuracy", "params"]])


def test_a_run_has_one_blas_thread():
    with threadpool_limits(2):
        (pools,) = run_calls([threadpool_info], n_jobs=None)
    assert {pool["num_threads"] for pool in pools} <= {1}
