"""The generalised-eigenvalue proximal support vector machine."""

from typing import ClassVar

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from ..geometry.whitening import whitening
from ..language.base import TwinFormulation
from ..language.dual import Dual
from ..language.parameters import Weight
from ..language.subproblems import TwinPlane


class GEPSVM(TwinFormulation):
    """Mangasarian and Wild's model. It is not convex, but its semidefinite dual is exact."""

    ridge: Weight = 1 / 64
    perpendicular: ClassVar[bool] = True

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,) = plane.views, plane.v
        near = cp.sum_squares(view.A @ v) + self.ridge * cp.sum_squares(v)
        far = plane.weights @ cp.square(view.B @ v)
        return cp.Problem(cp.Minimize(near / far))

    def dual(self, plane: TwinPlane) -> Dual:
        (view,), (v,) = plane.views, plane.v
        near = view.A.T @ view.A + self.ridge * view.I
        weights = cp.Constant(sparse.diags_array(plane.weights.value), name="diag(e)")
        far = view.B.T @ weights @ view.B
        # Whitening by near + far leaves both finite when either is singular.
        W = whitening(np.zeros(view.size), full=[(near + far).value]).whiten(np.eye(view.size))
        t, white = cp.Variable(name="t"), cp.Constant(W, name="W")
        problem = cp.Problem(cp.Maximize(t), [white.T @ (near - t * far) @ white >> 0])
        (least,), vector = linalg.eigh(W.T @ near.value @ W, subset_by_index=[0, 0])
        direction = W @ vector[:, 0]
        return Dual(
            problem,
            recovery={v: lambda: direction / np.linalg.norm(direction)},
            closed_form={t: max(least, 0) / (1 - least)},
        )
