"""A dual with several multipliers on each training row is swept through its Gram matrices."""

import numpy as np
import pytest

from twinview import PSVM2V, SVM2K, Classifier, MvLapTSVM, MvTSVM
from twinview.solvers.algorithms import matrix_free as outputs
from twinview.solvers.routes import gram

rng = np.random.default_rng(0)
y = np.arange(40) % 2
VIEWS = [rng.normal(size=(40, 6)) + y[:, None] for _ in range(2)]


@pytest.mark.parametrize("hands_over", [False, True])
def test_the_sweeps_or_the_working_sets_after_them_reach_clarabels_optimum(monkeypatch, hands_over):
    def fit(solver):
        model = Classifier(PSVM2V(privilege=3, epsilon=0.1), kernel="rbf", solver=solver)
        return model.fit(VIEWS, y, sample_weight=np.arange(40) % 3 + 0.5).certificate_

    def working_sets(*arguments):
        starts.append(arguments[-1])
        return original(*arguments)

    starts, original, expected = [], gram.working_sets, fit("clarabel")
    monkeypatch.setattr(gram, "SMALL", 0)
    monkeypatch.setattr(gram, "working_sets", working_sets)
    if hands_over:
        monkeypatch.setattr(outputs, "SWEEP_PATIENCE", 1)
    found = fit("fast")
    assert found.ok and found.route == "pieces"
    assert found.primal == pytest.approx(expected.primal, rel=2e-6)
    assert bool(starts) == hands_over and all(start.a.any() for start in starts)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("formulation", [SVM2K, MvTSVM, MvLapTSVM])
def test_the_sweeps_alone_solve_many_views_with_biases_squares_or_graphs(monkeypatch, formulation):
    views = [VIEWS[0] + each for each in np.random.default_rng(1).normal(size=(6, 40, 6))]

    def fit(solver):
        model = Classifier(formulation(consensus=0.3, epsilon=0.01), kernel="rbf", solver=solver)
        return model.fit(views, y, sample_weight=np.arange(40) % 3).certificate_

    expected = fit("clarabel")
    monkeypatch.setattr(gram, "SMALL", 0)
    monkeypatch.delattr(gram, "working_sets")
    monkeypatch.delattr(gram, "dense_answers")
    found = fit("fast")
    assert found.ok and found.route == "gram"
    assert found.primal == pytest.approx(expected.primal, rel=2e-6)
