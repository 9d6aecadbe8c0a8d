"""LIBSVM's sparse text format: `label index:value index:value ...`."""

import io
import re

import numpy as np
from scipy.sparse import csr_array

from ..dataset import Dataset, Group, Options, dense, members
from . import labels

_LINE = re.compile(
    r"^[-+.,\d]*(?:[ \t]+qid:\d+)?(?:[ \t]*(?<!\S)\d+:[^\s:,;]+)+[ \t]*(?:#.*)?$", re.M
)


def is_libsvm(text: str) -> bool:
    """These files often end in .txt or in nothing, so their first lines must tell."""
    return bool(_LINE.search(text, endpos=10_000))


def read_libsvm(text: str, options: Options) -> Dataset:
    # Imported here because it is slow to load and most users never need it.
    from sklearn.datasets import load_svmlight_file

    try:
        # The multi-label mode is the one that accepts a line with no label.
        X, tags = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, multilabel=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it is not in LIBSVM's 'label index:value' format ({error}).") from error
    if not tags:
        raise ValueError("it is empty.")
    for index, tag in enumerate(tags, 1):
        if len(tag) > 1:
            raise ValueError(f"sample {index} has the labels {tag}. Keep one label a sample.")
    first = 0 if 0 in X.indices else 1
    groups = [_indices(group, first) for group in options.views or [range(X.shape[1] - first)]]
    # Zeros are not written, so a file may stop short of the features that were asked for.
    width = max(X.shape[1], *(max(group) + 1 for group in groups))
    X = csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
    y = labels.from_numbers((tag[0] if tag else np.nan for tag in tags), options.unlabeled)
    return Dataset(
        [dense(X[:, group]) for group in groups],
        labels.to_array(y) if any(tags) and options.label is not False else None,
        None,
        [[str(index) for index in group] for group in groups],
    )


def _indices(group: Group, first: int) -> list[int]:
    """A feature's name is its index as the file writes it; positions count from 0."""
    keys = members(group)
    if not keys or not all(str(key).isdecimal() for key in keys):
        raise ValueError("each view needs one or more features, e.g. views=[range(10)].")
    return [int(key) if isinstance(key, str) else key + first for key in keys]
