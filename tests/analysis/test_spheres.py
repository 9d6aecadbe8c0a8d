"""Primals in squared distances to a centre, against their published duals and plain cvxpy."""

import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV

import twinview
from twinview import SVDD, Classifier, NoveltyDetector, OneClassFormulation, Search, dualize, verify

EXAMPLE = Path(__file__).parents[2] / "examples" / "twin_spheres.py"
TwinSpheres = runpy.run_path(str(EXAMPLE))["TwinSpheres"]
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(40, 3)) + 1, RNG.normal(size=(15, 3)) + 1
SIGNS = np.where(np.arange(40) < 32, 1.0, -1.0)
KERNELS = {"linear": {}, "rbf": {"gamma": 0.3}, "poly": {"gamma": 0.3, "degree": 2, "coef0": 1}}


def gram(kernel, rows=X, columns=X):
    return pairwise_kernels(rows, columns, kernel, **KERNELS[kernel])


def squared_distances(kernel, rows, coefficients):
    length = coefficients @ gram(kernel) @ coefficients
    return gram(kernel, rows, rows).diagonal() - 2 * gram(kernel, rows) @ coefficients + length


def tax_and_duin(kernel, costs, signs=1.0):
    """The optimal value of their dual, and the centre's coefficients."""
    K, alpha = gram(kernel), cp.Variable(len(X), nonneg=True)
    a = cp.multiply(signs, alpha)
    objective = cp.Maximize(K.diagonal() @ a - cp.quad_form(a, cp.psd_wrap(K)))
    value = cp.Problem(objective, [cp.sum(a) == 1, alpha <= costs]).solve(cp.CLARABEL)
    return value, a.value


@pytest.mark.parametrize("kernel", KERNELS)
def test_weighted_svdd_has_the_published_solution_after_saving(kernel, tmp_path):
    weights = np.linspace(0.5, 2, len(X))
    value, alpha = tax_and_duin(kernel, costs := weights / weights.sum() / 0.3)
    model = NoveltyDetector(SVDD(nu=0.3), kernel=kernel, **KERNELS[kernel], solver="fast")
    twinview.save(model.fit(X, sample_weight=weights), tmp_path / "model.npz")
    assert model.certificate_.ok and model.certificate_.primal == pytest.approx(value, rel=1e-6)
    R2 = squared_distances(kernel, X, alpha)[np.argmax(np.minimum(alpha, costs - alpha))]
    found = twinview.load(tmp_path / "model.npz").decision_function(NEW)
    assert found == pytest.approx(R2 - squared_distances(kernel, NEW, alpha), abs=1e-3)


def test_rbf_svdd_is_twice_the_one_class_svm_and_needs_no_features():
    model = NoveltyDetector(SVDD(nu=0.31), kernel="rbf", gamma=0.3).fit(X)
    peer = svm.OneClassSVM(nu=0.31, gamma=0.3, tol=1e-9).fit(X)
    assert model.certificate_.route == "gram"
    expected = 2 * peer.decision_function(NEW) / (0.31 * len(X))
    assert model.decision_function(NEW) == pytest.approx(expected, abs=1e-6)


def test_a_sphere_moves_with_its_rows_whether_they_are_dense_or_sparse():
    expected = NoveltyDetector(SVDD(nu=0.31), kernel="linear").fit(X).decision_function(NEW)
    moved = NoveltyDetector(SVDD(nu=0.31), kernel="linear").fit(sparse.csr_array(X + 100))
    assert moved.certificate_.ok
    assert moved.decision_function(NEW + 100) == pytest.approx(expected, abs=1e-4)


class WithNegatives(SVDD):
    def primal(self, data):
        (view,), R2 = data.views, cp.Variable(nonneg=True, name="R2")
        excess = view.squared_distances(view.X, data.w[0]) - R2
        loss = cp.pos(cp.multiply(data.row_data("sign").X, excess))
        return cp.Problem(cp.Minimize(R2 + 0.1 * cp.sum(loss)))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_negative_examples_give_a_convex_problem(kernel):
    model = NoveltyDetector(WithNegatives(), kernel=kernel, **KERNELS[kernel], solver="fast")
    model.fit(X, row_data={"sign": SIGNS})
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(tax_and_duin(kernel, 0.1, SIGNS)[0], rel=1e-6)


@pytest.mark.filterwarnings("ignore:TwinSpheres is worse than chance")  # the signs are arbitrary
@pytest.mark.parametrize("C", [1.0, 4.3])
def test_twin_spheres_have_the_centres_of_their_dual(C):
    nu, K = 0.2, gram("rbf")
    model = Classifier(TwinSpheres(C=C, nu=nu), kernel="rbf", gamma=0.3).fit(X, SIGNS)
    assert model.certificate_.ok and model.certificate_.route == "gram"
    for plane in model.planes_:
        own, alpha = plane.positive == SIGNS, cp.Variable(len(X), nonneg=True)
        a = alpha - nu * ~own / np.sum(~own)
        objective = cp.Maximize(cp.sum(a) - cp.quad_form(a, cp.psd_wrap(K)) / (1 - nu))
        dual = cp.Problem(objective, [cp.sum(alpha) == 1, alpha <= C * own / own.sum()])
        assert plane.certificate.primal == pytest.approx(dual.solve(cp.CLARABEL), rel=1e-6)
        assert K @ plane.coef[0] == pytest.approx(K @ a.value / (1 - nu), abs=1e-4)


