"""What the scripts share: their flags, and the steps from methods and tasks to a report."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..estimators.tuning.workers import cluster
from . import baselines
from .methods import Method
from .protocol import Measure, run_all
from .report import budget_note, describe, write_report
from .summary import by_setting, cautions, paired_tests, tests_table
from .tasks import Task
from .tuning import Budget
from .typeset import Table, as_text


def parser(
    name: str, description: str | None, *, repeats: int, n_iter: int | None = None, cv: int = 4
) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        name, description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = flags.add_argument
    add("--out", type=Path, default=Path("results", name), metavar="DIR", help="output folder")
    add("--seed", type=at_least(0), default=0, metavar="N", help="seed of splits and candidates")
    add("--repeats", type=at_least(1), default=repeats, metavar="N", help="random splits")
    if n_iter is not None:
        add("--n-iter", type=at_least(1), default=n_iter, metavar="N", help="candidates a method")
        add("--cv", type=at_least(2), default=cv, metavar="N", help="folds")
    add("--jobs", type=int, default=-1, metavar="N", help="workers; -1 is one a core")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    return flags


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return whole_number


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a message instead of a traceback when the cause is in the user's hands."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from error
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. Run the same command again to go on.") from None


def run(
    options: argparse.Namespace,
    methods: Sequence[Method],
    tasks: Sequence[Task],
    measure: Measure | None = None,
) -> pd.DataFrame:
    with cluster(options.scheduler):
        return run_all(
            methods,
            tasks,
            _budget(options),
            measure=measure,
            out=options.out,
            n_jobs=options.jobs,
            progress=True,
        )


def publish(
    options: argparse.Namespace,
    methods: Sequence[Method],
    runs: pd.DataFrame,
    *,
    tables: Sequence[Table],
    figure: Figure,
    notes: Sequence[str],
    reference: str,
) -> None:
    """Show the tables, followed by paired tests of `reference` against the other methods."""
    budget = _budget(options)
    if options.repeats > 1:
        tests = paired_tests(by_setting(runs), budget.scoring, reference)
        tables = [*tables, tests_table(tests, budget.scoring)]
    notes = [*notes, budget_note(budget), baselines.NOTE, *cautions(runs)]
    show(options, runs, tables, figure, notes, describe(methods, budget))


def show(
    options: argparse.Namespace,
    runs: pd.DataFrame,
    tables: Sequence[Table],
    figure: Figure,
    notes: Sequence[str],
    settings: dict[str, Any],
) -> None:
    # Where a run took place does not affect it, and an address should not end up in a paper.
    flags = {k: v for k, v in vars(options).items() if k not in ("out", "scheduler")}
    settings = {**flags, **settings}
    write_report(
        options.out, runs=runs, tables=tables, notes=notes, figure=figure, settings=settings
    )
    print(as_text(tables, notes))
    print(f"\nThe tables, the figure and runs.csv are in {options.out}")


def _budget(options: argparse.Namespace) -> Budget:
    return Budget(options.n_iter, options.cv, getattr(options, "scoring", "accuracy"))
