"""Small seeded problems, on which a formulation is examined before it meets real data."""

import contextlib
import dataclasses
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from ..geometry.features import embed
from ..geometry.graphs import distances
from ..geometry.kernels import Kernel
from ..geometry.views import Geometry, make_view
from .base import Formulation
from .parameters import PAPER_GRID, grids, is_number, is_sequence
from .subproblems import Subproblem, Task

T = TypeVar("T")
# Rows that are positive, negative and unlabelled.
SMALL = (11, 13, 17)


def random_task(
    seed: int,
    n_views: int,
    kernel: str = "linear",
    separation: float = 0.5,
    rows: tuple[int, ...] = SMALL,
) -> Task:
    """Two classes that overlap, so that every term of an objective is at work."""
    rng = np.random.default_rng(seed)
    sign = np.repeat([1, -1, 0], rows)
    views = []
    for k in range(n_views):
        X = rng.normal(size=(len(sign), 3 + k % 2)) + separation * sign[:, None]
        features = embed(Kernel(kernel, gamma=0.4), X, np.arange(len(X)), None, compress=False)
        views.append(make_view(features, distances(X, 4).laplacian(1.0), rotate=False))
    weights = rng.uniform(0.5, 1.5, len(sign))
    return Task(Geometry(views), sign, weights, sign == 0)


def moderated(formulation: Formulation) -> dict[str, Any]:
    """The hyper-parameters, with each positive weight replaced by a distinct value near 1.

    These show the same terms as the user's values do, without their numerical extremes.
    """
    wide = [name for name, grid in grids(formulation).items() if grid == PAPER_GRID]

    def tame(name: str, value: Any, position: int = 0) -> Any:
        if is_sequence(value):
            return tuple(tame(name, each, k) for k, each in enumerate(value))
        if name in wide and 0 < value < np.inf:
            return 0.7 / 1.3 ** wide.index(name) * 1.9 ** (position % 2)
        return float(f"{value:.3g}") if is_number(value) and isinstance(value, float) else value

    names = [field.name for field in dataclasses.fields(formulation)]  # type: ignore[arg-type]
    return {name: tame(name, getattr(formulation, name)) for name in names}


def once_per_model(examine: Callable[[Any, int], T]) -> Callable[[Formulation, int], T]:
    """Run `examine` on the moderated formulation, once for all values of its weights."""

    @lru_cache(maxsize=256)
    def cached(cls: type, methods: tuple[Any, ...], items: tuple[Any, ...], n_views: int) -> T:
        return examine(cls(**dict(items)), n_views)

    @wraps(examine)
    def wrapper(formulation: Formulation, n_views: int) -> T:
        cls: Any = type(formulation)
        items = tuple(moderated(formulation).items())
        if any(value.__hash__ is None for _, value in items):
            return examine(cls(**dict(items)), n_views)
        return cached(cls, (cls.primal, getattr(cls, "dual", None)), items, n_views)

    return wrapper


def build_primal(bound: Formulation, subproblem: Subproblem) -> cp.Problem:
    problem = bound.primal(subproblem)
    name = type(bound).__name__
    if not isinstance(problem, cp.Problem) or not isinstance(problem.objective, cp.Minimize):
        raise ValueError(f"{name}.primal must return cp.Problem(cp.Minimize(...), constraints).")
    return problem


def symbolic(formulation: Formulation, subproblem: Subproblem, plane: int, *methods: str) -> Any:
    """Bound to a plane, with a symbol for each hyper-parameter that the `methods` allow one.

    One that they compare, or hand to NumPy, has to stay a number.
    """
    n_views = len(subproblem.task.geometry.views)
    names: list[str] = []
    for name in formulation.get_params(deep=False):
        with contextlib.suppress(Exception):
            for method in methods:
                getattr(formulation.bind(plane, n_views, [*names, name]), method)(subproblem)
            names.append(name)
    return formulation.bind(plane, n_views, names)
