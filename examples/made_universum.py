"""An SVM whose Universum is made from the training rows: means of rows of different classes."""

import cvxpy as cp
import numpy as np

from twinview import SVM, Classifier, Margin, TrainingRows, weight
from twinview.data import load_ionosphere


class AveragedUniversumSVM(SVM):
    universum: float = weight(0.25)
    n_pairs: int = 100

    def replace_rows(self, rows: TrainingRows) -> TrainingRows:
        """The means join the training set as unlabelled rows."""
        (X,), y = rows.views, rows.y
        i, j = np.random.default_rng(0).choice(np.flatnonzero(y >= 0), (2, self.n_pairs))
        means = (X[i] + X[j])[y[i] != y[j]] / 2
        y = np.r_[y, np.full(len(means), np.nan)]
        return TrainingRows([np.vstack([X, means])], y, np.r_[rows.weights, np.ones(len(means))])

    def primal(self, data: Margin) -> cp.Problem:
        near = cp.sum(cp.pos(cp.abs(data.views[0].U @ data.w[0] + data.b[0]) - 0.1))
        return super().primal(data) + cp.Problem(cp.Minimize(self.universum * near))


if __name__ == "__main__":
    (X,), y = load_ionosphere()
    model = Classifier(AveragedUniversumSVM(), kernel="rbf").fit(X[:200], y[:200])
    print(f"{model.certificate_}\nTest accuracy {model.score(X[200:], y[200:]):.1%}")
