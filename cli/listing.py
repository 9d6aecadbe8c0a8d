"""`twinview list`."""

import argparse

from .arguments import Commands, add_command


def add_list(commands: Commands) -> None:
    listing = add_command(commands, "list", "show the formulations and their parameters", "")
    listing.set_defaults(run=run_list)


def run_list(options: argparse.Namespace) -> int:
    from ..formulations import built_in

    for name, cls in built_in().items():
        defaults = ", ".join(f"{key}={value}" for key, value in vars(cls()).items())
        print(f"{name}({defaults})  [{'several views' if cls.multi_view else 'one view'}]")
        print("    " + (cls.__doc__ or "").splitlines()[0])
    return 0
