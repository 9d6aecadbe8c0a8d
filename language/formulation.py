"""What a model is written as: its hyper-parameters, the base class, and the families."""

import copy
import dataclasses
import inspect
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from numbers import Real
from types import CodeType
from typing import Any, ClassVar, Literal, NamedTuple, Self, dataclass_transform

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator

from ..errors import suggesting
from .matrices import Partition
from .rules import FittedPlane
from .subproblems import Joint, Margin, OneClass, Regression, SinglePlane, Subproblem, TwinPlane

# Hyper-parameters: how they are declared, checked and given to one subproblem.

# A number, or one per view or plane. When a dual is printed it may be a named cvxpy parameter.
Weight = Any

# Section 4 of Xie and Sun: 2^-7 to 2^7 in half steps.
PAPER_GRID = tuple(float(2.0**power) for power in np.arange(-7, 7.5, 0.5))
# These are weights in every model, a user's own included, without a call to `weight`.
COMMON_WEIGHTS = ("C", "ridge", "manifold", "consensus")
# In a twin model these may differ by plane, without a call to `weight`.
TWIN_WEIGHTS = ("C", "ridge", "consensus")


def weight(default: Any, grid: Iterable[float] = PAPER_GRID, per: str | None = None) -> Any:
    """Declare a non-negative hyper-parameter of a formulation.

    Parameters
    ----------
    default : float
    grid : iterable of float
        The values that `Search` tries; 2^-7 to 2^7 by default. With `()` it is not tuned.
    per : {"plane", "view"}, optional
        The user may then give one value per plane or per view. In `primal`, a value per plane
        arrives as that plane's number (as a tuple in a joint model), and a value per view as a
        tuple, also when one number was given.

    Examples
    --------
    >>> from twinview import TSVM, weight
    >>> class Mine(TSVM):
    ...     nu: float = weight(0.5, grid=[0.1, 0.5], per="plane")
    >>> Mine(nu=(0.2, 0.4)).nu
    (0.2, 0.4)
    """
    if per not in (None, "plane", "view"):
        raise ValueError(f"per is 'plane' or 'view', got {per!r}.")
    default = tuple(default) if is_sequence(default) else default
    return dataclasses.field(default=default, metadata={"grid": tuple(grid), "per": per})


def fields(formulation: object) -> Iterable[dataclasses.Field]:
    """The hyper-parameters of a formulation."""
    return dataclasses.fields(formulation)  # type: ignore[arg-type]


def grids(formulation: object) -> dict[str, tuple[float, ...]]:
    """The values to try for each weight of a formulation."""
    found = {
        field.name: field.metadata.get("grid", PAPER_GRID if field.name in COMMON_WEIGHTS else ())
        for field in fields(formulation)
    }
    return {name: grid for name, grid in found.items() if grid}


def is_weight(field: dataclasses.Field) -> bool:
    return field.name in COMMON_WEIGHTS or "grid" in field.metadata


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_values(formulation: "Formulation") -> None:
    """Raise an error that names the first hyper-parameter outside its range."""
    for field in fields(formulation):
        name, value = field.name, getattr(formulation, field.name)
        where = f"{name} of {type(formulation).__name__}"
        if isinstance(field.default, bool) and not isinstance(value, bool | np.bool_):
            raise ValueError(f"{where} must be True or False, got {value!r}.")
        if not is_weight(field):
            continue
        for number in value if is_sequence(value) else [value]:
            if not is_number(number) or not number >= 0:
                raise ValueError(f"{where} must be a number of at least 0, got {value!r}.")
            if name == "C" and number == 0:
                raise ValueError(f"{where} must be positive: at 0 the labels play no part.")
            if number == np.inf and name not in formulation.may_be_infinite:
                raise ValueError(f"{where} must be finite, got {value!r}.")


def require_share(formulation: object, name: str) -> None:
    """Raise an error unless this hyper-parameter is above 0 and at most 1.

    It is meant for a formulation's `check`.

    Examples
    --------
    >>> from twinview import NuSVR, require_share
    >>> require_share(NuSVR(nu=2), "nu")
    Traceback (most recent call last):
    ValueError: nu of NuSVR must be above 0 and at most 1, got 2.
    """
    value = getattr(formulation, name)
    if not (is_number(value) and 0 < value <= 1):
        raise ValueError(
            f"{name} of {type(formulation).__name__} must be above 0 and at most 1, got {value!r}."
        )


