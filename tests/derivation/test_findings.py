"""A finding names the faulty term or bound in the user's symbols, and each mistake makes one."""

import cvxpy as cp
import numpy as np
import pytest
from support import edited

from twinview import (
    SVM,
    SVM2K,
    TSVM,
    Dual,
    LapTSVM,
    MvLapSVM,
    MvLapTSVM,
    OneClassSVM,
    RegressionFormulation,
    Regressor,
    SolveError,
    verify,
)


def assert_findings(model, *expected):
    """Each expected finding is its kind, and then the phrases of its message."""
    findings = verify(model, seed=0).findings
    assert len(findings) == len(expected), findings
    for kind, *phrases in expected:
        fitting = [each for each in findings if all(text in each.message for text in phrases)]
        assert [each.kind for each in fitting] == [kind], findings


HALF = "optimum.energy / 2", "optimum.energy"
TIGHT = "alpha <= self.C *", "alpha <= self.C / 2 *"
FACTOR = "objective", "must be multiplied by 1/2"
TOO_TIGHT = "constraint", "upper bound α ≤ ½ C e is too tight: it should be α ≤ C e"
# The model, the edits of its dual, and the findings.
EDITS = {
    "a term and a bound": (TSVM(), [HALF, TIGHT], [FACTOR, TOO_TIGHT]),
    "two terms": (
        TSVM(),
        [HALF, ("cp.sum(alpha)", "-cp.sum(alpha)")],
        [FACTOR, ("objective", "-1' α has the wrong sign")],
    ),
    "two bounds": (
        TSVM(),
        [TIGHT, ("alpha >= 0", "alpha >= -1")],
        [TOO_TIGHT, ("missing constraint", "lower bound α ≥ -1 is too loose", "α ≥ 0")],
    ),
    "a term and the plane": (
        TSVM(),
        [HALF, ("-view.B.T", "view.B.T")],
        [FACTOR, ("recovery", "v is -1 times")],
    ),
    "a term and the bias": (
        SVM(),
        [
            ("cp.sum(alpha)", "data.weights @ alpha"),
            ("b: balance", "b: lambda: -balance.dual_value"),
        ],
        [("objective", "e' α should be 1' α"), ("recovery", "b is -1 times")],
    ),
    "a bound and an equality": (
        SVM(),
        [TIGHT, ("[*box, balance]), {w: normal, b: balance}", "box), {w: normal}")],
        [TOO_TIGHT, ("missing constraint", "equality y' α = 0 is missing")],
    ),
    "in S and in xi": (
        LapTSVM(),
        [("self.ridge * view.I", "self.C * view.I"), ("-view.B.T @", "-self.C * view.B.T @")],
        [("objective", "C I in the S of v should be ridge I"), ("objective", "xi", "be -B' α")],
    ),
    "no row weights": (
        TSVM(),
        [("self.C * plane.weights, *", "self.C, *")],
        [("constraint", "α ≤ C is too tight in some places and too loose in others", "α ≤ C e")],
    ),
    "an extra equality": (
        TSVM(),
        [("[alpha >= 0,", "[alpha >= 0, cp.sum(alpha) == 1,")],
        [("constraint", "equality 1' α = 1 is wrong: it should not be there")],
    ),
    "an extra term": (
        TSVM(),
        [("cp.sum(alpha)", "cp.sum(alpha) - cp.sum_squares(alpha)")],
        [("objective", "-‖α‖² should not be there")],
    ),
    "a factor in a shared formula": (
        SVM(),
        [("normal = view", "normal = 2 * view")],
        [("objective", "multiplied by 1/4")],
    ),
    "a formula in a term and an equality": (
        SVM2K(),
        [("alpha) + flow", "alpha) + 2 * flow")],
        [("objective", "y∘α_1 + 2 δ", "y∘α_1 + δ")],
    ),
    "a wrong S that is singular": (
        LapTSVM(),
        [("+ self.manifold * view.laplacian", "- self.manifold * view.laplacian")],
        [("objective", "manifold J' L J in the S of v has the wrong sign")],
    ),
    "a multiplier at another scale": (
        MvLapSVM(),
        [("self.manifold * view.laplacian", "view.laplacian"), ("alpha >= 0, ", "")],
        [("objective", "S of w_2 should be manifold"), ("missing constraint", "lower bound α_2")],
    ),
    "the whole objective": (
        TSVM(),
        [("Maximize(objective)", "Maximize(2 * objective)")],
        [FACTOR],
    ),
    "half an equality": (
        SVM(),
        [("alpha == 0", "alpha >= 0"), TIGHT],
        [TOO_TIGHT, ("missing constraint", "equality y' α = 0")],
    ),
    "three views": (
        MvLapTSVM(C=(1, 1, 1)),
        [("view.A.T @ flow", "2 * view.A.T @ flow"), ("delta >= -self.consensus", "delta >= 0")],
        [
            ("objective", "xi of v_1", "xi of v_3", "multiplied by 1/2"),
            ("constraint", "lower bound δ_3 ≥ 0 is too tight: it should be δ_3 ≥ -consensus"),
        ],
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_each_mistake_in_a_built_in_dual_is_one_finding(name):
    right, edits, expected = EDITS[name]
    assert_findings(edited(type(right), *edits)(**right.get_params()), *expected)


def test_a_wrong_sign_of_row_data_is_named_in_the_users_symbols():
    class Margins(SVM):
        def primal(self, data):
            losses = cp.pos(1 + data.row_data("r").X - cp.multiply(data.y, data.outputs[0]))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * cp.sum(losses)))

        def dual(self, data):
            mu = cp.Variable(data.n_labelled, name="mu", nonneg=True)
            w, balance = data.views[0].X.T @ cp.multiply(data.y, mu), data.y @ mu == 0
            gain = (1 - data.row_data("r").X) @ mu - cp.sum_squares(w) / 2
            problem = cp.Problem(cp.Maximize(gain), [mu <= self.C, balance])
            return Dual(problem, {data.w[0]: w, data.b[0]: balance})

    assert_findings(Margins(), ("objective", "(1 - r)' μ should be (1 + r)' μ"))


