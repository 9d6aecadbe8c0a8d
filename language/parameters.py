"""Hyper-parameters: how they are declared, checked and given to one subproblem."""

import dataclasses
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

# A number, or one a view or plane. Inside `primal` it may also be a named cvxpy parameter.
Weight = Any

# Section 4 of Xie and Sun: 2^-7 to 2^7 in half steps.
PAPER_GRID = tuple(float(2.0**power) for power in np.arange(-7, 7.5, 0.5))
# A parameter name means the same in every model, a user's own included.
COMMON_WEIGHTS = ("C", "ridge", "manifold", "consensus")
LOWEST = {"epsilon": 0, "p": 1}


def weight(default: float, grid: Iterable[float] = PAPER_GRID) -> Any:
    """Declare a non-negative hyper-parameter that `Search` tunes over `grid`."""
    return dataclasses.field(default=default, metadata={"grid": tuple(grid)})


def grids(formulation: Any) -> dict[str, tuple[float, ...]]:
    """The values to try for each weight of a formulation."""
    return {
        field.name: field.metadata.get("grid", PAPER_GRID)
        for field in dataclasses.fields(formulation)
        if "grid" in field.metadata or field.name in COMMON_WEIGHTS
    }


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check(formulation: Any) -> None:
    """Raise an error that names the first hyper-parameter outside its range."""
    lowest = dict.fromkeys(grids(formulation), 0) | LOWEST
    for field in dataclasses.fields(formulation):
        name, value = field.name, getattr(formulation, field.name)
        where = f"{name} of {type(formulation).__name__}"
        if isinstance(field.default, bool) and not isinstance(value, bool | np.bool_):
            raise ValueError(f"{where} must be True or False, got {value!r}.")
        if name not in lowest:
            continue
        for number in value if is_sequence(value) else [value]:
            if not is_number(number) or not number >= lowest[name]:
                raise ValueError(
                    f"{where} must be a number of at least {lowest[name]}, got {value!r}."
                )
            if name == "C" and number == 0:
                raise ValueError(f"{where} must be positive: at 0 the labels play no part.")
            if number == np.inf and name not in formulation.may_be_infinite:
                raise ValueError(f"{where} must be finite, got {value!r}.")


def spread(value: Any, count: int, name: str, unit: str) -> tuple[Any, ...]:
    """One value for each of `count` views or planes, from one value or that many."""
    if not is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name} takes one value, or one a {unit} ({count}); got {len(value)}.")
    return tuple(value)
