"""Fitted planes: all that is needed to predict, and nothing of the formulation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ...geometry.kernels import Kernel, Matrix
from ...language.base import TwinFormulation
from ...solvers.certificate import Certificate

BATCH_ENTRIES = 2**22  # of a Gram matrix at a time: 32 MB


@dataclass(frozen=True)
class Plane:
    """f_k(x) = x @ coef[k] + intercept[k] in view k; with a kernel, k(x, basis) replaces x.

    `coef[k]` is the paper's w or lambda, and `norm[k]` is |w| in feature space. A twin plane lies
    near the class `positive`. `negative` is None where it stands for all other classes.
    """

    positive: Any
    negative: Any
    coef: tuple[np.ndarray, ...]
    intercept: np.ndarray
    norm: np.ndarray
    multipliers: Mapping[str, np.ndarray] = field(repr=False)
    certificate: Certificate
    history: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Predictor:
    kernels: list[Kernel]
    bases: list[Matrix | None]
    rule: str
    multiclass: str

    def values(self, views: list[Matrix], planes: list[Plane]) -> np.ndarray:
        """f for each row, plane and view."""
        n = views[0].shape[0]
        values = np.empty((n, len(planes), len(self.kernels)))
        for k, (kernel, basis) in enumerate(zip(self.kernels, self.bases)):
            X, coef = kernel.select(views), np.column_stack([plane.coef[k] for plane in planes])
            if basis is None:
                values[:, :, k] = X @ coef
                continue
            for batch in gen_batches(n, max(BATCH_ENTRIES // len(coef), 1)):
                values[batch, :, k] = kernel.gram(X[batch], basis) @ coef
        values += np.array([plane.intercept for plane in planes])
        return values


def decision_rule(formulation: Any, distance: str) -> str:
    if isinstance(formulation, TwinFormulation):
        return "perpendicular" if formulation.perpendicular else distance
    return "sum" if formulation.additive else "mean"
