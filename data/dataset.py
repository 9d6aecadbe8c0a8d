"""What every reader is asked, and what it returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
import psutil
from scipy.sparse import issparse

Key = str | int
Group = Key | Iterable[Key]


@dataclass(frozen=True)
class Options:
    """The keywords of `read`, which documents them."""

    label: Key | None = None
    views: Sequence[Group] | None = None
    id: Key | None = None
    ignore: Sequence[Key] = ()
    unlabeled: str | float | None = None
    header: int | Literal["auto"] | None = "auto"
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    samples: str | None = None

    def __post_init__(self) -> None:
        for name, allowed in ("decimal", (".", ",")), ("samples", ("rows", "columns")):
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}, not {value!r}.")
        if self.header not in ("auto", None) and not isinstance(self.header, int):
            raise ValueError(f"header must be 'auto', None or a row, not {self.header!r}.")
        if self.views is not None and not self.views:
            raise ValueError("views is empty. Leave it out to take every feature.")


@dataclass(frozen=True)
class Dataset:
    """Views and labels, with the names that a prediction needs.

    `columns` has one entry a view: its column names, or None if the file gives none. Passed back
    as `views=`, the names select the same features from another file, whatever their order there.
    """

    views: list[np.ndarray]
    y: np.ndarray | None
    ids: list[str] | None
    columns: list[list[str] | None]

    def __len__(self) -> int:
        return len(self.views[0] if self.views or self.y is None else self.y)


def members(group: Group) -> list[Key]:
    """The keys of a group of columns, which may be given as a single key."""
    return list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]


def dense(matrix: Any) -> np.ndarray:
    """A float array, since kernels and graphs are dense anyway."""
    if not issparse(matrix):
        return np.asarray(matrix, dtype=float)
    rows, columns = matrix.shape
    if (size := 8 * rows * columns) > psutil.virtual_memory().available:
        raise ValueError(
            f"a sparse {rows} x {columns} view needs {size / 1e9:.1f} GB as a dense array, which "
            "is more than the free memory. Reduce its features first, e.g. with TruncatedSVD."
        )
    return matrix.astype(float).toarray()


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for an error message."""
    shown = [repr(item) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")
