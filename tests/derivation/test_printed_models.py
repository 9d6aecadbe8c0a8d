"""What is printed for a formulation is evaluated on fresh data, of another size and kernel."""

import cvxpy as cp
import numpy as np
import pytest
from derivations import optimum, printed_of, printed_optimum, with_steps
from support import BUILT_IN, WITH_KERNEL_WEIGHTS, example

from twinview import (
    SVM,
    TPMSVM,
    TSVM,
    TSVR,
    CoRLS,
    EpsilonSVR,
    JointFormulation,
    LapSVM,
    LapSVR,
    LpMKL,
    MvLapTSVM,
    MvTSVM,
    NuSVR,
    OneClassSVM,
    QuantileSVR,
    TwinFormulation,
    weight,
)
from twinview.derivation.printing.formulas import Symbol
from twinview.derivation.printing.notation import Notation
from twinview.derivation.working import of_formulation
from twinview.language.formulation import (
    PAPER_GRID,
    build_primal,
    fields,
    grids,
    is_number,
    is_sequence,
)
from twinview.language.samples import random_partition, sample_views


def hinge(data, f=None):
    return cp.pos(1 - cp.multiply(data.y, data.outputs[0] if f is None else f))


class MarginDistribution(SVM):
    """Counts of rows, a parameter read as a number, and memberships from NumPy."""

    spread: float = weight(0.5)

    def primal(self, data):
        (view,), (w,), l = data.views, data.w, data.n_labelled
        margins = cp.multiply(data.y, data.outputs[0])
        members = 1 / (1 + view.kernel(view.X, view.X).mean(axis=1) ** 2)
        variance = 4 / l**3 * cp.sum_squares(l * margins - cp.sum(margins))
        objective = cp.sum_squares(w) / 2 + np.sqrt(float(self.spread)) * variance
        loss = members.mean() * (members @ hinge(data)) + cp.sum_largest(hinge(data), l // 4)
        return cp.Problem(cp.Minimize(objective - cp.mean(margins) + self.C * loss))


class MultiTask(SVM):
    """Row data, a further variable, missing views and a state."""

    def primal(self, data):
        (view,), (w,), task = data.views, data.w, data.row_data("task").X
        own, mix = view.variable("w_task"), data.state("mix", 0.5)
        f = data.outputs[0] + cp.multiply(task - 1, view.X @ own)
        size = cp.sum_squares(w) + mix * cp.sum_squares(own)
        return cp.Problem(cp.Minimize(size + self.C * (view.present.X @ hinge(data, f))))

    def decision_rule(self, planes):
        (plane,) = planes
        return plane.f[0] + (plane.row_data("task") - 1) * plane["w_task"]


class Softmax(JointFormulation):
    C: float = 1.0

    def primal(self, data):
        f = [outputs[0] for outputs in data.outputs]
        own = sum(cp.multiply(y, each) for y, each in zip(data.y, f))
        loss = data.weights @ (cp.log_sum_exp(cp.vstack(f), axis=0) - own)
        size = sum(cp.sum_squares(w) + b**2 for (w,), (b,) in zip(data.w, data.b))
        return cp.Problem(cp.Minimize(size + self.C * loss))


class WorstCase(SVM):
    """A norm inside the hinge, beside a ridge and a graph."""

    def primal(self, data):
        (view,), (w,) = data.views, data.w
        loss = cp.pos(1 - cp.multiply(data.y, data.outputs[0]) + 0.1 * cp.norm(w))
        size = cp.sum_squares(w) + view.roughness(w) / 9
        return cp.Problem(cp.Minimize(size / 9 + self.C * (data.weights @ loss)))


class Ivanov(TSVM):
    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        far = plane.weights @ cp.pos(1 + view.B @ v)
        return cp.Problem(cp.Minimize(cp.norm1(view.A @ v) + self.C * far), [cp.norm(v) <= 0.5])


class Mixture(TwinFormulation):
    """cvxpy cannot tell the sign of 1 - tau from a symbol."""

    tau: float = 0.3

    def primal(self, plane):
        (view,), (v,) = plane.views, plane.v
        far = (1 - self.tau) * cp.sum(cp.pos(1 + view.B @ v))
        size = cp.Constant(2.0, name="rho") * cp.norm(v, 2) + cp.sum_squares(view.A @ v)
        return cp.Problem(cp.Minimize(self.tau * size + far + cp.sum_squares(v)))


class RelativeError(EpsilonSVR):
    """Its dual is wrong if y∘y is taken for 1."""

    def primal(self, data):
        loss = cp.sum_squares(cp.multiply(data.y, data.y - data.outputs[0]))
        return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + self.C * loss))


