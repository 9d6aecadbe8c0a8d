"""`verify` without data fails a wrong dual, wherever the defaults would hide the mistake."""

import random

import cvxpy as cp
import numpy as np
import pytest
from mutation import WRITTEN, mutants, outcome
from support import blobs, edited, example, fitted

from twinview import (
    SVM,
    SVM2K,
    TPMSVM,
    TSVM,
    Dual,
    LapSVM,
    MarginFormulation,
    OneClassSVM,
    RegressionFormulation,
    Stationary,
    TwinviewWarning,
    verify,
)


@pytest.mark.parametrize("name", WRITTEN)
def test_a_sample_of_mutated_duals_fails_exactly_where_the_problem_has_changed(name):
    found, caught = list(mutants(WRITTEN[name])), 0
    random.Random(0).shuffle(found)
    for description, mutation in found:
        result = outcome(*mutation)
        assert result in ("invalid", "caught", "equivalent"), description
        caught += result == "caught"
        if caught == 4:
            break
    assert caught == 4


class Boxed(MarginFormulation):
    """An SVM whose primal and dual each say what they take for the costs and the margins."""

    def primal(self, data):
        costs, margins = self.in_primal(data)
        losses = cp.pos(margins - cp.multiply(data.y, data.outputs[0]))
        size = cp.sum_squares(data.w[0]) / 2
        return cp.Problem(cp.Minimize(size + cp.sum(cp.multiply(costs, losses))))

    def dual(self, data):
        costs, margins = self.in_dual(data)
        alpha = cp.Variable(data.n_labelled, name="alpha")
        normal, balance = data.views[0].X.T @ cp.multiply(data.y, alpha), data.y @ alpha == 0
        gain = cp.sum(cp.multiply(margins, alpha)) - cp.sum_squares(normal) / 2
        problem = cp.Problem(cp.Maximize(gain), [alpha >= 0, alpha <= costs, balance])
        return Dual(problem, {data.w[0]: normal, data.b[0]: balance})


def boxed(in_primal, in_dual, annotations=(), **defaults):
    members = {"in_primal": in_primal, "in_dual": in_dual, "__annotations__": dict(annotations)}
    return type("Mine", (Boxed,), members | defaults)()


def row(data, name):
    return data.row_data(name).X


def state(data, name):
    return data.state(name, np.ones(data.n_labelled))


def by_task(data, name):
    return 0.3 * (row(data, name).value == 1) + 2.0 * (row(data, name).value == 2)


