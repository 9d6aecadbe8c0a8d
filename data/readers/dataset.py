"""What every reader is asked, what it returns, and what it raises."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import psutil
from scipy.sparse import csr_array, csr_matrix, issparse

from ...language.formulation import TaskName

Key = str | int
Group = Key | Iterable[Key]
View: TypeAlias = np.ndarray | csr_array
# What a reader found out about one view, and needs in order to read a test file in the same way.
# It is saved with a model, so it holds only plain values.
Origin = dict[str, Any]

_CHOICES = {
    "decimal": (".", ","),
    "samples": ("rows", "columns"),
    "categorical": ("onehot", "ordinal"),
    "missing": ("drop", "keep"),
}


@dataclass
class ReadOptions:
    """The keywords of `read`, which documents them, and what else is known about the file.

    `training` has the origins of the training views. `task` is that of the model, if it is known.
    `alone` is false if other files hold views or labels of the same samples.
    """

    label: Key | None = None
    views: Sequence[Group] | None = None
    id: Key | None = None
    ignore: Sequence[Key] = ()
    unlabeled: str | float | None = None
    header: int | Literal["auto"] | None = "auto"
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    samples: str | None = None
    categorical: str | None = None
    categorical_columns: Sequence[Key] = ()
    missing: str | None = None
    sparse: bool = False
    row_data: Mapping[str, Key] = field(default_factory=dict)
    training: Sequence[Origin] = ()
    task: TaskName | None = None
    alone: bool = True

    def __post_init__(self) -> None:
        """Bring the keywords to one form: a single key becomes a list, and row data a dict."""
        self.ignore = members(self.ignore)
        self.categorical_columns = members(self.categorical_columns)
        if not isinstance(self.row_data, Mapping):
            self.row_data = {str(key): key for key in members(self.row_data)}
        if self.views is not None:
            self.views = [g if isinstance(g, str) else members(g) for g in members(self.views)]
        for name, allowed in _CHOICES.items():
            value = getattr(self, name)
            if value not in (None, *allowed):
                raise ValueError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}, not {value!r}.")
        if self.header not in ("auto", None) and type(self.header) is not int:
            raise ValueError(f"header must be 'auto', None or a row, not {self.header!r}.")
        if self.views == []:
            raise ValueError("views is empty. Leave it out to take every feature.")
        if self.categorical_columns and not self.categorical:
            raise ValueError("categorical_columns= needs categorical=, which chooses the encoding.")

    @property
    def view_keys(self) -> list[Key]:
        """All that `views` lists."""
        return [key for group in self.views or () for key in members(group)]

    @property
    def keys(self) -> list[Key]:
        """The columns to which a keyword gives a role, without the positions of features."""
        names = [key for key in (*self.view_keys, self.id, self.label) if isinstance(key, str)]
        return [*names, *self.ignore, *self.row_data.values()]

    @property
    def origin(self) -> Origin:
        """That of the first training view in this file, or an empty one."""
        return self.training[0] if self.training else {}


@dataclass(frozen=True)
class Dataset:
    """Views and labels, with what a prediction needs.

    `columns` has one entry per view: its column names, or None if the file gives none. Passed back
    as `views=`, the names select the same features from another file, whatever their order there.
    If rows were dropped, `kept` says which of the file's rows are here; `ids` still lists them all.
    `label` is the name of the labels' column or variable. `recipe` is described in reading.py.
    """

    views: list[View]
    y: np.ndarray | None
    columns: list[list[str] | None]
    origins: list[Origin]
    row_data: dict[str, np.ndarray]
    label: str | None = None
    ids: Sequence[str] = ()
    kept: np.ndarray | None = None
    recipe: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        arrays = [*self.views, self.y, *self.row_data.values()]
        return next(array.shape[0] for array in arrays if array is not None)


class ViewsAndLabels(tuple[list[View], np.ndarray | None]):
    """The pair `(views, y)`, which also carries `row_data`."""

    row_data: dict[str, np.ndarray]


def members(group: object) -> list[Any]:
    """The keys of a group of columns, which may be given as a single key."""
    if isinstance(group, Iterable) and not isinstance(group, str):
        return list(group)
    return [] if group is None else [group]


# Views as dense or sparse matrices of floats.


def as_view(matrix: Any, sparse: bool) -> View:
    """A float array, or a CSR array if the matrix is sparse and may stay so."""
    if not issparse(matrix):
        return np.asarray(matrix, dtype=float)
    view = csr_array(matrix, dtype=float)
    if sparse:
        # Much of scikit-learn refuses 64-bit indices, and csr_matrix narrows them where they fit.
        return csr_array(csr_matrix((view.data, view.indices, view.indptr), shape=view.shape))
    rows, columns = matrix.shape
    size = 8 * rows * columns
    if size > psutil.virtual_memory().available:
        raise ReadError(
            f"a sparse {rows} x {columns} view needs {size / 1e9:.1f} GB as a dense array, which "
            "is more than the free memory.",
            Hint("to keep it sparse", sparse=True),
        )
    return view.toarray()


def is_symmetric(matrix: Any, tolerance: float = 1e-6) -> bool:
    if matrix.shape[0] != matrix.shape[1]:
        return False
    matrix = matrix.astype(float, copy=False)
    return abs(matrix - matrix.T).max() <= tolerance * abs(matrix).max()


# Errors that state a cause, and the keywords of `read` that address it.


class Hint:
    """Keywords, and the case in which they are the right ones."""

    def __init__(self, case: str, **keywords: object) -> None:
        self.case = case
        self.keywords = keywords

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.keywords.items())
        return f"{values} {self.case}"


class ReadError(ValueError):
    """The first fault that was found in a file. The command line prints its hints as flags."""

    def __init__(self, cause: str, *hints: Hint) -> None:
        super().__init__(f"{cause} Pass {'; or '.join(map(str, hints))}." if hints else cause)
        self.hints = hints


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for an error message. The middle of a long text is left out."""
    printer = reprlib.Repr()
    printer.maxstring, printer.maxlist = 60, limit
    return printer.repr(list(items))[1:-1]


def excerpt(value: object) -> str:
    return listing([value])
