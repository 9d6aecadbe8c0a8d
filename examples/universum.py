"""A twin SVM with Universum rows: examples of neither class, passed as the unlabelled rows."""

import cvxpy as cp
import numpy as np

from twinview import TSVM, Classifier, TwinPlane, dualize, verify, weight
from twinview.data import load_digits


class UniversumTSVM(TSVM):
    universum: float = weight(0.5)
    epsilon: float = 0.3

    def primal(self, plane: TwinPlane) -> cp.Problem:
        """The other class lies beyond f = -1, and the Universum this side of f = epsilon - 1."""
        (view,), (v,) = plane.views, plane.v
        objective = (
            cp.sum_squares(view.A @ v) / 2
            + self.C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.universum * cp.sum(cp.pos(self.epsilon - 1 - view.U @ v))
            + self.ridge * cp.sum_squares(v) / 2
        )
        return cp.Problem(cp.Minimize(objective))


if __name__ == "__main__":
    print(dualize(UniversumTSVM()), verify(UniversumTSVM()), sep="\n\n")
    (X,), digit = load_digits(["kar"])
    first = np.arange(len(X)) % 200 < 20
    train, test = first & np.isin(digit, (5, 8, 3)), ~first & np.isin(digit, (5, 8))
    y = np.where(digit == 3, np.nan, digit)  # threes are the Universum of 5 against 8
    model = Classifier(UniversumTSVM(), kernel="rbf").fit(X[train], y[train])
    print(f"\n{model.certificate_}\nTest accuracy {model.score(X[test], y[test]):.1%}")
