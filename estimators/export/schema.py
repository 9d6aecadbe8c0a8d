"""The manifest of a saved model, which docs/model-file.md describes, and its earlier versions.

The keys here are the format. To change one, add a format version and a migration.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from scipy import sparse

from ...geometry.kernels import Kernel, KernelBank
from ...language.rules import FUNCTIONS, Result, Rule, Step, Traced, record
from ...solvers.certificate import Certificate
from ..fitting.inputs import Scaling
from ..fitting.planes import Function, Plane, PlaneGroup, Predictor

Json = Any
Codec = Callable[[Any], Any]  # `encode` or `decode`, with its arrays

# The keys of each record in the file. The attribute that holds a key's value has the same name.
KERNEL = "function", "source", "column", "gamma", "degree", "coef0", "scale"
CERTIFICATE = (
    "primal",
    "dual",
    "gap",
    "infeasibility",
    "solver",
    "route",
    "tol",
    "rests_on",
    "local",
    "history",
    "converged",
)
PLANE = (
    "positive",
    "negative",
    "coef",
    "intercept",
    "norm",
    "multipliers",
    "history",
    "state",
    "support",
    "kernel_weights",
)
SCALING = "offset", "divisor"
LAYOUT = "widths", "names"


# The fields that a bank had in version 1. Later ones take their defaults.
_BANK = ("gammas", "degrees", "linear", "per_feature", "normalize")


# The records of format version 3.


def write_record(value: object, keys: Sequence[str], encode: Codec) -> Json:
    return {key: encode(getattr(value, key)) for key in keys}


def read_record(record: Json, keys: Sequence[str], decode: Codec) -> dict[str, Any]:
    return {key: decode(record[key]) for key in keys}


def write_certificate(certificate: Certificate, encode: Codec) -> Json:
    parts = [write_certificate(part, encode) for part in certificate.parts]
    return write_record(certificate, CERTIFICATE, encode) | {"parts": parts}


def read_certificate(record: Json, decode: Codec) -> Certificate:
    parts = tuple(read_certificate(part, decode) for part in record["parts"])
    return Certificate(**read_record(record, CERTIFICATE, decode), parts=parts)


def _write_rule(rule: Rule | None, encode: Codec) -> Json:
    if rule is None:
        return None
    steps = [[name, encode(list(args)), encode(keywords)] for name, args, keywords in rule.steps]
    return {"steps": steps, "results": encode(list(rule.results))}


def _read_rule(record: Json, decode: Codec) -> Rule:
    steps = [Step(name, tuple(decode(args)), decode(more)) for name, args, more in record["steps"]]
    for step in steps:
        if step.function != "input" and step.function not in FUNCTIONS:
            raise ValueError(f"its rule names the unknown function {step.function!r}")
    return Rule(tuple(steps), tuple(decode(record["results"])))


def _write_plane(plane: Plane, encode: Codec) -> Json:
    return write_record(plane, PLANE, encode) | {
        "certificate": write_certificate(plane.certificate, encode),
        "functions": {name: encode(list(each)) for name, each in plane.functions.items()},
    }


def _read_plane(record: Json, decode: Codec) -> Plane:
    return Plane(
        **read_record(record, PLANE, decode),
        certificate=read_certificate(record["certificate"], decode),
        functions={name: Function(*decode(each)) for name, each in record["functions"].items()},
    )


def write_predictor(predictor: Predictor, encode: Codec) -> Json:
    return {
        "views": [
            write_record(kernel, KERNEL, encode) | {"basis": encode(basis)}
            for kernel, basis in zip(predictor.kernels, predictor.bases)
        ],
        "plane_groups": [
            {
                "planes": [_write_plane(plane, encode) for plane in group.planes],
                "decision": _write_rule(group.decision, encode),
                "votes": _write_rule(group.votes, encode),
                "tolerance": encode(group.tolerance),
            }
            for group in predictor.groups
        ],
        "scheme": predictor.scheme,
        "categories": encode(predictor.categories),
        "sigmoids": encode(predictor.sigmoids),
        "scalings": [
            {"source": source} | write_record(scaling, SCALING, encode)
            for source, scaling in predictor.scalings.items()
        ],
    }


def read_predictor(manifest: Json, n_classes: int, decode: Codec) -> Predictor:
    groups = [
        PlaneGroup(
            [_read_plane(plane, decode) for plane in record["planes"]],
            _read_rule(record["decision"], decode),
            record["votes"] and _read_rule(record["votes"], decode),
            decode(record["tolerance"]),
        )
        for record in manifest["plane_groups"]
    ]
    return Predictor(
        [Kernel(**read_record(record, KERNEL, decode)) for record in manifest["views"]],
        [decode(record["basis"]) for record in manifest["views"]],
        groups,
        n_classes,
        manifest["scheme"],
        decode(manifest["categories"]),
        decode(manifest["sigmoids"]),
        {
            each["source"]: Scaling(**read_record(each, SCALING, decode))
            for each in manifest["scalings"]
        },
    )


# Users' values, such as settings and labels, as JSON and named arrays, and back.


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`, with its numeric arrays moved to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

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
    if isinstance(value, Mapping):
        return {"dict": each(map(list, value.items()))}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {"sparse": each([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
    if isinstance(value, KernelBank):
        return {"kernel bank": each(astuple(value))}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": each(array.tolist())}
        name = f"array_{len(arrays)}"
        arrays[name] = array
        return {"array": name}
    # A setting that is code, such as a RandomState or a function of a user's formulation.
    return repr(value)


def decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return arrays[content]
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
    }
    return builders[tag](decode(content, arrays))


def _sparse(parts: list[Any]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()
    return matrix


# From version 1 to 2. Version 1 held records as {"record": [type, fields]}, and named one of
# four fixed decision rules.


def from_version_1(manifest: Json, encode: Codec, decode: Codec) -> Json:
    predictor = _fields(manifest["predictor"])
    rule = predictor["rule"]
    planes = [_plane(each) for each in manifest["planes"]]
    step = 1 if rule in ("mean", "sum") else 2
    contests = [
        {
            "first_plane": first,
            "decision": _write_rule(
                _rule(rule, [decode(p["norm"]) for p in planes[first : first + step]]), encode
            ),
            "votes": None,
            "zero": 0.0,
        }
        for first in range(0, len(planes), step)
    ]
    return manifest | {
        "parameters": _banks(manifest["parameters"]),
        "settings": _banks(manifest["settings"]),
        "certificate": _certificate(manifest["certificate"]),
        "layout": _fields(manifest["layout"]),
        "views": [
            _fields(kernel) | {"basis": basis}
            for kernel, basis in zip(predictor["kernels"], predictor["bases"], strict=True)
        ],
        "planes": planes,
        "contests": contests,
        "scheme": predictor["multiclass"],
        "categories": {"dict": []},
        "sigmoids": None,
    }


def _fields(value: Json) -> Json:
    return value["record"][1]


def _certificate(value: Json) -> Json:
    fields = _fields(value)
    added = {"local": False, "history": {"tuple": []}, "converged": True}
    parts = [_certificate(part) for part in fields["parts"]["tuple"]]
    # Version 1 took its bound from the hand-written dual where there was one, and did not say
    # which.
    return fields | added | {"parts": parts, "rests_on": "written or derived dual"}


def _plane(value: Json) -> Json:
    fields = _fields(value)
    added: Json = {"state": {"dict": []}, "functions": {}, "support": None}
    return fields | added | {"certificate": _certificate(fields["certificate"])}


def _banks(value: Json) -> Json:
    if isinstance(value, list):
        return [_banks(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "record" in value:
        return {"kernel bank": [_fields(value)[name] for name in _BANK]}
    return {tag: _banks(content) for tag, content in value.items()}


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


def from_version_2(manifest: Json) -> Json:
    planes = [_with_route(plane) | {"kernel_weights": None} for plane in manifest["planes"]]
    rules = manifest["contests"]
    ends = [each["first_plane"] for each in rules[1:]] + [len(planes)]
    groups = [
        {
            "planes": planes[each["first_plane"] : end],
            "decision": each["decision"],
            "votes": each["votes"],
            "tolerance": each["zero"],
        }
        for each, end in zip(rules, ends)
    ]
    added = {"task": "classification", "plane_groups": groups, "scalings": []}
    return _with_route(manifest) | added


def _with_route(holder: Json) -> Json:
    """A record whose certificate has an empty route."""

    def completed(certificate: Json) -> Json:
        return certificate | {"route": "", "parts": list(map(completed, certificate["parts"]))}

    return holder | {"certificate": completed(holder["certificate"])}
