"""Mistakes planted in the source of the duals, and edits that leave a dual stale."""

from typing import ClassVar

import cvxpy as cp
import numpy as np
import pytest
from support import blobs, edited, fitted

from twinview import (
    GEPSVM,
    LSTSVM,
    PSVM,
    SVM,
    SVM2K,
    TSVM,
    Classifier,
    Dual,
    LapSVM,
    LapTSVM,
    LpMKL,
    MvLapSVM,
    MvLapTSVM,
    Search,
    Stationary,
    TwinviewWarning,
    verify,
)

XI = "view.A.T @ flow - view.B.T @ alpha"
# The model, the edit, and the kind and place that the report must give.
MISTAKES = {
    "flipped sign": (MvLapTSVM(), XI, "view.A.T @ flows[0] - view.B.T @ alpha", "objective", "v_2"),
    "misprint in (44)": (
        MvLapTSVM(),
        "view.B.T @ alpha",
        "view.B.T @ alphas[0]",
        "objective",
        "v_2",
    ),
    "tight bound": (MvLapTSVM(), "alpha <= C *", "alpha <= C / 2 *", "constraint", "α_1 ≤"),
    "dropped half": (MvLapTSVM(), "optimum.energy / 2", "optimum.energy", "objective", "S^-1/2"),
    "one-sided delta": (
        MvLapTSVM(),
        "delta >= -self.consensus",
        "delta >= 0",
        "constraint",
        "δ ≥ 0",
    ),
    "loose delta": (
        MvLapTSVM(),
        "delta <= self.consensus",
        "delta <= 2 * self.consensus",
        "missing constraint",
        "δ",
    ),
    "no manifold in S": (
        LapTSVM(),
        " + self.manifold * view.laplacian",
        "",
        "parameter",
        "manifold",
    ),
    "twice the ridge": (TSVM(), "self.ridge * view.I", "2 * self.ridge * view.I", "objective", "v"),
    "plane negated": (TSVM(), "-view.B.T @ alpha", "view.B.T @ alpha", "recovery", "v"),
    "no balance": (
        SVM(),
        "[*box, balance]), {w: normal, b: balance}",
        "box), {w: normal}",
        "missing constraint",
        "y' α = 0",
    ),
    "no upper bound": (
        SVM(),
        "[alpha >= 0, alpha <= self.C * data.weights]",
        "[alpha >= 0]",
        "missing constraint",
        "α ≤ C e",
    ),
    "bias negated": (SVM(), "b: balance}", "b: lambda: -balance.dual_value}", "recovery", "b"),
    "no epsilon": (
        SVM2K(epsilon=0.2),
        "objective -= self.epsilon * cp.norm1(delta)",
        "pass",
        "parameter",
        "epsilon",
    ),
    "wrong conjugate": (LapSVM(squared=True), "(4 * self.C)", "(2 * self.C)", "objective", "α²"),
    "signed multiplier": (LSTSVM(), "optimum.constraints)", "[alpha >= 0])", "constraint", "α ≥ 0"),
    "bias left out": (
        PSVM(),
        "(cp.sum_squares(normal) + cp.square(bias))",
        "cp.sum_squares(normal)",
        "objective",
        "",
    ),
    "no root": (MvLapSVM(), "self.consensus**0.5", "self.consensus", "objective", "consensus"),
    "conic": (LpMKL(), "cp.sum_squares(z) / 2", "cp.sum_squares(z)", "objective", "‖z‖²"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_planted_mistake_is_caught_and_located(name):
    right, old, new, kind, where = MISTAKES[name]
    wrong = edited(type(right), (old, new))(**right.get_params())
    report = verify(wrong)
    assert not report.ok and not report
    assert any(each.kind == kind and where in each.where for each in report.findings), report
    assert f"seed={report.seed}" in str(report)
    assert not verify(wrong, seed=report.seed).ok


def test_a_failure_on_data_is_diagnosed_on_a_small_problem():
    wrong = edited(TSVM, ("alpha <= self.C *", "alpha <= self.C / 9 *"))()
    views, y = blobs()
    report = verify(Classifier(wrong, kernel="rbf"), views[0], y)
    assert not report.ok
    assert report.findings[0].kind == "constraint"


def test_the_papers_own_pair_of_betas_verifies():
    class AsPrinted(MvLapTSVM):
        epsilon: ClassVar[float] = 0.0  # the paper has none

        def dual(self, plane):
            beta1, beta2 = (cp.Variable(plane.n_own, nonneg=True) for _ in range(2))
            objective, constraints, recovery = 0, [beta1 + beta2 <= self.consensus], {}
            for view, v, C, sign in zip(plane.views, plane.v, self.C, (1, -1)):
                alpha = cp.Variable(plane.n_other, nonneg=True)
                S = view.A.T @ view.A + self.ridge * view.I + self.manifold * view.laplacian
                recovery[v] = Stationary(S, sign * view.A.T @ (beta2 - beta1) - view.B.T @ alpha)
                objective += cp.sum(alpha) - recovery[v].energy / 2
                constraints.append(alpha <= C * plane.weights)
            return Dual(cp.Problem(cp.Maximize(objective), constraints), recovery)

    assert verify(AsPrinted()).ok


@pytest.mark.parametrize("solver", ["cvxpy", "clarabel"])
def test_an_edited_primal_is_followed_and_its_stale_dual_reported(solver):
    stale = edited(
        MvLapTSVM, ("self.ridge * cp.sum_squares(v) / 2", "self.ridge * cp.sum_squares(v)")
    )
    views, y = blobs()
    with pytest.warns(TwinviewWarning, match="hand-written dual of MvLapTSVM"):
        model = fitted(stale(ridge=1), views, y, solver=solver)
    assert model.certificate_.dual == pytest.approx(
        fitted(MvLapTSVM(ridge=2), views, y).certificate_.dual
    )
    assert not verify(stale()).ok


def test_an_edit_to_a_term_that_is_zero_at_the_old_optimum_is_not_certified_by_the_old_dual():
    stale = edited(SVM, ("self.C * loss", "self.C * loss / 1e4"))
    views, y = blobs(shift=4)
    with pytest.warns(TwinviewWarning, match="hand-written dual"):
        model = fitted(stale(C=10), views, y, solver="cvxpy")
    assert model.certificate_.primal == pytest.approx(
        fitted(SVM(C=1e-3), views, y).certificate_.primal
    )


def test_a_search_follows_an_edited_primal():
    stale = edited(LpMKL, ("self.manifold * cp.sum_squares", "9 * self.manifold * cp.sum_squares"))
    views, y = blobs()
    margins = [
        Search(Classifier(formulation), {}, refit=False).fit(views, y).cv_results_["mean_margin"]
        for formulation in (stale(manifold=0.1), LpMKL(manifold=0.9))
    ]
    assert margins[0] == pytest.approx(margins[1], abs=1e-3)


def test_a_subclass_with_its_own_primal_does_not_inherit_the_dual():
    class Doubled(TSVM):
        def primal(self, plane):
            return cp.Problem(2 * super().primal(plane).objective)

    views, y = blobs()
    expected = 2 * fitted(TSVM(), views, y).certificate_.dual
    assert fitted(Doubled(), views, y).certificate_.dual == pytest.approx(expected)
    assert "derived dual: OK" in str(verify(Doubled()))


def test_a_hand_written_dual_may_leave_slacks_and_margins_to_be_completed():
    class Slack(SVM):
        def primal(self, data):
            q, t = cp.Variable(data.n_labelled, nonneg=True), cp.Variable()
            margins = [cp.multiply(data.y, data.outputs[0]) >= 1 - q, data.weights @ q <= t]
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * t), margins)

        dual = SVM.dual

    assert verify(Slack()).ok


