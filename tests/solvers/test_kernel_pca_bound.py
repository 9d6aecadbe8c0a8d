"""The bound holds for the whole kernel, even if kernel PCA drops directions that matter."""

import cvxpy as cp
import numpy as np
from sklearn.svm import SVC

from twinview import Classifier, MarginFormulation
from twinview.geometry import factorisations as features
from twinview.geometry import spaces


class InCoordinates(MarginFormulation):
    """An SVM with a constraint that never binds, but needs the coordinates of w."""

    def primal(self, data):
        (w,), (f,) = data.w, data.outputs
        loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f)))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [w[0] <= 1e3])


def test_the_bound_is_charged_for_the_dropped_directions(monkeypatch, recwarn):
    def three_components(K):
        values, vectors = np.linalg.eigh(K)
        roots = np.sqrt(values[-3:])
        return features.Factor(vectors[:, -3:] * roots, vectors[:, -3:] / roots, values[-4])

    monkeypatch.setattr(spaces, "principal_components", three_components)
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.resize([-1, 1], 20)
    svc = SVC(gamma=1.0, tol=1e-9).fit(X, y)
    normal = svc.dual_coef_[0] @ (svc.decision_function(svc.support_vectors_) - svc.intercept_)
    optimum = np.abs(svc.dual_coef_).sum() - normal / 2
    found = Classifier(InCoordinates(), kernel="rbf", gamma=1.0).fit(X, y).certificate_
    assert found.dual <= optimum < 0.95 * found.primal
    assert not found.ok
