"""Hyper-parameters: how they are declared, checked and given to one subproblem."""

import dataclasses
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

# A number, or one per view or plane. When a dual is printed it may be a named cvxpy parameter.
Weight = Any

# Section 4 of Xie and Sun: 2^-7 to 2^7 in half steps.
PAPER_GRID = tuple(float(2.0**power) for power in np.arange(-7, 7.5, 0.5))
# These are weights in every model, a user's own included, without a call to `weight`.
COMMON_WEIGHTS = ("C", "ridge", "manifold", "consensus")


def weight(default: Any, grid: Iterable[float] = PAPER_GRID, per: str | None = None) -> Any:
    """Declare a non-negative hyper-parameter of a formulation.

    Parameters
    ----------
    default : float
    grid : iterable of float
        The values that `Search` tries; 2^-7 to 2^7 by default. With `()` it is not tuned.
    per : {"plane", "view"}, optional
        The user may then give one value per plane or per view. In `primal`, a value per plane
        arrives as that plane's number (as a tuple in a joint model), and a value per view as a
        tuple, also when one number was given.

    Examples
    --------
    >>> from twinview import TSVM, weight
    >>> class Mine(TSVM):
    ...     nu: float = weight(0.5, grid=[0.1, 0.5], per="plane")
    >>> Mine(nu=(0.2, 0.4)).nu
    (0.2, 0.4)
    """
    if per not in (None, "plane", "view"):
        raise ValueError(f"per is 'plane' or 'view', got {per!r}.")
    metadata = {"grid": tuple(grid), "per": per, "weight": True}
    default = tuple(default) if is_sequence(default) else default
    return dataclasses.field(default=default, metadata=metadata)


def fields(formulation: object) -> Iterable[dataclasses.Field]:
    return dataclasses.fields(formulation)  # type: ignore[arg-type]


def grids(formulation: object) -> dict[str, tuple[float, ...]]:
    """The values to try for each weight of a formulation."""
    found = {
        field.name: field.metadata.get("grid", PAPER_GRID if field.name in COMMON_WEIGHTS else ())
        for field in fields(formulation)
    }
    return {name: grid for name, grid in found.items() if grid}


def is_weight(field: dataclasses.Field) -> bool:
    return field.name in COMMON_WEIGHTS or "weight" in field.metadata


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_values(formulation: object, may_be_infinite: tuple[str, ...]) -> None:
    """Raise an error that names the first hyper-parameter outside its range."""
    for field in fields(formulation):
        name, value = field.name, getattr(formulation, field.name)
        where = f"{name} of {type(formulation).__name__}"
        if isinstance(field.default, bool) and not isinstance(value, bool | np.bool_):
            raise ValueError(f"{where} must be True or False, got {value!r}.")
        if not is_weight(field):
            continue
        for number in value if is_sequence(value) else [value]:
            if not is_number(number) or not number >= 0:
                raise ValueError(f"{where} must be a number of at least 0, got {value!r}.")
            if name == "C" and number == 0:
                raise ValueError(f"{where} must be positive: at 0 the labels play no part.")
            if number == np.inf and name not in may_be_infinite:
                raise ValueError(f"{where} must be finite, got {value!r}.")


def require_share(formulation: object, name: str) -> None:
    """Raise an error unless this hyper-parameter is above 0 and at most 1.

    It is meant for a formulation's `check`.

    Examples
    --------
    >>> from twinview import NuSVR, require_share
    >>> require_share(NuSVR(nu=2), "nu")
    Traceback (most recent call last):
    ValueError: nu of NuSVR must be above 0 and at most 1, got 2.
    """
    value = getattr(formulation, name)
    if not (is_number(value) and 0 < value <= 1):
        raise ValueError(
            f"{name} of {type(formulation).__name__} must be above 0 and at most 1, got {value!r}."
        )


def one_each(value: Any, count: int, name: str, unit: str) -> tuple[Any, ...]:
    """One value for each of `count` views or planes, from one value or that many."""
    if not is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name} takes one value, or one per {unit} ({count}); got {len(value)}.")
    return tuple(value)
