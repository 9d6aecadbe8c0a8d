"""A search's trials as scikit-learn's `cv_results_`."""

from typing import Any

import numpy as np

from .trials import Trial


def results_of(params: list[dict[str, Any]], trials: list[Trial]) -> dict[str, Any]:
    scores = np.array([trial.scores for trial in trials])
    mean, margin = scores.mean(axis=1), np.array([trial.margins.mean() for trial in trials])
    uncertified = np.array([not trial.certified for trial in trials])
    # A candidate that was not certified ranks after every one that was. NaN sorts last.
    order = np.lexsort((-margin.round(6), -mean.round(10), uncertified))
    names = sorted({name for each in params for name in each})
    return {
        "params": params,
        **{f"param_{name}": [each.get(name) for each in params] for name in names},
        **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
        "mean_test_score": mean,
        "std_test_score": scores.std(axis=1),
        "mean_margin": margin,
        "rank_test_score": np.argsort(order) + 1,
        "gap": np.array([trial.gap for trial in trials]),
        "error": [t.error and f"{type(t.error).__name__}: {t.error}" for t in trials],
    }
