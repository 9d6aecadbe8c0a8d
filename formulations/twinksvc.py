"""The twin multi-class support vector machine."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp

from twinview import TSVM, FittedPlane, TwinFormulation, TwinPlane, Weight, weight


class TwinKSVC(TwinFormulation):
    """A twin SVM for each pair of classes, which keeps the other classes between the two.

    A class gains a vote where its plane has f > epsilon - 1. If neither does, both lose one.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |v|^2 / 2 + C sum (1 + f_B)+ + C_rest sum (1 - epsilon + f_rest)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    C_rest : float
        The weight of the other classes' loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    epsilon : float
        How much nearer than B the other classes may lie.

    Examples
    --------
    >>> from twinview import Classifier, TwinKSVC
    >>> model = Classifier(TwinKSVC(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    C_rest: Weight = weight(1.0, per="plane")
    ridge: Weight = 1.0
    epsilon: Weight = weight(0.2, grid=())

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        pair = TSVM(self.C, self.ridge).primal(plane).objective.expr
        between = plane.rest_weights @ cp.pos(1 - self.epsilon + view.rest @ v)
        return cp.Problem(cp.Minimize(pair + self.C_rest * between))

    def voting_rule(self, planes: Sequence[FittedPlane]) -> Any:
        first, second = (plane.f[0] > self.epsilon - 1 for plane in planes)
        neither = ~(first | second)
        return 1 * first - neither, 1 * second - neither
