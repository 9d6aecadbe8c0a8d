"""Whether a file's matrices hold their samples in rows or in columns."""

import numpy as np

_FIX = "Pass samples='rows' or samples='columns'."


def orient(
    views: dict[str, np.ndarray], n_labels: int | None, samples: str | None, rows_by_default: bool
) -> list[np.ndarray]:
    """The views with one row a sample. The number of samples is the size that all of them share."""
    if rows_by_default and not samples and _sizes(views, n_labels, "rows"):
        samples = "rows"
    sizes = _sizes(views, n_labels, samples)
    shapes = ", ".join(f"{name} is {' x '.join(map(str, v.shape))}" for name, v in views.items())
    if not sizes:
        labels = "" if n_labels is None else f", and there are {n_labels} labels"
        where = f" in their {samples}" if samples else ""
        raise ValueError(f"the numbers of samples{where} do not agree: {shapes}{labels}.")
    if len(sizes - {1}) > 1:
        raise ValueError(f"samples could be rows or columns: {shapes}. {_FIX}")
    n = max(sizes)
    # A square view lies as the others do, if they agree.
    seen = {v.shape[0] == n for v in views.values() if v.ndim == 2 and v.shape != (n, n)}
    if not samples and len(seen) == 1:
        samples = "rows" if seen.pop() else "columns"
    return [_upright(name, view, n, samples) for name, view in views.items()]


def _sizes(views: dict[str, np.ndarray], n_labels: int | None, samples: str | None) -> set[int]:
    axes = {"rows": [0], "columns": [1], None: [0, 1]}[samples]
    # A vector is one feature of many samples, or one sample.
    sizes = [{len(v), 1} if v.ndim == 1 else {v.shape[a] for a in axes} for v in views.values()]
    return set.intersection(*sizes, *([] if n_labels is None else [{n_labels}]))


def _upright(name: str, view: np.ndarray, n: int, samples: str | None) -> np.ndarray:
    if view.ndim == 1:
        return view.reshape(n, -1)
    if view.shape != (n, n):
        return view if len(view) == n else view.T
    if not samples and not np.allclose(view, view.T, atol=0):
        raise ValueError(f"{name} is square, so samples could be rows or columns. {_FIX}")
    return view.T if samples == "columns" else view
