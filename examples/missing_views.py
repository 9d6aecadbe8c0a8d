"""SVM-2K for rows that lack a view. Such a row is NaN in that view, in training or prediction."""

from itertools import combinations

import cvxpy as cp
import numpy as np

from twinview import SVM2K, Classifier, Margin
from twinview.data import load_digits


class IncompleteSVM2K(SVM2K):
    def primal(self, data: Margin) -> cp.Problem:
        """Each loss counts the rows that have its views. The decision is their outputs' mean."""
        present, objective = [view.present.X for view in data.views], 0
        for w, f, p, C in zip(data.w, data.outputs, present, self.C):
            loss = cp.multiply(p, data.weights) @ cp.pos(1 - cp.multiply(data.y, f))
            objective += cp.sum_squares(w) / 2 + C * loss
        for (f, p), (g, q) in combinations(zip(data.outputs, present), 2):
            objective += self.consensus * (cp.multiply(p, q) @ cp.abs(f - g))
        return cp.Problem(cp.Minimize(objective))


if __name__ == "__main__":
    views, digit = load_digits()
    lacking = np.random.default_rng(0).integers(3, size=len(digit))  # 2: the row has both views
    views = [np.where((lacking == k)[:, None], np.nan, X) for k, X in enumerate(views)]
    place, pair = np.arange(len(digit)) % 200, np.isin(digit, (3, 5))
    train, test = pair & (place < 40), pair & (place >= 40)
    model = Classifier(IncompleteSVM2K(), kernel="rbf").fit([X[train] for X in views], digit[train])
    print(model.certificate_)
    print(f"Test accuracy {model.score([X[test] for X in views], digit[test]):.1%}")
