"""The twinview command."""

from .entry import main

__all__ = ["main"]
