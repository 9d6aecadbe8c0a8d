"""The flags of every command. Nothing here imports the library."""

import argparse
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
MODEL = "a built-in name such as MvLapTSVM, or my_model.py:MyModel"
FILES = "CSV, TSV, xlsx, ARFF, KEEL, .mat, .npz or LIBSVM; several files are one view each"
EXPERIMENTS = (
    "handwritten",
    "ionosphere",
    "advertisement",
    "few_labels",
    "multiple_kernels",
    "g50c",
    "duality_gaps",
    "benchmark",
    "semi_supervised",
    "regression",
)
# The flags that take NAME=VALUE pairs.
_PAIRS = {
    "--set": "parameters of the formulation or of its estimator, as in C=2^3 consensus=0.5,1",
    "--grid": "values to tune over in place of the default grid, as in ridge=0.1,1 C=2^-5..2^5, or "
    "C=2^-5..2^5:2 for every second power",
    "--rename": "print your own symbols, such as ridge=c_3, or consensus=D/H for one per plane",
    "--names": "short names for the tables and figures, as in LabelSpreading=LS",
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "twinview",
        description="Derive, verify, fit and compare max-margin models written in cvxpy.",
        epilog="Exit status: 0 done, 1 a check or certificate failed, 2 bad arguments or input.",
    )
    top.add_argument("--version", action="version", version=f"twinview {version('twinview')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_command(commands, "list", "show the formulations and their parameters", "")
    _add_dual(commands)
    _add_verify(commands)
    _add_fit(commands)
    _add_predict(commands)
    _add_compare(commands)
    _add_timing(commands)
    _add_experiment(commands)
    return top


def _add_dual(commands: Commands) -> None:
    dual = _add_command(
        commands,
        "dual",
        "print a primal, its derived dual and the recovery",
        "MvLapTSVM --steps --latex",
    )
    add = dual.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("--latex", action="store_true", help="print a method section in LaTeX")
    add("--columns", type=int, choices=(1, 2), help="of the article; implies --latex")
    add("--n-views", type=number_or_text, help="a number (default 2), or any for sums over views")
    add("--steps", action="store_true", help="also print the Lagrangian and the KKT conditions")
    add(
        "--kernel",
        action="store_true",
        dest="kernel_form",
        help="print the dual and the decision function in terms of K",
    )
    add("--plane", type=number_or_text, choices=(1, 2, "both"), help="of a twin model (default 1)")
    add("--minimise", action="store_true", help="print the dual as a minimisation")
    add("--stacked", action="store_true", help="add the dual in blocks, as a QP solver takes it")
    _add_pairs(dual, "--rename", "--set")


def _add_verify(commands: Commands) -> None:
    verify = _add_command(
        commands, "verify", "solve a primal and its dual apart, and compare", "mine.py:Mine"
    )
    add = verify.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("files", nargs="*", metavar="FILE", help="data instead of random problems")
    add("--seed", type=int, help="check this random problem alone, or seed the subsample")
    add("--max-rows", type=int, help="subsample larger data (default 500)")
    _add_settings(verify)
    _add_reading(verify)


def _add_fit(commands: Commands) -> None:
    fit = _add_command(
        commands, "fit", "fit a model and save it", "MvLapTSVM data.mat --search --out model.npz"
    )
    add = fit.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("files", nargs="+", metavar="FILE", help=FILES)
    add("-o", "--out", type=Path, metavar="PATH", help="where to save the model")
    add("--search", action="store_true", help="tune on the labelled rows first")
    add("--groups", metavar="COLUMN", help="rows with one value stay in one fold")
    add = fit.add_argument_group("figures").add_argument
    add("--figures", type=Path, metavar="DIR", help="draw the convergence, in DIR/fit")
    add("--sensitivity", nargs=2, metavar="NAME", help="also draw the score against two parameters")
    _add_settings(fit, "--grid", "--rename")
    _add_training(fit, n_iter=40)
    _add_reading(fit)


def _add_predict(commands: Commands) -> None:
    predict = _add_command(
        commands, "predict", "write a saved model's predictions as CSV", "model.npz new.csv"
    )
    add = predict.add_argument
    add("saved", type=Path, metavar="SAVED", help="a model file")
    add("files", nargs="+", metavar="FILE", help=FILES)
    add("-o", "--out", type=Path, metavar="PATH", help="default: standard output")
    _add_reading(predict)


def _add_compare(commands: Commands) -> None:
    example = "datasets/ --models TSVM mine.py:Mine --outer 5 --metrics roc_auc --out report"
    compare = _add_command(
        commands, "compare", "tune and test models on the same splits of your data", example
    )
    add = compare.add_argument
    add("files", nargs="+", metavar="FILE", help=f"{FILES}. In a folder, each file is a task")
    add(
        "--models",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help=f"each {MODEL} (default: three classifiers)",
    )
    add(
        "--ablations",
        nargs="*",
        metavar="WEIGHT",
        help="add the first model without each of its optional terms, or without each one named",
    )
    add("--no-baselines", action="store_true", help="leave out scikit-learn's models")
    add("--calibrate", action="store_true", help="also report every method calibrated")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    splitting = compare.add_argument_group("splits")
    add = splitting.add_mutually_exclusive_group().add_argument
    add("--test-size", type=float, metavar="SHARE", help="default 0.25")
    add("--outer", metavar="K|FILE", help="K folds, or a JSON list of [train, test] row numbers")
    add("--test", nargs="+", metavar="FILE", help="a fixed test set")
    add = splitting.add_argument
    add("--repeats", type=int, help="random splits (default 10), or rounds of K folds")
    add("--groups", metavar="COLUMN", help="rows with one value stay on one side of each split")
    add("--hide", type=float, metavar="SHARE", help="training labels to hide, as 0.9")
    noise = "training labels to flip, as in 0 0.1 0.2"
    add("--label-noise", nargs="+", type=float, metavar="SHARE", help=noise)
    noise = "Gaussian noise on the training rows, as a share of each column's standard deviation"
    add("--feature-noise", nargs="+", type=float, metavar="SHARE", help=noise)

    add = compare.add_argument_group("report").add_argument
    add("-o", "--out", type=Path, metavar="DIR", help="write the report here, and resume from it")
    add("--metrics", nargs="+", action="extend", metavar="NAME", help="as in roc_auc f1 gmean")
    add("--params", action="store_true", help="also print the chosen parameters")
    add("--times", action="store_true", help="also print the seconds of tuning and fitting")
    _add_settings(compare, "--grid", "--names", "--rename")
    _add_training(compare, n_iter=20)
    compare.set_defaults(n_iter=20)
    _add_reading(compare)


def _add_timing(commands: Commands) -> None:
    summary = "time models against the number of rows, on synthetic data"
    command = _add_command(commands, "timing", summary, "TSVM mine.py:Mine --rows 500 1000 2000")
    add = command.add_argument
    add("models", nargs="+", metavar="MODEL", help=f"each {MODEL}")
    add("--rows", nargs="+", type=int, help="default 250 500 1000 2000")
    add("--n-features", type=int, help="columns (default 20)")
    add("--hide", type=float, metavar="SHARE", help="training labels to hide, as 0.9")
    add("--repeats", type=int, help="fits at each size (default 3)")
    add("--seed", type=int, dest="random_state", metavar="N", help="of the data (default 0)")
    add("--no-baselines", action="store_true", help="leave out scikit-learn's models")
    add("-o", "--out", type=Path, metavar="DIR", help="write the table and figure to DIR/timing")
    _add_settings(command, "--names")


def _add_experiment(commands: Commands) -> None:
    experiment = _add_command(
        commands, "experiment", "run one of the built-in experiments", "handwritten"
    )
    experiment.add_argument(
        "name", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS)
    )
    experiment.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see NAME --help")


