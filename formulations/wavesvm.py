"""The support vector machine with the wave loss."""

from typing import ClassVar

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight, weight


class WaveSVM(MarginFormulation):
    """An SVM with the bounded wave loss of Akhtar, Tanveer and Arshad. Its optimum is local.

    With u = 1 - y f, it minimises::

        |w|^2 / 2 + C sum bound (1 - 1 / (1 + u^2 exp(a u) / bound))

    Parameters
    ----------
    C : float
        The weight of the loss.
    a : float
        The asymmetry. The larger it is, the less a row pays for lying beyond its margin.
    bound : float
        The most that one row's loss can be. It is 1 / lambda in the paper.

    Examples
    --------
    >>> from twinview import Classifier, WaveSVM
    >>> model = Classifier(WaveSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    a: Weight = 1.0
    bound: Weight = weight(2.0, grid=())
    nonconvex: ClassVar[bool] = True

    def check(self, n_views: int) -> None:
        super().check(n_views)
        if self.bound == 0:
            raise ValueError("WaveSVM needs a bound above 0.")

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        u = 1 - cp.multiply(data.y, f)
        growth = cp.multiply(cp.square(u), cp.exp(self.a * u))
        loss = self.bound * (1 - 1 / (1 + growth / self.bound))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * (data.weights @ loss)))
