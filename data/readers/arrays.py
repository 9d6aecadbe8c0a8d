"""MATLAB and NumPy files: which variables are the views and which the labels."""

import re
from typing import Any

import numpy as np

from ..dataset import Dataset, Group, Options, dense, members
from . import labels
from .orientation import orient
from .variables import Variables, as_vector, describe, is_cell, is_matrix, is_view

_VIEW_NAMES = {"x", "data", "fea"}


def read_arrays(variables: Variables, options: Options, rows_by_default: bool) -> Dataset:
    groups = options.views or ()
    named = [require_variable(variables, group) for group in groups if isinstance(group, str)]
    label = _label_name(variables, options, named)
    names = named or _view_names(variables, label)
    y = _labels(variables, label, options) if label else None
    matrices = {key: dense(view) for name in names for key, view in _views(variables, name).items()}
    views = orient(matrices, None if y is None else len(y), options.samples, rows_by_default)
    if options.label is None and y is None:
        _check_no_labels(variables, names, len(views[0]))
    if len(named) < len(groups):
        views = [_columns(views, group) for group in groups]
    return Dataset(views, y, None, [None] * len(views))


def _refusal(variables: Variables, fault: str, fix: str) -> ValueError:
    return ValueError(f"{fault}. Its variables are {describe(variables)}. {fix}.")


def _field(name: str) -> str:
    return name.rpartition(".")[2].casefold()


def _find(variables: Variables, key: str) -> str | None:
    found = [name for name in variables if name.casefold() == key.casefold()]
    return key if key in variables else found[0] if len(found) == 1 else None


def require_variable(variables: Variables, key: str) -> str:
    if name := _find(variables, key):
        return name
    raise _refusal(variables, f"there is no variable {key!r}", "Choose among them")


def _label_name(variables: Variables, options: Options, views: list[str]) -> str | None:
    if options.label is not None:
        return None if options.label is False else _find(variables, str(options.label))
    found = [name for name in variables if _field(name) in labels.LABEL_NAMES and name not in views]
    vectors: list[Any] = [as_vector(variables[name]) for name in found]
    if not all(np.array_equal(vectors[0], vector) for vector in vectors[1:]):
        fault = f"the labels could be {' or '.join(found)}"
        raise _refusal(variables, fault, f"Choose with label={found[0]!r}")
    return found[0] if found else None


def _labels(variables: Variables, name: str, options: Options) -> np.ndarray:
    vector = as_vector(variables[name])
    if vector is None:
        fault = f"{name} is not a row or column of numbers or text"
        fix = "Choose the labels with label= and the views with views=, or save one label a sample"
        raise _refusal(variables, fault, fix)
    if vector.dtype.kind in "US":
        cells = np.char.strip(vector.astype(str)).tolist()
        return labels.to_array(labels.from_text(cells, options.unlabeled))
    return labels.to_array(labels.from_numbers(vector.astype(float), options.unlabeled))


def _view_names(variables: Variables, label: str | None) -> list[str]:
    rest = {name: value for name, value in variables.items() if name != label}
    cells = [name for name in rest if is_cell(rest[name])]
    matrices = [name for name in rest if is_matrix(rest[name])]
    if len(cells) == 1 and (not matrices or _field(cells[0]) in _VIEW_NAMES):
        return cells
    # A view of one feature, or of one sample, is a vector and is known by its name only.
    stems = {name: _field(name).rstrip("0123456789") for name in rest if is_view(rest[name])}
    wanted = ({stems[name] for name in matrices} or _VIEW_NAMES) - {"arr_"}
    found = [name for name in stems if name in matrices or stems[name] in wanted]
    numbered = all(name[-1].isdigit() for name in found) and len({stems[n] for n in found}) == 1
    if not cells and (len(found) == 1 or numbered):
        return sorted(found, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    example = cells[:1] or found or ["X"]
    raise _refusal(variables, "it is unclear where the views are", f"Choose with views={example}")


def _views(variables: Variables, name: str) -> Variables:
    value = variables[name]
    if is_cell(value):
        return {f"{name}{{{number}}}": view for number, view in enumerate(value, 1)}
    if is_view(value):
        return {name: value}
    fault = f"{name} is neither a real matrix nor a cell array of them"
    raise _refusal(variables, fault, "Choose others with views=")


def _check_no_labels(variables: Variables, views: list[str], n: int) -> None:
    """Labels under an unusual name must not pass for a file without labels."""
    for name, value in variables.items():
        vector = None if name in views else as_vector(value)
        if vector is not None and len(vector) == n > 1:
            fix = f"Pass label={name!r} if so, or label=False if there are none"
            raise _refusal(variables, f"{name} may hold the labels", fix)


def _columns(views: list[np.ndarray], group: Group) -> np.ndarray:
    positions: list[Any] = members(group)
    if len(views) > 1 or not positions or not all(p in range(views[0].shape[1]) for p in positions):
        raise ValueError(
            "views= must be names of variables, or groups of column positions in a single matrix; "
            f"the file's views have {[view.shape[1] for view in views]} columns."
        )
    return views[0][:, positions]
