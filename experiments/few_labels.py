"""Learning curves on pairs of digits, and what MvLapTSVM owes to each of its two extra terms."""

from twinview import Classifier, MvLapTSVM
from twinview.comparison.figures import learning_curves
from twinview.comparison.methods import Method, label_spreading, svc
from twinview.comparison.statistics import by_setting
from twinview.comparison.tables import score_table
from twinview.estimators.tuning.metrics import ACCURACY
from twinview.experiments import paper
from twinview.experiments.script import Experiment, Flags, at_least

ABLATIONS = {
    "MvLapTSVM": MvLapTSVM(),
    "no manifold": MvLapTSVM(manifold=0),
    "no consensus": MvLapTSVM(consensus=0),
    "neither": MvLapTSVM(manifold=0, consensus=0),
}


flags = Flags("few_labels", __doc__, repeats=4, n_iter=10, cv=3)
paper.add_pairs(flags, [*paper.PAIRS, "3-5"])
flags.add_argument(
    "--sizes",
    nargs="+",
    type=at_least(1),
    default=[2, 5, 20, 80],
    help="labels per class",
)


@flags.command
def main(experiment: Experiment) -> None:
    scenarios = [
        experiment.scenario(
            pair, paper.digits(pair), setting=f"{n} per class", labeled=2 * n, test=80
        )
        for pair in experiment.pairs
        for n in sorted(experiment.sizes)
    ]
    methods = [
        Method(name, Classifier(model, kernel="rbf"), "paper") for name, model in ABLATIONS.items()
    ]
    methods += [svc(), label_spreading()]

    runs = experiment.run(methods, scenarios)
    runs["labels_per_class"] = runs["labeled"] // 2
    experiment.publish(
        methods,
        runs,
        tables=[score_table(by_setting(runs))],
        figure=learning_curves(runs, [ACCURACY], "labels_per_class", "Labels per class"),
        notes=[
            "320 training rows, unlabelled but for the stated number, and 80 test rows; "
            "Gaussian kernel.",
            '"no manifold", "no consensus" and "neither" are MvLapTSVM without those terms.',
        ],
        reference="MvLapTSVM",
    )


if __name__ == "__main__":
    main()
