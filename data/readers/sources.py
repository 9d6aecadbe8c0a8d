"""Recognise a file's format, and load its cells or variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .arff import is_arff, parse_arff
from .cells import Rows, find_delimiter, sheet_rows, text_rows
from .dataset import ReadOptions
from .layout import FileTable
from .libsvm import Libsvm, is_libsvm, parse_libsvm
from .tables import parse_table
from .variables import Variables, load_mat, load_npz

_WORKBOOKS = {".xlsx", ".xlsm"}
TABLES = {".csv", ".tsv", ".txt", *_WORKBOOKS}
_LIBSVM = {".libsvm", ".svm", ".svmlight"}
ARRAYS = {".mat": load_mat, ".npz": load_npz}
# Binary files that would otherwise be reported as badly encoded text.
_UNSUPPORTED = {".xls", ".ods", ".npy", ".pkl", ".h5", ".parquet", ".zip", ".gz", ".bz2", ".xz"}


@dataclass(frozen=True)
class Cells:
    """A table whose header has not been looked for yet."""

    rows: Rows
    delimiter: str | None = None


Source = FileTable | Variables | Libsvm
Contents = Source | Cells


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Put the file's path before the message of a reader's error."""
    try:
        yield
    except ValueError as error:
        error.args = (f"{path}: {error}",)
        raise


def load(path: Path, options: ReadOptions) -> Contents:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such file.")
    with naming_file(path):
        if suffix in _UNSUPPORTED:
            raise ValueError(f"{suffix} files are not read. Unpack it, or save it as CSV or .npz.")
        if suffix in ARRAYS:
            return ARRAYS[suffix](path)
        if suffix in _WORKBOOKS:
            return Cells(sheet_rows(path, options.sheet, options.decimal))
        text = _text(path, options.encoding)
        lines = text.split("\n")
        if suffix == ".arff" or is_arff(lines):
            return parse_arff(lines)
        if suffix in _LIBSVM or (suffix not in (".csv", ".tsv") and is_libsvm(lines)):
            return parse_libsvm(lines)
        delimiter = find_delimiter(text)
        return Cells(text_rows(text, delimiter), delimiter)


def _text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it cannot be read as text ({error}). Save it as UTF-8, or name its encoding with "
            'encoding=, such as "cp1252" or "utf-16".'
        ) from error


def kind_of(contents: Contents) -> str:
    if isinstance(contents, Cells | FileTable):
        return "table"
    return "libsvm" if isinstance(contents, Libsvm) else "arrays"


def laid_out(path: Path, contents: Contents, options: ReadOptions) -> Source:
    if not isinstance(contents, Cells):
        return contents
    with naming_file(path):
        return replace(parse_table(contents.rows, options), delimiter=contents.delimiter)
