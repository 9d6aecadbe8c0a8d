"""Common mistakes in a primal get a message that names them."""

import cvxpy as cp
import numpy as np
import pytest

from twinview import (
    SVM,
    Classifier,
    KernelBank,
    MarginFormulation,
    TwinFormulation,
    TwinviewWarning,
)

y = (np.arange(45) % 5 < 2) * 1
X = np.random.default_rng(1).normal(size=(45, 4)) + np.outer(y, [1.5, -1, 0.5, 0]) + 0.7


def twin(objective):
    class Twin(TwinFormulation):
        def primal(self, data):
            (view,), (v,) = data.views, data.v
            return cp.Problem(cp.Minimize(objective(view, v)))

    return Classifier(Twin()).fit(X, y)


def with_hinge(term):
    return twin(lambda view, v: term(view, v) + cp.sum(cp.pos(1 + view.B @ v)))


@pytest.mark.parametrize(
    "term",
    [
        lambda view, v: cp.quad_form(v, view.A.T @ view.A),
        lambda view, v: v @ (view.A.T @ view.A) @ v,
        lambda view, v: cp.quad_form(v, view.A.T @ view.A + view.I),
    ],
)
def test_the_error_about_a_gram_matrix_says_what_to_write(term):
    with pytest.raises(ValueError, match=r"cp.sum_squares\(A @ v\).*assume_PSD"):
        with_hinge(term)


def test_the_two_advised_spellings_give_one_model():
    squares = with_hinge(lambda view, v: cp.sum_squares(view.A @ v) + cp.sum_squares(v))
    form = with_hinge(lambda view, v: cp.quad_form(v, view.A.T @ view.A + view.I, assume_PSD=True))
    np.testing.assert_allclose(form.decision_function(X), squares.decision_function(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*worse than chance")
def test_a_twin_plane_without_its_own_rows_is_reported():
    with pytest.warns(TwinviewWarning, match="never uses the rows A"):
        with_hinge(lambda view, v: cp.sum_squares(view.B @ v) + cp.sum_squares(v))


def test_a_rule_that_does_not_suit_the_loss_is_reported():
    def parametric_margin(view, v):
        loss = 0.1 * cp.mean(view.B @ v) + 2 * cp.mean(cp.pos(-view.A @ v))
        return cp.sum_squares(v[:-1]) / 2 + loss

    with pytest.warns(TwinviewWarning, match="worse than chance"):
        assert twin(parametric_margin).score(X, y) < 0.5


def test_a_bias_outside_the_product_with_y_is_named():
    class Outside(MarginFormulation):
        def primal(self, data):
            (w,), (b,) = data.w, data.b
            loss = cp.pos(1 - cp.multiply(data.y, data.views[0].X @ w) - b)
            return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(loss)))

    with pytest.raises(ValueError, match="multiplies X w by y, but not b"):
        Classifier(Outside()).fit(X, y)


def test_a_kernel_among_the_test_rows_is_named_as_the_mistake():
    rows, y = np.random.default_rng(0).normal(size=(12, 2)), np.arange(8) % 2
    gram = np.exp(rows @ rows.T)
    model = Classifier(SVM(), kernel="precomputed").fit(gram[:8, :8], y)
    with pytest.raises(ValueError, match="expecting 8 features.*against the training rows"):
        model.predict(gram[8:, 8:])
    with pytest.raises(ValueError, match=r"expecting 8 features as input\.$"):
        Classifier(SVM()).fit(gram[:8, :8], y).predict(gram[8:, 8:])


def test_a_kernel_bank_is_named_as_the_cause_of_too_many_views():
    model = Classifier(SVM(), kernel=KernelBank(gammas=[0.5, 1, 2]))
    with pytest.raises(ValueError, match="KernelBank gives 3 kernels, but SVM takes one.*MKL"):
        model.fit([[0], [1], [3], [4]], [0, 0, 1, 1])
