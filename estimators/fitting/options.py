"""The parameters that every task has, their checks, and the kernels that they stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ...errors import require_choice
from ...geometry.kernels import (
    ACTIVATIONS,
    KERNEL_NAMES,
    Kernel,
    KernelBank,
    Matrix,
    RandomLayer,
    default_gamma,
)
from ...language.formulation import is_number, one_each
from ...solvers.problem import SOLVERS

SCALES = ("standard", "minmax")
CHOICES = {
    "solver": SOLVERS,
    "kernel_map": ("rkhs", "empirical"),
    "neighbor_search": ("exact", "approximate"),
}


T = TypeVar("T")
Seed = int | np.random.RandomState | None
PerView: TypeAlias = T | Sequence[T]  # one value for all views, or one for each


@dataclass(eq=False, repr=False, kw_only=True)
class Options:
    """The parameters that every estimator has, as the user gave them. See `Classifier`."""

    scale: str | None = None
    kernel: PerView[str | Callable | RandomLayer] | KernelBank = "linear"
    gamma: PerView[float | str | None] = None
    degree: PerView[int] = 3
    coef0: PerView[float] = 1.0
    kernel_scale: PerView[float] | np.ndarray = 1.0
    sigma: PerView[float | None] = None
    n_neighbors: PerView[int | None] = 7
    views: Sequence[Any] | None = None
    solver: str = "auto"
    early_stopping: bool = False
    n_components: int | None = None
    tol: float = 1e-6
    max_rounds: int = 1000
    n_jobs: int | None = None
    random_state: Seed = 0
    kernel_map: str = "rkhs"
    graph: PerView[Matrix | Callable | None] = None
    normalize_graph: bool = False
    graph_power: int = 1
    neighbor_search: str = "exact"
    progress: bool | None = None


def check_options(options: Options) -> None:
    """Raise an error that names the first option that is wrong whatever the data."""
    for name, choices in CHOICES.items():
        require_choice(name, getattr(options, name), choices)
    if options.scale is not None:
        require_choice("scale", options.scale, SCALES)
    if not (is_number(options.tol) and 0 < options.tol < 1):
        raise ValueError(f"tol must be a number between 0 and 1, got {options.tol!r}.")
    if options.n_components is not None:
        whole(options.n_components, "n_components")
    if any(isinstance(each, str) for each in graph_matrices(options.graph)):
        raise ValueError(
            "graph is an adjacency matrix, or a function from a view's rows to one; got "
            f"{options.graph!r}. For the nearest-neighbour graph, leave it out and set "
            "n_neighbors."
        )
    whole(options.graph_power, "graph_power")
    whole(options.max_rounds, "max_rounds")
    require_flag("normalize_graph", options.normalize_graph)
    if options.early_stopping and options.solver != "pcg":
        raise ValueError("early_stopping=True needs solver='pcg'.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def whole(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def positive(value: Any, name: str) -> float:
    if not (is_number(value) and 0 < value < np.inf):
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    return float(value)


def per_view(options: Options, name: str, n_views: int) -> tuple[Any, ...]:
    return one_each(getattr(options, name), n_views, name, "view")


def is_per_view(graph: object) -> bool:
    return isinstance(graph, list | tuple) and all(np.ndim(entry) != 1 for entry in graph)


def graph_matrices(graph: Any) -> list[Any]:
    """The adjacency matrices in a value of an estimator's `graph`."""
    entries = graph if is_per_view(graph) else [graph]
    return [entry for entry in entries if entry is not None and not callable(entry)]


def resolve_kernels(options: Options, views: list[Matrix]) -> list[Kernel]:
    """The kernel of each of the formulation's views, with default widths from these rows."""
    if isinstance(options.kernel, KernelBank):
        if options.gamma is not None:
            raise ValueError("gamma has no effect on a KernelBank; give the bank gammas instead.")
        kernels = options.kernel.expand(views)
    else:
        if len(views) == 1 and np.array(options.kernel, object).size > 1:
            raise ValueError("For several kernels on one view, pass kernel=KernelBank(...).")
        columns = (
            per_view(options, name, len(views)) for name in ("kernel", "gamma", "degree", "coef0")
        )
        kernels = [_kernel(k, views[k], *each) for k, each in enumerate(zip(*columns))]
    scales = per_view(options, "kernel_scale", len(kernels))
    if not all(is_number(scale) and 0 <= scale < np.inf for scale in scales):
        raise ValueError(
            f"kernel_scale must be finite and not negative, got {options.kernel_scale!r}."
        )
    # A layer's scale multiplies its features, so its square multiplies their Gram matrix.
    return [
        replace(kernel, scale=kernel.scale * float(s**0.5 if kernel.is_layer else s))
        for kernel, s in zip(kernels, scales)
    ]


def _kernel(source: int, X: Matrix, function: Any, gamma: Any, degree: Any, coef0: Any) -> Kernel:
    if isinstance(function, RandomLayer):
        whole(function.n_hidden, "n_hidden")
        require_choice("activation", function.activation, ACTIVATIONS)
        positive(function.scale, "A RandomLayer's scale")
        require_flag("direct", function.direct)
        return Kernel(function.activation, source)
    if not callable(function):
        require_choice("kernel", function, KERNEL_NAMES)
    if not is_number(coef0) or not np.isfinite(coef0):
        raise ValueError(f"coef0 must be a number, got {coef0!r}.")
    if isinstance(gamma, str) and gamma in ("scale", "auto"):  # as in scikit-learn's SVC
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        gamma = 1 / (X.shape[1] if gamma == "auto" else X.shape[1] * variance or 1.0)
    if gamma is None:
        gamma = default_gamma(X) if function in ("rbf", "poly") else 1.0
    gamma, degree = positive(gamma, "gamma (or None, 'scale' or 'auto')"), whole(degree, "degree")
    return Kernel(function, source, None, gamma, degree, float(coef0))
