"""The nonparallel hyperplane support vector machine."""

from collections.abc import Sequence
from typing import Any, ClassVar

import cvxpy as cp

from twinview import FittedPlane, Joint, JointFormulation, Weight, weight


class NHSVM(JointFormulation):
    """The nonparallel hyperplane SVM, which solves for both planes in one problem.

    It minimises::

        (|v_1|^2 + |v_0|^2) / 2 + C_own (|f_1|^2 on class 1 + |f_0|^2 on class 0) / 2
        + C sum (1 - y (f_1 - f_0))+

    Parameters
    ----------
    C : float
        The weight of the loss.
    C_own : float
        The weight of each plane's distance to its own class.

    Examples
    --------
    >>> from twinview import Classifier, NHSVM
    >>> model = Classifier(NHSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    C_own: Weight = weight(1 / 64)
    pairwise: ClassVar[bool] = True

    def primal(self, data: Joint) -> cp.Problem:
        ((f_1,), (f_0,)), (y_1, y_0) = data.outputs, data.y
        size = sum(cp.sum_squares(w) + cp.square(b) for (w,), (b,) in zip(data.w, data.b))
        near = y_1 @ cp.square(f_1) + y_0 @ cp.square(f_0)
        loss = data.weights @ cp.pos(1 - cp.multiply(y_1 - y_0, f_1 - f_0))
        return cp.Problem(cp.Minimize(size / 2 + self.C_own * near / 2 + self.C * loss))

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        return [-plane.distance[0] for plane in planes]
