"""A task under one setting, and the part of it that one split shows to the methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .examples import UNLABELED, Examples, View, dense_floats
from .splits import Split

# Learns from the first list of views, and returns the second one transformed.
Preprocess = Callable[[list[View], list[View]], list[View]]


@dataclass(frozen=True, eq=False)
class Scenario:
    """Data and its splits. The points of a learning curve share a task and differ in `setting`."""

    task: str
    examples: Examples
    splits: tuple[Split, ...]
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
            seen = [with_noise(view, self.feature_noise, rng) for view in seen]
        codes = np.where(split.hidden, UNLABELED, train.codes)
        codes = flip_labels(codes, len(train.classes), self.label_noise, split.seed)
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


def with_noise(view: View, share: float, rng: np.random.Generator) -> View:
    """Add Gaussian noise of that share of each numeric column's standard deviation."""
    if isinstance(view, pd.DataFrame):
        numbers, noisy = view.select_dtypes("number"), view.copy()
        noisy[numbers.columns] = with_noise(dense_floats(numbers), share, rng)
        return noisy
    values = dense_floats(view)
    deviations = np.ma.masked_invalid(values).std(axis=0).filled(0)
    return values + share * deviations * rng.standard_normal(values.shape)


def flip_labels(codes: np.ndarray, n_classes: int, share: float, seed: int) -> np.ndarray:
    """Move that share of the labels to another class. A larger share extends a smaller one."""
    if share == 0:
        return codes
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(codes != UNLABELED))
    shifts = rng.integers(1, n_classes, len(rows))
    n_flipped = round(share * len(rows))
    rows, shifts = rows[:n_flipped], shifts[:n_flipped]
    flipped = codes.copy()
    flipped[rows] = (codes[rows] + shifts) % n_classes
    return flipped
