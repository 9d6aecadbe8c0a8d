"""Crammer and Singer's multi-class support vector machine."""

import cvxpy as cp

from twinview import Joint, JointFormulation, Weight


class CrammerSinger(JointFormulation):
    """Crammer and Singer's SVM: all classes in one problem, without biases.

    It minimises::

        sum_c |w_c|^2 / 2 + C sum max_c([c != y] + f_c - f_y)

    Parameters
    ----------
    C : float
        The weight of the loss.

    Examples
    --------
    >>> from twinview import Classifier, CrammerSinger
    >>> model = Classifier(CrammerSinger(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0

    def primal(self, data: Joint) -> cp.Problem:
        (view,) = data.views
        outputs = [view.X @ w for (w,) in data.w]
        own = sum(cp.multiply(y, f) for y, f in zip(data.y, outputs))
        best = cp.maximum(*(1 - y + f for y, f in zip(data.y, outputs)))
        size = sum(cp.sum_squares(w) for (w,) in data.w)
        return cp.Problem(cp.Minimize(size / 2 + self.C * (data.weights @ (best - own))))