MODELS = [
    *(cls() for name, cls in BUILT_IN.items() if name not in ("GEPSVM", *WITH_KERNEL_WEIGHTS)),
    example("pinball.py", "PinballTSVM")(),
    example("nu_twin.py", "NuTSVM")(),
    example("universum.py", "UniversumTSVM")(),
    example("squared_consensus.py", "SquaredConsensusTSVM")(),
    MvLapTSVM(epsilon=0.1, C=(1, 2, 3)),
    MvTSVM(ridge=0),
    LapSVM(squared=False, bias=False),
    LpMKL(p=1),
    QuantileSVR(tau=0.3),
    *(cls() for cls in (EpsilonSVR, NuSVR, TSVR, LapSVR, CoRLS, OneClassSVM, RelativeError)),
    *(cls() for cls in (MarginDistribution, MultiTask, Softmax, WorstCase, Ivanov, Mixture)),
]
FRESH = (12, 9, 5, 4)


def moderated(formulation):
    """The hyper-parameters, with each positive weight replaced by a distinct value near 1.

    These show the same terms as the user's values do, without their numerical extremes.
    """
    wide = [name for name, grid in grids(formulation).items() if grid == PAPER_GRID]

    def moderate(name, value, position=0):
        if is_sequence(value):
            return tuple(moderate(name, each, k) for k, each in enumerate(value))
        if name in wide and 0 < value < np.inf:
            return 0.7 / 1.3 ** wide.index(name) * 1.9 ** (position % 2)
        return float(f"{value:.3g}") if is_number(value) and isinstance(value, float) else value

    names = [field.name for field in fields(formulation)]
    return {name: moderate(name, getattr(formulation, name)) for name in names}


def on_fresh_data(formulation, kernel, data, plane=0):
    """The formulas as `dualize` prints them, and the same model at other weights on other data."""
    shown = printed_of(with_steps(formulation, kernel, plane + 1))
    other = type(formulation)(**moderated(formulation))
    partition = random_partition(other, 7, sample_views(other), data, rows=FRESH)
    fresh = of_formulation(other, partition, plane, steps=True, kernel=kernel)
    return shown, fresh, other


def true_optimum(formulation, fresh):
    """From cvxpy alone, on a primal that is built with plain numbers."""
    subproblem = fresh.subproblem
    bound = formulation.bind(0, subproblem.partition.n_views, len(subproblem.planes))
    primal = fresh.primal if formulation.nonconvex else build_primal(bound, subproblem)
    if primal.is_dcp():
        return optimum(primal), primal
    # A quadratic that is convex only as a whole: solve for its stationary point.
    variables = primal.variables()
    edges = np.cumsum([x.size for x in variables])

    def gradient(point):
        for x, part in zip(variables, np.split(point, edges[:-1])):
            x.value = part.reshape(x.shape)
        found = primal.objective.expr.grad
        return np.concatenate([np.ravel(_dense(found[x])) for x in variables])

    slope = gradient(np.zeros(edges[-1]))
    hessian = np.array([gradient(unit) - slope for unit in np.eye(edges[-1])])
    gradient(np.linalg.solve(hessian, -slope))
    return primal.objective.value, primal


def _dense(matrix):
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


