"""The papers' data sets and users' files. Every function returns `(list_of_views, y)`."""

from .advertisements import load_advertisements
from .builtin import load_digits, load_ionosphere
from .readers.files import read

__all__ = ["load_advertisements", "load_digits", "load_ionosphere", "read"]
