"""Twin support vector regression against a tuned SVR, on twelve public data sets."""

from twinview.comparison.examples import Examples
from twinview.comparison.methods import svr
from twinview.comparison.scenarios import Scenario, standardize
from twinview.data.public_sets import REGRESSION_SETS, load_regression
from twinview.estimators.tuning.metrics import usual_metrics
from twinview.experiments.script import Experiment, Flags, at_least, gaussian

SETS = list(REGRESSION_SETS)
MODELS = ["TSVR", "EpsilonSVR", "NuSVR", "QuantileSVR"]


flags = Flags("regression", __doc__, repeats=4, n_iter=20, cv=3)
flags.add_names("--sets", SETS)
flags.add_names("--models", MODELS, MODELS[:2])
flags.add_argument("--train", type=at_least(10), default=150, help="most training rows")
flags.add_argument("--scoring", default="rmse", help="the scorer to tune and rank by")
flags.set_defaults(task="regression")


@flags.command
def main(experiment: Experiment) -> None:
    scenarios = []
    for name in experiment.sets:
        examples = Examples.of(*load_regression(name), kind="regression")
        # With one seed, all sets would draw the same candidates, and share a method's luck in them.
        seed = experiment.seed * len(SETS) + SETS.index(name)
        splits = experiment.supervised_splits(examples, seed)
        scenarios.append(Scenario(name, examples, splits, standardize))
    methods = [gaussian(name) for name in experiment.models]
    methods.append(svr())

    note = (
        f"{experiment.supervised_splits_note()} Columns are standardised on the training "
        "rows, and the targets keep their own unit; Gaussian kernel."
    )
    experiment.compare(methods, scenarios, note, usual_metrics("regression"))


if __name__ == "__main__":
    main()
