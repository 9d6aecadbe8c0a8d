"""Learning curves on pairs of digits, and what MvLapTSVM owes to each of its two extra terms."""

from collections.abc import Sequence

from twinview import Classifier, MvLapTSVM
from twinview.comparison import baselines, paper, script
from twinview.comparison.figures import learning_curves
from twinview.comparison.methods import Method
from twinview.comparison.splits import draw_splits
from twinview.comparison.summary import by_setting, score_table
from twinview.comparison.tasks import Task
from twinview.language.parameters import grids

ABLATIONS = {
    "MvLapTSVM": MvLapTSVM(),
    "no manifold": MvLapTSVM(manifold=0),
    "no consensus": MvLapTSVM(consensus=0),
    "neither": MvLapTSVM(manifold=0, consensus=0),
}


def ablation(name: str, formulation: MvLapTSVM) -> Method:
    """Tune the weights of the terms that are left. The widths stay, so all four share a kernel."""
    kept = {key: values for key, values in grids(formulation).items() if getattr(formulation, key)}
    grid = {f"formulation__{key}": values for key, values in kept.items()}
    return Method(name, Classifier(formulation, kernel="rbf"), grid)


@script.plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    flags = script.parser("few_labels", __doc__, repeats=4, n_iter=10, cv=3)
    paper.add_pairs(flags, [*paper.PAIRS, "3-5"])
    flags.add_argument(
        "--sizes", nargs="+", type=script.at_least(1), default=[2, 5, 20, 80], help="labels a class"
    )
    options = flags.parse_args(argv)

    tasks = []
    for pair in dict.fromkeys(options.pairs):
        rows = paper.digits(pair)
        for size in sorted(set(options.sizes)):
            splits = draw_splits(
                rows.codes, labeled=2 * size, test=80, repeats=options.repeats, seed=options.seed
            )
            tasks.append(Task(pair, rows, splits, setting=f"{size} a class"))
    methods = [ablation(name, formulation) for name, formulation in ABLATIONS.items()]
    methods += [baselines.svc(), baselines.label_spreading()]

    runs = script.run(options, methods, tasks)
    runs["labels_per_class"] = runs["labeled"] // 2
    script.publish(
        options,
        methods,
        runs,
        tables=[score_table(by_setting(runs), "accuracy")],
        figure=learning_curves(runs, ["accuracy"], "labels_per_class", "Labels a class"),
        notes=[
            "320 training rows, unlabelled but for the stated number, and 80 test rows.",
            '"no manifold", "no consensus" and "neither" are MvLapTSVM without those terms. All '
            "four keep the default widths of the Gaussian kernel and the graph; the baselines "
            "tune theirs.",
        ],
        reference="MvLapTSVM",
    )


if __name__ == "__main__":
    main()
