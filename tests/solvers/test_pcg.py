import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from support import blobs, edited, fitted

from twinview import TSVM, LapSVM, LpMKL, SolveError
from twinview.solvers.routes.pcg import line_search

VIEWS, Y = blobs(widths=(4, 3, 5))


@pytest.mark.parametrize("p", [1, 4 / 3, 2, 4, np.inf])
@pytest.mark.parametrize(
    ("squared", "bias", "manifold"), [(True, True, 0.1), (True, False, 0), (False, True, 0.1)]
)
def test_pcg_and_the_conic_program_reach_one_optimum(p, squared, bias, manifold):
    formulation = LpMKL(p, 2, manifold, squared, bias)
    pcg, conic = (
        fitted(formulation, VIEWS, Y, kernel="rbf", solver=s) for s in ("pcg", "clarabel")
    )
    assert pcg.certificate_.gap <= 1e-6 and pcg.certificate_.solver == "pcg"
    assert pcg.certificate_.primal == pytest.approx(conic.certificate_.primal, rel=1e-6)
    assert pcg.kernel_weights_ == pytest.approx(conic.kernel_weights_, abs=5e-3)
    assert np.linalg.norm(pcg.kernel_weights_, p) == pytest.approx(1)


@pytest.mark.parametrize("p", [1.001, 1.01, 1.2345, 100, 1e6])
@pytest.mark.parametrize("solver", ["auto", "pcg"])
def test_any_p_is_certified_and_lies_between_the_ends(p, solver):
    ends = [fitted(LpMKL(end), VIEWS, Y, kernel="rbf").certificate_.primal for end in (np.inf, 1)]
    value = fitted(LpMKL(p), VIEWS, Y, kernel="rbf", solver=solver).certificate_.primal
    assert ends[0] * (1 - 1e-6) <= value <= ends[1] * (1 + 1e-6)


@pytest.mark.parametrize("formulation", [LapSVM(squared=True), LpMKL(squared=True)])
def test_the_history_falls_to_the_certified_objective(formulation):
    model = fitted(formulation, VIEWS, Y, kernel="rbf", solver="pcg")
    assert len(model.history_) > 2 and np.all(np.diff(model.history_) < 1e-9)
    assert model.history_[-1] == pytest.approx(model.certificate_.primal)


def test_early_stopping_is_shorter_and_reports_the_gap_that_it_reached():
    views, y = blobs(n=200, hidden=0.8, shift=1)
    full, early = (
        fitted(
            LapSVM(100, 1, squared=True), views, y, kernel="rbf", solver="pcg", early_stopping=flag
        )
        for flag in (False, True)
    )
    assert len(early.history_) < len(full.history_)
    assert early.certificate_.gap > 1e-6
    assert early.certificate_.dual < full.certificate_.primal < early.certificate_.primal


@pytest.mark.parametrize("seed", range(10))
def test_the_line_search_is_exact(seed):
    rng = np.random.default_rng(seed)
    gap, speed, cost = rng.normal(size=30), rng.normal(size=30), rng.uniform(size=30)
    best = minimize_scalar(
        lambda t: -20 * t + t * t / 2 + cost @ np.maximum(gap - t * speed, 0) ** 2, bounds=(0, 50)
    )
    assert line_search(-20, 1, gap, speed, cost) == pytest.approx(best.x, abs=1e-4)


class Subclass(LapSVM):
    def primal(self, data):
        return cp.Problem(super().primal(data).objective + cp.Minimize(cp.norm1(data.w[0])))


@pytest.mark.parametrize("cls", [Subclass, TSVM])
def test_another_form_is_refused(cls):
    with pytest.raises(SolveError, match="'pcg' is written for the objective"):
        fitted(cls(), VIEWS, Y, solver="pcg")


@pytest.mark.parametrize(
    ("cls", "edit", "same"),
    [
        (LpMKL, ("self.manifold * cp.sum", "2 * self.manifold * cp.sum"), {"manifold": 0.2}),
        (LapSVM, ("self.manifold * view", "2 * self.manifold * view"), {"manifold": 0.2}),
        (LpMKL, ("self.C * (data.weights", "3 * self.C * (data.weights"), {"C": 3}),
    ],
)
def test_an_edit_that_keeps_the_form_is_followed(cls, edit, same):
    weights = {"C": 1, "manifold": 0.1}
    followed = fitted(edited(cls, edit)(**weights), VIEWS, Y, kernel="rbf", solver="pcg")
    expected = fitted(cls(**weights | same), VIEWS, Y, kernel="rbf", solver="clarabel")
    assert followed.certificate_.solver == "pcg"
    assert followed.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=2e-6)


@pytest.mark.parametrize("squared", [False, True])
def test_few_linear_features_reach_the_conic_optimum(squared):
    formulation = LpMKL(squared=squared)
    pcg, conic = (fitted(formulation, VIEWS, Y, solver=s) for s in ("pcg", "clarabel"))
    assert pcg.certificate_.primal == pytest.approx(conic.certificate_.primal, rel=2e-6)
