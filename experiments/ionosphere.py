"""Table 2 of Xie and Sun: radar returns, with 21 principal components as the second view."""

from contextlib import suppress

from sklearn.base import BaseEstimator

from twinview import Classifier, SolveError
from twinview.comparison.examples import Examples
from twinview.comparison.figures import dot_plot
from twinview.comparison.methods import Method, label_spreading, svc
from twinview.comparison.tables import score_table
from twinview.data import load_ionosphere
from twinview.documents import Table
from twinview.estimators.tuning.metrics import ACCURACY, Metric
from twinview.experiments import paper
from twinview.experiments.script import Experiment, Flags

OPTIMISTIC = (
    "OPTIMISTIC BOUND, not an estimate of accuracy: the best of the same candidates when they "
    "are chosen on the test rows (%). It grows with the number of candidates."
)


def best_on_test(
    method: Method, fitted: BaseEstimator, train: Examples, test: Examples
) -> dict[str, float]:
    """What tuning on the test rows would report. It runs after the honest choice is made."""
    scores = [ACCURACY(method.outputs(fitted, train, test))]
    for params in method.candidates:
        with suppress(SolveError):
            model = method.fit(train, params)
            if not isinstance(model, Classifier) or model.certificate_.ok:
                scores.append(ACCURACY(method.outputs(model, train, test)))
    return {"best_on_test": 100 * max(scores)}


flags = Flags("ionosphere", __doc__, repeats=5, n_iter=30)


@flags.command
def main(experiment: Experiment) -> None:
    examples = Examples.of(*load_ionosphere())
    scenarios = [
        experiment.scenario(
            f"u={u}", examples, paper.add_components, labeled=70, unlabeled=u, test=71
        )
        for u in (70, 140)
    ]
    methods = [
        *paper.methods(kernel="linear"),
        svc("linear"),
        svc("rbf", name="SVC (Gaussian)"),
        label_spreading(),
    ]

    runs = experiment.run(methods, scenarios, best_on_test)
    optimistic = score_table(runs.dropna(subset="best_on_test"), Metric("best_on_test", "accuracy"))
    experiment.publish(
        methods,
        runs,
        tables=[
            score_table(runs, paper=paper.TABLE_2),
            Table(OPTIMISTIC, optimistic.cells.iloc[:, :3], name="optimistic"),
        ],
        figure=dot_plot(runs),
        notes=[
            "70 labelled, u unlabelled and 71 test rows. The paper's methods and SVC are linear. "
            "The principal components come from the training rows.",
            paper.NOTE,
        ],
        reference="MvLapTSVM",
    )


if __name__ == "__main__":
    main()
