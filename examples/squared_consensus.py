"""MvLapTSVM whose views must agree on all rows, unlabelled ones too, under a squared penalty."""

from itertools import combinations

import cvxpy as cp
import numpy as np

from twinview import Classifier, MvLapTSVM, TwinPlane, dualize, verify
from twinview.data import load_digits


class SquaredConsensusTSVM(MvLapTSVM):
    def primal(self, plane: TwinPlane) -> cp.Problem:
        per_view = sum(
            cp.sum_squares(view.A @ v) / 2
            + C * (plane.weights @ cp.pos(1 + view.B @ v))
            + self.ridge * cp.sum_squares(v) / 2
            + self.manifold * view.roughness(v) / 2
            for view, v, C in zip(plane.views, plane.v, self.C)
        )
        outputs = [view.J @ v for view, v in zip(plane.views, plane.v)]
        disagreement = sum(cp.sum_squares(f - g) for f, g in combinations(outputs, 2))
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement / 2))


if __name__ == "__main__":
    print(dualize(SquaredConsensusTSVM()), verify(SquaredConsensusTSVM()), sep="\n\n")
    views, digit = load_digits()
    place, pair = np.arange(len(digit)) % 200, np.isin(digit, (3, 5))
    train, test = pair & (place < 80), pair & (place >= 80)
    y = np.where(place < 5, digit, np.nan)
    model = Classifier(SquaredConsensusTSVM(), kernel="rbf")
    model.fit([X[train] for X in views], y[train])
    accuracy = model.score([X[test] for X in views], digit[test])
    print(f"\n{model.certificate_}\nTest accuracy {accuracy:.1%}")
