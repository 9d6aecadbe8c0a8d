"""The `twinview fit` commands that the report of `twinview compare` gives."""

import argparse
import re
import shlex
from collections.abc import Mapping, Sequence

from ..comparison.running.refit import Refit
from ..estimators.base import Estimator
from .arguments import as_flags, given_flags
from .files import reading_flags
from .models import parse_settings
from .tasks import task_files


def fit_commands(
    options: argparse.Namespace,
    models: Mapping[str, Estimator],
    arguments: Mapping[str, Sequence[str]],
    refit: Refit,
) -> str:
    """`arguments` holds each method's MODEL, followed by any further NAME=VALUE of its own."""
    (task, files), *other_tasks = task_files(options).items()
    flags = reading_flags(options) | given_flags(options, "kernel", "scale")
    search = []
    if refit.budget.n_iter:
        search = ["--search", "--n-iter", str(refit.budget.n_iter)]
        search += as_flags(given_flags(options, "cv", "scoring", "seed", "groups"))
    elif options.groups is not None:  # the column must still not be a feature
        flags["row_data"] = [*flags.get("row_data", ()), f"groups={options.groups}"]
    heading = "# To tune a method in the same way on all the rows, fit it and save it"
    lines = [heading + (" (for another task, change the file):" if other_tasks else ":")]
    for name, (spec, *own) in arguments.items():
        known = {key.removeprefix("formulation__") for key in models[name].get_params()}
        pairs = [pair for pair in options.set if parse_settings([pair]).keys() <= known] + own
        words = ["twinview", "fit", spec, *files, *as_flags(flags)]
        words += ["--set", *pairs] if pairs else []
        stem = re.sub(r"\W+", "-", f"{task}-{name}").strip("-")
        lines.append(shlex.join([*words, *search, "--out", f"{stem}.npz"]))
    lines += [
        f"# {name} is scikit-learn's. Fit it in Python, with compare(...).refit({name!r})."
        for name in (method.name for method in refit.methods)
        if name not in models
    ]
    return "\n".join(lines)
