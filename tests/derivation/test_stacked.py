"""The stacked form of a dual, and its arrays, have the optimum of the primal."""

import re
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from derivations import composed, optimum
from random_duals import constant_of, optimum_from, outcome, printed, solved
from scipy.io import loadmat, savemat
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.svm import SVC
from support import ALL_MODELS

import twinview as tv
from twinview import Classifier, MarginFormulation, SolveError, dualize
from twinview.cli import main
from twinview.derivation.printing.statements import as_lines
from twinview.estimators.estimator import estimator_for
from twinview.language.formulation import task_of

# Versicolor against virginica, which overlap.
IRIS = load_iris().data[50::4]
X = (IRIS - IRIS.mean(axis=0)) / IRIS.std(axis=0)
LABELS = np.where(load_iris().target[50::4] == 1, 1.0, -1.0)
VIEWS = [[0, 2], [1, 3]]
NO_QP = {
    *("ElasticNetMKL", "EntropyMKL", "GEPSVM", "GroupMKL", "LapKLR", "LpMKL", "RobustTSVM"),
    "SimpleMKL",
}
WITH_A_CONSTANT = {"CrammerSinger", "MvLSSVM", "SVMPlus", "TPMSVM", "TSVR", "WaveSVM"}


def on_iris(formulation, **settings):
    """An estimator, its rows and its targets, of which every sixth is hidden."""
    model = estimator_for(formulation).set_params(**settings)
    task = task_of(formulation)
    if task == "novelty detection":
        return model, IRIS, None
    y = np.where(np.arange(25) % 6 == 5, np.nan, LABELS + X[:, 0] * (task == "regression"))
    return model, [X[:, k] for k in VIEWS] if formulation.multi_view else X, y


def planes_of(formulation):
    twin = isinstance(formulation, tv.TwinFormulation | tv.TwinRegressionFormulation)
    return "both" if twin else 1


def fitted_optimum(model, rows, y):
    model.fit(rows, y)
    assert model.certificate_.ok
    return model.certificate_.primal


def optimum_as_printed(dual):
    return optimum(printed(dual._worked[0]).program.pose(dual._worked[0].names.scope()))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", sorted(ALL_MODELS.keys() - NO_QP))
def test_the_matrices_of_a_built_in_model_give_the_optimum_of_its_fit(name, kernel):
    formulation = ALL_MODELS[name]()
    model, rows, y = on_iris(formulation, kernel=kernel)
    in_kernels = kernel == "rbf" and name not in ("IFTSVM", "SVDD")
    dual = dualize(model, rows, y, stacked=True, plane=planes_of(formulation), kernel=in_kernels)
    H = dual.matrices().H
    assert np.array_equal(H, H.T)
    shown = dual._worked[0].stacked().matrices().H  # also from the formulas of the kernel form
    assert np.allclose(shown, H[: len(shown), : len(shown)], atol=1e-6)
    assert (constant_of(dual) != 0) == (name in WITH_A_CONSTANT)
    # The dual of a non-convex model is that of its first round.
    expected = optimum(dual.primal) if formulation.nonconvex else fitted_optimum(model, rows, y)
    assert optimum_from(dual) == pytest.approx(expected, rel=2e-5, abs=1e-6)


@pytest.mark.parametrize("name", sorted(NO_QP))
def test_a_dual_that_is_no_quadratic_program_is_refused(name):
    dual = dualize(*on_iris(ALL_MODELS[name]()))
    with pytest.raises(SolveError, match="There is no stacked form"):
        dual.matrices()


@pytest.mark.parametrize(
    ("model", "term"),
    [(tv.LapKLR(), "α' log(α/(C e))"), (tv.SimpleMKL(), "(s_1; s_2) ≤ γ")],
)
def test_the_refusal_names_the_term(model, term):
    with pytest.raises(SolveError, match=re.escape(f"not a quadratic program, because of {term}")):
        dualize(*on_iris(model), stacked=True)


def test_the_multipliers_of_an_svm_are_those_of_libsvm_also_after_a_matlab_file(tmp_path):
    matrices = dualize(Classifier(tv.SVM(C=2), kernel="rbf", gamma=0.3), X, LABELS).matrices()
    assert matrices.A.shape == (0, 25) and matrices.b.shape == (0,)
    savemat(tmp_path / "dual.mat", matrices._asdict(), oned_as="column")
    assert loadmat(tmp_path / "dual.mat")["p"].shape == (25, 1)
    fit, alpha = SVC(C=2, gamma=0.3, tol=1e-9).fit(X, LABELS), np.zeros(25)
    alpha[fit.support_] = np.abs(fit.dual_coef_[0])
    assert solved(matrices)[1] == pytest.approx(alpha, abs=1e-4)


