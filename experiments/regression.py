"""Twin support vector regression against a tuned SVR, on twelve public data sets."""

from collections.abc import Sequence

from twinview.comparison.examples import Examples
from twinview.comparison.methods import svr
from twinview.comparison.metrics import usual_metrics
from twinview.comparison.scenarios import Scenario, standardize
from twinview.data.public_sets import REGRESSION_SETS, load_regression
from twinview.experiments import script

SETS = list(REGRESSION_SETS)
MODELS = ["TSVR", "EpsilonSVR", "NuSVR", "QuantileSVR"]


@script.plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    flags = script.parser("regression", __doc__, repeats=4, n_iter=20, cv=3)
    add = flags.add_argument
    script.add_names(flags, "--sets", SETS)
    script.add_names(flags, "--models", MODELS, MODELS[:2])
    add("--train", type=script.at_least(10), default=150, help="most training rows")
    add("--scoring", default="rmse", help="the scorer to tune and rank by")
    flags.set_defaults(task="regression")
    options = flags.parse_args(argv)

    scenarios = []
    for name in dict.fromkeys(options.sets):
        examples = Examples.of(*load_regression(name), kind="regression")
        # With one seed, all sets would draw the same candidates, and share a method's luck in them.
        seed = options.seed * len(SETS) + SETS.index(name)
        splits = script.supervised_splits(examples, options.train, options.repeats, seed)
        scenarios.append(Scenario(name, examples, splits, standardize))
    methods = [script.gaussian(name) for name in dict.fromkeys(options.models)]
    methods.append(svr())

    runs = script.run(options, methods, scenarios)
    note = (
        f"{script.supervised_splits_note(options.train)} Columns are standardised on the training "
        "rows, and the targets keep their own unit; Gaussian kernel."
    )
    script.publish_comparison(options, methods, runs, [note], metrics=usual_metrics("regression"))


if __name__ == "__main__":
    main()
