"""The warning and the error that twinview raises about a model."""

import inspect
import os
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile

_collected: ContextVar[list[str] | None] = ContextVar("twinview warnings", default=None)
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
    collected = _collected.get()
    if collected is not None:
        collected.append(message)
        return
    callers = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_code.co_filename.startswith(_PACKAGE), callers)
    warnings.warn(message, TwinviewWarning, stacklevel=1 + len(list(inside)))


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather the messages of `warn` in this thread.

    `warnings.catch_warnings` would change the filters of the whole process.
    """
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
