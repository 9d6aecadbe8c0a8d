"""Primals that the built-in models do not resemble, against plain cvxpy on the raw data."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.neighbors import NearestNeighbors
from support import blobs, fitted

from twinview import (
    SVM,
    TSVM,
    Classifier,
    LapSVM,
    LapTSVM,
    MarginFormulation,
    SolveError,
    TwinviewWarning,
    verify,
)
from twinview.estimators.fitting import plan as design
from twinview.geometry import spaces

VIEWS, Y = blobs()
(WIDE,), LABELS = blobs(n=40, widths=(100,), hidden=0, shift=0.15)


def hinge(data):
    return data.weights @ cp.pos(1 - cp.multiply(data.y, data.outputs[0]))


def with_penalty(penalty, constraints=lambda data: []):
    class Mine(MarginFormulation):
        def primal(self, data):
            return cp.Problem(cp.Minimize(penalty(data) + hinge(data)), constraints(data))

    return Mine()


def plain(X, y, penalty, constraints=lambda w: []):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    objective = penalty(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize(objective), constraints(w)).solve(cp.CLARABEL)


def groups(w):
    return sum(cp.norm(w[i : i + 5]) for i in range(0, w.size, 5))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "penalty", [groups, cp.norm1, lambda w: cp.sum_squares(w[7:]) + cp.norm1(w)]
)
def test_a_penalty_on_columns_acts_on_the_users_own(penalty, form):
    model = Classifier(with_penalty(lambda data: penalty(data.w[0]))).fit(form(WIDE), LABELS)
    at_plane = penalty(cp.Constant(model.coef_[0])).value
    at_plane += np.maximum(1 - LABELS * model.decision_function(WIDE), 0).sum()
    assert model.certificate_.primal == pytest.approx(plain(WIDE, LABELS, penalty), rel=1e-6)
    assert model.certificate_.primal == pytest.approx(at_plane, rel=1e-9)
    assert verify(model, WIDE, LABELS).ok


def normalised(data):
    L = (data.R.T @ data.R).value
    scale = 1 / np.sqrt(np.maximum(np.diag(L), 1e-12))
    return cp.sum_squares(data.R @ cp.multiply(scale, data.views[0].Phi @ data.w[0]))


def over_its_trace(data):
    (view,), (w,) = data.views, data.w
    return 30 * view.roughness(w) / max(np.trace(view.laplacian.value), 1e-12)


def with_entropy(data):
    share = cp.Variable(2)
    smooth = data.views[0].roughness(data.w[0])
    return smooth + cp.sum(cp.kl_div(share, 0.5)) - cp.sum(cp.entr(share)) + cp.sum(share)


@pytest.mark.parametrize("term", [normalised, over_its_trace, with_entropy])
def test_a_term_made_from_the_graph_gets_the_real_graph(term):
    X, truth = make_moons(120, noise=0.05, random_state=0)
    y = np.where(np.isin(np.arange(120), [np.argmin(X[:, 0]), np.argmax(X[:, 0])]), truth, np.nan)
    ridge = with_penalty(lambda data: cp.sum_squares(data.w[0]) / 2e4)
    smooth = with_penalty(lambda data: cp.sum_squares(data.w[0]) / 2e4 + 0.1 * term(data))
    with pytest.warns(TwinviewWarning, match="nearly the identity"):  # on the two labelled rows
        alone = Classifier(ridge, kernel="rbf", gamma=4).fit(X, y)
    helped = Classifier(smooth, kernel="rbf", gamma=4).fit(X, y)
    assert alone.score(X, truth) < 0.85 and helped.score(X, truth) > 0.97


def test_a_function_that_the_primal_calls_is_looked_up_at_each_fit():
    notebook = {"penalty": cp.sum_squares}
    formulation = with_penalty(lambda data: notebook["penalty"](data.w[0]))
    Classifier(formulation).fit(WIDE, LABELS)
    notebook["penalty"] = cp.norm1
    model = Classifier(formulation).fit(WIDE, LABELS)
    assert model.certificate_.primal == pytest.approx(plain(WIDE, LABELS, cp.norm1), rel=1e-6)
    assert np.sum(np.abs(model.coef_) > 1e-5) < 40


def closeness(B):
    return np.exp(-NearestNeighbors(n_neighbors=15).fit(B).kneighbors()[0].mean(axis=1) / 4)


class Neighbourly(TSVM):
    """It cannot be built on a small problem, ignores the weights, and keeps its parent's dual."""

    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        far = closeness(view.B.value) @ cp.pos(1 + view.B @ v)
        return cp.Problem(cp.Minimize((cp.sum_squares(view.A @ v) + cp.sum_squares(v)) / 2 + far))

    dual = TSVM.dual


def test_a_stale_dual_is_found_on_the_users_own_data():
    (X,), y = blobs(n=60, widths=(3,), hidden=0, shift=0.3)
    J, expected = np.column_stack([X, np.ones(60)]), 0
    for A, B in ((J[y > 0], J[y < 0]), (J[y < 0], J[y > 0])):
        v = cp.Variable(4)
        near, far = cp.sum_squares(A @ v) + cp.sum_squares(v), closeness(B) @ cp.pos(1 + B @ v)
        expected += cp.Problem(cp.Minimize(near / 2 + far)).solve(cp.CLARABEL)
    with pytest.warns(TwinviewWarning, match="hand-written dual of Neighbourly"):
        certificate = Classifier(Neighbourly()).fit(X, y).certificate_
    assert certificate.ok and certificate.primal == pytest.approx(expected, rel=1e-6)
    with pytest.raises(ValueError, match="does not use the rows' weights"):
        Classifier(Neighbourly(), class_weight={1: 3}).fit(X, y)


