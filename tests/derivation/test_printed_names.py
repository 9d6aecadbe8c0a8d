"""The symbols that a user gives, and the notes that explain the others."""

import cvxpy as cp
import numpy as np
import pytest
from derivations import assert_strong_duality, optimum, printed_of, printed_optimum
from support import example

from twinview import (
    SVM,
    SVM2K,
    TSVM,
    Classifier,
    JointFormulation,
    LapSVM,
    LpMKL,
    MvLapTSVM,
    dualize,
)


def flat(dual):
    return " ".join(dual.text().split())


def capped(loss, cap):
    class Capped(TSVM):
        nonconvex = True

        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            losses = cp.minimum(loss(1 + view.B @ v), cap)
            squares = cp.sum_squares(view.A @ v) + cp.sum_squares(v)
            return cp.Problem(cp.Minimize(squares + self.C * (plane.weights @ losses)))

    return Capped()


def huber(t):
    return cp.huber(cp.pos(t), 0.5)


@pytest.mark.parametrize(
    ("typed", "text", "latex"),
    [
        ("c_{3}", "c_3", "c_{3}"),
        ("c_{1, 2}", "c_1,2", "c_{1,2}"),
        (r"\gamma", "γ", r"{\gamma}"),
        ("γ_{12}", "γ_12", r"{\gamma}_{12}"),
        (r"\varepsilon", "ε", r"{\varepsilon}"),
        ("varepsilon", "ε", r"{\varepsilon}"),
        ("ε", "ε", r"{\epsilon}"),
        (r"\varphi_1", "φ_1", r"{\varphi}_{1}"),
        ("vartheta", "ϑ", r"{\vartheta}"),
        (r"\varrho_{\ell}", "ϱ_ell", r"{\varrho}_{{\ell}}"),
        ("ell", "ℓ", r"{\ell}"),
        (r"\relax", r"\relax", r"\text{\textbackslash{}relax}"),
        (r"\alphabet", r"\alphabet", r"\text{\textbackslash{}alphabet}"),
        (r"c_{\bf}", r"c_{\bf}", r"\text{c\_\{\textbackslash{}bf\}}"),
        ("c_{3", "c_{3", r"\text{c\_\{3}"),
    ],
)
def test_a_symbol_is_read_as_in_latex_and_anything_else_stays_text(typed, text, latex):
    dual = dualize(TSVM(), symbols={"ridge": typed})
    assert f"S = A' A + {text} I" in dual.text()
    assert rf"+ {latex}\,I" in dual.latex()
    assert "\\u" not in dual.text(ascii=True)


@pytest.mark.parametrize(
    ("model", "definition"), [(TSVM(), "Q = [K(H, Z), 1]"), (MvLapTSVM(), "T_2 = [K_2(G, Z)")]
)
def test_a_renamed_class_keeps_its_old_letter_nowhere(model, definition):
    dual = dualize(model, kernel=True, plane="both", symbols={"A": "H", "B": "G"})
    text = flat(dual).replace("A tilde", "")
    assert definition in text and "A" not in text and "B" not in text
    assert text.index("The plane of class H") < text.index("The plane of class G")
    assert "For the plane of class $G$" in dual.latex()


@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("cap", [0.5, 100], ids=["some rows capped", "no row capped"])
def test_a_division_by_a_mask_is_explained_once(cap, kernel):
    text = flat(dualize(capped(huber, cap), steps=True, kernel=kernel))
    assert "m_1⁻¹" in text and text.count("is 0 wherever") == 1
    assert "α is 0 wherever m_1 is 0, and its term in the dual's objective is left out" in text


def test_each_mask_names_its_piece():
    plain, kernel = (flat(dualize(capped(cp.pos, 2), kernel=k)) for k in (False, True))
    assert "m_1 is 1 where (1 + B v)₊ is the active" in plain
    assert "m_2 is 1 where 2 is the active" in plain
    assert "m_1 is 1 where argument 1 of its minimum" in kernel
    assert "m_2 is 1 where argument 2 of its minimum" in kernel
    assert "is 0 wherever" not in plain + kernel


def test_huber_is_defined_only_where_it_is_printed():
    assert "M (2 |t| - M) elsewhere" in flat(dualize(capped(huber, 2)))
    assert cp.huber(-3, 2).value == 2 * (2 * 3 - 2)
    assert "huber(" not in flat(dualize(capped(huber, 2), kernel=True))


