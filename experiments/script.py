"""What the scripts share: their flags, and the steps from methods and scenarios to a report."""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import twinview
from twinview.comparison.examples import Examples
from twinview.comparison.methods import BASELINES_NOTE, Method
from twinview.comparison.protocol import Budget, Measure, run_all
from twinview.comparison.report import budget_notes, describe, write_report
from twinview.comparison.result import Comparison
from twinview.comparison.scenarios import Preprocess, Scenario, Split, draw_splits
from twinview.comparison.statistics import by_setting, cautions
from twinview.comparison.tables import (
    data_table,
    gap_tables,
    params_table,
    tests_table,
    time_tables,
)
from twinview.documents import Document, Table
from twinview.estimators.estimator import estimator_for
from twinview.estimators.tuning.metrics import Metric, distinct
from twinview.estimators.tuning.workers import cluster
from twinview.language.formulation import TaskName

MOST_TEST_ROWS = 500


class Experiment(argparse.Namespace):
    """The values of a script's flags, with the steps that depend on them."""

    @property
    def budget(self) -> Budget:
        kind: TaskName = getattr(self, "task", "classification")
        scoring = Metric.of(getattr(self, "scoring", None), kind=kind)
        return Budget(self.n_iter, self.cv, scoring, self.calibrate)

    @property
    def settings(self) -> dict[str, object]:
        """Where a run took place does not affect it, and an address must not end up in a paper."""
        return {k: v for k, v in vars(self).items() if k not in ("out", "scheduler")}

    def scenario(
        self,
        task: str,
        examples: Examples,
        preprocess: Preprocess | None = None,
        setting: str = "",
        **sizes: int,
    ) -> Scenario:
        """With as many random splits as the flags ask for. The sizes are those of `draw_splits`."""
        splits = draw_splits(
            examples.codes, groups=examples.groups, repeats=self.repeats, seed=self.seed, **sizes
        )
        return Scenario(task, examples, splits, preprocess, setting)

    def supervised_splits(self, examples: Examples, seed: int) -> list[Split]:
        """Splits without unlabelled rows, for a script with the flag --train."""
        labeled = min(self.train, round(0.7 * len(examples)))
        test = min(len(examples) - labeled, MOST_TEST_ROWS)
        return draw_splits(
            examples.codes, labeled=labeled, unlabeled=0, test=test, repeats=self.repeats, seed=seed
        )

    def supervised_splits_note(self) -> str:
        return (
            f"Each split trains on 70% of the rows, at most {self.train}, and tests on the rest, "
            f"at most {MOST_TEST_ROWS}."
        )

    def run(
        self,
        methods: Sequence[Method],
        scenarios: Sequence[Scenario],
        measure: Measure | None = None,
        budget: Budget | None = None,
    ) -> pd.DataFrame:
        """Run the protocol, resuming from --out, and return one line per run."""
        with cluster(self.scheduler):
            return run_all(
                methods,
                scenarios,
                budget or self.budget,
                measure=measure,
                out=self.out,
                n_jobs=self.jobs,
                progress=True,
            )

    def compare(
        self,
        methods: Sequence[Method],
        scenarios: Sequence[Scenario],
        note: str,
        metrics: Sequence[Metric] = (),
        reference: str | None = None,
    ) -> None:
        """Run the protocol, and show the report of `compare`, with `metrics` beside the score."""
        runs, scores = self.run(methods, scenarios), distinct([self.budget.scoring, *metrics])
        data = data_table({scenario.task: scenario.examples for scenario in scenarios})
        notes = [note, *budget_notes(self.budget)]
        result = Comparison(runs, scores, notes, data, reference or methods[0].name)
        result._write(self.out, self.settings | describe(methods, self.budget))
        print(result)

    def publish(
        self,
        methods: Sequence[Method],
        runs: pd.DataFrame,
        tables: Sequence[Table],
        figure: Figure,
        notes: Sequence[str],
        reference: str | None = None,
    ) -> None:
        """Show the tables, followed by paired tests of `reference` against the other methods."""
        budget, by_task = self.budget, by_setting(runs)
        if reference is not None and self.repeats > 1:
            tables = [*tables, tests_table(by_task, budget.scoring, reference)]
        tables = [*tables, *gap_tables(runs)]
        notes = [*notes, *budget_notes(budget), BASELINES_NOTE, *cautions(runs)]
        details = [params_table(by_task, {}), *time_tables(by_task)]
        self.show(runs, Document(tables, notes), figure, describe(methods, budget), details)

    def show(
        self,
        runs: pd.DataFrame,
        report: Document,
        figure: Figure,
        settings: dict[str, object],
        details: Sequence[Table] = (),
    ) -> None:
        """Write the report to --out, and print it."""
        write_report(self.out, runs, report, {"figure": figure}, self.settings | settings, details)
        print(report.text())


class Flags(argparse.ArgumentParser):
    """The flags of every script. With `n_iter`, also those of the tuning."""

    def __init__(
        self, name: str, summary: str | None, *, repeats: int, n_iter: int = 0, cv: int = 4
    ) -> None:
        super().__init__(
            name, description=summary, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        add = self.add_argument
        add("--out", type=Path, default=Path("results", name), metavar="DIR", help="output folder")
        add("--seed", type=at_least(0), default=0, help="seed of splits and candidates")
        add("--repeats", type=at_least(1), default=repeats, help="splits")
        if n_iter:
            add("--n-iter", type=at_least(1), default=n_iter, help="candidates per method")
            add("--cv", type=at_least(2), default=cv, help="folds")
            add("--calibrate", action="store_true", help="also report every method calibrated")
        add("--jobs", type=int, default=-1, help="workers; -1 is one per core")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    def add_names(self, flag: str, choices: Collection[str], default: Collection[str] = ()) -> None:
        """A flag that takes some of these names. Without a `default`, it is all of them."""
        text = f"any of {', '.join(choices)}"
        self.add_argument(
            flag, nargs="+", choices=choices, default=default or choices, metavar="NAME", help=text
        )

    def command(self, steps: Callable[[Experiment], None]) -> Callable[..., None]:
        """Make a script's `main(argv)`, which reads these flags and then takes the steps.

        It ends with a message, and no traceback, when the cause is in the user's hands.
        """

        def main(argv: Sequence[str] | None = None) -> None:
            experiment = self.parse_args(argv, Experiment())
            for name, values in vars(experiment).items():
                if isinstance(values, list):  # a value that is given twice counts once
                    setattr(experiment, name, list(dict.fromkeys(values)))
            try:
                steps(experiment)
            except (ValueError, OSError) as error:
                raise SystemExit(f"error: {error}") from error
            except KeyboardInterrupt:
                raise SystemExit("Interrupted. Run the same command again to go on.") from None
            print(f"\nThe tables, the figures and runs.csv are in {experiment.out}")

        return main


def gaussian(name: str) -> Method:
    """A built-in formulation with its default weights and the Gaussian kernel."""
    return Method(name, estimator_for(getattr(twinview, name)()).set_params(kernel="rbf"))


def at_least(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers."""

    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return whole_number
