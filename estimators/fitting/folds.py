"""Cross-validation that scores labelled rows only."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from ...errors import warn
from .options import Seed, whole
from .tasks import Labels, encode, split_labels

# The numbers of the training rows, and of the held-out rows.
Fold = tuple[np.ndarray, np.ndarray]


@dataclass(eq=False, repr=False)
class LabeledKFold(KFold):
    """Stratified folds of the labelled rows. Unlabelled rows join every training fold.

    With `groups`, the labelled rows of a group stay together.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As in scikit-learn's `StratifiedKFold`.
    unlabeled : object
        The value in y that marks an unlabelled row, as in `Classifier`.
    stratify : bool
        Pass False for a regression, whose y holds no classes.

    Examples
    --------
    >>> from twinview import LabeledKFold
    >>> [test.tolist() for _, test in LabeledKFold(2).split(None, [0, 1, None, 0, 1])]
    [[0, 1], [3, 4]]
    """

    __metadata_request__split = {"groups": True}

    n_splits: int = 5
    _: KW_ONLY
    shuffle: bool = False
    random_state: Seed = None
    unlabeled: object = np.nan
    stratify: bool = True

    def split(
        self, X: object, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        known, values = split_labels(y, self.unlabeled)
        rows, strata = np.flatnonzero(known), None
        kind = KFold if groups is None else GroupKFold
        if self.stratify and not (len(values) and np.all(values == values[0])):
            strata = encode(y, self.unlabeled).codes[rows]
            kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        kept = None if groups is None else np.asarray(groups)[rows]
        for _, test in splitter.split(rows, strata, kept):
            yield np.setdiff1d(np.arange(len(known)), rows[test]), rows[test]


def _check_groups(groups: np.ndarray, scored: np.ndarray, n_folds: int) -> None:
    """`Classifier.fit` takes weights in the place where `Search.fit` takes groups."""
    hint = "The third argument of Search.fit is groups. Pass weights as sample_weight=."
    if groups.shape != scored.shape:
        raise ValueError(f"groups has shape {groups.shape}, for {len(scored)} rows. {hint}")
    count = len(set(groups[scored].tolist()))
    if count < n_folds:
        raise ValueError(f"{n_folds} folds need as many groups, but there are {count}. {hint}")
    if groups.dtype.kind == "f" and np.any(groups[np.isfinite(groups)] % 1):
        if len(np.unique(groups)) == len(groups):
            raise ValueError(f"groups holds fractions, and no two are equal. {hint}")
        warn(f"groups holds fractions, which look like weights. {hint}")


def search_folds(
    cv: int | BaseCrossValidator | Iterable[Fold],
    labels: Labels,
    weights: np.ndarray,
    groups: ArrayLike | None,
    random_state: Seed,
) -> list[Fold]:
    """For a search or a calibration. Only rows with a label and a positive weight are held out.

    In a regression every labelled row has the same code, so the folds are not stratified.
    """
    codes, scored = labels.codes, labels.known & (weights > 0)
    if isinstance(cv, Integral):
        classes = labels.classes.tolist()
        counts = np.bincount(codes[scored], minlength=len(classes))
        if counts.min() < 2:
            subject = f"Class {classes[counts.argmin()]!r}" if classes else "y"
            raise ValueError(f"{subject} has one labelled row; Search and calibrate=True need two.")
        n_splits = min(whole(cv, "cv", 2), counts.min())
        splitter = LabeledKFold(n_splits, shuffle=True, random_state=random_state)
    else:
        splitter = check_cv(cv)
    if groups is not None:
        needed = splitter.n_splits if isinstance(splitter, LabeledKFold) else 1
        _check_groups(np.asarray(groups), scored, needed)
    y = np.where(scored, codes, np.nan) if isinstance(splitter, LabeledKFold) else labels.values
    folds = [
        (np.asarray(train), np.asarray(test)[scored[test]])
        for train, test in splitter.split(codes, y, groups)
        if scored[test].any()
    ]
    if not folds:
        raise ValueError("No fold of cv holds a labelled row to score.")
    return folds
