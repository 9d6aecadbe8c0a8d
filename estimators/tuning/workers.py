"""Run calls in this process, on local cores or on a Dask cluster, through joblib."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from .fingerprint import own_modules


def spread(
    calls: Iterable[Callable[[], Any]], n_jobs: int | None, needs: Any = None
) -> Iterator[Any]:
    """Yield the calls' results as they finish. The user's code in `needs` travels with them."""
    if n_jobs == 1 or (n_jobs is None and effective_n_jobs(None) == 1):
        return (_on_one_thread(call) for call in calls)
    modules = own_modules(needs)
    parallel = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_unpack_and_call)(_pack(call, modules)) for call in calls)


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


def _pack(call: Callable[[], Any], modules: Sequence[ModuleType]) -> bytes:
    """A call as bytes, with the user's classes by value.

    A worker may lack the user's file, or hold an older import of it. Bytes also stay in Dask's
    task graph, whereas joblib scatters arrays to workers, and they are lost if that worker stops.
    """
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in registered]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(call)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _unpack_and_call(packed: bytes) -> Any:
    return _on_one_thread(pickle.loads(packed))


def _on_one_thread(call: Callable[[], Any]) -> Any:
    # The serial route too: the number of threads changes the rounding, and so can break a tie.
    # Under Dask, joblib would send a nested loop back to the cluster even at n_jobs=1.
    with threadpool_limits(1), parallel_config(backend="sequential"):
        return call()
