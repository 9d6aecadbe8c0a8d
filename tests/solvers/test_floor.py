"""The general route stays sparse, and a route that makes no progress gives way."""

import io
import itertools
import sys
import threading

import cvxpy as cp
import numpy as np
import pytest
import random_models
from scipy import linalg, sparse
from support import blobs, fitted

from twinview import SVM, Classifier, Dual, MarginFormulation
from twinview.errors import collected_warnings
from twinview.estimators.fitting import fit as progress
from twinview.geometry.factorisations import Elimination
from twinview.solvers import bound as balance
from twinview.solvers import solve
from twinview.solvers.backends import primal_attempts
from twinview.solvers.problem import Attempt


@pytest.mark.parametrize("seed", range(6))
def test_elimination_has_the_null_space_and_bounds_the_distance_of_a_dense_factorisation(seed):
    rng = np.random.default_rng(seed)
    F = sparse.random_array((40, 30), density=0.05, rng=rng).toarray()
    F[:, :2] = rng.normal(size=(40, 2))
    F[:, 2] = F[:, 0] - F[:, 1]
    found, a = Elimination(sparse.csr_array(F)), rng.normal(size=40)
    null, basis = found.null_space(), linalg.orth(F)
    assert np.linalg.matrix_rank(null) == 30 - basis.shape[1] and np.abs(F @ null).max() < 1e-9
    assert found.distance(a) >= np.linalg.norm(a @ basis) > 0.1
    assert found.distance(a - basis @ (a @ basis)) < 1e-9


def power_of_slacks(w, shortfall):
    xi = cp.Variable(shortfall.size, nonneg=True)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(xi**1.5)), [xi >= shortfall])


def lasso(w, shortfall):
    return cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum_squares(cp.pos(shortfall))))


@pytest.mark.parametrize("problem", [power_of_slacks, lasso])
def test_slacks_and_sparse_views_need_no_dense_factorisation(problem, monkeypatch):
    class Model(MarginFormulation):
        def primal(self, data):
            return problem(data.w[0], 1 - cp.multiply(data.y, data.outputs[0]))

    X, y = sparse.random_array((150, 400), density=0.03, rng=0).tocsr(), np.resize([1, -1], 150)
    monkeypatch.delattr(balance, "orthonormal")
    certificate = Classifier(Model(), solver="cvxpy").fit(X, y).certificate_
    w, b = cp.Variable(400), cp.Variable()
    expected = problem(w, 1 - cp.multiply(y, X @ w + b)).solve(cp.CLARABEL)
    assert certificate.ok and certificate.route == "primal"
    assert certificate.primal == pytest.approx(expected, rel=1e-6)


def test_a_route_without_progress_gives_way(monkeypatch):
    def stuck(problem):
        zeros = [[np.zeros(t.size) for t in block.arguments] for block in problem.structure.blocks]
        for count in itertools.count():
            assert count < 100
            yield Attempt(("fast", "stuck"), problem.structure.point({}), zeros)

    monkeypatch.setattr(solve, "routes", lambda _: [stuck, primal_attempts])
    certificate = fitted(SVM(), *blobs()).certificate_
    assert certificate.ok and certificate.route == "primal"


def test_a_default_fit_reports_the_multipliers_of_a_users_dual_by_their_names():
    class Own(SVM):
        def dual(self, data):
            lam = cp.Variable(data.n_labelled, name="lam")
            w, balanced = data.views[0].X.T @ cp.multiply(data.y, lam), data.y @ lam == 0
            goal = cp.Maximize(cp.sum(lam) - cp.sum_squares(w) / 2)
            problem = cp.Problem(goal, [lam >= 0, lam <= self.C, balanced])
            return Dual(problem, {data.w[0]: w, data.b[0]: balanced})

    multipliers = fitted(Own(), *blobs()).planes_[0].multipliers
    assert multipliers["lam"] == pytest.approx(multipliers["alpha"], abs=1e-4)


def test_a_silent_solver_still_gets_a_bar_on_a_terminal(monkeypatch):
    shown = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "0/1" in text:
                shown.set()

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    with progress.progress_bar(1, None):
        assert shown.wait(30)


def test_an_optimum_of_zero_with_a_norm_inside_the_hinge_is_certified():
    case = random_models.draw(256, 50)
    with collected_warnings():  # its rule shifts every row into one class
        certificate = case.estimator().fit(case.given(case.X), case.y, case.weights).certificate_
    assert certificate.ok
    assert certificate.primal < 1e-20


def test_a_maximum_of_pieces_beside_a_shifted_column_is_certified():
    case = random_models.draw(147, 50)
    model = case.estimator().fit(case.given(case.X), case.y, case.weights)
    assert model.certificate_.ok
    assert random_models.objective_fault(case, model, case.C) is None
