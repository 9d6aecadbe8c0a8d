"""What a cell stands for: a number, a label or a missing value."""

import re
from collections.abc import Collection, Mapping, Sequence
from math import isnan, nan
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .dataset import Hint, ReadError, as_view, listing

# What R, MATLAB, NumPy, Weka, databases and spreadsheets write for a missing value. #NV, #N/B and
# #N/D are Excel's #N/A in other languages.
MISSING_MARKS = {
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "#NV",
    "#N/B",
    "#N/D",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<NA>",
    "?",
}
# Python's word for one is also a common class or category, as in None, Mild, Severe or None, 1, 2.
MISSING = MISSING_MARKS | {"None"}

# Usual names of the labels. "y" is kept apart, since it is also a coordinate, a unit and an answer.
LABEL_WORDS = {"label", "labels", "class", "target", "gt", "gnd", "truth", "truelabel"}
LABEL_NAMES = LABEL_WORDS | {"y"}
# More distinct numbers than this are measurements, not the codes of classes.
MOST_CODES = 10

_TRUTH = {"true": 1.0, "false": 0.0}
# For each decimal mark, a plain number or one with thousands, whose separator is group 1.
# Fortran writes its exponents with a D.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:(?:[eE][-+]?|D[-+])\d+)?"
        rf"|[1-9]\d{{0,2}}(?![{mark}])([.,'’\s])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?)"
    )
    for mark in ".,"
}
# A currency before a number; or after it a symbol, a word of its own, or a common unit. Other
# letters that touch a number belong to a category, as in 3G or 2nd.
_UNIT = re.compile(
    r"(?<![\w.,])(?:[A-Z]{0,2}[$€£¥₹]|EUR|USD|GBP|CHF)\s*|(?<=\d)"
    r"(?:\s*[%‰$€£¥₹℃]|\s*°[CF]?|\s+[^\W\d]\w*|[kmµ]?g|[kcmµn]?m[²³]?|m?[ls]|min|h"
    r"|[kMGT]?Hz|[kMGT]B)(?:/\w+)?(?=\)?$)"
)
# Accounts write a negative number as (5) or 5-.
_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")
_FULL_WIDTH = str.maketrans("．，－％", ".,-%")


# Numbers as tables spell them: with a decimal point or comma, grouped thousands, or a unit.


def decimal_marks(cell: str) -> str:
    """The decimal marks with which the cell is a number. For 1.234 that is both."""
    return "".join(mark for mark in ".," if _NUMBER[mark].fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def to_number(cell: str, mark: str) -> float:
    """The value of a cell with the decimal mark `mark`, or NaN if it has none."""
    number = _NUMBER[mark].fullmatch(cell)
    if not number:
        return nan
    return float(cell.replace(number[1] or " ", "").replace(",", ".").replace("D", "e"))


def to_feature(cell: str, mark: str) -> float:
    """As `to_number`, and indicator columns may be written True and False."""
    return _TRUTH.get(cell.lower(), to_number(cell, mark))


def split_unit(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as "20 €" or "($5)". None if it holds no number."""
    cell = cell.translate(_FULL_WIDTH)
    number = _NEGATIVE.sub(r"-\1\2", _UNIT.sub("", cell))
    return (number, "".join(_UNIT.findall(cell)).strip()) if is_number(number) else None


# One form for labels, whichever file they came from.


def labels_from_text(
    cells: Sequence[str], unlabeled: str | float | None, mark: str = ".", declared: bool = False
) -> np.ndarray:
    """Numbers if every label is one, and otherwise strings.

    Classes that a header has `declared` are taken as they are spelt.
    """
    marker = "" if unlabeled is None else str(unlabeled)
    classes = set(cells) - {"", marker}
    labels = np.array([cell if cell in classes else None for cell in cells], dtype=object)
    names = classes if declared else classes - MISSING_MARKS
    numbers = {label: to_number(label, mark) for label in names}
    if not any(map(isnan, numbers.values())):
        # 1 and 1.0 are one class, but 1 and 01, or 1.1 and 1.10, may be two.
        padded = has_padding(numbers)
        codes = {label: value for label, value in numbers.items() if padded or value % 1}
        if padded or len(set(codes.values())) <= MOST_CODES:
            _check_distinct(codes, "the labels", "are one number")
        y = labels_from_numbers(list(map(numbers.get, cells)), unlabeled)
        labels[np.isnan(y)] = None
        return labels if padded else y  # codes such as 01 keep their zeros
    if declared:
        return labels
    doubtful = classes & MISSING
    if doubtful and unlabeled != "" and unlabeled not in cells:
        raise ReadError(
            f"the label {min(doubtful)!r} could be a class or a missing label.",
            Hint("if it is missing", unlabeled=min(doubtful)),
            Hint("if it is a class", unlabeled=""),
        )
    check_spelling(classes | {marker}, "the labels")
    return labels


def labels_from_numbers(values: Any, unlabeled: str | float | None) -> np.ndarray:
    y = np.array(values, dtype=float)
    y[y == to_number(str(unlabeled), ".")] = nan
    return label_array(y)


def has_fractions(values: Any) -> bool:
    return bool((as_view(values, sparse=False) % 1 > 0).any())


def has_padding(numbers: Collection[str]) -> bool:
    return any(re.match(r"0\d", number) for number in numbers)


def check_spelling(classes: set[str], subject: str) -> None:
    plain = {label: normalize("NFKC", label).removesuffix(".") for label in classes if label}
    # Single letters are exempt: in character recognition "a" and "A" are two classes.
    forms = {label: text.casefold() if len(text) > 1 else text for label, text in plain.items()}
    _check_distinct(forms, subject, "differ only in letter case, in width or by a full stop")


def _check_distinct(forms: Mapping[str, object], subject: str, fault: str) -> None:
    """Refuse two spellings with one form."""
    seen: dict[object, str] = {}
    for label in sorted(forms):
        other = seen.setdefault(forms[label], label)
        if other != label:
            raise ValueError(
                f"{subject} {listing([other, label])} {fault}. Spell them alike, or rename one if "
                "they are different."
            )


def label_array(labels: Any) -> np.ndarray:
    """Integers if possible; else floats with NaN, or objects with None, for unlabelled rows."""
    if any(isinstance(label, str) for label in labels):
        texts = [x if isinstance(x, str) else None if pd.isna(x) else f"{x:.15g}" for x in labels]
        return np.array(texts, dtype=object)
    y = np.array(labels, dtype=float)
    whole = np.all((abs(y) < 2**53) & (y == y.round()))
    return y.astype(int) if whole else y
