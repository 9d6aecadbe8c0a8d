import cvxpy as cp
import numpy as np
import pytest
from support import blobs, fitted

from twinview import (
    SVM,
    TSVM,
    Classifier,
    MvLapTSVM,
    RobustTSVM,
    SolveError,
    TwinviewWarning,
    verify,
)
from twinview.errors import collected_warnings
from twinview.solvers import backends
from twinview.solvers import backends as general
from twinview.solvers.bound import project
from twinview.solvers.certificate import Certificate

VIEWS, Y = blobs()


def cripple(monkeypatch, solver):
    monkeypatch.setitem(backends.SETTINGS, solver, {"max_iter": 2})


def test_auto_takes_a_fast_route_and_cvxpy_solves_the_written_dual():
    quick, wrapped = (
        fitted(MvLapTSVM(), VIEWS, Y, kernel="rbf", solver=s).certificate_
        for s in ("auto", "cvxpy")
    )
    assert quick.solver == "fast" and quick.route != "written dual"
    assert (wrapped.solver, wrapped.route) == ("osqp", "written dual")
    assert fitted(MvLapTSVM(), VIEWS, Y, solver="cvxpy").certificate_.solver == "clarabel"


@pytest.mark.parametrize(
    ("first", "kernel", "second"), [("osqp", "rbf", "clarabel"), ("clarabel", "linear", "osqp")]
)
def test_cvxpy_moves_to_the_other_solver_when_the_certificate_fails(
    monkeypatch, first, kernel, second
):
    cripple(monkeypatch, first)
    certificate = fitted(MvLapTSVM(), VIEWS, Y, kernel=kernel, solver="cvxpy").certificate_
    assert certificate.ok and certificate.solver == second


def test_a_named_solver_is_kept_and_its_certificate_stays_a_true_bracket(monkeypatch):
    optimum = fitted(SVM(), VIEWS, Y).certificate_.primal
    cripple(monkeypatch, "osqp")
    with pytest.warns(TwinviewWarning, match="duality gap.*solver='auto'"):
        model = fitted(SVM(), VIEWS, Y, solver="osqp")
    certificate, alpha = model.certificate_, model.planes_[0].multipliers["alpha"]
    assert certificate.solver == "osqp" and not certificate.ok
    assert certificate.dual < optimum < certificate.primal
    assert alpha.min() >= 0 and alpha.max() <= SVM().C
    assert alpha @ Y[~np.isnan(Y)] == pytest.approx(0, abs=1e-12)


def test_the_certificate_is_the_objective_at_the_returned_plane():
    model = fitted(SVM(C=2), VIEWS, Y)
    (w,), known = model.planes_[0].coef, ~np.isnan(Y)
    hinge = np.maximum(1 - Y[known] * model.decision_function(VIEWS[0][known]), 0)
    assert model.certificate_.primal == pytest.approx(w @ w / 2 + 2 * hinge.sum(), rel=1e-12)


def test_multipliers_outside_their_box_are_projected():
    y, a = np.array([1.0, -1, 1, -1]), np.array([1 + 1e-7, 0.5, -1e-8, 0.5 + 3e-7])
    feasible = project(a, np.zeros(4), np.ones(4), y[:, None] / 2)
    assert feasible == pytest.approx([1, 0.5, 0, 0.5], abs=1e-6)
    assert feasible.min() >= 0 and feasible.max() <= 1 and abs(feasible @ y) < 1e-15


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "fast"])
def test_without_a_free_support_vector_the_bias_is_the_middle_of_its_interval(solver):
    X, y = np.array([[0.0], [1], [3], [8]]), [0, 0, 1, 1]
    plane = Classifier(SVM(C=1e-3), solver=solver).fit(X, y).planes_[0]
    # w = C (3 + 8 - 0 - 1), and every b in [-1, 1 - 8 w] is optimal.
    assert [*plane.coef[0], *plane.intercept] == pytest.approx([0.01, -0.04], abs=1e-7)


def test_nothing_is_printed(capfd):
    for solver in ("osqp", "clarabel", "fast"):
        fitted(TSVM(), *blobs(shift=3), solver=solver)
        fitted(SVM(C=1e-4), VIEWS, Y, solver=solver)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", ["auto", "osqp", "fast"])
