"""The one objective that the special-purpose solver knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelForm:
    """The weights of LpMKL's objective, of which LapSVM's is the case of one kernel.

    A formulation that returns one from `kernel_form()` can be trained by `solver="pcg"`.
    """

    C: float
    manifold: float
    squared: bool
    bias: bool
    p: float = float("inf")
