"""The manifest of a saved model, which docs/model-file.md describes, and its earlier versions.

A model is written as a tree of `Record`s, which `encode` turns into JSON and arrays in one pass.
`decode` gives the tree back, so the migrations and the readers work on plain values.

The keys here are the format, and so are the fields of `Certificate`, `Kernel`, `Layout`, `Plane`
and `Scaling`. To change one, add a format version and a migration.
"""

import io
import math
from collections.abc import Mapping
from dataclasses import astuple, fields
from typing import Any

import numpy as np
from scipy import sparse

from ...geometry.kernels import Kernel, KernelBank, RandomLayer
from ...language.rules import FUNCTIONS, Result, Rule, Step, Traced, record
from ...solvers.certificate import Certificate
from ..fitting.inputs import Scaling
from ..fitting.planes import Function, Nonzeros, Plane, PlaneGroup
from ..fitting.predictor import Predictor


class Record(dict[str, Any]):
    """A JSON object of the format. Any other dict is written as a list of pairs."""


# The records of format version 4.


def write_certificate(certificate: Certificate) -> Record:
    return Record(vars(certificate), parts=list(map(write_certificate, certificate.parts)))


def read_certificate(record: Record) -> Certificate:
    """A field that an earlier version lacks gets its default, here and in a plane."""
    return Certificate(**Record(record, parts=tuple(map(read_certificate, record["parts"]))))


def _write_rule(rule: Rule) -> Record:
    steps = [[name, list(args), keywords] for name, args, keywords in rule.steps]
    return Record(steps=steps, results=list(rule.results))


def _read_rule(record: Record) -> Rule:
    steps = [Step(name, tuple(args), keywords) for name, args, keywords in record["steps"]]
    for step in steps:
        if step.function != "input" and step.function not in FUNCTIONS:
            raise ValueError(f"its rule names the unknown function {step.function!r}")
    return Rule(tuple(steps), tuple(record["results"]))


def _write_plane(plane: Plane) -> Record:
    record = Record(vars(plane), certificate=write_certificate(plane.certificate))
    record["coef"] = list(record.pop("nonzeros"))
    record["functions"] = Record({name: list(each) for name, each in plane.functions.items()})
    return record


def _read_plane(record: Record) -> Plane:
    record["certificate"] = read_certificate(record["certificate"])
    record["nonzeros"] = tuple(Nonzeros(*each) for each in record.pop("coef"))
    record["functions"] = {
        name: Function(view, Nonzeros(*coef), bias)
        for name, (view, coef, bias) in record["functions"].items()
    }
    return Plane(**record)


def write_predictor(predictor: Predictor) -> Record:
    return Record(
        views=[
            Record(vars(kernel), basis=basis)
            for kernel, basis in zip(predictor.kernels, predictor.bases)
        ],
        plane_groups=[
            Record(
                planes=[_write_plane(plane) for plane in group.planes],
                decision=_write_rule(group.decision),
                votes=group.votes and _write_rule(group.votes),
                tolerance=group.tolerance,
            )
            for group in predictor.groups
        ],
        scheme=predictor.scheme,
        categories=predictor.categories,
        sigmoids=predictor.sigmoids,
        scalings=[
            Record(scaling._asdict(), source=source)
            for source, scaling in predictor.scalings.items()
        ],
    )


def read_predictor(manifest: Record, n_classes: int) -> Predictor:
    groups = [
        PlaneGroup(
            [_read_plane(plane) for plane in record["planes"]],
            _read_rule(record["decision"]),
            record["votes"] and _read_rule(record["votes"]),
            record["tolerance"],
        )
        for record in manifest["plane_groups"]
    ]
    return Predictor(
        [Kernel(*(record[key.name] for key in fields(Kernel))) for record in manifest["views"]],
        [record["basis"] for record in manifest["views"]],
        groups,
        n_classes,
        manifest["scheme"],
        manifest["categories"],
        manifest["sigmoids"],
        {each["source"]: Scaling(each["offset"], each["divisor"]) for each in manifest["scalings"]},
    )


# Records and users' values, such as settings and labels, as JSON and the bytes of arrays, and back.


