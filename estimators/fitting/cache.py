"""What related fits on one training set share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from ...geometry.kernels import KernelBank
from ...language.usage import Scope

T = TypeVar("T")
MOST_TREES = 100


class Cache:
    """Only the latest value of each slot is kept, so a long search needs the memory of its folds.

    With `reuse` it also keeps warm starts. `scope` is the one that the latest fit needed, and so
    the first to try. The `trees` do not depend on the data, so several caches may have the same.
    """

    def __init__(self, reuse: bool = False, trees: "SharedTrees | None" = None) -> None:
        self.reuse, self.trees = reuse, trees or SharedTrees()
        self.scope = Scope.LABELLED
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, slot: Hashable, key: object, make: Callable[[], T]) -> T:
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)
            self._kept[slot] = key, make()
        return self._kept[slot][1]


class SharedTrees:
    """The primals of one fit or one search that may serve other rows; see `primals.py`.

    A primal is taken out while it is in use, so that threads cannot bind it to two partitions.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.pop(key, None)

    def put(self, key: Hashable, primal: object) -> None:
        with self._lock:
            self._kept[key] = primal
            if len(self._kept) > MOST_TREES:
                del self._kept[next(iter(self._kept))]  # the one that has been idle longest

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process starts without any."""
        return SharedTrees, ()


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def key_of(value: object) -> Hashable:
    """A key for a setting. Two keys are equal only if their settings are equal."""
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    if isinstance(value, dict):
        return frozenset((name, key_of(each)) for name, each in value.items())
    if value is None or isinstance(value, str | int | float | np.generic | KernelBank):
        return type(value), value
    return _Identity(value)
