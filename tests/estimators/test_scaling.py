"""Badly scaled columns and kernels: the right model, or no certificate."""

import re

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures
from support import blobs, fitted

from twinview import GEPSVM, LSTSVM, PSVM, SVM, TSVM, Classifier, LapRLS, LapSVM, Search, SolveError
from twinview.data import load_digits, load_ionosphere
from twinview.errors import collected_warnings

VIEWS, Y = blobs()


def right_or_warned(model, X, y, optimum):
    """Return whether it was certified."""
    with collected_warnings() as notes:
        certificate = model.fit(X, y).certificate_
    if certificate.ok:
        assert certificate.primal == pytest.approx(optimum, rel=1e-5)
    else:
        assert len(notes) == 1 and "scaling" in notes[0]
    return certificate.ok


def svm_optimum(X, y, C):
    """Each column is divided by its size, and its weight's penalty with it."""
    sizes, u, b = np.maximum(np.abs(X).max(axis=0), 1), cp.Variable(X.shape[1]), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, (X / sizes) @ u + b)))
    return cp.Problem(cp.Minimize(cp.sum_squares(u / sizes) / 2 + C * loss)).solve(cp.CLARABEL)


@pytest.mark.parametrize("solver", ["auto", "fast"])
def test_a_large_column_does_not_hide_the_small_ones(solver):
    (X,), y = blobs(n=60, widths=(200,), hidden=0, shift=0.2)
    X *= np.random.default_rng(0).random(X.shape) < 0.1
    X[:, 0] = 1e7 * np.random.default_rng(1).uniform(0.5, 1.5, 60)
    optimum, model = svm_optimum(X, y, 4), Classifier(SVM(), solver=solver)
    certified = [
        right_or_warned(model, form(X), y, optimum) for form in (np.array, sparse.csr_array)
    ]
    assert all(certified) or solver == "fast"
    right_or_warned(model.set_params(kernel="precomputed"), X @ X.T, y, optimum)


@pytest.mark.parametrize("solver", ["auto", "fast"])
def test_a_polynomial_kernel_that_rounds_away_small_features_is_not_certified_wrongly(solver):
    (X,), digit = load_digits(["mor"])
    rows = np.r_[600:640, 1000:1040]
    X, y, expansion = X[rows], np.where(digit[rows] == 3, -1, 1), PolynomialFeatures(2)
    features = expansion.fit_transform(X)
    mixed = [powers.max() == 1 for powers in expansion.powers_]
    optimum = svm_optimum(features * np.where(mixed, np.sqrt(2), 1), y, 4)
    model = Classifier(SVM(), kernel="poly", degree=2, gamma=1, solver=solver)
    right_or_warned(model, X, y, optimum)


def test_gepsvm_can_always_ignore_a_large_column():
    (X,), y = blobs(widths=(3,), hidden=0)
    large = np.column_stack([X, 1e8 * np.random.default_rng(0).uniform(0.5, 1.5, 40)])
    without, beside = (Classifier(GEPSVM()).fit(each, y).certificate_ for each in (X, large))
    assert beside.ok and beside.primal <= without.primal and "written dual" in repr(beside)


@pytest.mark.parametrize("solver", ["auto", "fast"])
@pytest.mark.parametrize("shift", [1e6, 1e7])
@pytest.mark.parametrize(
    ("formulation", "kernel"),
    [
        (SVM(), "linear"),
        (LapSVM(), "linear"),
        (LapRLS(), "linear"),
        (LapSVM(), "rbf"),
        (TSVM(), "rbf"),
    ],
    ids=repr,
)
def test_a_shifted_column_gives_the_unshifted_model(formulation, kernel, shift, solver):
    X, moved = VIEWS[0], VIEWS[0] + [0, shift, 0, 0]
    plain, shifted = (
        fitted(formulation, [each], Y, kernel=kernel, solver=solver) for each in (X, moved)
    )
    assert shifted.decision_function(moved) == pytest.approx(plain.decision_function(X), abs=1e-3)