@pytest.mark.parametrize(
    "formulation",
    [tv.EpsilonSVR(), tv.MvTSVM(epsilon=0.1), tv.SVM2K(epsilon=0.1), tv.NuSVR(), tv.TSVR()],
    ids=lambda each: type(each).__name__,
)
def test_the_printed_problem_has_the_optimum_of_the_primal(formulation):
    dual = dualize(*on_iris(formulation), stacked=True, steps=True)
    assert -optimum_as_printed(dual) == pytest.approx(optimum(dual.primal), rel=1e-6)
    assert optimum_from(dual) == pytest.approx(optimum(dual.primal), rel=1e-6)


@pytest.mark.parametrize(
    ("losses", "penalty", "constraint", "flip"),
    [
        (["squared insensitive", "pinball"], "singular", "tube", False),
        (["infinity norm"], "form", "entries", True),
        (["three pieces", "huber"], "none", "equality", True),
        (["unrelated pieces", "sum of the largest"], "l1", "inequality", False),
        (["squared"], "all but one", "equality", False),
    ],
)
def test_a_cvxpy_problem_has_a_stacked_form(losses, penalty, constraint, flip):
    problem = composed(0, losses, penalty, constraint, flip=flip, n=10)
    dual, expected = dualize(problem, stacked=True), optimum(problem)
    assert optimum_from(dual) == pytest.approx(expected, rel=1e-6)
    assert optimum_as_printed(dual) == pytest.approx(expected if flip else -expected, rel=1e-6)


def test_an_infinite_limit_in_the_primal_leaves_the_matrices_finite():
    w, limits = cp.Variable(4, name="w"), np.array([np.inf, 0, -0.5, np.inf])
    cost = cp.Minimize(cp.sum_squares(w) + cp.norm1(X @ w - LABELS))
    dual = dualize(cp.Problem(cost, [w <= limits]), stacked=True)
    expected = optimum(cp.Problem(cost, [w[1:3] <= limits[1:3]]))
    assert optimum_from(dual) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss", [cp.huber, lambda t: cp.square(cp.pos(cp.abs(t) - 0.1))])
def test_a_row_of_weight_zero_has_its_multiplier_held_at_zero(loss):
    w, weights = cp.Variable(4, name="w"), np.arange(25) % 3
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + weights @ loss(X @ w - LABELS)))
    dual = dualize(problem, stacked=True)
    H, *_, low, high = dual.matrices()
    assert np.isfinite(H).all() and np.array_equal((low == high)[:25], weights == 0)
    assert optimum_from(dual) == pytest.approx(optimum(problem), rel=1e-6)


def test_the_kernel_form_gives_accurate_matrices_for_columns_of_unlike_scales():
    rows, y = (each[::6] for each in load_breast_cancer(return_X_y=True))
    model = Classifier(tv.TSVM(), kernel="linear")
    dual = dualize(model, rows, y, stacked=True, kernel=True, plane="both")
    assert optimum_from(dual) == pytest.approx(fitted_optimum(model, rows, y), rel=1e-5)


def test_a_square_with_weights_of_zero_is_stacked_in_the_unknowns():
    w, weights = cp.Variable(4, name="w"), np.arange(25) % 3
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + weights @ cp.square(X @ w - LABELS)))
    expected, dual = optimum(problem), dualize(problem, stacked=True)
    assert solved(dual.matrices())[1] == pytest.approx(w.value, abs=1e-6)
    assert optimum_from(dual) == pytest.approx(expected, rel=1e-6)


def test_the_weights_of_the_classes_enter_the_matrices():
    model, rows, y = on_iris(tv.LapSVM(), kernel="rbf", class_weight={1: 3, -1: 0.5})
    found = optimum_from(dualize(model, rows, y, stacked=True))
    assert found == pytest.approx(fitted_optimum(model, rows, y), rel=1e-5)


