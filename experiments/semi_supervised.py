"""Chapelle, Schölkopf and Zien's benchmarks, on their official splits with 10 and 100 labels."""

from dataclasses import replace

import numpy as np

from twinview import Classifier
from twinview.comparison.examples import Examples
from twinview.comparison.figures import score_map
from twinview.comparison.methods import Method, label_spreading, svc
from twinview.comparison.scenarios import Scenario, Split
from twinview.comparison.statistics import by_setting
from twinview.comparison.tables import in_sections, ranking_table, score_table
from twinview.data.public_sets import (
    CHAPELLE_LABELS,
    CHAPELLE_SETS,
    CHAPELLE_SPLITS,
    chapelle_labeled_rows,
    load_chapelle,
)
from twinview.estimators.tuning.metrics import ACCURACY
from twinview.experiments.script import Experiment, Flags, gaussian

SINGLE_VIEW = ["LapSVM", "LapRLS", "LapTSVM", "S3VM"]
MODELS = [*SINGLE_VIEW, "MvLapTSVM"]
BINARY = [name for name in CHAPELLE_SETS if name != "COIL"]


def official_splits(name: str, n_rows: int, n_labels: int, seed: int) -> list[Split]:
    """All rows train. Those whose labels are hidden are also the ones to predict."""
    splits = []
    for number, labeled in enumerate(chapelle_labeled_rows(name, n_labels)):
        rng = np.random.default_rng([seed, number])
        # Neighbour searches break ties by position, so the order must not reveal the classes.
        train = rng.permutation(n_rows)
        hidden = ~np.isin(train, labeled)
        splits.append(Split(train, hidden, np.sort(train[hidden]), int(rng.integers(2**31))))
    return splits


def on_two_halves(model: Classifier, train: Examples) -> Classifier:
    """These sets have one view, so the first and the second half of its columns serve as two."""
    columns = np.arange(train.views[0].shape[1])
    return model.set_params(views=[half.tolist() for half in np.array_split(columns, 2)])


def method(name: str) -> Method:
    return replace(gaussian(name), adapt=None if name in SINGLE_VIEW else on_two_halves)


flags = Flags("semi_supervised", __doc__, repeats=1, n_iter=3, cv=2)
flags.add_names("--sets", CHAPELLE_SETS, BINARY)
flags.add_argument(
    "--labels",
    nargs="+",
    type=int,
    choices=CHAPELLE_LABELS,
    default=CHAPELLE_LABELS,
    help="labelled rows",
)
flags.add_names("--models", MODELS, SINGLE_VIEW)
flags.add_argument(
    "--no-spreading", action="store_true", help="leave out LabelSpreading, which tunes slowly"
)


@flags.command
def main(experiment: Experiment) -> None:
    if experiment.repeats > CHAPELLE_SPLITS:
        flags.error(f"--repeats: there are {CHAPELLE_SPLITS} official splits")

    scenarios = []
    for name in experiment.sets:
        examples = Examples.of(*load_chapelle(name))
        for size in sorted(experiment.labels):
            splits = official_splits(name, len(examples), size, experiment.seed)[
                : experiment.repeats
            ]
            scenarios.append(Scenario(name, examples, splits, setting=f"{size} labels"))
    methods = [method(name) for name in experiment.models]
    methods += [svc()] if experiment.no_spreading else [svc(), label_spreading()]

    runs = experiment.run(methods, scenarios)
    tables = [in_sections(score_table, runs)]
    if len(experiment.sets) > 1:
        tables.append(ranking_table(runs, ACCURACY, "SVC"))
    notes = [
        f"The first {experiment.repeats} of the official splits; Gaussian kernel. The scores are "
        "transductive: they are of the unlabelled training rows. SVC sees labelled rows only."
    ]
    if "MvLapTSVM" in experiment.models:
        notes.append("MvLapTSVM's two views are the first and the second half of the columns.")
    experiment.publish(
        methods,
        runs,
        tables=tables,
        figure=score_map(by_setting(runs)),
        notes=notes,
    )


if __name__ == "__main__":
    main()
