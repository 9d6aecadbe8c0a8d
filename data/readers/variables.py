"""The variables of MATLAB and NumPy files, in one form: arrays, and lists for cell arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
from scipy.io.matlab import MatlabOpaque, loadmat, varmats_from_mat
from scipy.sparse import issparse

from .hdf5 import Unreadable, survey

Variables = dict[str, Any]
# How SciPy before 1.18 returns an object, such as a table: name, type system, class and handle.
_OBJECT_FIELDS = {"s0", "s1", "s2", "arr"}


def load_mat(path: Path) -> Variables:
    # Imported here because it is slow to load and most users never need it.
    from pymatreader import read_mat

    try:
        replaced, names = survey(path)
        # Without any name, read_mat would read them all.
        loaded = {} if names == [] else read_mat(path, variable_names=names)
        if names is None and "None" in loaded:
            replaced = dict(_unnamed_objects(path))
            loaded = {name: v for name, v in loaded.items() if name != "None" or not replaced}
        return dict(sorted((dict(_flattened(loaded)) | replaced).items()))
    except MemoryError:
        raise
    except Exception as error:  # SciPy and h5py report damage with many kinds of exception
        raise ValueError(
            f"it is damaged or is not a MATLAB file ({error}). Save it again with -v7 or -v7.3."
        ) from error


def _unnamed_objects(path: Path) -> Iterator[tuple[str, Unreadable]]:
    """SciPy before 1.18 calls every object of a v5 file "None", so each is loaded alone."""
    with path.open("rb") as file:
        for name, stream in varmats_from_mat(file):
            value = loadmat(stream)[name] if name == "None" else None
            if isinstance(value, MatlabOpaque):
                yield value["s0"][0].decode(), Unreadable(f"MATLAB {value['s2'][0].decode()}")


def _flattened(struct: Variables, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if value is None:
            yield prefix + name, Unreadable("MATLAB string or empty value")
        elif isinstance(value, dict) and (value.keys() >= _OBJECT_FIELDS or "_Class" in value):
            # The numbers in an object are only its handle.
            kind = np.ravel(value.get("_Class", "object"))[0]
            yield prefix + name, Unreadable(f"MATLAB {kind}")
        elif isinstance(value, dict):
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
            f"it cannot be read ({error}). Save plain arrays of numbers or strings, one per view: "
            "numpy.savez(path, X1=X1, X2=X2, y=y)."
        ) from error


def is_numeric(value: Any) -> bool:
    return (issparse(value) or isinstance(value, np.ndarray)) and value.dtype.kind in "biuf"


def is_matrix(value: Any) -> bool:
    return is_numeric(value) and value.ndim == 2 and min(value.shape) > 1


def is_stack(value: Any) -> bool:
    """Whether this is a 3-D array, whose slices may be views."""
    return is_numeric(value) and value.ndim == 3 and 0 not in value.shape


def is_symmetric(matrix: Any) -> bool:
    if matrix.shape[0] != matrix.shape[1]:
        return False
    matrix = matrix.astype(float, copy=False)
    return bool(abs(matrix - matrix.T).max() <= 1e-6 * abs(matrix).max())


def kernel_axis(value: Any) -> int | None:
    """The axis along which a 3-D array is a stack of Gram matrices, if it is one."""
    axes = (2, 0) if is_stack(value) else ()
    return next((a for a in axes if all(map(is_symmetric, np.moveaxis(value, a, 0)))), None)


def is_cell(value: Any) -> bool:
    """Whether this is a cell array of views."""
    return isinstance(value, list) and bool(value) and all(is_view(item) for item in value)


def is_view(value: Any) -> bool:
    return is_numeric(value) and value.ndim in (1, 2) and 0 not in value.shape


def as_vector(value: Any) -> np.ndarray | None:
    """A row, column or cell array of numbers or strings as a 1-D array; otherwise None."""
    if is_cell(value):
        # Some files repeat the labels once per view.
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
    if is_matrix(array):
        # Likewise as the equal columns, or rows, of a matrix.
        repeated = [m[0] for m in (array.T, array) if np.array_equal(m[:-1], m[1:], equal_nan=True)]
        return repeated[0] if len(repeated) == 1 else None
    return array if array.ndim == 1 and array.size and array.dtype.kind in "biufUS" else None


def describe(variables: Variables) -> str:
    return ", ".join(f"{name} ({_shape(value)})" for name, value in variables.items()) or "none"


def _shape(value: Any) -> str:
    if isinstance(value, Unreadable):
        return f"{value.kind}, which is not read"
    if isinstance(value, list):
        nested = value and all(isinstance(row, list) for row in value)
        return f"cell array of {len(value)}" + (f" x {len(value[0])}" if nested else "")
    return " x ".join(map(str, getattr(value, "shape", ()))) or type(value).__name__