def test_the_error_for_a_rounded_gram_matrix_names_a_way_that_works():
    K = rbf_kernel(VIEWS[0], gamma=0.01)
    model = Classifier(SVM(), kernel="precomputed")
    with pytest.raises(ValueError, match="not positive semi-definite") as caught:
        model.fit(K.round(4), Y)
    shift = float(re.search(r"K \+ (\S+) \* np.eye", str(caught.value))[1])
    accepted = model.fit(K.round(4) + shift * np.eye(40), Y).decision_function(K.round(4))
    assert accepted == pytest.approx(model.fit(K, Y).decision_function(K), abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("formulation", [PSVM(), SVM(), TSVM()], ids=repr)
@pytest.mark.parametrize("degree", [7, 25])
def test_an_extreme_kernel_gives_one_message_that_names_scaling(formulation, degree):
    (X,), y = blobs(widths=(3,), hidden=0)
    model = Classifier(formulation, kernel="poly", degree=degree, gamma=1, solver="fast")
    with collected_warnings() as notes:
        try:
            model.fit(X * [1, 50, 3000], y)
        except SolveError as error:
            notes.append(str(error))
    assert len(notes) == 1 and "scaling" in notes[0]


@pytest.fixture(scope="module")
def radar():
    (X,), y = load_ionosphere()
    return X[:100], y[:100], X[100:]


@pytest.mark.parametrize("solver", ["auto", "clarabel", "osqp", "fast"])
@pytest.mark.parametrize("cls", [TSVM, LSTSVM])
def test_without_a_ridge_every_route_gives_the_limit_of_a_vanishing_one(cls, solver, radar):
    X, y, test = radar
    limit = Classifier(cls(ridge=1e-9), kernel="rbf", solver="fast", tol=1e-4).fit(X, y)
    model = Classifier(cls(ridge=0), kernel="rbf", solver=solver).fit(X, y)
    assert model.decision_function(test) == pytest.approx(limit.decision_function(test), abs=2e-3)


def test_a_search_without_a_ridge_scores_as_refitting_does(radar):
    X, y, _ = radar
    model, (train, test) = Classifier(TSVM(ridge=0), kernel="rbf"), np.split(np.arange(100), [60])
    search = Search(model, {}, cv=[(train, test)], refit=False).fit(X, y)
    assert search.best_score_ == model.fit(X[train], y[train]).score(X[test], y[test])


@pytest.mark.parametrize("solver", ["auto", "fast"])
def test_a_repeated_column_shares_its_weight_equally(solver):
    X = VIEWS[0][:, [0, 1, 2, 2]] * [1, 1, 1, 2]
    coef = fitted(TSVM(ridge=0), [X], Y, solver=solver).coef_
    assert coef[:, 3] == pytest.approx(2 * coef[:, 2], abs=1e-6)


def test_gepsvm_warns_where_its_plane_is_not_determined(radar):
    with collected_warnings() as notes:
        Classifier(GEPSVM(ridge=0), kernel="rbf").fit(*radar[:2])
    assert any("Many planes" in note for note in notes)


class Constrained(SVM):
    kind: str = "signs"
    unit: float = 1.0

    def primal(self, data):
        (w,), objective = data.w, super().primal(data).objective
        constraints = {
            "signs": [w >= 0],
            "ball": [cp.sum_squares(w) <= (0.1 / self.unit) ** 2],
            "shrunk": [1e-8 * w >= 1e-8 * 0.5 / self.unit],
        }
        return cp.Problem(objective, constraints[self.kind])


@pytest.mark.parametrize("solver", ["auto", "clarabel", "osqp"])
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [("signs", [1e6] * 4), ("signs", [1, 1e6, 1, 1]), ("ball", [1e5] * 4), ("shrunk", [1] * 4)],
)
def test_a_constraint_holds_in_the_units_of_the_outputs(kind, sizes, solver):
    X, y, u, b = VIEWS[0][:28], -Y[:28], cp.Variable(4), cp.Variable()
    objective = cp.sum_squares(u / sizes) / 2 + 4 * cp.sum(cp.pos(1 - cp.multiply(y, X @ u + b)))
    constraint = {"signs": u >= 0, "ball": cp.norm(u) <= 0.1, "shrunk": u >= 0.5}[kind]
    optimum = cp.Problem(cp.Minimize(objective), [constraint]).solve(cp.CLARABEL)
    assert np.max(constraint.dual_value) > 0.1  # it binds
    solver = "auto" if (kind, solver) == ("ball", "osqp") else solver
    right_or_warned(
        Classifier(Constrained(4, kind, sizes[0]), solver=solver), X * sizes, y, optimum
    )