def test_a_penalty_on_the_variance_of_the_unlabelled_outputs_fits():
    def penalty(U, w):
        return cp.sum_squares(w) + cp.sum_squares(U @ w - cp.mean(U @ w))

    model = fitted(with_penalty(lambda data: penalty(data.views[0].U, data.w[0])), VIEWS, Y)
    expected = plain(VIEWS[0][:28], Y[:28], lambda w: penalty(VIEWS[0][28:], w))
    assert model.certificate_.primal == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "fast"])
def test_a_variables_bounds_count_as_constraints(solver):
    class Bounded(SVM):
        declared: bool = True

        def primal(self, data):
            rho = cp.Variable(bounds=[1, 2] if self.declared else None, name="rho")
            loss = cp.sum(cp.pos(rho - cp.multiply(data.y, data.outputs[0])))
            objective = cp.sum_squares(data.w[0]) / 2 + self.C * loss
            return cp.Problem(cp.Minimize(objective), [] if self.declared else [rho >= 1, rho <= 2])

    X = [VIEWS[0] * [1, 300, 2000, 10]]
    declared, stated = (fitted(Bounded(128, flag), X, Y, solver=solver) for flag in (True, False))
    assert declared.planes_[0].state["rho"] == pytest.approx(1, abs=1e-6)
    assert declared.certificate_.primal == pytest.approx(stated.certificate_.primal, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "fast"])
@pytest.mark.parametrize("cap", [np.inf, np.array([np.inf, -0.5, np.inf, -0.5])])
def test_an_infinite_bound_is_no_constraint(cap, solver):
    capped = with_penalty(lambda data: cp.sum_squares(data.w[0]), lambda data: [data.w[0] <= cap])
    expected = plain(VIEWS[0][:28], Y[:28], cp.sum_squares, lambda w: [w <= np.minimum(cap, 99)])
    assert fitted(capped, VIEWS, Y, solver=solver).certificate_.primal == pytest.approx(expected)


def test_a_primal_with_its_own_w_is_told_so():
    class Own(SVM):
        def primal(self, data):
            w = cp.Variable(data.views[0].size)
            loss = cp.sum(cp.pos(1 - cp.multiply(data.y, data.views[0].X @ w)))
            return cp.Problem(cp.Minimize(cp.sum_squares(w) + loss))

    with pytest.raises(ValueError, match="never uses the plane's own variables"):
        fitted(Own(), VIEWS, Y)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_a_method_that_would_be_ignored_points_to_the_hook(method):
    with pytest.raises(ValueError, match=f"{method} would never be called.*decision_rule"):
        fitted(type("Mine", (SVM,), {method: lambda self, X: X})(), VIEWS, Y)


def test_a_parameter_called_p_is_the_users_own():
    class Shrunk(SVM):
        p: float = 0.5

        def primal(self, data):
            return cp.Problem(cp.Minimize(self.p * cp.sum_squares(data.w[0]) + hinge(data)))

    expected = fitted(SVM(1), VIEWS, Y).certificate_.primal
    assert fitted(Shrunk(), VIEWS, Y).certificate_.primal == pytest.approx(expected)


def test_an_indefinite_matrix_is_not_taken_on_trust():
    form = np.diag([1.0, 1, 1, -1]) + 0.1
    lying = with_penalty(lambda data: cp.quad_form(data.w[0], form, assume_PSD=True))
    with pytest.raises(SolveError, match="not convex"):
        fitted(lying, VIEWS, Y)


def forbid(monkeypatch, module, name):
    def refuse(*args):
        raise AssertionError(f"{name} was called")

    monkeypatch.setattr(module, name, refuse)


@pytest.mark.parametrize("formulation", [TSVM(), LapTSVM(manifold=0), LapSVM(manifold=0)])
def test_a_term_of_zero_weight_builds_no_graph_and_keeps_no_unlabelled_row(
    formulation, monkeypatch
):
    forbid(monkeypatch, design, "distances")
    assert fitted(formulation, VIEWS, Y, kernel="rbf").planes_[0].coef[0].shape == (28,)


def test_products_written_from_the_left_need_no_kernel_pca(monkeypatch):
    class FromTheLeft(TSVM):
        def primal(self, plane):
            (view,), (v,), (w,), (b,) = plane.views, plane.v, plane.w, plane.b
            near = cp.sum_squares(view.A[:, :-1] @ w + b) + cp.sum_squares(v[:-1]) + v[-1] ** 2
            far = cp.sum(cp.pos(1 - (-view.B[:5]) @ v)) + cp.sum(cp.pos(1 + 2 * view.B[5:] @ v / 2))
            return cp.Problem(cp.Minimize(near / 2 + far + 0 * cp.sum(view.B, axis=0) @ v))

    expected = fitted(TSVM(), VIEWS, Y, kernel="rbf").certificate_.primal
    forbid(monkeypatch, spaces, "principal_components")
    assert fitted(FromTheLeft(), VIEWS, Y, kernel="rbf").certificate_.primal == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (lambda data: cp.Variable(), "bias variable of its own"),
        (lambda data: -data.b[0], r"\(-1\) b"),
    ],
)
def test_outputs_that_predictions_would_not_follow_are_refused(bias, message):
    class Mine(SVM):
        def primal(self, data):
            f = data.views[0].X @ data.w[0] + bias(data)
            loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f)))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))

    with pytest.raises(ValueError, match=message):
        fitted(Mine(), VIEWS, Y)


def test_a_margin_variable_without_a_bias_is_not_taken_for_one():
    class Nu(SVM):
        def primal(self, data):
            rho, margins = cp.Variable(), cp.multiply(data.y, data.views[0].X @ data.w[0])
            loss = cp.mean(cp.pos(rho - margins)) - 0.7 * rho
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss))

    assert fitted(Nu(), VIEWS, Y).intercept_ == [0]
