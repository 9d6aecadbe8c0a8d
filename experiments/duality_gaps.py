"""Every formulation, kernel and solver on the real data: primal, dual, their gap, and the time."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import twinview
from twinview import Classifier, SolveError
from twinview.comparison.examples import Examples
from twinview.comparison.figures import panels, style
from twinview.comparison.methods import Method
from twinview.comparison.metrics import ACCURACY
from twinview.comparison.scenarios import Scenario
from twinview.comparison.typeset import Table
from twinview.data import load_ionosphere
from twinview.errors import collected_warnings
from twinview.experiments import paper, script

SINGLE_VIEW = ["SVM", "PSVM", "GEPSVM", "TSVM", "LSTSVM", "LapTSVM", "LapSVM"]
MULTI_VIEW = ["SVM2K", "MvLapSVM", "MvTSVM", "MvLapTSVM", "LpMKL"]
KERNELS = ["linear", "rbf", "poly"]
SOLVERS = ["auto", "clarabel", "osqp", "fast", "pcg"]
CASE = ["task", "method", "kernel", "solver"]
TOL = 1e-6
FORMATS = {"primal": "{:.8g}", "dual": "{:.8g}", "gap": "{:.0e}", "seconds": "{:.3f}"}


def solve(case: dict[str, Any], train: Examples, test: Examples) -> dict[str, Any]:
    formulation = getattr(twinview, case["method"])()
    model = Classifier(formulation, kernel=case["kernel"], solver=case["solver"], tol=TOL)
    method = Method(case["method"], model)
    start = time.perf_counter()
    try:
        # The table shows the gap, which is what a warning would say.
        with collected_warnings():
            model = method.fit(train)
    except SolveError as error:
        return {**case, "error": str(error)}
    seconds = time.perf_counter() - start
    values = {name: getattr(model.certificate_, name) for name in ("primal", "dual", "gap")}
    score = 100 * ACCURACY(method.outputs(model, train, test))
    return {**case, **values, "seconds": seconds, "accuracy": score, "error": ""}


def gaps_table(solved: pd.DataFrame) -> Table:
    worst = solved.loc[solved.groupby(CASE, sort=False)["gap"].idxmax()]
    values = worst.assign(**{name: worst[name].map(text.format) for name, text in FORMATS.items()})
    cells = values[[*CASE, *FORMATS]].rename(columns=str.capitalize)
    caption = "Optimal values and relative duality gaps, on the split with the worst gap."
    return Table(caption, cells, keys=len(CASE))


def draw(solved: pd.DataFrame) -> Figure:
    figure, axes = panels(2, height=4.6, width=4, sharey=True)
    rows = {name: row for row, name in enumerate(solved["method"].unique())}
    for number, solver in enumerate(SOLVERS):
        part = solved[solved["solver"] == solver]
        height = part["method"].map(rows) + 0.15 * (number - 2)
        look = {**style(number), "linestyle": "", "markersize": 3.5, "alpha": 0.7}
        axes[0].semilogx(np.maximum(part["gap"], 1e-16), height, label=solver, **look)
        axes[1].semilogx(part["seconds"], height, **look)
    axes[0].axvline(TOL, color="black", linestyle="--", linewidth=1, label="tolerance")
    axes[0].set_yticks(list(rows.values()), list(rows))
    axes[0].set(xlabel="Relative duality gap (0 is drawn at 1e-16)", ylim=(len(rows) - 0.5, -0.5))
    axes[1].set(xlabel="Seconds per fit")
    figure.legend(loc="outside lower center", ncols=len(SOLVERS) + 1, frameon=False)
    return figure


@script.plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    flags = script.parser("duality_gaps", __doc__, repeats=1)
    names = SINGLE_VIEW + MULTI_VIEW
    script.add_names(flags, "--models", names)
    script.add_names(flags, "--kernels", KERNELS)
    options = flags.parse_args(argv)

    digits, radar = paper.digits("2-4"), Examples.of(*load_ionosphere())
    radar_splits = script.random_splits(options, radar, labeled=70, unlabeled=70, test=71)
    scenarios = [
        Scenario("2-4", digits, script.random_splits(options, digits, labeled=160, test=80)),
        Scenario("ionosphere", radar, radar_splits, paper.add_components),
    ]
    calls = []
    for scenario, repeat in product(scenarios, range(options.repeats)):
        train, test = scenario.divide(scenario.splits[repeat])
        for settings in product([scenario.task], options.models, options.kernels, SOLVERS):
            case = {**dict(zip(CASE, settings)), "repeat": repeat}
            calls.append(partial(solve, case, train, test))
    runs = pd.DataFrame(script.run_in_order(options, calls))

    solved, refused = runs[runs["error"] == ""], runs[runs["error"] != ""]
    notes = [
        "Default hyper-parameters, on the splits of handwritten.py and ionosphere.py (u = 70). "
        "Single-view models see the views joined. Times are of one cold fit on one thread.",
        f"{(solved['gap'] <= TOL).sum()} of {len(solved)} fits have a gap of at most {TOL:g}; "
        f"the worst is {solved['gap'].max():.0e}.",
        *(
            f"{solver} gave no solution in {len(part)} fits of "
            f"{', '.join(part['method'].unique())}; runs.csv has the reasons."
            for solver, part in refused.groupby("solver", sort=False)
        ),
    ]
    script.show(options, runs, [gaps_table(solved)], {"figure": draw(solved)}, notes, {"tol": TOL})


if __name__ == "__main__":
    main()
