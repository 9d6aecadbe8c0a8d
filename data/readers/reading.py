"""`read`: load each of a user's files, pass it to the reader for its format, and join the results.

The readers are tables.py, arrays.py and libsvm.py. Each takes `ReadOptions` and gives a `Dataset`.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import webencodings

from ...errors import warn
from .arrays import Variables, load_variables, read_arrays, require_variable
from .dataset import (
    Dataset,
    Group,
    Hint,
    Key,
    ReadError,
    ReadOptions,
    ViewsAndLabels,
    as_view,
    listing,
)
from .layout import FileTable, is_arff, parse_arff, parse_sheet, parse_text, tidy
from .libsvm import is_libsvm, read_libsvm, zero_may_be_unlabelled
from .tables import read_label_table, read_table, require
from .values import label_array

_WORKBOOKS = {".xlsx", ".xlsm"}
TABLES = {".csv", ".tsv", ".txt", *_WORKBOOKS}
_LIBSVM = {".libsvm", ".svm", ".svmlight"}
ARRAYS = {".mat", ".npz"}
# Binary files that would otherwise be reported as badly encoded text.
_UNSUPPORTED = {".xls", ".ods", ".npy", ".pkl", ".h5", ".parquet", ".zip", ".gz", ".bz2", ".xz"}

# A loaded file: a table, the variables of a MATLAB or NumPy file, or the lines of a LIBSVM file.
Source = FileTable | Variables | list[str]

Recipe = dict[str, Any]

REPEATED = ("label", "views", "id", "ignore", "unlabeled", "categorical", "missing", "row_data")

Part = tuple[Path, Dataset]

File = str | PathLike[str]
Sources = Sequence[tuple[Path, Source]]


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
    encoding: str = "utf-8",
    sheet: str | None = None,
    samples: str | None = None,
    categorical: Literal["onehot", "ordinal"] | None = None,
    categorical_columns: Key | Sequence[Key] = (),
    missing: Literal["drop", "keep"] | None = None,
    sparse: bool = False,
    row_data: Key | Sequence[Key] | Mapping[str, Key] = (),
    like: File | Sequence[File] | None = None,
) -> ViewsAndLabels:
    """Read `(views, y)` from CSV, TSV, xlsx, ARFF, KEEL, MATLAB, .npz or LIBSVM files.

    A file that cannot be read, or could be read in two ways, raises a ValueError. It states the
    first cause that was found, and the keyword that addresses it.

    Parameters
    ----------
    path : path or list of paths
        A file, or several files with one view each.
    label : str, int, path or False, optional
        The column or variable of the labels, or a table that holds only labels and ids. By
        default a usual name such as "label", "class" or "y" is looked for; False turns that off.
    views : list, optional
        One entry per view. In a table, a list of columns or a pattern such as "fou_*"; in a
        MATLAB or .npz file, a variable. Columns are names, or positions counted from 0.
    id : str or int, optional
        The column by which rows are matched across tables.
    ignore : list, optional
        Columns of a table to leave out.
    unlabeled : str or float, optional
        A label that, like an empty one, marks an unlabelled row.
    header : int, None or "auto"
        The number of rows above a table's header, or None if it has no header.
    decimal : {".", ","}, optional
        The decimal mark, for a table that does not show it. The other one separates thousands.
    encoding : str
        The encoding of text files that have no byte-order mark.
    sheet : str, optional
        The name of a worksheet.
    samples : {"rows", "columns"}, optional
        Where the samples lie, for a MATLAB or .npz file whose shapes do not tell.
    categorical : {"onehot", "ordinal"}, optional
        Encode a categorical column as one indicator per category, or as one number. By default
        such a column is an error.
    categorical_columns : list, optional
        Columns to encode although they hold numbers.
    missing : {"drop", "keep"}, optional
        Leave out the rows with a missing feature, or keep such features as NaN. By default a
        missing feature in a table is an error. Dropping more than half of the rows warns.
    sparse : bool
        Return views that the file stores sparsely as `scipy.sparse.csr_array`.
    row_data : list or dict, optional
        Columns or variables to set aside, since they describe the rows but are not features. A
        dict gives them other names, as in {"task": 3}.
    like : path or list of paths, optional
        The training files. `path` then gets their columns, categories and LIBSVM indices. The
        other keywords apply to both.

    Returns
    -------
    views : list of arrays
        Float matrices with one row per sample.
    y : array or None
        The classes or real targets, if there are any. An unlabelled row is NaN among numbers and
        None among strings. The pair `(views, y)` also has the attribute `row_data`, a dict.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from twinview.data import read
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "pets.csv")
    ...     _ = path.write_text("coat,weight,label\\nlong,4.5,cat\\nshort,20,dog\\n")
    ...     views, y = read(path, categorical="onehot")
    >>> views[0].tolist(), y.tolist()
    ([[1.0, 0.0, 4.5], [0.0, 1.0, 20.0]], ['cat', 'dog'])
    """
    data = read_dataset(**locals())  # the arguments, which are the only local names so far
    if unlabeled is None and zero_may_be_unlabelled(data):
        warn(
            "The labels are -1, 0 and 1. Pass unlabeled=0 to read if 0 marks unlabelled rows, as "
            "it does for SVMlight; or unlabeled='' if it is a class."
        )
    if data.kept is not None and data.kept.mean() < 0.5:
        warn(
            f"missing='drop' left out {(~data.kept).sum()} of {len(data.kept)} rows. To keep more, "
            "leave out the features with the most missing values, by ignore= or views=."
        )
    result = ViewsAndLabels((data.views, data.y))
    result.row_data = data.row_data
    return result


def read_dataset(
    path: File | Sequence[File],
    label: Key | PathLike[str] | None = None,
    *,
    like: File | Sequence[File] | None = None,
    recipe: Recipe | None = None,
    **keywords: Any,
) -> Dataset:
    """As `read`, with row ids, column names and a recipe.

    With the `recipe` of the training files, the labels, the row data and the ignored columns may
    be absent. The keyword `task` settles what a file leaves open; see `ReadOptions`.
    """
    paths = [Path(p).expanduser() for p in ([path] if isinstance(path, str | PathLike) else path)]
    if not paths:
        raise ValueError("path is an empty list. Give at least one file.")
    label_file = _label_file(label)
    if like is not None:
        # A file of labels belongs to `path` alone.
        recipe = read_dataset(like, False if label_file else label, **keywords).recipe
        keywords = {name: value for name, value in keywords.items() if name not in REPEATED}
    elif label is not None:
        keywords["label"] = label
    if label_file:
        keywords["label"] = None
    # The first file's kind decides how much of the recipe applies. Only a table needs the recipe
    # in order to be loaded, so the files are loaded with the keywords for a table.
    for_tables = _following(recipe, "table", keywords)
    sources = [(path, load(path, for_tables)) for path in paths]
    options = _following(recipe, kind_of(sources[0][1]), keywords)
    options.alone = len(paths) == 1 and not label_file
    _check_keywords(sources, options, must_be_found=not recipe)
    parts = _read_all(sources, options)
    if label_file:
        table = load(label_file, options)
        with _naming_file(label_file):
            if not isinstance(table, FileTable):
                raise ValueError("a file of labels must be a CSV, TSV or xlsx table.")
            parts.append((label_file, read_label_table(table, options)))
    data = join(parts, options)
    return replace(data, recipe=_recipe_of(data, options))


def _label_file(label: Any) -> Path | None:
    is_name = isinstance(label, str) and Path(label).suffix.lower() in TABLES
    return Path(label).expanduser() if is_name or isinstance(label, PathLike) else None


def _read_all(sources: Sources, options: ReadOptions) -> list[Part]:
    """Read each file with its share of `views` and of the training views."""
    parts: list[Part] = []
    done = 0
    # With several files, each that holds features takes the next group of columns.
    shares = options.views if len(sources) > 1 else None
    for path, source in sources:
        training = [each for each in options.training[done:] if each["kind"] == kind_of(source)]
        own = replace(options, training=training)
        if shares:
            own.views = shares[done : done + 1] or None
        with _naming_file(path):
            if isinstance(source, FileTable):
                data = read_table(source, own)
            elif isinstance(source, list):
                data = read_libsvm(source, own)
            else:
                data = read_arrays(source, own, rows_by_default=path.suffix.lower() == ".npz")
        parts.append((path, data))
        done += len(data.views)
    files = sum(bool(data.views) for _, data in parts)
    if shares and len(shares) != files:
        raise ValueError(
            f"views= has {len(shares)} entries, but {files} of the files hold features. "
            "Give one entry for each."
        )
    return parts


def _check_keywords(sources: Sources, options: ReadOptions, must_be_found: bool) -> None:
    """Refuse keywords that do not apply to these files, so that none is silently ignored."""
    kinds = {kind_of(source) for _, source in sources}
    columns = [*options.ignore, *options.categorical_columns]
    if columns and "table" not in kinds:
        raise ValueError(
            "ignore= and categorical_columns= are for tables. Choose what to read with views=."
        )
    if options.samples == "columns" and "arrays" not in kinds:
        raise ValueError("samples= is for .mat and .npz files. Save one row per sample.")
    label = options.label
    # LIBSVM files have their own labels. In an array file, a position is a column of its matrix.
    searched = {"table", "arrays"} if isinstance(label, str) else {"table"}
    if label is not None and label is not False and kinds <= searched:
        columns.append(label)
    if must_be_found:
        for key in *columns, *options.row_data.values():
            _look_up(sources, key)


def _look_up(sources: Sources, key: Key) -> Any:
    """A name may be in any one of the files, but one that is in none is a mistake."""
    errors = []
    for path, source in sources:
        try:
            if isinstance(source, FileTable):
                return require(source, key)
            if isinstance(source, dict):
                return require_variable(source, key)
        except ValueError as error:
            errors.append(f"{path}: {error}")
    raise ValueError(" ".join(errors) or f"{key!r} was not found: LIBSVM files name no columns.")


# Recognise a file's format, and load its cells or variables.


@contextmanager
def _naming_file(path: Path) -> Iterator[None]:
    """Put the file's path before the message of a reader's error."""
    try:
        yield
    except ValueError as error:
        error.args = (f"{path}: {error}",)
        raise


def load(path: Path, options: ReadOptions) -> Source:
    """The suffix gives the format, except that text files are also known by their contents."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such file.")
    with _naming_file(path):
        if suffix in _UNSUPPORTED:
            raise ValueError(f"{suffix} files are not read. Unpack it, or save it as CSV or .npz.")
        if suffix in ARRAYS:
            return load_variables(path)
        if suffix in _WORKBOOKS:
            return parse_sheet(path, options)
        text = _text(path, options.encoding)
        lines = text.split("\n")
        if suffix == ".arff" or is_arff(text):
            return parse_arff(lines)
        if suffix in _LIBSVM or (suffix not in (".csv", ".tsv") and is_libsvm(lines)):
            return lines
        return parse_text(lines, options)


