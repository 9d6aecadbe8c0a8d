"""The families that a formulation can belong to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from .base import Formulation
from .parameters import Weight, is_sequence, one_each
from .partition import Partition
from .rules import FittedPlane
from .subproblems import Joint, Margin, OneClass, Regression, Subproblem, TwinPlane

TaskName = Literal["classification", "regression", "novelty detection"]
# In a twin model these may differ by plane, without a call to `weight`.
TWIN_WEIGHTS = ("C", "ridge", "consensus")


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

    def _unit(self, name: str) -> str | None:
        return super()._unit(name) or ("plane" if name in TWIN_WEIGHTS else None)

    def _share(self, value: Weight, name: str, plane: int, n_planes: int | None) -> Weight:
        return one_each(value, 2, name, "plane")[plane]


class SinglePlaneFormulation(Formulation):
    """The common base of the families whose subproblem is a `SinglePlane`."""

    additive: ClassVar[bool] = False

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The mean of the views' outputs, or their sum in an additive model.

        An override receives a list of one plane; see `TwinFormulation.decision_rule`.
        """
        (plane,) = planes
        return sum(plane.f[1:], plane.f[0]) if self.additive else plane.mean(plane.f)

    def _unit(self, name: str) -> str | None:
        return None if self.additive else super()._unit(name)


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

    def subproblem(self, partition: Partition) -> Subproblem:
        return Margin(partition, self.additive)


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

    def subproblem(self, partition: Partition) -> Subproblem:
        return Regression(partition, self.additive)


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

    def partitions(self, partition: Partition) -> list[Partition]:
        return [replace(partition, sign=sign) for sign in (1, -1)]

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """The mean of the two planes. An override receives the lower one first."""
        lower, upper = (SinglePlaneFormulation.decision_rule(self, [each]) for each in planes)
        return (lower + upper) / 2

    def _unit(self, name: str) -> str | None:
        return super()._unit(name) or ("plane" if name in TWIN_WEIGHTS else None)

    def _share(self, value: Weight, name: str, plane: int, n_planes: int | None) -> Weight:
        return one_each(value, 2, name, "plane")[plane]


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

    def subproblem(self, partition: Partition) -> Subproblem:
        return OneClass(partition, self.additive)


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

    def subproblem(self, partition: Partition) -> Subproblem:
        return Joint(partition)

    def decision_rule(self, planes: Sequence[FittedPlane]) -> Any:
        """One score per plane, of which the largest wins: the mean of its views' outputs.

        An override receives all the planes; see `TwinFormulation.decision_rule`.
        """
        return [plane.mean(plane.f) for plane in planes]

    def _share(self, value: Weight, name: str, plane: int, n_planes: int | None) -> Weight:
        return one_each(value, n_planes or (len(value) if is_sequence(value) else 2), name, "plane")


def takes_all_classes(formulation: Formulation) -> bool:
    return isinstance(formulation, JointFormulation) and not formulation.pairwise


def task_of(formulation: Formulation) -> TaskName:
    if isinstance(formulation, RegressionFormulation):
        return "regression"
    return "novelty detection" if isinstance(formulation, OneClassFormulation) else "classification"
