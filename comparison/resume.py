"""Resuming: each finished run is saved under a key, a digest of its data, settings and code.

The user's code counts as it is loaded, and not as it is on disk: a notebook has no file, and a file
may have been edited since its import. Code that fetches something while it runs cannot be shown to
be unchanged, so it gets a key that matches no saved run.
"""

import dis
import hashlib
import inspect
import json
import pickle
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from .. import errors
from ..atomic import replacing
from ..errors import warn
from ..estimators.tuning.workers import CACHED_FUNCTION, LIBRARIES, is_own
from .methods import Method
from .scenarios import Scenario

_ROOT = Path(errors.__file__).resolve().parent
_PACKAGES = ("twinview", "cvxpy", "clarabel", "osqp", "numpy", "scipy", "scikit-learn")
# The usual names of what reads a file or the environment, or looks up code by a text.
_FETCHING = re.compile(
    r"open|File|memmap|fromfile|genfromtxt|load(txt|mat|arff|_\w+)?|(im|mm)?read(_\w+)?"
    r"|environ|getenv|import_module|__import__|modules|globals|eval|exec"
)


def versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}


def library_digest() -> str:
    """twinview's source as it is on disk now."""
    return _source_digest(file.parent for file in _ROOT.glob("*/__init__.py"))


def _source_digest(folders: Iterable[Path]) -> str:
    """Line endings may differ between machines."""
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    source = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(source).hexdigest()


LIBRARY_AT_IMPORT = library_digest()


def run_keys(
    methods: Sequence[Method], scenarios: Sequence[Scenario], settings: object
) -> Iterator[str]:
    """A key for each scenario, split and method, in that order."""
    common = digest(LIBRARY_AT_IMPORT, versions(), settings)
    models = [digest(method) for method in methods]
    for scenario in scenarios:
        noise = scenario.label_noise, scenario.feature_noise
        data = digest(common, scenario.examples, scenario.preprocess, noise)
        for split in scenario.splits:
            rows = digest(data, split)
            yield from (digest(rows, model) for model in models)


def digest(*values: object) -> str:
    """Equal for equal values with equal code, in any process."""
    try:
        return _hash(values)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        warn(f"Some runs cannot be resumed, since a change would go unseen: {error}")
        return uuid.uuid4().hex


def _hash(value: object) -> str:
    found = hashlib.sha256()
    hasher = _Hasher(SimpleNamespace(write=found.update), protocol=4)
    hasher.fast = True  # otherwise pickle records which equal values are one object
    hasher.seen = {}
    hasher.dump(value)
    return found.hexdigest()


class _Hasher(cloudpickle.Pickler):
    """Pickles each value as a stand-in that does not depend on the process."""

    seen: dict[object, int]

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, type | FunctionType | ModuleType):
            if value in self.seen:  # code may refer to itself
                return self.seen[value]
            self.seen[value] = len(self.seen)
            return _definition(value)
        if isinstance(value, CodeType):
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if isinstance(value, CACHED_FUNCTION | cached_property):
            return [getattr(value, "func", None) or vars(value)["__wrapped__"]]
        if type(value) in (np.ndarray, pd.DataFrame, pd.Series):  # joblib would ignore a mask
            return joblib.hash(value, hash_name="sha1")
        if sparse.issparse(value):
            entries = value.tocoo()
            return entries.shape, entries.row, entries.col, entries.data
        if isinstance(value, set | frozenset):
            return sorted(map(_hash, value))
        if hasattr(value, "rvs") and hasattr(value, "dist"):  # it holds NumPy's global generator
            return value.dist.name, value.args, value.kwds
        return None


def _definition(value: Any) -> object:
    """The user's code by its whole content, and installed code by its name and release."""
    name = getattr(value, "__qualname__", value.__name__)
    home = value.__name__ if isinstance(value, ModuleType) else value.__module__
    if isinstance(value, FunctionType) and (_is_own_function(value) or "<" in name):
        names = sorted(_globals_of(value.__code__) & value.__globals__.keys())
        outside = {each: value.__globals__[each] for each in names}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return value.__code__, defaults, cells, vars(value), outside
    if is_own(home):
        members = {k: v for k, v in vars(value).items() if _is_content(k, v)}
        return name, getattr(value, "__bases__", ()), members
    patches = [member for _, member in inspect.getmembers_static(value, _is_own_function)]
    return home, name, _release(home.partition(".")[0]), patches


def _is_own_function(value: object) -> bool:
    """A decorator's wrapper has the globals of one module, and the `__module__` of another."""
    if not isinstance(value, FunctionType):
        return False
    return is_own(value.__module__) or is_own(value.__globals__.get("__name__"))


def _is_content(name: str, member: object) -> bool:
    """As opposed to Python's bookkeeping in a class or a module."""
    if name.startswith("__"):
        return callable(member) or name == "__dataclass_fields__"
    return name != "_abc_impl"


def _globals_of(code: CodeType) -> set[str]:
    """The global names that the code reads. It must not fetch anything as it runs."""
    steps = list(dis.get_instructions(code))
    imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    fetched = [f"import {name}" for name in imports if name.partition(".")[0] not in LIBRARIES]
    fetched += filter(_FETCHING.fullmatch, code.co_names)
    if fetched:
        raise ValueError(
            f"{code.co_qualname} uses `{fetched[0]}` when it is called. Do that at the top of its "
            "file instead."
        )
    inner = [_globals_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*inner)


@cache
def _release(package: str) -> object:
    """A package of the user's may be installed again, after an edit, under the same version."""
    module = vars(sys.modules.get(package, sys))
    if package in LIBRARIES or package in sys.stdlib_module_names:
        return module.get("__version__")
    if "__path__" in module:
        return _source_digest(map(Path, module["__path__"]))
    return Path(module["__file__"]).read_bytes()


# ---- Finished runs on disk, one small file each ----


def recall(file: Path) -> list[dict[str, Any]]:
    """The saved records of a run. There are none if its file is missing or damaged."""
    try:
        saved = json.loads(file.read_bytes())
        return saved["records"] if saved["key"] == file.stem else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


def remember(file: Path, records: list[dict[str, Any]]) -> None:
    """The file is named after the run's key."""
    with replacing(file) as draft:
        text = json.dumps({"key": file.stem, "records": records}, default=plain)
        draft.write_text(text, encoding="utf-8")


def plain(value: object) -> object:
    """A stand-in that JSON can hold."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)
