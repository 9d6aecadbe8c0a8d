"""A support matrix machine: rows are flattened images, and the weights W = UV' have low rank."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits

from twinview import Classifier, Margin, MarginFormulation


class LowRankSVM(MarginFormulation):
    """An SVM that solves for U with V fixed, and then for V with U fixed.

    The constraint ties w to UV', so the default rule predicts with the plane that the loss saw.
    """

    C: float = 1.0
    rank: int = 2
    shape: tuple[int, int] = (8, 8)

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (f,), rng = data.w, data.outputs, np.random.default_rng(0)
        U = data.state("U", rng.normal(size=(self.shape[0], self.rank)))
        V = data.state("V", rng.normal(size=(self.shape[1], self.rank)))
        if data.state("block", 0).value == 0:
            U = cp.Variable(U.shape, name="free_U")
        else:
            V = cp.Variable(V.shape, name="free_V")
        loss = data.weights @ cp.pos(1 - cp.multiply(data.y, f))
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss)
        return cp.Problem(objective, [w == cp.vec(U @ V.T, order="C")])

    def update_state(self, data: Margin) -> dict[str, np.ndarray]:
        """Only a fixed factor's span matters, so the singular vectors of W serve as factors."""
        U, _, Vt = np.linalg.svd(data.w[0].value.reshape(self.shape))
        block = 1 - data.state("block", 0).value
        return {"U": U[:, : self.rank], "V": Vt[: self.rank].T, "block": block}


if __name__ == "__main__":
    X, digit = load_digits(return_X_y=True)
    X, digit = X[np.isin(digit, (3, 8))] / 16, digit[np.isin(digit, (3, 8))]
    model = Classifier(LowRankSVM()).fit(X[:150], digit[:150])
    singular_values = np.linalg.svd(model.coef_.reshape(8, 8), compute_uv=False)
    print(f"{model.certificate_}\nSingular values of W {singular_values.round(2)}")
    print(f"Test accuracy {model.score(X[150:], digit[150:]):.1%}")
