"""Every formulation, kernel and solver on the real data: primal, dual, their gap, and the time."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import twinview
from twinview import Classifier
from twinview.comparison.examples import Examples
from twinview.comparison.figures import dot_plot
from twinview.comparison.methods import Method
from twinview.comparison.protocol import Budget
from twinview.data import load_ionosphere
from twinview.documents import Document, Table
from twinview.estimators.tuning.metrics import Metric, Unit
from twinview.experiments import paper
from twinview.experiments.script import Experiment, Flags

MODELS = [
    "SVM",
    "PSVM",
    "GEPSVM",
    "TSVM",
    "LSTSVM",
    "LapTSVM",
    "LapSVM",
    "SVM2K",
    "MvLapSVM",
    "MvTSVM",
    "MvLapTSVM",
    "LpMKL",
]
KERNELS = ["linear", "rbf", "poly"]
SOLVERS = ["auto", "clarabel", "osqp", "fast", "pcg"]
CASE = ["task", "method", "kernel", "solver"]
TOL = 1e-6
FORMATS = {"primal": "{:.8g}", "dual": "{:.8g}", "gap": "{:.0e}", "seconds": "{:.3f}"}


def objectives(
    method: Method, fitted: Classifier, train: Examples, test: Examples
) -> dict[str, float]:
    return {"primal": fitted.certificate_.primal, "dual": fitted.certificate_.dual}


def gaps_table(solved: pd.DataFrame) -> Table:
    worst = solved.loc[solved.groupby(CASE, sort=False)["gap"].idxmax()]
    numbers = [worst[name].map(text.format) for name, text in FORMATS.items()]
    cells = worst[CASE].join(numbers).rename(columns=str.capitalize)
    caption = "Optimal values and relative duality gaps, on the split with the worst gap."
    return Table(caption, cells, keys=len(CASE), name="gaps")


def draw(solved: pd.DataFrame) -> Figure:
    """One panel per solver, with a dashed line at the tolerance. A gap of 0 is drawn at 1e-16."""
    points = solved.assign(task=solved["solver"], log10_gap=np.log10(solved["gap"].clip(1e-16)))
    figure = dot_plot(points, Metric("log10_gap", "accuracy", Unit.PLAIN))
    for ax in figure.axes:
        ax.axvline(np.log10(TOL), color="black", linestyle="--")
    return figure


flags = Flags("duality_gaps", __doc__, repeats=1)
flags.add_names("--models", MODELS)
flags.add_names("--kernels", KERNELS)


@flags.command
def main(experiment: Experiment) -> None:
    radar = Examples.of(*load_ionosphere())
    scenarios = [
        experiment.scenario("2-4", paper.digits("2-4"), labeled=160, test=80),
        experiment.scenario(
            "ionosphere", radar, paper.add_components, labeled=70, unlabeled=70, test=71
        ),
    ]
    methods = []
    for name, kernel, solver in product(experiment.models, experiment.kernels, SOLVERS):
        model = Classifier(getattr(twinview, name)(), kernel=kernel, solver=solver, tol=TOL)
        methods.append(Method(f"{name} {kernel} {solver}", model))
    runs = experiment.run(methods, scenarios, objectives, Budget(n_iter=0))
    runs[["method", "kernel", "solver"]] = runs["method"].str.split(expand=True)
    runs["seconds"] = runs["fit_seconds"]

    solved, refused = runs[runs["error"] == ""], runs[runs["error"] != ""]
    notes = [
        "Default hyper-parameters, on the splits of handwritten.py and ionosphere.py (u = 70). "
        "Single-view models see the views joined. Times are the CPU time of one cold fit.",
        f"{(solved['gap'] <= TOL).sum()} of {len(solved)} fits have a gap of at most {TOL:g}; "
        f"the worst is {solved['gap'].max():.0e}.",
        *(
            f"{solver} gave no solution in {len(part)} fits of "
            f"{', '.join(part['method'].unique())}; runs.csv has the reasons."
            for solver, part in refused.groupby("solver", sort=False)
        ),
    ]
    experiment.show(runs, Document([gaps_table(solved)], notes), draw(solved), {"tol": TOL})


if __name__ == "__main__":
    main()
