"""What every formulation has: hyper-parameters, a primal, and a few optional hooks."""

import copy
import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import cvxpy as cp
from sklearn.base import BaseEstimator

from ..errors import suggesting
from .parameters import COMMON_WEIGHTS, Weight, check_values, fields, is_sequence, one_each, weight
from .partition import Partition
from .rules import FittedPlane
from .subproblems import Subproblem


@dataclass_transform(eq_default=False)
class Formulation(BaseEstimator):
    """A model stated as mathematics. Each class attribute with a default is a hyper-parameter."""

    multi_view: ClassVar[bool] = False
    nonconvex: ClassVar[bool] = False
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
        parents = getattr(cls, "__dataclass_fields__", {})
        for name, value in list(vars(cls).items()):
            if name[0] != "_" and isinstance(value, int | float | tuple | dataclasses.Field):
                declared.setdefault(name, inherited.get(name, Any))
                per = parents[name].metadata.get("per") if name in parents else None
                if per and not isinstance(value, dataclasses.Field):  # only the default is new
                    setattr(cls, name, weight(value, parents[name].metadata["grid"], per))
        cls.__annotations__ = declared
        dataclasses.dataclass(cls, eq=False, repr=False)
        cls.__init__ = suggesting(cls.__init__)  # type: ignore[method-assign]

    def primal(self, subproblem: Any) -> cp.Problem:
        """The model, as `cp.Problem(cp.Minimize(...), constraints)`.

        It receives the subproblem of the class's family, such as a `TwinPlane`. It may be called
        several times for one subproblem, or once for many of the same shape, so it must have no
        side effects.
        """
        raise NotImplementedError(f"{type(self).__name__} must define primal().")

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The decision value, positive for the class of the first plane, written with NumPy.

        It is called once per pair of classes, after their planes are fitted. Each plane has `f` and
        `distance` (one per view, standing for the rows to predict), `norm`, `b`, `f_A`, `f_B`,
        `w`, `X`, `k_xx`, `squared_distance`, `mean(per_view)`, `row_data(name)`, and under
        `plane[name]` the primal's variables and state.
        """
        raise NotImplementedError

    def voting_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The votes of one pair of classes: those for the first plane's class, then the other's.

        It is called like `decision_rule`, when there are more than two classes. By default, None,
        the sign of the decision value casts one vote.
        """

    def update_state(self, subproblem: Any) -> Any:
        """New values for the constants of `subproblem.state`, as a dict by name.

        It is called after each solve, when the variables' `.value` holds the solution. The fit
        alternates until the state stops changing. By default, None, there is one solve.
        """

    def default_scoring(self) -> Any:
        """The scikit-learn scorer, or its name, that tunes and ranks the model unless one is given.

        By default, None, it is the usual score of the task.
        """

    def follows_primal(self, method: str) -> bool:
        """Whether `method` exists and was written for this primal, not for a parent's."""
        for cls in type(self).__mro__:
            if method in vars(cls):
                return vars(cls)[method] is not None
            if "primal" in vars(cls):
                return False
        return False

    def defines(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Formulation, hook)

    def subproblems(self, partition: Partition) -> list[Subproblem]:
        """The problems to solve. The plane of the positive class comes first."""
        return [self.subproblem(each) for each in self.partitions(partition)]

    def partitions(self, partition: Partition) -> list[Partition]:
        """The roles of the rows in each of the problems."""
        return [partition]

    def subproblem(self, partition: Partition) -> Subproblem:
        """What `primal` receives for one of the `partitions`."""
        raise NotImplementedError(
            "Subclass TwinFormulation, MarginFormulation or another family, such as "
            "RegressionFormulation."
        )

    def check(self, n_views: int) -> None:
        """Raise an error if a hyper-parameter, or the number of views, does not suit the model."""
        name = type(self).__name__
        for method in ("predict", "decision_function", "predict_proba"):
            if hasattr(self, method):
                raise ValueError(
                    f"{name}.{method} would never be called. State the rule in "
                    "decision_rule(self, planes), and a multi-class vote in voting_rule."
                )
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
        check_values(self, self.may_be_infinite)
        self.bind(0, n_views, n_planes=None)

    def bind(self, plane: int, n_views: int, n_planes: int | None = 2) -> Self:
        """A copy for one subproblem, with its share of each parameter that is given per plane."""
        resolved = copy.copy(self)
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            unit = self.unit_of(field)
            if unit == "view":
                value = one_each(value, n_views, name, unit)
            elif unit == "plane":
                value = self._share(value, name, plane, n_planes)
            elif name in COMMON_WEIGHTS and is_sequence(value):
                raise ValueError(f"{name} of {type(self).__name__} takes one number: {value!r}.")
            setattr(resolved, name, value)
        return resolved

    def bound_to(self, subproblem: Subproblem, index: int) -> Self:
        """`bind` for the subproblem at this place in `subproblems`."""
        return self.bind(index, subproblem.partition.n_views, len(subproblem.planes))

    def unit_of(self, field: dataclasses.Field) -> str | None:
        """What a sequence given for this parameter runs over: "view" or "plane"."""
        return field.metadata.get("per") or self._unit(field.name)

    def _unit(self, name: str) -> str | None:
        """What a sequence runs over, for a common weight that was declared without `per`."""
        return "view" if name == "C" and self.multi_view else None

    def _share(self, value: Weight, name: str, plane: int, n_planes: int | None) -> Weight:
        """What `primal` sees of a parameter that is given per plane."""
        return one_each(value, 1, name, "plane")[0]


def build_primal(resolved: Formulation, subproblem: Subproblem) -> cp.Problem:
    with subproblem.usage.watch():
        try:
            problem = resolved.primal(subproblem)
        except (AttributeError, IndexError, TypeError) as error:
            error.add_note(
                "In a primal, the matrices, y and the weights are cvxpy constants. Give NumPy "
                "their numbers, as in view.X[data.y.value > 0] or np.cov(view.X.value.T)."
            )
            raise
        except ValueError as error:
            advice = _advice(error, subproblem)
            if not advice:
                raise
            raise ValueError(f"{str(error).rstrip('.')}. {advice}") from error
    name = type(resolved).__name__
    if not isinstance(problem, cp.Problem) or not isinstance(problem.objective, cp.Minimize):
        raise ValueError(f"{name}.primal must return cp.Problem(cp.Minimize(...), constraints).")
    return problem


def _advice(error: ValueError, subproblem: Subproblem) -> str:
    """What may mend an error that cvxpy or NumPy raised inside a primal."""
    if "Quadratic form matrices must be symmetric" in str(error):
        return (
            "cvxpy cannot tell that a product such as A.T @ A is symmetric. Write v'A'Av as "
            "cp.sum_squares(A @ v), and v'(A'A + c I)v as cp.sum_squares(A @ v) + "
            "c * cp.sum_squares(v). For another semidefinite matrix, use "
            "cp.quad_form(v, P, assume_PSD=True)."
        )
    for name, values in subproblem.partition.row_data.items():
        if values.ndim > 1:
            return (
                f"The row data {name!r} has several columns. If the primal expects one value per "
                "row, pass a vector under each name."
            )
    return ""
