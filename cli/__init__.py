"""The twinview command.

`arguments` holds the flags. A command's own module, and with it the library, is imported only when
that command runs, so that --help is immediate.
"""

from .entry import main

__all__ = ["main"]
