"""What `Regressor` and `NoveltyDetector` share with `Classifier`, and their bad input."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from twinview import (
    SVDD,
    SVM,
    TSVR,
    Classifier,
    CoRLS,
    EpsilonSVR,
    LapSVR,
    NoveltyDetector,
    NuSVR,
    OneClassSVM,
    QuantileSVR,
    Regressor,
    TwinviewWarning,
)
from twinview.estimators.estimator import estimator_for

RNG = np.random.default_rng(0)
X = RNG.normal(size=(41, 3)) + 2
Y = np.sin(X[:, 0]) + X[:, 1] + RNG.normal(0, 0.2, 41)
FEW = np.where(np.arange(41) < 25, Y, np.nan)
BOTH = pytest.mark.parametrize("formulation", [EpsilonSVR(), OneClassSVM(0.3)], ids=repr)


def fitted(formulation, X=X, y=Y, weights=None, row_data=None, **settings):
    settings = {"kernel": "linear", **settings}
    model = estimator_for(formulation).set_params(**settings).fit(X, y, weights, row_data)
    assert model.certificate_.ok
    return model


def outputs(model, X=X, **row_data):
    return getattr(model, "decision_function", model.predict)(X, **row_data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [Regressor(EpsilonSVR()), NoveltyDetector(OneClassSVM(), kernel="rbf", gamma=0.1)]
)
def test_scikit_learns_own_checks(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 45
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@BOTH
def test_every_form_of_the_same_input_gives_one_model(formulation):
    rbf, K = {"kernel": "rbf", "gamma": 0.3}, rbf_kernel(X, gamma=0.3)
    expected = pytest.approx(outputs(fitted(formulation, **rbf)), abs=1e-4)
    assert outputs(fitted(formulation, sparse.csr_array(X), **rbf)) == expected
    assert outputs(fitted(formulation, K, kernel="precomputed"), K) == expected
    assert outputs(fitted(formulation, n_components=41, **rbf)) == expected
    assert outputs(fitted(formulation, n_components=35, **rbf)) == pytest.approx(
        expected.expected, abs=0.2
    )


@BOTH
def test_a_weight_is_a_repeated_row_and_an_unlabelled_row_has_no_loss(formulation):
    counts, rbf = 1 + np.arange(41) % 3, {"kernel": "rbf", "gamma": 0.3}
    rows = np.repeat(np.arange(25), counts[:25])
    assert outputs(fitted(formulation, X, FEW, counts, **rbf)) == pytest.approx(
        outputs(fitted(formulation, X[rows], Y[rows], **rbf)), abs=1e-4
    )


def test_the_score_is_r_squared_on_the_labelled_rows():
    model = fitted(LapSVR(), y=FEW)
    assert model.score(X, FEW) == pytest.approx(r2_score(Y[:25], model.predict(X[:25])))


def test_a_detector_may_have_views_a_graph_and_unlabelled_rows():
    class Smooth(OneClassSVM):
        multi_view = True

        def primal(self, data):
            terms = (
                cp.sum_squares(w) + view.roughness(w) / 100 + b + data.weights @ cp.pos(-f) / 7.3
                for view, w, b, f in zip(data.views, data.w, data.b, data.outputs)
            )
            return cp.Problem(cp.Minimize(sum(terms)))

    W, views, expected = rbf_kernel(X) - np.eye(41), [X[:, :2], X[:, 1:]], 0
    for view in views:
        w, b = cp.Variable(2), cp.Variable()
        roughness = cp.quad_form(w, view.T @ (np.diag(W.sum(axis=1)) - W) @ view)
        loss = cp.sum(cp.neg(view[:25] @ w + b)) / 7.3
        cp.Problem(cp.Minimize(cp.sum_squares(w) + roughness / 100 + b + loss)).solve(cp.CLARABEL)
        expected += (view @ w + b).value / 2
    assert outputs(fitted(Smooth(), views, FEW, graph=W), views) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_regressor_reads_row_data_in_its_primal_and_its_rule():
    class Offset(EpsilonSVR):
        def primal(self, data):
            r = data.y - data.row_data("known").X - data.outputs[0]
            loss = cp.sum(cp.pos(cp.abs(r) - self.epsilon))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss))

        def decision_rule(self, planes):
            return planes[0].f[0] + planes[0].row_data("known")

    known = np.sin(X[:, 0])
    found = outputs(fitted(Offset(), row_data={"known": known}), row_data={"known": known})
    peer = svm.SVR(kernel="linear", tol=1e-8).fit(X, Y - known)
    assert found == pytest.approx(peer.predict(X) + known, abs=1e-4)


def test_a_detector_reads_row_data_and_may_set_its_own_threshold():
    class Strict(OneClassSVM):
        def primal(self, data):
            loss = data.row_data("cost").X @ cp.pos(-data.outputs[0])
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + data.b[0] + loss))

        def decision_rule(self, planes):
            return planes[0].f[0] - planes[0].f_A[0].mean()

    cost = np.linspace(0.01, 0.2, 41)
    peer = svm.OneClassSVM(kernel="linear", nu=1 / cost.sum(), tol=1e-9).fit(X, None, cost)
    f = peer.decision_function(X)
    found = outputs(fitted(Strict(), row_data={"cost": cost}))
    assert found == pytest.approx(f - f.mean(), abs=1e-4)


def test_a_capped_loss_ignores_wild_targets():
    class Capped(EpsilonSVR):
        nonconvex = True

        def primal(self, data):
            loss = cp.sum(cp.minimum(cp.pos(cp.abs(data.y - data.outputs[0]) - self.epsilon), 3))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss))

    model = fitted(Capped(), y=Y + 20 * (np.arange(41) < 4))
    peer = svm.SVR(kernel="linear", tol=1e-8).fit(X[4:], Y[4:])
    assert model.certificate_.local
    assert model.predict(X) == pytest.approx(peer.predict(X), abs=1e-4)


def test_a_detector_with_a_capped_loss_ignores_far_rows():
    class Capped(OneClassSVM):
        nonconvex = True

        def primal(self, data):
            loss = cp.sum(cp.minimum(cp.pos(-data.outputs[0]), 8)) / 10.5
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + data.b[0] + loss))

    model = fitted(Capped(), np.vstack([X, [[-9, -9, -9]]]), None)
    peer = svm.OneClassSVM(kernel="linear", nu=10.5 / 41, tol=1e-9).fit(X)
    assert model.certificate_.local
    assert outputs(model) == pytest.approx(peer.decision_function(X) / 10.5, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*default weights suit")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("cls", [EpsilonSVR, NuSVR, QuantileSVR, LapSVR, CoRLS, TSVR])
def test_large_targets_are_certified_and_an_offset_moves_only_the_bias(cls, kernel):
    views = [X, X[:, :2]][: 1 + cls.multi_view]
    plain, moved, _ = (fitted(cls(), views, y, kernel=kernel) for y in (Y, Y + 1e6, 5000 * Y))
    fitted(cls(C=5000), views, 5000 * Y + 1e5, kernel=kernel)
    assert moved.predict(views) - 1e6 == pytest.approx(plain.predict(views), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Regressor(TSVR()), ["low", *Y[1:]], "text 'low' in row 0.*use Classifier"),
        (Regressor(TSVR()), pd.Series(Y).astype(str), "holds the text"),
        (Regressor(TSVR()), [*Y[1:], np.inf], "infinity, in row 40"),
        (Regressor(TSVR()), X, "one column of targets.*MultiOutputRegressor"),
        (Regressor(TSVR()), Y * np.nan, "no labelled rows"),
        (Regressor(TSVR()), None, "requires y"),
        (Regressor(SVM()), Y, r"goes in Classifier\(SVM\(\)\), and not in Regressor"),
        (Regressor(NuSVR), Y, r"such as TSVR\(\), with its brackets"),
        (Regressor(NuSVR(nu=2)), Y, "nu"),
        (Classifier(TSVR()), Y > 2, r"goes in Regressor\(TSVR\(\)\)"),
        (Classifier(SVM()), Y, "use Regressor"),
        (Regressor(OneClassSVM()), Y, "goes in NoveltyDetector"),
        (NoveltyDetector(OneClassSVM()), Y * np.nan, "no row is known to be normal"),
    ],
)
def test_bad_input_names_its_cause(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("formulation", "advice"), [(EpsilonSVR(epsilon=9), "Lower epsilon"), (OneClassSVM(), "centre")]
)
def test_a_collapsed_plane_gets_advice_for_its_task(formulation, advice):
    with pytest.warns(TwinviewWarning, match=f"collapsed.*{advice}"):
        fitted(formulation, X - X.mean(axis=0))


@pytest.mark.parametrize("cls", [OneClassSVM, SVDD])
@pytest.mark.parametrize(("gamma", "nu"), [(0.1, 0.3), (1, 0.1), (5, 0.05)])
def test_a_row_on_the_boundary_is_normal_so_that_nu_bounds_the_share_outside(cls, gamma, nu):
    model = NoveltyDetector(cls(nu), kernel="rbf", gamma=gamma)
    assert np.mean(model.fit_predict(X) == -1) <= nu


def test_a_sphere_far_from_the_origin_keeps_its_rows():
    assert np.array_equal(fitted(SVDD(0.3), X + 1e4).predict(X + 1e4), fitted(SVDD(0.3)).predict(X))


@pytest.mark.filterwarnings("error")
def test_a_classifier_warns_about_measurements_before_it_starts():
    with pytest.raises(TwinviewWarning, match="30 classes in 41 labelled rows.*use Regressor"):
        Classifier(SVM()).fit(X, np.arange(41) % 30)
