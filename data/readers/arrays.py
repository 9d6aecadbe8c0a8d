"""MATLAB and NumPy files: from their variables to views, labels and row data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.io.matlab import MatlabOpaque, loadmat, matfile_version, varmats_from_mat
from scipy.sparse import csc_array, issparse

from .dataset import (
    Dataset,
    Group,
    Hint,
    Key,
    Origin,
    ReadError,
    ReadOptions,
    View,
    as_view,
    is_symmetric,
    members,
)
from .values import LABEL_NAMES, has_fractions, label_array, labels_from_numbers, labels_from_text

# The classes of MATLAB that are not objects.
_PLAIN = re.compile(r"|double|single|u?int\d+|logical|char|cell|struct|canonical empty")

Variables = dict[str, Any]

_VIEW_NAMES = {"x", "data", "fea"}


def read_arrays(variables: Variables, options: ReadOptions, rows_by_default: bool) -> Dataset:
    """Choose the variables, turn the views so that rows are samples, and split their columns."""
    found = {name: _find_variable(variables, key) for name, key in options.row_data.items()}
    aside = {name: variables[key] for name, key in found.items() if key}
    variables = {name: value for name, value in variables.items() if name not in found.values()}
    groups = options.views or ()
    named = [require_variable(variables, group) for group in groups if isinstance(group, str)]
    label = _label_name(variables, options, named)
    y = _labels(variables, label, options) if label else None
    n_labels = 0 if y is None else len(y)
    names = named or _view_names(variables, label, n_labels, options.origin)
    axis = _kernel_axis(variables[names[0]], options.origin)
    matrices = {key: v for name in names for key, v in _matrices(variables, name, axis).items()}

    # The slices of a stack are kernels, whose rows are the samples.
    in_a_column = not isinstance(options.label, str | bool | None)
    in_rows = rows_by_default or in_a_column or axis is not None
    usual = options.origin.get("samples") or ("rows" if in_rows else None)
    samples = options.samples or (usual if _sizes(matrices, n_labels, usual) else None)
    if in_a_column:
        views, y, position = _split_labels(matrices, samples, options)
    else:
        views, samples = _orient(matrices, n_labels, samples)
        position = None
    views = [as_view(view, options.sparse) for view in views]
    n, width = views[0].shape
    width += in_a_column
    if options.label is None and y is None and not options.training:
        # A vector with an unusual name could hold them.
        others = [name for name in variables if name not in names]
        unusual = [name for name in others if len(_as_vector(variables[name])) == n > 1]
        if unusual:
            raise _which_labels(variables, unusual)
    if len(named) < len(groups):
        views = [_columns(views, position, width, group) for group in groups]
    origin = {
        "kind": "arrays",
        "variables": names,
        "samples": samples,
        "width": width,
        "axis": axis,
    }
    row_data = {name: _row_values(name, value, n) for name, value in aside.items()}
    return Dataset(views, y, [None] * len(views), [origin] * len(views), row_data, label)


def _labels(variables: Variables, name: str, options: ReadOptions) -> np.ndarray:
    vector = _as_vector(variables[name])
    if not vector:
        raise _refusal(
            variables,
            f"{name} is not a row or column of numbers or text",
            "Choose the labels with label= and the views with views=, or save one label per sample",
        )
    if isinstance(vector[0], str):
        return labels_from_text(vector, options.unlabeled)
    return labels_from_numbers(vector, options.unlabeled)


def _matrices(variables: Variables, name: str, axis: int | None) -> Variables:
    value = variables[name]
    if _dimensions(value) == 3:
        value = list(np.moveaxis(value, 2 if axis is None else axis, 0))
    if _is_cell(value):
        return {f"{name}{{{number}}}": view for number, view in enumerate(value, 1)}
    if _is_view(value):
        return {name: value}
    fault = f"{name} is neither a real matrix nor a row or column of cells that hold them"
    raise _refusal(variables, fault, "Choose others with views=")


def _split_labels(
    matrices: Variables, samples: str | None, options: ReadOptions
) -> tuple[list[View], np.ndarray | None, int]:
    """The features of the only matrix, the labels, and the position of their column."""
    matrix, *others = matrices.values()
    if others:
        raise ValueError(
            f"a position as label= is a column of one matrix, but there are {len(matrices)}. "
            "Name the matrix with views=, or the variable of the labels with label=."
        )
    readings = _readings(matrix, samples)
    matrix = as_view(readings[min(readings)], sparse=True)  # a vector is one sample
    height, width = matrix.shape
    full_width = options.origin.get("width") or width
    label: Any = options.label
    if label not in range(-full_width, full_width) or full_width < 2:
        raise ValueError(f"its matrix has {width} columns, so {label} is not a label column.")
    position = label % full_width
    if width == full_width - 1:  # a test file without labels
        return [matrix], None, position
    if width != full_width:
        raise ValueError(f"its matrix has {width} columns, but that for training had {full_width}.")
    column = as_view(matrix[:, [position]], sparse=False).ravel()
    settled = options.samples or options.training or options.task == "regression"
    has_row = label in range(-height, height)
    if not settled and has_row and has_fractions(column) and not has_fractions(matrix[[label]]):
        raise ReadError(
            f"column {label} of its matrix holds fractions, but row {label} "
            "holds whole numbers, which could be classes.",
            Hint("if the samples are in columns", samples="columns"),
            Hint("if the column holds the targets", samples="rows"),
        )
    y = labels_from_numbers(column, options.unlabeled)
    return [matrix[:, np.arange(width) != position]], y, position


def _columns(views: list[View], label: int | None, width: int, group: Group) -> View:
    """Positions and `width` count the column of the labels, which the view has lost."""
    features = [position for position in range(width) if position != label]
    positions = members(group)
    if label in positions:
        raise ValueError(f"views= includes column {label}, which holds the labels.")
    if len(views) > 1 or not positions or not set(positions) <= set(features):
        raise ValueError(
            "views= must be names of variables, or groups of column positions in a single matrix; "
            f"the file's views have {[view.shape[1] for view in views]} columns."
        )
    return views[0][:, np.searchsorted(features, positions)]


def _row_values(name: str, value: Any, n: int) -> np.ndarray:
    if _is_matrix(value) and n in value.shape:
        matrix = value.toarray() if issparse(value) else value
        return matrix if len(matrix) == n else matrix.T
    vector = _as_vector(value)
    if len(vector) != n:
        raise ValueError(f"the row data {name!r} does not have one entry for each of {n} samples.")
    return label_array([None if entry == "" else entry for entry in vector])


# Which variables are the views, and which the labels.


def _refusal(variables: Variables, fault: str, fix: str, *hints: Hint) -> ReadError:
    """An error that lists the file's variables with their shapes."""
    shapes = ", ".join(f"{name} ({_shape(value)})" for name, value in variables.items())
    return ReadError(f"{fault}. Its variables are {shapes or 'none'}. {fix}.", *hints)


