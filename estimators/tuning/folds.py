"""Cross-validation that scores labelled rows only."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold

from ..fitting.labels import encode


class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Unlabelled rows join every training fold.

    With `groups`, the labelled rows of a group stay together.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As in scikit-learn's `StratifiedKFold`.
    unlabeled : object
        The value in y that marks an unlabelled row, as in `Classifier`.

    Examples
    --------
    >>> from twinview import LabeledKFold
    >>> [test.tolist() for _, test in LabeledKFold(2).split(None, [0, 1, None, 0, 1])]
    [[0, 1], [3, 4]]
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: Any = None,
        unlabeled: Any = np.nan,
    ) -> None:
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state
        self.unlabeled = unlabeled

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        labels = encode(y, self.unlabeled)
        rows = np.flatnonzero(labels.known)
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        kept = None if groups is None else np.asarray(groups)[rows]
        for _, test in splitter.split(rows, labels.codes[rows], kept):
            yield np.setdiff1d(np.arange(len(labels.codes)), rows[test]), rows[test]
