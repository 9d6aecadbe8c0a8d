"""The multi-view least-squares support vector machine."""

from itertools import combinations
from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class MvLSSVM(MarginFormulation):
    """The multi-view least-squares SVM, with the errors e_k = 1 - y f_k.

    It minimises::

        sum_k (|w_k|^2 + C_k |e_k|^2) / 2 + coupling sum_{k<j} e_k'e_j

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per view.
    coupling : float
        The weight of the errors' products. The model is surely convex up to the least C.

    Examples
    --------
    >>> from twinview import Classifier, MvLSSVM
    >>> model = Classifier(MvLSSVM(), kernel="rbf", views=[[0], [1]])
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    # These grids keep coupling <= C.
    C: Weight = weight(16.0, grid=[2 ** (k / 2) for k in range(15)])
    coupling: Weight = weight(1.0, grid=[2 ** (k / 2) for k in range(-14, 1)])
    multi_view: ClassVar[bool] = True

    def primal(self, data: Margin) -> cp.Problem:
        errors = [1 - cp.multiply(data.y, f) for f in data.outputs]
        per_view = sum(
            cp.sum_squares(w) / 2 + C * (data.weights @ cp.square(e)) / 2
            for w, e, C in zip(data.w, errors, self.C)
        )
        coupled = sum(data.weights @ cp.multiply(e, g) for e, g in combinations(errors, 2))
        return cp.Problem(cp.Minimize(per_view + self.coupling * coupled))
