"""Figure 1 of Xie and Sun: is an image an advertisement? Accuracy against the number of labels."""

import pandas as pd

from twinview.comparison.examples import Examples, join
from twinview.comparison.figures import learning_curves
from twinview.comparison.methods import label_spreading, svc
from twinview.comparison.statistics import by_setting
from twinview.comparison.tables import score_table
from twinview.data import load_advertisements
from twinview.estimators.tuning.metrics import read_metrics
from twinview.experiments import paper
from twinview.experiments.script import Experiment, Flags, at_least

SCORES = ["accuracy", "balanced_accuracy"]


flags = Flags("advertisement", __doc__, repeats=5, n_iter=12)
add = flags.add_argument
add("--sizes", nargs="+", type=at_least(4), default=[50, 100, 200], help="labelled rows")
add("--scoring", choices=SCORES, default="accuracy", help="what tuning maximises")
add("--group-duplicates", action="store_true", help="keep equal rows on one side of a split")


@flags.command
def main(experiment: Experiment) -> None:
    views, y = load_advertisements()
    copies = pd.factorize(pd.Series([row.tobytes() for row in join(views)]))[0]
    examples = Examples.of(views, y, copies if experiment.group_duplicates else None)
    scenarios = [
        experiment.scenario(
            "ads",
            examples,
            setting=f"l={n}",
            sample=700,
            labeled=n,
            unlabeled=100,
            test=200,
        )
        for n in sorted(experiment.sizes)
    ]
    methods = [*paper.methods(kernel="rbf"), svc(), label_spreading()]

    runs = experiment.run(methods, scenarios)
    majority = 100 * max(examples.codes.mean(), 1 - examples.codes.mean())
    metrics = read_metrics(SCORES)
    experiment.publish(
        methods,
        runs,
        tables=[score_table(by_setting(runs), metric) for metric in metrics],
        figure=learning_curves(runs, metrics, "labeled", "Labelled rows"),
        notes=[
            "Each split samples 700 rows: 200 to test, 100 unlabelled, and l labelled ones from "
            "the rest; Gaussian kernel. These sizes of l and of the test set are our choice.",
            f'Always answering "not an ad" scores {majority:.1f}%, and 50% balanced.',
            "Equal rows stay on one side of every split and fold, so a test set may exceed 200."
            if experiment.group_duplicates
            else "A test row may have a copy among the training rows; see --group-duplicates.",
        ],
        reference="MvLapTSVM",
    )


if __name__ == "__main__":
    main()
