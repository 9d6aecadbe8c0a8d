"""The dual of a cvxpy problem: its value, its multipliers, its recovery, and what is printed."""

import re

import cvxpy as cp
import numpy as np
import pytest
from derivations import (
    BEYOND_BOXES,
    CONSTRAINTS,
    EVERY_CONSTRAINT,
    EVERY_LOSS,
    LOSSES,
    SPELLINGS,
    assert_strong_duality,
    composed,
    optimum,
    printed_of,
    problems,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from twinview import SVM, SolveError, TwinviewWarning, dualize
from twinview.analysis.structure import analyse
from twinview.errors import collected_warnings
from twinview.solvers.problem import ConvexProblem, Settings
from twinview.solvers.solve import solve


@settings(max_examples=25)
@given(problems(LOSSES, CONSTRAINTS))
def test_composed_quadratic_problems_have_no_gap_and_an_optimal_recovered_point(problem):
    assert not assert_strong_duality(problem).conic


@settings(max_examples=40)
@given(problems(EVERY_LOSS, EVERY_CONSTRAINT))
def test_composed_problems_with_norms_and_smooth_losses_have_no_gap(problem):
    assert not assert_strong_duality(problem).conic


# A cvxpy problem has no symbol for its number of rows, which these two duals hold.
WITHOUT_COUNTS = [name for name in BEYOND_BOXES if name not in ("divergence", "barrier")]


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.lists(st.sampled_from(WITHOUT_COUNTS), min_size=1, max_size=3))
def test_the_printed_dual_of_a_composed_problem_holds_for_other_data_of_another_size(seed, losses):
    fresh = composed(seed, losses, constraint="ball", n=40)
    shown = printed_of(dualize(composed(seed, losses, constraint="ball")))
    scope = shown.names.scope(printed_of(dualize(fresh)).names)
    scope.sizes |= {30: 40, 6: 8}
    value = optimum(shown.derivation.dual.pose(scope))
    assert value == pytest.approx(optimum(fresh), rel=1e-6, abs=1e-6)


@settings(max_examples=40)
@given(problems(LOSSES, CONSTRAINTS, may_maximise=False))
def test_the_fast_path_certifies_composed_problems(problem):
    certificate = solve(ConvexProblem(analyse(problem), Settings("fast")), "it").certificate
    assert certificate.ok
    assert certificate.primal == pytest.approx(optimum(problem), rel=2e-6)


@pytest.mark.parametrize("name", BEYOND_BOXES)
def test_each_further_loss_has_a_readable_dual_and_a_certified_fit(name):
    problem = composed(0, [name])
    assert not assert_strong_duality(problem).conic
    certificate = solve(ConvexProblem(analyse(problem), Settings()), "it").certificate
    assert certificate.ok and certificate.primal == pytest.approx(optimum(problem), rel=2e-6)


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_of_a_box_loss_is_readable_and_fast(name):
    problem = composed(0, [name])
    assert len(assert_strong_duality(problem).multipliers) <= 2
    assert solve(ConvexProblem(analyse(problem), Settings("fast")), "it").certificate.ok


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_gets_one_block_of_multipliers(name):
    rng, x = np.random.default_rng(0), cp.Variable(3)
    loss, constraints = LOSSES[name](rng.normal(size=(9, 3)) @ x + rng.normal(size=9))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(cp.sum_squares(x) + loss), constraints))
    assert [variable.size for variable in dual.problem.variables()] == [9]


def test_an_infinite_bound_is_no_constraint():
    x = cp.Variable(3)
    dual = dualize(cp.Problem(cp.Minimize(cp.sum_squares(x - 2)), [x <= np.array([1, np.inf, 1])]))
    assert optimum(dual.problem) == pytest.approx(2)
    assert dual.multipliers["mu"].size == 2


def test_a_squared_norm_is_a_sum_of_squares():
    x = cp.Variable(2)
    assert not assert_strong_duality(cp.Problem(cp.Minimize(cp.norm(x) ** 2 + x[0]))).conic


def test_declared_signs_and_equalities_have_multipliers_with_the_documented_signs():
    x = cp.Variable(2, nonneg=True, name="x")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) / 2 + 3 * x[0]), [cp.sum(x) == 1])
    multipliers = assert_strong_duality(problem).multipliers
    # At x = (0, 1):  x + (3, 0) + nu - mu = 0.
    assert multipliers["nu"].value == pytest.approx([-1], abs=1e-6)
    assert multipliers["mu"].value == pytest.approx([2, 0], abs=1e-6)


def test_bounds_and_labels_carry_over():
    x = cp.Variable(3, bounds=[np.array([0, -np.inf, 1]), 2], name="x")
    fit = (cp.sum(x) >= 5).set_label("budget")
    dual = assert_strong_duality(cp.Problem(cp.Minimize(cp.sum_squares(x + np.arange(3))), [fit]))
    assert "budget" in dual.multipliers


