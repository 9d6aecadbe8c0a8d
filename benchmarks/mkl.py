"""Learning kernel weights: beside LpMKL's own method, and as the number of kernels grows."""

import resource
import sys
import time

import common  # noqa: F401  (it pins the linear algebra to one thread)
import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from twinview import Classifier, ElasticNetMKL, EntropyMKL, KernelBank, LpMKL, SimpleMKL
from twinview.data.public_sets import load_keel
from twinview.language.formulation import Formulation

# The kernels of Rakotomamonjy et al.: thirteen on all columns, and thirteen on each.
WIDTHS = np.array([0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20])
BANK = KernelBank(0.5 / WIDTHS**2, [1, 2, 3], per_feature="both", normalize="trace", relative=False)


def report(model: Formulation, X: np.ndarray, y: np.ndarray, solver: str = "auto") -> None:
    start = time.process_time()
    fit = Classifier(model, kernel=BANK, solver=solver).fit(X, y)
    seconds, mu = time.process_time() - start, fit.kernel_weights_
    print(
        f"| {type(model).__name__} | {solver} | {len(y)} | {len(mu)} | {np.count_nonzero(mu)} | "
        f"{len(fit.history_)} | {seconds:.2f} | {fit.certificate_.error:.0e} |"
    )


def main() -> None:
    views, y = load_keel("ionosphere")
    X = np.hstack(views)
    X, _, y, _ = train_test_split(scale(X[:, X.std(axis=0) > 0]), y, train_size=246, random_state=0)
    simple, lp = SimpleMKL(C=100), LpMKL(p=1, C=100, manifold=0, squared=False)
    Classifier(simple, kernel=BANK).fit(X[:, :1], y)  # loads the compiled code
    print("| Model | Solver | Rows | Kernels | Kept | Steps | Seconds | Gap |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    report(lp, X[:150, 2:5], y[:150], "pcg")
    report(lp, X[:150, 2:5], y[:150])
    report(simple, X[:150, 2:5], y[:150])
    for columns in (X[:, 2:4], X):
        report(simple, columns, y)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    for model in (ElasticNetMKL(C=100), EntropyMKL(C=100)):
        report(model, X, y)
    print(f"\nPeak memory up to SimpleMKL's largest fit: {peak:.0f} MB")


if __name__ == "__main__":
    main()
