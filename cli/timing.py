"""`twinview timing`."""

import argparse

from ..comparison.statistics.summary import has_trouble
from ..comparison.timing import timing
from .arguments import given_flags
from .models import chosen_settings, named_estimators


def run_timing(options: argparse.Namespace) -> int:
    models = named_estimators(options.models, chosen_settings(options))
    given = given_flags(options, "rows", "n_features", "hide", "repeats", "random_state", "out")
    result = timing(models, baselines=not options.no_baselines, **given)
    print(result)
    return int(has_trouble(result.runs))
