"""Every method on every split of every task: tune, fit, and only then look at the test rows."""

import json
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm.auto import tqdm

from ..errors import TwinviewWarning
from ..estimators.tuning.fingerprint import LIBRARY_AT_IMPORT, fingerprint, library_digest, versions
from ..estimators.tuning.workers import run_calls
from .checkpoints import recall, remember
from .methods import Method, last_step
from .tasks import Rows, Task
from .tuning import SCORES, Budget, Choice, choose

# Further columns of a run, from the method, its choice, the fitted model, training and test rows.
Measure = Callable[[Method, Choice, Any, Rows, Rows], dict[str, float]]


def run_all(
    methods: Sequence[Method],
    tasks: Sequence[Task],
    budget: Budget,
    *,
    measure: Measure | None = None,
    out: Path | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """One line a run. With `out`, each is saved as it ends, and saved ones are not run again."""
    folder = None if out is None else out / "checkpoints"
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    library = library_digest()
    common = fingerprint(LIBRARY_AT_IMPORT, library, versions(), budget, measure)
    method_keys = [fingerprint(method) for method in methods]

    plan = []
    for task in tasks:
        task_key = fingerprint(task.rows, task.preprocess)
        for repeat, split in enumerate(task.splits):
            split_key = fingerprint(common, task_key, split)
            for method, key in zip(methods, method_keys):
                plan.append((task, repeat, method, fingerprint(split_key, key)))
    runs = [recall(folder, key) for *_, key in plan]
    missing = [number for number, run in enumerate(runs) if run is None]

    def calls() -> Iterator[Callable[[], Any]]:
        # A generator, so that only the splits being worked on are held in memory.
        for number in missing:
            task, repeat, method, _ = plan[number]
            split = task.splits[repeat]
            work = partial(run_one, method, *task.divide(split), budget, split.seed, measure)
            yield partial(_signed, number, f"{method.name} on {task.name}", work)

    outdated = False
    hidden = None if progress is None else not progress
    with tqdm(total=len(plan), initial=len(plan) - len(missing), unit="run", disable=hidden) as bar:
        for number, run, pid, source in run_calls(calls(), n_jobs):
            runs[number] = run
            if pid == os.getpid() or source == library:
                remember(folder, plan[number][-1], run)
            else:
                outdated = True
            bar.update()
    if outdated:
        warnings.warn(
            "A worker runs other twinview source than this machine holds, so its runs were not "
            "saved. Restart Python and the workers, with the same twinview everywhere.",
            TwinviewWarning,
            stacklevel=2,
        )
    return pd.DataFrame(
        {"task": task.name, "setting": task.setting, "method": method.name, "repeat": repeat, **run}
        for (task, repeat, method, _), run in zip(plan, runs)
        if run is not None
    )


def run_one(
    method: Method, train: Rows, test: Rows, budget: Budget, seed: int, measure: Measure | None
) -> dict[str, Any]:
    start = time.perf_counter()
    # A worker's warnings would be lost or repeated, so they go into the run's line instead.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        choice = choose(method, train, budget, seed)
        fitted = clone(choice.model).fit(*method.training_set(train))
        predicted = method.predict(fitted, test)
        complaints = sorted({str(warning.message) for warning in caught})
        seconds = time.perf_counter() - start
        further = {} if measure is None else measure(method, choice, fitted, train, test)
    certificate = getattr(last_step(fitted), "certificate_", None)
    return {
        **{name: 100 * score(test.codes, predicted) for name, score in SCORES.items()},
        "gap": np.nan if certificate is None else float(certificate.gap),
        "certified": None if certificate is None else bool(certificate.ok),
        "solver": "" if certificate is None else str(certificate.solver),
        "labeled": int(train.labeled.sum()),
        "unlabeled": int((~train.labeled).sum()),
        "tested": len(test.codes),
        "candidates": len(choice.candidates),
        "seconds": round(seconds, 3),
        **{name: float(value) for name, value in further.items()},
        "params": json.dumps(choice.params, default=plain, sort_keys=True),
        "warning": " ".join(complaints),
    }


def plain(value: Any) -> Any:
    """A stand-in that JSON can hold."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _signed(number: int, label: str, work: Callable[[], Any]) -> tuple[int, Any, int, str]:
    """Do the work, and say which process and which source of twinview did it."""
    try:
        return number, work(), os.getpid(), LIBRARY_AT_IMPORT
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from error