def test_problem_23_with_its_slacks_and_biases_gives_the_same_three_blocks():
    rng, eta = np.random.default_rng(0), cp.Variable(5)
    objective, constraints, own = 0.3 * cp.sum(eta), [eta >= 0], []
    for _ in range(2):
        w, b, q = cp.Variable(3), cp.Variable(), cp.Variable(7)
        own.append(rng.normal(size=(5, 3)) @ w + b)
        objective += (cp.sum_squares(own[-1]) + cp.sum_squares(w) + b**2) / 2 + 2 * cp.sum(q)
        constraints += [-rng.normal(size=(7, 3)) @ w - b + q >= 1, q >= 0]
    constraints.append(cp.abs(own[0] - own[1]) <= eta)
    dual = assert_strong_duality(cp.Problem(cp.Minimize(objective), constraints))
    assert sorted(x.size for x in dual.problem.variables()) == [5, 7, 7]


def test_different_selections_are_not_merged_in_print():
    x = cp.Variable(4, name="x")
    fused = cp.Problem(
        cp.Minimize(cp.sum_squares(x) + cp.norm1(cp.diff(x))), [x[[0, 1]] >= x[[2, 3]] + 1]
    )
    text = str(assert_strong_duality(fused))
    assert all(f"{each}'" in text for each in ("I[1:]", "I[:-1]", "E_1", "E_2")), text


RNG = np.random.default_rng(1)
M, T = RNG.normal(size=(12, 3)), RNG.normal(size=12)
MATRICES = {
    "hinge": lambda Z: (cp.sum(cp.pos(1 - M @ Z)) + cp.sum_squares(Z), []),
    "rows": lambda Z: (cp.sum(cp.norm(Z, axis=1)) + cp.sum_squares(Z @ M.T - M.T), []),
    "softmax": lambda Z: (
        cp.sum(cp.log_sum_exp(M @ Z, axis=1))
        - cp.sum(cp.multiply(M > 0, M @ Z))
        + cp.norm(Z, "fro") ** 2,
        [],
    ),
    "sums": lambda Z: (
        cp.sum_squares(Z.T - M[:3]) + cp.trace(Z),
        [cp.sum(Z, axis=0) == 1, Z[0] >= 0.3],
    ),
}
CONIC = {
    "geometric mean": lambda x, Z: (
        cp.sum_squares(x - 1) - cp.geo_mean(x, [1, 2, 3], approx=False),
        [],
    ),
    "cone": lambda x, Z: (cp.sum_squares(x - T[:3]), [cp.SOC(x[0] + 0.1, x[1:])]),
    "cube": lambda x, Z: (cp.sum(cp.abs(M @ x - T) ** 3), []),
    "nuclear ball": lambda x, Z: (cp.sum_squares(Z - M[:3]), [cp.normNuc(Z) <= 1]),
    "semidefinite": lambda x, Z: (cp.trace(M.T @ M @ Z), [Z >> 0, Z == Z.T, cp.trace(Z) == 1]),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_variable_has_a_readable_dual(name):
    objective, constraints = MATRICES[name](cp.Variable((3, 3), name="W"))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(objective), constraints))
    assert not dual.conic and "vec(W)" in str(dual)


@pytest.mark.parametrize("name", CONIC)
@pytest.mark.parametrize("flip", [False, True])
def test_any_other_term_makes_only_its_own_part_conic_under_unused_names(name, flip):
    x = cp.Variable(3, name="z")
    objective, constraints = CONIC[name](x, cp.Variable((3, 3), name="K"))
    objective += cp.sum(cp.pos(1 - cp.Constant(M, name="M") @ x))
    goal = cp.Maximize(-objective) if flip else cp.Minimize(objective)
    dual = assert_strong_duality(cp.Problem(goal, constraints))
    assert dual.conic and "conic" in str(dual)
    assert re.search(r"0 ≤ (α\S*) ≤ 1\n.*\1 multiplies 1 - M z", str(dual), re.DOTALL)
    assert "z multiplies" not in str(dual) and "M_1" not in str(dual)


