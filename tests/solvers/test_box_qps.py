"""Every algorithm on the same QPs, against cvxpy."""

import ast
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import lapack

from twinview.solvers.algorithms import matrix_free as working_sets
from twinview.solvers.algorithms.active_set import active_set
from twinview.solvers.algorithms.dense import ascend, dense_answers
from twinview.solvers.algorithms.factored import coordinate_ascent, interior_point
from twinview.solvers.algorithms.qp import (
    QP,
    FactoredHessian,
    FactorRows,
    WarmStart,
    ignore,
    multiplied_out,
)


def random_qp(seed, m=30):
    """Hinges, absolute values with an epsilon, squared hinges, inequalities and fixed entries.

    Returns Z too. Its first ten rows use only some of the columns.
    """
    rng = np.random.default_rng(seed)
    kinds = [[0, 1, 0, 0], [-1, 2, 0, 0.3], [0, np.inf, 0.5, 0], [0, np.inf, 0, 0], [0, 0, 0, 0]]
    box = np.ascontiguousarray(np.array(kinds)[rng.integers(5, size=m)].T)
    Z, E = rng.normal(size=(m, 2 * m)) / 6, rng.normal(size=(m, seed % 3))
    Z[:10, 1::2], columns = 0, np.arange(2 * m)
    rows = [
        FactorRows(slice(0, 10), columns[::2], Z[:10, ::2]),
        FactorRows(slice(10, m), columns, Z[10:]),
    ]
    factor = FactoredHessian(rows, rng.normal(size=2 * m) / 6)
    return QP(factor, rng.normal(size=m), E, 0.1 * E.T @ (box[1] > 0), box), Z


def by_cvxpy(qp, Z):
    a, (low, high, curvature, epsilon) = cp.Variable(len(qp.f)), qp.box
    squares = cp.sum_squares(qp.Q.h + a @ Z) + curvature @ cp.square(a)
    cost = squares / 2 + epsilon @ cp.abs(a) - qp.f @ a
    equalities = [column @ a == e for column, e in zip(qp.E.T, qp.e)]
    cp.Problem(cp.Minimize(cost), [a >= low, a <= np.minimum(high, 1e3), *equalities]).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    return a.value, [-each.dual_value for each in equalities]


def swept(qp, sweeps):
    return ascend(qp, WarmStart().start(qp), sweeps)


class Unstored:
    def __init__(self, Q):
        self.times, self.block = Q.dot, lambda chosen: Q[np.ix_(chosen, chosen)]


@pytest.mark.parametrize("seed", range(6))
def test_each_algorithm_finds_the_multipliers_and_the_biases(monkeypatch, seed):
    monkeypatch.setattr(working_sets, "NEW", 5)
    qp, Z = random_qp(seed)
    dense, (a, nu) = multiplied_out(qp), by_cvxpy(qp, Z)
    by_csr = qp._replace(Q=FactoredHessian.of(sparse.csr_array(Z), qp.Q.h))
    by_blocks = dense._replace(Q=Unstored(dense.Q))
    start = WarmStart().start(qp)
    answers = {
        "sweeps": swept(dense, 2000),
        "active set": next(active_set(dense, swept(dense, 0))),
        "active set after a sweep": next(active_set(dense, swept(dense, 1))),
        "interior point": next(interior_point(qp, 1e-12, ignore)),
        "dense rows": next(coordinate_ascent(qp, 1e-12, 5000, ignore)),
        "sparse rows": next(coordinate_ascent(by_csr, 1e-12, 5000, ignore)),
        "working sets": next(working_sets.working_sets(by_blocks, 1e-12, ignore, start)),
    }
    monkeypatch.setattr("twinview.solvers.algorithms.dense.STAGES", ())
    answers["interior point on a root"] = next(dense_answers(dense, 1e-12, start))
    for name, answer in answers.items():
        assert answer.a == pytest.approx(a, abs=1e-5), name
        assert answer.nu == pytest.approx(nu, abs=1e-5), name
        if answer.z is not None:
            assert answer.z == pytest.approx(-qp.Q.h - a @ Z, abs=1e-5), name


def test_a_warm_start_at_the_solution_needs_one_factorisation(monkeypatch):
    (qp, _), calls, factor = random_qp(1), [], lapack.dpotrf
    first = next(dense_answers(multiplied_out(qp), 1e-6, WarmStart().start(qp)))
    monkeypatch.setattr(lapack, "dpotrf", lambda *a, **k: calls.append(1) or factor(*a, **k))
    assert next(dense_answers(multiplied_out(qp), 1e-6, first)).a == pytest.approx(first.a)
    assert len(calls) == 1


def test_the_algorithms_import_nothing_of_cvxpy_or_the_analysis():
    imported = set()
    for path in Path(working_sets.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {each.name.split(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"numpy", "scipy", "sklearn", "geometry"}
