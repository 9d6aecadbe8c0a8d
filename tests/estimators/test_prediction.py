"""A model keeps its support rows alone, and predicts for all its pairs of classes at once."""

import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs, example

from twinview import (
    SVDD,
    SVM,
    TPMSVM,
    TSVM,
    Classifier,
    EpsilonSVR,
    NoveltyDetector,
    OneClassSVM,
    Regressor,
    Search,
    load,
    save,
)
from twinview.estimators.fitting import predictor
from twinview.geometry.kernels import Kernel
from twinview.language.rules import Traced, record, stacked

RNG = np.random.default_rng(0)
Y = np.arange(600) % 6
X = RNG.normal(size=(600, 8)) + 2 * RNG.normal(size=(6, 8))[Y]
RBF = {"kernel": "rbf", "gamma": 0.02}


def rows_in(content):
    return [i for i, row in enumerate(X) if row.tobytes() in content]


@pytest.mark.parametrize(
    ("model", "peer", "y"),
    [
        (Classifier(SVM(C=1), **RBF), svm.SVC(**RBF), Y),
        (Regressor(EpsilonSVR(C=1, epsilon=0.5), **RBF), svm.SVR(epsilon=0.5, **RBF), X[:, 0]),
        (NoveltyDetector(OneClassSVM(nu=0.1), **RBF), svm.OneClassSVM(nu=0.1, **RBF), None),
        (NoveltyDetector(SVDD(nu=0.1), **RBF), svm.OneClassSVM(nu=0.1, **RBF), None),
    ],
)
def test_a_file_and_a_pickle_hold_the_support_rows_and_no_others(model, peer, y, tmp_path):
    peer.set_params(tol=1e-9).fit(X, y)
    before = pickle.dumps(model.fit(X, y))
    predictions = model.predict(X + 0.1)
    assert predictions == pytest.approx(peer.predict(X + 0.1), abs=1e-4)
    assert rows_in(before) == sorted(peer.support_) == model.support_.tolist()
    assert len(pickle.dumps(model)) < 1.01 * len(before)
    save(model, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        assert rows_in(archive["data"].tobytes()) == sorted(peer.support_)
    assert (tmp_path / "model.npz").stat().st_size < 3 * len(pickle.dumps(peer))
    for back in pickle.loads(before), load(tmp_path / "model.npz"):
        assert np.array_equal(back.predict(X + 0.1), predictions)
        plane = back.planes_[-1]
        f = rbf_kernel(X[:9], X, gamma=0.02) @ plane.coef[0] + plane.intercept[0]
        assert back.plane_values(X[:9])[:, -1, 0] == pytest.approx(f)


def test_a_search_holds_only_the_support_rows_of_its_best_model():
    search = Search(Classifier(SVM(), **RBF), {"formulation__C": [1, 2]}).fit(X, Y % 2)
    assert rows_in(pickle.dumps(search)) == search.best_estimator_.support_.tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_small_classes_predict_as_libsvm_does_from_one_block(kernel, form, monkeypatch):
    y, new = np.arange(150) // 10, X[150:200]
    model = Classifier(SVM(C=1), kernel=kernel, gamma=0.02).fit(form(X[:150]), y)
    expected = svm.SVC(kernel=kernel, gamma=0.02, tol=1e-9, decision_function_shape="ovo")
    blocks, gram = [], Kernel.gram
    monkeypatch.setattr(Kernel, "gram", lambda *given: blocks.append(1) or gram(*given))
    monkeypatch.setattr(predictor, "SPARSE_BELOW", 1)
    values = pickle.loads(pickle.dumps(model)).plane_values(form(new))[:, :, 0]
    assert len(blocks) == (kernel == "rbf")
    assert values == pytest.approx(-expected.fit(X[:150], y).decision_function(new), abs=1e-3)


class Mixed(TSVM):
    """Its pairs have different steps."""

    def decision_rule(self, planes):
        first, second = (abs(plane.f[0]) for plane in planes)
        return second - first if len(planes[0].f_A[0]) == 14 else 2 * (second - first)


class Centred(SVM):
    """Its rule mixes the rows."""

    def decision_rule(self, planes):
        return planes[0].f[0] - planes[0].f[0].mean(axis=0)


def by_hand(formulation, planes, f):
    """The decision values of one pair."""
    if isinstance(formulation, Centred):
        return f[0] - f[0].mean()
    if isinstance(formulation, TPMSVM):
        return f[0] / planes[0].norm[0] - f[1] / planes[1].norm[0]
    doubled = isinstance(formulation, Mixed) and planes[0].positive > 1
    return (1 + doubled) * (abs(f[1]) - abs(f[0]))


@pytest.mark.parametrize("formulation", [TSVM(), TPMSVM(), Mixed(), Centred()])
@pytest.mark.parametrize("entries", [2**20, 50])
def test_pairs_at_once_and_rows_in_batches_vote_as_each_pair_does(
    formulation, entries, monkeypatch
):
    (rows, _), y = blobs(n=54, classes=range(4), hidden=0)
    model = Classifier(formulation, kernel="rbf").fit(rows, y)
    f = np.split(model.plane_values(rows)[:, :, 0].T, 6)
    votes, margins = np.zeros((2, 4, len(rows)))
    for k, (i, j) in enumerate(combinations(range(4), 2)):
        value = by_hand(formulation, model.planes_[k * len(f[k]) :], f[k])
        votes[[j, i]] += [value > 0, value <= 0]
        margins[[j, i]] += [value, -value]
    monkeypatch.setattr(predictor, "OUTPUT_ENTRIES", entries)
    expected = votes + margins / (3 * (abs(margins) + 1))
    assert model.decision_function(rows) == pytest.approx(expected.T)


def divided_in_place(f, g, c):
    total = f + g
    total /= c
    return total


@pytest.mark.parametrize(
    ("rule", "can_stack"),
    [
        (lambda f, g, c: np.where(f > c, np.clip(g, None, c), 2), True),
        (lambda f, g, c: np.max(np.stack([f * c, g]) - f, axis=0), True),
        (divided_in_place, True),
        (lambda f, g, c: c, True),
        (lambda f, g, c: f - np.max(g), False),
        (lambda f, g, c: f - np.max(g, axis=0), False),
        (lambda f, g, c: f[::-1], False),
        (lambda f, g, c: np.sum(np.stack([f, g]) * np.array([[c], [1]]), axis=0), False),
        (lambda f, g, c: f - g if c > 1 else g - f, False),
        (lambda f, g, c: np.clip(f, None if c > 1 else 0, 2), False),
    ],
)
def test_rules_are_stacked_only_where_that_changes_nothing(rule, can_stack):
    inputs, constants = np.random.default_rng(1).normal(size=(2, 3, 3)), (0.5, 1, 2.0)
    one = stacked([record([rule(Traced("input", 0), Traced("input", 1), c)]) for c in constants])
    assert (one is not None) == can_stack
    for k, c in enumerate(constants if can_stack else ()):
        assert np.all(one(inputs.__getitem__, (3, 3))[0][k] == rule(*inputs[:, k], c))


def test_many_rows_never_hold_the_outputs_of_all_pairs(monkeypatch):
    model = Classifier(TSVM(), distance="perpendicular").fit(X[:48], np.arange(48) // 4)
    monkeypatch.setattr(predictor, "OUTPUT_ENTRIES", 2**14)
    new = np.tile(X, (10, 1))
    tracemalloc.start()
    model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(model.planes_)


@pytest.mark.parametrize("all_tasks", [True, False])
def test_named_functions_and_row_data_follow_their_pairs_and_rows(all_tasks, monkeypatch, tmp_path):
    rows, y = X[:36], Y[:36] % 3
    task = np.arange(36) // 18 if all_tasks else (y == 0) * (np.arange(36) // 18)
    model = Classifier(example("multi_task.py", "MultiTaskTSVM")(), **RBF)
    save(model.fit(rows, y, row_data={"task": task}), tmp_path / "model.npz")
    margins, votes = np.zeros((2, 3, 36))
    for i, j in combinations(range(3), 2):
        pair = np.isin(y, (i, j))
        model.fit(rows[pair], y[pair], row_data={"task": task[pair]})
        value = model.decision_function(rows, row_data={"task": task})
        votes[[j, i]] += [value > 0, value <= 0]
        margins[[j, i]] += [value, -value]
    monkeypatch.setattr(predictor, "OUTPUT_ENTRIES", 100)
    found = load(tmp_path / "model.npz").decision_function(rows, row_data={"task": task})
    assert found == pytest.approx((votes + margins / (3 * (abs(margins) + 1))).T, abs=1e-4)
