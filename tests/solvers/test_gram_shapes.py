"""A cone, and squares of both signs, on the Gram route."""

import cvxpy as cp
import numpy as np
import pytest

from twinview import Classifier, MvLSSVM, RobustTSVM
from twinview.analysis.reduction import with_positive_squares
from twinview.analysis.structure import analyse
from twinview.solvers.algorithms.dense import cone
from twinview.solvers.algorithms.qp import QP

Y = np.arange(40) % 2
VIEWS = list(np.random.default_rng(0).normal(size=(2, 40, 3)) + Y[:, None])


@pytest.mark.parametrize("last", [-9.0, -1.0, 1.0, 200.0])  # at the apex, on the cone, inside it
def test_the_cone_algorithm_agrees_with_cvxpy(last):
    rng, a = np.random.default_rng(1), cp.Variable(6)
    Z, f = rng.normal(size=(6, 30)), np.append(rng.normal(size=5), last)
    problem = cp.Problem(cp.Maximize(f @ a - cp.sum_squares(a @ Z) / 2), [cp.SOC(a[5], a[:5])])
    problem.solve(cp.CLARABEL)
    (answer,) = cone(QP(Z @ Z.T, f, np.zeros((6, 0)), np.zeros(0), np.zeros((4, 6))))
    assert answer.a == pytest.approx(a.value, abs=1e-4)


def test_an_unbounded_cone_gives_no_answer():
    qp = QP(np.zeros((3, 3)), np.ones(3), np.zeros((3, 0)), np.zeros(0), np.zeros((4, 3)))
    assert not list(cone(qp))


@pytest.mark.parametrize(("coupling", "convex"), [(1.0, True), (2.0, True), (2.001, False)])
def test_squares_are_merged_only_where_each_row_is_convex(coupling, convex):
    A, x, z = VIEWS[0], cp.Variable(3), cp.Variable(3)
    e, g = 1 - A @ x, 1 - A @ z
    total = cp.sum_squares(e) + cp.sum_squares(g) + coupling * (e @ g)
    structure = with_positive_squares(analyse(cp.Problem(cp.Minimize(total))))
    assert structure.is_indefinite != convex
    x.value, z.value = VIEWS[1][:2]
    point = structure.point({u: u.variable.value for u in structure.unknowns})
    value = sum(square.value(square.argument.at(point)) for square in structure.squares)
    assert value == pytest.approx(total.value)


@pytest.mark.parametrize(("formulation", "X"), [(RobustTSVM(), VIEWS[0]), (MvLSSVM(), VIEWS)])
def test_the_gram_route_agrees_with_clarabel(formulation, X):
    fast, general = (
        Classifier(formulation, kernel="rbf", solver=solver).fit(X, Y)
        for solver in ("auto", "clarabel")
    )
    assert fast.certificate_.ok and "gram" in fast.certificate_.route.lower()
    assert fast.decision_function(X) == pytest.approx(general.decision_function(X), abs=1e-3)
