"""The duals of regression and one-class models: their text, and those written by hand."""

import cvxpy as cp
import numpy as np
import pytest
from derivations import optimum

from twinview import (
    TSVR,
    Dual,
    EpsilonSVR,
    NoveltyDetector,
    NuSVR,
    OneClassSVM,
    Regressor,
    Stationary,
    dualize,
    verify,
)


def test_the_upper_plane_has_its_own_parameters_and_the_same_data():
    model = TSVR(C=(1, 3), epsilon=(0.1, 0.2))
    dual = dualize(model, plane="both", kernel=True)
    lower, upper = dual.text(ascii=True).split("The upper plane")
    assert lower.startswith("The lower plane") and "0 <= alpha <= C e" in lower
    assert "0 <= alpha~ <= C~ e" in upper and "y~" not in upper and "e_A" not in upper
    assert "The prediction for x is" in upper and "For the upper plane" in dual.latex()


def test_the_duals_read_as_in_the_papers():
    assert "y' δ - ε 1' |δ| - ½ ‖ξ‖²" in (text := dualize(EpsilonSVR()).text())
    assert "ξ = X' δ" in text
    assert "x is normal if f(x) ≥ 0" in dualize(OneClassSVM(), kernel=True).text()


@pytest.mark.parametrize("model", [Regressor(TSVR()), NoveltyDetector(OneClassSVM())], ids=repr)
def test_the_dual_on_data_has_the_optimum_of_the_fit(model):
    X = np.random.default_rng(0).normal(size=(20, 2))
    y, plane = (3 + X[:, 0] ** 2, "both") if isinstance(model, Regressor) else (None, 1)
    planes = model.set_params(kernel="rbf").fit(X, y).planes_
    expected = sum(each.certificate.primal for each in planes)
    assert optimum(dualize(model, X, y, plane=plane).problem) == pytest.approx(expected, rel=1e-4)
    assert verify(model, X, y).ok


def written(parent, mistake):
    """The textbook's dual of each model, with one mistake or none."""

    def dual(self, data):
        X, (w,), (b,), e = data.views[0].X, data.w, data.b, data.weights
        alpha = cp.Variable(data.n_labelled, name="alpha")
        high = e / (self.nu * cp.sum(e)) if parent is OneClassSVM else self.C * e
        high = high / 2 if mistake == "constraint" else high
        half = 1 if mistake == "objective" else 0.5
        sign = -1 if mistake == "recovery" else 1
        box = [alpha >= 0, alpha <= high]
        if parent is TSVR:
            G = np.c_[X.value, np.ones(data.n_labelled)]
            target = data.y.value - data.sign * self.epsilon
            S = G.T @ (e.value[:, None] * G) + self.ridge * np.diag([1] * w.size + [0])
            v = Stationary(S, G.T @ (e.value * target - data.sign * alpha))
            value = e.value @ target**2 / 2 - data.sign * target @ alpha - half * v.energy
            recovery = {w: lambda: sign * v.value[:-1], b: lambda: v.value[-1]}
            return Dual(cp.Problem(cp.Maximize(value), box), recovery)
        if parent is OneClassSVM:
            net, value, balance = alpha, 0, 1 - cp.sum(alpha) == 0
        else:
            star = cp.Variable(data.n_labelled, name="alpha_star")
            net, total = alpha - star, cp.sum(alpha + star)
            box += [star >= 0, star <= high]
            value, balance = data.y @ net, cp.sum(net) == 0
            if parent is NuSVR:
                box.append(total <= self.C * self.nu * cp.sum(e))
            else:
                value -= self.epsilon * total
        objective = cp.Maximize(value - half * cp.sum_squares(X.T @ net))
        if mistake == "missing constraint":
            return Dual(cp.Problem(objective, box), {w: X.T @ net, b: lambda: 0})
        intercept = -1 if parent is OneClassSVM else 1
        recovery = {w: sign * X.T @ net, b: lambda: intercept * balance.dual_value}
        return Dual(cp.Problem(objective, [*box, balance]), recovery)

    return type("Written", (parent,), {"dual": dual})()


@pytest.mark.parametrize("parent", [EpsilonSVR, NuSVR, TSVR, OneClassSVM])
def test_a_textbook_dual_passes_and_each_mistake_in_it_is_named(parent):
    report = verify(written(parent, None))
    assert report.ok and "hand-written" in str(report), report
    assert all(abs(check.primal) > 1e-3 for check in report.checks)
    mistakes = ["constraint", "objective", "recovery"] + ["missing constraint"] * (
        parent is not TSVR
    )
    for mistake in mistakes:
        report = verify(written(parent, mistake), seed=0)
        assert not report.ok
        assert report.findings[0].kind == mistake and report.findings[0].where, report