def test_an_unbounded_primal_is_explained(solver):
    class Runaway(SVM):
        def primal(self, data):
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + data.b[0]))

    with pytest.raises(SolveError, match="unbounded"):
        fitted(Runaway(), VIEWS, Y, solver=solver)


def test_tol_and_solver_changed_between_fits_hold():
    model = fitted(TSVM(), VIEWS, Y, solver="osqp")
    certificate = model.set_params(solver="clarabel", tol=1e-8).fit(VIEWS[0], Y).certificate_
    assert (certificate.solver, certificate.tol) == ("clarabel", 1e-8)
    with pytest.warns(TwinviewWarning, match="tol=1e-18"):
        model.set_params(tol=1e-18).fit(VIEWS[0], Y)


def test_a_plane_that_consensus_flattens_is_reported():
    with pytest.warns(TwinviewWarning, match="collapsed to w = 0"):
        fitted(MvLapTSVM(C=1, consensus=64), VIEWS, Y)


@pytest.mark.parametrize("solver", ["auto", "osqp", "fast"])
@pytest.mark.parametrize("shift", [0.5, 3])
@pytest.mark.parametrize(("scale", "C"), [(1e-6, 1), (1e6, 1), (1, 1e-6), (1, 1e6)])
def test_extreme_scales_give_the_right_plane_or_a_warning_about_scaling(scale, C, shift, solver):
    (X,), y = blobs(widths=(3,), hidden=0, shift=shift)
    with collected_warnings() as notes:
        model = Classifier(SVM(C), solver=solver).fit(X * scale, y)
    # Only features of 1e6 may defeat a solver, and only those of 1e-6 may leave w at zero.
    if not model.certificate_.ok:
        assert scale == 1e6 and len(notes) == 1 and "scaling" in notes[0]
        return
    if notes:
        assert scale == 1e-6 and "collapsed" in notes[0]
        return
    # Scaling x by s is scaling C by s^2. Beyond these ends the direction of w no longer changes.
    w, b, tame = cp.Variable(3), cp.Variable(), np.clip(C * scale**2, 1e-3, 1e4)
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    cp.Problem(cp.Minimize(cp.sum_squares(w) / (2 * tame) + loss)).solve(cp.CLARABEL)
    found = model.planes_[0].coef[0]
    assert found / np.linalg.norm(found) == pytest.approx(
        w.value / np.linalg.norm(w.value), abs=0.02
    )


class NuSVM(SVM):
    def primal(self, data):
        rho = cp.Variable(nonneg=True)
        loss = cp.mean(cp.pos(rho - cp.multiply(data.y, data.outputs[0])))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 - 0.1 * rho + loss))


@pytest.mark.parametrize("solver", ["auto", "clarabel", "fast"])
def test_an_optimum_at_the_zero_plane_is_certified_and_reported_as_a_collapse(solver):
    with pytest.warns(TwinviewWarning, match="collapsed") as caught:
        assert fitted(NuSVM(), *blobs(shift=0.1), solver=solver).certificate_.ok
    assert len(caught) == 1 and verify(NuSVM()).ok


@pytest.mark.parametrize(
    "fault", [{"gap": 1e-3}, {"infeasibility": 1e-3}, {"gap": np.nan}, {"converged": False}]
)
def test_a_certificate_needs_every_one_of_its_conditions(fault):
    sound = {
        "primal": 1.0,
        "dual": 1.0,
        "gap": 0.0,
        "infeasibility": 0.0,
        "solver": "osqp",
        "tol": 1e-6,
    }
    assert Certificate(**sound).ok and not Certificate(**sound | fault).ok


def test_a_large_problem_that_needs_clarabel_names_the_term_before_it_starts(monkeypatch):
    class TwoCones(RobustTSVM):
        def primal(self, plane):
            problem, bounded = super().primal(plane), cp.norm(plane.own_outputs[0]) <= 100
            return cp.Problem(problem.objective, [*problem.constraints, bounded])

    monkeypatch.setattr(general, "SLOW_ABOVE", 100)
    with pytest.warns(RuntimeWarning, match="because of the constraint.*n_components"):
        assert fitted(TwoCones(), VIEWS, Y, kernel="rbf").certificate_.ok