# The costs and margins that are right, those that agree with them at the defaults, and the class.
HIDDEN = {
    "tau": (
        lambda m, d: (m.tau, 1),
        lambda m, d: (1 / m.tau, 1),
        {"tau": 1, "annotations": {"tau": float}},
    ),
    "eps": (lambda m, d: (1, 1 - m.eps), lambda m, d: (1, 1 + m.eps), {"eps": 0}),
    "k": (
        lambda m, d: (len(range(m.k)), 1),
        lambda m, d: (m.k**2, 1),
        {"k": 1, "annotations": {"k": int}},
    ),
    "a": (lambda m, d: (m.a, m.b), lambda m, d: (m.b, m.a), {"a": 0.5, "b": 0.5}),
    "s": (lambda m, d: (-m.s, 1), lambda m, d: (m.s**2, 1), {"s": -1.0}),
    "pair_2": (lambda m, d: m.pair, lambda m, d: m.pair[::-1], {"pair": (2.0, 2.0)}),
    "row data r": (
        lambda m, d: (row(d, "s"), row(d, "r")),
        lambda m, d: (row(d, "r"), row(d, "s")),
        {},
    ),
    "row data m": (
        lambda m, d: ((1 - row(d, "m").value) * np.sqrt(1 - row(d, "n").value), 1),
        lambda m, d: ((1 - row(d, "n").value) * np.sqrt(1 - row(d, "m").value), 1),
        {},
    ),
    "row data task": (
        lambda m, d: (by_task(d, "task"), by_task(d, "site")),
        lambda m, d: (by_task(d, "site"), by_task(d, "task")),
        {},
    ),
    "state c": (lambda m, d: (state(d, "c"), 1), lambda m, d: (state(d, "c") ** 2, 1), {}),
    "row weights": (lambda m, d: (d.weights, 1), lambda m, d: (1, 1), {}),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_mistake_that_the_defaults_hide_is_caught_and_the_values_are_printed(name):
    right, wrong, members = HIDDEN[name]
    report = verify(boxed(right, right, **members))
    assert report.ok and not report.fixed, report
    report = verify(boxed(right, wrong, **members))
    assert not report.ok and f"{name} = " in str(report) and f"{name} = " in report._repr_html_()


def test_each_view_and_plane_has_values_of_its_own_within_the_models_range():
    first, second = verify(TPMSVM(), seed=0).values.values()
    assert first["nu"] <= first["C"] and second["nu"] <= second["C"]
    (views,) = verify(SVM2K(C=(1, 1, 1)), seed=1).values.values()
    numbers = np.hstack([first["C"], first["nu"], second["C"], second["nu"], *views.values()])
    assert {"C_1", "C_2", "C_3", "epsilon"} <= set(views)
    assert len({0, 1, *numbers}) == 2 + len(numbers)


def test_what_cannot_vary_is_reported():
    class Fixed(SVM):
        power: float = 1.0
        flag: bool = True

        def check(self, n_views):
            if self.power != 1:
                raise ValueError("power must be 1.")

    report = verify(Fixed(C=np.inf), seed=0)
    assert report.ok and "Held fixed: C = inf, power = 1, flag = True" in str(report)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sign_that_leaves_the_dual_not_convex_fails_without_an_error(sign):
    class Tube(RegressionFormulation):
        eps: float = 0

        def primal(self, data):
            loss = cp.sum(cp.pos(cp.abs(data.y - data.outputs[0]) - self.eps))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + loss))

        def dual(self, data):
            beta = cp.Variable(data.n_labelled)
            normal, balance = data.views[0].X.T @ beta, cp.sum(beta) == 0
            cost = cp.sum_squares(normal) / 2 - data.y @ beta + sign * self.eps * cp.norm1(beta)
            problem = cp.Problem(cp.Minimize(cost), [cp.abs(beta) <= 1, balance])
            return Dual(problem, {data.w[0]: normal, data.b[0]: balance})

    report = verify(Tube())
    assert report.ok == (sign > 0)
    assert ("not a convex problem" in str(report)) == (sign < 0)


@pytest.mark.parametrize("counted", [True, False])
def test_rows_lack_views_if_the_primal_asks_which_do(counted):
    class Written(example("missing_views.py", "IncompleteSVM2K")):
        def dual(self, data):
            p, q = (view.present.X if counted else np.ones(data.n_labelled) for view in data.views)
            delta = cp.Variable(data.n_labelled)
            gain, recovery = 0, {}
            limits = [cp.abs(delta) <= self.consensus * cp.multiply(p, q)]
            for k, (has_view, flow) in enumerate([(p, delta), (q, -delta)]):
                alpha = cp.Variable(data.n_labelled, nonneg=True)
                xi = cp.multiply(data.y, alpha) + flow
                normal, balance = data.views[k].X.T @ xi, cp.sum(xi) == 0
                gain += cp.sum(alpha) - cp.sum_squares(normal) / 2
                limits += [alpha <= self.C[k] * cp.multiply(has_view, data.weights), balance]
                recovery |= {data.w[k]: normal, data.b[k]: balance}
            return Dual(cp.Problem(cp.Maximize(gain), limits), recovery)

    assert verify(Written()).ok == counted


def as_a_minimisation(half):
    class AsPrinted(TSVM):
        def dual(self, plane):
            (view,), alpha = plane.views, cp.Variable(plane.n_other, name="mine")
            v = Stationary(view.A.T @ view.A + self.ridge * view.I, -view.B.T @ alpha)
            box = [alpha >= 0, alpha <= self.C * plane.weights]
            cost = cp.Minimize(half * v.energy - cp.sum(alpha))
            return Dual(cp.Problem(cost, box), {plane.v[0]: v})

    return AsPrinted()


def test_a_minimisation_is_verified_and_diagnosed_as_its_maximisation_is():
    assert verify(as_a_minimisation(0.5)).ok
    assert "multiplied by 1/2" in verify(as_a_minimisation(1)).findings[0].message
    # Here the bias is the multiplier of a constraint, whose sign must not turn.
    assert verify(edited(SVM, ("cp.Maximize(objective)", "cp.Minimize(-objective)"))()).ok


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_a_fit_takes_a_minimisation_and_warns_only_of_a_wrong_one(solver):
    views, y = blobs()
    model = fitted(as_a_minimisation(0.5), views, y, solver=solver)
    assert model.certificate_.dual == pytest.approx(fitted(TSVM(), views, y).certificate_.dual)
    with pytest.warns(TwinviewWarning, match="hand-written dual"):
        fitted(as_a_minimisation(1), views, y, solver=solver)


