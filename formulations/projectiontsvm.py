"""The projection twin support vector machine."""

import cvxpy as cp

from twinview import TwinFormulation, TwinPlane, Weight


class ProjectionTSVM(TwinFormulation):
    """The projection twin SVM, with f = w'(x - mean of A).

    Each plane minimises::

        |f_A|^2 / 2 + ridge |w|^2 / 2 + C sum (1 - f_B)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, ProjectionTSVM
    >>> model = Classifier(ProjectionTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1.0

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), (w,) = plane.views, plane.v, plane.w
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(w)
        far = plane.weights @ cp.pos(1 - view.B @ v)
        centred = cp.sum(view.A @ v) == 0  # so that f = w'(x - mean of A)
        return cp.Problem(cp.Minimize(near / 2 + self.C * far), [centred])
