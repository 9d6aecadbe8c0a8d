"""The nonparallel support vector machine."""

import cvxpy as cp

from twinview import TwinFormulation, TwinPlane, Weight, weight


class NPSVM(TwinFormulation):
    """The nonparallel SVM: a twin SVM whose own class lies in a tube, so that it is sparse.

    Each plane minimises::

        |w|^2 / 2 + C_own sum (|f_A| - epsilon)+ + C sum (1 + f_B)+

    Parameters
    ----------
    C : float
        The weight of the other class's loss. One value, or one per plane.
    C_own : float
        The weight of the own class's loss. One value, or one per plane.
    epsilon : float
        Half the width of the tube.

    Examples
    --------
    >>> from twinview import Classifier, NPSVM
    >>> model = Classifier(NPSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    C_own: Weight = weight(1.0, per="plane")
    epsilon: Weight = weight(0.1, grid=())

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), (w,) = plane.views, plane.v, plane.w
        near = plane.own_weights @ cp.pos(cp.abs(view.A @ v) - self.epsilon)
        far = plane.weights @ cp.pos(1 + view.B @ v)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C_own * near + self.C * far))
