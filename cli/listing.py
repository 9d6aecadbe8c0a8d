"""`twinview list`."""

import argparse

from ..formulations import built_in
from ..language.families import task_of


def run_list(options: argparse.Namespace) -> int:
    for name, cls in built_in().items():
        defaults = ", ".join(f"{key}={value}" for key, value in vars(cls()).items())
        views = "several views" if cls.multi_view else "one view"
        print(f"{name}({defaults})  [{task_of(cls())}, {views}]")
        print("    " + (cls.__doc__ or "").splitlines()[0])
    return 0