def test_an_edit_to_the_non_convex_primal_is_refused():
    stale = edited(GEPSVM, ("self.ridge * cp.sum_squares(v)", "3 * self.ridge * cp.sum_squares(v)"))
    assert not verify(stale()).ok
    with pytest.raises(ValueError, match="not convex"):
        fitted(stale(), *blobs())


def with_a_norm(radius=1.0, order=3, ball=True):
    """A 1.5-norm penalty, whose dual holds the ball of the 3-norm."""

    class NormSVM(SVM):
        def primal(self, data):
            loss = data.weights @ cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
            size = cp.sum_squares(data.w[0]) / 2 + cp.norm(data.w[0], 1.5) / 2
            return cp.Problem(cp.Minimize(size + self.C * loss))

        def dual(self, data):
            (view,), (w,), (b,) = data.views, data.w, data.b
            alpha, z = cp.Variable(data.n_labelled, name="alpha"), cp.Variable(w.size, name="z")
            normal, balance = view.X.T @ cp.multiply(data.y, alpha) - z, data.y @ alpha == 0
            constraints = [alpha >= 0, alpha <= self.C * data.weights, balance]
            constraints += [cp.norm(z, order) <= radius / 2] * ball
            objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(normal) / 2)
            return Dual(cp.Problem(objective, constraints), {w: normal, b: balance})

    return NormSVM()


