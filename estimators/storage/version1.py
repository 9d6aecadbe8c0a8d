"""Turn a manifest of format version 1 into one of version 2.

Version 1 held records as {"record": [type, fields]}, and named one of four fixed decision rules.
"""

from typing import Any

import numpy as np

from ...language.rules import Rule, Traced, record
from .schema import Codec, Json, write_rule

# The fields that a bank had in version 1. Later ones take their defaults.
_BANK = ("gammas", "degrees", "linear", "per_feature", "normalize")


def from_version_1(manifest: Json, encode: Codec, decode: Codec) -> Json:
    predictor = _fields(manifest["predictor"])
    rule = predictor["rule"]
    planes = [_plane(each) for each in manifest["planes"]]
    step = 1 if rule in ("mean", "sum") else 2
    contests = [
        {
            "first_plane": first,
            "decision": write_rule(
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
