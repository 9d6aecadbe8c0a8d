"""Check that the parts of a loaded model fit together, so that a damaged one never predicts."""

from collections.abc import Sequence

import numpy as np

from ...language.families import TaskName
from ...language.rules import Result, Rule
from ..fitting.multiclass import class_groups
from ..fitting.planes import FROM_FEATURES, PlaneGroup, Predictor


def check_predictor(predictor: Predictor, task: TaskName, widths: Sequence[int]) -> None:
    """Raise a `ValueError` that names the first mismatch. `widths` has each view's columns."""
    n_classes, scheme = predictor.n_classes, predictor.scheme
    if scheme not in ("ovo", "ovr", "joint", "single"):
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
        if not (np.isfinite(scaling).all() and (scaling.divisor > 0).all()):
            raise ValueError("a scaling is not finite, or has a divisor that is not positive")
    sizes = []
    for kernel, basis in zip(predictor.kernels, predictor.bases):
        width = widths[kernel.source] if kernel.column is None else 1
        if basis is None:
            sizes.append(width)
            continue
        if kernel.function != "precomputed" and basis.shape[1:] != (width,):
            raise ValueError(f"a kernel's basis does not have the {width} columns of its view")
        sizes.append(basis.shape[0])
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
        shapes = [np.shape(each) for each in (*plane.coef, plane.intercept)]
        shapes += [np.shape(each.coef) for each in plane.functions.values()]
        needed = [*sizes, len(sizes), *(sizes[each.view] for each in plane.functions.values())]
        if shapes != [(size,) for size in needed]:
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
    for position, items in enumerate([*arguments, rule.results]):
        if not _reads_only(items, range(position)):
            raise ValueError("a rule reads a step that does not come before it")


def _reads_only(item: object, steps: range) -> bool:
    if isinstance(item, Result):
        return item.step in steps
    return not isinstance(item, list | tuple) or all(_reads_only(each, steps) for each in item)
