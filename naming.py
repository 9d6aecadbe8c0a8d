"""Errors for misspelt names."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., None])


def unknown(kind: str, name: Any, options: Iterable[str]) -> ValueError:
    """An error for a name that is not among the options, with the nearest that is."""
    by_lower = {option.lower(): option for option in options}
    spellings = {key.rpartition("__")[2]: option for key, option in by_lower.items()} | by_lower
    near = difflib.get_close_matches(str(name).lower(), spellings, n=1)
    hint = f"Did you mean {spellings[near[0]]!r}? " if near else ""
    return ValueError(f"Unknown {kind} {name!r}. {hint}Choose from {', '.join(by_lower.values())}.")


def suggesting(init: F) -> F:
    """An `__init__` whose error for an unknown keyword names the nearest one."""
    names = list(inspect.signature(init).parameters)[1:]

    @wraps(init)
    def checked(self: Any, *values: Any, **keywords: Any) -> None:
        for name in keywords:
            if name not in names:
                raise TypeError(*unknown(f"parameter of {type(self).__name__}:", name, names).args)
        init(self, *values, **keywords)

    return checked  # type: ignore[return-value]
