"""The manifest of format version 3, which docs/model-file.md describes.

The names here are the format. The classes that they fill may change without changing a file.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...geometry.kernels import Kernel
from ...language.rules import FUNCTIONS, Rule, Step
from ...solvers.certificate import Certificate
from ..fitting.planes import Function, Plane, PlaneGroup, Predictor
from ..fitting.scaling import Scaling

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


def write_rule(rule: Rule | None, encode: Codec) -> Json:
    if rule is None:
        return None
    steps = [[name, encode(list(args)), encode(keywords)] for name, args, keywords in rule.steps]
    return {"steps": steps, "results": encode(list(rule.results))}


def read_rule(record: Json, decode: Codec) -> Rule:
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
                "decision": write_rule(group.decision, encode),
                "votes": write_rule(group.votes, encode),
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
            read_rule(record["decision"], decode),
            record["votes"] and read_rule(record["votes"], decode),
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
