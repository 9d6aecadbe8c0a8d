"""A regression or one-class loss must see the function that predicts, and y itself."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

from twinview import (
    OneClassFormulation,
    RegressionFormulation,
    Regressor,
    TwinRegressionFormulation,
)
from twinview.errors import collected_warnings
from twinview.estimators.estimator import estimator_for

N = 30
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 4)) + 2
Y = np.exp(X[:, 0] / 3) + RNG.uniform(0, 1, N)
mul, pos, squares = cp.multiply, cp.pos, cp.sum_squares


def tube(r, width=0.1):
    return cp.sum(pos(cp.abs(r) - width))


def twin(m, r, width=0.1):
    return squares(m.s * r - width) + cp.sum(pos(width - m.s * r))


def given(m, *constraints):
    m.constraints += constraints
    return 0


def slacks(m):
    up, down = cp.Variable(N, nonneg=True), cp.Variable(N, nonneg=True)
    return cp.sum(up + down) + given(m, m.y - m.f <= m.c + up, m.f - m.y <= m.c + down) + 9 * m.c


def ranks(r):
    i, j = np.triu_indices(r.size, 1)
    return cp.norm1(r[i] - r[j])


def ramp(t):
    return cp.sum(cp.minimum(pos(t), 2))


# c and d are scalar variables of the user's, and xi has one entry for each row. With two views,
# f is the first view's outputs and g the second's.
SINGLE = {
    "silent": {
        "tube": lambda m: tube(m.y - m.f),
        "values": lambda m: tube(m.X.value @ m.w + m.b - m.y.value),
        "two hinges": lambda m: cp.sum(pos(m.y - m.f - 0.1) + pos(m.f - m.y - 0.3)),
        "learnt width": lambda m: tube(m.y - m.f, m.c) + 9 * m.c,
        "slacks": slacks,
        "uneven tube": lambda m: cp.sum(cp.maximum(m.y - m.f - 0.1, 0, m.f - m.y - 0.3)),
        "variance and mean": lambda m: (
            squares((r := m.y - m.f) - cp.mean(r)) / N + cp.square(cp.mean(r))
        ),
        "relative tube": lambda m: cp.sum(pos(0.9 * m.y - m.f) + pos(m.f - 1.1 * m.y)),
        "relative error": lambda m: squares(1 - m.f / m.y),
        "quantile": lambda m: cp.sum(cp.maximum(0.2 * (m.y - m.f), 0.8 * (m.f - m.y))),
        "expectile": lambda m: squares(pos(m.y - m.f)) + 3 * squares(pos(m.f - m.y)),
        "huber": lambda m: cp.sum(cp.huber(2 * m.y - 2 * m.f)),
        "least squares": lambda m: squares(m.xi) + given(m, m.y == m.f + m.xi),
        "largest error": lambda m: cp.norm_inf(m.y - m.f),
        "correlations": lambda m: cp.norm_inf(m.X.T @ (m.y - m.f)),
        "bounded outputs": lambda m: tube(m.y - m.f) + given(m, m.f >= 0, m.f <= 9),
        "row by row": lambda m: sum(cp.abs(m.y[i] - m.f[i]) for i in range(5)),
        "no bias": lambda m: tube(m.y - m.X @ m.w),
        "non-convex": lambda m: ramp(cp.abs(m.y - m.f)),
        "views agree": lambda m: tube(m.y - m.f) + tube(m.y - m.g) + tube(m.f - m.g),
        "views' mean": lambda m: tube(m.y - (m.f + m.g) / 2),
    },
    "refused": {
        "y + f": lambda m: tube(m.y + m.f),
        "non-convex y + f": lambda m: ramp(cp.abs(m.y + m.f)),
        "2 f": lambda m: squares(m.y - 2 * m.f),
        "standardised": lambda m: tube((m.y.value - Y.mean()) / Y.std() - m.f),
        "minus b": lambda m: tube(m.y - m.X @ m.w + m.b),
        "own intercept": lambda m: tube(m.y - m.X @ m.w - m.c),
        "own intercept in a learnt tube": lambda m: tube(m.y - m.f - m.d, m.c) + 9 * m.c,
        "ranks, which leave b open": lambda m: ranks(m.y - m.f),
        "two widths, which leave b open": lambda m: (
            cp.sum(pos(m.y - m.f - m.c) + pos(m.f - m.y - m.d)) + 5 * (m.c + m.d)
        ),
        "views' sum": lambda m: tube(m.y - m.f - m.g),
    },
    "warned": {
        "centred": lambda m: tube(m.y.value - Y.mean() - m.f),
        "centred beside a bound": lambda m: tube(m.y - Y.mean() - m.f) + given(m, m.f <= 9),
        "logarithm": lambda m: squares(np.log(m.y.value) - m.f),
        "Poisson": lambda m: cp.sum(cp.exp(m.f)) - m.y @ m.f,
        "a classifier's hinge": lambda m: cp.sum(pos(1 - mul(m.y, m.f))),
        "views' targets differ": lambda m: tube(m.y - m.f) + tube(np.log(m.y.value) - m.g),
    },
}
TWIN = {
    "silent": {
        "Peng's": lambda m: twin(m, m.y - m.f),
        "least squares": lambda m: squares(m.y - m.s * 0.1 - m.f),
        "Shao's": lambda m: squares(m.y - m.f) + cp.sum(pos(m.s * (m.f - m.y) - 0.1)),
        "learnt distance": lambda m: (
            squares(m.y - m.f) + cp.sum(pos(m.s * (m.f - m.y) - m.c)) + 9 * m.c
        ),
        "parametric": lambda m: cp.sum(pos(m.s * (m.f - m.y))) - 0.2 * m.s * cp.sum(m.f),
    },
    "refused": {
        "y + f": lambda m: twin(m, m.y + m.f),
        "sign on y alone": lambda m: squares(m.s * m.y - m.f),
        "own intercept": lambda m: twin(m, m.y - m.X @ m.w - m.c),
    },
    "warned": {
        "2 f": lambda m: twin(m, m.y - 2 * m.f),
        "centred": lambda m: twin(m, m.y.value - Y.mean() - m.f),
        "logarithm": lambda m: twin(m, np.log(m.y.value) - m.f),
    },
}
ONE_CLASS = {
    "silent": {
        "rho is -b": lambda m: cp.sum(pos(-m.b - m.X @ m.w)) + m.b,
        "slack": lambda m: cp.sum(m.xi) + m.b + given(m, m.f >= -m.xi, m.xi >= 0),
        "squared hinge": lambda m: squares(pos(-m.f)) + m.b,
        "pinball": lambda m: cp.sum(cp.maximum(-m.f, 0.01 * m.f)) + m.b,
        "logistic": lambda m: cp.sum(cp.logistic(-m.f)) + m.b,
        "robust": lambda m: cp.sum(pos(0.1 * cp.norm(m.w) - m.f)) + m.b,
        "non-convex": lambda m: ramp(-m.f) + m.b + m.b**2,
        "views agree": lambda m: cp.sum(pos(-m.f) + pos(-m.g)) + tube(m.f - m.g) + m.biases,
    },
    "refused": {
        "own rho": lambda m: cp.sum(pos(m.c - m.X @ m.w)) - m.c,
        "rho beside b": lambda m: cp.sum(pos(m.c - m.f)) - m.c + m.b**2,
        "rho is b": lambda m: cp.sum(pos(m.b - m.X @ m.w)) - m.b,
        "negated": lambda m: cp.sum(pos(m.f)) - m.b,
        "non-convex negated": lambda m: ramp(m.f) - m.b + m.b**2,
    },
    "warned": {
        "threshold at 1": lambda m: cp.sum(pos(1 - m.f)) + m.b,
        "least squares": lambda m: squares(m.f) + m.b,
    },
}
FAMILIES = {
    RegressionFormulation: (SINGLE, "TransformedTargetRegressor"),
    TwinRegressionFormulation: (TWIN, "TransformedTargetRegressor"),
    OneClassFormulation: (ONE_CLASS, "rho is written as -b"),
}


def verdict(family, name, loss, y=Y, **options):
    """What the check says before anything is solved, and its message."""

    def primal(self, data):
        m = SimpleNamespace(X=data.views[0].X, w=data.w[0], b=data.b[0], biases=sum(data.b))
        m.f, m.g, m.constraints = data.outputs[0], data.outputs[-1], []
        m.y, m.s = getattr(data, "y", None), getattr(data, "sign", None)
        m.c, m.d, m.xi = cp.Variable(name="c"), cp.Variable(name="d"), cp.Variable(N)
        return cp.Problem(cp.Minimize(sum(map(squares, data.w)) + loss(m)), m.constraints)

    body = {"primal": primal, "multi_view": "views" in name, "nonconvex": "non-convex" in name}
    model = estimator_for(type("Mine", (family,), body)())
    model.set_params(views=[[0, 1], [2, 3]] if "views" in name else None, **options)
    try:
        with collected_warnings():
            plan = model._plan(X, y, None)
            notes = [note for each in plan.first_primals for note in each.notes]
    except ValueError as error:
        return "refused", str(error)
    return ("warned", notes[0]) if notes else ("silent", "")


@pytest.mark.parametrize("family", FAMILIES)
def test_right_primals_are_silent_and_others_get_the_advice_of_their_task(family):
    table, advice = FAMILIES[family]
    mistaken = {}
    for expected, losses in table.items():
        for name, loss in losses.items():
            found, message = verdict(family, name, loss, kernel="linear")
            if found != expected or (found != "silent" and advice not in message):
                mistaken[name] = found, message
    assert mistaken == {}


@pytest.mark.parametrize("y", [1e-12 * Y, 1e9 * Y, Y + 1e6, np.ones(N), np.zeros(N), Y.round()])
def test_the_unit_and_the_spread_of_the_targets_do_not_matter(y):
    for family, name in ((RegressionFormulation, "tube"), (TwinRegressionFormulation, "Peng's")):
        assert verdict(family, name, FAMILIES[family][0]["silent"][name], y) == ("silent", "")
    if y.any():
        assert verdict(RegressionFormulation, "", SINGLE["refused"]["y + f"], y)[0] != "silent"


def test_the_rule_that_a_refusal_of_rank_regression_shows_sets_the_bias():
    class Ranks(RegressionFormulation):
        def primal(self, data):
            data.state("y", data.y.value)
            return cp.Problem(cp.Minimize(squares(data.w[0]) + ranks(data.y - data.outputs[0])))

    class WithMedian(Ranks):
        def decision_rule(self, planes):
            return planes[0].f[0] + np.median(planes[0]["y"] - planes[0].f_A[0])

    with pytest.raises(ValueError, match="leaves b open") as refusal:
        Regressor(Ranks(), kernel="linear").fit(X, Y)
    assert 'planes[0].f[0] + np.median(planes[0]["y"] - planes[0].f_A[0])' in str(refusal.value)
    residuals = Y + 50 - Regressor(WithMedian(), kernel="linear").fit(X, Y + 50).predict(X)
    assert np.median(residuals) == pytest.approx(0, abs=1e-8)
    assert residuals.std() < 0.7 * Y.std()
