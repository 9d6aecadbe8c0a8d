"""`twinview dual`."""

import argparse

from .arguments import MODEL, Commands, add_command, add_settings


def add_dual(commands: Commands) -> None:
    dual = add_command(
        commands, "dual", "print a primal, its derived dual and the recovery", "MvLapTSVM --latex"
    )
    dual.add_argument("model", metavar="MODEL", help=MODEL)
    dual.add_argument("--latex", action="store_true", help="print an align* environment")
    dual.add_argument("--n-views", type=int, metavar="N", help="of a multi-view model (default 2)")
    add_settings(dual, kernel=False)
    dual.set_defaults(run=run_dual)


def run_dual(options: argparse.Namespace) -> int:
    from ..solvers.duality.dualize import dualize
    from .models import chosen_settings, classifiers

    (model,) = classifiers([options.model], chosen_settings(options))
    dual = dualize(model.formulation, n_views=options.n_views)
    print(dual.latex() if options.latex else dual)
    return 0
