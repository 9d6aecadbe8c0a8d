"""`twinview compare` and `twinview experiment`."""

import argparse
from importlib import import_module
from math import inf
from pathlib import Path

from .arguments import (
    FILES,
    MODEL,
    Commands,
    add_command,
    add_reading,
    add_settings,
    add_tuning,
    tuning_keywords,
)

EXPERIMENTS = (
    "handwritten",
    "ionosphere",
    "advertisement",
    "few_labels",
    "multiple_kernels",
    "duality_gaps",
)


def add_compare(commands: Commands) -> None:
    example = "data.mat --models MvLapTSVM mine.py:Mine --hide 0.9"
    compare = add_command(
        commands, "compare", "tune and test models on the same splits of your data", example
    )
    add = compare.add_argument
    add("files", nargs="+", metavar="FILE", help=FILES)
    add("--models", nargs="+", action="extend", metavar="MODEL", help=f"each {MODEL}")
    add("--hide", type=float, default=0, metavar="SHARE", help="training labels to hide, as 0.9")
    add("--test-size", type=float, default=0.25, metavar="SHARE", help="default 0.25")
    add("--repeats", type=int, default=10, metavar="N", help="random splits (default 10)")
    add("-o", "--out", type=Path, metavar="DIR", help="write the report here, and resume from it")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_settings(compare)
    add_tuning(compare, n_iter=20)
    add_reading(compare)
    compare.set_defaults(run=run_compare)


def run_compare(options: argparse.Namespace) -> int:
    from ..comparison.comparison import compare
    from ..estimators.tuning.workers import cluster
    from ..language.parameters import COMMON_WEIGHTS
    from .files import read_labelled
    from .models import chosen_settings, classifiers

    data, settings = read_labelled(options), chosen_settings(options)
    if tuned := [name for name in COMMON_WEIGHTS if settings.get(name, 0) not in (0, inf)]:
        raise ValueError(f"compare tunes {tuned[0]}; --set can only switch a term off, with 0.")
    usual = ["LapTSVM", "SVM2K", "MvLapTSVM"] if len(data.views) > 1 else ["SVM", "TSVM", "LapTSVM"]
    specs = options.models or usual
    names = [spec.rpartition(":")[2] for spec in specs]
    models = {
        name if names.count(name) == 1 else spec: model
        for name, spec, model in zip(names, specs, classifiers(specs, settings))
    }
    with cluster(options.scheduler):
        result = compare(
            models,
            {Path(options.files[0]).stem: (data.views, data.y)},
            hide=options.hide,
            test_size=options.test_size,
            repeats=options.repeats,
            out=options.out,
            **tuning_keywords(options),
        )
    print(result)
    return int(result.runs["certified"].eq(False).any())


def add_experiment(commands: Commands) -> None:
    experiment = add_command(
        commands, "experiment", "run one of the papers' experiments", "handwritten"
    )
    experiment.add_argument(
        "name", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS)
    )
    experiment.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see NAME --help")
    experiment.set_defaults(run=run_experiment)


def run_experiment(options: argparse.Namespace) -> int:
    import_module(f"..experiments.{options.name}", __package__).main(options.rest)
    return 0
