"""One SVM per view, with view weights that are learnt by alternation and used to predict."""

import cvxpy as cp
import numpy as np

from twinview import Classifier, Margin, MarginFormulation, weight
from twinview.data import load_digits


class WeightedViewsSVM(MarginFormulation):
    """Minimises sum_k theta_k^2 J_k over the planes and over theta, whose entries sum to 1.

    J_k is the SVM objective of view k, and the views agree under a squared penalty.
    """

    C: float = 1.0
    consensus: float = weight(0.01)
    multi_view = True

    def costs(self, data: Margin) -> list[cp.Expression]:
        losses = [data.weights @ cp.pos(1 - cp.multiply(data.y, f)) for f in data.outputs]
        return [cp.sum_squares(w) / 2 + C * loss for w, C, loss in zip(data.w, self.C, losses)]

    def primal(self, data: Margin) -> cp.Problem:
        theta = data.state("theta", np.full(len(data.views), 1 / len(data.views)))
        weighted = sum(theta[k] ** 2 * cost for k, cost in enumerate(self.costs(data)))
        mean = sum(data.outputs) / len(data.views)
        disagreement = sum(cp.sum_squares(f - mean) for f in data.outputs)
        return cp.Problem(cp.Minimize(weighted + self.consensus * disagreement))

    def update_state(self, data: Margin) -> dict[str, np.ndarray]:
        """For fixed planes, the best theta_k is proportional to 1 / J_k."""
        inverses = np.array([1 / cost.value for cost in self.costs(data)])
        return {"theta": inverses / inverses.sum()}

    def decision_rule(self, planes: list) -> np.ndarray:
        (plane,) = planes
        return sum(theta * f for theta, f in zip(plane["theta"], plane.f))


if __name__ == "__main__":
    views, digit = load_digits(["fou", "kar"])
    views.append(np.random.default_rng(0).normal(size=(len(digit), 20)))  # a view of noise
    place, pair = np.arange(len(digit)) % 200, np.isin(digit, (3, 5))
    train, test = pair & (place < 40), pair & (place >= 40)
    model = Classifier(WeightedViewsSVM(), kernel="rbf").fit(
        [X[train] for X in views], digit[train]
    )
    print(f"{model.certificate_}\nView weights {model.planes_[0].state['theta'].round(2)}")
    print(f"Test accuracy {model.score([X[test] for X in views], digit[test]):.1%}")
