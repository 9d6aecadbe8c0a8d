"""twinview beside specialised libraries, each at the loosest tolerance that comes within 1e-6."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from common import digits, fit_seconds, gaussians, seconds, table
from rehline import plqERM_Ridge
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from twinview import SVM, TSVM, Classifier

GAMMA = 2.0
CORNER = TSVM(C=2.0**7, ridge=2.0**-7)  # of the paper's grid


def twin(make: Callable[..., Any], c: TSVM, X: np.ndarray, y: np.ndarray, tol: float) -> Any:
    """Each twin plane is a hinge SVM without a bias on B whitened by A'A + ridge I."""
    J, found = np.column_stack([X, np.ones(len(X))]), []
    for label in (1, 0):
        A, B = J[y == label], J[y != label]
        root = linalg.cholesky(A.T @ A + c.ridge * np.eye(J.shape[1]), lower=True)
        Z = linalg.solve_triangular(root, -B.T, lower=True).T
        signs = np.resize([1.0, -1.0], len(Z))  # both libraries want two classes
        found.append((Z, make(c.C, tol).fit(Z * signs[:, None], signs).coef_.ravel()))
    return lambda: sum(z @ z / 2 + c.C * np.maximum(1 - Z @ z, 0).sum() for Z, z in found)


def svc(X: np.ndarray, y: np.ndarray, tol: float) -> Any:
    model = SVC(C=1, gamma=GAMMA, tol=tol).fit(X, y)

    def objective() -> float:
        a, margins = model.dual_coef_[0], (2 * (y == y.max()) - 1) * model.decision_function(X)
        size = a @ rbf_kernel(model.support_vectors_, gamma=GAMMA) @ a
        return size / 2 + np.maximum(1 - margins, 0).sum()

    return objective


def race(name: str, model: Classifier, X: Any, y: Any, peer: Callable[..., Any]) -> list[Any]:
    ours = fit_seconds(model, X, y)
    for tol in 10.0 ** -np.arange(1, 9):
        excess = peer(X, y, tol)() / model.certificate_.dual - 1
        if excess <= 1e-6:
            break
    theirs = seconds(partial(peer, X, y, tol))
    return [name, len(y), ours, theirs, f"{excess:.0e}", theirs / ours]


def rows() -> Iterator[list[Any]]:
    peers = {
        "ReHLine": lambda C, tol: plqERM_Ridge({"name": "svm"}, C=C, tol=tol, max_iter=100_000),
        "whitened `LinearSVC`": lambda C, tol: LinearSVC(
            C=C, loss="hinge", fit_intercept=False, tol=tol, max_iter=100_000, random_state=0
        ),
    }
    for n, c in ((10_000, TSVM(1, 1)), (100_000, TSVM(1, 1)), (10_000, CORNER)):
        (X,), y = gaussians(n, 50, 1)
        for name, make in peers.items():
            model = Classifier(c, solver="fast")
            yield race(f"Linear TSVM, C = {c.C:g}, {name}", model, X, y, partial(twin, make, c))
    for n in (400, 2000):
        (X,), y = digits(n, 0, ("fou",))
        model = Classifier(SVM(C=1), kernel="rbf", gamma=GAMMA, solver="fast")
        yield race("RBF SVM, `SVC`", model, X, y, svc)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(["Model and peer", "Rows", "twinview, s", "Peer, s", "Peer's excess", "Ratio"], rows())
