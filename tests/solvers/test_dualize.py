import re
import shutil
import subprocess

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BUILT_IN, example

from twinview import GEPSVM, SVM, SVM2K, TSVM, MvLapTSVM, SolveError, dualize
from twinview.language.probes import moderated, random_task
from twinview.solvers.analysis.centre import centre
from twinview.solvers.analysis.structure import analyse
from twinview.solvers.attempt import Record
from twinview.solvers.checking.apart import stacked
from twinview.solvers.routes import general as routes
from twinview.solvers.routes.fast import fast_attempts

TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_strong_duality(problem, tol=1e-6):
    optimum = problem.solve(**TIGHT)
    dual = dualize(problem)
    assert dual.problem.solve(**TIGHT) == pytest.approx(optimum, rel=tol, abs=tol)
    for variable in problem.variables():
        variable.value = None
    dual.recover()
    assert problem.objective.value == pytest.approx(optimum, rel=10 * tol, abs=10 * tol)
    assert all(np.max(each.violation()) < 10 * tol for each in problem.constraints)
    assert "Recovery" in str(dual) and "Recovery" in dual.latex()
    return dual


def slack(t, cost, *bounds):
    s = cp.Variable(t.size)
    return cost(s), [bound(s) for bound in bounds]


# Each maps an affine t to a loss and its constraints, and needs one block of multipliers.
LOSSES = {
    "hinge": lambda t: (cp.sum(cp.pos(t)), []),
    "weighted hinge": lambda t: (np.linspace(0, 2, t.size) @ cp.maximum(0, t), []),
    "negative part": lambda t: (cp.mean(cp.neg(t)), []),
    "squared hinge": lambda t: (cp.sum_squares(cp.pos(t)), []),
    "squared": lambda t: (cp.sum_squares(t), []),
    "absolute": lambda t: (cp.norm1(t), []),
    "insensitive": lambda t: (cp.sum(cp.pos(cp.abs(t) - 0.3)), []),
    "squared insensitive": lambda t: (cp.sum(cp.square(cp.pos(cp.abs(t) - 0.3))), []),
    "pinball": lambda t: (cp.sum(cp.maximum(0.3 * t, -0.7 * t)), []),
    "pinball in halves": lambda t: (cp.sum(cp.pos(t) + 0.4 * cp.neg(t)), []),
    "huber": lambda t: (cp.sum(cp.huber(t, 0.6)), []),
    "slack": lambda t: slack(t, cp.sum, lambda s: s >= t, lambda s: s >= 0),
    "squared slack": lambda t: slack(t, cp.sum_squares, lambda s: 2 * s >= t),
    "tube slack": lambda t: slack(t, cp.sum, lambda s: cp.abs(t) <= s + 0.2, lambda s: s >= 0),
    "pinball slack": lambda t: slack(t, cp.sum, lambda s: t <= s, lambda s: -t <= s / 0.4),
}
CONSTRAINTS = {
    "none": lambda x, M: [],
    "equality": lambda x, M: [M[:1] @ x == M[0, 0] / 10],
    "inequality": lambda x, M: [M @ x <= 0.2],
    "tube": lambda x, M: [cp.abs(M @ x) <= 0.5],
    "entries": lambda x, M: [x[0] >= 0.1, cp.sum(x[1:]) <= 1],
}
PENALTIES = {
    "none": lambda x, M: 0,
    "ridge": lambda x, M: cp.sum_squares(x) / 2,
    "singular": lambda x, M: cp.sum_squares(M[:2] @ x),
    "form": lambda x, M: cp.quad_form(x - 0.5, M.T @ M + np.eye(4)),
    "l1": lambda x, M: 0.3 * cp.norm1(x),
    "all but one": lambda x, M: cp.sum_squares(x[:-1]),
}


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    x, b = cp.Variable(4, nonneg=draw(st.booleans()), name="x"), cp.Variable(name="b")
    other = cp.Variable(2, name="u")
    objective = PENALTIES[draw(st.sampled_from(list(PENALTIES)))](x, rng.normal(size=(4, 4)))
    objective += cp.sum_squares(other) + rng.normal(size=2) @ other
    constraints = CONSTRAINTS[draw(st.sampled_from(list(CONSTRAINTS)))](
        x, rng.uniform(0, 1, (3, 4))
    )
    for name in draw(st.lists(st.sampled_from(list(LOSSES)), min_size=1, max_size=3)):
        output = (
            rng.normal(size=(25, 4)) @ x
            + b
            + draw(st.booleans()) * (rng.normal(size=(25, 2)) @ other)
        )
        loss, more = LOSSES[name](1 - cp.multiply(rng.choice([-1, 1], 25), output))
        objective, constraints = objective + rng.uniform(0.2, 2) * loss, constraints + more
    goal = cp.Maximize(-objective) if draw(st.booleans()) else cp.Minimize(objective)
    return cp.Problem(goal, constraints)


