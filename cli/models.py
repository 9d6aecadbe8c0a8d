"""Models on the command line: from a name, --set and --grid to an estimator and its grid.

The commands that only inspect a model come last: `list`, `dual` and `verify`.
"""

import argparse
import ast
import importlib.util
import re
import sys
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require_choice
from ..estimators.estimator import Estimator, estimator_for
from ..formulations import built_in
from ..geometry.kernels import RandomLayer
from ..language.formulation import Formulation, task_of
from .arguments import given_flags

_NUMBER = r"-?\d+(?:\.\d+)?"
# A power, 2^-5, or a range of them with a step in the exponent: 2^-5..2^5 or 2^-5..2^5:2.
_POWERS = re.compile(rf"(\d+)\^({_NUMBER})(?:\.\.\1\^({_NUMBER})(?::(?=[0.]*[1-9])({_NUMBER}))?)?")


def _formulation_class(spec: str) -> type[Formulation]:
    """The class that a built-in name or my_model.py:MyModel stands for."""
    if spec.endswith(".py"):
        raise ValueError(f"Name the class too, as in {spec}:MyModel.")
    file, colon, name = spec.rpartition(":")
    found = _defined_in(Path(file)) if colon else built_in()
    require_choice(f"formulation in {file}:" if colon else "formulation", name, found)
    return found[name]


