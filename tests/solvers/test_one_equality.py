"""The QPs of classification, regression and novelty detection, against libsvm."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, NuSVR, OneClassSVM

import twinview
from twinview.geometry import spaces
from twinview.geometry.kernels import Kernel
from twinview.solvers.algorithms import dense
from twinview.solvers.algorithms import matrix_free as working_sets
from twinview.solvers.algorithms.active_set import active_set
from twinview.solvers.algorithms.qp import QP, Answer, ignore
from twinview.solvers.routes import gram

N = 120
X = np.random.default_rng(0).normal(size=(N, 2))
X[-20:] = X[:20]  # repeated rows make K singular
K, ONES, ZEROS = rbf_kernel(X, gamma=0.3), np.ones(N), np.zeros(N)
TARGET = np.sin(2 * X[:, 0]) + np.random.default_rng(1).normal(size=N) / 3
WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, N)
LIBSVM = {"gamma": 0.3, "tol": 1e-9}


def classification():
    y = np.where(np.argsort(np.argsort(TARGET)) < 4, 1.0, -1.0)  # few blocks hold both classes
    outputs = SVC(C=8, **LIBSVM).fit(X, y, WEIGHTS).decision_function(X)
    box = np.array([ZEROS, 8 * WEIGHTS, ZEROS, ZEROS])
    return QP(K * np.outer(y, y), ONES, -y[:, None], np.zeros(1), box), y, outputs


def regression():
    outputs = SVR(C=8, epsilon=0.2, **LIBSVM).fit(X, TARGET, WEIGHTS).predict(X)
    box = np.array([-8 * WEIGHTS, 8 * WEIGHTS, ZEROS, 0.2 * ONES])
    return QP(K, TARGET, -ONES[:, None], np.zeros(1), box), ONES, outputs


def novelty():
    outputs = OneClassSVM(nu=0.21, **LIBSVM).fit(X).decision_function(X)
    box = np.array([ZEROS, ONES, ZEROS, ZEROS])
    return QP(K, ZEROS, -ONES[:, None], np.array([-0.21 * N]), box), ONES, outputs


class Unstored:
    def __init__(self, Q):
        self.times, self.block = Q.dot, lambda chosen: Q[np.ix_(chosen, chosen)]


@pytest.mark.parametrize("problem", [classification, regression, novelty])
def test_each_algorithm_gives_the_outputs_of_libsvm(monkeypatch, problem):
    monkeypatch.setattr(working_sets, "NEW", 10)
    monkeypatch.setattr(dense, "_on_a_root", lambda *arguments: iter(()))
    qp, signs, expected = problem()
    start, by_blocks = Answer(ZEROS, np.zeros(1)), qp._replace(Q=Unstored(qp.Q))
    answers = {
        "pairs": dense.ascend(qp, start, 5000),
        "active set": next(active_set(qp, start)),
        "together": next(dense.dense_answers(qp, 1e-10, start)),
        "working sets": next(working_sets.working_sets(by_blocks, 1e-10, ignore, start)),
    }
    for name, (a, nu, _) in answers.items():
        assert K @ (signs * a) + nu == pytest.approx(expected, abs=1e-4), name


@pytest.mark.parametrize(("entries", "second"), [(N * N, 10), (0, 40)])
def test_a_kernel_row_is_computed_again_only_if_there_was_no_room(monkeypatch, entries, second):
    monkeypatch.setattr(spaces, "STORED_UP_TO", 0)
    space, counts = spaces.KernelSpace(Kernel("rbf", gamma=0.3), X, X, ONES > 0), []
    space.room, compute = entries, space._gram
    space._gram = lambda rows: counts.append(len(rows)) or compute(rows)
    for count in (30, 40):
        w = TARGET * (np.arange(N) < count)
        assert space.outputs(w) == pytest.approx(K @ w)
    assert counts == [30, second]


@pytest.mark.parametrize("whole_up_to", [0, 1000])
def test_two_equalities_that_separate_are_solved_by_pairs(monkeypatch, whole_up_to):
    monkeypatch.setattr(gram, "WHOLE_UP_TO", whole_up_to)
    monkeypatch.setattr(working_sets, "NEW", 10)
    monkeypatch.delattr(dense, "sweeper")  # which takes the steps on single multipliers
    model = twinview.Regressor(twinview.NuSVR(C=8), kernel="rbf", gamma=0.3, solver="fast")
    assert model.fit(X, TARGET).certificate_.ok
    expected = NuSVR(C=8, **LIBSVM).fit(X, TARGET).predict(X)
    assert model.predict(X) == pytest.approx(expected, abs=1e-4)