@pytest.mark.parametrize("kernel", [False, True], ids=["plain", "kernel"])
@pytest.mark.parametrize("formulation", MODELS, ids=repr)
def test_the_printed_dual_has_the_optimum_and_recovers_the_planes(formulation, kernel):
    singular = getattr(formulation, "ridge", 1) == 0
    # Without a ridge a kernel, and in TPMSVM the lack of one, would make the optimum zero.
    data = "rbf" if (kernel and not singular) or isinstance(formulation, TPMSVM) else "linear"
    shown, fresh, other = on_fresh_data(formulation, kernel, data)
    expected, primal = true_optimum(other, fresh)
    value, scope = printed_optimum(shown, fresh)
    assert value == pytest.approx(expected, rel=1e-6)
    assert all(block.loss.kind != "conic" for block in shown.derivation.structure.blocks)

    # The recovered unknowns, put into the printed primal, attain that optimum.
    recovered = shown.names.scope(fresh.names)
    recovered.values |= {k: x.value for k, x in scope.values.items() if isinstance(x, cp.Variable)}
    recovered.constraints = scope.constraints
    program = shown.steps.primal if kernel else [*shown.stated.values()][other.nonconvex]
    if not primal.is_dcp():
        (relation,) = shown.derivation.recovery
        stacked = np.ravel(relation.sides[1].value(recovered))
        assert stacked[-1] == pytest.approx(fresh.subproblem.b[-1].value, abs=1e-6)
        return
    posed = program.pose(free := shown.names.scope(fresh.names))
    misfit = sum(
        cp.sum_squares(relation.sides[0].value(free) - relation.sides[1].value(recovered))
        for relation in shown.derivation.recovery
        if relation.multiplier_of or "max(" not in relation.sides[1].bracketed().text
    )
    assert optimum(posed) == pytest.approx(expected, rel=1e-6)
    optimum(cp.Problem(cp.Minimize(posed.objective.expr + 1e3 * misfit), posed.constraints))
    assert misfit.value < 1e-8
    assert posed.objective.value == pytest.approx(expected, rel=1e-4)

    if kernel and not singular:  # at the training rows, f(x) is the primal's own output
        optimum(primal)
        vectors = fresh.subproblem.vectors
        for (variable, k, bias), output in zip(vectors, shown.outputs, strict=True):
            Phi, w = fresh.subproblem.partition.geometry.spaces[k].plain.matrix, variable.value
            f = np.ravel(output.sides[1].value(free).value)
            assert np.ptp(f - Phi @ (w[:-1] if bias else w)) < 1e-3


@pytest.mark.parametrize("kernel", [False, True], ids=["plain", "kernel"])
@pytest.mark.parametrize("formulation", [m for m in MODELS if "MvLSSVM" not in repr(m)], ids=repr)
def test_the_printed_steps_hold_at_the_optimum(formulation, kernel):
    shown, fresh, _ = on_fresh_data(formulation, kernel, "linear")
    steps, scope = shown.steps, shown.names.scope(fresh.names)
    value, duals = printed_optimum(shown, fresh)
    optimum(steps.primal.pose(scope))
    for each in (duals, scope):
        found = each.values.items()
        scope.values |= {k: x.value for k, x in found if isinstance(x, cp.Variable)}
    for relation, multiplier in steps.multipliers.items():
        scope.values[multiplier.atom.name] = relation.multiplier(scope)
    for relation in steps.domain:
        if relation.sign == "==" and isinstance(relation.sides[0].atom, Symbol):
            scope.values[relation.sides[0].atom.name] = relation.sides[1].value(scope)
    assert steps.lagrangian.value(scope).item() == pytest.approx(value, rel=1e-4)
    for relation in steps.stationarity + steps.slackness:
        left, right = (side.value(scope) for side in relation.sides[-2:])
        assert np.abs(left - right).max() < 1e-3, relation.show(Notation())


@pytest.mark.parametrize("kernel", [False, True], ids=["plain", "kernel"])
def test_the_upper_plane_of_a_twin_regression_takes_its_own_parameters(kernel):
    shown, fresh, other = on_fresh_data(TSVR(C=(1, 3), epsilon=(0.1, 0.2)), kernel, "rbf", plane=1)
    expected = optimum(build_primal(other.bind(1, 1), fresh.subproblem))
    assert printed_optimum(shown, fresh)[0] == pytest.approx(expected, rel=1e-6)
    assert fresh.subproblem.sign == -1


def test_the_second_plane_takes_its_own_weight():
    shown, fresh, other = on_fresh_data(TSVM(C=(1, 3)), False, "linear", plane=1)
    expected = optimum(build_primal(other.bind(1, 1), fresh.subproblem))
    assert printed_optimum(shown, fresh)[0] == pytest.approx(expected, rel=1e-6)
    assert fresh.subproblem.n_own == FRESH[1]
