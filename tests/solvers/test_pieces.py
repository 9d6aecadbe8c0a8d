"""A maximum of several pieces in each row is one loss with a fast route, however it is spelt."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from twinview import Classifier, CrammerSinger, RobustTSVM, dualize
from twinview.analysis import affine

rng = np.random.default_rng(0)
y = np.arange(60) % 4
X = rng.normal(size=(60, 3)) + rng.normal(size=(4, 3))[y]
WEIGHTS = rng.integers(3, size=60).astype(float)


def columns(t):
    return cp.vstack(t).T


def with_slack(limits):
    def spelling(t, y):
        xi = cp.Variable(t[0].size, name="xi")
        return xi, limits(xi, t, y)

    return spelling


# The loss of each row and its constraints, from the pieces t. The piece of a row's class is 0.
SPELLINGS = {
    "maximum": lambda t, y: (cp.maximum(*t), []),
    "nested": lambda t, y: (cp.pos(cp.maximum(t[0], cp.maximum(*t[1:]))), []),
    "minimum": lambda t, y: (-cp.minimum(*(-each for each in t)), []),
    "along an axis": lambda t, y: (cp.max(columns(t), axis=1), []),
    "slack": with_slack(lambda xi, t, y: [xi >= each for each in t]),
    "broadcast slack": with_slack(lambda xi, t, y: [xi[:, None] >= columns(t)]),
    "slack on some rows": with_slack(
        lambda xi, t, y: [xi >= 0, *(xi[c == 0] >= each[c == 0] for each, c in zip(t, y))]
    ),
}


def formulation(spelling):
    class Spelt(CrammerSinger):
        def primal(self, data):
            f = [data.views[0].X @ w + b for (w,), (b,) in zip(data.w, data.b)]
            own = sum(cp.multiply(c, each) for c, each in zip(data.y, f))
            t = [1 - c + each - own for c, each in zip(data.y, f)]
            loss, constraints = SPELLINGS[spelling](t, [c.value for c in data.y])
            size = sum(cp.sum_squares(w) for (w,) in data.w)
            return cp.Problem(cp.Minimize(size / 2 + self.C * (data.weights @ loss)), constraints)

    return Spelt()


def optimum(features, bias=True):
    W, xi, Y = cp.Variable((features.shape[1], 4)), cp.Variable(60), np.eye(4)[y]
    F = features @ W + bias * np.ones((60, 1)) @ cp.Variable((1, 4))
    limits = [xi >= 1 - Y[:, c] + F[:, c] - F[np.arange(60), y] for c in range(4)]
    return cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + WEIGHTS @ xi), limits).solve(cp.CLARABEL)


@pytest.fixture(scope="module")
def optima():
    root = np.linalg.cholesky(rbf_kernel(X, gamma=1.0))
    return {"linear": optimum(X), "rbf": optimum(root)}


@pytest.mark.parametrize(("kernel", "route"), [("linear", "features"), ("rbf", "pieces")])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_reaches_the_optimum_of_plain_cvxpy(spelling, kernel, route, optima):
    model = Classifier(formulation(spelling), kernel=kernel, gamma=1.0, solver="fast")
    certificate = model.fit(X, y, sample_weight=WEIGHTS).certificate_
    assert certificate.ok
    assert certificate.route == route
    assert certificate.primal == pytest.approx(optima[kernel], rel=2e-6)


@pytest.mark.parametrize("solver", ["fast", "osqp", "clarabel"])
def test_sparse_rows_reach_it_with_every_solver(solver):
    wide = sparse.random_array((60, 80), density=0.1, format="csr", rng=0)
    model = Classifier(CrammerSinger(), solver=solver).fit(wide, y, sample_weight=WEIGHTS)
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(optimum(wide, bias=False), rel=2e-6)


@pytest.mark.parametrize("spelling", ["along an axis", "slack"])
def test_the_printed_dual_has_a_simplex_in_each_row(spelling):
    assert "α_1 + α_2 + α_3 = C e" in str(dualize(formulation(spelling)))


def test_a_repeated_mean_that_is_multiplied_out_gives_the_same_plane(monkeypatch):
    rows, labels = np.vstack([X, X[::-1] + 5]), np.repeat([0, 1], 60)
    expected = Classifier(RobustTSVM()).fit(rows, labels).decision_function(rows)
    monkeypatch.setattr(affine, "LARGE", 0)
    found = Classifier(RobustTSVM()).fit(rows, labels).decision_function(rows)
    assert found == pytest.approx(expected, abs=1e-5)
