"""The flags that several commands share."""

import argparse
import re
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

MODEL = "a built-in name such as MvLapTSVM, or my_model.py:MyModel"
FILES = "CSV, TSV, xlsx, ARFF, KEEL, .mat, .npz or LIBSVM; several files are one view each"


def add_command(
    commands: Commands, name: str, summary: str, example: str
) -> argparse.ArgumentParser:
    epilog = f"Example: twinview {name} {example}"
    return commands.add_parser(
        name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
    )


def flag_for(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def add_settings(command: argparse.ArgumentParser, kernel: bool = True) -> None:
    command.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="parameters of the formulation or of its estimator, as in C=2 consensus=0.5,1",
    )
    if kernel:
        kernels = "linear, rbf, poly or precomputed (default: linear, but rbf for a detector)"
        command.add_argument("--kernel", help=kernels)


def add_scale(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scale", choices=("standard", "minmax"), help="scale each column by the training rows"
    )


def add_tuning(command: argparse.ArgumentParser, n_iter: int) -> None:
    add = command.add_argument_group("tuning").add_argument
    add("--n-iter", type=int, metavar="N", help=f"candidates (default {n_iter})")
    add("--cv", type=int, default=4, metavar="N", help="folds (default 4)")
    scorers = "a scikit-learn scorer, or gmean (default: the model's own, or its task's)"
    add("--scoring", metavar="NAME", help=scorers)
    add("--seed", type=int, default=0, metavar="N", help="of splits and candidates (default 0)")
    add("--jobs", type=int, default=-1, metavar="N", help="workers (default: one per core)")


def tuning_keywords(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in ("n_iter", "cv", "scoring")}
    given |= {"random_state": options.seed, "n_jobs": options.jobs}
    return {name: value for name, value in given.items() if value is not None}


def _column(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _label(text: str) -> bool | int | str:
    return False if text == "False" else _column(text)


def _named_column(text: str) -> tuple[str, int | str]:
    name, equals, column = text.partition("=")
    return name, _column(column if equals else name)


def _view(text: str) -> str | list[int | str]:
    """A pattern or variable, or columns separated by commas, among them ranges such as 0:76."""
    columns: list[int | str] = []
    for part in text.split(","):
        start, colon, stop = part.partition(":")
        ranged = colon and start.isdecimal() and stop.isdecimal()
        columns += range(int(start), int(stop)) if ranged else [_column(part)]
    return text if columns == [text] else columns


def add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading files", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--label", type=_label, help="the column, variable or table of the labels or targets")
    add("--views", nargs="+", type=_view, metavar="GROUP", help="each like 'fou_*', a,b,c or 0:76")
    add("--id", type=_column, metavar="COLUMN", help="match rows across files by this column")
    add("--ignore", nargs="+", type=_column, metavar="COLUMN", help="columns to leave out")
    add("--unlabeled", metavar="LABEL", help="a label that means unlabelled, as an empty one does")
    add(
        "--header",
        type=lambda text: None if text.lower() == "none" else int(text),
        metavar="N",
        help="rows above the header, or none",
    )
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", help="of text files (default UTF-8)")
    add("--sheet", help="the worksheet")
    add("--samples", choices=("rows", "columns"), help="how a MATLAB file holds its samples")
    add("--categorical", choices=("onehot", "ordinal"), help="how to encode categorical columns")
    add(
        "--categorical-columns",
        nargs="+",
        type=_column,
        metavar="COLUMN",
        help="columns to encode although they hold numbers",
    )
    add("--missing", choices=("drop", "keep"), help="what to do with rows that lack a value")
    add(
        "--row-data",
        nargs="+",
        type=_named_column,
        metavar="NAME",
        help="columns or variables that describe rows but are not features; or NAME=COLUMN",
    )
    add("--like", nargs="+", metavar="FILE", help="read as these training files are read")
