"""A nu-twin SVM: the margin rho is learned, and nu bounds the share of rows inside it."""

import cvxpy as cp

from twinview import Classifier, TwinFormulation, TwinPlane, dualize, verify, weight
from twinview.data import load_ionosphere


class NuTSVM(TwinFormulation):
    nu: float = weight(0.3, grid=[0.1, 0.3, 0.5, 0.7, 0.9])
    ridge: float = 0.1

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        rho = cp.Variable(nonneg=True, name="rho")
        q = cp.Variable(plane.n_other, nonneg=True, name="q")
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        objective = near / 2 - self.nu * rho + cp.mean(q)
        return cp.Problem(cp.Minimize(objective), [-view.B @ v >= rho - q])


if __name__ == "__main__":
    print(dualize(NuTSVM()), verify(NuTSVM()), sep="\n\n")
    (X,), y = load_ionosphere()
    model = Classifier(NuTSVM(), kernel="rbf").fit(X[::2], y[::2])
    print(f"\n{model.certificate_}\nTest accuracy {model.score(X[1::2], y[1::2]):.1%}")