def _field(name: str) -> str:
    return name.rpartition(".")[2].casefold()


def _find_variable(variables: Variables, key: Key) -> str | None:
    """By exact name, or else by name in any letter case."""
    alike = [name for name in variables if name.casefold() == str(key).casefold()]
    found = [name for name in alike if name == key] or alike
    return found[0] if len(found) == 1 else None


def require_variable(variables: Variables, key: Key) -> str:
    name = _find_variable(variables, key)
    if name:
        return name
    raise _refusal(variables, f"there is no variable {key!r}", "Choose among them")


def _label_name(variables: Variables, options: ReadOptions, views: list[str]) -> str | None:
    if options.label is not None:
        return _find_variable(variables, options.label)
    found = [name for name in variables if _field(name) in LABEL_NAMES and name not in views]
    if len({tuple(_as_vector(variables[name])) for name in found}) > 1:
        raise _which_labels(variables, found)
    return found[0] if found else None


def _view_names(
    variables: Variables, label: str | None, n_labels: int, training: Origin
) -> list[str]:
    """The variables that held the views in training, or else those that leave no doubt."""
    if training and set(training["variables"]) <= set(variables):
        return training["variables"]
    rest = {name: value for name, value in variables.items() if name != label}
    # Splits, test sets and the like have another number of rows than the labels.
    fitting = {name: value for name, value in rest.items() if _fits(value, n_labels)}
    stacks = [name for name, value in fitting.items() if _kernel_axis(value, training) is not None]
    if len(stacks) == 1 and (training or not _candidates(fitting)):
        return stacks
    # Try all variables before those that fit, so that a view of the wrong length is reported.
    names = _evident_views(rest) or _evident_views(fitting)
    if names:
        return names
    fix = "Choose with views= and label=. A test set is not a second view"
    raise _refusal(variables, "it is unclear where the views are", fix)


def _fits(value: Any, n_labels: int) -> bool:
    matrices = value if _is_cell(value) else [value]
    return not n_labels or all(n_labels in getattr(each, "shape", ()) for each in matrices)


def _stem(name: str) -> str:
    return _field(name).rstrip("0123456789")


