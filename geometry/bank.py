"""Many kernels on the same features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .kernels import Kernel, Matrix, default_gamma


@dataclass(frozen=True)
class KernelBank:
    """A value for `Classifier(kernel=...)` that turns each view into several kernels.

    The kernels are ordered by view, then column, then linear, RBF and polynomial.

    Parameters
    ----------
    gammas : sequence of float
        One RBF kernel for each, as a multiple of the default gamma of its features.
    degrees : sequence of int
        One polynomial kernel for each.
    linear : bool
        Add the linear kernel.
    per_feature : bool
        Build these kernels on each column instead of on the whole view.
    normalize : bool
        Scale each kernel to a mean diagonal of 1 on the training rows (trace n).

    Examples
    --------
    >>> from twinview import Classifier, KernelBank, LpMKL
    >>> model = Classifier(LpMKL(), kernel=KernelBank(gammas=[0.5, 2], linear=True))
    >>> model.fit([[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]).kernel_weights_.shape
    (3,)
    """

    gammas: Sequence[float] = ()
    degrees: Sequence[int] = ()
    linear: bool = False
    per_feature: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "gammas", tuple(np.atleast_1d(self.gammas).tolist()))
        object.__setattr__(self, "degrees", tuple(np.atleast_1d(self.degrees).tolist()))
        if not (self.gammas or self.degrees or self.linear):
            raise ValueError("A KernelBank needs gammas, degrees or linear=True.")
        if not all(0 < gamma < np.inf for gamma in self.gammas):
            raise ValueError(f"gammas must be positive, got {self.gammas}.")
        if not all(degree >= 1 and degree == int(degree) for degree in self.degrees):
            raise ValueError(f"degrees must be positive whole numbers, got {self.degrees}.")

    def expand(self, views: list[Matrix]) -> list[Kernel]:
        kernels: list[Kernel] = []
        for source, X in enumerate(views):
            for column in range(X.shape[1]) if self.per_feature else [None]:
                base = Kernel("linear", source, column)
                unit = default_gamma(base.select(views))
                kernels += [base] if self.linear else []
                kernels += [replace(base, function="rbf", gamma=g * unit) for g in self.gammas]
                kernels += [
                    replace(base, function="poly", gamma=unit, degree=int(d)) for d in self.degrees
                ]
        return [_normalized(k, k.select(views)) for k in kernels] if self.normalize else kernels


def _normalized(kernel: Kernel, X: Matrix) -> Kernel:
    trace = kernel.diagonal(X, X).sum()
    return replace(kernel, scale=float(X.shape[0] / trace)) if trace > 0 else kernel
