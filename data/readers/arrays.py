"""MATLAB and NumPy files: from variables to views, labels and row data."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .dataset import Dataset, Group, ReadOptions, View, members
from .hints import Hint, ReadError
from .labels import label_array, labels_from_numbers, labels_from_text
from .matrices import as_view
from .orientation import orient
from .roles import check_no_labels, find_variable, label_name, refusal, require_variable, view_names
from .variables import Variables, as_vector, is_cell, is_matrix, is_stack, is_view, kernel_axis


def read_arrays(variables: Variables, options: ReadOptions, rows_by_default: bool) -> Dataset:
    found = {name: find_variable(variables, str(key)) for name, key in options.row_data.items()}
    aside = {name: variables[key] for name, key in found.items() if key}
    variables = {name: value for name, value in variables.items() if name not in found.values()}
    groups = options.views or ()
    named = [require_variable(variables, group) for group in groups if isinstance(group, str)]
    label = label_name(variables, options, named)
    y = _labels(variables, label, options) if label else None
    n_labels = None if y is None else len(y)
    names = named or _as_in_training(variables, options) or view_names(variables, label, n_labels)
    axis = options.origin.get("axis", kernel_axis(variables[names[0]]))
    matrices = {key: v for name in names for key, v in _matrices(variables, name, axis).items()}

    in_a_column = not isinstance(options.label, str | bool | None)
    if in_a_column:
        samples = options.samples or options.origin.get("samples") or "rows"
        views = [_only_matrix(matrices, samples)]
    else:
        # The slices of a stack are kernels, whose rows are the samples.
        usual = options.origin.get("samples") or ("rows" if axis is not None else None)
        views, samples = orient(matrices, n_labels, options.samples, rows_by_default, usual)
    views = [as_view(view, options.sparse) for view in views]
    n, width = views[0].shape
    if options.label is None and y is None and not options.training:
        check_no_labels(variables, names, n)

    columns: list[int | None] = list(range(width))
    if in_a_column:
        y, columns = _label_column(views[0], options)
    if len(named) < len(groups):
        views = [_columns(views, columns, group) for group in groups]
    elif in_a_column:
        views = [views[0][:, [column for column in columns if column is not None]]]
    origin = {
        "kind": "arrays",
        "variables": names,
        "samples": samples,
        "width": width,
        "axis": axis,
    }
    return Dataset(
        views,
        y,
        columns=[None] * len(views),
        origins=[origin] * len(views),
        row_data={name: _row_values(name, value, n) for name, value in aside.items()},
    )


def _as_in_training(variables: Variables, options: ReadOptions) -> list[str]:
    """The variables that were views in training, or else the file's only stack of kernels."""
    names = options.origin.get("variables", [])
    if all(name in variables for name in names):
        return names
    stacks = [name for name, value in variables.items() if is_stack(value)]
    return stacks if options.origin.get("axis") is not None and len(stacks) == 1 else []


def _labels(variables: Variables, name: str, options: ReadOptions) -> np.ndarray:
    vector = as_vector(variables[name])
    if vector is None:
        fault = f"{name} is not a row or column of numbers or text"
        fix = (
            "Choose the labels with label= and the views with views=, or save one label per sample"
        )
        raise refusal(variables, fault, fix)
    if vector.dtype.kind in "US":
        cells = np.char.strip(vector.astype(str)).tolist()
        return label_array(labels_from_text(cells, options.unlabeled))
    return label_array(labels_from_numbers(vector.astype(float), options.unlabeled))


def _matrices(variables: Variables, name: str, axis: int | None) -> Variables:
    value = variables[name]
    if is_stack(value):
        value = list(np.moveaxis(value, 2 if axis is None else axis, 0))
    if is_cell(value):
        return {f"{name}{{{number}}}": view for number, view in enumerate(value, 1)}
    if is_view(value):
        return {name: value}
    fault = f"{name} is neither a real matrix nor a row or column of cells that hold them"
    raise refusal(variables, fault, "Choose others with views=")


def _only_matrix(matrices: Variables, samples: str) -> Any:
    if len(matrices) > 1:
        raise ValueError(
            f"a position as label= is a column of one matrix, but there are {len(matrices)}. "
            "Name the matrix with views=, or the variable of the labels with label=."
        )
    (matrix,) = matrices.values()
    if matrix.ndim == 1:
        return matrix[None]
    return matrix.T if samples == "columns" else matrix


def _label_column(matrix: View, options: ReadOptions) -> tuple[np.ndarray | None, list[int | None]]:
    """The labels, and the matrix's column for each position, with None for that of the labels."""
    width = matrix.shape[1]
    full_width = options.origin.get("width") or width
    if options.label not in range(-full_width, full_width) or full_width < 2:
        raise ValueError(
            f"its matrix has {width} columns, so {options.label} is not a label column."
        )
    position = int(options.label or 0) % full_width
    if width == full_width - 1:  # a test file without labels
        return None, [*range(position), None, *range(position, width)]
    if width != full_width:
        raise ValueError(f"its matrix has {width} columns, but that for training had {full_width}.")
    column = as_view(matrix[:, [position]], sparse=False).ravel()
    settled = options.samples or options.training or options.task == "regression"
    if not settled and _has_fractions(column) and _row_is_whole(matrix, int(options.label or 0)):
        raise ReadError(
            f"column {options.label} of its matrix holds fractions, but row {options.label} "
            "holds whole numbers, which could be classes.",
            Hint("if the samples are in columns", samples="columns"),
            Hint("if the column holds the targets", samples="rows"),
        )
    y = label_array(labels_from_numbers(column, options.unlabeled))
    return y, [*range(position), None, *range(position + 1, width)]


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[np.isfinite(values)] % 1).any())


def _row_is_whole(matrix: View, row: int) -> bool:
    exists = -matrix.shape[0] <= row < matrix.shape[0]
    return exists and not _has_fractions(as_view(matrix[[row], :], sparse=False))


def _columns(views: list[View], columns: list[int | None], group: Group) -> View:
    positions: list[Any] = members(group)
    if len(views) > 1 or not positions or not all(p in range(len(columns)) for p in positions):
        raise ValueError(
            "views= must be names of variables, or groups of column positions in a single matrix; "
            f"the file's views have {[view.shape[1] for view in views]} columns."
        )
    chosen = [columns[p] for p in positions]
    if None in chosen:
        raise ValueError(f"views= includes column {columns.index(None)}, which holds the labels.")
    return views[0][:, chosen]


def _row_values(name: str, value: Any, n: int) -> np.ndarray:
    if is_matrix(value) and n in value.shape:
        matrix = value.toarray() if issparse(value) else value
        return matrix if len(matrix) == n else matrix.T
    vector = as_vector(value)
    if vector is None or len(vector) != n:
        raise ValueError(f"the row data {name!r} does not have one entry for each of {n} samples.")
    if vector.dtype.kind in "US":
        return np.array([cell.strip() or None for cell in vector.astype(str).tolist()], object)
    return label_array(vector.tolist())
