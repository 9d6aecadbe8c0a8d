"""Supervised models on 25 public data sets, with and without flipped training labels."""

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

from twinview.comparison.examples import Examples
from twinview.comparison.methods import gradient_boosting, svc
from twinview.comparison.scenarios import Scenario, Split, outer_splits, standardize, stratified
from twinview.data.public_sets import KEEL_SETS, load_keel
from twinview.experiments.script import Experiment, Flags, at_least, gaussian

MODELS = [
    "SVM",
    "PSVM",
    "GEPSVM",
    "TSVM",
    "LSTSVM",
    "NPSVM",
    "TPMSVM",
    "ProjectionTSVM",
    "NHSVM",
    "IFTSVM",
    "RampTSVM",
    "RobustTSVM",
]


def folds(examples: Examples, n_rows: int, n_folds: int, repeats: int, seed: int) -> list[Split]:
    """Stratified folds of the whole set, or of `n_rows` of its rows if it has more."""
    codes = examples.codes
    rows = stratified(np.arange(len(codes)), codes, np.random.default_rng(seed))[:n_rows]
    splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=repeats, random_state=seed)
    pairs = [(rows[train], rows[test]) for train, test in splitter.split(rows, codes[rows])]
    return outer_splits(pairs, examples, hide=0, seed=seed)


flags = Flags("benchmark", __doc__, repeats=1, n_iter=4, cv=2)
add = flags.add_argument
flags.add_names("--sets", KEEL_SETS)
flags.add_names("--models", MODELS)
add("--no-boosting", action="store_true", help="leave out boosting, the slowest to tune")
add(
    "--noise",
    nargs="+",
    type=int,
    choices=range(50),
    default=[0, 10, 20],
    metavar="PERCENT",
    help="flipped training labels",
)
either, size = flags.add_mutually_exclusive_group().add_argument, at_least(10)
either("--train", type=size, default=100, help="most training rows of a split")
either("--folds", type=at_least(2), help="test whole sets, in folds")
add("--rows", type=size, default=500, help="most rows of a set, with --folds")
add("--scoring", default="accuracy", help="the scorer to tune and rank by")


@flags.command
def main(experiment: Experiment) -> None:
    if not experiment.folds and experiment.rows != flags.get_default("rows"):
        flags.error("--rows needs --folds. Without it, --train sets the size")

    scenarios = []
    for name in experiment.sets:
        examples = Examples.of(*load_keel(name))
        # With one seed, all sets would draw the same candidates, and share a method's luck in them.
        seed = experiment.seed * len(KEEL_SETS) + KEEL_SETS.index(name)
        if experiment.folds:
            splits = folds(examples, experiment.rows, experiment.folds, experiment.repeats, seed)
        else:
            splits = experiment.supervised_splits(examples, seed)
        for percent in sorted(experiment.noise):
            scenarios.append(
                Scenario(name, examples, splits, standardize, label_noise=percent / 100)
            )
    methods = [gaussian(name) for name in experiment.models]
    methods += [svc()] if experiment.no_boosting else [svc(), gradient_boosting()]

    splitting = experiment.supervised_splits_note()
    if experiment.folds:
        splitting = (
            f"Each set is tested in {experiment.folds} stratified folds. A set with more than "
            f"{experiment.rows} rows is first cut to a stratified sample of that size."
        )
    note = (
        f"{splitting} Columns are standardised on the training rows; Gaussian kernel. "
        "A set with more than two classes is its largest class against the others."
    )
    experiment.compare(methods, scenarios, note, reference="SVC")


if __name__ == "__main__":
    main()
