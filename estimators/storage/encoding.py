"""Users' values, such as settings and labels, as JSON and named arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ...geometry.bank import KernelBank
from ...language.rules import Result

BANK = ("gammas", "degrees", "linear", "per_feature", "normalize", "relative")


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
        return {"kernel bank": each(getattr(value, name) for name in BANK)}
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
        "kernel bank": lambda parts: KernelBank(**dict(zip(BANK, parts))),  # older ones are shorter
    }
    return builders[tag](decode(content, arrays))


def _sparse(parts: list[Any]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()
    return matrix
