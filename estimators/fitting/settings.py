"""Check a classifier's parameters, and resolve those of its kernels."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ...geometry.bank import KernelBank
from ...geometry.kernels import KERNEL_NAMES, Kernel, Matrix, default_gamma
from ...language.base import Formulation
from ...language.parameters import is_number, is_sequence, one_each
from ...naming import unknown
from ...solvers.routes.base import SOLVERS

if TYPE_CHECKING:
    from ..classifier import Classifier

CHOICES = {
    "distance": ("raw", "perpendicular"),
    "multiclass": ("ovo", "ovr"),
    "solver": SOLVERS,
    "kernel_map": ("rkhs", "empirical"),
    "neighbor_search": ("exact", "approximate"),
}


def check_settings(model: "Classifier") -> None:
    if type(model.formulation).__name__ == "SavedFormulation":
        raise ValueError(
            f"A loaded model holds no source of {model.formulation.name}, so it can only predict. "
            "To fit it again, pass that class to set_params(formulation=...)."
        )
    if not isinstance(model.formulation, Formulation):
        raise ValueError(
            "formulation must be an instance such as MvLapTSVM(), with its brackets; got "
            f"{model.formulation!r}."
        )
    for name, options in CHOICES.items():
        if not isinstance(value := getattr(model, name), str) or value not in options:
            raise unknown(name, value, options)
    if not (is_number(model.tol) and 0 < model.tol < 1):
        raise ValueError(f"tol must be a number between 0 and 1, got {model.tol!r}.")
    if model.n_components is not None:
        whole(model.n_components, "n_components")
    if isinstance(model.class_weight, str) and model.class_weight != "balanced":
        raise unknown("class_weight", model.class_weight, ["balanced"])
    if not isinstance(model.class_weight, str | dict | None):
        raise ValueError(f"class_weight is 'balanced' or a dict, got {model.class_weight!r}.")
    whole(model.graph_power, "graph_power")
    for name in ("calibrate", "normalize_graph"):
        if not isinstance(value := getattr(model, name), bool | np.bool_):
            raise ValueError(f"{name} must be True or False, got {value!r}.")
    if model.multiclass == "ovr" and model.formulation.defines("voting_rule"):
        name = type(model.formulation).__name__
        raise ValueError(
            f"{name} has a vote between pairs of classes, so it needs multiclass='ovo'."
        )
    if model.early_stopping and model.solver != "pcg":
        raise ValueError("early_stopping=True needs solver='pcg'.")


def whole(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def positive(value: Any, name: str) -> float:
    if not (is_number(value) and 0 < value < np.inf):
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    return float(value)


def per_view(model: "Classifier", name: str, n_views: int) -> tuple[Any, ...]:
    return one_each(getattr(model, name), n_views, name, "view")


def resolve_kernels(model: "Classifier", views: list[Matrix]) -> list[Kernel]:
    """The kernel of each of the formulation's views, with default widths from these rows."""
    if isinstance(model.kernel, KernelBank):
        if model.gamma is not None:
            raise ValueError("gamma has no effect on a KernelBank; give the bank gammas instead.")
        kernels = model.kernel.expand(views)
    else:
        if len(views) == 1 and is_sequence(model.kernel) and len(model.kernel) > 1:
            raise ValueError("For several kernels on one view, pass kernel=KernelBank(...).")
        columns = (
            per_view(model, name, len(views)) for name in ("kernel", "gamma", "degree", "coef0")
        )
        kernels = [_kernel(k, views[k], *each) for k, each in enumerate(zip(*columns))]
    scales = per_view(model, "kernel_scale", len(kernels))
    if not all(is_number(scale) and 0 <= scale < np.inf for scale in scales):
        raise ValueError(
            f"kernel_scale must be finite and not negative, got {model.kernel_scale!r}."
        )
    return [replace(kernel, scale=kernel.scale * float(s)) for kernel, s in zip(kernels, scales)]


def _kernel(source: int, X: Matrix, function: Any, gamma: Any, degree: Any, coef0: Any) -> Kernel:
    if not callable(function) and function not in KERNEL_NAMES:
        raise unknown("kernel", function, KERNEL_NAMES)
    if not is_number(coef0) or not np.isfinite(coef0):
        raise ValueError(f"coef0 must be a number, got {coef0!r}.")
    if isinstance(gamma, str) and gamma in ("scale", "auto"):  # as in scikit-learn's SVC
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        gamma = 1 / (X.shape[1] if gamma == "auto" else X.shape[1] * variance or 1.0)
    if gamma is None:
        gamma = default_gamma(X) if function in ("rbf", "poly") else 1.0
    gamma, degree = positive(gamma, "gamma (or None, 'scale' or 'auto')"), whole(degree, "degree")
    return Kernel(function, source, None, gamma, degree, float(coef0))
