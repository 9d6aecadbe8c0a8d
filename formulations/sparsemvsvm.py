"""The sparse multi-view support vector machine."""

from itertools import combinations
from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class SparseMvSVM(MarginFormulation):
    """Problem (1) of Sun and Shawe-Taylor (2010), rescaled and with biases.

    An unlabelled row on which the views agree to within epsilon drops out of the model. It
    minimises, with the last sum over all rows::

        sum_k [|w_k|^2 / 2 + C_k sum (1 - y f_k)+] + consensus sum (|f_1 - f_2| - epsilon)+^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    consensus : float
        The weight of the views' disagreement.
    epsilon : float
        The disagreement that costs nothing.

    Examples
    --------
    >>> from twinview import Classifier, SparseMvSVM
    >>> model = Classifier(SparseMvSVM(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    consensus: Weight = 1 / 64
    epsilon: Weight = weight(0.1, grid=())
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        per_view = sum(
            cp.sum_squares(w) / 2 + C * (data.weights @ cp.pos(1 - cp.multiply(data.y, f)))
            for w, f, C in zip(data.w, data.outputs, self.C)
        )
        everywhere = [view.Phi @ w + b for view, w, b in zip(data.views, data.w, data.b)]
        disagreement = sum(
            cp.sum_squares(cp.pos(cp.abs(f - g) - self.epsilon))
            for f, g in combinations(everywhere, 2)
        )
        return cp.Problem(cp.Minimize(per_view + self.consensus * disagreement / 2))