def _text(path: Path, encoding: str) -> str:
    """A byte-order mark overrules `encoding`."""
    try:
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(path.read_bytes(), codec, errors="strict")
    except (UnicodeError, LookupError) as error:
        raise ReadError(
            f"it cannot be read as text ({error}). Save it as UTF-8, or name its encoding.",
            Hint("if Windows saved it in a western European language", encoding="cp1252"),
        ) from error
    return re.sub(r"\r\n?", "\n", tidy(text))


def kind_of(source: Source) -> str:
    """The name under which a recipe records the format."""
    return {FileTable: "table", dict: "arrays", list: "libsvm"}[type(source)]


# Several files as one data set, matched row by row or by id.


def join(parts: list[Part], options: ReadOptions) -> Dataset:
    """Rows come in the order of the first file that holds a view."""
    if options.id is not None:
        parts = _matched_by_id(parts, incomplete=bool(options.missing))
    (first, joined), *others = parts
    earlier = str(first)
    for path, data in others:
        joined = _beside(joined, data, earlier, path)
        earlier += f" or {path}"
    if not joined.views:
        raise ValueError(f"{first}: it has labels but no features.")
    if options.missing != "drop":
        return joined
    # A sum of absolute values is NaN only if one of them is, in a dense or a sparse view.
    kept = ~np.isnan(sum(abs(view).sum(axis=1) for view in joined.views))
    if not kept.any():
        raise ValueError(f"{first}: every row has a missing value, so none would be left.")
    return joined if kept.all() else replace(_take(joined, np.flatnonzero(kept)), kept=kept)