def test_a_search_scores_twin_spheres_as_separate_fits_do():
    rows, y = (each[50::2] for each in load_iris(return_X_y=True))
    folds = [(np.arange(k, 50, 2), np.arange(1 - k, 50, 2)) for k in (0, 1)]
    model, values = Classifier(TwinSpheres(C=3.3)), [0.05, 0.8]
    ours = Search(model, {"formulation__nu": values}, cv=folds).fit(rows, y)
    peer = GridSearchCV(model, {"formulation__nu": values}, cv=folds).fit(rows, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(peer.cv_results_["mean_test_score"])


# Each is an objective and constraints in the squared distances d and a scalar r.
VARIANTS = {
    "hard": (True, lambda d, r: (r, [d <= r])),
    "scaled radius": (True, lambda d, r: (r + cp.mean(cp.pos(d - 3 * r)), [])),
    "squared hinge": (True, lambda d, r: (r + cp.sum_squares(cp.pos(d - r)), [])),
    "shrinks to a point": (False, lambda d, r: (r + cp.mean(cp.pos(d - r)) / 2, [r >= 0])),
    "margin": (False, lambda d, r: (r + 2 * cp.mean(cp.pos(d - r - 5)), [r >= 0])),
    "bounded radius": (False, lambda d, r: (r + 2 * cp.mean(cp.pos(d - r)), [r <= 1])),
    "no radius": (False, lambda d, r: (r**2 + cp.mean(cp.pos(d - 2)), [])),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_convex_variant_has_the_optimum_of_plain_cvxpy(name):
    is_quadratic, variant = VARIANTS[name]

    def problem(distances):
        objective, constraints = variant(distances, cp.Variable(name="R2"))
        return cp.Problem(cp.Minimize(objective), constraints)

    class Variant(SVDD):
        def primal(self, data):
            return problem(data.views[0].squared_distances(data.views[0].X, data.w[0]))

    centre = cp.Variable((1, 3))
    expected = problem(cp.sum(cp.square(X - centre), axis=1)).solve(cp.CLARABEL)
    solver = "fast" if is_quadratic else "auto"
    found = NoveltyDetector(Variant(), kernel="linear", solver=solver).fit(X)
    assert found.certificate_.ok and found.certificate_.primal == pytest.approx(expected, rel=1e-5)


def test_the_printed_dual_is_the_usual_one():
    assert "k' α - (1/4) ‖ξ‖²" in dualize(SVDD()).text()
    text = dualize(SVDD(), kernel=True).text()
    for line in ("k' α - (1/4) ξ' K ξ", "ξ = 2 α", "1' α = 1", "R_2 = ρ + λ' K λ"):
        assert line in text
    assert "R_2 - k(x, x) + 2 f(x) - ‖w‖²" in text
    assert verify(SVDD(), seed=0).ok


def test_a_sphere_needs_its_own_rule_and_its_own_centre():
    class NoRule(OneClassFormulation):
        nu, primal = 0.5, SVDD.primal

    class Shifted(SVDD):
        def primal(self, data):
            data.views[0].squared_distances(data.views[0].X, data.w[0] + 1)

    with pytest.raises(ValueError, match="decision_rule"):
        NoveltyDetector(NoRule(), kernel="linear").fit(X)
    with pytest.raises(TypeError, match="must be that view's own w"):
        NoveltyDetector(Shifted(), kernel="linear").fit(X)


class MeanLossSpheres(twinview.TwinFormulation):
    """At C = 1 any radius up to the nearest row is optimal. A small C leaves it non-convex."""

    C: float = 4.0

    def primal(self, plane):
        (view,), (c,), R2 = plane.views, plane.w, cp.Variable(name="R2", nonneg=True)
        loss = cp.mean(cp.pos(view.squared_distances(view.A, c) - R2))
        far = cp.mean(view.squared_distances(view.B, c))
        return cp.Problem(cp.Minimize(R2 - 0.8 * far + self.C * loss))

    def decision_rule(self, planes):
        a, b = planes
        return b.squared_distance[0] / b["R2"] - a.squared_distance[0] / a["R2"]


def test_every_route_takes_the_same_radius_where_many_are_optimal():
    first, second = (
        Classifier(MeanLossSpheres(C=1), kernel="rbf", solver=solver).fit(X, SIGNS)
        for solver in ("fast", "clarabel")
    )
    assert first.decision_function(NEW) == pytest.approx(second.decision_function(NEW), abs=1e-3)


def test_verify_keeps_the_weights_where_others_leave_no_solution():
    assert verify(MeanLossSpheres()).ok
