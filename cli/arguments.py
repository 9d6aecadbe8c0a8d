"""The command's arguments. Nothing heavy is imported here, so that --help is immediate."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any

EXPERIMENTS = (
    "handwritten",
    "ionosphere",
    "advertisement",
    "few_labels",
    "multiple_kernels",
    "duality_gaps",
)
MODEL = "a built-in name such as MvLapTSVM, or my_model.py:MyModel"
FILES = ".mat, .npz, CSV, TSV, xlsx or LIBSVM; several files are one view each"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "twinview",
        description="Derive, verify, fit and compare max-margin classifiers written in cvxpy.",
        epilog="Exit status: 0 done, 1 a check or certificate failed, 2 bad arguments or input.",
    )
    top.add_argument("--version", action="version", version=f"twinview {version('twinview')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        epilog = f"Example: twinview {name} {example}"
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )

    command("list", "show the formulations and their parameters", "")

    dual = command("dual", "print a primal, its derived dual and the recovery", "MvLapTSVM --latex")
    dual.add_argument("model", metavar="MODEL", help=MODEL)
    dual.add_argument("--latex", action="store_true", help="print an align* environment")
    dual.add_argument("--n-views", type=int, metavar="N", help="of a multi-view model (default 2)")
    _settings(dual, kernel=False)

    verify = command("verify", "solve a primal and its dual apart, and compare", "mine.py:Mine")
    verify.add_argument("model", metavar="MODEL", help=MODEL)
    verify.add_argument("files", nargs="*", metavar="FILE", help="data instead of random problems")
    verify.add_argument("--seed", type=int, metavar="N", help="check this random problem alone")
    _settings(verify)
    _reading(verify)

    fit = command("fit", "fit a model and save it", "MvLapTSVM data.mat --search --out model.npz")
    fit.add_argument("model", metavar="MODEL", help=MODEL)
    fit.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    fit.add_argument("-o", "--out", type=Path, metavar="PATH", help="where to save the model")
    fit.add_argument("--search", action="store_true", help="tune on the labelled rows first")
    _settings(fit)
    _tuning(fit, n_iter=40)
    _reading(fit)

    predict = command("predict", "write a saved model's predictions as CSV", "model.npz new.csv")
    predict.add_argument("saved", type=Path, metavar="SAVED", help="a model file")
    predict.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    predict.add_argument("-o", "--out", type=Path, metavar="PATH", help="default: standard output")
    _reading(predict)

    example = "data.mat --models MvLapTSVM mine.py:Mine --hide 0.9"
    compare = command("compare", "tune and test models on the same splits of your data", example)
    add = compare.add_argument
    add("files", nargs="+", metavar="FILE", help=FILES)
    add("--models", nargs="+", action="extend", metavar="MODEL", help=f"each {MODEL}")
    add("--hide", type=float, default=0, metavar="SHARE", help="training labels to hide, as 0.9")
    add("--test-size", type=float, default=0.25, metavar="SHARE", help="default 0.25")
    add("--repeats", type=int, default=10, metavar="N", help="random splits (default 10)")
    add("-o", "--out", type=Path, metavar="DIR", help="write the report here, and resume from it")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _settings(compare)
    _tuning(compare, n_iter=20)
    _reading(compare)

    experiment = command("experiment", "run one of the papers' experiments", "handwritten")
    experiment.add_argument(
        "name", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS)
    )
    experiment.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see NAME --help")
    return top


def _settings(command: argparse.ArgumentParser, kernel: bool = True) -> None:
    command.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="parameters of the formulation or of Classifier, as in C=2 consensus=0.5,1",
    )
    if kernel:
        command.add_argument("--kernel", help="linear (default), rbf, poly or precomputed")


def _tuning(command: argparse.ArgumentParser, n_iter: int) -> None:
    add = command.add_argument_group("tuning").add_argument
    add("--n-iter", type=int, metavar="N", help=f"candidates (default {n_iter})")
    add("--cv", type=int, default=4, metavar="N", help="folds (default 4)")
    add("--scoring", choices=("accuracy", "balanced_accuracy"), default="accuracy")
    add("--seed", type=int, default=0, metavar="N", help="of splits and candidates (default 0)")
    add("--jobs", type=int, default=-1, metavar="N", help="workers (default: one a core)")


def _column(text: str) -> Any:
    return int(text) if text.isdecimal() else text


def _view(text: str) -> Any:
    """A pattern or variable, or columns separated by commas, among them ranges such as 0:76."""
    columns: list[Any] = []
    for part in text.split(","):
        start, colon, stop = part.partition(":")
        ranged = colon and start.isdecimal() and stop.isdecimal()
        columns += range(int(start), int(stop)) if ranged else [_column(part)]
    return text if columns == [text] else columns


def _reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading files", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--label", type=_column, help="the labels' column or variable, or a table of labels")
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
