"""The twin support vector machine with a ramp loss."""

from typing import ClassVar

import cvxpy as cp

from twinview import TwinFormulation, TwinPlane, Weight, weight


class RampTSVM(TwinFormulation):
    """The twin SVM with a capped hinge, which ignores far outliers. Its optimum is local.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C sum min((1 + f_B)+, cap)

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    cap : float
        The most that one row can cost.

    Examples
    --------
    >>> from twinview import Classifier, RampTSVM
    >>> model = Classifier(RampTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1.0
    cap: Weight = weight(1.0, grid=[0.5, 0.75, 1.0, 1.5, 2.0])
    nonconvex: ClassVar[bool] = True

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        far = plane.weights @ cp.minimum(cp.pos(1 + view.B @ v), self.cap)
        return cp.Problem(cp.Minimize(near / 2 + self.C * far))
