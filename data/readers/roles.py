"""Which variables of a MATLAB or NumPy file are its views, and which its labels."""

import re
from typing import Any

import numpy as np

from .dataset import ReadOptions
from .hints import Hint, ReadError
from .labels import LABEL_NAMES
from .variables import (
    Variables,
    as_vector,
    describe,
    is_cell,
    is_matrix,
    is_stack,
    is_view,
    kernel_axis,
)

_VIEW_NAMES = {"x", "data", "fea"}


def refusal(variables: Variables, fault: str, fix: str, *hints: Hint) -> ReadError:
    return ReadError(f"{fault}. Its variables are {describe(variables)}. {fix}.", *hints)


def _field(name: str) -> str:
    return name.rpartition(".")[2].casefold()


def find_variable(variables: Variables, key: str) -> str | None:
    found = [name for name in variables if name.casefold() == key.casefold()]
    return key if key in variables else found[0] if len(found) == 1 else None


def require_variable(variables: Variables, key: str) -> str:
    name = find_variable(variables, key)
    if name:
        return name
    raise refusal(variables, f"there is no variable {key!r}", "Choose among them")


def label_name(variables: Variables, options: ReadOptions, views: list[str]) -> str | None:
    if options.label is not None:
        return find_variable(variables, options.label) if isinstance(options.label, str) else None
    found = [name for name in variables if _field(name) in LABEL_NAMES and name not in views]
    vectors: list[Any] = [as_vector(variables[name]) for name in found]
    if not all(np.array_equal(vectors[0], vector) for vector in vectors[1:]):
        hints = [Hint(f"if they are in {name}", label=name) for name in found]
        fault = f"the labels could be {' or '.join(found)}"
        raise refusal(variables, fault, "Choose with label=", *hints)
    return found[0] if found else None


def view_names(variables: Variables, label: str | None, n_labels: int | None) -> list[str]:
    rest = {name: value for name, value in variables.items() if name != label}
    # Splits, test sets and the like have another number of rows than the labels.
    fitting = {name: value for name, value in rest.items() if _fits(value, n_labels)}
    # Try all variables before those that fit, so that a view of the wrong length is reported.
    names = _kernel_stack(fitting) or _evident_views(rest) or _evident_views(fitting)
    if names:
        return names
    fix = "Choose with views= and label=. A test set is not a second view"
    raise refusal(variables, "it is unclear where the views are", fix)


def _fits(value: Any, n_labels: int | None) -> bool:
    matrices = value if is_cell(value) else [value]
    return n_labels is None or all(n_labels in getattr(each, "shape", ()) for each in matrices)


def _stem(name: str) -> str:
    return _field(name).rstrip("0123456789")


def _candidates(variables: Variables) -> list[str]:
    """The cell arrays and matrices. A view of one feature is a vector, known by its name only."""
    matrices = [name for name, value in variables.items() if is_matrix(value)]
    stems = (set(map(_stem, matrices)) or _VIEW_NAMES) - {"arr_"}
    return [
        name
        for name, value in variables.items()
        if is_cell(value) or is_matrix(value) or (is_view(value) and _stem(name) in stems)
    ]


def _evident_views(variables: Variables) -> list[str]:
    """One cell array, one matrix, or numbered matrices."""
    found = _candidates(variables)
    cells = [name for name in found if is_cell(variables[name])]
    if cells:
        alone = not any(map(is_matrix, variables.values()))
        return cells if len(cells) == 1 and (alone or _field(cells[0]) in _VIEW_NAMES) else []
    numbered = all(name[-1].isdigit() for name in found) and len(set(map(_stem, found))) == 1
    if len(found) == 1 or numbered:
        return sorted(found, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    return []


def _kernel_stack(variables: Variables) -> list[str]:
    stacks = [name for name, v in variables.items() if is_stack(v) and kernel_axis(v) is not None]
    return stacks if len(stacks) == 1 and not _candidates(variables) else []


def check_no_labels(variables: Variables, views: list[str], n: int) -> None:
    """Refuse a file in which a vector with an unusual name could hold the labels."""
    others = {name: as_vector(value) for name, value in variables.items() if name not in views}
    found = [name for name, vector in others.items() if vector is not None and len(vector) == n > 1]
    if found:
        hints = [Hint(f"if they are in {name}", label=name) for name in found[:3]]
        fault = f"{' or '.join(found)} may hold the labels"
        none = Hint("if there are none", label=False)
        raise refusal(variables, fault, "Choose with label=", *hints, none)