def with_a_cone(radius=1.0):
    """The dual has no variable for the norm's multipliers."""

    class Margin(SVM):
        def primal(self, data):
            loss = data.weights @ cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
            return cp.Problem(cp.Minimize(cp.norm(data.w[0]) + self.C * loss))

        def dual(self, data):
            alpha = cp.Variable(data.n_labelled, name="alpha")
            normal, balance = data.views[0].X.T @ cp.multiply(data.y, alpha), data.y @ alpha == 0
            cone = cp.norm(normal) <= radius
            constraints = [alpha >= 0, alpha <= self.C * data.weights, balance, cone]
            recovery = {data.w[0]: lambda: cone.dual_value * normal.value, data.b[0]: balance}
            return Dual(cp.Problem(cp.Maximize(cp.sum(alpha)), constraints), recovery)

    return Margin()


def with_entropies(first=1.0, second=1.0, balanced=True):
    class Logistic(SVM):
        def primal(self, data):
            loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.outputs[0])))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))

        def dual(self, data):
            alpha = cp.Variable(data.n_labelled, name="alpha")
            normal, balance = data.views[0].X.T @ cp.multiply(data.y, alpha), data.y @ alpha == 0
            objective = (
                first * self.C * cp.sum(cp.entr(alpha / self.C))
                + second * self.C * cp.sum(cp.entr(1 - alpha / self.C))
                - cp.sum_squares(normal) / 2
            )
            recovery = {data.w[0]: normal} | ({data.b[0]: balance} if balanced else {})
            return Dual(cp.Problem(cp.Maximize(objective), [balance] * balanced), recovery)

    return Logistic()


@pytest.mark.parametrize("make", [with_a_norm, with_a_cone, with_entropies])
def test_a_right_dual_with_a_norm_or_an_entropy_verifies(make):
    assert verify(make()).ok


@pytest.mark.parametrize(
    ("wrong", "kind", "where"),
    [
        (with_a_norm(order=1.5), "constraint", "‖z‖_(3/2) ≤ ½"),
        (with_a_norm(radius=2), "missing constraint", "‖z‖₃ ≤ ½"),
        (with_a_norm(ball=False), "missing constraint", "‖z‖₃ ≤ ½"),
        (with_a_cone(radius=0.5), "constraint", "‖X' (y∘α)‖ ≤ ½"),
        (with_a_cone(radius=2), "missing constraint", "‖z‖ ≤ 1 with X' (y∘α) = z"),
        (with_entropies(first=2), "objective", "entr((1/C) α)"),
        (with_entropies(second=0.5), "objective", "entr(1 - (1/C) α)"),
        (with_entropies(balanced=False), "missing constraint", "y' α = 0"),
    ],
)
def test_a_mistake_in_a_norm_or_an_entropy_is_located(wrong, kind, where):
    report = verify(wrong)
    assert any(each.kind == kind and where in each.where for each in report.findings), report


def test_a_notebook_shows_a_report_as_a_table_with_its_text_escaped():
    views, y = blobs(hidden=0)
    report = verify(with_a_cone(radius=0.5), views[0], np.where(y > 0, "<script>", "a & b"))
    html = report._repr_html_()
    assert "&lt;script&gt;" in html and "a &amp; b" in html and "<script" not in html
    assert html.count("</tr>") == 1 + len(report.checks) and "constraint: " in html
