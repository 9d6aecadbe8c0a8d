"""Models on the command line: from a name and --set to an estimator.

The commands that only inspect a model come last: `list`, `dual` and `verify`.
"""

import argparse
import ast
import importlib.util
import sys
import zlib
from pathlib import Path
from typing import Any

from ..errors import unknown
from ..estimators.estimator import Estimator, estimator_for
from ..formulations import built_in
from ..geometry.kernels import RandomLayer
from ..language.formulation import Formulation, task_of
from .arguments import given_flags


def _formulation_class(spec: str) -> type[Formulation]:
    """The class that a built-in name or my_model.py:MyModel stands for."""
    if spec.endswith(".py"):
        raise ValueError(f"Name the class too, as in {spec}:MyModel.")
    file, colon, name = spec.rpartition(":")
    found = _defined_in(Path(file)) if colon else built_in()
    if name not in found:
        raise unknown(f"formulation in {file}:" if colon else "formulation", name, found)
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
    if "kernel" in settings:
        settings["kernel"] = _with_layers(settings["kernel"])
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


def parse_settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, got {pair!r}. Put files before --set.")
        settings[name.removeprefix("formulation__")] = _value(text)
    return settings


def _value(text: str) -> object:
    """A Python literal, a word such as none, several values with commas, or else text."""
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return tuple(map(_value, text.split(","))) if "," in text else text


def chosen_models(specs: list[str], options: argparse.Namespace) -> dict[str, Estimator]:
    """By the names of their classes, with the file only where two would be the same.

    Each setting goes to every model that has it, and must suit at least one.
    """
    settings = chosen_settings(options)
    classes = [spec.rpartition(":")[2] for spec in specs]
    models, names = {}, set()
    for spec, name in zip(specs, classes):
        formulation = _formulation_class(spec)()
        model = estimator_for(formulation)
        outer = set(model.get_params(deep=False)) - {"formulation"}
        outer |= {name for name in settings if name.startswith("kernel__")}
        inner = set(formulation.get_params(deep=False))
        formulation.set_params(**{k: v for k, v in settings.items() if k in inner})
        model.set_params(**{k: v for k, v in settings.items() if k in outer - inner})
        models[name if classes.count(name) == 1 else spec] = model
        if model.kernel == "linear" and {"gamma", "degree", "coef0"} & (set(settings) - inner):
            raise ValueError(
                "gamma, degree and coef0 do nothing with the linear kernel. Add --kernel."
            )
        names |= outer | inner
    for name in settings:
        if name not in names:
            raise unknown("parameter", name, sorted(names))
    return models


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
        symbols=dict(options.rename),  # type: ignore[arg-type]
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
