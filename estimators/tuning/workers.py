"""Run calls in this process, on local cores or on a Dask cluster, with the same results.

joblib does the sending. This file adds one numerical thread for each call, warnings that are kept
per run, and the user's own code, which travels with the calls.
"""

import io
import pickle
import sys
import sysconfig
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from ...errors import COLLECTED

Result = TypeVar("Result")
# Calls per worker between two waits, for a backend that cannot yield results as they finish.
_BATCH = 8
# The calls that this process has sent out and not yet got back, by ticket and then by position.
_pending: dict[str, dict[int, Callable[[], Any]]] = {}


def run_calls(
    calls: Iterable[Callable[[], Result]], n_jobs: int | None
) -> Iterator[tuple[int, Result]]:
    """Yield each call's position and result as it finishes. The user's code travels with it."""
    # The calls are prepared here while others may be running in threads.
    with isolated():
        if n_jobs == 1 or (n_jobs is None and effective_n_jobs(None) == 1):
            yield from enumerate(map(_run, calls))
        else:
            yield from _on_workers(calls, n_jobs)


def _on_workers(calls: Iterable[Callable[[], Any]], n_jobs: int | None) -> Iterator[Any]:
    ticket = uuid.uuid4().hex
    pending = _pending[ticket] = {}

    def jobs() -> Iterator[Any]:
        for number, call in enumerate(calls):
            pending[number] = call
            # Bytes stay in Dask's task graph, whereas joblib scatters arrays to the workers, and
            # those are lost if their worker stops.
            yield delayed(_run_packed)(ticket, number, pack(call))

    try:
        for number, result in _finished(jobs(), n_jobs):
            del pending[number]
            yield number, result
    finally:
        del _pending[ticket]


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    with Client(address), parallel_config(backend="dask"):
        yield


def _finished(jobs: Iterator[Any], n_jobs: int | None) -> Iterator[Any]:
    """The jobs' results as they finish, or in batches if the backend cannot yield them."""
    backend, _ = get_active_backend()
    if backend.supports_return_generator:
        yield from Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)(jobs)
        return
    with Parallel(n_jobs=n_jobs, batch_size=1) as parallel:
        for first in jobs:
            yield from parallel([first, *islice(jobs, _BATCH * effective_n_jobs(n_jobs) - 1)])


def _run_packed(ticket: str, number: int, packed: bytes) -> tuple[int, Any]:
    # In a thread of the sender, unpickling would replace the methods of the user's live classes.
    call = _pending.get(ticket, {}).get(number) or pickle.loads(packed)
    return number, _run(call)


def _run(call: Callable[[], Result]) -> Result:
    # Under Dask, joblib would send a nested loop back to the cluster even at n_jobs=1.
    with isolated(), parallel_config(backend="sequential"):
        return call()


# ---- The state of the process during a run ----
#
# BLAS's thread count and Python's warning hooks belong to the whole process. If each thread saved
# and restored them, overlapping runs would restore each other's values. So the first run to start
# changes them, and the last one to end puts them back.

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


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """The search for loaded libraries takes as long as a fit, so only an import repeats it."""
    return ThreadpoolController()


def _route_warnings() -> None:
    """Send each warning to the list of the run that raised it, if there is one."""
    # This sets no filter. It restores the hook, and any filter that scikit-learn's checks of its
    # input leave behind when they overlap in several threads.
    _undo.enter_context(warnings.catch_warnings())
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        messages = COLLECTED.get()
        if messages is None:
            show(message, category, *place, **more)
        elif issubclass(category, UserWarning | RuntimeWarning):
            messages.append(str(message))

    warnings.showwarning = route


# ---- Pickling the user's own code by value ----
#
# A worker may lack the file, or hold an older import.

# Clusters and overlay environments put packages on PYTHONPATH, outside this Python's own folders.
_SITES = {"site-packages", "dist-packages"}
LIBRARIES = {"twinview", "cvxpy", "joblib", "numpy", "pandas", "scipy", "sklearn"}
CACHED_FUNCTION: type = type(cache(len))
# cloudpickle's registry of modules to send by value is shared by all threads.
_registry_lock = threading.RLock()


def pack(value: object) -> bytes:
    """The value as bytes for `pickle.loads`, with all the code of the user's that it reaches."""
    buffer = io.BytesIO()
    packer = _Packer(buffer)
    with _registry_lock, ExitStack() as packer.undo:
        packer.dump(value)
    return buffer.getvalue()


def is_own(module_name: str | None) -> bool:
    """Whether a module is a script, notebook or file of the user's, and not an installed one."""
    if module_name is None or module_name == "__main__":
        return True
    package = module_name.partition(".")[0]
    if package in LIBRARIES:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return package not in sys.stdlib_module_names if file is None else not _is_installed(file)


class _Packer(cloudpickle.Pickler):
    """Registers each module of the user's when it is first met, for one pickle only."""

    undo: ExitStack  # takes the registrations back

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CACHED_FUNCTION and is_own(value.__module__):
            return cache, (vars(value)["__wrapped__"],)  # it would be pickled by its name alone
        if isinstance(value, ModuleType):
            self._register(value.__name__)
        elif isinstance(value, type | FunctionType):
            self._register(value.__module__)
        return super().reducer_override(value)

    def _register(self, name: str) -> None:
        module = sys.modules.get(name)
        if module is None or not hasattr(module, "__file__") or not is_own(name):
            return
        if module.__name__ == name and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.undo.callback(cloudpickle.unregister_pickle_by_value, module)


@cache
def _is_installed(file: str) -> bool:
    path = Path(file).resolve()
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return bool(_SITES & set(path.parts)) or path.is_relative_to(standard_library)
