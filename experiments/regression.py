"""Twin support vector regression against a tuned SVR, on twelve public data sets."""

import argparse
from collections.abc import Sequence

from twinview.comparison.examples import Examples
from twinview.comparison.methods import svr
from twinview.comparison.metrics import usual_metrics
from twinview.comparison.scenarios import Scenario, standardize
from twinview.data.public_sets import REGRESSION_SETS, load_regression
from twinview.experiments import script

SETS = list(REGRESSION_SETS)
MODELS = ["TSVR", "EpsilonSVR", "NuSVR", "QuantileSVR"]


def scenario(name: str, options: argparse.Namespace) -> Scenario:
    examples = Examples.of(*load_regression(name), kind="regression")
    # With one seed, all sets would draw the same candidates, and share a method's luck in the draw.
    seed = options.seed * len(SETS) + SETS.index(name)
    splits = script.supervised_splits(examples, options.train, options.repeats, seed)
    return Scenario(name, examples, splits, standardize)


@script.plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    flags = script.parser("regression", __doc__, repeats=4, n_iter=20, cv=3)
    add = flags.add_argument
    script.add_names(flags, "--sets", SETS)
    script.add_names(flags, "--models", MODELS, MODELS[:2])
    add("--train", type=script.at_least(10), default=150, metavar="N", help="most training rows")
    add("--scoring", default="rmse", help="the scorer to tune and rank by")
    flags.set_defaults(task="regression")
    options = flags.parse_args(argv)
    if options.calibrate:
        raise ValueError("--calibrate is for classifiers.")

    cases = [scenario(name, options) for name in dict.fromkeys(options.sets)]
    methods = [script.gaussian(name) for name in dict.fromkeys(options.models)]
    methods.append(svr())

    runs = script.run(options, methods, cases)
    medians = runs.groupby("method", sort=False)[["tune_seconds", "fit_seconds"]].median()
    times = [f"{name} {tune:.3f} and {fit:.4f}" for name, tune, fit in medians.itertuples()]
    notes = [
        f"Median seconds to tune, and to fit the chosen model: {'; '.join(times)}.",
        f"{script.supervised_splits_note(options.train)} Columns are standardised on the training "
        "rows, and the targets keep their own unit; Gaussian kernel.",
    ]
    script.publish_comparison(options, methods, runs, notes, metrics=usual_metrics("regression"))


if __name__ == "__main__":
    main()
