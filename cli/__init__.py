"""The twinview command.

Each command's module holds its flags and its run function. The library is imported inside that
function, so that --help is immediate.
"""

from .entry import main

__all__ = ["main"]