def one_each(value: Any, count: int, name: str, unit: str) -> tuple[Any, ...]:
    """One value for each of `count` views or planes, from one value or that many."""
    if not is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name} takes one value, or one per {unit} ({count}); got {len(value)}.")
    return tuple(value)


class TrainingRows(NamedTuple):
    """What a formulation's `replace_rows` receives, and what it returns.

    Attributes
    ----------
    views : list of matrices
        After any scaling. A row that lacks a view is NaN there.
    y : array
        Each row's class as its position in `classes_`, its target, or 0 for a detector's normal
        row. NaN marks an unlabelled row.
    weights : array, optional
        The sample weights. Class weights are applied to the rows that are returned.
    row_data : dict, optional
        An array for each name. Text arrives as codes.

    Examples
    --------
    >>> from twinview import SVM, Classifier, TrainingRows
    >>> class ClassMeans(SVM):
    ...     def replace_rows(self, rows):
    ...         means = [rows.views[0][rows.y == c].mean(axis=0) for c in (0, 1)]
    ...         return TrainingRows([means], [0, 1])
    >>> Classifier(ClassMeans()).fit([[0], [2], [5], [9]], list("aabb")).support_.tolist()
    [0, 1]
    """

    views: list[Any]
    y: Any
    weights: Any = None
    row_data: Any = None


# What every formulation has: hyper-parameters, a primal, and a few optional hooks.

HOOKS = "primal dual check decision_rule voting_rule update_state replace_rows default_scoring"


@dataclass_transform(eq_default=False)
class Formulation(BaseEstimator):
    """A model stated as mathematics. Each class attribute with a default is a hyper-parameter."""

    multi_view: ClassVar[bool] = False
    nonconvex: ClassVar[bool] = False
    may_be_infinite: ClassVar[tuple[str, ...]] = ("p",)
    # How many planes are solved one after the other, or None if all are in one problem.
    _n_planes: ClassVar[int | None] = 1

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} needs no __init__: declare each hyper-parameter as a class "
                "attribute, such as `tau: float = 0.5`."
            )
        # Without this, `C = 5` in a subclass would be silently hidden by its parent's default.
        declared = dict(inspect.get_annotations(cls))
        inherited = ChainMap(*map(inspect.get_annotations, cls.__mro__))
        parents = getattr(cls, "__dataclass_fields__", {})
        for name, value in list(vars(cls).items()):
            if name[0] != "_" and isinstance(value, int | float | tuple | dataclasses.Field):
                declared.setdefault(name, inherited.get(name, Any))
                metadata = parents[name].metadata if name in parents else {}
                if metadata.get("per") and not isinstance(value, dataclasses.Field):
                    # Only the default is new.
                    setattr(cls, name, dataclasses.field(default=value, metadata=metadata))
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
        alternates until the state stops changing, or comes back to an earlier value with no change
        in the objective. By default, None, there is one solve.
        """

    def replace_rows(self, rows: TrainingRows) -> Any:
        """The `TrainingRows` that the primal gets, in place of those that the fit may use.

        It is called once in each fit, fold and calibration, without the held-out rows.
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
        """Whether a subclass overrides this optional method."""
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
        _check_hooks(type(self))  # type: ignore[arg-type]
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
        check_values(self)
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
                values = one_each(value, self._n_planes or n_planes or np.size(value), name, unit)
                value = values[plane] if self._n_planes else values
            elif name in COMMON_WEIGHTS and is_sequence(value):
                raise ValueError(f"{name} of {type(self).__name__} takes one number: {value!r}.")
            setattr(resolved, name, value)
        return resolved

    def bound_to(self, subproblem: Subproblem, index: int) -> Self:
        """`bind` for the subproblem at this place in `subproblems`."""
        return self.bind(index, subproblem.partition.n_views, len(subproblem.planes))

    def unit_of(self, field: dataclasses.Field) -> str | None:
        """What a sequence given for this parameter runs over: "view" or "plane"."""
        declared = field.metadata.get("per")
        if field.name == "C" and self._has_loss_per_view():
            return declared or "view"
        return declared or ("plane" if self._n_planes == 2 and field.name in TWIN_WEIGHTS else None)

    def _has_loss_per_view(self) -> bool:
        """Whether C runs over the views without being declared with `per`."""
        return self.multi_view


