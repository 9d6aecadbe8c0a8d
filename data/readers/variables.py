"""The variables of MATLAB and NumPy files, in one form: arrays, and lists for cell arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
from scipy.sparse import issparse

Variables = dict[str, Any]


def load_mat(path: Path) -> Variables:
    # Imported here because it is slow to load and most users never need it.
    from pymatreader import read_mat

    try:
        return dict(sorted(_flattened(read_mat(path)), key=lambda item: item[0]))
    except MemoryError:
        raise
    except Exception as error:  # SciPy and h5py report damage with many kinds of exception
        raise ValueError(
            f"it is damaged or is not a MATLAB file ({error}). Save it again with -v7 or -v7.3."
        ) from error


def _flattened(struct: Variables, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not name.startswith(("__", "#")):
            yield prefix + name, value


def load_npz(path: Path) -> Variables:
    if not is_zipfile(path):
        raise ValueError("it is damaged or is not an .npz file. Save it again with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except MemoryError:
        raise
    except Exception as error:  # as do zipfile, zlib and NumPy
        raise ValueError(
            f"it cannot be read ({error}). Save plain arrays of numbers or strings, one a view: "
            "numpy.savez(path, X1=X1, X2=X2, y=y)."
        ) from error


def is_numeric(value: Any) -> bool:
    return (issparse(value) or isinstance(value, np.ndarray)) and value.dtype.kind in "biuf"


def is_matrix(value: Any) -> bool:
    return is_numeric(value) and value.ndim == 2 and min(value.shape) > 1


def is_cell(value: Any) -> bool:
    """Whether this is a cell array of views."""
    return isinstance(value, list) and bool(value) and all(is_view(item) for item in value)


def is_view(value: Any) -> bool:
    return is_numeric(value) and value.ndim in (1, 2) and 0 not in value.shape


def as_vector(value: Any) -> np.ndarray | None:
    """A row, column or cell array of numbers or strings as a 1-D array; otherwise None."""
    if is_cell(value):
        # Some files repeat the labels once a view.
        same = all(not issparse(item) and np.array_equal(item, value[0]) for item in value)
        return as_vector(value[0]) if same else None
    if isinstance(value, list):
        # An empty cell is an unlabelled row.
        value = ["" if isinstance(item, np.ndarray) and not item.size else item for item in value]
        if any(isinstance(item, list) or np.ndim(item) for item in value):
            return None
    if issparse(value):
        value = value.toarray() if 1 in value.shape else None
    array = np.atleast_1d(np.squeeze(value))
    return array if array.ndim == 1 and array.size and array.dtype.kind in "biufUS" else None


def describe(variables: Variables) -> str:
    return ", ".join(f"{name} ({_shape(value)})" for name, value in variables.items()) or "none"


def _shape(value: Any) -> str:
    if isinstance(value, list):
        return f"cell array of {len(value)}"
    return " x ".join(map(str, getattr(value, "shape", ()))) or type(value).__name__
