"""Supervised models on 25 public data sets, with and without flipped training labels."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

from twinview.comparison.examples import Examples
from twinview.comparison.methods import gradient_boosting, svc
from twinview.comparison.scenarios import Scenario, Split, outer_splits, standardize, stratified
from twinview.data.public_sets import KEEL_SETS, load_keel
from twinview.experiments import script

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


@script.plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    flags = script.parser("benchmark", __doc__, repeats=1, n_iter=4, cv=2)
    add = flags.add_argument
    script.add_names(flags, "--sets", KEEL_SETS)
    script.add_names(flags, "--models", MODELS)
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
    either, size = flags.add_mutually_exclusive_group().add_argument, script.at_least(10)
    either("--train", type=size, default=100, help="most training rows of a split")
    either("--folds", type=script.at_least(2), help="test whole sets, in folds")
    add("--rows", type=size, default=500, help="most rows of a set, with --folds")
    add("--scoring", default="accuracy", help="the scorer to tune and rank by")
    options = flags.parse_args(argv)
    if not options.folds and options.rows != flags.get_default("rows"):
        flags.error("--rows needs --folds. Without it, --train sets the size")

    scenarios = []
    for name in dict.fromkeys(options.sets):
        examples = Examples.of(*load_keel(name))
        # With one seed, all sets would draw the same candidates, and share a method's luck in them.
        seed = options.seed * len(KEEL_SETS) + KEEL_SETS.index(name)
        if options.folds:
            splits = folds(examples, options.rows, options.folds, options.repeats, seed)
        else:
            splits = script.supervised_splits(examples, options.train, options.repeats, seed)
        for percent in sorted(set(options.noise)):
            scenarios.append(
                Scenario(name, examples, splits, standardize, label_noise=percent / 100)
            )
    methods = [script.gaussian(name) for name in dict.fromkeys(options.models)]
    methods += [svc(), *([] if options.no_boosting else [gradient_boosting()])]

    runs = script.run(options, methods, scenarios)
    splitting = script.supervised_splits_note(options.train)
    if options.folds:
        splitting = (
            f"Each set is tested in {options.folds} stratified folds. A set with more than "
            f"{options.rows} rows is first cut to a stratified sample of that size."
        )
    note = (
        f"{splitting} Columns are standardised on the training rows; Gaussian kernel. "
        "A set with more than two classes is its largest class against the others."
    )
    script.publish_comparison(options, methods, runs, [note], reference="SVC")


if __name__ == "__main__":
    main()