def _beside(left: Dataset, right: Dataset, earlier: str, path: Path) -> Dataset:
    """The data of the `earlier` files with those of one more."""
    if len(left) != len(right):
        raise ValueError(
            f"The files differ in their number of rows: {earlier} has {len(left)}, {path} has "
            f"{len(right)}. Give each one row per sample, or match rows by a column with id=."
        )
    if left.ids and right.ids and left.ids != right.ids:
        raise ValueError(
            f"{earlier} and {path} list different ids, or list them in a different order. To "
            "match rows by id, pass id= with that column's name or position."
        )

    def merged(name: str, ours: Any, theirs: Any) -> Any:
        """Each sample's label or row data, from whichever file gives it. They must agree."""
        if ours is None or theirs is None:
            return theirs if ours is None else ours
        if ours.shape != theirs.shape:
            raise ValueError(f"{earlier} and {path} give {name!r} different shapes.")
        for place in np.argwhere(pd.notna(ours) & pd.notna(theirs) & (ours != theirs)):
            raise ValueError(
                f"Sample {place[0] + 1} has the {name} {ours.item(*place)!r} in {earlier} but "
                f"{theirs.item(*place)!r} in {path}. Keep it in one file, or match rows with id= "
                "if their order differs."
            )
        return label_array(np.where(pd.isna(ours), theirs, ours))

    names = left.row_data | right.row_data
    return Dataset(
        left.views + right.views,
        merged("label", left.y, right.y),
        left.columns + right.columns,
        left.origins + right.origins,
        {name: merged(name, left.row_data.get(name), right.row_data.get(name)) for name in names},
        left.label or right.label,
        left.ids or right.ids,
    )


