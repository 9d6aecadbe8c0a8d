"""The state of the process during a run: one numerical thread, and warnings kept per run.

BLAS's thread count and Python's warning hooks belong to the whole process. If each thread saved
and restored them, overlapping runs would restore each other's values. So the first run to start
changes them, and the last one to end puts them back.
"""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ...errors import collected_warnings

_recorded: ContextVar[list[str] | None] = ContextVar("recorded warnings", default=None)
_lock = threading.Lock()
_undo = ExitStack()
_active_runs = 0


@contextmanager
def isolated() -> Iterator[None]:
    """Compute on one thread, since their number changes the rounding and so can break a tie."""
    global _active_runs
    pools = _thread_pools(len(sys.modules))
    # OpenMP's limit, unlike BLAS's, belongs to the thread that sets it.
    with pools.select(user_api="openmp").limit(limits=1):
        with _lock:
            if _active_runs == 0:
                _undo.callback(
                    pools.select(user_api="blas").limit(limits=1).restore_original_limits
                )
                _route_warnings()
            _active_runs += 1
        try:
            yield
        finally:
            with _lock:
                _active_runs -= 1
                if _active_runs == 0:
                    _undo.close()


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings: twinview's, and within `isolated` those of other libraries."""
    with collected_warnings() as messages:
        token = _recorded.set(messages)
        try:
            yield messages
        finally:
            _recorded.reset(token)


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """The search for loaded libraries takes as long as a fit, so only an import repeats it."""
    return ThreadpoolController()


def _route_warnings() -> None:
    # This sets no filter. It restores the hook, and any filter that scikit-learn's checks of its
    # input leave behind when they overlap in several threads.
    _undo.enter_context(warnings.catch_warnings())
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        messages = _recorded.get()
        if messages is None:
            show(message, category, *place, **more)
        elif issubclass(category, UserWarning | RuntimeWarning):
            messages.append(str(message))

    warnings.showwarning = route
