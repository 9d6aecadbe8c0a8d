"""`twinview dual`."""

import argparse

from .models import chosen_model


def run_dual(options: argparse.Namespace) -> int:
    from ..estimators.dualization import dualize

    dual = dualize(
        chosen_model(options).formulation,
        n_views=options.n_views,
        steps=options.steps,
        kernel=options.kernel_form,
        plane={"1": 1, "2": 2, "both": "both"}[options.plane],  # type: ignore[arg-type]
        symbols=dict(options.rename),  # type: ignore[arg-type]
        minimise=options.minimise,
    )
    print(dual.latex() if options.latex else dual)
    return 0