def _defined_in(path: Path) -> dict[str, type[Formulation]]:
    """Run a Python file, and return its formulations by name."""
    file = path.resolve()
    tag = zlib.crc32(bytes(file))  # two folders may each hold a model.py
    spec = importlib.util.spec_from_file_location(f"_twinview_{path.stem}_{tag}", file)
    if not path.is_file() or spec is None or spec.loader is None:
        raise FileNotFoundError(f"{path}: there is no such Python file.")
    _check_helpers(file.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # for the files that it imports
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


def _check_helpers(folder: Path) -> None:
    """Python imports a name once, so a second folder would silently get the first one's module."""
    others = {
        Path(m.__file__ or "").parent
        for n, m in [*sys.modules.items()]
        if n.startswith("_twinview_")
    }
    for helper in folder.glob("*.py"):
        loaded = Path(getattr(sys.modules.get(helper.stem), "__file__", None) or helper)
        if loaded.parent in others - {folder} and loaded.read_bytes() != helper.read_bytes():
            raise ValueError(f"{helper} and {loaded} differ but share a name. Rename one of them.")


def chosen_model(options: argparse.Namespace) -> Estimator:
    """The estimator of a command that takes one MODEL."""
    (model,) = chosen_models([options.model], options).values()
    return model


def chosen_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The values of --set and --kernel, by the names of the parameters."""
    kernel = getattr(options, "kernel", None)
    settings = parse_settings(options.set + ([f"kernel={kernel}"] if kernel else []))
    views = settings.get("views")
    if views is not None and not (
        isinstance(views, list | tuple) and all(isinstance(g, list | tuple) for g in views)
    ):
        raise ValueError(
            f"--set views takes lists of columns, such as [[0,1],[2,3]], not {views!r}. To split a "
            "file's columns into views, use --views 0:2 2:4."
        )
    return settings


def _with_layers(kernel: object) -> object:
    """The word random stands for a `RandomLayer`."""
    if isinstance(kernel, list | tuple):
        return tuple(map(_with_layers, kernel))
    return RandomLayer() if kernel == "random" else kernel


def split_pairs(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if not all(pair.partition("=")):
            raise ValueError(f"Expected NAME=VALUE, got {pair!r}. Put files before the flags.")
    return dict(pair.split("=", 1) for pair in pairs)


def chosen_symbols(options: argparse.Namespace) -> dict[str, Any]:
    """The `symbols` of --rename, where D/H gives one for each plane."""
    return {name: text.split("/") for name, text in split_pairs(options.rename).items()}


def parse_settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for name, text in split_pairs(pairs).items():
        value = _value(_POWERS.sub(_listed_powers, text))
        name = name.removeprefix("formulation__")
        settings[name] = _with_layers(value) if name == "kernel" else value
    return settings


def _listed_powers(found: re.Match[str]) -> str:
    base, first, last, step = found.groups()
    low, high = sorted([float(first), float(last or first)])
    powers = float(base) ** np.arange(low, high + 1e-9, float(step or 1))
    form = "" if (powers % 1).any() else ".0f"  # a count, such as n_hidden, must be an int
    return ",".join(format(power, form) for power in powers)


def _value(text: str) -> object:
    """A Python literal, a word such as none, several values with commas, or else text."""
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return tuple(map(_value, text.split(","))) if "," in text else text


def chosen_models(specs: list[str], options: argparse.Namespace) -> dict[str, Estimator]:
    """By the names of their classes, with the file only where two would be the same."""
    settings = chosen_settings(options)
    classes = [spec.rpartition(":")[2] for spec in specs]
    models = {}
    for spec, name in zip(specs, classes):
        model = estimator_for(_formulation_class(spec)())
        model.kernel = settings.get("kernel", model.kernel)  # it may bring parameters of its own
        models[name if classes.count(name) == 1 else spec] = model
    for model, own in zip(models.values(), _shared_out(settings, models.values())):
        model.set_params(**own)
    return models


def chosen_grids(models: Collection[Estimator], options: argparse.Namespace) -> list[Any]:
    """Each model's part of --grid, without what --set has fixed. None is the default grid."""
    fixed = chosen_settings(options)
    return [
        {
            key: list(values) if isinstance(values, list | tuple) else [values]
            for key, values in grid.items()
            if key.removeprefix("formulation__") not in fixed
        }
        if grid
        else None
        for grid in _shared_out(parse_settings(options.grid), models)
    ]


def parameters_of(model: Estimator) -> dict[str, str]:
    """The full name of each parameter, by its name in a command. The formulation's own wins."""
    keys = sorted(model.get_params().keys() - {"formulation"}, key=len)
    return {key.removeprefix("formulation__"): key for key in keys}


def _shared_out(values: Mapping[str, Any], models: Collection[Estimator]) -> list[dict[str, Any]]:
    """Each value goes to every model that has its parameter, and must suit at least one."""
    parts, known = [], set[str]()
    for model in models:
        keys = parameters_of(model)
        own = {keys[name]: value for name, value in values.items() if name in keys}
        if own.get("kernel", model.kernel) == "linear" and {"gamma", "degree", "coef0"} & set(own):
            raise ValueError(
                "gamma, degree and coef0 do nothing with the linear kernel. Add --kernel."
            )
        parts.append(own)
        known.update(keys)
    for name in values:
        require_choice("parameter", name, sorted(known))
    return parts


# ---- The commands `list`, `dual` and `verify` ----


def run_list(options: argparse.Namespace) -> int:
    for name, cls in built_in().items():
        defaults = ", ".join(f"{key}={value}" for key, value in vars(cls()).items())
        views = "several views" if cls.multi_view else "one view"
        print(f"{name}({defaults})  [{task_of(cls())}, {views}]")
        print("    " + (cls.__doc__ or "").splitlines()[0])
    return 0


def run_dual(options: argparse.Namespace) -> int:
    from ..estimators.dualization import dualize

    dual = dualize(
        chosen_model(options).formulation,
        kernel=options.kernel_form,
        symbols=chosen_symbols(options),
        **given_flags(options, "n_views", "steps", "plane", "minimise", "stacked"),
    )
    print(dual.latex(options.columns or 1) if options.latex or options.columns else dual)
    return 0


def run_verify(options: argparse.Namespace) -> int:
    from ..estimators.verification import verify
    from .files import read_training

    model = chosen_model(options)
    given = given_flags(options, "seed", "max_rows")
    if options.files:
        data = read_training(options, model._task().name)
        given |= {"X": data.views, "y": data.y, "row_data": data.row_data}
    report = verify(model, **given)
    print(report)
    return int(not report.ok)