def encode(value: Any, data: io.BytesIO) -> Any:
    """JSON for `value`, with the bytes of its numeric arrays appended to `data`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, data) for item in values]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, Result):
        return {"step": value.step}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, range | slice):
        return {type(value).__name__: each([value.start, value.stop, value.step])}
    if isinstance(value, Record):
        return dict(zip(value, each(value.values())))
    if isinstance(value, Mapping):
        return {"dict": each(map(list, value.items()))}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {"sparse": each([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
    if isinstance(value, KernelBank):
        return {"kernel bank": each(astuple(value))}
    if isinstance(value, RandomLayer):
        return {"random layer": each(astuple(value))}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": each(array.tolist())}
        start = data.tell()
        data.write(array.tobytes())
        return {"data": [array.dtype.str, list(array.shape), start]}
    # A setting that is code, such as a RandomState or a function of a user's formulation.
    return repr(value)


def decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `encode`. An object with one key is a tagged value, and any other a record."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1:
        if "functions" in value:  # a plane may have just one, whose name is not a tag
            value = value | {"functions": {"dict": list(map(list, value["functions"].items()))}}
        return Record({key: decode(item, arrays) for key, item in value.items()})
    ((tag, content),) = value.items()
    if tag == "array":  # before version 4, each array was a member of the archive
        return arrays[content]
    if tag == "data":
        dtype, shape, start = content
        return np.frombuffer(arrays["data"], dtype, math.prod(shape), start).reshape(shape).copy()
    builders: dict[str, Any] = {
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "range": lambda parts: range(*parts),
        "slice": lambda parts: slice(*parts),
        "objects": lambda parts: np.array(parts, dtype=object),
        "sparse": _sparse,
        "step": Result,
        "kernel bank": lambda parts: KernelBank(*parts),  # older ones are shorter
        "random layer": lambda parts: RandomLayer(*parts),
        "record": lambda parts: _record_of_version_1(*parts),
    }
    return builders[tag](decode(content, arrays))


def _sparse(parts: list[Any]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()
    return matrix


# From version 1 to 2. Version 1 held records as {"record": [type, fields]}, and named one of
# four fixed decision rules.


def _record_of_version_1(kind: str, record: Record) -> Record | KernelBank:
    """The record, as version 2 holds it."""
    if kind == "KernelBank":
        return KernelBank(**record)
    if kind == "Certificate":
        # Version 1 took its bound from the hand-written dual where there was one, and did not say
        # which.
        record["rests_on"] = "written or derived dual"
    if kind == "Plane":
        record["functions"] = {}
    return record


def from_version_1(manifest: Record) -> None:
    """Bring a decoded manifest to version 2, in place."""
    predictor, planes = manifest["predictor"], manifest["planes"]
    rule = predictor["rule"]
    step = 1 if rule in ("mean", "sum") else 2
    manifest["contests"] = [
        Record(
            first_plane=first,
            decision=_write_rule(_rule(rule, [p["norm"] for p in planes[first : first + step]])),
            votes=None,
            zero=0.0,
        )
        for first in range(0, len(planes), step)
    ]
    manifest["views"] = [
        Record(kernel, basis=basis)
        for kernel, basis in zip(predictor["kernels"], predictor["bases"], strict=True)
    ]
    manifest.update(scheme=predictor["multiclass"], categories={}, sigmoids=None)


def _rule(name: str, norms: list[np.ndarray]) -> Rule:
    outputs: list[Any] = [
        np.stack([Traced("input", "output", plane, k) for k in range(len(each))])
        for plane, each in enumerate(norms)
    ]
    if name in ("mean", "sum"):
        return record([getattr(outputs[0], name)(axis=0)])
    divisors = {"raw": [1, 1], "perpendicular": [np.maximum(n, 1e-150)[:, None] for n in norms]}
    first, second = ((abs(f) / d).mean(axis=0) for f, d in zip(outputs, divisors[name]))
    return record([second - first])


# From version 2 to 3. Version 2 held all planes in one list, and each entry of "contests" held the
# rules of a group of them. Its certificates did not name their route, and every model was a
# classifier without scaling.


def from_version_2(manifest: Record) -> None:
    """Bring a decoded manifest to version 3, in place."""
    planes, contests = manifest["planes"], manifest["contests"]
    ends = [each["first_plane"] for each in contests[1:]] + [len(planes)]
    groups = [
        Record(each, planes=planes[each["first_plane"] : end], tolerance=each["zero"])
        for each, end in zip(contests, ends)
    ]
    manifest.update(task="classification", plane_groups=groups, scalings=[])


# From version 3 to 4. Version 3 held every coefficient, and with them whole bases, which `load`
# trims as `fit` does.


def from_version_3(manifest: Record) -> None:
    """Bring a decoded manifest to version 4, in place."""
    for group in manifest["plane_groups"]:
        for plane in group["planes"]:
            plane["coef"] = list(map(Nonzeros.of, plane["coef"]))
            for function in plane["functions"].values():
                function[1] = Nonzeros.of(function[1])
