"""The papers' data sets and users' files. Every function returns `(list_of_views, y)`."""

from .builtin import load_advertisements, load_digits, load_ionosphere
from .readers.reading import read

__all__ = ["load_advertisements", "load_digits", "load_ionosphere", "read"]