@settings(max_examples=120)
@given(problems())
def test_composed_problems_have_no_gap_and_an_optimal_recovered_point(problem):
    assert not assert_strong_duality(problem).conic


@settings(max_examples=60)
@given(problems())
def test_the_fast_path_certifies_composed_problems(problem):
    if isinstance(problem.objective, cp.Maximize):
        problem = cp.Problem(-problem.objective, problem.constraints)
    record = Record(problem, 1e-6)
    for attempt in fast_attempts(analyse(problem), 1e-6, {}):
        record.add_point("fast")
        record.add_bound(attempt)
        if record.certificate().ok:
            break
    assert record.certificate().ok
    assert record.value == pytest.approx(problem.solve(**TIGHT), rel=2e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_gets_one_block_of_multipliers(name):
    rng, x = np.random.default_rng(0), cp.Variable(3)
    loss, constraints = LOSSES[name](rng.normal(size=(9, 3)) @ x + rng.normal(size=9))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(cp.sum_squares(x) + loss), constraints))
    assert [variable.size for variable in dual.problem.variables()] == [9]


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


RNG = np.random.default_rng(1)
M, T = RNG.normal(size=(12, 3)), RNG.normal(size=12)
CONIC = {
    "norm": lambda x, Z: (cp.norm(x) + cp.norm1(M @ x - T), []),
    "logistic": lambda x, Z: (cp.sum_squares(x) + cp.sum(cp.logistic(M @ x - T)) + 2, []),
    "infinity norm": lambda x, Z: (cp.norm_inf(M @ x - T), [x >= -0.1]),
    "power cone": lambda x, Z: (cp.pnorm(M @ x - T, 1.7, approx=False), []),
    "geometric mean": lambda x, Z: (
        cp.sum_squares(x - 1) - cp.geo_mean(x, [1, 2, 3], approx=False),
        [],
    ),
    "nuclear norm": lambda x, Z: (cp.normNuc(Z) + cp.sum_squares(Z - M[:3]), []),
    "matrix": lambda x, Z: (cp.sum(cp.pos(1 - M @ Z)) + cp.sum_squares(Z), []),
    "semidefinite": lambda x, Z: (cp.trace(M.T @ M @ Z), [Z >> 0, Z == Z.T, cp.trace(Z) == 1]),
}


@pytest.mark.parametrize("name", CONIC)
@pytest.mark.parametrize("flip", [False, True])
def test_other_convex_problems_get_a_marked_conic_dual(name, flip):
    objective, constraints = CONIC[name](cp.Variable(3), cp.Variable((3, 3)))
    goal = cp.Maximize(-objective) if flip else cp.Minimize(objective)
    dual = assert_strong_duality(cp.Problem(goal, constraints))
    assert dual.conic and "conic" in str(dual)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda x: (cp.sum_squares(x) - cp.norm1(x), []), "the term -‖x‖₁"),
        (lambda x: (cp.sum_squares(x), [cp.norm(x) >= 1]), "the constraint ‖x‖ ≥ 1"),
        (lambda x: (cp.sum_squares(x) + x[0] * x[1], []), r"x\[0\] x\[1\]"),
        (
            lambda x: (cp.sum_squares(x - cp.Variable(2, integer=True, name="k")), []),
            "k is integer",
        ),
    ],
)
def test_a_problem_without_a_dual_is_refused_by_its_term(build, named):
    objective, constraints = build(cp.Variable(2, name="x"))
    with pytest.raises(SolveError, match=named):
        dualize(cp.Problem(cp.Minimize(objective), constraints))


def test_an_unbounded_primal_and_an_unsolved_dual_are_explained():
    x = cp.Variable(2)
    with pytest.raises(SolveError, match="unbounded"):
        dualize(cp.Problem(cp.Minimize(cp.square(x[0]) + x[1])))
    with pytest.raises(ValueError, match="solve"):
        dualize(SVM()).recover()