class WithErrors(MarginFormulation):
    """The multi-view LS-SVM as its paper states it."""

    C: float = 4.0
    rho: float = 0.5
    multi_view = True

    def primal(self, data):
        errors = [cp.Variable(data.n_labelled, name=f"q_{k + 1}") for k in range(len(data.w))]
        cost = sum(cp.sum_squares(w) for w in data.w) / 2
        cost += sum(C * cp.sum_squares(q) for C, q in zip(self.C, errors)) / 2
        cost += self.rho * sum(q @ r for q, r in combinations(errors, 2))
        margins = [1 - q == cp.multiply(data.y, f) for q, f in zip(errors, data.outputs)]
        return cp.Problem(cp.Minimize(cost), margins)


SQUARES = [tv.LSTSVM(), tv.PSVM(), tv.LapRLS(), tv.CoRLS(), tv.MvLSSVM(), WithErrors()]


def solve_system(lines, scope):
    relations = [line.content[0] for line in lines]
    constraints = [c for each in relations for c in each.constraints(scope)]
    cp.Problem(cp.Minimize(0), constraints).solve(cp.HIGHS)


@pytest.mark.parametrize("formulation", SQUARES, ids=lambda each: type(each).__name__)
def test_the_printed_linear_system_recovers_the_planes(formulation):
    model, rows, y = on_iris(formulation)
    dual = dualize(model, rows, y, stacked=True)
    working, lines = dual._worked[0], dual._pages[0].sections
    optimum(dual.problem)
    dual.recover()
    expected = {x.name(): x.value for x in dual.primal.variables()}
    by_rows = working.stacked().sections(folded=True)["Linear system"]
    if isinstance(formulation, WithErrors):  # its rows hold the errors, which the recovery gives
        by_rows += as_lines(each for each in working.derivation.recovery if not each.multiplier_of)
    for system in lines["Linear system"], by_rows:
        scope = working.names.scope()
        solve_system(system, scope)
        scope.values = {name: getattr(x, "value", x) for name, x in scope.values.items()}
        formulas = dict(each.sides for each in working.derivation.recovery)
        formulas = {unknown.atom.text: formula for unknown, formula in formulas.items()}
        for name in expected.keys() - {"q_1", "q_2"}:
            # The system holds the biases, and without multipliers every unknown.
            found = scope.values[name] if name in scope.values else formulas[name].value(scope)
            assert found.ravel() == pytest.approx(np.ravel(expected[name]), abs=1e-5)


def test_the_textbook_system_is_printed_for_the_textbook_primal():
    class Textbook(MarginFormulation):
        C: float = 4.0

        def primal(self, data):
            q = cp.Variable(data.n_labelled, name="q")
            cost = cp.sum_squares(data.w[0]) / 2 + self.C * cp.sum_squares(q) / 2
            return cp.Problem(cp.Minimize(cost), [1 - q == cp.multiply(data.y, data.outputs[0])])

    text = dualize(Textbook(), X, LABELS, kernel=True, stacked=True).text()
    assert "H = diag(y) K diag(y) + (1/C) I" in text
    assert "[H, E'; E, 0] (π; b) = (-p; 0)" in text and "p = -1\n" in text and "E = y'" in text


def test_the_symbols_of_the_stacked_form_are_renamed_and_get_a_tilde():
    model, names = tv.MvTSVM(epsilon=0.1), {"H": "Lambda", "pi": "u"}
    text = dualize(model, plane="both", stacked=True, symbols=names).text()
    assert "½ u' Λ u + p' u" in text and "u = (α_1; α_2; β_1; β_2)" in text
    assert "Λ̃_1,1 = A_1 S̃_1⁻¹ A_1'" in text


def test_a_wide_matrix_is_not_a_bmatrix():
    latex = dualize(*on_iris(tv.PSVM2V()), stacked=True).latex()
    assert "bmatrix" not in latex and "H_{1,1}" in latex


def test_the_command_takes_the_flag(capsys):
    assert main(["dual", "LSTSVM", "--stacked"]) == 0
    assert "H π = -p" in capsys.readouterr().out


def test_only_a_linear_system_is_printed_for_any_number_of_views():
    text = dualize(WithErrors(), n_views="any", stacked=True).text()
    assert "y∘(X_k ξ_k + b_k)" in text.partition("Linear system")[2]
    with pytest.raises(SolveError, match="only for a model of squares"):
        dualize(tv.SVM2K(), n_views="any", stacked=True)


@pytest.mark.filterwarnings("ignore::twinview.TwinviewWarning")
@pytest.mark.parametrize("seed", [1, 2, 4, 6, 7, 10])
def test_no_random_stacked_dual_is_wrong(seed):
    assert outcome(seed) in ("certified", "rightly refused", "no kernel form")
