"""`twinview compare` and `twinview experiment`."""

import argparse
from math import inf
from typing import Any

from ..comparison.ablation import ablations
from ..comparison.compare import compare
from ..comparison.reports.folder import write_files
from ..comparison.reports.report import REFIT_FILE
from ..comparison.reports.typeset import as_markdown
from ..comparison.running.inputs import kind_of
from ..comparison.running.methods import Method
from ..comparison.statistics.summary import has_trouble
from ..estimators.tuning.workers import cluster
from ..language.parameters import COMMON_WEIGHTS
from .arguments import given_flags, tuning_keywords
from .models import chosen_settings, named_estimators
from .refitting import fit_commands
from .tasks import task_keywords


def run_compare(options: argparse.Namespace) -> int:
    settings = chosen_settings(options)
    for name in COMMON_WEIGHTS:
        if settings.get(name, 0) not in (0, inf):
            raise ValueError(f"compare tunes {name}; --set can only switch a term off, with 0.")
    models: dict[str, Any] = named_estimators(options.models, settings) if options.models else {}
    data = task_keywords(options, kind_of([Method(*each) for each in models.items()]))
    several = all(len(views) > 1 for views, *_ in data["X"].values())
    usual = ["LapTSVM", "SVM2K", "MvLapTSVM"] if several else ["SVM", "TSVM", "LapTSVM"]
    specs = options.models or usual
    if not models:
        models |= named_estimators(specs, settings)
    arguments = {name: [spec] for name, spec in zip(models, specs)}
    if options.ablations is not None:
        _, *reduced = ablations(next(iter(models.values())), *options.ablations).items()
        models.update(reduced)
        arguments |= {name: [specs[0], f"{name.split()[-1]}=0"] for name, _ in reduced}
    shared = ("hide", "label_noise", "feature_noise", "scale", "metrics", "calibrate", "out")
    with cluster(options.scheduler):
        result = compare(
            models,
            baselines=not options.no_baselines,
            **data,
            **given_flags(options, *shared),
            **tuning_keywords(options),
        )
    assert result._refit is not None
    # The report ends with commands in place of Python.
    result._code = fit_commands(options, models, arguments, result._refit)
    if options.out:
        page = as_markdown([], code=result._code)
        write_files(options.out, {REFIT_FILE: page.encode()}, whole=False)
    print(result.to_text(params=options.params, times=options.times))
    return int(has_trouble(result.runs))
