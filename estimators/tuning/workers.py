"""Run calls in this process, on local cores or on a Dask cluster, through joblib."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend

from .isolation import isolated
from .packing import pack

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
