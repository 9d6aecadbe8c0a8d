"""Two more models on granular balls: a twin with the pinball loss, and the granular-ball SVM."""

import cvxpy as cp
from sklearn.datasets import load_breast_cancer

from twinview import GBTSVM, Classifier, Margin, MarginFormulation, TwinPlane, dualize, weight


class PinballGBTSVM(GBTSVM):
    tau: float = weight(0.5, grid=[0.1, 0.5, 1])

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        u = 1 + plane.row_data("r").B + view.B @ v
        size = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        loss = plane.weights @ cp.maximum(u, -self.tau * u)
        return cp.Problem(cp.Minimize(size / 2 + self.C * loss))


class GBSVM(MarginFormulation):
    """Each whole ball lies beyond the margin. In many dimensions the radii may force w = 0."""

    C: float = 1.0
    purity: float = 1.0
    min_size: int = 1
    replace_rows = GBTSVM.replace_rows

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (f,), r = data.w, data.outputs, data.row_data("r").X
        loss = data.weights @ cp.pos(1 + r * cp.norm(w) - cp.multiply(data.y, f))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss))


if __name__ == "__main__":
    print(dualize(PinballGBTSVM()))
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:, :3]
    for model in Classifier(PinballGBTSVM(), kernel="rbf"), Classifier(GBSVM()):
        model.set_params(scale="standard").fit(X[::2], y[::2])
        print(f"\n{model.certificate_}\nTest accuracy {model.score(X[1::2], y[1::2]):.1%}")
