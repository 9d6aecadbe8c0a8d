"""The support vector machine."""

import math
from typing import ClassVar

import cvxpy as cp

from twinview import Dual, Margin, MarginFormulation, Weight


class SVM(MarginFormulation):
    """The soft-margin SVM. `C=inf` is the hard margin, problem (2) of Xie and Sun.

    It minimises::

        |w|^2 / 2 + C sum (1 - y f)+

    Parameters
    ----------
    C : float
        The weight of the loss.

    Examples
    --------
    >>> from twinview import Classifier, SVM
    >>> model = Classifier(SVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    may_be_infinite: ClassVar[tuple[str, ...]] = ("C",)

    @property
    def hard(self) -> bool:
        return math.inf == self.C

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        margins = cp.multiply(data.y, f)
        if self.hard:
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margins >= 1])
        loss = data.weights @ cp.pos(1 - margins)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss))

    def dual(self, data: Margin) -> Dual:
        (view,), (w,), (b,) = data.views, data.w, data.b
        alpha = cp.Variable(data.n_labelled, name="alpha")
        normal = view.X.T @ cp.multiply(data.y, alpha)
        balance = data.y @ alpha == 0
        box = [alpha >= 0] if self.hard else [alpha >= 0, alpha <= self.C * data.weights]
        objective = cp.sum(alpha) - cp.sum_squares(normal) / 2
        return Dual(cp.Problem(cp.Maximize(objective), [*box, balance]), {w: normal, b: balance})