def test_a_wrong_sign_in_S_fails_and_a_formula_for_part_of_a_variable_is_refused():
    assert not verify(edited(LapSVM, ("view.I + self.manifold", "view.I - self.manifold"))()).ok
    with pytest.raises(ValueError, match="whole variables"):
        verify(edited(TSVM, ("{v: optimum}", "{plane.w[0]: optimum}"))())


class Pinball(MarginFormulation):
    C: float = 1.0
    tau: float = 0.5
    eps: float = 0.0

    def primal(self, data):
        u = 1 - cp.multiply(data.y, data.outputs[0])
        loss = data.weights @ self.loss(u)
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))

    def loss(self, u):
        return cp.maximum(u, -self.tau * u)

    def penalty(self, alpha, data):
        return 0

    def dual(self, data):
        alpha = cp.Variable(data.n_labelled, name="alpha")
        normal, balance = data.views[0].X.T @ cp.multiply(data.y, alpha), data.y @ alpha == 0
        gain = cp.sum(alpha) - cp.sum_squares(normal) / 2 - self.penalty(alpha, data)
        box = [alpha <= self.C * data.weights, alpha >= -self.depth(data.weights)]
        problem = cp.Problem(cp.Maximize(gain), [*box, balance])
        return Dual(problem, {data.w[0]: normal, data.b[0]: balance})


class InsensitivePinball(Pinball):
    def loss(self, u):
        return cp.pos(u - self.eps) + self.tau * cp.pos(-u - self.eps)

    def penalty(self, alpha, data):
        return self.eps * cp.norm1(alpha)


class HuberPinball(Pinball):
    def loss(self, u):
        return cp.huber(cp.pos(u), 1) / 2 + cp.huber(cp.pos(-u), self.tau) / 2

    def penalty(self, alpha, data):
        return cp.sum(cp.square(alpha) / data.weights) / (2 * self.C)


DEPTHS = {
    "right": lambda m, e: m.tau * m.C * e,
    "no C": lambda m, e: m.tau * e,
    "no tau": lambda m, e: m.C * e,
    "no weights": lambda m, e: m.tau * m.C,
    "hinge": lambda m, e: 0,
    "far": lambda m, e: 100,
}


@pytest.mark.parametrize(
    ("parent", "seed"),
    [*((Pinball, seed) for seed in range(6)), (InsensitivePinball, 0), (HuberPinball, 1)],
)
def test_each_seed_alone_catches_a_wrong_bound_that_few_rows_reach(parent, seed, monkeypatch):
    monkeypatch.setattr("twinview.estimators.verification.diagnose", lambda *_: [])  # for speed
    for name, depth in DEPTHS.items():
        report = verify(type("Mine", (parent,), {"depth": depth})(), seed=seed)
        assert report.ok == (name == "right") and not report.inactive, (name, report)


def test_a_bound_that_no_sample_reaches_is_reported():
    class Wide(HuberPinball):
        def loss(self, u):
            return cp.huber(cp.pos(u), 1) / 2 + cp.huber(cp.pos(-u), 50) / 2

        def depth(self, weights):
            return 50 * self.C * weights

    report = verify(Wide(), seed=0)
    assert report.ok and len(report.inactive) == 1, report
    assert f"Never active, so not checked: {report.inactive[0]}" in str(report)


@pytest.mark.parametrize("bias", ["right", "negated", "shifted"])
def test_a_wrong_bias_of_a_one_class_dual_is_not_mended_before_it_is_checked(bias):
    class Written(OneClassSVM):
        def dual(self, data):
            alpha = cp.Variable(data.n_labelled, nonneg=True)
            w, threshold = data.views[0].X.T @ alpha, cp.sum(alpha) == 1
            box = alpha <= data.weights / (self.nu * data.weights.value.sum())
            problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [threshold, box])
            b = {
                "right": threshold,
                "negated": lambda: -threshold.dual_value,
                "shifted": lambda: threshold.dual_value + self.nu,
            }
            return Dual(problem, {data.w[0]: w, data.b[0]: b[bias]})

        def primal(self, data):
            return super().primal(data)

    assert verify(Written(), seed=0).ok == (bias == "right")
