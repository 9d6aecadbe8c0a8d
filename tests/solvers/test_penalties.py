"""L1, elastic-net and group penalties, against the same problems in plain cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from twinview import Classifier, MarginFormulation, TwinFormulation
from twinview.solvers.routes import penalised as proximal

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 60)) * (RNG.random((50, 60)) < 0.15)
Y = np.where(X[:, :12].sum(axis=1) + 0.3 * RNG.normal(size=50) > 0, 1, -1)

LOSSES = {
    "logistic": lambda m: 3 * cp.sum(cp.logistic(-m)),
    "squared hinge": lambda m: cp.sum_squares(cp.pos(1 - m)),
    "hinge": lambda m: cp.sum(cp.pos(1 - m)),
}
PENALTIES = {
    "l1": cp.norm1,
    "elastic net": lambda w: cp.sum_squares(w) / 2 + cp.norm1(0.7 * w),
    "weighted, in part": lambda w: np.linspace(1, 2, 55) @ cp.abs(w[5:]) + cp.sum_squares(w[:5]),
    "groups": lambda w: 2 * cp.mixed_norm(cp.reshape(w, (20, 3), order="F"), 2, 1),
    "sparse groups": lambda w: cp.norm1(w) / 2 + cp.norm(w[:25]) + 9 * cp.norm(w[25:]),
    "overlapping groups": lambda w: cp.norm1(w) + cp.norm(w[:40]) + cp.norm(w[20:]),
}


def fitted(loss, penalty, rows=X, **options):
    class Model(MarginFormulation):
        def primal(self, data):
            margins = cp.multiply(data.y, data.outputs[0])
            return cp.Problem(cp.Minimize(PENALTIES[penalty](data.w[0]) + LOSSES[loss](margins)))

    return Classifier(Model(), **options).fit(rows, Y)


def plain(loss, penalty):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    objective = PENALTIES[penalty](w) + LOSSES[loss](cp.multiply(Y, X @ w + b))
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL), w.value


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", list(PENALTIES)[:-1])
def test_the_optimum_and_its_zeros_are_those_of_cvxpy(loss, penalty):
    model = fitted(loss, penalty, sparse.csr_array(X) if loss != "logistic" else X)
    value, w = plain(loss, penalty)
    assert model.certificate_.ok and model.certificate_.route == "proximal"
    assert model.certificate_.primal == pytest.approx(value, rel=2e-6)
    assert (zeros := np.abs(w) < 1e-7).any()
    assert not np.ravel(model.coef_)[zeros].any()


def test_groups_of_unevenly_scaled_columns_with_a_large_shift():
    certificate = fitted("hinge", "groups", (X + 100) * np.logspace(-3, 3, 60)).certificate_
    assert certificate.ok and certificate.route == "proximal"


def test_overlapping_groups_go_to_another_route():
    certificate = fitted("squared hinge", "overlapping groups").certificate_
    assert certificate.ok and certificate.route != "proximal"
    assert certificate.primal == pytest.approx(plain("squared hinge", "overlapping groups")[0])


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_repeated_columns_share_their_weight_equally(loss):
    first, second = np.split(np.ravel(fitted(loss, "l1", np.hstack([X, X])).coef_), 2)
    assert first.any() and not first.all()
    np.testing.assert_allclose(first, second, atol=1e-7)


def test_a_twin_model_with_squares_and_a_sign_constraint():
    def problem(own, other, v):
        objective = cp.sum_squares(own) / 2 + cp.sum(cp.pos(1 + other)) + cp.norm1(v) / 2
        return cp.Problem(cp.Minimize(objective), [v[:10] >= 0])

    class Twin(TwinFormulation):
        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            return problem(view.A @ v, view.B @ v, v)

    J, v = np.c_[X, np.ones(len(X))], cp.Variable(X.shape[1] + 1)
    values = [problem(J[own] @ v, J[~own] @ v, v).solve(cp.CLARABEL) for own in (Y > 0, Y < 0)]
    certificate = Classifier(Twin()).fit(X, Y).certificate_
    assert certificate.ok and certificate.route == "proximal"
    assert certificate.primal == pytest.approx(sum(values), rel=2e-6)


def test_the_optimum_of_a_stronger_penalty_is_not_certified(monkeypatch):
    """Its multipliers are infeasible, and would give a bound above the optimum."""
    solve = proximal.proximal_newton

    def mistaken(problem, tol, report):
        low, high = problem.penalty.low, problem.penalty.high
        wrong = problem._replace(penalty=problem.penalty._replace(low=1.1 * low, high=1.1 * high))
        return solve(wrong, tol, report)

    monkeypatch.setattr(proximal, "proximal_newton", mistaken)
    certificate = fitted("logistic", "l1").certificate_
    assert certificate.primal == pytest.approx(plain("logistic", "l1")[0], rel=2e-6)
    assert certificate.dual <= certificate.primal * (1 + 1e-9)
