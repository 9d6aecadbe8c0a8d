"""The kernel model against (38) and (48), typed in the paper's own lambda coordinates."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import blobs

from twinview import Classifier, MvLapTSVM

c1, c2, c3, c4, D, GAMMA, SIGMA = 0.9, 0.4, 0.3, 0.05, 0.2, 0.6, 1.2
VIEWS, Y = blobs(n=24)
K1, K2 = (np.exp(-GAMMA * cdist(X, X) ** 2) for X in VIEWS)
W1, W2 = (np.exp(-(cdist(X, X) ** 2) / (2 * SIGMA**2)) for X in VIEWS)
L1, L2 = (np.diag(W.sum(axis=1)) - W for W in (W1, W2))
OWN, OTHER = Y == 1, Y == -1


@pytest.fixture(scope="module")
def plane():
    formulation = MvLapTSVM(C=(c1, c2), ridge=c3, manifold=c4, consensus=(D, 3.0))
    model = Classifier(formulation, kernel="rbf", gamma=GAMMA, sigma=SIGMA, n_neighbors=None)
    return model.fit(VIEWS, Y).planes_[0]


def test_problem_38(plane):
    l1, l2, b1, b2 = cp.Variable(24), cp.Variable(24), cp.Variable(), cp.Variable()
    q1, q2, eta = cp.Variable(OTHER.sum()), cp.Variable(OTHER.sum()), cp.Variable(OWN.sum())
    f1, f2 = K1 @ l1 + b1, K2 @ l2 + b2
    objective = (
        (cp.sum_squares(f1[OWN]) + cp.sum_squares(f2[OWN])) / 2
        + c1 * cp.sum(q1)
        + c2 * cp.sum(q2)
        + c3 * (cp.quad_form(l1, K1) + b1**2 + cp.quad_form(l2, K2) + b2**2) / 2
        + c4 * (cp.quad_form(f1, cp.psd_wrap(L1)) + cp.quad_form(f2, cp.psd_wrap(L2))) / 2
        + D * cp.sum(eta)
    )
    constraints = [cp.abs(f1[OWN] - f2[OWN]) <= eta, q1 >= 0, q2 >= 0, eta >= 0]
    constraints += [-f1[OTHER] + q1 >= 1, -f2[OTHER] + q2 >= 1]
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    assert plane.certificate.primal == pytest.approx(optimum, rel=1e-6)
    assert plane.intercept == pytest.approx(np.r_[b1.value, b2.value], abs=1e-4)
    assert np.r_[plane.coef] == pytest.approx(np.r_[l1.value, l2.value], abs=1e-3)


def test_problem_48_and_the_planes_45_and_46(plane):
    J, F = (np.column_stack([K, np.ones(24)]) for K in (K1, K2))
    H, G, Q, P = J[OWN], J[OTHER], F[OWN], F[OTHER]
    ridges = [np.block([[K, np.zeros((24, 1))], [np.zeros(24), 1]]) for K in (K1, K2)]
    S1 = np.linalg.inv(H.T @ H + c3 * ridges[0] + c4 * J.T @ L1 @ J)
    S2 = np.linalg.inv(Q.T @ Q + c3 * ridges[1] + c4 * F.T @ L2 @ F)
    alpha1, alpha2 = (cp.Variable(OTHER.sum(), nonneg=True) for _ in range(2))
    beta1, beta2 = (cp.Variable(OWN.sum(), nonneg=True) for _ in range(2))
    xi1, xi2 = H.T @ (beta2 - beta1) - G.T @ alpha1, Q.T @ (beta1 - beta2) - P.T @ alpha2
    energy = sum(cp.quad_form(xi, cp.psd_wrap((S + S.T) / 2)) for xi, S in ((xi1, S1), (xi2, S2)))
    constraints = [beta1 + beta2 <= D, alpha1 <= c1, alpha2 <= c2]
    problem = cp.Problem(cp.Minimize(energy / 2 - cp.sum(alpha1 + alpha2)), constraints)
    assert plane.certificate.dual == pytest.approx(-problem.solve(cp.CLARABEL), rel=1e-6)
    assert plane.multipliers["alpha_2"] == pytest.approx(alpha2.value, abs=1e-4)
    assert plane.multipliers["delta"] == pytest.approx(beta2.value - beta1.value, abs=1e-4)
    for k, theta in enumerate((S1 @ xi1.value, S2 @ xi2.value)):
        assert np.r_[plane.coef[k], plane.intercept[k]] == pytest.approx(theta, abs=1e-3)
