"""The variables of a MATLAB v7.3 file that pymatreader would misread or fail on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_NUMBERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_PLAIN = {"", "double", "single", "logical", "char", "cell", "struct", "canonical empty", *_NUMBERS}


@dataclass(frozen=True)
class Unreadable:
    """Stands for a variable that is no use as data, so that an error can name its type."""

    kind: str


def survey(path: Path) -> tuple[dict[str, Any], list[str] | None]:
    """Replacements for such variables, and the names to leave to pymatreader; None for all."""
    # Imported here because it is slow to load and most users never need it.
    import h5py

    if not h5py.is_hdf5(path):
        return {}, None
    with h5py.File(path, "r") as file:
        replaced = dict(_replacements(file))
        return replaced, [name for name in file if name[0] != "#" and name not in replaced]


def _kind(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else kind


def _replacements(struct: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, node in struct.items():
        kind = _kind(node)
        if name[0] == "#" or "MATLAB_empty" in node.attrs:
            continue
        if kind == "struct":
            yield from _replacements(node, f"{prefix}{name}.")
            continue
        fault = _fault(node)
        if fault:
            yield prefix + name, Unreadable(fault)
        elif kind == "char" and node.shape[1] > 1:
            # HDF5 holds the transpose. Each row is one string, even if it has one letter.
            yield prefix + name, np.array(["".join(map(chr, row)) for row in node[()].T])


def _fault(node: Any) -> str | None:
    kind = _kind(node)
    if kind not in _PLAIN:
        return f"MATLAB {kind}"
    if "MATLAB_empty" in node.attrs:
        return None
    if kind == "char" and node.ndim > 2:
        return f"{node.ndim}-D char array"
    if kind != "cell":
        return None
    if sum(size > 1 for size in node.shape) > 1:
        return f"cell array of {' x '.join(map(str, node.shape[::-1]))}"
    faults = (_fault(node.file[reference]) for reference in node[()].flat)
    return next((f"cell array that holds a {fault}" for fault in faults if fault), None)
