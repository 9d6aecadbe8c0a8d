"""The methods, the digit pairs and the printed figures of Xie and Sun."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from twinview import SVM2K, Classifier, LapTSVM, MvLapTSVM, MvTSVM
from twinview.comparison.examples import Examples, View
from twinview.comparison.methods import Method
from twinview.data import load_digits

PAIRS = ("2-4", "1-7", "3-9")
NOTE = 'Columns marked "paper" are copied from Xie and Sun, who used five splits of their own.'

# A search tries a model's own weights first. On the paper's data, consensus=1 suits MvTSVM best.
_FORMULATIONS = {
    "LapTSVM1": LapTSVM(),
    "LapTSVM2": LapTSVM(),
    "SVM2K": SVM2K(),
    "MvTSVM": MvTSVM(consensus=1.0),
    "MvLapTSVM": MvLapTSVM(),
}
_SINGLE_VIEW = {"LapTSVM1": 0, "LapTSVM2": 1}
TABLE_2 = pd.DataFrame(
    {
        "u=70": ["88.17 ± 1.61", "88.17 ± 2.75", "83.38 ± 3.78", "87.32 ± 2.23", "89.01 ± 1.84"],
        "u=140": ["88.45 ± 1.84", "88.73 ± 2.64", "83.38 ± 3.78", "87.32 ± 2.23", "89.29 ± 1.60"],
    },
    index=list(_FORMULATIONS),
)
TABLE_3 = pd.DataFrame(
    {
        "2-4": ["88.75 ± 2.17", "81.50 ± 7.78", "94.00 ± 1.63", "94.00 ± 2.71", "97.75 ± 1.63"],
        "1-7": ["91.25 ± 2.50", "81.00 ± 4.95", "93.20 ± 2.26", "95.00 ± 0.88", "98.75 ± 0.88"],
        "3-9": ["98.00 ± 1.43", "78.00 ± 6.22", "94.50 ± 3.14", "96.00 ± 1.05", "98.25 ± 1.43"],
    },
    index=list(_FORMULATIONS),
)


def methods(kernel: str) -> list[Method]:
    """The five rows of Tables 2 and 3.

    The tuning takes the quickest route. The reported model solves the dual that the paper prints.
    """
    return [
        Method(
            name,
            Classifier(formulation, kernel=kernel),
            "paper",
            view=_SINGLE_VIEW.get(name),
            final={"solver": "cvxpy"},
        )
        for name, formulation in _FORMULATIONS.items()
    ]


def digits(pair: str, views: Sequence[str] = ("fou", "kar")) -> Examples:
    """The 400 rows of a pair such as "2-4"."""
    X, y = load_digits(views)
    keep = np.isin(y, [int(digit) for digit in pair.split("-")])
    return Examples.of([view[keep] for view in X], y[keep])


def add_components(train: list[View], views: list[View]) -> list[View]:
    """Section 4.1: the second view of Ionosphere is 21 principal components of the first."""
    pca = PCA(21, svd_solver="full").fit(train[0])
    return [views[0], pca.transform(views[0])]


def add_pairs(flags: argparse.ArgumentParser, default: Sequence[str]) -> None:
    flags.add_argument(
        "--pairs", nargs="+", type=_pair, default=default, metavar="A-B", help="pairs of digits"
    )


def _pair(text: str) -> str:
    if text not in {f"{a}-{b}" for a in range(10) for b in range(10) if a != b}:
        raise argparse.ArgumentTypeError(f"{text!r} is not two different digits, such as 3-5")
    return text