def _candidates(variables: Variables) -> list[str]:
    """The cell arrays and matrices. A view of one feature is a vector, known by its name only."""
    matrices = [name for name, value in variables.items() if _is_matrix(value)]
    stems = (set(map(_stem, matrices)) or _VIEW_NAMES) - {"arr_"}
    return [
        name
        for name, value in variables.items()
        if _is_cell(value) or _is_matrix(value) or (_is_view(value) and _stem(name) in stems)
    ]


def _evident_views(variables: Variables) -> list[str]:
    """One cell array, one matrix, or numbered matrices."""
    found = _candidates(variables)
    cells = [name for name in found if _is_cell(variables[name])]
    if cells:
        alone = not any(map(_is_matrix, variables.values()))
        return cells if len(cells) == 1 and (alone or _field(cells[0]) in _VIEW_NAMES) else []
    numbered = all(name[-1].isdigit() for name in found) and len(set(map(_stem, found))) == 1
    found.sort(key=lambda name: (len(name), name.casefold()))  # X2 before X10
    return found if len(found) == 1 or numbered else []


def _which_labels(variables: Variables, names: list[str]) -> ReadError:
    return _refusal(
        variables,
        f"the labels could be {' or '.join(names)}",
        "Choose with label=",
        *(Hint(f"if they are in {name}", label=name) for name in names[:3]),
        Hint("if there are none", label=False),
    )


# Whether the matrices hold their samples in rows or in columns.


def _orient(
    views: dict[str, View], n_labels: int, samples: str | None
) -> tuple[list[View], str | None]:
    """The views with one row per sample, and where their samples lay if that is the same for all.

    The number of samples is the size that all of them share.
    """
    sizes = _sizes(views, n_labels, samples)
    shapes = ", ".join(f"{name} is {_shape(view)}" for name, view in views.items())
    if not sizes:
        labels = f", and there are {n_labels} labels" if n_labels else ""
        where = f" in their {samples}" if samples else ""
        raise ValueError(f"the numbers of samples{where} do not agree: {shapes}{labels}.")
    n = max(sizes)
    # A square view gets the orientation of the other views, if they agree.
    sides = [side for side in ("rows", "columns") if _sizes(views, n, side)]
    if len(sides) == 1:
        (samples,) = sides
    square = (view for view in views.values() if view.shape == (n, n))
    if len(sizes - {1}) > 1 or not (samples or all(map(is_symmetric, square))):
        hints = [Hint(f"if the samples are {side}", samples=side) for side in ("rows", "columns")]
        if len(views) == 1 and not n_labels:
            hints.insert(0, Hint("(or another position) if a column holds the labels", label=-1))
        raise ReadError(
            f"samples could be rows or columns, as a view is square or both sizes fit: {shapes}.",
            *hints,
        )
    return [_readings(view, samples)[n] for view in views.values()], samples


def _sizes(views: dict[str, View], n_labels: int, samples: str | None) -> set[int]:
    """The numbers of samples that all the views, and the labels, may have."""
    shared = set.intersection(*(set(_readings(view, samples)) for view in views.values()))
    return shared & {n_labels} if n_labels else shared


def _readings(view: View, samples: str | None) -> dict[int, View]:
    """For each number of samples that the view may have, the view with that many rows."""
    if view.ndim == 1:  # one feature of many samples, or one sample
        return {len(view): view[:, None], 1: view[None]}
    sides = {"columns": view.T, "rows": view}
    return {each.shape[0]: each for side, each in sides.items() if samples in (side, None)}


# The variables of either kind of file in one form: arrays, and lists for cell arrays.


@dataclass(frozen=True)
class Unreadable:
    """Stands for a variable that is no use as data, so that an error can name its type."""

    kind: str


def load_variables(path: Path) -> Variables:
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npz":
                return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            is_hdf5 = matfile_version(file)[0] == 2
            return dict(sorted(_flattened(_load_v73(file) if is_hdf5 else _load_v5(file))))
    except MemoryError:
        raise
    except Exception as error:  # the libraries report damage with many kinds of exception
        raise ValueError(
            f"it is damaged, or is neither a MATLAB file nor an .npz file of plain arrays "
            f"({error}). Save it again with -v7 or -v7.3, or with one array per view: "
            "numpy.savez(path, X1=X1, X2=X2, y=y)."
        ) from error


