"""The proximal support vector machine."""

import cvxpy as cp

from twinview import Dual, Margin, MarginFormulation, Weight


class PSVM(MarginFormulation):
    """Fung and Mangasarian's proximal SVM: a squared loss, and a ridge that includes the bias.

    It minimises::

        (|w|^2 + b^2) / 2 + C |y - f|^2 / 2

    Parameters
    ----------
    C : float
        The weight of the loss.

    Examples
    --------
    >>> from twinview import Classifier, PSVM
    >>> model = Classifier(PSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 4.0

    def primal(self, data: Margin) -> cp.Problem:
        (w,), (b,), (f,) = data.w, data.b, data.outputs
        loss = data.weights @ cp.square(1 - cp.multiply(data.y, f))
        return cp.Problem(cp.Minimize((cp.sum_squares(w) + cp.square(b)) / 2 + self.C * loss / 2))

    def dual(self, data: Margin) -> Dual:
        (view,), (w,), (b,) = data.views, data.w, data.b
        alpha = cp.Variable(data.n_labelled, name="alpha")
        normal, bias = view.X.T @ cp.multiply(data.y, alpha), data.y @ alpha
        objective = (
            cp.sum(alpha)
            - (cp.sum_squares(normal) + cp.square(bias)) / 2
            - cp.sum(cp.square(alpha) / data.weights) / (2 * self.C)
        )
        return Dual(cp.Problem(cp.Maximize(objective)), {w: normal, b: bias})