@pytest.mark.parametrize(
    ("sign", "share", "expected"),
    [
        (-1, 1, [("objective", "ε", "should be")]),
        (1, 0.5, [("constraint", "upper bound β ≤ ½ C is too tight", "(α - β) ≥ -C")]),
        (-1, 2, [("objective", "ε"), ("missing constraint", "upper bound β ≤ 2 C is too loose")]),
    ],
)
def test_a_regression_with_two_multipliers_a_row_typed_as_a_minimisation(sign, share, expected):
    class Tube(RegressionFormulation):
        C: float = 1.0
        epsilon: float = 0.1

        def primal(self, data):
            loss = cp.sum(cp.pos(cp.abs(data.y - data.outputs[0]) - self.epsilon))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + self.C * loss))

        def dual(self, data):
            a, b = (cp.Variable(data.n_labelled, name=x, nonneg=True) for x in ("alpha", "beta"))
            w, balance = data.views[0].X.T @ (a - b), cp.sum(a - b) == 0
            cost = cp.sum_squares(w) / 2 - data.y @ a + data.y @ b
            cost += self.epsilon * cp.sum(a + sign * b)
            problem = cp.Problem(cp.Minimize(cost), [a <= self.C, b <= share * self.C, balance])
            return Dual(problem, {data.w[0]: w, data.b[0]: balance})

    assert_findings(Tube(), *expected)


def test_a_one_class_dual_with_a_wrong_equality_and_no_upper_bound():
    class Written(OneClassSVM):
        def primal(self, data):
            return super().primal(data)

        def dual(self, data):
            alpha = cp.Variable(data.n_labelled, nonneg=True, name="alpha")
            w, threshold = data.views[0].X.T @ alpha, cp.sum(alpha) == self.nu
            problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [threshold])
            return Dual(problem, {data.w[0]: w, data.b[0]: threshold})

    assert_findings(
        Written(),
        ("constraint", "1' α = ν is wrong: it should be 1' α = 1"),
        ("missing constraint", "upper bound α ≤ ", "ν", "is missing"),
    )


@pytest.mark.parametrize("with_data", [False, True])
def test_an_infeasible_regression_names_its_constraint(with_data):
    class HardTube(RegressionFormulation):
        width: float = 0.01

        def primal(self, data):
            limits = [data.b[0] <= 99, cp.abs(data.y - data.outputs[0]) <= self.width / 100]
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0])), limits)

    rng = np.random.default_rng(0)
    data = (rng.normal(size=(20, 2)), rng.normal(size=20)) if with_data else ()
    with pytest.raises(SolveError, match=r"satisfies \|y - X w - b\| ≤ .*width\.$") as error:
        verify(Regressor(HardTube(), kernel="linear"), *data)
    assert not any(word in str(error.value) for word in ("margin", "class", "99"))
