"""A random layer is the linear model on its features, wherever a kernel can be used."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import twinview as tv
from twinview import LSSVM, Classifier, RandomLayer, Search, load, save
from twinview.cli import main
from twinview.estimators.estimator import estimator_for

RNG = np.random.default_rng(0)
X, Z, NEW = RNG.normal(size=(60, 4)), RNG.normal(size=(60, 4)), RNG.normal(size=(9, 4))
TARGET = X[:, 0] + X[:, 1] ** 2 - 1
Y = np.sign(TARGET)
Z[:, 0] += Y
G = {
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "relu": lambda z: z * (z > 0),
    "tanh": np.tanh,
    "sine": np.sin,
}


def units(layer, view=0, seed=0):
    found = layer.basis(4, view, seed).toarray()[-layer.n_hidden :]
    return found[:, :4].T, found[:, 4]


def features(layer, rows, view=0):
    W, c = units(layer, view)
    hidden = G[layer.activation](rows @ W + c)
    return np.hstack([rows, hidden]) if layer.direct else hidden


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("activation", G)
def test_lssvm_solves_its_linear_system_and_is_saved(activation, direct, tmp_path):
    layer = RandomLayer(15, activation, 2.0, direct)
    model = Classifier(LSSVM(3), kernel=layer).fit(X, Y)
    Phi, ones = features(layer, X), np.ones((60, 1))
    system = np.block([[0, ones.T], [ones, Phi @ Phi.T + np.eye(60) / 3]])
    b, *alpha = np.linalg.solve(system, np.r_[0, Y])
    expected = features(layer, NEW) @ Phi.T @ alpha + b
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.kernel.get_params() == layer.get_params()
    loaded.set_params(random_state=1)  # the file holds the weights themselves
    for each in model, loaded:
        np.testing.assert_allclose(each.decision_function(NEW), expected, atol=1e-7)


def test_the_weights_have_their_ranges_and_differ_by_view_and_seed():
    layer = RandomLayer(500, scale=3)
    W, c = units(layer)
    np.testing.assert_allclose([W.min(), W.max(), c.min(), c.max()], [-1, 1, 0, 3], atol=0.05)
    assert not np.allclose(W, units(layer, view=1)[0])
    assert not np.allclose(W, units(layer, seed=1)[0])


def test_search_gives_the_scores_of_grid_search():
    model, cv = Classifier(LSSVM(), kernel=RandomLayer()), StratifiedKFold(3)
    grid = {"kernel__n_hidden": [9, 30], "kernel__direct": [True, False], "formulation__C": [1, 9]}
    ours, theirs = (
        kind(model, grid, cv=cv, scoring="roc_auc").fit(X, Y).cv_results_
        for kind in (Search, GridSearchCV)
    )
    assert list(ours["params"]) == theirs["params"]
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])
    assert len(set(theirs["mean_test_score"])) > 4
    assert list(Search(model, n_iter=2, cv=2).fit(X, Y).best_params_) == ["formulation__C"]


class GraphRVFL(tv.MarginFormulation):
    multi_view = True

    def primal(self, data):
        f, g = data.outputs
        terms = [cp.sum_squares(w) + view.roughness(w) / 10 for w, view in zip(data.w, data.views)]
        loss = cp.sum_squares(data.y - f) + cp.sum_squares(data.y - g) + cp.sum_squares(f - g)
        return cp.Problem(cp.Minimize(sum(terms) + loss))


def test_two_views_with_a_graph_match_plain_cvxpy():
    layer, y = RandomLayer(12, "relu"), np.where(np.arange(60) < 40, Y, np.nan)
    model = Classifier(GraphRVFL(), kernel=layer, graph=rbf_kernel).fit([X, Z], y)
    objective, outputs, new = 0, [], []
    for k, view in enumerate([X, Z]):
        Phi, w, b = features(layer, view, k), cp.Variable(16), cp.Variable()
        form = cp.psd_wrap(Phi.T @ laplacian(rbf_kernel(view)) @ Phi)
        outputs.append(Phi[:40] @ w + b)
        new.append(features(layer, NEW, k) @ w + b)
        objective += cp.sum_squares(w) + cp.quad_form(w, form) / 10
        objective += cp.sum_squares(Y[:40] - outputs[-1])
    cp.Problem(cp.Minimize(objective + cp.sum_squares(outputs[0] - outputs[1]))).solve("CLARABEL")
    found = model.plane_values([NEW, NEW])[:, 0].T
    np.testing.assert_allclose(found, [each.value for each in new], atol=1e-5)


class Pruned(LSSVM):
    def primal(self, data):
        loss = cp.sum_squares(data.y - data.outputs[0])
        return cp.Problem(cp.Minimize(10 * cp.norm1(data.w[0]) + loss))


@pytest.mark.parametrize(
    ("formulation", "y", "settings"),
    [
        (tv.TSVM(), np.digitize(TARGET, [-1, 0.5]), {"calibrate": True}),
        (tv.IFTSVM(), Y, {"kernel_scale": 0.01}),
        (Pruned(), Y, {}),
        (tv.TSVR(), TARGET, {}),
        (tv.SVDD(), None, {}),
    ],
)
def test_it_is_the_linear_model_on_its_features(formulation, y, settings, tmp_path):
    layer = RandomLayer(10, "tanh")
    model = estimator_for(formulation).set_params(kernel="linear", **settings)
    method = "predict" if y is TARGET else "decision_function"
    expected = getattr(model.fit(features(layer, X), y), method)(features(layer, NEW))
    save(model.set_params(kernel=layer).fit(sparse.csr_array(X), y), tmp_path / "model.npz")
    for rows in NEW, sparse.csr_array(NEW):
        found = getattr(load(tmp_path / "model.npz"), method)(rows)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_beside_another_kernel_it_is_verified_and_dualized():
    model = Classifier(tv.MvTSVM(), kernel=["rbf", RandomLayer(8)])
    linear = Classifier(tv.MvTSVM(), kernel=["rbf", "linear"])
    views = [X, features(RandomLayer(8), Z, view=1)]
    expected = linear.fit(views, Y).decision_function(views)
    np.testing.assert_allclose(model.fit([X, Z], Y).decision_function([X, Z]), expected, atol=1e-6)
    assert tv.verify(model, [X, Z], Y).ok
    ours, theirs = tv.dualize(model, [X, Z], Y), tv.dualize(linear, views, Y)
    np.testing.assert_allclose(ours.matrices().H, theirs.matrices().H, atol=1e-8)


@pytest.mark.parametrize(
    "bad", [{"n_hidden": 0}, {"n_hidden": 2.5}, {"activation": "rbf"}, {"scale": -1}, {"direct": 2}]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Classifier(LSSVM(), kernel=RandomLayer(**bad)).fit(X, Y)


def test_the_command_fits_a_layer(tmp_path):
    data, out = str(tmp_path / "data.csv"), str(tmp_path / "model.npz")
    np.savetxt(data, np.c_[X, Y], delimiter=",", header="a,b,c,d,label", comments="")
    flags = ["--kernel", "random", "--set", "kernel__n_hidden=7", "--out", out]
    assert main(["fit", "LSSVM", data, *flags]) == 0
    expected = Classifier(LSSVM(), kernel=RandomLayer(7)).fit(X, Y).decision_function(NEW)
    np.testing.assert_allclose(load(out).decision_function([NEW]), expected, atol=1e-9)
