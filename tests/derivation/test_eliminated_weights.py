"""The printed duals of models with kernel weights, solved on fresh data."""

import cvxpy as cp
import numpy as np
import pytest
from derivations import optimum, printed_of, printed_optimum
from support import blobs

from twinview import (
    ElasticNetMKL,
    EntropyMKL,
    GroupMKL,
    RegressionFormulation,
    SimpleMKL,
    TwinFormulation,
    dualize,
)
from twinview.derivation.working import of_formulation
from twinview.language.formulation import build_primal
from twinview.language.samples import random_partition, sample_views


def size_of(vectors, weights):
    return sum(cp.quad_over_lin(w, mu) for w, mu in zip(vectors, weights)) / 2


def hinge(data):
    f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
    return data.weights @ cp.pos(1 - cp.multiply(data.y, f))


class Twin(TwinFormulation):
    """The biases are divided by the weights too, and each weight has a cap."""

    C: float = 1.0
    multi_view, additive = True, True

    def primal(self, plane):
        mu = cp.Variable(2, name="mu")
        near = cp.sum_squares(sum(plane.own_outputs)) / 2
        far = plane.weights @ cp.pos(1 + sum(x.B @ v for x, v in zip(plane.views, plane.v)))
        limits = [cp.sum(mu) == 1, mu >= 0, mu <= 0.8]
        return cp.Problem(cp.Minimize(near + size_of(plane.v, mu) + self.C[0] * far), limits)


class Regression(RegressionFormulation):
    """A ball of weights, and a graph term on each kernel."""

    C: float = 1.0
    multi_view, additive = True, True

    def primal(self, data):
        d = cp.Variable(2, nonneg=True, name="d")
        f = sum(view.X @ w for view, w in zip(data.views, data.w)) + data.b[0]
        loss = self.C * cp.sum(cp.pos(cp.abs(data.y - f) - 0.1))
        graph = sum(view.roughness(w) for view, w in zip(data.views, data.w)) / 8
        return cp.Problem(cp.Minimize(size_of(data.w, d) + loss + graph), [cp.norm(d, 3) <= 1])


class Penalised(SimpleMKL):
    """Separate scalars, with terms in place of constraints."""

    def primal(self, data):
        a, c = cp.Variable(nonneg=True, name="a"), cp.Variable(nonneg=True, name="c")
        size = size_of(data.w, [2 * a, c]) + a**2 + 3 * c + 5
        return cp.Problem(cp.Minimize(size + self.C * hinge(data)))


class Shared(SimpleMKL):
    """A divisor that is no single weight: the dual has a multiplier for each w."""

    def primal(self, data):
        t = cp.Variable(name="t")
        return cp.Problem(cp.Minimize(size_of(data.w, [t, 1 - t]) + self.C * hinge(data)))


MODELS = [SimpleMKL(), ElasticNetMKL(l1_ratio=0.3), EntropyMKL(), GroupMKL(groups=(1, 2, 1))]
MODELS += [Twin(), Regression(), Penalised(), Shared()]


@pytest.mark.parametrize("kernel", [False, True], ids=["plain", "kernel"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_printed_dual_has_the_optimum_and_recovers_the_solution(model, kernel):
    dual = dualize(model, steps=True, kernel=kernel)
    shown, other, n_views = printed_of(dual), type(model)(**model.get_params()), sample_views(model)
    other.C = 0.7
    data = random_partition(other, 7, n_views, "rbf" if kernel else "linear", rows=(9, 7, 4, 3))
    fresh = of_formulation(other, data, 0, steps=True, kernel=kernel)
    primal = build_primal(other.bind(0, n_views), fresh.subproblem)
    expected = pytest.approx(optimum(primal), rel=1e-6)
    value, scope = printed_optimum(shown, fresh)
    assert value == expected, dual
    assert any(each in dual.latex() for each in (":recovery}", ":solution}", "the multiplier of"))
    assert (shown.elimination is None) == isinstance(model, Shared)
    if shown.elimination is None:
        return

    scope.values |= {k: x.value for k, x in scope.values.items() if isinstance(x, cp.Variable)}
    recovered = {}
    for relation in shown.derivation.recovery:
        name, found = relation.sides[0].atom.name, relation.sides[1].value(scope)
        recovered[name] = scope.values[name] = found
    weights = {x.name: recovered[x.name] for x, _ in shown.elimination.entries}
    for variable in primal.variables():
        if variable.name() in weights or (not kernel and variable.name() in recovered):
            assert np.ravel(recovered[variable.name()]) == pytest.approx(
                np.ravel(variable.value), abs=2e-3
            )
    outputs = zip(fresh.subproblem.vectors, shown.outputs, strict=True)
    for (variable, k, bias), output in outputs if kernel else ():
        Phi, w = data.geometry.spaces[k].plain.matrix, variable.value
        f = np.ravel(output.sides[1].value(scope))
        assert np.ptp(f - Phi @ (w[:-1] if bias else w)) < 2e-3

    # At the best weights, the dual for fixed weights and their own terms add up to the optimum.
    fixed = shown.names.scope(fresh.names)
    fixed.values |= weights
    total = optimum(shown.elimination.fixed.pose(fixed)) + shown.elimination.cost.value(fixed)
    assert total.item() == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize(
    "limits",
    [
        lambda mu: [cp.sum(cp.power(mu, 1.5)) <= 1],
        lambda mu: [cp.abs(mu - 0.5) <= 0.1],
        lambda mu: [cp.sum_squares(mu) <= 1, mu >= 0.6],
    ],
    ids=["conic", "for each weight", "ball and floor"],
)
def test_other_constraints_on_the_weights_keep_the_optimum(limits):
    class Limited(SimpleMKL):
        def primal(self, data):
            mu = cp.Variable(2, name="mu")
            return cp.Problem(cp.Minimize(size_of(data.w, mu) + hinge(data)), limits(mu))

    dual = dualize(Limited(), *blobs(n=14, widths=(2, 2)), kernel=True)
    assert printed_optimum(printed_of(dual))[0] == pytest.approx(optimum(dual.primal), rel=1e-6)


def test_simple_mkl_prints_the_published_dual():
    text = " ".join(dualize(SimpleMKL(), kernel=True).text().split())
    assert "Dual maximise 1' α - γ subject to 0 ≤ α ≤ C e y' α = 0 (s_1; s_2) ≤ γ" in text
    assert "s_2 = ½ ξ_2' K_2 ξ_2" in text and "μ is the multiplier of (s_1; s_2) ≤ γ" in text


def test_the_numeric_dual_names_its_multipliers_as_they_are_printed():
    dual = dualize(SimpleMKL(), [np.eye(4), np.arange(4.0)[:, None]], [0, 1, 0, 1])
    assert {"alpha", "gamma"} <= set(dual.multipliers)
    assert optimum(dual.problem) == pytest.approx(optimum(dual.primal), rel=1e-6)
