"""The errors and warnings that twinview raises about a model, or about a misspelt name."""

import difflib
import inspect
import os
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import takewhile
from typing import Any, TypeVar

# The list of the innermost `collected_warnings` of this thread.
COLLECTED: ContextVar[list[str] | None] = ContextVar("twinview warnings", default=None)
_PACKAGE = os.path.dirname(__file__) + os.sep


class TwinviewWarning(UserWarning):
    """A fit finished, but its result should not be trusted as it stands.

    Its causes are a gap above `tol`, a collapsed model, a stale dual and a failed candidate.

    Examples
    --------
    >>> import warnings
    >>> from twinview import TwinviewWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", TwinviewWarning)  # a doubtful fit now raises
    """


class SolveError(ValueError):
    """A problem has no solution, or the chosen solver cannot take it.

    Examples
    --------
    >>> from twinview import SVM, Classifier, SolveError
    >>> try:
    ...     Classifier(SVM(C=float("inf"))).fit([[0], [1], [2]], [0, 1, 0])
    ... except SolveError as error:
    ...     print(str(error).split(".")[0])
    No plane satisfies the primal's constraints
    """


def warn(message: str) -> None:
    """Issue a `TwinviewWarning` from a formulation's code.

    It points at the user's call. Within a search or a comparison it is reported with its fit.

    Examples
    --------
    >>> import warnings
    >>> from twinview import warn
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     warn("Many planes are optimal.")
    >>> caught[0].category.__name__
    'TwinviewWarning'
    """
    collected = COLLECTED.get()
    if collected is not None:
        collected.append(message)
        return
    callers = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_code.co_filename.startswith(_PACKAGE), callers)
    warnings.warn(message, TwinviewWarning, stacklevel=1 + len(list(inside)))


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather the messages of `warn` in this thread, and within `isolated` other warnings too.

    `warnings.catch_warnings` would change the filters of the whole process.
    """
    messages: list[str] = []
    token = COLLECTED.set(messages)
    try:
        yield messages
    finally:
        COLLECTED.reset(token)


# Errors for misspelt names.

F = TypeVar("F", bound=Callable[..., None])


def unknown(kind: str, name: Any, options: Iterable[str]) -> ValueError:
    """An error for a name that is not among the options, with the nearest that is."""
    by_lower = {option.lower(): option for option in options}
    spellings = {key.rpartition("__")[2]: option for key, option in by_lower.items()} | by_lower
    near = difflib.get_close_matches(str(name).lower(), spellings, n=1)
    hint = f"Did you mean {spellings[near[0]]!r}? " if near else ""
    return ValueError(f"Unknown {kind} {name!r}. {hint}Choose from {', '.join(by_lower.values())}.")


def require_choice(kind: str, name: object, options: Collection[str]) -> None:
    if not isinstance(name, str) or name not in options:
        raise unknown(kind, name, options)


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
