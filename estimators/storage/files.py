"""Saved models: a NumPy archive of JSON and arrays, from which no code is run."""

import json
import zipfile
import zlib
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ...atomic import replacing
from ...formulations.catalogue import built_in
from ..classifier import Classifier
from ..search import Search
from .encoding import decode, encode

FORMAT, VERSION = "twinview model", 1
# The manifest's keys, and the attributes that hold them.
FITTED = {
    "classes": "classes_",
    "planes": "planes_",
    "certificate": "certificate_",
    "kernel_weights": "kernel_weights_",
    "layout": "_layout",
    "groups": "_groups",
    "predictor": "_predictor",
    "reading": "_reading",
}


class SavedFormulation(BaseEstimator):
    """Stands for a user's formulation in a loaded model, which predicts without it."""

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.name = name
        self.parameters = parameters


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted `Classifier`, or the best one of a `Search`, to one file."""
    if isinstance(model, Search):
        check_is_fitted(model)
        model = model.best_estimator_
    if not isinstance(model, Classifier):
        raise ValueError(f"save takes a Classifier or a Search, not a {type(model).__name__}.")
    check_is_fitted(model)
    if any(callable(kernel.function) for kernel in model._predictor.kernels):
        raise ValueError(
            "A callable kernel is code, which a model file does not hold. Fit with "
            "kernel='precomputed' on its Gram matrices instead."
        )
    settings = model.get_params(deep=False)
    formulation = settings.pop("formulation")
    name, parameters = type(formulation).__name__, formulation.get_params(deep=False)
    if isinstance(formulation, SavedFormulation):
        name, parameters = formulation.name, formulation.parameters
    contents = {
        "formulation": name,
        "built_in": built_in().get(name) is type(formulation),
        "parameters": parameters,
        "settings": settings,
        **{key: vars(model)[each] for key, each in FITTED.items() if each in vars(model)},
    }
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, "version": VERSION, "written_by": version("twinview")}
    manifest |= {key: encode(value, arrays) for key, value in contents.items()}
    text = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, manifest=text, **arrays)


def load(path: str | PathLike[str]) -> Classifier:
    """Read a model that `save` wrote."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                manifest = json.loads(archive["manifest"].tobytes())
                if manifest["format"] == FORMAT and manifest["version"] <= VERSION:
                    return _model({key: decode(v, archive) for key, v in manifest.items()})
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, *_MALFORMED) as error:
            raise ValueError(
                f"{path} is truncated or damaged, or is not a twinview model ({error})."
            ) from error
    if manifest["format"] != FORMAT:
        raise ValueError(f"{path} is not a twinview model.")
    raise ValueError(
        f"{path} has format version {manifest['version']}, from a newer twinview. This one reads "
        f"up to version {VERSION}: upgrade it."
    )


_MALFORMED = (KeyError, TypeError, ValueError, RuntimeError)


def _model(contents: dict[str, Any]) -> Classifier:
    name, parameters = contents["formulation"], contents["parameters"]
    known = built_in().get(name) if contents["built_in"] else None
    # A built-in model that was edited in its author's checkout may have other parameters here.
    if known and set(parameters) <= set(known().get_params()):
        model = Classifier(known(**parameters), **contents["settings"])
    else:
        model = Classifier(SavedFormulation(name, parameters), **contents["settings"])
    for key, attribute in FITTED.items():
        if key in contents or key not in ("kernel_weights", "reading"):
            setattr(model, attribute, contents[key])
    return model
