"""Table 3 of Xie and Sun: pairs of digits, seen as Fourier and Karhunen-Loève coefficients."""

from twinview.comparison.figures import dot_plot
from twinview.comparison.methods import label_spreading, svc
from twinview.comparison.tables import score_table
from twinview.experiments import paper
from twinview.experiments.script import Experiment, Flags

flags = Flags("handwritten", __doc__, repeats=5, n_iter=12)
paper.add_pairs(flags, paper.PAIRS)


@flags.command
def main(experiment: Experiment) -> None:
    scenarios = [
        experiment.scenario(pair, paper.digits(pair), labeled=160, test=80)
        for pair in experiment.pairs
    ]
    methods = [*paper.methods(kernel="rbf"), svc(), label_spreading()]

    runs = experiment.run(methods, scenarios)
    experiment.publish(
        methods,
        runs,
        tables=[score_table(runs, paper=paper.TABLE_3)],
        figure=dot_plot(runs),
        notes=["160 labelled, 160 unlabelled and 80 test rows; Gaussian kernel.", paper.NOTE],
        reference="MvLapTSVM",
    )


if __name__ == "__main__":
    main()
