"""Pickle the user's own code by value: a worker may lack the file, or hold an older import."""

import io
import sys
import sysconfig
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

# Clusters and overlay environments put packages on PYTHONPATH, outside this Python's own folders.
_SITES = {"site-packages", "dist-packages"}
LIBRARIES = {"twinview", "cvxpy", "joblib", "numpy", "pandas", "scipy", "sklearn"}
CACHED_FUNCTION: type = type(cache(len))
# cloudpickle's registry of modules to send by value is shared by all threads.
_registry_lock = threading.RLock()


def pack(value: object) -> bytes:
    """The value as bytes for `pickle.loads`, with all the code of the user's that it reaches."""
    return _Packer().pack(value)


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

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._undo = ExitStack()
        super().__init__(self._buffer)

    def pack(self, value: object) -> bytes:
        with _registry_lock, self._undo:
            self.dump(value)
        return self._buffer.getvalue()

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
            self._undo.callback(cloudpickle.unregister_pickle_by_value, module)


@cache
def _is_installed(file: str) -> bool:
    path = Path(file).resolve()
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return bool(_SITES & set(path.parts)) or path.is_relative_to(standard_library)
