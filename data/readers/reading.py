"""Read each of a user's files with the reader for its format, and join the results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from .arrays import read_arrays
from .columns import require
from .dataset import Dataset, Key, Keywords, ReadOptions, members
from .joining import Part, join
from .layout import FileTable
from .libsvm import Libsvm, read_libsvm
from .recipes import REPEATED, Recipe, following, recipe_of
from .roles import require_variable
from .sources import TABLES, Source, kind_of, laid_out, load, naming_file
from .tables import read_label_table, read_table

File = str | PathLike[str]
Sources = Sequence[tuple[Path, Source]]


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
    given: Keywords = keywords | ({} if label is None else {"label": label})
    if like is not None:
        # A file of labels belongs to `path` alone.
        own = {"label": label} if _label_file(label) else {}
        recipe = _read(_paths(like), given | dict.fromkeys(own, False), None).recipe
        given = {name: value for name, value in given.items() if name not in REPEATED} | own
    return _read(_paths(path), given, recipe)


def _paths(path: File | Sequence[File]) -> list[Path]:
    paths = [Path(p).expanduser() for p in ([path] if isinstance(path, str | PathLike) else path)]
    if not paths:
        raise ValueError("path is an empty list. Give at least one file.")
    return paths


def _label_file(label: object) -> Path | None:
    if isinstance(label, PathLike) or (
        isinstance(label, str) and Path(label).suffix.lower() in TABLES
    ):
        return Path(label).expanduser()
    return None


def _options(keywords: Keywords) -> ReadOptions:
    label, views, row_data = (keywords.get(name) for name in ("label", "views", "row_data"))
    if not isinstance(row_data, Mapping):
        row_data = {str(key): key for key in ([] if row_data is None else members(row_data))}
    normalised: Keywords = {
        "label": None if _label_file(label) else label,
        "views": None if views is None else [views] if isinstance(views, str) else list(views),
        "row_data": dict(row_data),
        "ignore": members(keywords.get("ignore", ())),
        "categorical_columns": members(keywords.get("categorical_columns", ())),
    }
    return ReadOptions(**keywords | normalised)


def _read(paths: list[Path], keywords: Keywords, recipe: Recipe | None) -> Dataset:
    options = _options(keywords)
    contents = [load(path, options) for path in paths]
    if recipe:
        options = _options(following(recipe, kind_of(contents[0]), keywords))
    label_file = _label_file(keywords.get("label"))
    options = replace(options, alone=len(paths) == 1 and not label_file)
    sources = [(path, laid_out(path, each, options)) for path, each in zip(paths, contents)]
    _check_applicable(sources, options)
    if not recipe:
        _check_found(sources, options)
    parts = _read_all(sources, options)
    if label_file:
        parts.append((label_file, _read_labels(label_file, options)))
    data = join(parts, options)
    return replace(data, recipe=recipe_of(data, options))


def _read_all(sources: Sources, options: ReadOptions) -> list[Part]:
    parts: list[Part] = []
    done = 0
    for path, source in sources:
        # With several files, each that holds features takes the next group of columns.
        groups = options.views
        if len(sources) > 1:
            groups = list(groups or ())[done : done + 1] or None
        training = [each for each in options.training[done:] if each["kind"] == kind_of(source)]
        with naming_file(path):
            data = _read_one(path, source, replace(options, views=groups, training=training))
        parts.append((path, data))
        done += len(data.views)
    files = sum(bool(data.views) for _, data in parts)
    if len(sources) > 1 and options.views and len(options.views) != files:
        raise ValueError(
            f"views= has {len(options.views)} entries, but {files} of the files hold features. "
            "Give one entry for each."
        )
    return parts


def _read_one(path: Path, source: Source, options: ReadOptions) -> Dataset:
    if isinstance(source, FileTable):
        return read_table(source, options)
    if isinstance(source, Libsvm):
        return read_libsvm(source, options)
    return read_arrays(source, options, rows_by_default=path.suffix.lower() == ".npz")


def _read_labels(path: Path, options: ReadOptions) -> Dataset:
    options = replace(options, views=None)
    table = laid_out(path, load(path, options), options)
    with naming_file(path):
        if not isinstance(table, FileTable):
            raise ValueError("a file of labels must be a CSV, TSV or xlsx table.")
        return read_label_table(table, options)


def _check_found(sources: Sources, options: ReadOptions) -> None:
    """A name may be in any one of the files, but one that is in none is a mistake."""
    keys = [*options.ignore, *options.categorical_columns, *options.row_data.values()]
    named = [(path, source) for path, source in sources if not isinstance(source, Libsvm)]
    for key in keys:
        _look_up(named, key)
    label = options.label
    if label is None or label is False or len(named) < len(sources):
        return
    # In an array file, a position is a column of its one matrix.
    if isinstance(label, str) or all(isinstance(source, FileTable) for _, source in sources):
        _look_up(sources, label)


def _look_up(sources: Sources, key: Key) -> None:
    errors = []
    for path, source in sources:
        try:
            with naming_file(path):
                if isinstance(source, FileTable):
                    require(source, key)
                elif isinstance(source, dict):
                    require_variable(source, str(key))
            return
        except ValueError as error:
            errors.append(str(error))
    raise ValueError(" ".join(errors) or f"{key!r} was not found: LIBSVM files name no columns.")


def _check_applicable(sources: Sources, options: ReadOptions) -> None:
    """Refuse keywords that do not apply to these files, so that none is silently ignored."""
    kinds = {kind_of(source) for _, source in sources}
    if options.ignore and "table" not in kinds:
        raise ValueError("ignore= is for tables. Choose what to read with views=.")
    if options.categorical_columns and "table" not in kinds:
        raise ValueError("categorical_columns= is for tables.")
    if options.samples == "columns" and "arrays" not in kinds:
        raise ValueError("samples= is for .mat and .npz files. Save one row per sample.")
