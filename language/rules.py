"""Decision rules as data: a formulation's NumPy code is run once on placeholders, and recorded.

A recorded rule is a list of steps, each of which names a NumPy function. A saved model therefore
predicts without the formulation's source, and loading it runs no code from the file.
"""

import copy
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from ..geometry.spaces import Centred, Space


def _nanmean(values: Any, axis: int | None = None) -> np.ndarray:
    """`np.nanmean` without its warning: a row with no view at all is reported by `predict`."""
    return np.nansum(values, axis) / np.sum(~np.isnan(values), axis)


_NAMES = (
    "all amax amin any argmax argmin average choose clip column_stack dot einsum isclose max mean "
    "median min nan_to_num nanmax nanmin nansum ones_like prod round select stack sum transpose "
    "where zeros_like"
)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)},
    **{name: getattr(np, name) for name in _NAMES.split()},
    "expit": special.expit,
    "norm": np.linalg.norm,
    "nanmean": _nanmean,
    "getitem": operator.getitem,
}
ELEMENTWISE = {"where", "clip", "ones_like", "zeros_like"} | {
    name
    for name, each in FUNCTIONS.items()
    if isinstance(each, np.ufunc) and each.nout == 1 and not each.signature
}
REDUCTIONS = "all amax amin any max mean median min nanmax nanmean nanmin nansum norm prod sum"
ADVICE = (
    "A rule is recorded once, so write it with operators and NumPy functions such as np.abs, "
    "np.where and np.stack, not with cvxpy, `if` or np.array on the outputs."
)


