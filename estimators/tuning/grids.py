"""The candidates of a search."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from ...geometry.bank import KernelBank
from ...language.parameters import fields, grids
from ...language.usage import Scope
from ..base import Estimator
from ..fitting.design import view_distances
from ..fitting.options import Options
from ..fitting.plan import Plan
from ..fitting.training import RowData
from .units import weight_factors

Params = dict[str, Any]
# Each name has a list of values or a SciPy distribution.
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
GridName = Literal["paper"]
Seed = int | np.random.RandomState | None

# Every method of a comparison gets these multiples of the default width, the baselines too.
GAMMA_FACTORS = (1 / 32, 1 / 16, 1 / 8, 0.25, 0.5, 1.0, 2.0, 4.0)
SIGMA_FACTORS = (0.5, 1.0, 2.0)


class Ranges(NamedTuple):
    """The paper's grid for one model, and the model's own values as a candidate of it.

    `factors` takes each weight from standardised targets to the real ones.
    """

    grid: dict[str, list[Any]]
    first: Params
    factors: dict[str, float]
    plan: Plan


def default_grid(
    model: Estimator, X: Any, y: ArrayLike | None, row_data: RowData | None = None
) -> dict[str, list[Any]]:
    """The grid of `Search(model, "paper")`, which is the default for a model without a graph."""
    return paper_ranges(model, X, y, row_data).grid


def paper_ranges(
    model: Estimator,
    X: Any,
    y: ArrayLike | None,
    row_data: RowData | None = None,
    fixed: Collection[str] = (),
) -> Ranges:
    """The paper's range for each weight, and a few multiples of each width that was left open.

    A weight that is 0 or infinite in `model` switches a term off or makes it hard, and stays so.
    So does one in `fixed`. In a regression the ranges are for standardised targets, and are moved
    to the spread of y, as is a weight that was left at its default.
    """
    plan = model._plan(X, model._task().tuning_labels(y), row_data)
    kernels = plan.design.kernels
    own = {name: getattr(model.formulation, name) for name in grids(model.formulation)}
    ranges = {name: each for name, each in grids(model.formulation).items() if is_on(own[name])}
    typical = {name: sorted(each)[len(each) // 2] for name, each in ranges.items()}
    factors = weight_factors(plan, typical)
    defaults: Params = {field.name: field.default for field in fields(model.formulation)}
    grid: dict[str, list[Any]] = {}
    first: Params = {}
    for name, values in ranges.items():
        key, factor = f"formulation__{name}", factors[name]
        grid[key] = [times(value, factor) for value in values]
        first[key] = times(own[name], factor if np.array_equal(own[name], defaults[name]) else 1)
    open_gamma = model.gamma is None and not isinstance(model.kernel, KernelBank)
    if open_gamma and any(kernel.function in ("rbf", "poly") for kernel in kernels):
        grid["gamma"] = _multiples([kernel.gamma for kernel in kernels], GAMMA_FACTORS)
        first["gamma"] = grid["gamma"][GAMMA_FACTORS.index(1)]
    if model.sigma is None and model.graph is None and plan.scope == Scope.GRAPH:
        grid["sigma"] = _multiples(default_sigmas(plan, plan.options), SIGMA_FACTORS)
        first["sigma"] = grid["sigma"][SIGMA_FACTORS.index(1)]
    for key in [key for key in grid if key.removeprefix("formulation__") in fixed]:
        del grid[key], first[key]
    return Ranges(grid, first, factors, plan)


def default_sigmas(plan: Plan, options: Options) -> list[float]:
    """The width of each view's graph when `sigma` is left open."""
    return [
        view_distances(options, plan.data, plan.design.kernels, view, plan.cache).default_sigma()
        for view in range(len(plan.data.views))
    ]


def is_on(weight: ArrayLike) -> bool:
    values = np.asarray(weight)
    return bool(np.any((values > 0) & (values < np.inf)))


def times(weight: Any, factor: float) -> Any:
    if factor == 1:
        return weight
    return tuple(factor * each for each in weight) if np.ndim(weight) else factor * weight


def _multiples(widths: list[float], factors: tuple[float, ...]) -> list[float | tuple[float, ...]]:
    return [per_view_value([factor * width for width in widths]) for factor in factors]


def per_view_value(values: list[float]) -> float | tuple[float, ...]:
    return tuple(values) if len(values) > 1 else values[0]


def with_params(model: BaseEstimator, params: Params) -> BaseEstimator:
    """An unfitted copy. The values are copied too, since a grid may hold estimators."""
    return clone(model).set_params(**clone(params, safe=False))


def candidates(
    grid: Grid, n_iter: int | None, random_state: Seed, first: Params | None = None
) -> list[Params]:
    """The whole grid if it has at most `n_iter` points, and otherwise a sample of it.

    `first` comes before them, and counts towards `n_iter`.
    """
    parts = [grid] if isinstance(grid, Mapping) else grid
    finite = not any(hasattr(values, "rvs") for part in parts for values in part.values())
    if n_iter is None or (finite and len(ParameterGrid(grid)) <= n_iter):
        found = list(ParameterGrid(grid))
    else:
        found = list(ParameterSampler(grid, n_iter, random_state=random_state))
    if first is None:
        return found
    others = [
        each for each in found if not all(np.array_equal(each.get(k), v) for k, v in first.items())
    ]
    return [first, *others][:n_iter]
