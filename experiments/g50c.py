"""Melacci and Belkin's protocol on G50C: two Gaussians in 50 dimensions, and 50 labels."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.model_selection import RepeatedStratifiedKFold
from tqdm.auto import tqdm

from twinview import Classifier, LapRLS, LapSVM, Search
from twinview.comparison.figures import dot_plot
from twinview.comparison.tables import gap_tables, score_table
from twinview.documents import Document, Table
from twinview.estimators.tuning.metrics import Metric, Unit
from twinview.estimators.tuning.workers import cluster, run_calls
from twinview.experiments.script import Experiment, Flags

N_ROWS, N_COLUMNS, BAYES_ERROR = 550, 50, 0.05
N_FOLDS, N_LABELLED, N_VALIDATION = 4, 50, 50
WIDTH, N_NEIGHBOURS, POWER = 17.5, 50, 5
# The values of both gamma_A and gamma_I in: loss + gamma_A |w|^2 + gamma_I f'Lf.
WEIGHTS = (1e-6, 1e-4, 1e-2, 1e-1, 1.0, 10.0, 100.0)
# Each formulation, and the test error in per cent that Melacci and Belkin give for its loss.
MODELS = {
    "SVM": (LapSVM(manifold=0, squared=False), 10.06),
    "LapRLS": (LapRLS(), 6.54),
    "LapSVM, hinge": (LapSVM(squared=False), 5.51),
    "LapSVM, hinge, no bias": (LapSVM(squared=False, bias=False), 5.51),
    "LapSVM, squared hinge": (LapSVM(), 7.27),
    "LapSVM, squared hinge, no bias": (LapSVM(bias=False), 7.27),
}


# The row numbers of one split: the labelled, unlabelled, validation and test rows.
Parts = Sequence[np.ndarray]


def sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two equally large classes of unit covariance, as far apart as the Bayes error requires."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([-1, 1], N_ROWS))
    shift = norm.isf(BAYES_ERROR) / np.sqrt(N_COLUMNS)
    return rng.normal(size=(N_ROWS, N_COLUMNS)) + shift * y[:, None], y


def splits(y: np.ndarray, count: int, seed: int) -> Iterator[Parts]:
    """Repeated four-fold splits. The labels are drawn at random, so their classes may be uneven."""
    folds = RepeatedStratifiedKFold(n_splits=N_FOLDS, n_repeats=count, random_state=seed)
    for number, (rest, test) in zip(range(count), folds.split(y, y)):
        rest = np.random.default_rng([seed, number]).permutation(rest)
        labelled, validation, unlabelled = np.split(rest, [N_LABELLED, N_LABELLED + N_VALIDATION])
        yield labelled, unlabelled, validation, test


def classifier(formulation: LapSVM | LapRLS) -> Classifier:
    return Classifier(
        formulation,
        kernel="rbf",
        gamma=1 / (2 * WIDTH**2),
        sigma=WIDTH,
        n_neighbors=N_NEIGHBOURS,
        normalize_graph=True,
        graph_power=POWER,
    )


def grid(formulation: LapSVM | LapRLS, weights: Sequence[float]) -> list[dict[str, list[float]]]:
    """Every gamma_A and gamma_I, as C and manifold. Only LapRLS has a half before its loss."""
    loss = 1 if isinstance(formulation, LapRLS) else 1 / 2
    intrinsic = weights if formulation.manifold else [0.0]
    return [
        {
            "formulation__C": [loss / ambient],
            "formulation__manifold": [each / ambient for each in intrinsic],
        }
        for ambient in weights
    ]


def run(
    name: str, X: np.ndarray, y: np.ndarray, parts: Parts, weights: Sequence[float], repeat: int
) -> dict[str, object]:
    """Choose the weights on the validation rows, which are in no fit and in no graph."""
    labelled, unlabelled, validation, test = parts
    formulation = MODELS[name][0]
    model, seen = classifier(formulation), y.astype(float)
    seen[unlabelled] = np.nan
    train = np.r_[labelled, unlabelled]
    rows = np.r_[train, validation]
    fold = np.arange(len(train)), np.arange(len(train), len(rows))
    search = Search(
        model, grid(formulation, weights), n_iter=None, cv=[fold], refit=False, progress=False
    ).fit(X[rows], seen[rows])
    fitted = search.best_estimator_.fit(X[train], seen[train])
    return {
        "task": "G50C",
        "method": name,
        "repeat": repeat,
        "accuracy": 100 * fitted.score(X[test], y[test]),
        "gap": fitted.certificate_.gap,
        "C": fitted.formulation.C,
        "manifold": fitted.formulation.manifold,
    }


def tables(runs: pd.DataFrame) -> list[Table]:
    # No run has failed, and every model is convex.
    runs = runs.assign(error_in_per_cent=100 - runs["accuracy"], error="", local=False)
    published = pd.DataFrame({"G50C": {name: error for name, (_, error) in MODELS.items()}})
    metric = Metric("error_in_per_cent", "accuracy", Unit.ERROR)
    return [score_table(runs, metric, published), *gap_tables(runs)]


flags = Flags("g50c", __doc__, repeats=1)
flags.add_argument(
    "--weights", nargs="+", type=float, default=WEIGHTS, help="values of gamma_A and gamma_I"
)


@flags.command
def main(experiment: Experiment) -> None:
    if not all(0 < weight < np.inf for weight in experiment.weights):
        flags.error("--weights: each must be positive and finite")

    X, y = sample(experiment.seed)
    calls = [
        partial(run, name, X, y, parts, experiment.weights, repeat)
        for repeat, parts in enumerate(splits(y, experiment.repeats, experiment.seed))
        for name in MODELS
    ]
    with cluster(experiment.scheduler):
        results = tqdm(run_calls(calls, experiment.jobs), total=len(calls), unit="run")
        runs = pd.DataFrame(result for _, result in sorted(results))
    ideal_error = np.mean(np.sign(X.sum(axis=1)) != y)
    notes = [
        f"Splits: {experiment.repeats}; the published protocol has 12. Each has {N_LABELLED} "
        f"labelled rows, {N_VALIDATION} validation rows that choose the two weights, and a "
        f"quarter of the {N_ROWS} rows to test. The others are unlabelled.",
        f"The kernel and the graph have the width {WIDTH}. The graph has {N_NEIGHBOURS} "
        f"neighbours, and its normalised Laplacian is raised to the power {POWER}.",
        "The sample is new, so its errors differ by chance from the published ones. "
        f"The Bayes rule has an expected error of {BAYES_ERROR:.0%}, and of {ideal_error:.1%} on "
        "this sample.",
    ]
    experiment.show(runs, Document(tables(runs), notes), dot_plot(runs), {})


if __name__ == "__main__":
    main()
