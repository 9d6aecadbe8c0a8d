"""A hyper-parameter as a named cvxpy parameter that notices when its number is read."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from .parameters import is_number, is_sequence

# Modules that look at a symbol's type only to treat it as the cvxpy expression that it is.
_NEUTRAL = ("cvxpy", "abc", "twinview.language", "twinview.solvers")


def _comparison(compare: Callable[[Any, Any], Any], name: str) -> Callable[..., Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if not is_number(other):
            return getattr(cp.Parameter, name)(self, other)
        # Every symbol is positive and finite, so such a comparison reveals nothing.
        return compare(float(self) if 0 < other < np.inf else 1.0, other)

    return method


class Symbol(cp.Parameter):
    """A positive, finite number. A tree built on it can take another one unless it `was_read`."""

    was_read = False

    def __init__(self, name: str, number: float) -> None:
        super().__init__(name=name, pos=True)
        self.assign(number)

    def assign(self, number: float) -> None:
        self._value = np.asarray(float(number))
        self.was_read = False

    @property
    def value(self) -> np.ndarray:
        self.was_read = True
        return self._value

    @value.setter
    def value(self, number: float | None) -> None:
        if number is not None:
            self.assign(number)

    def _note_outsider(self) -> None:
        """The user's code asked for something that a number would answer differently."""
        if not sys._getframe(2).f_globals.get("__name__", "").startswith(_NEUTRAL):
            self.was_read = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(self.C, float)` looks here."""
        self._note_outsider()
        return type(self)

    def __hash__(self) -> int:
        self._note_outsider()
        return object.__hash__(self)

    def __str__(self) -> str:
        self._note_outsider()
        return self.name()

    __repr__ = __str__

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return True

    __lt__ = _comparison(operator.lt, "__lt__")
    __le__ = _comparison(operator.le, "__le__")
    __gt__ = _comparison(operator.gt, "__gt__")
    __ge__ = _comparison(operator.ge, "__ge__")
    __eq__ = _comparison(operator.eq, "__eq__")
    __ne__ = _comparison(operator.ne, "__ne__")


def can_be_symbol(value: Any) -> bool:
    return is_number(value) and 0 < value < np.inf


def as_symbols(name: str, value: Any) -> Any:
    """A symbol for each positive, finite number in `value`. Zero and infinity stay numbers."""
    if is_sequence(value):
        return tuple(as_symbols(f"{name}_{k + 1}", each) for k, each in enumerate(value))
    return Symbol(name, value) if can_be_symbol(value) else value
