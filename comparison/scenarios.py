"""What each run sees of the data: its split, its hidden labels, its noise and its scaling.

A `Scenario` is a data set with its `Split`s, and `Scenario.divide` gives the rows of one run.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold

from ..estimators.fitting.folds import Fold
from ..estimators.fitting.inputs import Scaling
from .examples import UNLABELED, Examples, View, dense_floats

_FORMS = "a number of folds, a scikit-learn splitter, or a list of (train, test) indices"
# Learns from the first list of views, and returns the second one transformed.
Preprocess = Callable[[list[View], list[View]], list[View]]
_NUMERIC = ["number", "bool"]


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers. `hidden` marks the training rows whose label no method sees."""

    train: np.ndarray
    hidden: np.ndarray
    test: np.ndarray
    seed: int


@dataclass(frozen=True, eq=False)
class Scenario:
    """Data and its splits. The points of a learning curve share a task and differ in `setting`."""

    task: str
    examples: Examples
    splits: Sequence[Split]
    preprocess: Preprocess | None = None
    setting: str = ""
    label_noise: float = 0.0
    feature_noise: float = 0.0

    def divide(self, split: Split) -> tuple[Examples, Examples]:
        """The training rows, with their noise and hidden labels, and the test rows."""
        train, test = self.examples.take(split.train), self.examples.take(split.test)
        seen, unseen = train.against(train), test.against(train)
        if self.feature_noise:
            rng = np.random.default_rng([split.seed, 1])  # not the stream that flips the labels
            seen = [_with_noise(view, self.feature_noise, rng) for view in seen]
        codes = np.where(split.hidden, UNLABELED, train.codes)
        codes = _flip_labels(codes, len(train.classes), self.label_noise, split.seed)
        train = replace(train, views=seen, codes=codes, columns=np.arange(len(train)))
        if self.preprocess is not None:
            source = preprocessing_views(train)
            seen, unseen = self.preprocess(source, seen), self.preprocess(source, unseen)
        return replace(train, views=seen), replace(test, views=unseen)


def preprocessing_views(train: Examples) -> list[View]:
    """The rows that preprocessing may learn from: for detectors, only those known to be normal."""
    if train.kind != "novelty detection":
        return train.views
    return train.take(np.flatnonzero(train.codes == 1)).views


def _with_noise(view: View, share: float, rng: np.random.Generator) -> View:
    """Add Gaussian noise of that share of each numeric column's standard deviation."""
    if isinstance(view, pd.DataFrame):
        numbers, noisy = view.select_dtypes("number"), view.copy()
        noisy[numbers.columns] = _with_noise(dense_floats(numbers), share, rng)
        return noisy
    values = dense_floats(view)
    deviations = np.ma.masked_invalid(values).std(axis=0).filled(0)
    return values + share * deviations * rng.standard_normal(values.shape)


def _flip_labels(codes: np.ndarray, n_classes: int, share: float, seed: int) -> np.ndarray:
    """Move that share of the labels to another class. A larger share extends a smaller one."""
    if share == 0:
        return codes
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(codes != UNLABELED))
    shifts = rng.integers(1, n_classes, len(rows))
    rows = rows[: round(share * len(rows))]
    flipped = codes.copy()
    flipped[rows] = (codes[rows] + shifts[: len(rows)]) % n_classes
    return flipped


# ---- Random, stratified splits ----


def draw_splits(
    codes: np.ndarray,
    *,
    test: int,
    labeled: int | None = None,
    unlabeled: int | None = None,
    hide: float = 0,
    sample: int | None = None,
    groups: np.ndarray | None = None,
    repeats: int,
    seed: int,
) -> list[Split]:
    """Draw one split per repeat from class numbers, in which UNLABELED marks a row without one.

    Out of `sample` rows, `test` are held out in whole groups. Of the rest, `labeled` keep their
    label (by default all but the share or number `hide`) and `unlabeled` (by default all the
    others) train without it. A repeat depends on nothing but `seed` and its number, so more
    repeats extend a run, and the points of a learning curve share their test rows.
    """
    groups = np.arange(len(codes)) if groups is None else groups
    known = np.flatnonzero(codes != UNLABELED)
    n_classes = len(np.unique(codes[known]))

    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        inner_seed = int(rng.integers(2**31))
        rows = stratified(known, codes, rng)[:sample]
        held_out = _whole_groups(rows, codes, groups, test, rng)
        pool = rows[~np.isin(rows, held_out)]
        if len(np.unique(codes[pool])) < n_classes:
            raise ValueError(
                "A class has no training row left. Lower test_size, or drop the classes "
                "that have only one row or one group."
            )
        # Two labels per class come first: cross-validation needs them, however rare the class.
        pool = stratified(pool, codes, rng, first=2)
        n_labeled = len(pool) - count(hide, len(pool)) if labeled is None else labeled
        n_hidden = len(pool) - n_labeled if unlabeled is None else unlabeled
        if n_labeled < n_classes:
            raise ValueError(
                f"That leaves {max(n_labeled, 0)} of {len(pool)} training labels for "
                f"{n_classes} classes. Hide fewer labels."
            )
        if n_hidden < 0 or n_labeled + n_hidden > len(pool):
            raise ValueError(f"Only {len(pool)} rows are left to train on. Ask for fewer.")
        spare = np.flatnonzero((codes == UNLABELED) & ~np.isin(groups, groups[held_out]))
        train = np.concatenate([pool[:n_labeled], pool[len(pool) - n_hidden :], spare])
        # Neighbour searches break ties by position, so the order must not reveal the classes.
        order = rng.permutation(len(train))
        splits.append(Split(train[order], order >= n_labeled, held_out, inner_seed))
    return splits


