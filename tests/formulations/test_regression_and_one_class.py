"""The models without classes, saved and loaded, against scikit-learn and plain cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_diabetes
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from twinview import (
    TSVR,
    CoRLS,
    EpsilonSVR,
    LapSVR,
    NoveltyDetector,
    NuSVR,
    OneClassSVM,
    QuantileSVR,
    Regressor,
    load,
    save,
)

X, Y = (scale(each[:80]) for each in load_diabetes(return_X_y=True))
N, GAMMA = 60, 0.1  # the first N rows train, and the others are only predicted
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, N)
KERNELS = pytest.mark.parametrize("kernel", ["linear", "rbf"])


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        assert model.certificate_.ok
        save(model, tmp_path / "model.npz")
        return load(tmp_path / "model.npz")

    return through_a_file


def plane(X, kernel):
    """w, b and the outputs on all rows, in plain cvxpy."""
    if kernel == "rbf":
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=GAMMA))
        X = vectors * np.sqrt(np.maximum(values, 0))
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return w, b, X @ w + b


def solve(objective):
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)


@KERNELS
@pytest.mark.parametrize(
    ("formulation", "peer", "weights"),
    [
        (EpsilonSVR(2, 0.2), svm.SVR(C=2, epsilon=0.2), WEIGHTS),
        (NuSVR(2, 0.35), svm.NuSVR(C=2, nu=0.35), WEIGHTS),
    ],
)
def test_a_regressor_is_scikit_learns(formulation, peer, weights, kernel, reloaded):
    """The error of w goes with the root of the gap, so both solvers get a small tolerance."""
    model = Regressor(formulation, kernel=kernel, gamma=GAMMA, tol=1e-9).fit(X[:N], Y[:N], weights)
    peer.set_params(kernel=kernel, gamma=GAMMA, tol=1e-8).fit(X[:N], Y[:N], weights)
    assert reloaded(model).predict(X) == pytest.approx(peer.predict(X), abs=1e-4)


@KERNELS
def test_the_one_class_svm_is_scikit_learns_over_nu_n(kernel, reloaded):
    rows, settings = X + 1, {"kernel": kernel, "gamma": GAMMA}  # away from the origin
    model = reloaded(NoveltyDetector(OneClassSVM(0.23), **settings).fit(rows[:N], None, WEIGHTS))
    peer = svm.OneClassSVM(nu=0.23, tol=1e-8, **settings).fit(rows[:N], None, WEIGHTS)
    expected = peer.decision_function(rows) / (0.23 * WEIGHTS.sum())
    assert model.decision_function(rows) == pytest.approx(expected, abs=1e-5)
    assert model.predict(rows[N:]).tolist() == peer.predict(rows[N:]).tolist()


@KERNELS
def test_quantile_regression_is_plain_cvxpys_and_has_its_share_below(kernel, reloaded):
    w, _, f = plane(X, kernel)
    r = Y[:N] - f[:N]
    solve(cp.sum_squares(w) / 2 + 2 * cp.sum(0.77 * cp.pos(r) + 0.23 * cp.neg(r)))
    model = Regressor(QuantileSVR(2, 0.77), kernel=kernel, gamma=GAMMA).fit(X[:N], Y[:N])
    found = reloaded(model).predict(X)
    assert found == pytest.approx(f.value, abs=1e-4)
    assert np.mean((found - Y)[:N] > 1e-4) <= 0.77 <= np.mean((found - Y)[:N] > -1e-4)


@KERNELS
def test_twin_regression_is_plain_cvxpys(kernel, reloaded):
    bounds = []
    for sign, C, epsilon, ridge in [(1, 2, 0.1, 0.5), (-1, 0.5, 0.3, 0.2)]:
        w, _, f = plane(X, kernel)
        t = sign * (Y[:N] - f[:N]) - epsilon
        near = cp.sum_squares(t) + ridge * cp.sum_squares(w)
        solve(near / 2 + C * cp.sum(cp.neg(t)))
        bounds.append(f.value)
    formulation = TSVR(C=(2, 0.5), epsilon=(0.1, 0.3), ridge=(0.5, 0.2))
    model = reloaded(Regressor(formulation, kernel=kernel, gamma=GAMMA).fit(X[:N], Y[:N]))
    assert pytest.approx(np.array(bounds), abs=1e-4) == model.plane_values(X)[:, :, 0].T
    assert model.predict(X) == pytest.approx(np.mean(bounds, axis=0), abs=1e-4)


@KERNELS
def test_laplacian_regression_is_plain_cvxpys(kernel, reloaded):
    W = rbf_kernel(X[:N], gamma=0.2) - np.eye(N)
    w, _, f = plane(X, kernel)
    roughness = cp.quad_form(f[:N], cp.psd_wrap(np.diag(W.sum(axis=1)) - W))
    loss = cp.sum(cp.pos(cp.abs(Y[:25] - f[:25]) - 0.2))
    solve(cp.sum_squares(w) / 2 + 2 * loss + 0.3 * roughness / 2)
    model = Regressor(LapSVR(2, 0.2, 0.3), kernel=kernel, gamma=GAMMA, graph=W)
    model.fit(X[:N], np.where(np.arange(N) < 25, Y[:N], np.nan))
    assert reloaded(model).predict(X) == pytest.approx(f.value, abs=1e-4)


@KERNELS
def test_co_regularised_least_squares_is_plain_cvxpys(kernel, reloaded):
    (u, _, f), (w, _, g) = plane(X[:, :4], kernel), plane(X[:, 4:], kernel)
    losses = 2 * cp.sum_squares(Y[:25] - f[:25]) + 0.5 * cp.sum_squares(Y[:25] - g[:25])
    solve(cp.sum_squares(u) + cp.sum_squares(w) + losses + 0.3 * cp.sum_squares((f - g)[:N]))
    views = [list(range(4)), list(range(4, 10))]
    model = Regressor(CoRLS((2, 0.5), 0.3), kernel=kernel, gamma=GAMMA, views=views)
    model.fit(X[:N], np.where(np.arange(N) < 25, Y[:N], np.nan))
    assert reloaded(model).predict(X) == pytest.approx((f + g).value / 2, abs=1e-4)
