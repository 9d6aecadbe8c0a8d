"""`ablations`: a model beside itself without each of its optional terms."""

from dataclasses import Field
from typing import Any

import numpy as np

from ..analysis.evaluation import Evaluation
from ..analysis.primal import Tree
from ..errors import require_choice, warn
from ..estimators.tuning.candidates import parts_of, with_params
from ..estimators.tuning.search import is_searchable, last_step
from ..geometry.kernels import all_finite
from ..language.formulation import Formulation, build_primal, fields, is_weight
from ..language.matrices import Partition
from ..language.samples import random_partition, sample_views
from .compare import Entry, read_methods
from .tables import WITHOUT

# A wide range, so that a threshold such as epsilon passes some of its kinks.
_FACTORS = np.array([1, 1 / 64, 1 / 2, 64])
# A one-sided loss is zero in a whole region, so the points have several sizes and both signs.
_SIZES = [sign * size for size in (0.1, 1.0, 10.0, 1000.0) for sign in (1, -1)]
_ROUNDING = 1e-12


def ablations(model: Entry, *names: str) -> dict[str, Entry]:
    """A dict for `compare`: the model, and the model without each of its optional weighted terms.

    A parameter weights an optional term if the objective is linear in it, and it may be 0.
    It stays 0 while `compare` tunes the rest. Put these entries first: the report then gives them
    a table of their own, whose rows say only what they leave out.

    Parameters
    ----------
    model : a formulation, an estimator, a pipeline, a Search or a pair (model, grid).
    names : the parameters to set to 0, one at a time, in place of those that would be found.

    Examples
    --------
    >>> from twinview import LapTSVM, ablations
    >>> list(ablations(LapTSVM()))
    ['LapTSVM', 'LapTSVM without ridge', 'LapTSVM without manifold']
    """
    (method,) = read_methods([model], calibrate=True)
    if not is_searchable(method.model):
        raise ValueError(f"ablations needs one of twinview's models, and got {method.name}.")
    estimator, prefix = last_step(method.model)
    formulation = estimator.formulation
    known = formulation.get_params(deep=False)
    chosen = [name.removeprefix("formulation__") for name in names] or _optional(formulation)
    if not chosen:
        raise ValueError(
            f"{method.name} has no optional weighted term that is switched on. To set other "
            f"parameters to 0, name them. It has: {', '.join(known)}."
        )
    entries: dict[str, Entry] = {method.name: model}
    for name in chosen:
        require_choice("parameter", name, known)
        _check_at_zero(formulation, name)
        key = f"{prefix}formulation__{name}"
        reduced = with_params(method.model, {key: 0.0})
        entry = reduced if method.grid is None else (reduced, _grid_without(method.grid, key))
        entries[method.name + WITHOUT + name] = entry
    return entries


def _grid_without(grid: Any, key: str) -> Any:
    if isinstance(grid, str):  # a named grid leaves out every weight that is 0
        return grid
    return [{name: part[name] for name in part if name != key} for part in parts_of(grid)]


def _check_at_zero(formulation: Formulation, name: str) -> None:
    with_params(formulation, {name: 0.0}).check(sample_views(formulation))


def _optional(formulation: Formulation) -> list[str]:
    partition = random_partition(formulation, 0, sample_views(formulation))
    try:
        _values(formulation, partition)
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"The primal of {type(formulation).__name__} fails on a small sample problem, so name "
            f"the weights to set to 0. It said: {error}"
        ) from error
    numbers = [f for f in fields(formulation) if is_weight(f) or isinstance(f.default, float)]
    return [field.name for field in numbers if _weights_a_term(formulation, field, partition)]


def _weights_a_term(formulation: Formulation, field: Field, partition: Partition) -> bool:
    name = field.name
    own = np.asarray(getattr(formulation, name), dtype=float)
    if not (own.any() and all_finite(own)):
        return False
    scaled = [with_params(formulation, {name: (f * own).tolist()}) for f in _FACTORS]
    try:
        _check_at_zero(formulation, name)
        values = np.array([_values(each, partition) for each in scaled])
    except (ValueError, ArithmeticError):  # its range is limited, unlike that of a weight
        return False
    if is_weight(field) and np.allclose(values, values[0], rtol=0, atol=0, equal_nan=True):
        warn(
            f"{name} has no effect on the primal of a small sample problem, so it gets no "
            "ablation. To set it to 0, name it."
        )
    objectives = values[:, :, 0]
    objectives = objectives[:, np.isfinite(objectives).all(axis=0)]
    slopes = (objectives[1:] - objectives[0]) / (_FACTORS[1:, None] - 1)
    noise = _ROUNDING * np.abs(objectives[0])
    is_linear = np.abs(slopes - slopes[0]) <= 1e-5 * np.abs(slopes[0]) + noise
    return bool(is_linear.all() and (np.abs(slopes[0]) > 100 * noise).any())


def _values(formulation: Formulation, partition: Partition) -> np.ndarray:
    """One row for each subproblem and seeded point: the objective, and the constraints' size."""
    rows = []
    for index, subproblem in enumerate(formulation.subproblems(partition)):
        with np.errstate(all="ignore"):
            problem = build_primal(formulation.bound_to(subproblem, index), subproblem)
            structure = Tree(subproblem, problem).analysed()
            rng = np.random.default_rng(0)
            direction = {x: rng.normal(size=x.size) for x in structure.unknowns}
            for size in _SIZES:
                point = structure.point({x: size * each for x, each in direction.items()})
                sample = Evaluation(structure, point).sample()
                rows.append([sample[0], np.abs(sample[1:]).sum()])
    return np.array(rows)