def test_the_kernel_matrices_of_a_twin_keep_their_meaning_in_the_second_plane():
    text = flat(dualize(MvLapTSVM(), kernel=True, plane=2))
    assert "G_2 = [K_2(B, Z), 1]" in text and "H_2 = [K_2(A, Z), 1]" in text
    assert "S̃_2 = G_2' G_2" in text and "1 + H_2 ṽ_2" in text
    text = flat(dualize(MvLapTSVM(), kernel=True, plane=2, symbols={"H": "E", "ridge": "G"}))
    assert "E_2 = [K_2(A, Z), 1]" in text and "S̃_2 = Q_2' Q_2 + G F_2" in text


@pytest.mark.parametrize(
    ("model", "matrix"), [(SVM2K(), "K_2 = K_2(X, X)"), (LapSVM(), "G = K(X, Z)")], ids=str
)
def test_a_kernel_matrix_is_spelt_out_once(model, matrix):
    text = flat(dualize(model, kernel=True, steps=True))
    assert matrix in text and text.count(matrix.partition(" = ")[2]) == 1


def test_the_steps_of_a_kernel_form_explain_its_data_its_substitution_and_its_bias():
    dual = dualize(SVM(), kernel=True, steps=True)
    text = flat(dual)
    assert "X holds the labelled rows." in text and "y holds the labels +1 and -1." in text
    assert text.count("w = φ(X)' λ") == 1 and "the left side minus the right" in text
    assert "(hinge)" in text and "(hinge)" not in dual.latex()


def test_an_additive_model_adds_its_bias_once():
    text = flat(dualize(LpMKL(), kernel=True))
    assert "f_1(x) = K_1(x, Z) λ_1 f_2(x) = K_2(x, Z) λ_2 Notes" in text
    assert "f_1(x) + f_2(x) + b > 0" in text


def test_a_pinball_loss_has_one_slack():
    text = flat(dualize(example("pinball.py", "PinballTSVM")(), steps=True))
    assert "subject to -1 - B_1 v_1 ≤ (1/τ) q_1 1 + B_1 v_1 ≤ q_1 -1 - B_2" in text


SLACKS = {
    "hinge": lambda t, eta: [eta >= t + 1, eta >= 0],
    "tube": lambda t, eta: [cp.abs(t) <= eta + 0.1, eta >= 0],
    "absolute": lambda t, eta: [t <= eta, -t <= eta],
    "pinball": lambda t, eta: [t + 1 <= eta, -1 - t <= eta / 0.25],
    "pinball, lower side first": lambda t, eta: [-1 - t <= eta / 0.25, 2 * (t + 1) <= eta],
    "maximum": lambda t, eta: [eta >= t + 1, eta >= t[::-1], eta >= 0],
}


@pytest.mark.parametrize(
    ("loss", "cost"),
    [*((name, cp.sum) for name in SLACKS), ("tube", cp.sum_squares), ("absolute", cp.sum_squares)],
)
def test_a_users_slack_has_one_name_and_one_value(loss, cost):
    class Slack(SVM2K):
        def primal(self, data):
            (f, g), eta = data.outputs, cp.Variable(data.n_labelled, name="eta")
            size = sum(cp.sum_squares(w) for w in data.w) + cp.sum_squares(f + g - data.y)
            return cp.Problem(
                cp.Minimize(size + self.consensus * cost(eta)), SLACKS[loss](f - g, eta)
            )

    dual = dualize(Slack(), kernel=True, steps=True)
    shown = printed_of(dual)
    posed = shown.steps.primal.pose(scope := shown.names.scope())
    assert optimum(posed) == pytest.approx(optimum(dual.primal), rel=1e-6)
    (eta,) = (x for x in dual.primal.variables() if x.name() == "eta")
    assert scope.values["eta"].value.ravel() == pytest.approx(eta.value, abs=1e-3)
    assert "∂ℒ/∂η =" in flat(dual) and "η = max(" in flat(dual)
    found = scope.values.items()
    scope.values |= {k: x.value for k, x in found if isinstance(x, cp.Variable)}
    scope.values |= {a.atom.name: c.multiplier(scope) for c, a in shown.steps.multipliers.items()}
    (condition,) = (x for x in shown.steps.stationarity if x.sides[0].atom.text == "∂ℒ/∂η")
    assert condition.sides[1].value(scope) == pytest.approx(0, abs=1e-5)
    assert "multiplies 0" not in flat(dual)


def test_two_slacks_for_the_sides_of_a_pinball_loss_stay_two():
    x, over, under = (cp.Variable(3, name=name) for name in ("x", "over", "under"))
    t = x - np.arange(3)
    cost = cp.sum_squares(x) + 0.3 * cp.sum(over) + 0.7 * cp.sum(under)
    limits = [over >= t, under >= -t, over >= 0, under >= 0]
    text = flat(assert_strong_duality(cp.Problem(cp.Minimize(cost), limits)))
    assert "∂ℒ/∂over" in text and "∂ℒ/∂under" in text


