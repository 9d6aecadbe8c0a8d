"""A default fit against plain cvxpy with Clarabel, on every convex primal that we have.

The target is 3 times cvxpy's time plus 0.25 s. Each miss is printed, then the typical and the worst
ratio. Times are CPU seconds. Each side runs in a forked process, which is ended at its limit.

    python benchmarks/floor.py --suites loops --rows 200 2000 --limit 10 --all
    python benchmarks/floor.py --suites random --rows 50 --only "seed 256:"
"""

import argparse
import multiprocessing
import re
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from common import compile_routes, for_task, gaussians, table

from twinview import Classifier, SolveError
from twinview.estimators.estimator import Estimator
from twinview.estimators.verification import partitions
from twinview.formulations import built_in
from twinview.language.formulation import build_primal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import atom_catalogue as atoms
import loop_catalogue as loops
import random_models

FACTOR, ALLOWANCE = 3, 0.25
LONGEST = 10  # seconds for one of our fits
CERTIFIED, STOPPED = "certified", "stopped"
NOT_DCP = ("GEPSVM", "MvLSSVM")  # cvxpy refuses these primals


class Case(NamedTuple):
    """`fit` returns a fitted model, and `plain` the same problems for cvxpy."""

    name: str
    fit: Callable[[], Estimator]
    plain: Callable[[], list[cp.Problem]]


def gallery(n: int, _: range) -> Iterator[Case]:
    views, classes = gaussians(n, 5)
    for name, kind in built_in().items():
        for kernel in ("linear", "rbf"):
            model, X, y = for_task(kind(), views[: 1 + kind.multi_view], classes)
            model.set_params(kernel=kernel)
            if not kind.nonconvex and name not in NOT_DCP:
                labels = y + (np.arange(n) % 3 == 0) if name == "TwinKSVC" else y
                fit = partial(model.fit, X, labels)
                yield Case(f"{name}, {kernel}", fit, partial(primals, model, X, labels))


def primals(model: Estimator, X: list[np.ndarray], y: np.ndarray) -> list[cp.Problem]:
    formulation = model.formulation
    return [
        build_primal(formulation.bound_to(subproblem, index), subproblem)
        for _, partition in partitions(model._plan(X, y))
        for index, subproblem in enumerate(formulation.subproblems(partition))
    ]


def catalogue(n: int, _: range) -> Iterator[Case]:
    """The atom takes the first rows, as its shapes are fixed. All rows have a hinge loss."""
    rng, y = np.random.default_rng(0), np.resize(atoms.Y, n)
    X = rng.normal(size=(n, atoms.D)) + 0.6 * y[:, None]

    def fit(entry: Callable) -> Classifier:
        return Classifier(atoms.formulation(entry)).fit(X, y)

    def plain(entry: Callable) -> list[cp.Problem]:
        w, b = cp.Variable(atoms.D), cp.Variable()
        return [atoms.problem(entry, w, X @ w + b)]

    for name, entry in atoms.CASES.items():
        yield Case(name, partial(fit, entry), partial(plain, atoms.RESTATED.get(name, entry)))


def drawn(n: int, seeds: range) -> Iterator[Case]:
    def plain(case: random_models.Case) -> list[cp.Problem]:
        return [case.plain(positive, case.C)[0] for positive in (1, -1)[: 1 + case.twin]]

    for seed in seeds:
        case = random_models.draw(seed, n)
        words = case.kernel, case.shape, case.scaling, case.loss, case.penalty, case.extra
        if not case.misleads:
            fit = partial(case.estimator().fit, case.given(case.X), case.y, case.weights)
            yield Case(f"seed {seed}: {', '.join(words)}", fit, partial(plain, case))


def looped(n: int, _: range) -> Iterator[Case]:
    """Loops over the rows of 5 columns, and over the groups of 150 columns."""
    for name, entry in (loops.ROWS | loops.GROUPS).items():
        X, y = loops.data(n, 5 if name in loops.ROWS else 150)
        for kernel in ("linear", "rbf")[: 1 + (name in loops.ROWS)]:
            model = Classifier(loops.formulation(entry), kernel=kernel, gamma=loops.GAMMA)
            plain = partial(lambda *given: [loops.plain(*given)], entry, X, y, kernel)
            yield Case(f"{name}, {kernel}", partial(model.fit, X, y), plain)


def by_cvxpy(case: Case) -> str:
    problems = case.plain()
    for problem in problems:
        problem.solve(cp.CLARABEL, max_threads=1)  # a pool of threads would not survive a fork
    return next((p.status for p in problems if p.status != cp.OPTIMAL), cp.OPTIMAL)


def by_twinview(case: Case) -> str:
    certificate = case.fit().certificate_
    return (
        f"{CERTIFIED if certificate.ok else f'error {certificate.error:.0e}'}: {certificate.route}"
    )


def timed(solve: Callable[[Case], str], case: Case, limit: float) -> tuple[float, str]:
    """The seconds and the outcome. A signal ends the process even inside a compiled solver."""

    def child() -> None:
        signal.setitimer(signal.ITIMER_PROF, limit)
        start = time.process_time()
        try:
            outcome = solve(case)
        except Exception as error:
            outcome = f"{type(error).__name__}: {str(error)[:60]}"
        sender.send((time.process_time() - start, outcome))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return receiver.recv() if receiver.poll() else (limit, STOPPED)


def compared(cases: list[Case], n: int, limit: float, shows_all: bool) -> list[object]:
    """cvxpy is stopped once it has used both `limit` and our time, which overstates our ratio.

    A case that cvxpy fails to solve is left out.
    """
    ratios, misses = [], 0
    for case in cases:
        ours, outcome = timed(by_twinview, case, LONGEST)
        theirs, status = timed(by_cvxpy, case, max(limit, ours))
        if status not in (cp.OPTIMAL, STOPPED):
            continue
        ratios.append(ours / theirs)
        is_miss = ours > FACTOR * theirs + ALLOWANCE or not outcome.startswith(CERTIFIED)
        misses += is_miss
        if is_miss or shows_all:
            times = f"{ours:.2f} s ({outcome}) for {theirs:.2f} s ({status})"
            print(f"{n} rows, {case.name}: {times}{', a miss' * is_miss}", flush=True)
    typical, worst = median(ratios or [np.nan]), max(ratios, default=np.nan)
    return [len(ratios), len(cases) - len(ratios), typical, worst, misses]


def main() -> None:
    suites = {"gallery": gallery, "atoms": catalogue, "random": drawn, "loops": looped}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 500])
    parser.add_argument("--seeds", type=int, default=500, help="random formulations")
    parser.add_argument("--every", type=int, default=1, help="take one case in so many")
    parser.add_argument("--limit", type=float, default=0.3, help="seconds for plain cvxpy")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--all", action="store_true", help="print every case, not only the misses")
    options = parser.parse_args()
    seeds = range(options.seeds)
    warnings.simplefilter("ignore")
    compile_routes()
    for case in [*gallery(50, range(0)), *drawn(50, range(12))]:  # loads what a first call would
        with suppress(cp.SolverError, SolveError):
            by_twinview(case), by_cvxpy(case)

    def chosen(suite: str, n: int) -> list[Case]:
        cases = [case for case in suites[suite](n, seeds) if re.search(options.only, case.name)]
        return cases[:: options.every]

    rows = (
        [name, n, *compared(chosen(name, n), n, options.limit, options.all)]
        for name in options.suites
        for n in options.rows
    )
    table(["Primals", "Rows", "Compared", "Left out", "Median ratio", "Worst", "Misses"], rows)


if __name__ == "__main__":
    main()
