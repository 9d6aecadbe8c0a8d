"""Every built-in model, with each solver that it accepts, under a cap on its address space.

A run must fit, or be refused with an estimate. Each is forked from one warmed process, and is
stopped at a limit on its processor time. With --out, finished runs are appended to that file and
skipped on the next call, so the sweep can be run in parts. It needs Linux.
"""

import argparse
import json
import multiprocessing
import resource
import signal
import time
import warnings
from collections import Counter
from itertools import product
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import compile_routes, for_task, gaussians, table

from twinview import SolveError
from twinview.formulations import built_in
from twinview.solvers.problem import SOLVERS

FITTED, REFUSED, STOPPED = "fitted", "refused", "out of time"
UNCERTIFIED, DIED, NUMPY, FAILED = "uncertified", "died", "NumPy's error", "other error"
FAULTS = UNCERTIFIED, DIED, NUMPY, FAILED
OUTCOMES = FITTED, REFUSED, STOPPED, *FAULTS
NOT_ACCEPTED = "not accepted"
PROMPT = 2  # seconds, within which a refusal should come


class Run(NamedTuple):
    model: str
    solver: str
    kernel: str
    rows: int


def outcome_of(run: Run) -> tuple[str, str]:
    """What the fit did, and its route or its error."""
    kind = built_in()[run.model]
    # Ten columns give a kernel of full rank. With three, the search for neighbours is short.
    views, classes = gaussians(run.rows, 10 if run.rows < 10_000 else 3, 1 + kind.multi_view)
    if run.model == "TwinKSVC":
        classes = classes + (np.arange(run.rows) % 3 == 0)
    model, X, y = for_task(kind(), [view + classes[:, None] for view in views], classes)
    if run.model == "S3VM":
        y[1::2] = np.nan
    try:
        certificate = model.set_params(kernel=run.kernel, solver=run.solver).fit(X, y).certificate_
    except MemoryError as error:
        return REFUSED if "GB is available" in str(error) else NUMPY, str(error)
    except Exception as error:
        declined = isinstance(error, SolveError) and "solver='auto'" in str(error)
        return NOT_ACCEPTED if declined else FAILED, repr(error)
    return FITTED if certificate.ok else UNCERTIFIED, certificate.route


def capped(run: Run, gigabytes: float, limit: float, sender: Any) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (int(gigabytes * 1e9),) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, limit)  # it ends the process even inside a solver
    # A small fit shows at little cost whether the solver takes this model at all.
    found = outcome_of(run._replace(rows=24)) if run.solver in ("fast", "pcg", "osqp") else None
    start = time.process_time()
    if found is None or found[0] != NOT_ACCEPTED:
        found = outcome_of(run)
    sender.send((*found, time.process_time() - start))


def sweep(runs: list[Run], options: argparse.Namespace) -> Any:
    """Yield each run with its outcome, the details and the seconds, as it ends."""
    context, active = multiprocessing.get_context("fork"), {}
    while runs or active:
        while runs and len(active) < options.jobs:
            run, (receiver, sender) = runs.pop(0), context.Pipe(duplex=False)
            process = context.Process(target=capped, args=(run, options.cap, options.limit, sender))
            process.start()
            active[process.sentinel] = run, process, receiver, sender
        for sentinel in wait(list(active)):
            run, process, receiver, _ = active.pop(sentinel)
            process.join()
            if receiver.poll():
                yield run, receiver.recv()
            elif process.exitcode == -signal.SIGPROF:
                yield run, (STOPPED, "", options.limit)
            else:
                yield run, (DIED, f"exit code {process.exitcode}", 0.0)


def report(results: dict[Run, Any]) -> None:
    rows = []
    for size, kernel in sorted({(run.rows, run.kernel) for run in results}):
        own = [each for run, each in results.items() if (run.rows, run.kernel) == (size, kernel)]
        counts = Counter(outcome for outcome, _, _ in own)
        slowest = max((seconds for outcome, _, seconds in own if outcome == REFUSED), default="")
        rows.append([size, kernel, *(counts[outcome] for outcome in OUTCOMES), slowest])
    table(["Rows", "Kernel", *OUTCOMES, "slowest refusal, s"], rows)
    misses = [
        [*run, outcome, seconds, detail[:100]]
        for run, (outcome, detail, seconds) in results.items()
        if outcome in FAULTS or (outcome == REFUSED and seconds > PROMPT)
    ]
    table([*Run._fields, "outcome", "s", "detail"], misses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(built_in()))
    parser.add_argument("--solvers", nargs="+", default=SOLVERS)
    parser.add_argument("--kernels", nargs="+", default=["linear", "rbf"])
    parser.add_argument("--rows", nargs="+", type=int, default=[3000, 30_000])
    parser.add_argument("--cap", type=float, default=2, help="gigabytes of address space")
    parser.add_argument("--limit", type=float, default=3, help="seconds for each run")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--out", type=Path, help="a file of results, one line of JSON for each")
    options = parser.parse_args()

    lines = options.out.read_text().splitlines() if options.out and options.out.exists() else []
    results = {Run(*run): found for run, found in map(json.loads, lines)}
    wanted = product(options.models, options.solvers, options.kernels, options.rows)
    warnings.simplefilter("ignore")
    compile_routes()
    for solver in ("clarabel", "osqp"):
        outcome_of(Run("SVM", solver, "linear", 24))
    for run, found in sweep([Run(*each) for each in wanted if each not in results], options):
        results[run] = found
        if options.out:
            with options.out.open("a") as file:
                print(json.dumps([run, found]), file=file)
    report(results)


if __name__ == "__main__":
    main()