def test_only_the_symmetric_part_of_a_quadratic_form_counts():
    x, Q = cp.Variable(2), np.array([[2.0, 3.0], [-1.0, 2.0]])
    dual = dualize(cp.Problem(cp.Minimize(cp.quad_form(x, Q, assume_PSD=True) + x[0])))
    assert optimum(dual.problem) == pytest.approx(-np.linalg.inv((Q + Q.T) / 2)[0, 0] / 4)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda x: (cp.sum_squares(x) - cp.norm1(x), []), r"the term -norm1\(x\)"),
        (lambda x: (cp.sum_squares(x), [cp.norm(x) >= 1]), r"the constraint norm\(x\) >= 1"),
        (lambda x: (cp.sum_squares(x) + 3 * x[0] * x[1], []), r"x\[0\] \* x\[1\]"),
        (
            lambda x: (cp.sum_squares(x - cp.Variable(2, integer=True, name="k")), []),
            "k is integer",
        ),
        (lambda x: (cp.sum_squares(x - np.array([1j, 2])), []), "complex"),
        (lambda x: (cp.square(x[0]) + x[1], []), "unbounded"),
    ],
)
def test_a_problem_without_a_dual_is_refused_with_the_cause(build, named):
    objective, constraints = build(cp.Variable(2, name="x"))
    with pytest.raises(SolveError, match=named):
        dualize(cp.Problem(cp.Minimize(objective), constraints))


def test_recover_says_whether_the_dual_is_unsolved_or_the_primal_infeasible():
    with pytest.raises(ValueError, match="solve"):
        dualize(SVM()).recover()
    x = cp.Variable()
    dual = dualize(cp.Problem(cp.Minimize(x**2), [x >= 1, x <= 0]))
    dual.problem.solve(cp.CLARABEL)
    with pytest.raises(ValueError, match="the primal is infeasible"):
        dual.recover()


def test_a_dual_is_not_solved_with_the_old_value_of_a_parameter():
    x, target = cp.Variable(), cp.Parameter(name="target", value=2.0)
    dual = dualize(cp.Problem(cp.Minimize(x**2), [x >= target]))
    assert dual.problem.solve(cp.CLARABEL) == pytest.approx(4)
    target.value = 3.0
    for action in (dual.problem.solve, dual.recover):
        with pytest.raises(ValueError, match="target has changed"):
            action()


def test_a_column_of_slacks_against_a_vector_is_reported_but_pairwise_differences_are_not():
    w, q = cp.Variable(3), cp.Variable((12, 1), nonneg=True, name="q")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(q)), [M @ w >= 1 - q])
    with pytest.warns(TwinviewWarning, match=r"q has the shape \(12, 1\).*12 x 12"):
        assert "1'" in str(assert_strong_duality(problem)).splitlines()[2]
    f = M @ w
    with collected_warnings() as messages:
        dualize(cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(cp.pos(1 - f[:, None] + f)))))
    assert not messages


X, Y = RNG.normal(size=(120, 3)), RNG.choice([-1.0, 1.0], 120)
LOOPS = {
    "constraints": lambda w, b, q: (
        cp.sum(q),
        [c for i in range(120) for c in (Y[i] * (X[i] @ w + b) >= 1 - q[i], q[i] >= 0)],
    ),
    "terms": lambda w, b, q: (sum(cp.pos(1 - y * (w @ x + b)) for x, y in zip(X, Y)), []),
    "slices of one row": lambda w, b, q: (
        cp.sum(q),
        [q >= 0, *(Y[i] * (X[i : i + 1] @ w + b) >= 1 - q[i : i + 1] for i in range(120))],
    ),
    "a slack variable per row": lambda w, b, _: (
        sum(q := [cp.Variable(nonneg=True) for _ in X]),
        [y * (x @ w + b) >= 1 - slack for x, y, slack in zip(X, Y, q)],
    ),
    "shuffled rows": lambda w, b, q: (
        sum(cp.pos(1 - Y[i] * (cp.sum(cp.multiply(X[i], w)) + b)) for i in range(119, -1, -1)),
        [],
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_over_the_rows_prints_as_one_block(name):
    w, b = cp.Variable(3, name="w"), cp.Variable(name="b")
    loss, constraints = LOOPS[name](w, b, cp.Variable(120, name="q"))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + loss), constraints)
    dual = dualize(problem)
    assert [a.size for a in dual.multipliers.values()] == [120]
    assert len(str(dual).splitlines()) < 20 and "0 ≤ α ≤ 1" in str(dual)
    expected = pytest.approx(optimum(problem), rel=1e-6)
    assert optimum(dual.problem) == expected
    for variable in problem.variables():
        variable.value = None
    dual.recover()
    assert problem.objective.value == expected


def test_a_loop_keeps_apart_what_only_looks_alike():
    x, z = cp.Variable(8, name="x"), cp.Variable(8, name="z")
    constraints = [(x if i % 2 else z)[i] >= i for i in range(8)]
    constraints += [x[i + 1] - x[i] <= 0.5 * i for i in range(7)]
    constraints += [cp.huber(z[i], 1 + i) <= 40 for i in range(8)]
    assert_strong_duality(cp.Problem(cp.Minimize(cp.sum_squares(x + z)), constraints), 1e-5)