@lru_cache
def _check_hooks(cls: type) -> None:
    """Refuse a misspelt hook: a public method of nearly its name, which no other method uses."""
    methods = {
        (base, name): each.__code__
        for base in cls.__mro__
        for name, each in vars(base).items()
        if inspect.isfunction(each)
    }
    for base, name in methods:
        if name[0] == "_" or hasattr(Formulation, name):
            continue
        for hook in get_close_matches(name, HOOKS.split(), n=1, cutoff=0.82):
            if hook not in vars(base) and not any(_uses(code, name) for code in methods.values()):
                raise ValueError(
                    f"{base.__name__}.{name} would never be called. Did you mean {hook!r}? "
                    "If it is a helper, start its name with an underscore."
                )


def _uses(code: CodeType, name: str) -> bool:
    inner = filter(inspect.iscode, code.co_consts)
    return name in code.co_names or any(_uses(each, name) for each in inner)


def build_primal(resolved: Formulation, subproblem: Subproblem) -> cp.Problem:
    """Call `primal`, record what it uses, and add advice to the errors that it raises."""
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


# The families that a formulation can belong to.

TaskName = Literal["classification", "regression", "novelty detection"]


class TwinFormulation(Formulation):
    """The base of models with a plane for each class, solved one after the other.

    `primal` receives a `TwinPlane`. By default a row goes to the nearer plane. Each class attribute
    with a default is a hyper-parameter. The optional hooks are `dual`, `decision_rule`,
    `voting_rule` and `update_state`.

    Attributes
    ----------
    multi_view : bool
        The model takes two or more views.
    nonconvex : bool
        The primal is not convex, and is to be solved to a local optimum by majorisation.
    perpendicular : bool
        The scale of v is arbitrary, so that only true distances mean anything.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import TwinFormulation, verify
    >>> class AbsoluteTSVM(TwinFormulation):
    ...     C: float = 1.0
    ...     def primal(self, plane):
    ...         (view,), (v,) = plane.views, plane.v
    ...         far = plane.weights @ cp.pos(1 + view.B @ v)
    ...         near = cp.norm1(view.A @ v) + cp.sum_squares(v)
    ...         return cp.Problem(cp.Minimize(near + self.C * far))
    >>> verify(AbsoluteTSVM(), seed=0).ok
    True
    """

    perpendicular: ClassVar[bool] = False
    _n_planes = 2

    def partitions(self, partition: Partition) -> list[Partition]:
        return [partition, replace(partition, sides=partition.sides[::-1])]

    def subproblem(self, partition: Partition) -> Subproblem:
        return TwinPlane(partition)

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The distance to the second plane minus that to the first, as a mean over the views.

        An override is called once per pair of classes, after both planes are fitted, and is written
        with NumPy. Each plane has `f` and `distance` (one per view, standing for the rows to
        predict), `norm`, `b`, `f_A` and `f_B` (the outputs on the training rows of its class and of
        the other), `w`, `X` (the features of the rows to predict), `k_xx`, `squared_distance`,
        `mean(per_view)`, `row_data(name)`, and under `plane[name]` the primal's named variables
        and state.
        """
        first, second = planes
        return second.mean(second.distance) - first.mean(first.distance)


class SinglePlaneFormulation(Formulation):
    """The common base of the families whose subproblem is a `SinglePlane`."""

    additive: ClassVar[bool] = False
    _receives: ClassVar[type[SinglePlane]]

    def subproblem(self, partition: Partition) -> Subproblem:
        return self._receives(partition, self.additive)

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The mean of the views' outputs, or their sum in an additive model.

        An override receives a list of one plane; see `TwinFormulation.decision_rule`.
        """
        (plane,) = planes
        return sum(plane.f[1:], plane.f[0]) if self.additive else plane.mean(plane.f)

    def _has_loss_per_view(self) -> bool:
        return self.multi_view and not self.additive


