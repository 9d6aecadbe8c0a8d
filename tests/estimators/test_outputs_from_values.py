"""The check of the outputs, for primals that compute with the values of their rows."""

import cvxpy as cp
import numpy as np
import pytest

import twinview as tv
from twinview import NoveltyDetector, OneClassFormulation, RegressionFormulation, Regressor

RNG = np.random.default_rng(0)
LABELS = np.resize([1, -1], 30)
X = RNG.normal(size=(30, 3)) + LABELS[:, None]
TARGETS = X @ [1, 2, 3] + RNG.normal(size=30)


def gram_twin(ridge, factor):
    class Twin(tv.TwinFormulation):
        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            A = view.A.value * np.append(np.ones(v.size - 1), factor)
            near = cp.quad_form(v, cp.psd_wrap(A.T @ A + ridge * np.eye(v.size)))
            return cp.Problem(cp.Minimize(near + cp.sum(cp.pos(1 + view.B @ v))))

    return tv.Classifier(Twin())


def gram_regression(factor):
    class Ridge(tv.RegressionFormulation):
        def primal(self, data):
            G = np.c_[data.views[0].X.value, np.ones(data.n_labelled)]
            v = cp.hstack([data.w[0], data.b[0]])
            loss = cp.quad_form(v, cp.psd_wrap(G.T @ G)) - factor * (G.T @ data.y.value) @ v
            return cp.Problem(cp.Minimize(loss + cp.sum_squares(data.w[0])))

    return tv.Regressor(Ridge())


@pytest.mark.parametrize("ridge", [1e-4, 0.01, 0.2, 100])
def test_a_ridge_in_a_gram_matrix_is_accepted_and_hides_no_multiple_of_b(ridge):
    assert gram_twin(ridge, 1).fit(X, LABELS).certificate_.ok
    with pytest.raises(ValueError, match="The primal of Twin"):
        gram_twin(ridge, 2).fit(X, LABELS)


def test_a_square_may_be_multiplied_out_but_only_rightly():
    assert gram_regression(2).fit(X, TARGETS).score(X, TARGETS) > 0.9
    with pytest.warns(UserWarning, match="no loss on the residuals"):
        gram_regression(1).fit(X, TARGETS)


@pytest.mark.parametrize(
    "keep", [lambda V: np.abs(V).max(axis=1) > 3, lambda V: np.linalg.norm(V, axis=1) < 1]
)
def test_weights_may_come_from_a_threshold_on_the_rows(keep):
    class Kept(tv.MarginFormulation):
        def primal(self, data):
            errors = cp.multiply(1.0 * keep(data.views[0].X.value), data.y - data.outputs[0])
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + cp.sum_squares(errors)))

    rows = X * np.resize([0.1, 0.1, 4, 4], (30,))[:, None]
    assert tv.Classifier(Kept(), scale=None).fit(rows, LABELS).certificate_.ok


def test_a_cap_on_the_margins_is_not_refused():
    class Capped(tv.MarginFormulation):
        def primal(self, data):
            margins = cp.multiply(data.y, data.outputs[0])
            objective = cp.sum_squares(data.w[0]) + cp.sum(cp.pos(1 - margins))
            return cp.Problem(cp.Minimize(objective), [margins <= 0.8])

    with pytest.warns(UserWarning, match="cannot tell whether its rule suits it"):
        assert tv.Classifier(Capped()).fit(X, LABELS).certificate_.ok


def test_centred_rows_are_named_as_the_fault_and_not_the_bias():
    class Centred(RegressionFormulation):
        def primal(self, data):
            X, (w,), (b,) = data.views[0].X.value, data.w, data.b
            residuals = data.y - (X - X.mean(axis=0)) @ w - b
            return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(residuals)))

    X = np.random.default_rng(0).normal(size=(30, 3)) + 1
    with pytest.raises(ValueError, match="shifted"):
        Regressor(Centred()).fit(X, X.sum(axis=1))


def test_centred_rows_are_refused_in_a_one_class_loss_too():
    class Centred(OneClassFormulation):
        def primal(self, data):
            X, (w,), (b,) = data.views[0].X.value, data.w, data.b
            loss = cp.sum(cp.pos(-((X - X.mean(axis=0)) @ w + b)))
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + b + loss))

    with pytest.raises(ValueError, match="shifted"):
        NoveltyDetector(Centred()).fit(np.random.default_rng(0).normal(size=(30, 3)) + 1)
