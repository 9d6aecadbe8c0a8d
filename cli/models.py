"""From a model's name and NAME=VALUE pairs to a classifier."""

import ast
import importlib.util
import sys
from pathlib import Path
from typing import Any

from ..estimators.classifier import Classifier
from ..formulations.base import Formulation
from ..formulations.catalogue import built_in
from ..naming import unknown


def formulation_class(spec: str) -> type[Formulation]:
    if spec.endswith(".py"):
        raise ValueError(f"Name the class too, as in {spec}:MyModel.")
    file, colon, name = spec.rpartition(":")
    found = _defined_in(Path(file)) if colon else built_in()
    if name not in found:
        raise unknown(f"formulation in {file}:" if colon else "formulation", name, found)
    return found[name]


def _defined_in(path: Path) -> dict[str, type[Formulation]]:
    spec = importlib.util.spec_from_file_location(f"_twinview_user_{path.stem}", path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise FileNotFoundError(f"{path}: there is no such Python file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # for the files that it imports
    spec.loader.exec_module(module)
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, Formulation)
        and value.primal is not Formulation.primal
    }
    if not found:
        raise ValueError(f"{path} defines no formulation, that is, no class with a primal().")
    return found


def parse_settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, got {pair!r}. Put files before --set.")
        settings[name.removeprefix("formulation__")] = _value(text)
    return settings


def _value(text: str) -> Any:
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return tuple(map(_value, text.split(","))) if "," in text else text


def classifiers(specs: list[str], settings: dict[str, Any]) -> list[Classifier]:
    """Each setting goes to every model that has it, and must suit at least one."""
    models, names = [], set()
    for spec in specs:
        formulation = formulation_class(spec)()
        model = Classifier(formulation)
        outer = set(model.get_params(deep=False)) - {"formulation"}
        inner = set(formulation.get_params(deep=False))
        formulation.set_params(**{k: v for k, v in settings.items() if k in inner})
        models.append(model.set_params(**{k: v for k, v in settings.items() if k in outer - inner}))
        names |= outer | inner
    for name in settings:
        if name not in names:
            raise unknown("parameter", name, sorted(names))
    return models
