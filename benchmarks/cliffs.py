"""Duals that are hard for their shape: two equalities, and many more multipliers than outputs.

`python cliffs.py nu` sets RBF `NuSVR` beside scikit-learn at tol=1e-5. The target is 3 times its
time, plus 50 ms. `python cliffs.py views` fits RBF models to ever more views. The target is that
the time grows at most twice as much as the number of pairs of views.
"""

import sys
import warnings
from collections.abc import Iterator
from itertools import product
from math import comb

import numpy as np
from common import compile_routes, table
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from tasks import SETS, cpu_milliseconds, load_raw

from twinview import SVM2K, Classifier, MvTSVM, NuSVR, Regressor

VIEWS = (4, 8, 20)
MOST_ITERATIONS = 500_000  # of scikit-learn, whose time is then too low


def certified_milliseconds(model: Classifier | Regressor, *data: np.ndarray) -> float:
    taken = cpu_milliseconds(model.fit, *data)
    if not model.certificate_.ok:
        raise RuntimeError(f"{model} was not certified: {model.certificate_}")
    return taken


def nu_rows() -> Iterator[list[object]]:
    """Both sides get scikit-learn's default gamma."""
    for name, is_scaled, C in product(SETS, (True, False), (1, 100)):
        X, y = load_raw(name, 2000)
        if is_scaled:
            X, y = scale(X), scale(y)
        options = {"kernel": "rbf", "gamma": 1 / (X.shape[1] * X.var())}
        ours = Regressor(NuSVR(C=C), **options)
        peer = svm.NuSVR(C=C, tol=1e-5, max_iter=MOST_ITERATIONS, **options)
        own_time, peer_time = certified_milliseconds(ours, X, y), cpu_milliseconds(peer.fit, X, y)
        difference = np.abs(ours.predict(X) - peer.predict(X)).max() / y.std()
        error = "scikit-learn was stopped" if peer.fit_status_ else difference
        met = "yes" if own_time <= 3 * peer_time + 50 else "no"
        yield [name, len(X), "yes" if is_scaled else "no", C, own_time, peer_time, met, error]


def correlated_views(n_views: int, n_rows: int = 320) -> tuple[list[np.ndarray], np.ndarray]:
    """Each view mixes the same ten factors in its own way, and adds noise."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 10))
    y = factors[:, 0] + factors[:, 1] + 0.5 * rng.normal(size=n_rows) > 0
    mixed = [factors @ rng.normal(size=(10, 10)) / np.sqrt(10) for _ in range(max(VIEWS))]
    return [each + 0.3 * rng.normal(size=each.shape) for each in mixed[:n_views]], 1 * y


def view_rows() -> Iterator[list[object]]:
    allowed = [2 * comb(count, 2) / comb(VIEWS[0], 2) for count in VIEWS]
    for formulation in SVM2K(), SVM2K(consensus=1), MvTSVM(), MvTSVM(consensus=1):
        model = Classifier(formulation, kernel="rbf")
        times = [certified_milliseconds(model, *correlated_views(count)) for count in VIEWS]
        growth = np.array(times) / times[0]
        met = "yes" if np.all(growth <= allowed) else "no"
        yield [type(formulation).__name__, formulation.consensus, *times, *growth[1:], met]


if __name__ == "__main__":
    compile_routes()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the table says so
    parts = sys.argv[1:] or ["nu", "views"]
    if "nu" in parts:
        header = ["Set", "Rows", "Standardised", "C", "twinview, ms", "scikit-learn, ms"]
        table([*header, "Target met", "Relative difference"], nu_rows())
    if "views" in parts:
        header = ["Model", "Consensus", *(f"{count} views, ms" for count in VIEWS)]
        table([*header, *(f"Growth to {count}" for count in VIEWS[1:]), "Target met"], view_rows())
