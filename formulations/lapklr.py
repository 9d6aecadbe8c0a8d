"""Laplacian kernel logistic regression."""

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight


class LapKLR(MarginFormulation):
    """Logistic regression with a kernel and a manifold term.

    It minimises::

        |w|^2 / 2 + C sum log(1 + exp(-y f)) + manifold f'Lf / 2

    Parameters
    ----------
    C : float
        The weight of the loss.
    manifold : float
        The weight of f'Lf on the neighbour graph.

    Examples
    --------
    >>> from twinview import Classifier, LapKLR
    >>> model = Classifier(LapKLR(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 16.0
    manifold: Weight = 1 / 4

    def primal(self, data: Margin) -> cp.Problem:
        (view,), (w,), (f,) = data.views, data.w, data.outputs
        loss = data.weights @ cp.logistic(-cp.multiply(data.y, f))
        penalty = cp.sum_squares(w) + self.manifold * view.roughness(w)
        return cp.Problem(cp.Minimize(penalty / 2 + self.C * loss))