def count(size: float, total: int) -> int:
    """A number of rows, given as that number or as a share of `total`."""
    return round(size * total) if size < 1 else int(size)


def stratified(
    rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator, first: int = 0
) -> np.ndarray:
    """Shuffle so that every prefix has the classes' proportions, after `first` rows of each."""
    rows = rng.permutation(rows)
    position = np.empty(len(rows))
    for code in np.unique(codes[rows]):
        members = codes[rows] == code
        rank = np.arange(members.sum())
        position[members] = np.where(rank < first, rank - first, (rank + 0.5) / len(rank))
    return rows[np.argsort(position, kind="stable")]


def _whole_groups(
    rows: np.ndarray, codes: np.ndarray, groups: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows of as many groups as it takes to reach `size`."""
    own = groups[rows]
    _, leaders = np.unique(own, return_index=True)
    order = groups[stratified(rows[leaders], codes, rng)]
    enough = np.searchsorted(np.bincount(own)[order].cumsum(), size) + 1
    return np.sort(rows[np.isin(own, order[:enough])])


# ---- The user's own splits ----


def outer_splits(outer: Any, examples: Examples, hide: float, seed: int) -> list[Split]:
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
    if len(pairs) == 2 and all(map(_is_flat, pairs)):
        pairs = [pairs]
    if not pairs:
        raise ValueError("outer holds no split.")
    splits = []
    for number, pair in enumerate(pairs):
        try:
            splits.append(_split(pair, examples, hide, np.random.default_rng([seed, number])))
        except ValueError as error:
            raise ValueError(f"Split {number} of outer: {error}") from None
    return splits


def _from_splitter(splitter: BaseCrossValidator, examples: Examples, seed: int) -> list[Fold]:
    """Split the labelled rows. The others train, unless they are in the group of a test row."""
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    if hasattr(splitter, "test_fold"):  # PredefinedSplit has an entry for every row
        return list(splitter.split())
    known, groups = np.flatnonzero(examples.known), examples.groups
    keywords = {} if groups is None else {"groups": groups[known]}
    pairs = []
    for train, test in splitter.split(known[:, None], examples.codes[known], **keywords):
        spare = ~examples.known
        if groups is not None:
            spare &= ~np.isin(groups, groups[known[test]])
        pairs.append((np.sort(np.r_[known[train], np.flatnonzero(spare)]), known[test]))
    return pairs


def _split(pair: Any, examples: Examples, hide: float, rng: np.random.Generator) -> Split:
    """Check one pair (train, test), and choose the labels to hide."""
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
    test = test[examples.known[test]]
    if not len(test):
        raise ValueError("no test row has a label.")
    inner_seed = int(rng.integers(2**31))
    pool = stratified(train[examples.known[train]], codes, rng, first=2)
    kept = pool[: max(len(pool) - count(hide, len(pool)), 0)]
    for code, label in enumerate(examples.classes.tolist()):
        if code not in codes[kept]:
            advice = " Hide fewer labels." if code in codes[pool] else ""
            raise ValueError(f"class {label!r} has no training label.{advice}")
    return Split(train, ~np.isin(train, kept), test, inner_seed)


def _is_flat(part: Any) -> bool:
    return hasattr(part, "__len__") and all(np.ndim(entry) == 0 for entry in part)


def _indices(part: ArrayLike, n_rows: int) -> np.ndarray:
    """Row numbers, from a list of them or a mask."""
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


# ---- The estimators' scaling of columns, for any model ----
#
# A missing value stays NaN.


def scale_views(scale: str, source: list[View], views: list[View]) -> list[View]:
    """The views, scaled by the statistics of those in `source`."""
    return [ScaleColumns(scale).fit([rows]).transform(view) for rows, view in zip(source, views)]


standardize = partial(scale_views, "standard")


class ScaleColumns(TransformerMixin, BaseEstimator):
    """The same scaling as a step of a pipeline, which is given the views joined side by side."""

    def __init__(self, scale: str) -> None:
        self.scale = scale

    def fit(self, X: View | list[View], y: object = None) -> Self:
        """With a list, each view is scaled as it would be alone: only a dense one is shifted."""
        views = X if isinstance(X, list) else [X]
        scalings = [Scaling.of(_numbers(view), self.scale) for view in views]
        self.scaling_ = Scaling(*map(np.concatenate, zip(*scalings)))
        return self

    def transform(self, X: View) -> View:
        values = self.scaling_.apply(_numbers(X))
        if not isinstance(X, pd.DataFrame):
            return values
        scaled = X.copy()
        scaled[X.select_dtypes(_NUMERIC).columns] = values
        return scaled


def _numbers(view: View) -> View:
    """The numeric columns."""
    if sparse.issparse(view):
        return view
    return dense_floats(view.select_dtypes(_NUMERIC) if isinstance(view, pd.DataFrame) else view)
