"""LIBSVM's sparse text format: `label index:value index:value ...`."""

import re
from array import array

import numpy as np
from scipy.sparse import csr_array

from .dataset import Dataset, Group, ReadOptions, as_view, excerpt, is_symmetric, members
from .values import labels_from_numbers

_LINE = re.compile(
    r"\s*[-+.,\deE]*(?:\s+qid:\d+)?(?:\s*(?<!\S)\d+:(?:\s+(?=[-+.\d]))?[^\s:,;]+)+\s*(?:#.*)?"
)
_OPENING_LINES = 1000


def is_libsvm(lines: list[str]) -> bool:
    """These files often end in .txt or in nothing, so their first lines must tell."""
    return any(map(_LINE.fullmatch, lines[:_OPENING_LINES]))


def _parse(lines: list[str]) -> tuple[csr_array, list[float]]:
    """The matrix, whose column j holds the values with the index j, and the labels.

    scikit-learn's reader refuses unsorted indices, and its errors do not name the line.
    """
    y, values, indices, ends = [], array("d"), array("I"), [0]
    for number, line in enumerate(lines, 1):
        # The test rows of a precomputed kernel may give "?" as their serial number.
        # LIBSVM allows white space after a colon.
        words = re.sub(r":\s+", ":", line).partition("#")[0].replace("0:?", "0:nan", 1).split()
        if not words:
            continue
        try:
            y.append(np.nan if ":" in words[0] else float(words.pop(0)))
            pairs = [word.split(":") for word in words if not word.startswith("qid:")]
            row = {int(index): float(value) for index, value in pairs}
            indices.extend(row)
        except (ValueError, OverflowError):
            raise ValueError(
                f"row {number} ({excerpt(line)}) is not in LIBSVM's format: one label, then "
                "index:value for each feature."
            ) from None
        if len(row) < len(pairs):
            raise ValueError(f"row {number} ({excerpt(line)}) repeats an index.")
        values.extend(row.values())
        ends.append(len(values))
    if not y:
        raise ValueError("it is empty.")
    shape = len(y), max(indices, default=0) + 1
    return csr_array((values, indices, ends), shape=shape).sorted_indices(), y


def read_libsvm(lines: list[str], options: ReadOptions) -> Dataset:
    """The features or the precomputed kernel, with the indices of the training file if any."""
    X, y = _parse(lines)
    origin = options.origin
    uses_zero = 0 in X.indices
    serials = _kernel_columns(X) if uses_zero and not origin else None
    kernel = origin.get("kernel", serials is not None)
    first = origin.get("first", int(kernel or not uses_zero))
    if uses_zero and first and not kernel:
        raise ValueError("it uses the index 0, but the indices of the training file started at 1.")
    groups = [_indices(group, first) for group in options.views or ()]
    groups = groups or [serials or _indices(range(X.shape[1] - first), first)]
    # Zeros are not written, so a file may stop short of the features that were asked for.
    X.resize(len(y), max(map(max, groups)) + 1)
    labelled = options.label is not False and not np.isnan(y).all()
    return Dataset(
        [as_view(X[:, group], options.sparse and not kernel) for group in groups],
        labels_from_numbers(y, options.unlabeled) if labelled else None,
        [list(map(str, group)) for group in groups],
        [{"kind": "libsvm", "first": first, "kernel": kernel}] * len(groups),
        {},
    )


def _kernel_columns(X: csr_array) -> list[int] | None:
    """If index 0 holds the serial numbers of a precomputed kernel, that kernel's indices."""
    serials = X[:, [0]].toarray().ravel()
    n, width = X.shape
    if len(set(serials).intersection(range(1, width))) == n > 1:
        columns = serials.astype(int).tolist()
        square = X[:, columns]
        if square.diagonal().any() and is_symmetric(square, 1e-4):
            return columns
    # Test rows are numbered in order, or not at all.
    if np.isnan(serials).all() or (n > 2 and np.array_equal(serials, np.arange(1, n + 1))):
        return list(range(1, width))
    return None


def _indices(group: Group, first: int) -> list[int]:
    """A feature's name is its index as the file writes it; positions count from 0."""
    keys = members(group)
    if not keys or not all(str(key).isdecimal() for key in keys):
        raise ValueError("each entry of views= must hold one or more positions of features.")
    return [int(key) if isinstance(key, str) else key + first for key in keys]


def zero_may_be_unlabelled(data: Dataset) -> bool:
    """SVMlight gives its unlabelled rows the label 0, but to LIBSVM that is a third class."""
    libsvm = any(origin["kind"] == "libsvm" for origin in data.origins)
    return libsvm and data.y is not None and set(data.y.tolist()) == {-1, 0, 1}
