"""The least-squares support vector machine."""

import cvxpy as cp

from twinview import Margin, MarginFormulation, Weight


class LSSVM(MarginFormulation):
    """Suykens and Vandewalle's least-squares SVM. With a `RandomLayer` it is an RVFL network.

    It minimises::

        |w|^2 / 2 + C |y - f|^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss.

    Examples
    --------
    >>> from twinview import Classifier, LSSVM
    >>> model = Classifier(LSSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (f,) = data.w, data.outputs
        loss = data.weights @ cp.square(1 - cp.multiply(data.y, f))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss / 2))
