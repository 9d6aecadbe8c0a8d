"""A detector at its defaults flags far rows, and at most the share nu of its training rows."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from twinview import (
    SVDD,
    NoveltyDetector,
    OneClassSVM,
    Search,
    TwinviewWarning,
    compare,
    load,
    save,
)
from twinview.cli import main
from twinview.errors import collected_warnings

X, BENIGN = load_breast_cancer(return_X_y=True)
NORMAL = np.flatnonzero(BENIGN)[:200]
POSITIONS = np.random.default_rng(0).normal(0, 3, (100, 2))
FAR = np.array([5e5, 5.4e6])
DETECTORS = pytest.mark.parametrize("model", [OneClassSVM, SVDD])


@DETECTORS
@pytest.mark.parametrize("n_components", [None, 50])
def test_malignant_rows_are_novel_in_their_own_units(model, n_components):
    detector = NoveltyDetector(model(nu=0.1), n_components=n_components).fit(X[NORMAL])
    assert roc_auc_score(BENIGN, detector.decision_function(X)) > 0.9
    assert detector.predict(100 * X[:1]).tolist() == [-1]


def test_compare_and_the_command_use_the_rbf_kernel(tmp_path):
    result = compare([OneClassSVM()], X[::3], BENIGN[::3], outer=2, n_iter=0, baselines=False)
    assert result.runs["roc_auc"].min() > 85
    np.savez(tmp_path / "rows.npz", X=POSITIONS)
    out = tmp_path / "model.npz"
    words = ["fit", "SVDD", str(tmp_path / "rows.npz"), "--set", "gamma=0.1", "--out", str(out)]
    assert main(words) == 0
    assert (load(out).kernel, load(out).gamma) == ("rbf", 0.1)


def test_with_landmarks_a_sphere_is_still_the_one_class_svm_under_an_rbf_kernel(tmp_path):
    """All rows have k(x, x) = 1, so R2 - |phi(x) - w|^2 is twice the plane's output."""
    sphere, plane = (
        NoveltyDetector(model(nu=0.123), gamma=0.2, n_components=10, tol=1e-9).fit(POSITIONS)
        for model in (SVDD, OneClassSVM)
    )
    save(sphere, tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").decision_function(3 * POSITIONS)
    assert found == pytest.approx(2 * plane.decision_function(3 * POSITIONS), abs=1e-5)


@DETECTORS
@pytest.mark.parametrize("nu", [0.01, 0.1])
@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (scale(X)[:300], {"gamma": 0.5}),
        (scale(X)[:300], {"gamma": 0.5, "n_components": 60}),
        (scale(X)[:80], {"gamma": 0.5, "solver": "clarabel"}),
        (X[:300, :3].round(), {"gamma": 2}),
        (scale(X)[:300] + 3, {"kernel": "linear", "tol": 1e-3}),
        (POSITIONS / 100 + FAR, {"kernel": "linear"}),
    ],
)
def test_at_most_the_share_nu_of_the_training_rows_is_novel(model, nu, rows, settings):
    with collected_warnings():  # a plane far from the origin is hard to certify
        found = NoveltyDetector(model(nu=nu), **settings).fit_predict(rows)
    assert np.mean(found == -1) <= nu


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_sphere_far_from_the_origin_is_the_same_sphere(form, tmp_path):
    centre, R2 = cp.Variable(2), cp.Variable()
    squares = cp.sum(cp.square(POSITIONS - centre[None]), axis=1)
    optimum = cp.Problem(cp.Minimize(R2 + cp.mean(cp.pos(squares - R2)) / 0.123)).solve(cp.CLARABEL)
    model = NoveltyDetector(SVDD(nu=0.123), kernel="linear").fit(form(POSITIONS + FAR))
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-6)
    assert model.coef_[0] - FAR == pytest.approx(centre.value, abs=1e-3)
    save(model, tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").decision_function(form(POSITIONS + FAR))
    assert found == pytest.approx(R2.value - squares.value, abs=1e-2)


class Pulled(SVDD):
    def primal(self, data):
        return super().primal(data) + cp.Problem(cp.Minimize(cp.sum_squares(data.w[0])))


class Eastern(SVDD):
    def primal(self, data):
        (view,), R2 = data.views, cp.Variable(name="R2")
        outside = cp.pos(view.squared_distances(view.X, data.w[0]) - R2)
        return cp.Problem(cp.Minimize(R2 + (1 + (view.X.value[:, 0] > 1000)) @ outside / 20))


def test_a_primal_that_can_tell_where_the_origin_is_keeps_it():
    rows = POSITIONS + 1000
    pulled = NoveltyDetector(Pulled(), kernel="linear").fit(rows)
    assert pulled.coef_[0] == pytest.approx([500, 500], rel=0.01)
    eastern = NoveltyDetector(Eastern(), kernel="linear").fit(rows)
    weights = 1.0 + (rows[:, 0] > 1000)
    same = NoveltyDetector(SVDD(nu=20 / weights.sum()), kernel="linear").fit(rows, None, weights)
    assert eastern.coef_ == pytest.approx(same.coef_, abs=0.02)


def test_labels_that_are_mostly_novel_get_a_warning_with_the_convention():
    rows, y = np.r_[POSITIONS, POSITIONS[:12] + 20], np.r_[-np.ones(100), np.ones(12)]
    with pytest.warns(TwinviewWarning, match="label 1 as normal and -1 as novel"):
        Search(NoveltyDetector(SVDD()), n_iter=1, cv=2).fit(rows, y)
    with pytest.warns(TwinviewWarning, match="label 1 as normal and -1 as novel"):
        compare([SVDD()], rows, y, outer=2, n_iter=0, baselines=False)
    with collected_warnings() as notes:
        Search(NoveltyDetector(SVDD()), n_iter=1, cv=2).fit(rows, -y)
    assert notes == []
