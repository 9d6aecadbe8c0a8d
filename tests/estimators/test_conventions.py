"""scikit-learn's conventions, calibration, ties, and the settings of features and graphs."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_selection import RFE
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_validate
from sklearn.svm import SVC
from support import blobs, decisions, fitted

from twinview import (
    PSVM,
    SVM,
    TSVM,
    Classifier,
    LabeledKFold,
    LapRLS,
    LapSVM,
    MvLapTSVM,
    Search,
    load,
    save,
)

VIEWS, Y = blobs()
(X,), LABELS = blobs(n=60, widths=(5,), hidden=0, shift=0.4)


def test_a_marker_in_an_array_of_text_and_a_mask_mean_unlabelled():
    expected = decisions(LapSVM(), VIEWS, Y)
    text = np.array([-1 if np.isnan(label) else "ab"[int(label > 0)] for label in Y])
    masked = np.ma.array(np.nan_to_num(Y, nan=1).astype(int), mask=np.isnan(Y))
    assert decisions(LapSVM(), VIEWS, text, unlabeled=-1) == pytest.approx(expected)
    assert decisions(LapSVM(), VIEWS, pd.Series(text), unlabeled=-1) == pytest.approx(expected)
    assert decisions(LapSVM(), VIEWS, masked) == pytest.approx(expected)


def test_coef_intercept_and_support_are_svcs():
    peer, model = SVC(kernel="linear", tol=1e-9).fit(X, LABELS), Classifier(SVM(1)).fit(X, LABELS)
    assert model.coef_ == pytest.approx(peer.coef_, abs=1e-5)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-5)
    assert model.support_.tolist() == sorted(peer.support_)
    assert np.array_equal(
        *(RFE(each, n_features_to_select=2).fit(X, LABELS).ranking_ for each in (peer, model))
    )
    assert not hasattr(Classifier(SVM(), kernel="rbf").fit(X, LABELS), "coef_")
    assert not hasattr(Classifier(PSVM()).fit(X, LABELS), "support_")


def test_support_counts_the_rows_as_they_were_given():
    y = np.r_[np.full(10, np.nan), LABELS[10:]]
    shorter = Classifier(SVM()).fit(X[10:], y[10:])
    assert np.array_equal(Classifier(SVM()).fit(X, y).support_, shorter.support_ + 10)


def test_the_splitter_requests_groups_under_metadata_routing():
    groups = np.arange(60) // 6
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            Classifier(SVM()),
            X,
            LABELS,
            cv=LabeledKFold(3),
            params={"groups": groups},
            return_indices=True,
        )["indices"]
    assert all(not set(groups[a]) & set(groups[b]) for a, b in zip(found["train"], found["test"]))


@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gamma_by_name_is_svcs(gamma, form):
    peer = SVC(gamma=gamma, tol=1e-9).fit(X + 1, LABELS)
    model = Classifier(SVM(1), kernel="rbf", gamma=gamma).fit(form(X + 1), LABELS)
    assert model.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-4)


def test_a_polars_text_column_is_named_or_left_out():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"a": X[:, 0], "note": ["text"] * 60, "b": X[:, 1]})
    with pytest.raises(ValueError, match="column 'note'"):
        Classifier(SVM()).fit(frame, LABELS)
    model = Classifier(SVM(), views=[["a", "b"]]).fit(frame, LABELS)
    assert model.decision_function(frame) == pytest.approx(
        Classifier(SVM()).fit(X[:, :2], LABELS).decision_function(X[:, :2])
    )


def test_a_multi_class_fit_runs_on_the_multiprocessing_backend():
    views, y = blobs(classes=(0, 1, 2))
    with parallel_config(backend="multiprocessing"):
        found = decisions(MvLapTSVM(), views, y, kernel="rbf", n_jobs=2)
    assert found == pytest.approx(decisions(MvLapTSVM(), views, y, kernel="rbf"))


def test_the_empirical_map_is_the_linear_model_on_the_kernels_columns():
    K = rbf_kernel(X, X[:40], gamma=0.2)
    linear = Classifier(TSVM()).fit(K[:40], LABELS[:40])
    for settings, data in (({"kernel": "rbf", "gamma": 0.2}, X), ({"kernel": "precomputed"}, K)):
        model = Classifier(TSVM(), kernel_map="empirical", **settings).fit(data[:40], LABELS[:40])
        assert model.decision_function(data) == pytest.approx(linear.decision_function(K), abs=1e-5)


def affinity(X):
    return 1 / (1 + cdist(X, X))


@pytest.mark.parametrize(
    "graph", [affinity, affinity(VIEWS[0]), sparse.coo_matrix(affinity(VIEWS[0]))]
)
@pytest.mark.parametrize(("normalize", "power"), [(False, 1), (False, 2), (True, 1), (True, 3)])
def test_the_users_graph_enters_as_its_laplacian(graph, normalize, power):
    W = affinity(VIEWS[0]) - np.eye(40)
    scale = W.sum(axis=1) ** -0.5 if normalize else np.ones(40)
    L = np.linalg.matrix_power((np.diag(W.sum(axis=1)) - W) * np.outer(scale, scale), power)
    J = np.column_stack([VIEWS[0], np.ones(40)])
    H = 2 * J[:28].T @ J[:28] + np.pad(np.eye(4) + 0.1 * VIEWS[0].T @ L @ VIEWS[0], (0, 1))
    settings = {"graph": graph, "normalize_graph": normalize, "graph_power": power}
    model = fitted(LapRLS(2, 0.1), VIEWS, Y, **settings)
    assert model.decision_function(VIEWS[0]) == pytest.approx(
        J @ np.linalg.solve(H, 2 * Y[:28] @ J[:28])
    )


def test_each_view_may_have_its_own_graph_and_a_bad_one_is_named():
    W = affinity(VIEWS[1])
    mixed = decisions(MvLapTSVM(), VIEWS, Y, graph=[affinity, W])
    assert mixed == pytest.approx(decisions(MvLapTSVM(), VIEWS, Y, graph=affinity))
    for graph, message in (
        (W[1:], "40 training rows"),
        (-W, "negative"),
        (np.triu(W), "symmetric"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted(MvLapTSVM(), VIEWS, Y, graph=graph)


@pytest.mark.parametrize("classes", [(0, 1), (0, 1, 2)])
def test_calibration_gives_probabilities_that_predict_follows(classes, tmp_path):
    (X,), y = blobs(n=690, widths=(4,), classes=classes, hidden=0, shift=0.5, seed=1)
    model = Classifier(TSVM(), kernel="rbf")
    assert not hasattr(model.fit(X[:90], y[:90]), "predict_proba")
    save(model.set_params(calibrate=True).fit(X[:90], y[:90]), tmp_path / "model.npz")
    chances = load(tmp_path / "model.npz").predict_proba(X[90:])
    assert chances.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(model.predict(X[90:]), chances.argmax(axis=1))
    assert log_loss(y[90:], chances) < 0.9 * np.log(len(classes))


def test_calibration_moves_a_threshold_that_is_in_the_wrong_place():
    class Shifted(SVM):
        def decision_rule(self, planes):
            return planes[0].f[0] + 9

    with pytest.warns(UserWarning, match="every training row.*calibrate=True"):
        plain = Classifier(Shifted()).fit(X, LABELS)
    calibrated = Classifier(Shifted(), calibrate=True).fit(X, LABELS)
    assert plain.score(X, LABELS) == 0.5 and calibrated.score(X, LABELS) > 0.75


@pytest.mark.parametrize("nudge", [0, 1e-14, -1e-14])
def test_a_decision_that_is_zero_but_for_rounding_goes_to_the_first_class(nudge):
    model = Classifier(TSVM(), solver="fast").fit([[-2.0], [-0.7], [0.7], [2]], list("aabb"))
    assert model.decision_function([[nudge]]) == [0] and model.predict([[nudge]]) == ["a"]
    assert model.predict([[1e-6]]) == ["b"]


def test_progress_is_shown_on_request(capsys):
    fitted(SVM(), *blobs(classes=(0, 1, 2)), progress=True)
    assert "problem" in capsys.readouterr().err


@pytest.mark.parametrize("is_search", [False, True])
def test_the_names_of_the_features_can_be_set_as_shap_sets_them(is_search):
    frame, y = pd.DataFrame({"a": [0, 1, 3, 4], "b": [1, 0, 1, 0]}), [0, 0, 1, 1]
    model = Classifier(SVM(), views=[["a"]])
    model = (Search(model, {}, cv=2) if is_search else model).fit(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    model.feature_names_in_ = None
    assert model.feature_names_in_ is None and model.predict(frame.to_numpy()).tolist() == y
    assert model.fit(frame[["b", "a"]], y).feature_names_in_.tolist() == ["b", "a"]


class GraphForLastPair(SVM):
    """Only the pair with the fewest rows, which comes last, uses the graph."""

    def primal(self, data):
        smooth = data.views[0].roughness(data.w[0]) if data.n_labelled < 17 else 0
        return cp.Problem(super().primal(data).objective + cp.Minimize(smooth))


def test_a_worker_that_needs_more_rows_restarts_the_fit():
    y = np.repeat([0, 1, 2, np.nan], [12, 8, 6, 34])
    rows = X + 3 * np.nan_to_num(y)[:, None]
    model = Classifier(GraphForLastPair(), kernel="rbf")
    expected = model.fit(rows, y).decision_function(rows)
    with parallel_config(backend="multiprocessing"):
        model.set_params(n_jobs=2).fit(rows, y)
    assert len(model.planes_[0].coef[0]) == 60
    assert model.decision_function(rows) == pytest.approx(expected)
