"""The indivisible parts of a formula. Each can print itself, and give its value in a scope."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import cvxpy as cp
import numpy as np

from ...geometry.kernels import dense
from .notation import Notation

Shape = tuple[int, int]
# Always with two axes: an array, or a cvxpy expression if it holds a variable without a value.
Value: TypeAlias = np.ndarray | cp.Expression


def as_value(anything: Any) -> Value:
    """A vector becomes a column."""
    if isinstance(anything, cp.Expression):
        if not anything.variables():
            return as_value(anything.value)
        return anything if anything.ndim == 2 else cp.reshape(anything, (anything.size, 1), "F")
    array = np.asarray(dense(anything), dtype=float)
    return array if array.ndim == 2 else array.reshape(-1, 1, order="F")


@dataclass
class SymbolValues:
    """The values of symbols. `sizes` maps the lengths that a formula was derived at to new ones.

    A variable without a value becomes a cvxpy variable. `constraints` holds those posed so far.
    """

    values: dict[str, Any]
    sizes: Mapping[int, int] = field(default_factory=dict)
    definitions: dict[str, "Printable"] = field(default_factory=dict)
    constraints: dict[Any, Any] = field(default_factory=dict)

    def size(self, length: int) -> int:
        return self.sizes.get(length, length)


class Printable(Protocol):
    """What an atom needs from the formulas inside it."""

    def show(self, notation: Notation) -> str: ...

    def value(self, scope: SymbolValues) -> Value: ...


@dataclass(frozen=True)
class Atom:
    """A `tight` atom needs no brackets under a prime or a power."""

    shape: Shape
    symmetric: bool = field(default=False, kw_only=True)
    tight: bool = field(default=True, kw_only=True)

    def show(self, notation: Notation) -> str:
        raise NotImplementedError

    def value(self, scope: SymbolValues) -> Value:
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        return self.show(Notation())


@dataclass(frozen=True)
class Symbol(Atom):
    """A `template` is a name with punctuation, such as K(A, Z). What follows a # is not printed."""

    name: str
    variable: bool = False
    template: bool = False

    def show(self, notation: Notation) -> str:
        if self.template:
            return notation.template(self.name.partition("#")[0])
        return notation.symbol(self.name)

    def value(self, scope: SymbolValues) -> Value:
        if self.name in scope.definitions:
            return scope.definitions[self.name].value(scope)
        if self.variable and self.name not in scope.values:
            scope.values[self.name] = cp.Variable(tuple(map(scope.size, self.shape)), self.name)
        return as_value(scope.values[self.name])


@dataclass(frozen=True)
class Selector(Symbol):
    """The matrix P of zeros and ones with P'x = x[key]; if `of_matrix`, with P'x = mat(x)[key].

    With `picks`, its name stands for P' and not for P.
    """

    key: str = ""
    of_matrix: bool = False
    picks: bool = False

    def applied(self, text: str, notation: Notation, axes: str = "{}") -> str:
        text = notation("call", "mat", text) if self.of_matrix else text
        return notation("index", text, notation.template(axes.format(self.key)))


@dataclass(frozen=True)
class Ones(Atom):
    """A column of ones. `count` is its length, in symbols."""

    count: Printable = field(compare=False)

    def show(self, notation: Notation) -> str:
        return notation("ones")

    def value(self, scope: SymbolValues) -> Value:
        return np.ones((scope.size(self.shape[0]), 1))


@dataclass(frozen=True)
class Call(Atom):
    """A function of formulas, under a `name` that tells it from others.

    `compute` gets the arguments' values as cvxpy expressions, and then the `sizes` in the scope.
    `write` gets the notation and their texts. Without it, `name` is a form of the notation.
    """

    name: str
    args: tuple[Printable, ...]
    compute: Callable[..., Any] = field(default=lambda x: x, compare=False)
    write: Callable[..., str] | None = field(default=None, compare=False)
    sizes: tuple[int, ...] = ()

    def show(self, notation: Notation) -> str:
        texts = [arg.show(notation) for arg in self.args]
        return self.write(notation, *texts) if self.write else notation(self.name, *texts)

    def value(self, scope: SymbolValues) -> Value:
        values = [cp.Expression.cast_to_const(arg.value(scope)) for arg in self.args]
        return as_value(self.compute(*values, *map(scope.size, self.sizes)))


def identity(shape: Shape) -> Call:
    return Call(shape, "identity", (), np.eye, sizes=shape, symmetric=True)
