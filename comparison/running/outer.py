"""The user's own splits into training and test rows."""

import copy
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold

from .examples import Examples
from .splits import Split, count, stratified

_FORMS = "a number of folds, a scikit-learn splitter, or a list of (train, test) indices"


def outer_splits(outer: Any, examples: Examples, hide: float, seed: int) -> tuple[Split, ...]:
    """Check the splits, and hide the share or number `hide` of the training labels in each."""
    if isinstance(outer, Integral):
        if int(outer) < 2:
            raise ValueError(f"outer must be 2 folds or more, not {outer}.")
        kind = StratifiedKFold if examples.groups is None else StratifiedGroupKFold
        outer = kind(outer, shuffle=True)
    if isinstance(outer, type) and hasattr(outer, "split"):
        name = outer.__name__
        raise ValueError(f"outer is the class {name}. Pass an instance, with brackets: {name}().")
    if isinstance(outer, str) or not (hasattr(outer, "split") or isinstance(outer, Iterable)):
        raise ValueError(f"outer must be {_FORMS}, not {outer!r}.")
    pairs: list[Any] = (
        _from_splitter(outer, examples, seed) if hasattr(outer, "split") else list(outer)
    )
    if len(pairs) == 2 and all(_is_flat(part) for part in pairs):
        pairs = [pairs]
    if not pairs:
        raise ValueError("outer holds no split.")
    splits = []
    for number, pair in enumerate(pairs):
        try:
            splits.append(_split(pair, examples, hide, np.random.default_rng([seed, number])))
        except ValueError as error:
            raise ValueError(f"Split {number} of outer: {error}") from None
    return tuple(splits)


def _from_splitter(
    splitter: BaseCrossValidator, examples: Examples, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the labelled rows. The others train, unless they are in the group of a test row."""
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    known, unknown = np.flatnonzero(examples.labeled), np.flatnonzero(~examples.labeled)
    if hasattr(splitter, "test_fold"):  # PredefinedSplit has an entry for every row
        return list(splitter.split())
    groups = examples.groups
    keywords = {} if groups is None else {"groups": groups[known]}
    pairs = []
    for train, test in splitter.split(known[:, None], examples.codes[known], **keywords):
        spare = unknown
        if groups is not None:
            spare = unknown[~np.isin(groups[unknown], groups[known[test]])]
        pairs.append((np.sort(np.concatenate([known[train], spare])), known[test]))
    return pairs


def _split(pair: Any, examples: Examples, hide: float, rng: np.random.Generator) -> Split:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"it is not a pair (train, test). outer must be {_FORMS}.")
    train, test = (_indices(part, len(examples)) for part in pair)
    shared, counts = np.intersect1d(train, test), np.bincount(test)
    if len(shared):
        raise ValueError(f"row {shared[0]} is both a training row and a test row.")
    if counts.max() > 1:
        raise ValueError(f"test row {counts.argmax()} is listed more than once. List it once.")
    groups, codes = examples.groups, examples.codes
    if groups is not None and np.isin(groups[train], groups[test]).any():
        raise ValueError("a group is on both sides. Use a splitter such as GroupKFold.")
    test = test[examples.labeled[test]]
    if not len(test):
        raise ValueError("no test row has a label.")
    inner_seed = int(rng.integers(2**31))
    pool = stratified(train[examples.labeled[train]], codes, rng, first=2)
    kept = pool[: max(len(pool) - count(hide, len(pool)), 0)]
    for code, label in enumerate(examples.classes.tolist()):
        if code not in codes[kept]:
            advice = " Hide fewer labels." if code in codes[pool] else ""
            raise ValueError(f"class {label!r} has no training label.{advice}")
    return Split(train, ~np.isin(train, kept), test, inner_seed)


def _is_flat(part: Any) -> bool:
    return hasattr(part, "__len__") and all(np.ndim(entry) == 0 for entry in part)


def _indices(part: ArrayLike, n_rows: int) -> np.ndarray:
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
        raise ValueError("train and test must each be a list of row numbers, or a mask of rows.")
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"rows are numbered from 0 to {n_rows - 1}, but it names {rows.min()} to {rows.max()}."
        )
    return rows.astype(int)
