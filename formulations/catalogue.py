"""The built-in formulations, found by looking: a new file in this folder needs no registration."""

import pkgutil
from importlib import import_module
from pathlib import Path

from ..language.base import Formulation


def built_in() -> dict[str, type[Formulation]]:
    found = {}
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = import_module(f".{entry.name}", __package__)
        for name, cls in vars(module).items():
            own = isinstance(cls, type) and cls.__module__ == module.__name__
            if own and issubclass(cls, Formulation) and cls.primal is not Formulation.primal:
                found[name] = cls
    return found
