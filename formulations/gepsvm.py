"""The generalised-eigenvalue proximal support vector machine."""

from typing import ClassVar

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from twinview import Dual, TwinFormulation, TwinPlane, Weight, inverse_root, warn


class GEPSVM(TwinFormulation):
    """Mangasarian and Wild's model. It is not convex, but its semidefinite dual is exact.

    Each plane minimises::

        (|f_A|^2 + ridge |v|^2) / |f_B|^2

    Parameters
    ----------
    ridge : float
        The weight of the squared norm. One value, or one per plane.

    Examples
    --------
    >>> from twinview import Classifier, GEPSVM
    >>> model = Classifier(GEPSVM(), kernel="rbf")
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).certificate_.ok
    True
    """

    ridge: Weight = 1 / 64
    perpendicular: ClassVar[bool] = True

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        far = plane.weights @ cp.square(view.B @ v)
        return cp.Problem(cp.Minimize(near / far))

    def dual(self, plane: TwinPlane) -> Dual:
        (view,), (v,) = plane.views, plane.v
        weights = cp.Constant(sparse.diags_array(plane.weights.value), name="diag(e)")
        # Whitening by near + far leaves both finite when either is singular. It is done on the
        # rows, since A'A would round away a small column beside a large one.
        rows = [view.A.value, np.sqrt(plane.weights.value)[:, None] * view.B.value]
        white = inverse_root(rows, float(self.ridge))
        t, W = cp.Variable(name="t"), cp.Constant(white, name="W")
        own, other = view.A @ W, view.B @ W
        near = own.T @ own + self.ridge * (W.T @ W)
        far = other.T @ (weights @ other)
        values, vectors = linalg.eigh(near.value, subset_by_index=(0, min(W.shape[1] - 1, 1)))

        def direction() -> np.ndarray:
            if len(values) > 1 and values[1] < 1e-12:
                warn("Many planes of GEPSVM are optimal, and this is one of them. Add a ridge.")
            return white @ vectors[:, 0] / np.linalg.norm(white @ vectors[:, 0])

        problem = cp.Problem(cp.Maximize(t), [near - t * far >> 0])
        return Dual(problem, {v: direction}, closed_form={t: max(values[0], 0) / (1 - values[0])})
