"""The candidates of a search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from ...geometry.bank import KernelBank
from ...language.parameters import grids
from ..fitting.training import Workshop, training_set

GAMMA_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
SIGMA_FACTORS = (0.5, 1.0, 2.0)


def default_grid(model: Any, X: Any, y: Any) -> dict[str, list[Any]]:
    """The paper's range for each weight, and a few multiples of each width that was left open.

    A weight that is 0 or infinite in `model` switches a term off or makes it hard, and stays so.
    """
    workshop = Workshop(training_set(model, X, y))
    design = workshop.design(model)
    grid: dict[str, list[Any]] = {}
    for name, values in grids(model.formulation).items():
        current = np.asarray(getattr(model.formulation, name))
        if np.any((current > 0) & (current < np.inf)):
            grid[f"formulation__{name}"] = list(values)
    open_gamma = model.gamma is None and not isinstance(model.kernel, KernelBank)
    if open_gamma and any(kernel.function in ("rbf", "poly") for kernel in design.kernels):
        grid["gamma"] = _multiples([kernel.gamma for kernel in design.kernels], GAMMA_FACTORS)
    if model.sigma is None and design.traits.graph:
        sources = range(len(design.views))
        sigmas = [workshop.distances(model, design, k).default_sigma() for k in sources]
        grid["sigma"] = _multiples(sigmas, SIGMA_FACTORS)
    return grid


def _multiples(widths: list[float], factors: tuple[float, ...]) -> list[Any]:
    scaled = [tuple(factor * width for width in widths) for factor in factors]
    return [each if len(each) > 1 else each[0] for each in scaled]


def candidates(grid: Any, n_iter: int | None, random_state: Any) -> list[dict[str, Any]]:
    """The whole grid if it has at most `n_iter` points, and otherwise a sample of it."""
    parts = [grid] if isinstance(grid, Mapping) else grid
    finite = not any(hasattr(values, "rvs") for part in parts for values in part.values())
    if n_iter is None or (finite and len(ParameterGrid(grid)) <= n_iter):
        return list(ParameterGrid(grid))
    return list(ParameterSampler(grid, n_iter, random_state=random_state))
