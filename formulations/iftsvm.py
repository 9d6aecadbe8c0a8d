"""The intuitionistic fuzzy twin support vector machine."""

import cvxpy as cp
import numpy as np

from twinview import TwinFormulation, TwinPlane, Weight, weight


class IFTSVM(TwinFormulation):
    """The intuitionistic fuzzy twin SVM, whose scores s discount rows that look like noise.

    Each plane minimises::

        |f_A|^2 / 2 + ridge |w|^2 / 2 + C s'(1 + f_B)+

    Parameters
    ----------
    C : float
        The weight of the loss. One value, or one per plane.
    ridge : float
        The weight of the squared norm. One value, or one per plane.
    radius : float
        The reach of a row's neighbourhood, in feature space.

    Examples
    --------
    >>> from twinview import Classifier, IFTSVM
    >>> model = Classifier(IFTSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    C: Weight = 1.0
    ridge: Weight = 1 / 64
    radius: Weight = weight(0.5, grid=())

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), (w,) = plane.views, plane.v, plane.w
        s = cp.Constant(scores(plane, float(self.radius)), name="s")
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(w)
        far = cp.multiply(plane.weights, s) @ cp.pos(1 + view.B @ v)
        return cp.Problem(cp.Minimize(near / 2 + self.C * far))


def scores(plane: TwinPlane, radius: float) -> np.ndarray:
    """For each row of B, from its membership mu and its non-membership nu, in feature space."""
    (view,) = plane.views
    to_mean = view.distances_to_mean(view.B)
    mu = 1 - to_mean / (to_mean.max() + 1e-4)
    near_A = view.count_near(view.B, view.A, radius)
    near_B = view.count_near(view.B, view.B, radius)
    nu = (1 - mu) * near_A / (near_A + np.maximum(near_B, 1))
    return np.select([nu == 0, mu <= nu], [mu, 0], (1 - nu) / (2 - mu - nu))