@pytest.mark.parametrize(
    ("weights", "as_ids"),
    [
        (lambda s: s, False),
        (lambda s: np.sqrt(s.value), False),
        (lambda s: 1.0 + (s.value == 2), True),
        (lambda s: sum(cp.Constant(1.0 * (s.value == k)) for k in np.unique(s.value)), True),
    ],
)
def test_row_data_gets_a_note_only_if_it_is_read_as_ids(weights, as_ids):
    class Weighted(SVM):
        def primal(self, data):
            losses = cp.pos(1 - cp.multiply(data.y, data.outputs[0]))
            cost = weights(data.row_data("s").X) @ losses
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + cost))

    assert ("ones and twos" in flat(dualize(Weighted()))) == as_ids


def test_a_parameter_gets_a_note_only_if_the_primal_reads_it():
    class Unread(MvLapTSVM):
        def primal(self, plane):
            far = [cp.sum(cp.pos(1 + view.B @ v)) for view, v in zip(plane.views, plane.v)]
            return cp.Problem(cp.Minimize(sum(far) + sum(map(cp.sum_squares, plane.v))))

    assert "derived for ε = 0" in flat(dualize(MvLapTSVM(epsilon=0)))
    assert "derived for" not in flat(dualize(Unread(epsilon=0)))


@pytest.mark.parametrize(
    ("norm", "own", "bound"),
    [(cp.normNuc, "‖W‖_*", "‖Λ‖₂ ≤ τ"), (cp.sigma_max, "‖W‖₂", "‖Λ‖_* ≤ τ")],
)
def test_the_dual_of_a_matrix_norm_bounds_a_matrix_of_multipliers(norm, own, bound):
    W, tau = cp.Variable((3, 2), name="W"), cp.Parameter(name="tau", pos=True, value=2)
    misfit = cp.sum_squares(W - np.array([[4, 1], [0, 3], [1, -2]]))
    dual = assert_strong_duality(cp.Problem(cp.Minimize(tau * norm(W) + misfit)))
    assert own in flat(dual) and bound in flat(dual) and not dual.conic


def test_an_indefinite_form_keeps_its_name():
    class Indefinite(JointFormulation):
        def primal(self, data):
            size = data.views[0].size
            Q = cp.Constant(np.eye(size, k=1) + np.eye(size, k=-1), name="Q")
            forms = sum(3 * cp.sum_squares(w) + cp.quad_form(w, Q) for (w,) in data.w)
            errors = sum(cp.norm1(f - y) for (f,), y in zip(data.outputs, data.y))
            return cp.Problem(cp.Minimize(forms + errors))

    dual = dualize(Indefinite())
    assert "S_1 = 6 I + 2 Q" in flat(dual) and "M_1" not in flat(dual)
    assert printed_optimum(printed_of(dual))[0] == pytest.approx(optimum(dual.problem), rel=1e-6)


@pytest.mark.parametrize("kernel", [False, True])
def test_a_pairwise_loss_is_printed_in_matrices(kernel):
    class Ranking(SVM):
        def primal(self, data):
            f, y = data.outputs[0], data.y.value
            losses = cp.pos(1 - f[y > 0][:, None] + f[y < 0][None, :])
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) + self.C * cp.sum(losses)))

        def decision_rule(self, planes):
            return planes[0].f[0]

    X = np.random.default_rng(0).normal(size=(11, 2))
    dual = dualize(Classifier(Ranking()), X, np.arange(11) % 2, kernel=kernel)
    text = flat(dual)
    assert "E_pos picks the rows of the positive class" in text
    assert "[" not in text and "b is the multiplier" not in text
    assert printed_optimum(printed_of(dual))[0] == pytest.approx(optimum(dual.primal), rel=1e-6)


@pytest.mark.parametrize("kernel", [False, True])
def test_a_weight_called_b_is_never_confused_with_the_bias(kernel):
    class Mine(TSVM):
        b: float = 0.5

        def primal(self, plane):
            (view,), (v,) = plane.views, plane.v
            near = cp.sum_squares(view.A @ v) + self.b * cp.sum_squares(plane.w[0])
            return cp.Problem(cp.Minimize(near + plane.weights @ cp.pos(1 + view.B @ v)))

    text = flat(dualize(Mine(), steps=True, kernel=kernel))
    assert "∂ℒ/∂a" in text and "; a) =" in text
    assert "∂ℒ/∂b" not in text and "; b)" not in text


def test_a_new_example_is_extended_by_the_number_one():
    assert "[K(x, Z), 1]" in dualize(TSVM(), kernel=True).latex()
