"""Many kernels on the same features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .kernels import Kernel, Matrix, default_gamma


@dataclass(frozen=True)
class KernelBank:
    """A value for an estimator's `kernel` that turns each view into several kernels.

    The kernels are ordered by view, then column (the whole view first), then linear, RBF and
    polynomial.

    Parameters
    ----------
    gammas : sequence of float
        One RBF kernel for each, as a multiple of the default gamma of its features.
    degrees : sequence of int
        One polynomial kernel for each.
    linear : bool
        Add the linear kernel.
    per_feature : bool or "both"
        Build these kernels on each column instead of on the whole view, or on both.
    normalize : bool or "trace"
        Scale each kernel to a mean diagonal of 1 on the training rows, or to a trace of 1.
    relative : bool
        If False, `gammas` are used as they are, and the polynomial kernel is (x'z + 1)^degree.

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
    per_feature: bool | Literal["both"] = False
    normalize: bool | Literal["trace"] = False
    relative: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gammas", tuple(np.atleast_1d(self.gammas).tolist()))
        object.__setattr__(self, "degrees", tuple(np.atleast_1d(self.degrees).tolist()))
        if not (self.gammas or self.degrees or self.linear):
            raise ValueError("A KernelBank needs gammas, degrees or linear=True.")
        if not all(0 < gamma < np.inf for gamma in self.gammas):
            raise ValueError(f"gammas must be positive, got {self.gammas}.")
        if not all(degree >= 1 and degree == int(degree) for degree in self.degrees):
            raise ValueError(f"degrees must be positive whole numbers, got {self.degrees}.")
        for name, word in (("per_feature", "both"), ("normalize", "trace")):
            value = getattr(self, name)
            if value not in (False, True, word):
                raise ValueError(f"{name} must be True, False or {word!r}, got {value!r}.")

    def expand(self, views: list[Matrix]) -> list[Kernel]:
        kernels: list[Kernel] = []
        for source, X in enumerate(views):
            for column in self._columns(X.shape[1]):
                base = Kernel("linear", source, column)
                unit = default_gamma(base.select(views)) if self.relative else 1.0
                if self.linear:
                    kernels.append(base)
                kernels += [replace(base, function="rbf", gamma=g * unit) for g in self.gammas]
                kernels += [
                    replace(base, function="poly", gamma=unit, degree=int(d)) for d in self.degrees
                ]
        return [self._normalized(k, k.select(views)) if self.normalize else k for k in kernels]

    def _columns(self, count: int) -> list[int | None]:
        """None stands for the whole view."""
        if not self.per_feature:
            return [None]
        return [None, *range(count)] if self.per_feature == "both" else [*range(count)]

    def _normalized(self, kernel: Kernel, X: Matrix) -> Kernel:
        trace = kernel.diagonal(X, X).sum()
        target = 1 if self.normalize == "trace" else X.shape[0]
        return replace(kernel, scale=float(target / trace)) if trace > 0 else kernel
