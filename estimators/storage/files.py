"""Saved models: a NumPy archive of JSON and arrays, from which no code is run."""

import json
import zipfile
import zlib
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...atomic import replacing
from ...formulations import built_in
from ...language.families import task_of
from ..base import Estimator, SavedFormulation
from ..choosing import BY_TASK
from ..fitting.inputs import Layout, group_columns
from ..tuning.search import Search
from .consistency import check_predictor
from .encoding import decode, encode
from .schema import (
    LAYOUT,
    read_certificate,
    read_predictor,
    read_record,
    write_certificate,
    write_predictor,
    write_record,
)
from .version1 import from_version_1
from .version2 import from_version_2

FORMAT, VERSION = "twinview model", 3
# Keys of the manifest that only some models have, and the attributes that hold them.
OPTIONAL = {"kernel_weights": "kernel_weights_", "reading": "_reading"}
MALFORMED = (LookupError, TypeError, ValueError, RuntimeError, AttributeError)


def save(model: Estimator | Search, path: str | PathLike[str]) -> None:
    """Write a fitted estimator, or the best one of a `Search`, to one file.

    The file is replaced atomically. It holds no code, so a callable kernel cannot be saved.

    Parameters
    ----------
    model : Classifier, Regressor, NoveltyDetector or Search
    path : str or path

    Examples
    --------
    >>> import tempfile
    >>> from twinview import SVM, Classifier, load, save
    >>> model = Classifier(SVM()).fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz").predict([[5]]).tolist()
    [1]
    """
    if isinstance(model, Search):
        check_is_fitted(model)
        model = model.best_estimator_
    if not isinstance(model, Estimator):
        raise ValueError(
            "save takes a Classifier, a Regressor, a NoveltyDetector or a Search of one, not a "
            f"{type(model).__name__}. In place of a pipeline with a scaler, use scale='standard'."
        )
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
    arrays: dict[str, Any] = {}
    write = partial(encode, arrays=arrays)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version("twinview"),
        "task": model._task().name,
        "formulation": name,
        "built_in": built_in().get(name) is type(formulation),
        "parameters": write(parameters),
        "settings": write(settings),
        "classes": write(getattr(model, "classes_", None)),
        "certificate": write_certificate(model.certificate_, write),
        "layout": write_record(model._layout, LAYOUT, write),
        "groups": write(model._groups),
        **write_predictor(model._predictor.without_unused_bases(), write),
        **{key: write(vars(model)[each]) for key, each in OPTIONAL.items() if each in vars(model)},
    }
    text = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, manifest=text, **arrays)


def load(path: str | PathLike[str]) -> Estimator:
    """Read a model that `save` wrote, with this or any earlier release. No code in it is run.

    The result is the `Classifier`, `Regressor` or `NoveltyDetector` that was saved.
    A model of your own formulation predicts without its source, but needs it to be fitted again.

    Parameters
    ----------
    path : str or path

    Examples
    --------
    >>> import tempfile
    >>> from twinview import TSVM, Classifier, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Classifier(TSVM(C=2)).fit([[0], [1], [3], [4]], [0, 0, 1, 1]), f"{folder}/m.npz")
    ...     load(f"{folder}/m.npz").formulation
    TSVM(C=2)
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                manifest = json.loads(archive["manifest"].tobytes())
                if manifest["format"] == FORMAT and manifest["version"] <= VERSION:
                    return _model(manifest, dict(archive))
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, *MALFORMED) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is truncated or damaged, or is not a twinview model ({cause})."
            ) from error
    if manifest["format"] != FORMAT:
        raise ValueError(f"{path} is not a twinview model.")
    raise ValueError(
        f"{path} has format version {manifest['version']}, from a newer twinview. This one reads "
        f"up to version {VERSION}: upgrade it."
    )


def _model(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Estimator:
    read = partial(decode, arrays=arrays)
    if manifest["version"] == 1:
        manifest = from_version_1(manifest, partial(encode, arrays=arrays), read)
    if manifest["version"] <= 2:
        manifest = from_version_2(manifest)
    name, parameters = manifest["formulation"], read(manifest["parameters"])
    task, classes = manifest["task"], read(manifest["classes"])
    if task not in BY_TASK:
        raise ValueError(f"it names the unknown task {task!r}")
    formulation: Any = SavedFormulation(name, parameters)
    known = built_in().get(name) if manifest["built_in"] else None
    # A built-in model that was edited in its author's checkout may have other parameters here.
    if known and set(parameters) <= set(known().get_params()):
        formulation = known(**parameters)
        if task_of(formulation) != task:
            raise ValueError(f"{name} is not a model for {task}")
    model = BY_TASK[task](formulation, **read(manifest["settings"]))
    if classes is not None:
        model.classes_ = classes
    model.certificate_ = read_certificate(manifest["certificate"], read)
    model._layout = Layout(**read_record(manifest["layout"], LAYOUT, read))
    model._groups = read(manifest["groups"])
    model._predictor = read_predictor(manifest, 0 if classes is None else len(classes), read)
    layout, widths = model._layout, list(model._layout.widths)
    if model._groups is not None:
        widths = [len(group_columns(group, k, layout)) for k, group in enumerate(model._groups)]
    check_predictor(model._predictor, task, widths)
    model.planes_ = model._predictor.planes
    for key, attribute in OPTIONAL.items():
        if key in manifest:
            setattr(model, attribute, read(manifest[key]))
    return model
