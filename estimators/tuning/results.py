"""Try candidates and rank them. `Search` and `compare` both choose by this rule."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...errors import SolveError
from .grids import Params


class FoldScore(NamedTuple):
    """How one candidate did on one fold. A model without a certificate keeps the defaults."""

    score: float
    margin: float
    gap: float = 0.0
    certified: bool = True


# How one candidate did on every fold, or else why it failed.
Trial = list[FoldScore] | Exception


def try_candidate(fold_scores: Iterable[FoldScore]) -> Trial:
    """Run a generator that fits and scores one candidate, fold by fold."""
    try:
        return list(fold_scores)
    except Exception as error:  # one bad candidate must not end a long search
        return error.with_traceback(None)


def cv_results(params: list[Params], trials: list[Trial]) -> dict[str, Any]:
    """scikit-learn's `cv_results_`. Raise if every candidate failed.

    Certified candidates rank first, then the higher mean score, then the wider mean margin.
    """
    errors = [None if isinstance(t, list) else f"{type(t).__name__}: {t}" for t in trials]
    finished = [trial for trial in trials if isinstance(trial, list)]
    if not finished:
        unsolved = all(isinstance(trial, SolveError) for trial in trials)
        kind = SolveError if unsolved else ValueError
        raise kind(f"Every candidate failed. The first with {errors[0]}")
    failed = [FoldScore(np.nan, np.nan, np.nan, certified=False)] * len(finished[0])
    table = np.array([failed if error else t for t, error in zip(trials, errors)], dtype=float)
    scores, margins, gaps, certified = np.moveaxis(table, 2, 0)
    mean, margin = scores.mean(axis=1), margins.mean(axis=1)
    # Scores tie if they agree to ten decimals, or to ten digits if all of them are tiny errors.
    largest = np.abs(np.nan_to_num(mean)).max()
    rounded = (mean / largest if 0 < largest < 1e-3 else mean).round(10)
    # The last key counts most, and NaN sorts last.
    order = np.lexsort((-margin.round(6), -rounded, ~certified.all(axis=1)))
    names = sorted({name for each in params for name in each})
    return {
        "params": params,
        **{f"param_{name}": [each.get(name) for each in params] for name in names},
        **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
        "mean_test_score": mean,
        "std_test_score": scores.std(axis=1),
        "mean_margin": margin,
        "rank_test_score": np.argsort(order) + 1,
        "gap": gaps.max(axis=1),
        "error": errors,
    }


def best_index(results: dict[str, Any]) -> int:
    return int(np.argmin(results["rank_test_score"]))