def _matched_by_id(parts: list[Part], incomplete: bool) -> list[Part]:
    """The files with their rows in one order. If views may be `incomplete`, one may lack some."""
    order = list(dict.fromkeys(id_ for _, data in parts if data.views for id_ in data.ids))
    every = {id_ for _, data in parts for id_ in data.ids}
    hints = [
        Hint("to keep them, with NaN for the missing view", missing="keep"),
        Hint("to leave them out", missing="drop"),
    ]
    matched = []
    for path, data in parts:
        if not data.ids:
            raise ValueError(f"{path}: only tables can be matched by id=.")
        absent = every.difference(order if incomplete else data.ids)
        if absent and data.views:  # a file of labels alone may list just the labelled rows
            raise ReadError(
                f"{path} lacks {len(absent)} of the ids in the other files: "
                f"{listing(sorted(absent), 5)}. Ids are compared as text. Add those rows to it, or "
                "delete them from the others.",
                *(hints if len(order) == len(every) else ()),
            )
        rows = pd.Index(data.ids).get_indexer(order)
        matched.append((path, replace(_take(data, rows), ids=order)))
    return matched


def _take(data: Dataset, rows: np.ndarray) -> Dataset:
    """These rows. The number -1 stands for one that the file lacks, which is NaN or None."""

    def taken(values: Any) -> Any:
        if values.ndim == 1:
            return label_array(np.append(values.astype(object), np.nan)[rows])
        if -1 in rows:
            return np.where(rows[:, None] < 0, np.nan, as_view(values[rows], sparse=False))
        return values[rows]

    return replace(
        data,
        views=list(map(taken, data.views)),
        y=None if data.y is None else taken(data.y),
        row_data={name: taken(values) for name, values in data.row_data.items()},
    )


# A recipe says how training files were read, so that test files can be read in the same way. It
# holds plain values only, since it is saved with a model. `keywords` are those of `read`, `origins`
# has one entry per view, and the `kind` of the first file is "table", "arrays" or "libsvm".


def _recipe_of(data: Dataset, options: ReadOptions) -> Recipe:
    """Columns are remembered by their names if they have any, and otherwise as they were given."""
    keywords = {name: getattr(options, name) for name in REPEATED}
    if all(data.columns):
        keywords |= {"views": data.columns, "ignore": ()}
        if not isinstance(options.label, str | bool):
            keywords["label"] = data.label
        for origin in data.origins:
            keywords["row_data"] = {**keywords["row_data"], **origin.get("row_data", {})}
    return {"kind": data.origins[0]["kind"], "keywords": keywords, "origins": data.origins}


def _following(recipe: Recipe | None, kind: str, given: dict[str, Any]) -> ReadOptions:
    """The options for files of this kind. Those that were given take precedence."""
    if not recipe:
        return ReadOptions(**given)
    keywords, origins = recipe["keywords"], recipe["origins"]
    if recipe["kind"] not in (kind, None):
        # Another kind of file has other names, so its features are taken by position.
        general = {"missing": keywords.get("missing")}
        if kind != "libsvm":
            general["row_data"] = list(keywords.get("row_data", ()))
        return ReadOptions(**general | given)
    if given.keys() & {"label", "ignore", "views"}:
        # The columns may then lie elsewhere than in the training file.
        origins = [origin | {"outline": None, "width": None} for origin in origins]
        if not isinstance(keywords.get("label"), str):
            keywords = keywords | {"label": None, "ignore": ()}
    return ReadOptions(**keywords | given, training=origins)
