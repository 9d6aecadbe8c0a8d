"""The Rademacher bounds against all 2^7 sign patterns."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs, fitted

from twinview import TSVM, Classifier, LapSVM, LpMKL, rademacher_bounds, rademacher_weights

VIEWS, Y = blobs(n=14, hidden=0.5)
SETTINGS = {"kernel": "rbf", "gamma": [0.1, 1.5], "sigma": 1.0, "n_neighbors": None}
KS = [rbf_kernel(X, gamma=gamma) for X, gamma in zip(VIEWS, SETTINGS["gamma"])]
LS = [np.diag(W.sum(axis=1)) - W for W in (np.exp(-(cdist(X, X) ** 2) / 2) for X in VIEWS)]
SIGNS = np.array(list(product([-1, 1], repeat=7)))


def suprema(mu, M):
    """For each sign pattern, the largest sum of signed outputs at unit radius."""
    values, vectors = np.linalg.eigh(mu[0] * KS[0] + mu[1] * KS[1])
    Phi = vectors * np.sqrt(np.maximum(values, 0))
    gains = SIGNS @ Phi[:7]
    return np.sqrt(np.sum(gains * np.linalg.solve(np.eye(14) + Phi.T @ M @ Phi, gains.T).T, axis=1))


def sphere(p):
    return [np.array([t, 1 - t]) / np.linalg.norm([t, 1 - t], p) for t in np.linspace(0, 1, 201)]


@pytest.mark.parametrize("p", [1, 4 / 3, 2, np.inf])
@pytest.mark.parametrize("manifold", [0, 0.5])
def test_the_bounds_hold_and_are_not_vacuous(p, manifold):
    model = fitted(LpMKL(p, C=2, manifold=manifold, bias=False), VIEWS, Y, **SETTINGS)
    bounds, M = rademacher_bounds(model, VIEWS, Y), manifold * (LS[0] + LS[1]) / 2
    factor = 2 * np.sqrt(2 * 7 * 2) / 7
    fixed = factor * suprema(model.kernel_weights_, M)
    learned = factor * np.max([suprema(mu, M) for mu in sphere(p)], axis=0).mean()
    assert bounds.lower <= fixed.mean() <= bounds.upper
    assert bounds.upper == pytest.approx(np.sqrt(np.mean(fixed**2)))
    assert learned <= bounds.learned <= 1.6 * learned


@pytest.mark.parametrize("p", [1, 2, 4])
def test_the_weights_maximise_the_trace(p):
    mu = rademacher_weights(Classifier(LpMKL(p, manifold=0.5), **SETTINGS), VIEWS, Y)
    M = (LS[0] + LS[1]) / 4
    assert np.linalg.norm(mu, p) == pytest.approx(1)
    assert np.mean(suprema(mu, M) ** 2) >= max(np.mean(suprema(m, M) ** 2) for m in sphere(p)) * (
        1 - 1e-5
    )


def test_fixed_weights_train_the_svm_of_their_kernel():
    mu, shared = [0.3, 0.8], {"C": 2, "manifold": 0, "squared": True}
    model = fitted(LpMKL(np.inf, **shared), VIEWS, Y, kernel_scale=mu, **SETTINGS)
    K = mu[0] * KS[0] + mu[1] * KS[1]
    expected = fitted(LapSVM(**shared), [K], Y, kernel="precomputed").decision_function(K)
    assert model.decision_function(VIEWS) == pytest.approx(expected, abs=1e-4)


def test_one_kernel_has_nothing_to_learn_and_a_twin_has_no_bound():
    bounds = rademacher_bounds(fitted(LapSVM(), VIEWS, Y, kernel="rbf"), VIEWS[0], Y)
    assert bounds.learned == pytest.approx(bounds.upper)
    with pytest.raises(ValueError, match="not for TSVM"):
        rademacher_bounds(fitted(TSVM(), VIEWS, Y, kernel="rbf"), VIEWS[0], Y)
