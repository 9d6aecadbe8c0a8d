"""The solvers of box QPs, against cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

from twinview.solvers.routes import dense
from twinview.solvers.routes.qp import Answer, DenseQP


def random_qp(seed, m=30):
    """Hinges, absolute values with an epsilon, squared hinges, inequalities and fixed entries."""
    rng = np.random.default_rng(seed)
    kinds = [[0, 1, 0, 0], [-1, 2, 0, 0.3], [0, np.inf, 0.5, 0], [0, np.inf, 0, 0], [0, 0, 0, 0]]
    table = np.ascontiguousarray(np.array(kinds)[rng.integers(5, size=m)].T)
    Z, E = rng.normal(size=(m, 2 * m)) / 6, rng.normal(size=(m, seed % 3))
    return DenseQP(Z @ Z.T, rng.normal(size=m), table, E, 0.1 * E.T @ (table[1] > 0))


def by_cvxpy(qp):
    a, (low, high, curvature, epsilon) = cp.Variable(len(qp.f)), qp.table
    cost = cp.quad_form(a, qp.Q + np.diag(curvature)) / 2 + epsilon @ cp.abs(a) - qp.f @ a
    equalities = [column @ a == e for column, e in zip(qp.E.T, qp.e)]
    cp.Problem(cp.Minimize(cost), [a >= low, a <= np.minimum(high, 1e3), *equalities]).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    return a.value, [-each.dual_value for each in equalities]


def swept(qp, sweeps):
    return dense.ascend(qp, Answer(np.zeros(len(qp.f)), None, np.zeros(len(qp.e))), sweeps)


METHODS = {
    "sweeps": lambda qp: swept(qp, 2000),
    "pivoting": lambda qp: dense.pivoting(qp, swept(qp, 1)),
    "interior": lambda qp: next(dense.dense_interior(qp)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_each_method_finds_the_multipliers_and_the_biases(method, seed):
    qp = random_qp(seed)
    (a, _, nu), expected = METHODS[method](qp), by_cvxpy(qp)
    assert a == pytest.approx(expected[0], abs=1e-5)
    assert nu == pytest.approx(expected[1], abs=1e-5)


def test_a_warm_start_at_the_solution_needs_one_factorisation(monkeypatch):
    qp, calls, factor = random_qp(1), [], dense.lapack.dpotrf
    first = next(dense.dense_answers(qp, 1e-6))
    monkeypatch.setattr(dense.lapack, "dpotrf", lambda *a, **k: calls.append(1) or factor(*a, **k))
    assert next(dense.dense_answers(qp, 1e-6, first)).a == pytest.approx(first.a)
    assert len(calls) == 1
