"""Ways to type kernel weights that need a clear refusal or a tidy dual."""

import cvxpy as cp
import pytest

import twinview as tv

X, y = [[0, 0], [1, 1], [3, 1], [4, 3]], [0, 0, 1, 1]


class Twin(tv.TwinFormulation):
    multi_view = additive = True
    term = staticmethod(cp.quad_over_lin)

    def primal(self, plane):
        mu = cp.Variable(2, nonneg=True, name="mu")
        size = sum(self.term(w, mu[k]) for k, w in enumerate(plane.w))
        far = cp.pos(1 + sum(view.B @ v for view, v in zip(plane.views, plane.v)))
        objective = size + cp.sum_squares(sum(plane.own_outputs)) + cp.sum(far)
        return cp.Problem(cp.Minimize(objective), [cp.sum(mu) == 1])


class WithRule(Twin):
    def decision_rule(self, planes):
        return abs(sum(planes[1].f)) - abs(sum(planes[0].f))


def test_an_additive_twin_is_told_that_it_needs_a_rule():
    with pytest.raises(ValueError, match="additive twin, whose views no default rule adds up"):
        tv.Classifier(Twin(), views=[[0], [1]]).fit(X, y)


def test_biases_that_are_only_added_share_one_equality():
    text = str(tv.dualize(WithRule(), kernel=True))
    assert "b_1 is the multiplier of" in text
    assert "b_2 = 0" in text
    dual = text.split("\nDual\n")[1].split("Recovery")[0]
    assert dual.count("= 0") == 1


def test_a_square_divided_by_a_weight_is_told_its_spelling():
    class Divided(WithRule):
        term = staticmethod(lambda w, mu: 0.5 * cp.sum_squares(w) / mu)

    with pytest.raises(tv.SolveError, match=r"as cp.quad_over_lin\(w, mu\)"):
        tv.Classifier(Divided(), views=[[0], [1]]).fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_the_primal_can_be_solved_although_a_factor_is_one_minus_a_symbol(l1_ratio):
    found = tv.dualize(tv.ElasticNetMKL(l1_ratio=l1_ratio))
    assert found.primal.is_dcp()
    value = found.primal.solve(cp.CLARABEL, ignore_dpp=True)
    assert value == pytest.approx(found.problem.solve(), rel=1e-5)
