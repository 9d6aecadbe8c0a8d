"""Decision rules as data: a formulation's NumPy code is run once on placeholders, and recorded.

A recorded rule is a list of steps, each of which names a NumPy function. A saved model therefore
predicts without the formulation's source, and loading it runs no code from the file.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special


def _nanmean(values: Any, axis: int | None = None) -> np.ndarray:
    """`np.nanmean` without its warning: a row with no view at all is reported by `predict`."""
    return np.nansum(values, axis) / np.sum(~np.isnan(values), axis)


_NAMES = (
    "all amax amin any argmax argmin average choose clip column_stack dot isclose max mean median "
    "min nan_to_num nanmax nanmin nansum ones_like prod round select stack sum where zeros_like"
)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)},
    **{name: getattr(np, name) for name in _NAMES.split()},
    "expit": special.expit,
    "nanmean": _nanmean,
    "getitem": lambda array, key: array[key],
}
ADVICE = (
    "A rule is recorded once, so write it with operators and NumPy functions such as np.abs, "
    "np.where and np.stack, not with cvxpy, `if` or np.array on the outputs."
)


class Traced(NDArrayOperatorsMixin):
    """Stands for an array with one entry per row to predict."""

    def __init__(self, function: str, *args: Any, **keywords: Any) -> None:
        self.function, self.args, self.keywords = function, args, keywords

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        keywords.pop("out", None)  # `total += f` makes a new placeholder
        return _call(ufunc.__name__ if method == "__call__" else method, args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _call(function.__name__, args, keywords)

    def __getitem__(self, key: Any) -> "Traced":
        return Traced("getitem", self, key)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in ("sum", "mean", "min", "max", "any", "all", "clip"):
            raise AttributeError(f"An output has no {name!r} in a rule. {ADVICE}")
        return lambda *args, **keywords: _call(name, (self, *args), keywords)

    def _refuse(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(ADVICE)

    __array__ = __bool__ = __float__ = __iter__ = __len__ = _refuse


def _call(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Traced:
    if name not in FUNCTIONS:
        raise TypeError(f"A rule cannot use {name}. It takes NumPy's ufuncs, and: {_NAMES}.")
    return Traced(name, *args, **keywords)


class Result(NamedTuple):
    """The result of an earlier step."""

    step: int


class Step(NamedTuple):
    """`function` is in FUNCTIONS, or is "input" with the key of an array that the caller gives."""

    function: str
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    steps: tuple[Step, ...]
    results: tuple[Any, ...]

    @property
    def inputs(self) -> list[tuple[Any, ...]]:
        return [step.args for step in self.steps if step.function == "input"]

    def __call__(self, inputs: Callable[..., np.ndarray], n_rows: int) -> list[np.ndarray]:
        values: list[Any] = []

        def resolved(item: Any) -> Any:
            if isinstance(item, Result):
                return values[item.step]
            return type(item)(map(resolved, item)) if isinstance(item, list | tuple) else item

        with np.errstate(all="ignore"):
            for name, args, keywords in self.steps:
                function = inputs if name == "input" else FUNCTIONS[name]
                values.append(
                    function(*resolved(args), **{k: resolved(v) for k, v in keywords.items()})
                )
        found = [np.asarray(resolved(result), dtype=float) for result in self.results]
        for result, each in zip(self.results, found):
            if isinstance(result, Result) and each.shape != (n_rows,):
                raise ValueError(
                    f"A rule must give one value per row, but gave the shape {each.shape} for "
                    f"{n_rows} rows. Does a sum or a mean lack axis=0?"
                )
        return [np.broadcast_to(each, n_rows) for each in found]


def record(results: Sequence[Any]) -> Rule:
    steps: list[Step] = []
    seen: dict[int, Result] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(visit, item))
        if isinstance(item, Traced):
            if id(item) not in seen:
                keywords = {name: visit(each) for name, each in item.keywords.items()}
                steps.append(Step(item.function, visit(item.args), keywords))
                seen[id(item)] = Result(len(steps) - 1)
            return seen[id(item)]
        if not isinstance(item, int | float | str | slice | np.generic | np.ndarray | None):
            raise TypeError(f"A rule cannot hold a {type(item).__name__}. {ADVICE}")
        return item

    found = visit(tuple(results))
    return Rule(tuple(steps), found)


@dataclass(frozen=True)
class FittedPlane:
    """What a rule receives for each plane. `f`, `distance` and row data stand for the new rows."""

    f: list[Traced]  # the output of each view, which is NaN for a row that lacks the view
    norm: np.ndarray  # |w| of each view
    b: np.ndarray
    f_A: list[np.ndarray]  # the outputs of each view on the training rows of the plane's class
    f_B: list[np.ndarray]  # and on those of the other classes in its problem
    perpendicular: bool
    masked: bool  # whether the primal allows for missing views
    values: Mapping[str, Any]

    @property
    def distance(self) -> list[Traced]:
        """|f| of each view, divided by |w| if the classifier has distance="perpendicular"."""
        if not self.perpendicular:
            return [abs(f) for f in self.f]
        return [abs(f) / max(norm, 1e-150) for f, norm in zip(self.f, self.norm)]

    def mean(self, per_view: Sequence[Any]) -> Any:
        """The mean over the views; in a model that takes missing views, over those present."""
        if len(per_view) == 1:
            return per_view[0]
        return (np.nanmean if self.masked else np.mean)(np.stack(per_view), axis=0)

    def row_data(self, name: str) -> Traced:
        """What `predict` is given as `row_data={name: values}`."""
        return Traced("input", "row data", name)

    def __getitem__(self, name: str) -> Any:
        """A state or a named variable of the primal; for a `view.variable`, its outputs."""
        if name not in self.values:
            known = ", ".join(self.values) or "none"
            raise KeyError(f"The primal has no variable or state {name!r}. It has: {known}.")
        return self.values[name]
