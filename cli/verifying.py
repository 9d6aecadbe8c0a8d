"""`twinview verify`."""

import argparse

from .models import chosen_model


def run_verify(options: argparse.Namespace) -> int:
    from ..estimators.verification import verify
    from .files import read_training, row_keywords

    model = chosen_model(options)
    if options.files:
        data = read_training(options, model._task().name)
        report = verify(model, data.views, data.y, **row_keywords(data))
    else:
        report = verify(model, seed=options.seed)
    print(report)
    return int(not report.ok)