def _add_command(
    commands: Commands, name: str, summary: str, example: str
) -> argparse.ArgumentParser:
    epilog = f"Example: twinview {name} {example}"
    return commands.add_parser(
        name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
    )


def flag_for(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def as_flags(keywords: Mapping[str, object]) -> list[str]:
    """The words of a command line that gives these keywords."""
    words = []
    for name, value in keywords.items():
        if isinstance(value, list):
            words += [flag_for(name), *map(str, value)] if value else []
        elif re.match(r"-(?!\d+$)", str(value)):  # it would be taken for a flag
            words.append(f"{flag_for(name)}={value}")
        else:
            words += [flag_for(name), str(value)]
    return words


def _add_pairs(command: argparse.ArgumentParser, *flags: str) -> None:
    for flag in flags:
        command.add_argument(
            flag, nargs="+", action="extend", default=[], metavar="NAME=VALUE", help=_PAIRS[flag]
        )


def _add_settings(command: argparse.ArgumentParser, *others: str) -> None:
    kernels = "linear, rbf, poly, random or precomputed (default: linear; rbf for a detector)"
    command.add_argument("--kernel", help=kernels)
    _add_pairs(command, "--set", *others)


def _add_training(command: argparse.ArgumentParser, n_iter: int) -> None:
    command.add_argument(
        "--scale", choices=("standard", "minmax"), help="scale each column by the training rows"
    )
    add = command.add_argument_group("tuning").add_argument
    add("--n-iter", type=int, help=f"candidates (default {n_iter})")
    add("--cv", type=int, default=4, help="folds (default 4)")
    scorers = "a scikit-learn scorer, or gmean (default: the model's own, or its task's)"
    add("--scoring", metavar="NAME", help=scorers)
    add("--seed", type=int, default=0, help="of splits and candidates (default 0)")
    add("--jobs", type=int, default=-1, help="workers (default: one per core)")


def given_flags(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The values of these flags, without those that were left to the library's defaults."""
    return {
        name: value for name, value in vars(options).items() if name in names and value is not None
    }


def tuning_keywords(options: argparse.Namespace) -> dict[str, Any]:
    given = given_flags(options, "n_iter", "cv", "scoring")
    return given | {"random_state": options.seed, "n_jobs": options.jobs}


def number_or_text(text: str) -> int | str:
    """Such as a column's position or its name."""
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _label(text: str) -> bool | int | str:
    return False if text == "False" else number_or_text(text)


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading files", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--label", type=_label, help="the column, variable or table of the labels or targets")
    add("--views", nargs="+", metavar="GROUP", help="each like 'fou_*', a,b,c or 0:76")
    add(
        "--id", type=number_or_text, metavar="COLUMN", help="match rows across files by this column"
    )
    add("--ignore", nargs="+", type=number_or_text, metavar="COLUMN", help="columns to leave out")
    add("--unlabeled", metavar="LABEL", help="a label that means unlabelled, as an empty one does")
    add(
        "--header",
        type=lambda text: None if text.lower() == "none" else int(text),
        metavar="N",
        help="rows above the header, or none",
    )
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", help="of text without a byte-order mark (default UTF-8)")
    add("--sheet", help="the worksheet")
    add("--samples", choices=("rows", "columns"), help="how a MATLAB file holds its samples")
    add("--categorical", choices=("onehot", "ordinal"), help="how to encode categorical columns")
    add(
        "--categorical-columns",
        nargs="+",
        type=number_or_text,
        metavar="COLUMN",
        help="columns to encode although they hold numbers",
    )
    add("--missing", choices=("drop", "keep"), help="what to do with rows that lack a value")
    add(
        "--row-data",
        nargs="+",
        metavar="NAME",
        help="columns or variables that describe rows but are not features; or NAME=COLUMN",
    )
    add("--like", nargs="+", metavar="FILE", help="read as these training files are read")
