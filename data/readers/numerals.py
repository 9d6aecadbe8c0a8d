"""Numbers as tables spell them: with a decimal point or comma, and perhaps grouped thousands."""

import re
from collections.abc import Iterable
from math import nan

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


def to_number(cell: str, mark: str, grouped: bool = False) -> float:
    """The value of a cell with the decimal mark `mark`, or NaN if it has none."""
    if _PLAIN[mark].fullmatch(cell):
        return float(cell.replace(mark, "."))
    # 1.234,5 has one reading; 1.234 among decimal commas may be a slip, so it needs `grouped`.
    if (grouped or mark in cell) and _GROUPED[mark].fullmatch(cell):
        return float(re.sub(rf"[^-\d{mark}]", "", cell).replace(mark, "."))
    return nan


def to_feature(cell: str, mark: str, grouped: bool) -> float:
    """As `to_number`, and indicator columns may be written True and False."""
    return _TRUTH[cell.lower()] if cell.lower() in _TRUTH else to_number(cell, mark, grouped)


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
