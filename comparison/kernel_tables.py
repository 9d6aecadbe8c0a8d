"""Two published tables on multiple kernel learning, and their protocols.

They are Table 1 of Rakotomamonjy, Bach, Canu and Grandvalet, "SimpleMKL", JMLR 9, and Tables 11 and
13 of Gönen and Alpaydın, "Multiple kernel learning algorithms", JMLR 12.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit, train_test_split
from sklearn.preprocessing import StandardScaler, normalize

from twinview import SVM, Classifier, KernelBank, LpMKL, SimpleMKL
from twinview.comparison.reports.typeset import Table
from twinview.comparison.script import mean_and_spread, run_in_order
from twinview.data import load_digits, load_ionosphere
from twinview.data.public_sets import load_keel

# The widths are those of the authors' toolbox.
SIGMAS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
BANK = KernelBank(
    gammas=[1 / (2 * sigma**2) for sigma in SIGMAS],
    degrees=(1, 2, 3),
    per_feature="both",
    normalize="trace",
    relative=False,
)
# The number of kernels, the accuracy, and the number of kernels that were kept.
SIMPLE_MKL = {
    "Liver": (91, "65.9 ± 2.3", 11.2),
    "Pima": (117, "76.5 ± 2.6", 14.7),
    "Ionosphere": (442, "91.5 ± 2.5", 23.6),
}
DIGIT_VIEWS = ("fou", "kar", "pix", "zer")
DIGITS = {
    "Even against odd": {"Best view": 95.96, "Mean kernel": 97.94, "p = 1": 97.90, "p = 2": 98.01},
    "0-4 against 5-9": {"Best view": 90.54, "Mean kernel": 95.00, "p = 1": 94.84, "p = 2": 95.18},
}


# The values of C for the digits. Without --full, only 1 is tried.
COSTS = (0.01, 0.1, 1, 10, 100)
Run = dict[str, str | float]


def simple_mkl_runs(options: argparse.Namespace) -> pd.DataFrame:
    """20 splits of each set. Without --full, two splits of one set."""
    splitter = ShuffleSplit(20 if options.full else 2, train_size=0.7, random_state=options.seed)
    calls = []
    for name in SIMPLE_MKL if options.full else ["Liver"]:
        keel = {"Liver": "bupa", "Pima": "pima"}
        (X,), y = load_keel(keel[name]) if name in keel else load_ionosphere()
        X = X[:, np.ptp(X, axis=0) > 0]  # Ionosphere has a constant column
        calls += [partial(_simple_mkl_run, name, X, y, *split) for split in splitter.split(X)]
    return pd.DataFrame(run_in_order(options, calls))


def _simple_mkl_run(
    name: str, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Run:
    X = StandardScaler().fit(X[train]).transform(X)
    model = Classifier(SimpleMKL(C=100), kernel=BANK).fit(X[train], y[train])
    return {
        "task": name,
        "accuracy": 100 * model.score(X[test], y[test]),
        "kernels": len(model.kernel_weights_),
        "kept": int(np.count_nonzero(model.kernel_weights_)),
        "gap": model.certificate_.gap,
    }


def digit_runs(options: argparse.Namespace) -> pd.DataFrame:
    """Every candidate on every half, with its accuracy on the other half and on the test rows."""
    views, digit = load_digits(DIGIT_VIEWS)
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=5, random_state=options.seed)
    n_halves, costs = (10, COSTS) if options.full else (1, (1,))
    calls = []
    for task, y in zip(DIGITS, (digit % 2, digit // 5)):
        rest, test = train_test_split(
            np.arange(len(y)), test_size=1 / 3, stratify=y, random_state=options.seed
        )
        for train, held in islice(folds.split(rest, y[rest]), n_halves):
            rows = rest[train], rest[held], test
            calls.append(partial(_digit_half, task, views, y, rows, costs))
    return pd.DataFrame([run for half in run_in_order(options, calls) for run in half])


def _digit_half(
    task: str,
    views: list[np.ndarray],
    y: np.ndarray,
    rows: Sequence[np.ndarray],
    costs: Sequence[float],
) -> list[Run]:
    # Rows of unit length give each linear kernel a unit diagonal.
    views = [normalize(StandardScaler().fit(X[rows[0]]).transform(X)) for X in views]
    runs: list[Run] = []
    for C in costs:
        for method, name, model, inputs in _digit_candidates(views, C):
            train, held, test = (([X[each] for X in inputs], y[each]) for each in rows)
            model.fit(*train)
            runs.append(
                {
                    "task": task,
                    "method": method,
                    "choice": f"{name}C = {C:g}",
                    "validation": 100 * model.score(*held),
                    "accuracy": 100 * model.score(*test),
                    "gap": model.certificate_.gap,
                }
            )
    return runs


def _digit_candidates(
    views: list[np.ndarray], C: float
) -> Iterator[tuple[str, str, Classifier, list[np.ndarray]]]:
    for name, X in zip(DIGIT_VIEWS, views):
        yield "Best view", f"{name}, ", Classifier(SVM(C)), [X]
    yield "Mean kernel", "", Classifier(SVM(C)), [np.hstack(views) / np.sqrt(len(views))]
    yield "p = 1", "", Classifier(SimpleMKL(C)), views
    yield "p = 2", "", Classifier(LpMKL(2, C, manifold=0, squared=False)), views


def simple_mkl_table(runs: pd.DataFrame) -> Table:
    lines = []
    for name, own in runs.groupby("task", sort=False):
        kernels, accuracy, kept = SIMPLE_MKL[str(name)]
        lines.append(
            {
                "Set": name,
                "Splits": len(own),
                "Kernels": own["kernels"].max(),
                "Kernels, paper": kernels,
                "Accuracy": mean_and_spread(own["accuracy"]),
                "Accuracy, paper": accuracy,
                "Kept": f"{own['kept'].mean():.1f}",
                "Kept, paper": kept,
                "Worst gap": f"{own['gap'].max():.0e}",
            }
        )
    caption = "SimpleMKL beside Table 1 of Rakotomamonjy et al.: 20 splits, stopped at a 1% gap."
    return Table(caption, pd.DataFrame(lines))


def digit_table(runs: pd.DataFrame) -> Table:
    """The validation rows choose C and the view. The models of that choice are tested."""
    lines = []
    for task, method in product(runs["task"].unique(), runs["method"].unique()):
        own = runs[(runs["task"] == task) & (runs["method"] == method)]
        choice = own.groupby("choice", sort=False)["validation"].mean().idxmax()
        chosen = own[own["choice"] == choice]
        lines.append(
            {
                "Task": task,
                "Method": method,
                "Choice": choice,
                "Halves": len(chosen),
                "Accuracy": mean_and_spread(chosen["accuracy"]),
                "Accuracy, paper": f"{DIGITS[task][method]:.2f}",
                "Worst gap": f"{own['gap'].max():.0e}",
            }
        )
    caption = "The digits beside Tables 11 and 13 of Gönen and Alpaydın, who test ten halves."
    return Table(caption, pd.DataFrame(lines), keys=2)
