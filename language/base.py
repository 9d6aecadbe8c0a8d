"""The two families that a formulation can belong to."""

import copy
import dataclasses
import inspect
from collections.abc import Collection
from typing import Any, ClassVar, Self, dataclass_transform

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator

from ..naming import suggesting
from . import parameters
from .subproblems import Margin, Subproblem, Task, TwinPlane


@dataclass_transform(eq_default=False)
class Formulation(BaseEstimator):
    """A model stated as mathematics. Each class attribute with a default is a hyper-parameter."""

    multi_view: ClassVar[bool] = False
    may_be_infinite: ClassVar[tuple[str, ...]] = ("p",)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} needs no __init__: declare each hyper-parameter as a class "
                "attribute, such as `tau: float = 0.5`."
            )
        # Without this, `C = 5` in a subclass would be silently hidden by its parent's default.
        declared = dict(inspect.get_annotations(cls))
        inherited = {
            name: kind
            for base in reversed(cls.__mro__[1:])
            for name, kind in inspect.get_annotations(base).items()
        }
        for name, value in vars(cls).items():
            if name[0] != "_" and isinstance(value, int | float | tuple | dataclasses.Field):
                declared.setdefault(name, inherited.get(name, Any))
        cls.__annotations__ = declared
        dataclasses.dataclass(cls, eq=False, repr=False)
        cls.__init__ = suggesting(cls.__init__)  # type: ignore[method-assign]

    def primal(self, subproblem: Any) -> cp.Problem:
        raise NotImplementedError(f"{type(self).__name__} must define primal().")

    def follows_primal(self, method: str) -> bool:
        """Whether `method` exists and was written for this primal, not for a parent's."""
        for cls in type(self).__mro__:
            if method in vars(cls):
                return vars(cls)[method] is not None
            if "primal" in vars(cls):
                return False
        return False

    def subproblems(self, task: Task) -> list[Subproblem]:
        """The planes to solve for. The plane of the positive class comes first."""
        raise NotImplementedError("Subclass TwinFormulation or MarginFormulation.")

    def check(self, n_views: int) -> None:
        """Raise an error if a hyper-parameter, or the number of views, does not suit the model."""
        name = type(self).__name__
        if self.multi_view and n_views < 2 and not getattr(self, "additive", False):
            raise ValueError(
                f"{name} needs two or more views, got 1. Pass a list of matrices, or split the "
                "columns of one matrix with views=[...]."
            )
        if not self.multi_view and n_views > 1:
            raise ValueError(
                f"{name} takes one view, got {n_views}. Pass one matrix; a formulation of your "
                "own that takes several sets multi_view = True."
            )
        parameters.check(self)
        self.bind(0, n_views)

    def bind(self, plane: int, n_views: int, symbols: Collection[str] = ()) -> Self:
        """A copy for one plane: its share of a per-plane pair, and C spread over the views.

        The positive hyper-parameters in `symbols` become named cvxpy parameters.
        """
        bound = copy.copy(self)
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            name, value = field.name, getattr(self, field.name)
            unit = self._unit(name)
            if unit == "view":
                value = parameters.spread(value, n_views, name, unit)
            elif unit == "plane":
                value = parameters.spread(value, 2, name, unit)[plane]
            elif name in (*parameters.COMMON_WEIGHTS, *parameters.LOWEST) and np.ndim(value):
                raise ValueError(f"{name} of {type(self).__name__} takes one number: {value!r}.")
            setattr(bound, name, _symbol(name, value) if name in symbols else value)
        return bound

    def _unit(self, name: str) -> str | None:
        """What a sequence given for this parameter runs over."""
        return None


def _symbol(name: str, value: Any) -> Any:
    if parameters.is_sequence(value):
        return tuple(_symbol(f"{name}_{k + 1}", each) for k, each in enumerate(value))
    if parameters.is_number(value) and 0 < value < np.inf:
        return cp.Parameter(name=name, value=value, pos=True)
    return value


class TwinFormulation(Formulation):
    """A plane for each class; a row goes to the nearer one. `primal` receives a `TwinPlane`."""

    # Set this where the scale of v is arbitrary, so that only true distances mean anything.
    perpendicular: ClassVar[bool] = False

    def subproblems(self, task: Task) -> list[Subproblem]:
        return [TwinPlane(task), TwinPlane(task.swapped())]

    def _unit(self, name: str) -> str | None:
        return {"C": "view" if self.multi_view else "plane", "consensus": "plane"}.get(name)


class MarginFormulation(Formulation):
    """One plane between the classes. `primal` receives a `Margin`."""

    # The decision value is the sum of the views' outputs with one bias, not their mean.
    additive: ClassVar[bool] = False

    def subproblems(self, task: Task) -> list[Subproblem]:
        return [Margin(task, self.additive)]

    def _unit(self, name: str) -> str | None:
        return "view" if name == "C" and self.multi_view and not self.additive else None
