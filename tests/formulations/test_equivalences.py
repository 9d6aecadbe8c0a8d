"""Models that scikit-learn can fit in another guise, and models that reduce to each other."""

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.svm import SVC, LinearSVC
from support import BUILT_IN, blobs, decisions, fitted

from twinview import GEPSVM, SVM, SVM2K, LapSVM, LapTSVM, LpMKL, MvLapTSVM, MvTSVM

VIEWS, Y = blobs()
KNOWN = ~np.isnan(Y)
W = np.exp(-(cdist(VIEWS[0], VIEWS[0]) ** 2) / 2)
L, J = np.diag(W.sum(axis=1)) - W, np.column_stack([VIEWS[0], np.ones(40)])
DENSE = {"sigma": 1.0, "n_neighbors": None}
RBF = {"kernel": "rbf", "gamma": 0.3}


def close(expected):
    return pytest.approx(expected, abs=1e-4)


def svc(K, C):
    """Fit on the labelled rows of a Gram matrix; return the model and its values on all rows."""
    model = SVC(C=C, kernel="precomputed", tol=1e-10).fit(K[np.ix_(KNOWN, KNOWN)], Y[KNOWN])
    return model, model.decision_function(K[:, KNOWN])


def test_a_twin_plane_is_a_linear_svc_on_whitened_rows():
    A, B = J[Y == 1], J[Y == -1]
    root = np.linalg.cholesky(A.T @ A + 0.3 * np.eye(5) + 0.1 * J.T @ L @ J)
    signs = np.resize([1, -1], len(B))
    peer = LinearSVC(C=2, loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6)
    peer.fit(np.linalg.solve(root, -B.T).T * signs[:, None], signs)
    plane = fitted(LapTSVM(C=2, ridge=0.3, manifold=0.1), VIEWS, Y, **DENSE).planes_[0]
    assert np.r_[plane.coef[0], plane.intercept] == close(np.linalg.solve(root.T, peer.coef_[0]))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_svm_is_svc(kernel):
    settings = {"kernel": kernel, "gamma": 0.3, "degree": 2, "coef0": 0.5}
    peer = SVC(C=2, tol=1e-10, **settings).fit(VIEWS[0][KNOWN], Y[KNOWN])
    assert decisions(SVM(C=2), VIEWS, Y, **settings) == close(
        peer.decision_function(VIEWS[0][:15] + 0.1)
    )


def test_hinge_lapsvm_is_svc_on_the_deformed_kernel():
    K = rbf_kernel(VIEWS[0], gamma=0.3)
    _, expected = svc(np.linalg.solve(np.eye(40) + 0.2 * K @ L, K), C=2)
    model = fitted(LapSVM(C=2, manifold=0.2, squared=False), VIEWS, Y, **RBF, **DENSE)
    assert model.decision_function(VIEWS[0]) == close(expected)


def test_svm2k_without_consensus_is_two_svcs():
    expected = [svc(rbf_kernel(X, gamma=0.3), C)[1] for X, C in zip(VIEWS, (2, 0.7))]
    model = fitted(SVM2K(C=(2, 0.7), consensus=0), VIEWS, Y, **RBF)
    assert model.decision_function(VIEWS) == close(np.mean(expected, axis=0))


def test_hinge_mkl_is_svc_alternated_with_the_weight_update():
    Ks, p, mu = [rbf_kernel(X, gamma=0.3) for X in VIEWS], 2, np.full(2, 0.5**0.5)
    for _ in range(40):
        peer, expected = svc(mu[0] * Ks[0] + mu[1] * Ks[1], C=2)
        rows, a = np.flatnonzero(KNOWN)[peer.support_], peer.dual_coef_[0]
        norms = mu * np.sqrt([a @ K[np.ix_(rows, rows)] @ a for K in Ks])
        mu = norms ** (2 / (p + 1)) / np.sum(norms ** (2 * p / (p + 1))) ** (1 / p)
    model = fitted(LpMKL(p=p, C=2, manifold=0, squared=False), VIEWS, Y, **RBF)
    assert model.kernel_weights_ == close(mu)
    assert model.decision_function(VIEWS) == pytest.approx(expected, abs=1e-3)


def test_gepsvm_is_the_top_generalised_eigenvector_with_the_perpendicular_rule():
    distances, total = [], 0
    for label in (1, -1):
        A, B = J[label == Y], J[-label == Y]
        values, vectors = linalg.eigh(B.T @ B, A.T @ A + 0.3 * np.eye(5))
        distances.append(np.abs(J @ vectors[:, -1]) / np.linalg.norm(vectors[:-1, -1]))
        total += 1 / values[-1]
    model = fitted(GEPSVM(ridge=0.3), VIEWS, Y)
    assert model.certificate_.dual == pytest.approx(total)
    assert model.decision_function(VIEWS[0]) == close(distances[1] - distances[0])


TWIN = {"C": 2, "ridge": 0.3}


def test_no_manifold_turns_mvlaptsvm_into_mvtsvm():
    expected = decisions(MvTSVM(**TWIN, consensus=0.2), VIEWS, Y, kernel="rbf")
    assert decisions(MvLapTSVM(**TWIN, manifold=0, consensus=0.2), VIEWS, Y, kernel="rbf") == close(
        expected
    )


def test_no_consensus_gives_two_laptsvms():
    apart = [decisions(LapTSVM(**TWIN, manifold=0.1), [X], Y, **RBF) for X in VIEWS]
    together = decisions(MvLapTSVM(**TWIN, manifold=0.1, consensus=0), VIEWS, Y, **RBF)
    assert together == close(np.mean(apart, axis=0))


def test_identical_views_give_laptsvm():
    twice = decisions(MvLapTSVM(**TWIN, manifold=0.1, consensus=1), [VIEWS[0]] * 2, Y, **RBF)
    assert twice == close(decisions(LapTSVM(**TWIN, manifold=0.1), VIEWS, Y, **RBF))


@pytest.mark.parametrize("cls", list(BUILT_IN.values()))
@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("widths", [(4, 3), (60, 50)])
def test_a_linear_kernel_gives_the_linear_model(cls, widths):
    views, y = blobs(widths=widths, shift=0.3)
    assert decisions(cls(), views, y, kernel=linear_kernel) == pytest.approx(
        decisions(cls(), views, y), abs=1e-3
    )


@pytest.mark.parametrize("squared", [True, False])
def test_one_kernel_turns_mkl_into_lapsvm(squared):
    shared = {"C": 2, "manifold": 0.1, "squared": squared}
    expected = decisions(LapSVM(**shared), VIEWS, Y, **RBF)
    assert decisions(LpMKL(p=1.5, **shared), VIEWS[:1], Y, **RBF) == close(expected)
