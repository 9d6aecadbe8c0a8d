"""Each loss of the manual's table fits, and SciPy cannot improve on the fit."""

import re
from itertools import pairwise
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel

import twinview as tv
from twinview.analysis.curves import SLOPES, Curve
from twinview.analysis.reader import Reader
from twinview.solvers.nonconvex import SmoothObjective

MANUAL = (Path(__file__).parents[2] / "docs" / "losses.md").read_text(encoding="utf-8")
TABLE = {
    name: (convex == "yes", spelling)
    for name, convex, spelling in re.findall(r"^\| (.+) \| (yes|no) \| `(.+)` \|$", MANUAL, re.M)
}
a, lam, tau = 1.5, 0.8, 0.3
FORMULAS = {
    "Hinge": lambda u: u.clip(0),
    "Squared hinge": lambda u: u.clip(0) ** 2,
    "Least squares": lambda u: u * u,
    "Pinball": lambda u: np.where(u > 0, u, -tau * u),
    "Insensitive": lambda u: (abs(u) - tau).clip(0),
    "Huber": lambda u: np.where(abs(u) < 1, u * u / 2, abs(u) - 0.5),
    "Logistic": lambda u: np.log1p(np.exp(u - 1)),
    "LINEX": lambda u: np.expm1(a * u) - a * u,
    "Ramp": lambda u: u.clip(0, a),
    "Correntropy": lambda u: -np.expm1(-u * u),
    "Cauchy": lambda u: np.log1p(u * u),
    "Tukey's biweight": lambda u: np.where(abs(u) < a, 1 - (1 - u * u / a**2) ** 3, 1),
    "Bounded hinge": lambda u: u.clip(0) / (1 + u.clip(0)),
    "Bounded quantile": lambda u: (t := lam * FORMULAS["Pinball"](u)) / (1 + t),
    "Sigmoid": lambda u: (1 + np.tanh(a * u / 2)) / 2,
    "Geman-McClure": lambda u: 1 - 1 / (1 + u * u),
    "Wave": lambda u: (t := u * u * np.exp(a * u)) / (1 + lam * t),
    "RoBoSS": lambda u: lam * (1 - (a * u.clip(0) + 1) * np.exp(-a * u.clip(0))),
    "Bounded LINEX": lambda u: (t := FORMULAS["LINEX"](u)) / (1 + lam * t),
    "Quadratic-type": lambda u: u * u * np.exp(a * u),
}
PAPERS = ["Wave", "RoBoSS", "Bounded LINEX", "Bounded quantile", "Quadratic-type"]

y = np.where(np.arange(40) % 5 < 2, 1, -1)
X = np.random.default_rng(1).normal(size=(40, 4)) + np.outer(y, [0.8, -0.5, 0.9, 0.4]) + 0.7
ROWS = np.column_stack([X, np.ones(40)])


def typed(name, u):
    return cp.sum(eval(TABLE[name][1], {"cp": cp, "u": u, "a": a, "lam": lam, "tau": tau}))


def formulation(family, name, objective, constraints=lambda _: [], **more):
    def primal(self, data):
        return cp.Problem(cp.Minimize(objective(data)), constraints(data))

    return type("Typed", (family,), {"primal": primal, "nonconvex": not TABLE[name][0], **more})()


def margin(name, **more):
    def objective(d):
        return cp.sum_squares(d.w[0]) / 2 + 2 * typed(name, 1 - cp.multiply(d.y, d.outputs[0]))

    return formulation(tv.MarginFormulation, name, objective, **more)


def margin_objective(name):
    return lambda v: v[:-1] @ v[:-1] / 2 + 2 * FORMULAS[name](1 - y * (ROWS @ v)).sum()


def vector(plane, k=0):
    return np.append(plane.coef[k], plane.intercept[k])


def assert_local_minimum(certificate, objective, v, bounds=None):
    assert certificate.ok
    assert certificate.primal == pytest.approx(objective(v), rel=1e-8)
    assert all(new <= old for old, new in pairwise(certificate.history))
    for method in ("L-BFGS-B", "SLSQP"):
        found = minimize(objective, v, method=method, bounds=bounds, options={"maxiter": 30})
        assert found.fun >= objective(v) - 1e-5 * abs(objective(v))


@pytest.mark.parametrize("name", TABLE)
def test_each_row_of_the_table_in_a_margin_model(name):
    model = tv.Classifier(margin(name)).fit(X, y)
    assert model.certificate_.local != TABLE[name][0]
    assert_local_minimum(model.certificate_, margin_objective(name), vector(model.planes_[0]))
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("name", PAPERS)
def test_in_a_twin(name):
    def objective(plane):
        (view,), (v,) = plane.views, plane.v
        return (cp.sum_squares(view.A @ v) + cp.sum_squares(v)) / 2 + typed(name, 1 + view.B @ v)

    model = tv.Classifier(formulation(tv.TwinFormulation, name, objective)).fit(X, y)
    for plane, certificate in zip(model.planes_, model.certificate_.parts, strict=True):
        A, B = ROWS[y == plane.positive], ROWS[y != plane.positive]

        def by_hand(v, A=A, B=B):
            return (np.sum((A @ v) ** 2) + v @ v) / 2 + FORMULAS[name](1 + B @ v).sum()

        assert_local_minimum(certificate, by_hand, vector(plane))


