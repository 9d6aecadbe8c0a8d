"""Users' files: choose a reader for each, and join what they return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..dataset import Dataset, Group, Key, Options, members
from .arrays import read_arrays, require_variable
from .cells import find_delimiter, read_text, sheet_rows, text_rows
from .columns import require
from .joining import Part, join
from .layout import Table
from .libsvm import is_libsvm, read_libsvm
from .tables import parse_table, read_label_table, read_table
from .variables import Variables, load_mat, load_npz

File = str | PathLike[str]
Source = Table | Variables | str

_WORKBOOKS = {".xlsx", ".xlsm"}
TABLES = {".csv", ".tsv", ".txt", *_WORKBOOKS}
_LIBSVM = {".libsvm", ".svm", ".svmlight"}
ARRAYS = {".mat": load_mat, ".npz": load_npz}
# Binary files that would otherwise be reported as badly encoded text.
_UNSUPPORTED = {".xls", ".ods", ".npy", ".pkl", ".h5", ".parquet", ".zip", ".gz", ".bz2", ".xz"}


def read(
    path: File | Sequence[File],
    label: Key | PathLike[str] | None = None,
    *,
    views: Sequence[Group] | None = None,
    id: Key | None = None,
    ignore: Key | Sequence[Key] = (),
    unlabeled: str | float | None = None,
    header: int | Literal["auto"] | None = "auto",
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    samples: str | None = None,
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Read `(list_of_views, y)` from MATLAB, CSV, TSV, xlsx, .npz or LIBSVM files.

    Views are dense float arrays with one row a sample. Unlabelled rows are NaN among numbers and
    None among strings; y is None if there are no labels. A file that could be read in two ways
    raises a ValueError that names the keyword to pass.

    Parameters
    ----------
    path : a file, or a list of files with one view each.
    label : the column or variable of the labels, or a table that holds only labels and ids. By
        default a usual name such as "label", "class" or "y" is looked for; False turns that off.
    views : one entry a view. In a table, a list of columns or a pattern such as "fou_*"; in a
        MATLAB or .npz file, a variable. Columns are names, or positions counted from 0.
    id : the column by which rows are matched across tables.
    ignore : columns of a table to leave out.
    unlabeled : a label that, like an empty one, marks an unlabelled row.
    header : the number of rows above a table's header, or None if it has no header.
    decimal : the decimal mark, "." or ",". Giving it also allows thousands separators.
    encoding : the encoding of text files.
    sheet : the name of a worksheet.
    samples : "rows" or "columns", for a MATLAB or .npz file whose shapes do not tell.
    """
    data = read_dataset(
        path,
        label,
        views=views,
        id=id,
        ignore=ignore,
        unlabeled=unlabeled,
        header=header,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        samples=samples,
    )
    return data.views, data.y


def read_dataset(
    path: File | Sequence[File],
    label: Key | PathLike[str] | None = None,
    *,
    predicting: bool = False,
    views: Sequence[Group] | None = None,
    ignore: Key | Sequence[Key] = (),
    **keywords: Any,
) -> Dataset:
    """As `read`, with row ids and column names.

    When `predicting`, the columns named by `label` and `ignore` may be absent.
    """
    paths = [Path(p).expanduser() for p in ([path] if isinstance(path, str | PathLike) else path)]
    if not paths:
        raise ValueError("path is an empty list. Give at least one file.")
    label_file = _label_file(label)
    options = Options(
        label=None if label_file or isinstance(label, PathLike) else label,
        views=None if views is None else [views] if isinstance(views, str) else list(views),
        ignore=members(ignore),
        **keywords,
    )
    sources = [(path, _open(path, options)) for path in paths]
    _check_applicable(sources, options)
    if not predicting:
        _check_found(sources, options)
    parts = _read_all(sources, options)
    if label_file:
        parts.append((label_file, _read_labels(label_file, replace(options, views=None))))
    return join(parts, by_id=options.id is not None)


def _label_file(label: object) -> Path | None:
    if isinstance(label, PathLike) or (
        isinstance(label, str) and Path(label).suffix.lower() in TABLES
    ):
        return Path(label).expanduser()
    return None


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Readers say what is wrong; this says in which file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error.__cause__


def _open(path: Path, options: Options) -> Source:
    """A table, the variables of an array file, or the text of a LIBSVM file."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such file.")
    with _blaming(path):
        if suffix in _UNSUPPORTED:
            raise ValueError(f"{suffix} files are not read. Unpack it, or save it as CSV or .npz.")
        if suffix in ARRAYS:
            return ARRAYS[suffix](path)
        if suffix in _WORKBOOKS:
            return parse_table(sheet_rows(path, options.sheet, options.decimal), options)
        text = read_text(path, options.encoding)
        if suffix in _LIBSVM or (suffix not in (".csv", ".tsv") and is_libsvm(text)):
            return text
        delimiter = find_delimiter(text)
        return replace(parse_table(text_rows(text, delimiter), options), delimiter=delimiter)


def _read_all(sources: list[tuple[Path, Source]], options: Options) -> list[Part]:
    parts: list[Part] = []
    groups = list(options.views or ())
    for path, source in sources:
        # With several files, each that holds features takes the next group of columns.
        own = replace(options, views=groups[:1] or None) if len(sources) > 1 else options
        with _blaming(path):
            data = _read_one(path, source, own)
        parts.append((path, data))
        groups = groups[bool(data.views) :]
    files = sum(bool(data.views) for _, data in parts)
    if len(sources) > 1 and options.views and len(options.views) != files:
        raise ValueError(
            f"views= has {len(options.views)} entries, but {files} of the files hold features. "
            "Give one entry for each."
        )
    return parts


def _read_one(path: Path, source: Source, options: Options) -> Dataset:
    if isinstance(source, Table):
        return read_table(source, options)
    if isinstance(source, str):
        return read_libsvm(source, options)
    return read_arrays(source, options, rows_by_default=path.suffix.lower() == ".npz")


def _read_labels(path: Path, options: Options) -> Dataset:
    table = _open(path, options)
    with _blaming(path):
        if not isinstance(table, Table):
            raise ValueError("a file of labels must be a CSV, TSV or xlsx table.")
        return read_label_table(table, options)


def _check_found(sources: list[tuple[Path, Source]], options: Options) -> None:
    """A name may be in any one of the files, but one that is in none is a mistake."""
    for key in (options.label, *options.ignore):
        if key is None or key is False:
            continue
        errors = []
        for path, source in sources:
            try:
                with _blaming(path):
                    _look_up(source, key)
                break
            except ValueError as error:
                errors.append(str(error))
        else:
            raise ValueError(" ".join(errors))


def _look_up(source: Source, key: Key) -> None:
    if isinstance(source, Table):
        require(source, key)
    elif isinstance(source, dict):
        require_variable(source, str(key))


def _check_applicable(sources: list[tuple[Path, Source]], options: Options) -> None:
    """Passing over these keywords would return other data than was asked for."""
    if options.ignore and not any(isinstance(source, Table) for _, source in sources):
        raise ValueError("ignore= is for tables. Choose what to read with views=.")
    if options.samples == "columns" and not any(isinstance(source, dict) for _, source in sources):
        raise ValueError("samples='columns' is for .mat and .npz files. Save one row a sample.")
