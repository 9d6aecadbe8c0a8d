"""The built-in models, one per file. A new file here needs no registration."""

import pkgutil
from importlib import import_module

from ..language.formulation import Formulation


def built_in() -> dict[str, type[Formulation]]:
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = import_module(f".{entry.name}", __name__)
        for name, cls in vars(module).items():
            own = isinstance(cls, type) and cls.__module__ == module.__name__
            if own and issubclass(cls, Formulation) and cls.primal is not Formulation.primal:
                found[name] = cls
    return found