@pytest.mark.parametrize("cls", [cls for cls in BUILT_IN.values() if cls is not GEPSVM])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_derived_dual_agrees_with_the_hand_written_one(cls, kernel):
    n_views = 3 if cls.multi_view else 1
    formulation = cls(**moderated(cls(epsilon=0.1) if hasattr(cls, "epsilon") else cls()))
    data, bound = (
        formulation.subproblems(random_task(5, n_views, kernel))[0],
        formulation.bind(0, n_views),
    )
    primal, results = analyse(bound.primal(data)), []
    written = routes.written_dual(bound.dual(data), primal, "clarabel")
    for route in (written, routes.derived_dual(primal, "clarabel")):
        value = next(route).bound
        centre(primal, data.variables)
        results.append((value, stacked(data)))
    assert results[1][0] == pytest.approx(results[0][0], rel=1e-6)
    assert results[1][1] == pytest.approx(results[0][1], abs=1e-4)


def test_mvlaptsvm_prints_as_33_30_and_31():
    dual = dualize(MvLapTSVM())
    assert {name: x.size for name, x in dual.multipliers.items()} == {
        "alpha_1": 94,
        "alpha_2": 94,
        "delta": 37,
    }
    for formula in [
        "1' α_1 + 1' α_2 - ½ ξ_1' S_1⁻¹ ξ_1 - ½ ξ_2' S_2⁻¹ ξ_2",
        "0 ≤ α_2 ≤ C_2 e",
        "-consensus ≤ δ ≤ consensus",
        "ξ_1 = A_1' δ - B_1' α_1",
        "S_1 = A_1' A_1 + ridge I + manifold J_1' L_1 J_1",
        "v_2 = S_2⁻¹ ξ_2",
    ]:
        assert formula in str(dual)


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
    assert all(f"I[{key}]'" in text for key in ("1:", ":-1", "i_1", "i_2")), text


@pytest.mark.parametrize(
    ("scale", "bound", "caution"),
    [
        (lambda data: 1 / (2 * data.n_labelled), "1/(2 l) C", False),
        (lambda data: data.n_rows**-2, "(1/n²) C", False),
        (lambda data: data.n_labelled**-0.5, "(1/√l) C", False),
        (lambda data: 1 / 24, "0.04167 C", False),
        (lambda data: 1 / np.abs(data.views[0].X.value).sum(), "0.0", True),
    ],
)
def test_counts_print_by_name_and_other_numbers_from_the_data_with_a_caution(scale, bound, caution):
    class Scaled(SVM):
        def primal(self, data):
            loss = cp.sum(cp.pos(1 - cp.multiply(data.y, data.outputs[0])))
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + self.C * scale(data) * loss))

    text = str(dualize(Scaled()))
    assert (f"0 ≤ α ≤ {bound}" in text or caution) and ("Caution" in text) == caution, text


def test_a_free_bias_and_a_singular_matrix_print_their_constraints():
    assert "b is the multiplier of y' α = 0" in str(dualize(SVM()))
    assert "ξ ∈ range(S)" in str(dualize(TSVM(ridge=0)))
    assert "- ε ‖δ‖₁" in str(dualize(SVM2K(epsilon=0.1)))


MODELS = [cls() for cls in BUILT_IN.values()] + [
    example("pinball.py", "PinballTSVM")(),
    example("nu_twin.py", "NuTSVM")(),
    example("universum.py", "UniversumTSVM")(),
    example("squared_consensus.py", "SquaredConsensusTSVM")(),
]


@pytest.mark.parametrize("formulation", MODELS, ids=repr)
def test_no_number_from_the_data_or_the_weights_is_printed(formulation):
    text = str(dualize(formulation)).replace("_1.333", "")
    assert not re.search(r"\d\.\d|\d\d", text), text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_of_every_model_and_of_hostile_names_compiles(tmp_path):
    x = cp.Variable(2, name=r"a_b_c % \input{x} & $#^~{")
    hostile = cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum(cp.pos(1e-7 - x))))
    conic = [
        cp.Problem(cp.Minimize(o), c)
        for o, c in (f(cp.Variable(3), cp.Variable((3, 3))) for f in CONIC.values())
    ]
    body = "\n".join(dualize(each).latex() for each in [*MODELS, hostile, *conic])
    source = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "duals.tex").write_text(source, encoding="utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "duals.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-1500:]
    assert r"\input" not in body