class MarginFormulation(SinglePlaneFormulation):
    """The base of models with one plane between the classes.

    `primal` receives a `Margin`. By default the decision value is the mean of the views' outputs.
    Each class attribute with a default is a hyper-parameter. The optional hooks are `dual`,
    `decision_rule`, `voting_rule` and `update_state`.

    Attributes
    ----------
    multi_view, nonconvex : bool
        As in `TwinFormulation`.
    additive : bool
        There is one bias, and the decision value is the sum of the views' outputs.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import MarginFormulation, verify
    >>> class Logistic(MarginFormulation):
    ...     C: float = 1.0
    ...     def primal(self, data):
    ...         loss = data.weights @ cp.logistic(-cp.multiply(data.y, data.outputs[0]))
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))
    >>> verify(Logistic(), seed=0).ok
    True
    """

    _receives = Margin


class RegressionFormulation(SinglePlaneFormulation):
    """The base of regression models with one plane, for `Regressor`.

    `primal` receives a `Regression`. By default the prediction is the mean of the views' outputs,
    and `decision_rule` may give another. The rest is as in `MarginFormulation`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from twinview import RegressionFormulation, Regressor
    >>> class HuberSVR(RegressionFormulation):
    ...     C: float = 1.0
    ...     def primal(self, data):
    ...         loss = data.weights @ cp.huber(data.y - data.outputs[0])
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))
    >>> Regressor(HuberSVR()).fit([[0], [1], [2]], [1.0, 3.1, 4.9]).certificate_.ok
    True
    """

    _receives = Regression


class TwinRegressionFormulation(RegressionFormulation):
    """The base of regression models with a plane below the targets and one above them.

    `primal` is called for each, with a `Regression` whose `sign` is 1 and then -1. By default the
    prediction is the mean of the two planes.

    Examples
    --------
    >>> from twinview import TSVR, TwinRegressionFormulation
    >>> isinstance(TSVR(C=(1, 2)), TwinRegressionFormulation)
    True
    """

    _n_planes = 2

    def partitions(self, partition: Partition) -> list[Partition]:
        return [replace(partition, sign=sign) for sign in (1, -1)]

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The mean of the two planes. An override receives the lower one first."""
        lower, upper = (SinglePlaneFormulation.decision_rule(self, [each]) for each in planes)
        return (lower + upper) / 2


class OneClassFormulation(SinglePlaneFormulation):
    """The base of models that learn one class from its rows alone, for `NoveltyDetector`.

    `primal` receives a `OneClass`. A row is normal where the decision value, by default the mean of
    the views' outputs, is not negative. So the threshold that papers call rho is minus b. The rest
    is as in `MarginFormulation`.

    Examples
    --------
    >>> from twinview import OneClassFormulation, OneClassSVM
    >>> isinstance(OneClassSVM(), OneClassFormulation)
    True
    """

    _receives = OneClass


class JointFormulation(Formulation):
    """The base of models that solve for the planes of all classes in one problem.

    `primal` receives a `Joint`. By default a row goes to the class with the largest output.

    Attributes
    ----------
    multi_view, nonconvex : bool
        As in `TwinFormulation`.
    pairwise : bool
        The problem holds two planes, and more classes are split by `Classifier(multiclass=...)`.

    Examples
    --------
    >>> from twinview import CrammerSinger, JointFormulation
    >>> isinstance(CrammerSinger(), JointFormulation)
    True
    """

    pairwise: ClassVar[bool] = False
    _n_planes = None

    def subproblem(self, partition: Partition) -> Subproblem:
        return Joint(partition)

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """One score per plane, of which the largest wins: the mean of its views' outputs.

        An override receives all the planes; see `TwinFormulation.decision_rule`.
        """
        return [plane.mean(plane.f) for plane in planes]


def takes_all_classes(formulation: Formulation) -> bool:
    return isinstance(formulation, JointFormulation) and not formulation.pairwise


def task_of(formulation: Formulation) -> TaskName:
    if isinstance(formulation, RegressionFormulation):
        return "regression"
    return "novelty detection" if isinstance(formulation, OneClassFormulation) else "classification"
