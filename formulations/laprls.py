"""Laplacian regularised least squares."""

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight


class LapRLS(MarginFormulation):
    """Belkin et al.'s Laplacian regularised least squares.

    It minimises::

        |w|^2 / 2 + C |y - f|^2 / 2 + manifold f'Lf / 2

    Parameters
    ----------
    C : float
        The weight of the loss.
    manifold : float
        The weight of f'Lf on the neighbour graph.

    Examples
    --------
    >>> from twinview import Classifier, LapRLS
    >>> model = Classifier(LapRLS(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0
    manifold: Weight = 1 / 4

    def primal(self, data: Margin) -> cp.Problem:
        (view,), (w,), (f,) = data.views, data.w, data.outputs
        loss = data.weights @ cp.square(data.y - f)
        objective = cp.sum_squares(w) + self.C * loss + self.manifold * view.roughness(w)
        return cp.Problem(cp.Minimize(objective / 2))
