"""twinview beside specialised libraries, on the same objective.

scikit-learn's estimators run at their default tolerances. The solvers of a twin's planes run at the
loosest tolerance that comes within 1e-6. Each peer's excess over our certified bound is reported.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from common import (
    compile_routes,
    digits,
    documents,
    each_in_a_process,
    fit_seconds,
    gaussians,
    peak_gigabytes,
    seconds,
    table,
)
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches

from twinview import SVM, TSVM, Classifier, Margin

C = SVM().C


class Pinball(SVM):
    def primal(self, data: Margin) -> cp.Problem:
        u = 1 - cp.multiply(data.y, data.outputs[0])
        loss = cp.sum(cp.maximum(u, -0.2 * u))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))


class Logistic(SVM):
    def primal(self, data: Margin) -> cp.Problem:
        loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.outputs[0])))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))


def against(ours: Classifier, peer: Any, X: Any, y: np.ndarray, repeats: int) -> list[Any]:
    taken, peak = fit_seconds(ours, X, y, repeats), peak_gigabytes()
    if peer is None:
        return [taken, "", "", "", "", peak]
    theirs = seconds(lambda: peer.fit(X, y), repeats)
    if isinstance(peer, SVC):
        a, support = peer.dual_coef_[0], peer.support_vectors_
        batches = gen_batches(len(y), 1000)
        f = np.concatenate([rbf_kernel(X[rows], support, peer.gamma) @ a for rows in batches])
        size, f = a @ f[peer.support_], f + peer.intercept_
    else:
        size, f = np.sum(peer.coef_**2), peer.decision_function(X)
    margins = (2 * y - 1) * f
    smooth = isinstance(peer, LogisticRegression)
    loss = np.logaddexp(0, -margins) if smooth else np.maximum(1 - margins, 0)
    excess = (size / 2 + C * loss.sum()) / ours.certificate_.dual - 1
    agreement = 100 * np.mean(ours.predict(X[:2000]) == (f[:2000] > 0))
    return [taken, theirs, taken / theirs, f"{excess:.0e}", f"{agreement:.1f}", peak]


def rbf(formulation: Any, n: int, width: int = 0) -> list[Any]:
    (X,), y = gaussians(n, width, 1) if width else digits(n, 0, ("fou",))
    peer = SVC(C=C, gamma=1 / X.var(axis=0).sum()) if type(formulation) is SVM else None
    return against(Classifier(formulation, kernel="rbf"), peer, X, y, 1 if width else 7)


def on_text(formulation: Any) -> list[Any]:
    peer = LinearSVC(C=C, loss="hinge", random_state=0) if type(formulation) is SVM else None
    return against(Classifier(formulation), peer, *documents(), 3)


def logistic() -> list[Any]:
    (X,), y = digits(2000, 0, ("kar",))
    return against(Classifier(Logistic()), LogisticRegression(C=C), X, y, 7)


def twin(make: Callable[..., Any], c: TSVM, X: np.ndarray, y: np.ndarray, tol: float) -> Any:
    """Each twin plane is a hinge SVM without a bias on B whitened by A'A + ridge I."""
    J, found = np.column_stack([X, np.ones(len(X))]), []
    for label in (1, 0):
        A, B = J[y == label], J[y != label]
        root = linalg.cholesky(A.T @ A + c.ridge * np.eye(J.shape[1]), lower=True)
        Z = linalg.solve_triangular(root, -B.T, lower=True).T
        signs = np.resize([1.0, -1.0], len(Z))  # the library wants two classes
        found.append((Z, make(c.C, tol).fit(Z * signs[:, None], signs).coef_.ravel()))
    return lambda: sum(z @ z / 2 + c.C * np.maximum(1 - Z @ z, 0).sum() for Z, z in found)


def linear_twin(c: TSVM, n: int) -> list[Any]:
    from rehline import plqERM_Ridge

    def make(C: float, tol: float) -> Any:
        return plqERM_Ridge({"name": "svm"}, C=C, tol=tol, max_iter=100_000)

    (X,), y = gaussians(n, 50, 1)
    model = Classifier(c)
    taken, peak = fit_seconds(model, X, y, 7), peak_gigabytes()
    for tol in 10.0 ** -np.arange(1, 9):
        if (excess := twin(make, c, X, y, tol)() / model.certificate_.dual - 1) <= 1e-6:
            break
    theirs = seconds(partial(twin, make, c, X, y, tol), 7)
    return [taken, theirs, taken / theirs, f"{excess:.0e}", "", peak]


CASES: dict[str, Callable[[], list[Any]]] = {
    "RBF SVM, 2,000 x 76; `SVC`": partial(rbf, SVM(), 2000),
    "RBF SVM, 20,000 x 8; `SVC`": partial(rbf, SVM(), 20_000, 8),
    "RBF SVM, 20,000 x 50; `SVC`": partial(rbf, SVM(), 20_000, 50),
    "A user's pinball SVM, RBF, 2,000 x 76": partial(rbf, Pinball(), 2000),
    "A user's pinball SVM, RBF, 20,000 x 8": partial(rbf, Pinball(), 20_000, 8),
    "Linear SVM, sparse; `LinearSVC`": partial(on_text, SVM()),
    "Linear TSVM, sparse": partial(on_text, TSVM()),
    "A user's logistic model, 2,000 x 64; `LogisticRegression`": logistic,
    "Linear TSVM, 100,000 x 50; ReHLine": partial(linear_twin, TSVM(), 100_000),
    "The same with C = ridge = 1": partial(linear_twin, TSVM(1, 1), 100_000),
    "The same with C = 128, ridge = 1/128": partial(linear_twin, TSVM(2.0**7, 2.0**-7), 100_000),
}


def measure(name: str) -> list[Any]:
    warnings.simplefilter("ignore")
    compile_routes()
    return [name, *CASES[name]()]


if __name__ == "__main__":
    columns = ["twinview, s", "Peer, s", "Ratio", "Peer's excess", "Same labels, %", "Peak, GB"]
    table(["Model; peer", *columns], each_in_a_process(measure, CASES))
