"""What a cell stands for: a number, a label or a missing value."""

import re
from collections.abc import Iterable, Sequence
from math import isnan, nan
from typing import Any
from unicodedata import normalize

import numpy as np

from .dataset import Hint, ReadError, listing

# What R, MATLAB, NumPy, Weka, databases and spreadsheets write for a missing value.
MISSING_MARKS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?"}
# Python's word for one is also a common class or category, as in None, Mild, Severe or None, 1, 2.
MISSING = MISSING_MARKS | {"None"}
# What a spreadsheet shows, and exports, in place of a formula that failed.
ERRORS = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}

_TRUTH = {"true": 1.0, "false": 0.0}
_OTHER = {".": ",", ",": "."}
_PLAIN = {
    mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?") for mark in _OTHER
}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}

LABEL_NAMES = {"y", "label", "labels", "class", "target", "gt", "gnd", "truth", "truelabel"}
# More distinct fractions than this are measurements, for which 1.1 and 1.10 are the same.
_MOST_CODES = 10


# Numbers as tables spell them: with a decimal point or comma, and perhaps grouped thousands.


def to_number(cell: str, mark: str, grouped: bool = False) -> float:
    """The value of a cell with the decimal mark `mark`, or NaN if it has none."""
    if _PLAIN[mark].fullmatch(cell):
        return float(cell.replace(mark, "."))
    # 1.234,5 has one reading; 1.234 among decimal commas may be a slip, so it needs `grouped`.
    if (grouped or mark in cell) and _GROUPED[mark].fullmatch(cell):
        return float(re.sub(rf"[^-\d{mark}]", "", cell).replace(mark, "."))
    return nan


def to_feature(cell: str, mark: str, grouped: bool = False) -> float:
    """As `to_number`, and indicator columns may be written True and False."""
    return _TRUTH.get(cell.lower(), to_number(cell, mark, grouped))


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(form.fullmatch(cell) for form in (*_PLAIN.values(), *_GROUPED.values()))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read in one way only, if there is such a cell."""
    for cell in cells:
        marks = [
            mark for mark in _OTHER if any(f[mark].fullmatch(cell) for f in (_PLAIN, _GROUPED))
        ]
        if len(marks) == 1:
            return marks[0]
    return None


def is_ambiguous(cell: str, mark: str) -> bool:
    """Whether `mark` could be the cell's decimal mark or its thousands separator, as in 1.234."""
    return bool(_PLAIN[mark].fullmatch(cell) and _GROUPED[_OTHER[mark]].fullmatch(cell))


# One form for labels, whichever file they came from.


def labels_from_text(
    cells: Sequence[str], unlabeled: str | float | None, mark: str = ".", declared: bool = False
) -> list[Any]:
    """Numbers if every label is one, and otherwise strings; None where there is no label.

    Classes that a header has `declared` are taken as they are spelt.
    """
    marker = "" if unlabeled is None else str(unlabeled)
    classes = set(cells) - {"", marker}
    labels = [cell if cell in classes else None for cell in cells]
    names = classes if declared else classes - MISSING_MARKS
    numbers = {label: to_number(label, mark) for label in names}
    if not any(map(isnan, numbers.values())):
        _check_codes(numbers)
        values = labels_from_numbers([numbers.get(cell, nan) for cell in cells], unlabeled)
        if any(map(is_padded, numbers)):  # codes such as 01 would lose their zeros
            return [None if value is None else label for label, value in zip(labels, values)]
        return values
    if declared:
        return labels
    undecided = unlabeled is None or (marker != "" and marker not in cells)
    doubtful = sorted(classes & MISSING)
    if undecided and doubtful:
        raise ReadError(
            f"the label {doubtful[0]!r} could be a class or a missing label.",
            Hint("if it is missing", unlabeled=doubtful[0]),
            Hint("if it is a class", unlabeled=""),
        )
    check_spelling(classes | {unlabeled} if isinstance(unlabeled, str) else classes)
    return labels


def labels_from_numbers(values: Iterable[float], unlabeled: str | float | None) -> list[Any]:
    marker = to_number(str(unlabeled), ".")
    return [None if isnan(value) or value == marker else float(value) for value in values]


def is_padded(label: str) -> bool:
    return label[0] == "0" and label[1:2].isdigit()


def _check_codes(numbers: dict[str, float]) -> None:
    """1 and 1.0 are one class, but 1 and 01, or 1.1 and 1.10, may be two."""
    fractions = {value for value in numbers.values() if not value.is_integer()}
    if len(fractions) > _MOST_CODES and not any(map(is_padded, numbers)):
        return
    seen: dict[float, str] = {}
    for label, value in sorted(numbers.items()):
        other = seen.setdefault(value, label)
        padded = is_padded(label) or is_padded(other)
        if other != label and (padded or not value.is_integer()):
            raise ValueError(
                f"the labels {listing([other, label])} are one number. Spell them alike, or rename "
                "one if they are two classes."
            )


def check_spelling(classes: set[str], subject: str = "the labels") -> None:
    seen: dict[str, str] = {}
    # Single letters are exempt: in character recognition "a" and "A" are two classes.
    for label in sorted(classes):
        plain = normalize("NFKC", label).removesuffix(".")
        other = seen.setdefault(plain.casefold() if len(plain) > 1 else plain, label)
        if other != label:
            raise ValueError(
                f"{subject} {listing([other, label])} differ only in letter case, in width or by a "
                "full stop. Spell them alike, or rename one if they are different."
            )


def label_array(labels: list[Any]) -> np.ndarray:
    """Integers if possible; else floats with NaN, or objects with None, for unlabelled rows."""
    if any(isinstance(label, str) for label in labels):
        return np.array([f"{x:.15g}" if isinstance(x, float) else x for x in labels], dtype=object)
    y = np.array(labels, dtype=float)
    whole = np.all(np.abs(y) < 2**53) and np.all(y == np.round(y))
    return y.astype(int) if whole else y