class Traced(NDArrayOperatorsMixin):
    """Stands for an array that is computed from the rows to predict, as `function(*args)`.

    The arguments are copied, so a later change in place does not alter an earlier result.
    """

    def __init__(self, function: str, *args: Any, **keywords: Any) -> None:
        self.function, self.args = function, _snapshot(args)
        self.keywords = {name: _snapshot(value) for name, value in keywords.items()}
        self.identity = object()  # shared by copies, so that their step is recorded once
        self.shares_memory = False  # true of a slice, and of the array that it was taken from

    def copy(self) -> "Traced":
        duplicate = copy.copy(self)
        duplicate.shares_memory = False
        return duplicate

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if method != "__call__":
            raise _unknown(f"{ufunc.__name__}.{method}")
        if "out" in keywords and ufunc.nout == 1:
            (keywords["out"],) = keywords["out"]
        elif "where" in keywords:
            raise TypeError("Without out=, where= leaves entries undefined. Use np.where.")
        return _call(ufunc.__name__, args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> "Traced":
        name = function.__name__
        if function is not FUNCTIONS.get(name) and function is not np.nanmean:
            raise _unknown(f"{function.__module__}.{name}")
        given = dict(zip(_parameter_names(function), args)) | keywords
        positional_out = given.get("out") is not keywords.get("out")
        if positional_out or given.get("overwrite_input") or not given.get("copy", True):
            raise TypeError(f"In a rule, np.{name} may change an array only through out=.")
        return _call(name, args, keywords)

    def __getitem__(self, key: Any) -> "Traced":
        return _call("getitem", (self, key), {})

    @property
    def T(self) -> "Traced":
        return _call("transpose", (self,), {})

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in ("sum", "mean", "min", "max", "any", "all", "clip", "dot"):
            raise AttributeError(f"An output has no {name!r} in a rule. {ADVICE}")
        return lambda *args, **keywords: getattr(np, name)(self, *args, **keywords)

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise TypeError(ADVICE)

    __array__ = __bool__ = __float__ = __iter__ = __len__ = __setitem__ = _refuse


def _snapshot(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(_snapshot, item))
    return item.copy() if isinstance(item, Traced | np.ndarray) else item


@cache
def _parameter_names(function: Callable[..., Any]) -> list[str]:
    if function is np.einsum or function is np.where:  # these take no option by position
        return []
    # Before NumPy 2.4, a function written in C has no signature.
    return ["a", "b", "out"] if function is np.dot else list(inspect.signature(function).parameters)


def _unknown(name: str) -> TypeError:
    return TypeError(
        f"A rule cannot use {name}. It takes NumPy's ufuncs, np.linalg.norm, and: {_NAMES}."
    )


def _call(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Traced:
    """The result of a function. With `out=`, as in `f /= 2`, that placeholder becomes it."""
    if name not in FUNCTIONS:
        raise _unknown(name)
    result, target = Traced(name, *args, **keywords), keywords.get("out")
    if target is None:
        arrays = [each for each in args if isinstance(each, Traced)]
        if name in ("getitem", "transpose", "einsum") and len(arrays) == 1:
            result.shares_memory = arrays[0].shares_memory = True
        return result
    if not isinstance(target, Traced) or target.shares_memory:
        raise TypeError(
            "A rule cannot write into an array of numbers, into a slice, or into an array that "
            "has been sliced. Write `a = a + b` in place of `a += b` or out=a."
        )
    vars(target).update(vars(result))
    return target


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
    """Recorded steps. Calling it runs them on the arrays that `inputs` gives by their keys."""

    steps: tuple[Step, ...]
    results: tuple[Any, ...]

    @property
    def inputs(self) -> list[tuple[Any, ...]]:
        return [step.args for step in self.steps if step.function == "input"]

    @cached_property
    def is_rowwise(self) -> bool:
        """Whether its steps are known to treat each row by itself, however rows are arranged.

        Such steps are elementwise, or stack arrays on a new first axis, or reduce over that axis.
        """
        depths: list[int] = []  # the axes that each step's result has before those of the rows
        for name, args, keywords in self.steps:
            if name == "input" and not isinstance(args[-1], np.ndarray):
                args, change = (), 0
            elif name in ELEMENTWISE and set(keywords) <= {"out"}:
                change = 0
            elif name == "stack" and len(args) == 1 and keywords in ({}, {"axis": 0}):
                args, change = args[0], 1
            elif name in REDUCTIONS.split() and keywords == {"axis": 0}:
                change = -1
            else:
                return False
            earlier = [depths[each.step] for each in args if isinstance(each, Result)]
            depths.append(max(earlier, default=0) + change)
            if depths[-1] < 0 or len(earlier) + sum(map(_is_scalar, args)) < len(args):
                return False
        return all(isinstance(each, Result) or _is_scalar(each) for each in self.results)

    def __call__(
        self, inputs: Callable[..., np.ndarray], shape: tuple[int, ...]
    ) -> list[np.ndarray]:
        """Each result has this shape, whose last axis is for the rows."""
        values: dict[int, Any] = {}
        with np.errstate(all="ignore"):
            for name, args, keywords in self.steps:
                function = inputs if name == "input" else FUNCTIONS[name]
                options = {key: resolved(value, values) for key, value in keywords.items()}
                if options.get("out") is not None:  # other steps may still read the old values
                    options["out"] = np.array(options["out"])
                values[len(values)] = function(*resolved(args, values), **options)
        found = [np.asarray(each, dtype=float) for each in resolved(self.results, values)]
        for result, each in zip(self.results, found):
            if isinstance(result, Result) and each.shape != shape:
                raise ValueError(
                    f"A rule must give one value per row, but gave the shape {each.shape} for "
                    f"{shape[-1]} rows. Does a sum or a mean lack axis=0?"
                )
        return [np.broadcast_to(each, shape) for each in found]


def resolved(item: Any, values: Mapping[int, Any]) -> Any:
    """With the values of earlier steps in place of their `Result`s."""
    if isinstance(item, Result):
        return values[item.step]
    if isinstance(item, list | tuple):
        return type(item)(resolved(each, values) for each in item)
    return item


def _is_scalar(item: Any) -> bool:
    return not isinstance(item, list | tuple) and getattr(item, "ndim", 0) == 0


def stacked(rules: Sequence[Rule]) -> Rule | None:
    """One rule that runs them all, on inputs of shape (rules, rows).

    It is None unless they are rowwise, and differ only in their numbers.
    """

    def outline(rule: Rule) -> list[Any]:
        steps = [*rule.steps, Step("positive", rule.results, {})]
        return [
            (name, [x if isinstance(x, Result) else x is None for x in args], keywords)
            if name in ELEMENTWISE
            else (name, args, keywords)
            for name, args, keywords in steps
        ]

    def merged(arguments: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
        return tuple(
            same[0] if same.count(same[0]) == len(same) else np.array(same)[:, None]
            for same in zip(*arguments)
        )

    first = outline(rules[0])
    if not all(rule.is_rowwise and outline(rule) == first for rule in rules):
        return None
    by_step = zip(*(rule.steps for rule in rules))
    steps = tuple(same[0]._replace(args=merged(step.args for step in same)) for same in by_step)
    return Rule(steps, merged(rule.results for rule in rules))


def record(results: Sequence[Any]) -> Rule:
    steps: list[Step] = []
    seen: dict[object, Result] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(visit, item))
        if isinstance(item, Traced):
            if item.identity not in seen:
                keywords = {name: visit(each) for name, each in item.keywords.items()}
                steps.append(Step(item.function, visit(item.args), keywords))
                seen[item.identity] = Result(len(steps) - 1)
            return seen[item.identity]
        # A subclass of ndarray, such as a masked array, would be saved as a plain one.
        plain = isinstance(item, int | float | str | slice | np.generic | None)
        if not plain and type(item) is not np.ndarray:
            raise TypeError(f"A rule cannot hold a {type(item).__name__}. {ADVICE}")
        return item

    found = visit(tuple(results))
    return Rule(tuple(steps), found)


@dataclass(frozen=True)
class FittedPlane:
    """What a rule receives for each plane. Its outputs stand for the rows to predict.

    Examples
    --------
    >>> from twinview import TSVM, Classifier, FittedPlane
    >>> class Squared(TSVM):
    ...     def decision_rule(self, planes: list[FittedPlane]):
    ...         own, other = planes
    ...         return other.f[0] ** 2 - own.f[0] ** 2
    >>> Classifier(Squared()).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[5]]).tolist()
    [1]
    """

    f: list[Traced]  # the output of each view, which is NaN for a row that lacks the view
    norm: np.ndarray  # |w| of each view
    b: np.ndarray
    f_A: list[np.ndarray]  # the outputs of each view on the training rows of the plane's class
    f_B: list[np.ndarray]  # and on those of the other classes in its problem
    perpendicular: bool
    masked: bool  # whether the primal allows for missing views
    values: Mapping[str, Any]
    spaces: Sequence[Space] = ()
    read_w: Callable[[], list[np.ndarray]] = list  # with a kernel this needs its eigenvectors

    @cached_property
    def w(self) -> list[np.ndarray]:
        """The primal's w of each view."""
        return [
            w + space.origin if isinstance(space, Centred) else w
            for w, space in zip(self.read_w(), self.spaces)
        ]

    @cached_property
    def X(self) -> list[Traced]:
        """The features in each view, in the columns of the primal's `view.X` and w."""
        return [
            Traced("input", "features", view, space.plain.factor.inverse)
            for view, space in enumerate(self.spaces)
        ]

    @cached_property
    def k_xx(self) -> list[Traced]:
        """k(x, x) in each view. Under the empirical map it is the features' squared length."""
        return [
            Traced("input", "k(x, x)", view)
            if space.kernel is not None
            else Traced("input", "squared length", view, space.plain.factor.inverse)
            for view, space in enumerate(self.spaces)
        ]

    @property
    def squared_distance(self) -> list[Traced]:
        """|phi(x) - w|^2 in each view: what `view.squared_distances` is for the training rows."""
        parts = zip(self.k_xx, self.f, self.b, self.norm, strict=True)
        found = [k_xx - 2 * (f - b) + np.square(norm) for k_xx, f, b, norm in parts]
        for view, space in enumerate(self.spaces):
            if isinstance(space, Centred):
                differences = self.X[view] - space.origin - self.read_w()[view]
                found[view] = (differences**2).sum(axis=1)
        return found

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
