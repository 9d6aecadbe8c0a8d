"""Columns of very different sizes, where a solver's rounding errors are magnified."""

import cvxpy as cp
import numpy as np
import pytest

from twinview import Classifier, MarginFormulation
from twinview.analysis.structure import analyse
from twinview.solvers.bound import Bound
from twinview.solvers.certificate import BestBounds


def boxed(w, shortfall):
    objective = cp.sum_squares(w) / 2 + cp.sum(shortfall)
    return cp.Problem(cp.Minimize(objective), [w >= 0, w <= 0.5])


def powers(w, shortfall):
    return cp.Problem(cp.Minimize(cp.pnorm(w, 1.5) + cp.sum(cp.power(shortfall, 1.5))))


def check(problem, solver):
    rng, y = np.random.default_rng(0), np.resize([1, -1, -1], 150)
    X = np.exp(rng.normal(size=(150, 6)) + np.outer(y, [-1, 1, -1, 1, -1, 0]) / 2)
    X *= [1e5, 1, 1e4, 10, 1e3, 1e4]

    class Model(MarginFormulation):
        def primal(self, data):
            return problem(data.w[0], cp.pos(1 - cp.multiply(data.y, data.outputs[0])))

    certificate = Classifier(Model(), solver=solver).fit(X, y).certificate_
    w = cp.Variable(6)
    outputs = X / X.max(axis=0) @ w + cp.Variable()
    plain = problem(w / X.max(axis=0), cp.pos(1 - cp.multiply(y, outputs))).solve(cp.CLARABEL)
    assert certificate.ok and certificate.primal == pytest.approx(plain, rel=1e-5)


def test_a_bound_on_the_weight_of_a_large_column_is_met():
    check(boxed, "clarabel")


def test_the_bound_of_a_conic_loss_is_tight():
    check(powers, "auto")


def test_a_feasible_zero_does_not_displace_a_certified_point():
    x = cp.Variable(2)
    structure = analyse(cp.Problem(cp.Minimize(cp.sum_squares(x - np.array([1, -1]))), [x >= 0]))
    record, (unknown,) = BestBounds(structure, 1e-6), structure.unknowns
    record.add_bound(Bound(1.0), ("clarabel", ""))
    for values in ([0.0, 0.0], [1.0, -5e-8]):
        record.offer(structure.point({unknown: np.array(values)}), ("clarabel", ""))
    assert record.certificate().ok and record.value == pytest.approx(1)
