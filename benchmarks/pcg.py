"""LpMKL with four RBF kernels on 300 rows: training in the primal against the conic program."""

from collections.abc import Iterator
from math import inf
from typing import Any

from common import digits, fit_seconds, table

from twinview import Classifier, KernelBank, LpMKL


def rows() -> Iterator[list[Any]]:
    X, y = digits(150, 150, ("fou",))
    bank = KernelBank(gammas=(0.25, 0.5, 1, 2))
    for p in (1, 4 / 3, 2, 4, inf):
        pcg, conic = (Classifier(LpMKL(p), kernel=bank, solver=s) for s in ("pcg", "clarabel"))
        ours, theirs = fit_seconds(pcg, X, y), fit_seconds(conic, X, y, 1)
        apart = abs(pcg.certificate_.primal / conic.certificate_.primal - 1)
        yield [float(p), len(pcg.history_), ours, theirs, theirs / ours, f"{apart:.0e}"]


if __name__ == "__main__":
    table(["p", "Rounds", "PCG, s", "Clarabel, s", "Ratio", "Optima differ by"], rows())
