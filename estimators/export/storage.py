"""`save` and `load`: a NumPy archive of JSON and arrays, from which no code is run.

schema.py says what the JSON holds, and reads that of earlier formats.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...atomic import replacing
from ...formulations import built_in
from ...geometry.kernels import all_finite
from ...language.formulation import TaskName, task_of
from ...language.rules import Rule, resolved
from ..estimator import BY_TASK, Estimator, SavedFormulation
from ..fitting.inputs import Layout, group_columns
from ..fitting.planes import PlaneGroup
from ..fitting.predictor import FROM_FEATURES, Predictor
from ..fitting.tasks import Scheme, class_groups
from ..tuning.search import Search
from .schema import (
    Record,
    decode,
    encode,
    from_version_1,
    from_version_2,
    from_version_3,
    read_certificate,
    read_predictor,
    write_certificate,
    write_predictor,
)

FORMAT, VERSION = "twinview model", 4
MIGRATIONS = from_version_1, from_version_2, from_version_3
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
    manifest = Record(
        format=FORMAT,
        version=VERSION,
        written_by=version("twinview"),
        task=model._task().name,
        formulation=name,
        built_in=built_in().get(name) is type(formulation),
        parameters=parameters,
        settings=settings,
        classes=getattr(model, "classes_", None),
        certificate=write_certificate(model.certificate_),
        layout=Record(vars(model._layout)),
        groups=model._groups,
        **write_predictor(model._predictor),
        **{key: vars(model)[each] for key, each in OPTIONAL.items() if each in vars(model)},
    )
    data = io.BytesIO()
    text = np.frombuffer(json.dumps(encode(manifest, data)).encode(), dtype=np.uint8)
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, manifest=text, data=np.frombuffer(data.getbuffer(), np.uint8))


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
                if manifest["format"] != FORMAT:
                    raise ValueError("it names another format")
                if manifest["version"] <= VERSION:
                    return _model(decode(manifest, dict(archive)))
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, *MALFORMED) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is truncated or damaged, or is not a twinview model ({cause})."
            ) from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, from a newer twinview. This one reads "
        f"up to version {VERSION}: upgrade it."
    )


def _model(manifest: Record) -> Estimator:
    """The estimator that a decoded manifest of any version describes."""
    for migrate in MIGRATIONS[manifest["version"] - 1 :]:
        migrate(manifest)
    name, parameters = manifest["formulation"], manifest["parameters"]
    task, classes = manifest["task"], manifest["classes"]
    if task not in BY_TASK:
        raise ValueError(f"it names the unknown task {task!r}")
    formulation: Any = SavedFormulation(name, parameters)
    known = built_in().get(name) if manifest["built_in"] else None
    # A built-in model that was edited in its author's checkout may have other parameters here.
    if known and set(parameters) <= set(known().get_params()):
        formulation = known(**parameters)
        if task_of(formulation) != task:
            raise ValueError(f"{name} is not a model for {task}")
    model = BY_TASK[task](formulation, **manifest["settings"])
    if classes is not None:
        model.classes_ = classes
    model.certificate_ = read_certificate(manifest["certificate"])
    model._layout = layout = Layout(**manifest["layout"])
    model._groups = manifest["groups"]
    predictor = read_predictor(manifest, 0 if classes is None else len(classes))
    widths = list(layout.widths)
    if model._groups is not None:
        widths = [len(group_columns(group, k, layout)) for k, group in enumerate(model._groups)]
    _check_predictor(predictor, task, widths)
    model._predictor = predictor.trimmed()
    model.planes_ = model._predictor.planes
    for key, attribute in OPTIONAL.items():
        if key in manifest:
            setattr(model, attribute, manifest[key])
    return model


# The parts of a loaded model must fit together, so that a damaged one never predicts.


def _check_predictor(predictor: Predictor, task: TaskName, widths: Sequence[int]) -> None:
    """Raise a `ValueError` that names the first mismatch. `widths` has each view's columns."""
    n_classes, scheme = predictor.n_classes, predictor.scheme
    if scheme not in get_args(Scheme):
        raise ValueError(f"it names the unknown scheme {scheme!r}")
    if task == "classification":
        suits_task = scheme != "single" and n_classes >= 2
    else:
        suits_task = scheme == "single" and n_classes == 0 and predictor.sigmoids is None
    if not suits_task:
        raise ValueError(f"its scheme, classes or calibration do not suit {task}")
    found, needed = len(predictor.groups), len(class_groups(n_classes, scheme))
    if found != needed:
        raise ValueError(f"it has {found} groups of planes, but its classes need {needed}")
    for source, scaling in predictor.scalings.items():
        if source not in range(len(widths)) or any(x.shape != (widths[source],) for x in scaling):
            raise ValueError("a scaling does not have the columns of its view")
        if not (all_finite(scaling) and (scaling.divisor > 0).all()):
            raise ValueError("a scaling is not finite, or has a divisor that is not positive")
    sizes = []
    for k, (kernel, basis) in enumerate(zip(predictor.kernels, predictor.bases)):
        width = widths[kernel.source] if kernel.column is None else 1
        if basis is None:
            sizes.append(width)
            continue
        # A layer's rows end with an offset, and a mark on the hidden units.
        if kernel.function != "precomputed" and basis.shape[1:] != (width + 2 * kernel.is_layer,):
            raise ValueError(f"a kernel's basis does not have the {width} columns of its view")
        sizes.append(predictor.planes[0].nonzeros[k].size)
    for group in predictor.groups:
        _check_planes(group, sizes)
        _check_rule(group.decision, n_classes if scheme == "joint" and n_classes > 2 else 1)
        if group.votes:
            _check_rule(group.votes, 2)
    n_scores = n_classes if n_classes > 2 else 1
    if predictor.sigmoids is not None and np.size(predictor.sigmoids) != 2 * n_scores:
        raise ValueError("its calibration does not match its classes")


def _check_planes(group: PlaneGroup, sizes: list[int]) -> None:
    for plane in group.planes:
        further = plane.functions.values()
        coefs = [*plane.nonzeros, *(each.coef for each in further)]
        needed = [*sizes, *(sizes[each.view] for each in further)]
        for size, positions, values in coefs:
            is_ascending = (np.diff(positions, prepend=-1, append=size) > 0).all()
            if not is_ascending or positions.shape != values.shape:
                raise ValueError("a plane's coefficients do not match their positions")
        if [each.size for each in coefs] != needed or np.shape(plane.intercept) != (len(sizes),):
            raise ValueError("a plane's coefficients do not match the sizes of its views")
    for kind, *key in group.inputs:
        if kind == "output":
            exists = key[0] in range(len(group.planes)) and key[1] in range(len(sizes))
        elif kind == "function":
            exists = key[0] in range(len(group.planes)) and key[1] in group.planes[key[0]].functions
        elif kind in FROM_FEATURES:
            exists = key[0] in range(len(sizes))
        else:
            exists = kind == "row data"
        if not exists:
            raise ValueError(f"a rule reads a plane, view or input that it lacks ({kind!r})")


def _check_rule(rule: Rule, n_results: int) -> None:
    if len(rule.results) != n_results:
        raise ValueError(f"a rule has {len(rule.results)} results in place of {n_results}")
    arguments = [(step.args, tuple(step.keywords.values())) for step in rule.steps]
    try:
        for position, items in enumerate([*arguments, rule.results]):
            resolved(items, dict.fromkeys(range(position)))
    except KeyError:
        raise ValueError("a rule reads a step that does not come before it") from None
