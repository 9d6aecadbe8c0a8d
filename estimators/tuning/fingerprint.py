"""A digest of everything that decides a result: values, and the code that they would run.

The user's code is read from the loaded functions and not from their files. A notebook has no
file, and a file may have been edited since it was imported.
"""

import dis
import hashlib
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cvxpy
import joblib
import numpy as np
import pandas as pd
import scipy
import sklearn
from scipy import sparse

_ROOT = Path(__file__).resolve().parents[2]
_FOLDERS = (
    "geometry",
    "formulations",
    "solvers",
    "estimators",
    "language",
    "comparison",
    "experiments",
)
_PACKAGES = ("cvxpy", "clarabel", "osqp", "piqp", "numpy", "scipy", "scikit-learn")
# Clusters and overlay environments put packages on PYTHONPATH, outside this Python's own folders.
_SITES = {"site-packages", "dist-packages"}
_INSTALLED = [
    Path(sysconfig.get_path("stdlib")).resolve(),
    *(Path(package.__path__[0]).resolve() for package in (cvxpy, np, pd, scipy, sklearn)),
]


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("twinview", *_PACKAGES)}


def library_digest() -> str:
    """twinview's source as it is on disk now. Line endings may differ between machines."""
    files = sorted(file for folder in _FOLDERS for file in (_ROOT / folder).rglob("*.py"))
    source = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(source).hexdigest()


LIBRARY_AT_IMPORT = library_digest()


def fingerprint(*values: Any) -> str:
    return _Reader(values).digest.hexdigest()


def own_modules(*values: Any) -> list[ModuleType]:
    """The user's modules that these values need, which a worker may be unable to import."""
    names = _Reader(values).modules - {"__main__"}
    return [sys.modules[name] for name in names if name in sys.modules and not _is_twinview(name)]


class _Reader:
    """Follows a value into its parts, its class, and the globals that its functions read."""

    def __init__(self, value: Any) -> None:
        self.digest = hashlib.sha256()
        self.modules: set[str] = set()
        self._definitions: dict[int, int] = {}
        self._parents: list[int] = []
        self.read(value)

    def write(self, *parts: Any) -> None:
        self.digest.update(repr(parts).encode())

    def read(self, value: Any) -> None:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            self.write(value)
        elif isinstance(value, np.ma.MaskedArray):  # joblib cannot hash one
            self.read((value.data, np.ma.getmaskarray(value)))
        elif isinstance(value, np.ndarray | pd.DataFrame | pd.Series):
            self.write(joblib.hash(value, hash_name="sha1"))
        elif sparse.issparse(value):
            entries = value.tocoo()
            self.read((entries.shape, entries.row, entries.col, entries.data))
        elif isinstance(value, type | FunctionType):
            self.definition(value)
        elif isinstance(value, ModuleType):
            self.module(value.__name__)
        elif id(value) in self._parents:
            self.write("cycle", self._parents.index(id(value)))
        else:
            self._parents.append(id(value))
            self.write(type(value).__name__)
            for part in _parts(value):
                self.read(part)
            self.write("end")
            self._parents.pop()

    def definition(self, value: type | FunctionType) -> None:
        self.write(value.__module__, value.__qualname__)
        if id(value) in self._definitions:
            self.write(self._definitions[id(value)])
            return
        self._definitions[id(value)] = len(self._definitions)
        # A decorator may give the user's function the name of a module that is not its own.
        home = getattr(value, "__globals__", {}).get("__name__", value.__module__)
        if _is_editable(home):
            self.modules.add(home)
            if isinstance(value, type):
                # A field's metadata holds the grid of a weight.
                declared = fields(value) if is_dataclass(value) else ()
                self.read((value.__bases__, _members(value), [f.metadata for f in declared]))
            else:
                self.function(value)
        else:
            self.module(home)
        if isinstance(value, FunctionType):
            self.read(list(_captured(value)))

    def function(self, function: FunctionType) -> None:
        self.read((function.__code__, function.__defaults__, function.__kwdefaults__))
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        names = sorted({name for code in _nested(function.__code__) for name in code.co_names})
        for name in sorted({s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}):
            self.attribute(function.__globals__.get(name), names, ())
        for name in sorted({s.argval for s in steps if s.opname == "IMPORT_NAME"}):
            self.write(_imported_source(name, function.__globals__))

    def attribute(self, value: Any, names: list[str], path: tuple[ModuleType, ...]) -> None:
        """Read a global and, if it is a module of the user's, what the code takes from it."""
        self.read(value)
        if isinstance(value, ModuleType) and _is_editable(value.__name__) and value not in path:
            for name in names:
                self.attribute(vars(value).get(name), names, (*path, value))

    def module(self, name: str) -> None:
        self.write(name)
        if _is_editable(name):
            self.modules.add(name)
        if not _is_twinview(name) and name != "__main__":
            package = sys.modules.get(name.partition(".")[0])
            self.write(vars(package).get("__version__") if package else None)
            self.write(_file_digest(getattr(sys.modules.get(name), "__file__", None)))


def _parts(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if type(value) in (list, tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if hasattr(value, "__wrapped__"):  # static and class methods, functools.cache
        return [value.__wrapped__]
    if hasattr(value, "__func__"):
        return value.__func__, value.__self__
    if isinstance(value, np.ufunc):
        return [value.__name__]
    try:
        state = value.__reduce_ex__(4)
    except Exception:
        # What cannot be read cannot be shown to be unchanged, so it never matches.
        return [uuid.uuid4().hex]
    if isinstance(state, str):
        return [state]
    return [list(part) if isinstance(part, Iterator) else part for part in state]


def _members(cls: type) -> dict[str, Any]:
    """Methods and attributes, less the bookkeeping that Python adds as a class is used."""
    return {
        name: member
        for name, member in sorted(vars(cls).items())
        if isinstance(member, FunctionType)
        or not (name.startswith(("__", "_abc_")) or type(member).__name__.endswith("_descriptor"))
    }


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            value = cell.cell_contents
        except ValueError:
            continue
        yield None if type(value) is object else value


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported_source(name: str, scope: dict[str, Any]) -> list[str]:
    """The files behind an import inside a function, which may not have run yet."""
    digests = []
    for module in filter(None, (name.partition(".")[0], scope.get("__package__"))):
        try:
            spec = find_spec(module)
        except (ImportError, ValueError):
            continue
        if spec is None or _is_twinview(module) or (spec.origin and _is_installed(spec.origin)):
            continue
        folders = spec.submodule_search_locations or ()
        files = [spec.origin, *sorted(f for folder in folders for f in Path(folder).rglob("*.py"))]
        digests += [_file_digest(file) for file in files]
    return digests


def _file_digest(file: str | Path | None) -> str:
    if file is None or not str(file).endswith(".py") or not Path(file).is_file():
        return ""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def _is_twinview(name: str) -> bool:
    return name.partition(".")[0] == "twinview"


def _is_installed(file: str) -> bool:
    path = Path(file).resolve()
    return bool(_SITES & set(path.parts)) or any(map(path.is_relative_to, _INSTALLED))


def _is_editable(name: str) -> bool:
    """Whether a module is one that a researcher changes between two runs."""
    if _is_twinview(name):
        return name.startswith("twinview.formulations.")
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or file is None:
        return name.partition(".")[0] not in sys.stdlib_module_names or name == "__main__"
    return not _is_installed(file)
