from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from support import BUILT_IN, blobs, example, fitted, for_model

from twinview import SVM, LpMKL, MvLapTSVM, SolveError, dualize
from twinview.language.probes import random_task
from twinview.solvers.analysis.reduction import reduce
from twinview.solvers.analysis.structure import analyse
from twinview.solvers.routes.dense import dense_interior, pivoting
from twinview.solvers.routes.interior import interior_point
from twinview.solvers.routes.qp import box_qp

QUADRATIC = [cls() for cls in BUILT_IN.values() if not dualize(cls()).conic]
QUADRATIC += [
    MvLapTSVM(epsilon=0.1),
    example("pinball.py", "PinballTSVM")(),
    example("nu_twin.py", "NuTSVM")(),
    example("universum.py", "UniversumTSVM")(),
    example("squared_consensus.py", "SquaredConsensusTSVM")(),
]


def assert_agrees_with_clarabel(formulation, views, y, **settings):
    fast, slow = (fitted(formulation, views, y, solver=s, **settings) for s in ("fast", "clarabel"))
    assert fast.certificate_.solver == "fast" and fast.certificate_.gap <= 1e-6
    assert fast.certificate_.primal == pytest.approx(slow.certificate_.primal, rel=1e-6)
    X = for_model(formulation, views)
    assert fast.decision_function(X) == pytest.approx(slow.decision_function(X), abs=2e-3)


@pytest.mark.parametrize("formulation", QUADRATIC, ids=repr)
@pytest.mark.parametrize(("kernel", "n"), [("linear", 40), ("rbf", 40), ("linear", 1100)])
def test_every_quadratic_model(formulation, kernel, n):
    assert_agrees_with_clarabel(formulation, *blobs(n=n), kernel=kernel)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("corner", list(product([2.0**-7, 2.0**7], repeat=4)))
@pytest.mark.parametrize(("kernel", "n"), [("rbf", 60), ("linear", 400)])
def test_all_sixteen_corners(corner, kernel, n):
    assert_agrees_with_clarabel(MvLapTSVM(*corner), *blobs(n=n), kernel=kernel)


@pytest.mark.parametrize(
    "method", [lambda qp: pivoting(qp, None), dense_interior, lambda qp: interior_point(qp, 1e-10)]
)
def test_each_method_finds_the_multipliers_and_the_bias(method):
    (data,) = SVM().subproblems(random_task(0, 1, "rbf"))
    problem = SVM(C=2).primal(data)
    qp = box_qp(dual := reduce(analyse(problem), fold=True))
    a, _, nu = next(method(qp))
    assert dual.value(a) == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-7)
    assert (dual.to_null @ nu).item() == pytest.approx(float(data.b[0].value), abs=1e-4)


def test_a_warm_start_at_the_solution_needs_one_factorisation(monkeypatch):
    from twinview.solvers.routes import dense

    (data,) = SVM().subproblems(random_task(0, 1, "rbf"))
    qp = box_qp(reduce(analyse(SVM(C=2).primal(data)), fold=True))
    a, calls, factor = next(pivoting(qp, None)).a, [], dense.lapack.dpotrf
    monkeypatch.setattr(dense.lapack, "dpotrf", lambda *a, **k: calls.append(1) or factor(*a, **k))
    assert next(pivoting(qp, 1.0 * (a == qp.high) - (a == qp.low))).a == pytest.approx(a)
    assert len(calls) == 1


def test_a_primal_outside_the_class_is_refused_by_its_term():
    class Logistic(SVM):
        def primal(self, data):
            loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.outputs[0])))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + loss))

    views, y = blobs()
    for formulation, term in ((Logistic(), r"logistic\(-y∘\(X w \+ b\)\)"), (LpMKL(), "‖w_1‖")):
        with pytest.raises(SolveError, match=f"the term .*{term}"):
            fitted(formulation, views, y, solver="fast")
    assert np.isfinite(fitted(Logistic(), views, y).certificate_.dual)