@pytest.mark.parametrize("name", PAPERS)
def test_in_two_views(name):
    def objective(d):
        losses = sum(typed(name, 1 - cp.multiply(d.y, f)) for f in d.outputs)
        ridges = sum(cp.sum_squares(w) for w in d.w)
        return ridges / 2 + losses + cp.sum_squares(d.outputs[0] - d.outputs[1]) / 40

    def by_hand(v):
        f, g = X[:, :2] @ v[:2] + v[2], X[:, 2:] @ v[3:5] + v[5]
        losses = FORMULAS[name](1 - y * np.array([f, g])).sum()
        return np.sum(v[[0, 1, 3, 4]] ** 2) / 2 + losses + np.sum((f - g) ** 2) / 40

    two = formulation(tv.MarginFormulation, name, objective, multi_view=True)
    model = tv.Classifier(two).fit([X[:, :2], X[:, 2:]], y)
    v = np.concatenate([vector(model.planes_[0], k) for k in (0, 1)])
    assert_local_minimum(model.certificate_, by_hand, v)


def test_regression_ignores_outliers():
    def objective(d):
        return cp.sum_squares(d.w[0]) / 20 + typed("Geman-McClure", d.y - d.outputs[0])

    def by_hand(v):
        return v[:-1] @ v[:-1] / 20 + FORMULAS["Geman-McClure"](targets - ROWS @ v).sum()

    targets = ROWS @ (truth := np.array([1, -2, 0, 0.5, 3])) + 15 * (np.arange(40) < 3)
    robust = formulation(tv.RegressionFormulation, "Geman-McClure", objective)
    model = tv.Regressor(robust).fit(X, targets)
    assert_local_minimum(model.certificate_, by_hand, vector(model.planes_[0]))
    assert vector(model.planes_[0]) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("name", ["Wave", "Bounded hinge"])
def test_one_class_with_a_kernel(name):
    def objective(d):
        return cp.sum_squares(d.w[0]) / 2 + d.b[0] + typed(name, -d.outputs[0]) / 4

    def by_hand(v):
        return v[:-1] @ K @ v[:-1] / 2 + v[-1] + FORMULAS[name](-K @ v[:-1] - v[-1]).sum() / 4

    K, typed_model = rbf_kernel(X, gamma=0.2), formulation(tv.OneClassFormulation, name, objective)
    model = tv.NoveltyDetector(typed_model, kernel="rbf", gamma=0.2).fit(X)
    b = model.planes_[0].intercept[0]
    coefficients = np.linalg.solve(K, model.score_samples(X) - b)
    assert_local_minimum(model.certificate_, by_hand, np.append(coefficients, b))


def test_beside_a_constraint():
    model = tv.Classifier(margin("Wave", constraints=lambda d: [d.w[0] >= 0])).fit(X, y)
    v, bounds = vector(model.planes_[0]), [(0, None)] * 4 + [(None, None)]
    assert v[:4].min() == pytest.approx(0, abs=1e-6)
    assert_local_minimum(model.certificate_, margin_objective("Wave"), v, bounds)


def test_a_point_that_l_bfgs_leaves_too_early_is_not_trusted(monkeypatch):
    monkeypatch.setattr(SmoothObjective, "lowered", lambda self, at: at)
    model = tv.Classifier(tv.WaveSVM(C=2, a=a, bound=1 / lam)).fit(X, y)
    assert_local_minimum(model.certificate_, margin_objective("Wave"), vector(model.planes_[0]))


@pytest.mark.parametrize("name", ["Wave", "Bounded hinge", "RoBoSS"])
def test_a_wrong_bias_is_seen_inside_the_loss(name):
    def objective(d):
        f = d.views[0].X @ d.w[0] - d.b[0]
        return cp.sum_squares(d.w[0]) / 2 + typed(name, 1 - cp.multiply(d.y, f))

    with pytest.raises(ValueError, match=r"X w \+ \(-1\) b"):
        tv.Classifier(formulation(tv.MarginFormulation, name, objective)).fit(X, y)


@pytest.mark.parametrize("name", ["Wave", "Bounded quantile"])
def test_the_printed_round_has_the_value_of_its_dual(name):
    found = tv.dualize(margin(name))
    assert "One round" in found.text()
    assert "g'(z)" in found.text()
    assert found.problem.solve("CLARABEL") == pytest.approx(found.primal.solve("CLARABEL"), 1e-6)


@pytest.mark.parametrize("atom", [*SLOPES, "sqrt", "inv_pos", "huber"])
def test_derivatives_match_differences_of_cvxpys_values(atom):
    function, t, h = getattr(cp, atom, None) or getattr(cp.nlp, atom), np.array([0.3, 0.7]), 1e-4
    x = cp.Variable(2)

    def term(u):
        return cp.multiply(u, function(u / (1 + u**2))) / (2 + u)

    low, middle, high = (term(cp.Constant(t + step)).value for step in (-h, 0, h))
    differences = middle, (high - low) / (2 * h), (high - 2 * middle + low) / h**2
    curve = Curve(term(x), Reader())
    found = *curve.at(t), curve.curvature(t)
    assert np.array(found) == pytest.approx(np.array(differences), abs=1e-5)