def _flattened(struct: Variables, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value


def _load_v5(file: BinaryIO) -> Variables:
    variables = loadmat(file, squeeze_me=True, spmatrix=False)
    if isinstance(variables.get("None"), MatlabOpaque):
        # SciPy before 1.18 calls every object "None", so each is loaded alone.
        del variables["None"]
        for name, stream in varmats_from_mat(file):
            if name == "None":
                value = loadmat(stream)[name]
                variables[_text(value["s0"])] = value
    return {name: _unpacked(value) for name, value in variables.items()}


def _unpacked(value: Any) -> Any:
    """A struct as a dict, and a cell array as a list, or as its only cell."""
    if not isinstance(value, np.ndarray):
        return value
    names = value.dtype.names
    if names and isinstance(value, MatlabOpaque):  # the numbers in an object are only its handle
        return Unreadable(f"MATLAB {_text(value['s2' if 's2' in names else '_Class'])}")
    if names:
        return {name: _unpacked(value[name]) for name in names}
    if value.ndim == 0:
        return _unpacked(value.item())
    return list(map(_unpacked, value)) if value.dtype == object else value


def _text(value: Any) -> str:
    return np.ravel(value).astype(str).item()


def _load_v73(file: BinaryIO) -> Variables:
    # Imported here because it is slow to load and most users never need it.
    import h5py

    def value_of(node: Any) -> Any:
        kind = _text(node.attrs.get("MATLAB_class", ""))
        if not _PLAIN.fullmatch(kind):
            return Unreadable(f"MATLAB {kind}")
        if "MATLAB_empty" in node.attrs:
            return np.empty(0)
        if "MATLAB_sparse" in node.attrs:
            parts = tuple(node.get(name, []) for name in ("data", "ir", "jc"))
            return csc_array(parts, (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1))
        if isinstance(node, h5py.Group):
            return {name: value_of(each) for name, each in node.items() if name[0] != "#"}
        array = node[()].T  # HDF5 holds the transpose
        if array.dtype.names:
            return Unreadable("complex array")
        if kind == "char":  # each row is one string
            array = np.ascontiguousarray(array, np.uint32).view(f"U{array.shape[-1]}")
        if array.dtype == object:
            for index, reference in np.ndenumerate(array):
                array[index] = value_of(node.file[reference])
        return _unpacked(array.squeeze())

    with h5py.File(file) as root:
        return value_of(root)


def _dimensions(value: Any) -> int:
    """That of a real array with entries, and otherwise 0. The slices of a 3-D one may be views."""
    is_real = (issparse(value) or isinstance(value, np.ndarray)) and value.dtype.kind in "biuf"
    return value.ndim if is_real and 0 not in value.shape else 0


def _is_matrix(value: Any) -> bool:
    return _dimensions(value) == 2 and 1 not in value.shape


def _kernel_axis(value: Any, training: Origin) -> int | None:
    """The axis along which a 3-D array is a stack of Gram matrices, if it is one.

    Those of test rows are not symmetric, and lie as in training.
    """
    if _dimensions(value) != 3:
        return None
    axes = (axis for axis in (2, 0) if all(map(is_symmetric, np.moveaxis(value, axis, 0))))
    return training.get("axis", next(axes, None))


def _is_cell(value: Any) -> bool:
    """Whether this is a cell array of views."""
    return isinstance(value, list) and bool(value) and all(map(_is_view, value))


def _is_view(value: Any) -> bool:
    return _dimensions(value) in (1, 2)


def _as_vector(value: Any) -> list[Any]:
    """The numbers or strings of a row, a column or a cell array. Anything else has none."""
    if _is_cell(value):
        # Some files repeat the labels once per view.
        first, *others = map(_as_vector, value)
        return first if all(other == first for other in others) else []
    if isinstance(value, list):
        # An empty cell is an unlabelled row.
        value = ["" if getattr(item, "size", 1) == 0 else item for item in value]
        if not all(map(np.isscalar, value)):
            return []
    if issparse(value) and 1 in value.shape:
        value = value.toarray()
    array = np.atleast_1d(np.squeeze(value))
    if _is_matrix(array):
        # Likewise as the equal columns, or rows, of a matrix.
        repeated = [m[0] for m in (array.T, array) if np.array_equal(m[:-1], m[1:], equal_nan=True)]
        array = np.squeeze(repeated)
    if array.dtype.kind in "US":
        array = np.char.strip(array.astype(str))
    return array.tolist() if array.ndim == 1 and array.dtype.kind in "biufU" else []


def _shape(value: Any) -> str:
    if isinstance(value, Unreadable):
        return f"{value.kind}, which is not read"
    if isinstance(value, list):
        nested = value and all(isinstance(row, list) for row in value)
        return f"cell array of {len(value)}" + (f" x {len(value[0])}" if nested else "")
    return " x ".join(map(str, getattr(value, "shape", ()))) or type(value).__name__
