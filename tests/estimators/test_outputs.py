"""Under a default rule, the loss must see the function that predicts, however it is spelt."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

from twinview import (
    NHSVM,
    SVDD,
    SVM,
    TPMSVM,
    Classifier,
    JointFormulation,
    MarginFormulation,
    NoveltyDetector,
    Search,
    SVMPlus,
    TwinFormulation,
)
from twinview.estimators.fitting import outputs

N = 30
RNG = np.random.default_rng(0)
LABELS = np.resize([1, -1], N)
VIEWS = [RNG.normal(size=(N, d)) + 0.6 * LABELS[:, None] + 1 for d in (3, 4)]
GROUPS, SECRET = np.arange(N) // 10, RNG.normal(size=(N, 2))
mul, pos, squares = cp.multiply, cp.pos, cp.sum_squares


def hinge(m, f):
    return cp.sum(pos(1 - mul(m.y, f)))


def ramp(m, f):
    return cp.sum(cp.minimum(pos(1 - mul(m.y, f)), 2))


def twin(near, far):
    return squares(near) + cp.sum(pos(1 + far))


def given(m, *constraints):
    m.constraints += constraints
    return 0


def quadratic(X, W):
    return cp.sum(mul(X @ W, X), axis=1)


def softmax(m, f, g):
    return cp.sum(cp.log_sum_exp(cp.vstack([f, g]), axis=0)) - m.plus @ f - m.minus @ g


def by_pairs(m, f):
    return cp.sum(pos(1 - f[m.plus] + f[m.minus]))


def gram(rows, sign):
    augmented = np.c_[rows, np.full(len(rows), sign)]
    return augmented.T @ augmented


def mean_of(rows):
    return rows.mean(axis=0)


# In these, X is the lazy matrix and V its values; c, xi, u, g and W are variables of the user's.
MARGIN_RIGHT = {
    "uneven margins": lambda m: hinge(m, m.f + 0.5),
    "logistic with labels 0 and 1": lambda m: cp.sum(cp.logistic(m.f)) - m.plus @ m.f,
    "values": lambda m: hinge(m, m.V @ m.w + m.b),
    "transposed": lambda m: hinge(m, m.w @ m.X.T + m.b),
    "signed rows": lambda m: cp.sum(pos(1 - (m.y[:, None] * m.V) @ m.w - m.y * m.b)),
    "column by column": lambda m: hinge(m, sum(m.V[:, j] * m.w[j] for j in range(m.d)) + m.b),
    "row by row": lambda m: sum(pos(1 - y * (x @ m.w + m.b)) for x, y in zip(m.V[:6], m.y)),
    "augmented": lambda m: hinge(m, np.c_[m.V, np.ones(N)] @ cp.hstack([m.w, m.b])),
    "single precision": lambda m: hinge(m, m.V.astype(np.float32) @ m.w + m.b),
    "row weights": lambda m: hinge(m, mul(np.linspace(1, 2, N), m.V @ m.w + m.b)),
    "no bias": lambda m: hinge(m, m.V @ m.w),
    "bias only penalised": lambda m: hinge(m, m.X @ m.w) + cp.square(m.b),
    "bias fixed at zero": lambda m: hinge(m, m.X @ m.w) + given(m, m.b == 0),
    "least squares": lambda m: squares(m.xi) + given(m, mul(m.y, m.f) == 1 - m.xi),
    "named products": lambda m: hinge(m, m.xi + m.b) + given(m, m.xi == m.X @ m.w),
    "learnt margin": lambda m: cp.sum(pos(m.c - mul(m.y, m.V @ m.w))) - 9 * m.c,
    "one slack": lambda m: cp.square(m.c) + given(m, mul(m.y, m.f) >= 1 - m.c),
    "slack by group": lambda m: cp.sum(m.g) + given(m, mul(m.y, m.f) >= 1 - m.g[GROUPS], m.g >= 0),
    "privileged slack": lambda m: (
        cp.sum(s := SECRET @ m.g[:2] + m.c) + given(m, mul(m.y, m.f) >= 1 - s, s >= 0)
    ),
    "learnt tube": lambda m: cp.sum(pos(cp.abs(SECRET[:, 0] - m.f) - m.c)) + 9 * m.c,
    "robust": lambda m: cp.sum(pos(1 - mul(m.y, m.X @ m.w) + cp.norm(m.w) / 9 - m.y * m.b)),
    "robust in a box": lambda m: cp.sum(pos(1 - mul(m.y, m.f) + cp.sum(m.w) / 9)),
    "robust ramp": lambda m: cp.sum(
        cp.minimum(pos(1 - mul(m.y, m.X @ m.w) + cp.norm(m.w) / 9 - m.y * m.b), 2)
    ),
    "pairs beside a loss": lambda m: (
        hinge(m, m.f) + cp.sum(pos(1 - (m.V[m.plus] - m.V[m.minus]) @ m.w))
    ),
    "margin distribution": lambda m: (
        hinge(m, m.f) + squares((t := mul(m.y, m.X @ m.w)) - cp.mean(t)) - cp.mean(t)
    ),
    "scatter": lambda m: hinge(m, m.f) + squares((m.V - mean_of(m.V)) @ m.w),
    "relative margin": lambda m: hinge(m, m.f) + given(m, cp.abs(m.f) <= m.c) + m.c,
    "small outputs": lambda m: hinge(m, m.f) + squares(m.X @ m.w),
    "fairness": lambda m: hinge(m, m.f) + given(m, cp.abs((GROUPS - 1.0) @ m.f) <= 1),
    "class means": lambda m: given(
        m, mean_of(m.V[m.plus]) @ m.w + m.b >= 1, mean_of(m.V[m.minus]) @ m.w + m.b <= -1
    ),
    "normal equations": lambda m: cp.quad_form(m.w, m.V.T @ m.V) - 2 * (m.y @ m.V) @ m.w,
    "weights from the rows": lambda m: squares(mul(np.linalg.norm(m.V, axis=1), m.y - m.f)),
    "weights from the kernel": lambda m: m.view.kernel(m.X, m.X).mean(0) @ pos(1 - mul(m.y, m.f)),
    "penalty from the columns": lambda m: hinge(m, m.f) + cp.norm1(mul(m.V.std(0), m.w)),
    "penalty of a fixed width": lambda m: hinge(m, m.f) + cp.norm1(mul([1, 2, 3], m.w)),
    "a wrong term of weight zero": lambda m: hinge(m, m.f) + 0 * hinge(m, m.X @ m.w - m.b),
    "named threshold": lambda m: hinge(m, m.X @ m.w - m.c) + given(m, m.b == -m.c),
    "variance": lambda m: hinge(m, m.f) + squares(m.f - m.c),
    "radius": lambda m: hinge(m, m.f) + m.g[0] + given(m, cp.abs(m.X @ m.w - m.c) <= m.g[0]),
    "fused": lambda m: hinge(m, m.f) + cp.norm1(cp.diff(m.w)) + given(m, m.w[0] >= 0.1),
    "distance-weighted": lambda m: cp.sum(cp.inv_pos(mul(m.y, m.f) + m.xi) + pos(m.xi)),
    "conic": lambda m: cp.sum(cp.power(pos(1 - mul(m.y, m.f)), 1.5)),
    "logistic": lambda m: cp.sum(cp.logistic(-mul(m.y, m.V @ m.w))) + cp.tv(m.w),
}
MARGIN_WRONG = {
    # In the first four, nothing determines b.
    "pairs": lambda m: by_pairs(m, m.X @ m.w),
    "pairs by value": lambda m: cp.sum(pos(1 - (m.V[m.plus] - m.V[m.minus]) @ m.w)),
    "free offsets by class": lambda m: hinge(m, m.f + m.g[1 * m.plus]),
    "margin by class": lambda m: (
        cp.sum(pos(m.g[0] - m.f[m.plus]) + pos(m.g[1] + m.f[m.minus])) - cp.sum(m.g[:2])
    ),
    "negated ramp": lambda m: ramp(m, -m.f),
    "minus b at a fixed width": lambda m: hinge(m, m.X @ m.w - m.b) + [1, 2, 3] @ cp.abs(m.w),
    "negated": lambda m: hinge(m, -m.f),
    "negated targets": lambda m: squares(m.y + m.f),
    "negated constraints": lambda m: given(m, mul(m.y, m.f) <= -1),
    "negated logistic": lambda m: cp.sum(cp.logistic(m.f)) - m.minus @ m.f,
    "negated with a learnt margin": lambda m: cp.sum(pos(m.c + mul(m.y, m.f))) - m.c,
    "negated pairs": lambda m: by_pairs(m, -m.f),
    "values minus b": lambda m: hinge(m, m.V @ m.w - m.b),
    "transposed minus b": lambda m: hinge(m, m.w @ m.X.T - m.b),
    "ramp minus b": lambda m: ramp(m, m.X @ m.w - m.b),
    "conic minus b": lambda m: cp.sum(cp.power(pos(1 - mul(m.y, m.V @ m.w - m.b)), 1.5)),
    "b without its label": lambda m: cp.sum(pos(1 - mul(m.y, m.X @ m.w) - m.b)),
    "b as the margin": lambda m: cp.sum(pos(m.b - mul(m.y, m.X @ m.w))) - m.b,
    "b only in a cost": lambda m: hinge(m, m.X @ m.w) + cp.square(m.b - 1),
    "b for one class": lambda m: cp.sum(pos(1 - m.f[m.plus]) + pos(1 + m.X[m.minus] @ m.w)),
    "named products": lambda m: hinge(m, m.xi - m.b) + given(m, m.xi == m.X @ m.w),
    "own intercept": lambda m: hinge(m, m.X @ m.w + m.g[0]),
    "second intercept": lambda m: ramp(m, m.V @ m.w + m.b + m.c),
    "intercept and margin": lambda m: cp.sum(pos(m.c - mul(m.y, m.X @ m.w + m.g[1]))) - m.c,
    "tube with an intercept": lambda m: cp.sum(pos(cp.abs(m.y - m.X @ m.w - m.c) - 0.1)),
    "group offsets": lambda m: hinge(m, m.f + m.g[GROUPS]) + given(m, m.g >= -1),
    "quadratic surface": lambda m: hinge(m, quadratic(m.X, m.W) + m.f) + squares(m.W),
    "covariates": lambda m: hinge(m, m.f + SECRET @ m.g[:2]),
    "second vector": lambda m: hinge(m, m.X @ (m.w + m.u) + m.b) + cp.norm1(m.u),
    "second function": lambda m: hinge(m, m.f + m.X @ m.view.variable("u")),
    "centred": lambda m: hinge(m, (m.V - mean_of(m.V)) @ m.w + m.b),
    "centred lazily": lambda m: hinge(m, m.f - cp.mean(m.X @ m.w)),
    "centred without b": lambda m: hinge(m, m.X @ m.w - cp.mean(m.X @ m.w)),
    "shifted": lambda m: hinge(m, m.f - cp.sum(m.w)),
    "columns rescaled": lambda m: hinge(m, m.X @ mul(np.arange(m.d) + 2, m.w) + m.b),
    "rescaled without b": lambda m: hinge(m, (m.V * (np.arange(m.d) + 2)) @ m.w),
    "rows rescaled": lambda m: hinge(m, mul(np.linspace(1, 2, N), m.X @ m.w) + m.b),
    "logistic, rescaled": lambda m: cp.sum(cp.logistic(-mul(m.y, (m.V / m.V.std(0)) @ m.w))),
    "intercept beside a bound": lambda m: (
        cp.sum(cp.logistic(m.f + m.c)) - m.plus @ (m.f + m.c) + given(m, m.f <= 5)
    ),
    "doubled": lambda m: squares(m.y - 2 * m.V @ m.w - m.b),
    "other features": lambda m: hinge(m, np.tanh(m.V) @ m.w + m.b),
    "class means": lambda m: given(
        m, mean_of(m.V[m.plus]) @ m.w + m.c >= 1, mean_of(m.V[m.minus]) @ m.w + m.c <= -1
    ),
}
MARGIN_UNCLEAR = {
    "a level at 0": lambda m: hinge(m, m.f + 1),
    "both levels above 0": lambda m: hinge(m, m.f - 2),
    "targets 0 and 1": lambda m: squares(1.0 * m.plus - m.f),
    "scaled virtual rows": lambda m: hinge(m, m.f) + hinge(m, 1.1 * m.X @ m.w + m.b),
    "shifted virtual rows": lambda m: hinge(m, m.f) + hinge(m, (m.X + 0.1) @ m.w + m.b),
    "offsets within classes": lambda m: hinge(m, m.f + m.xi[2 * GROUPS + m.plus]) + squares(m.xi),
    "some columns": lambda m: hinge(m, m.X[:, :2] @ m.w[:2] + m.b),
    "virtual rows": lambda m: hinge(m, m.f) + hinge(m, (m.V + 0.1) @ m.w + m.b),
    "a priced offset within one class": lambda m: hinge(m, m.f + m.c * m.plus) + 9 * m.c,
    "a logistic loss at another level": lambda m: cp.sum(cp.logistic(-mul(m.y, m.f + 1))),
}
# A and B are without their column of ones, and f and h are the outputs on them.
TWIN_RIGHT = {
    "other class above": lambda m: twin(m.f, -m.h),
    "values": lambda m: twin(m.view.A.value @ m.v, m.B @ m.w + m.b),
    "no bias": lambda m: twin(m.A @ m.w, m.B @ m.w) + squares(m.v),
    "learnt margin": lambda m: twin(m.f, m.h + m.c) - m.c,
    "learnt tube": lambda m: m.c + given(m, cp.abs(m.f) <= m.c, m.h <= -1 - m.c),
    "Gram matrix": lambda m: cp.quad_form(m.v, (m.view.A.T @ m.view.A).value) + twin(0, m.h),
    "two Gram matrices": lambda m: (
        cp.quad_form(m.v, gram(m.A, 1) + gram(m.B, 1) / 3 + np.diag([1, 2, 3, 4])) + twin(0, m.h)
    ),
    "a root with a ridge": lambda m: twin(
        np.linalg.cholesky(gram(m.A, 1) + np.eye(m.d + 1)).T @ m.v, m.h
    ),
    "its root": lambda m: twin(np.linalg.qr(m.view.A.value, mode="r") @ m.v, m.h),
    "bounds on w": lambda m: twin(m.f, m.h) + given(m, m.w <= 0),
    "bounds the other way": lambda m: twin(m.f, m.h) + given(m, m.w >= 0),
    "structural": lambda m: twin(m.f, m.h) + squares((m.A - mean_of(m.A)) @ m.w),
    "parametric margin": lambda m: cp.sum(pos(-m.f)) + mean_of(m.B) @ m.w + m.b,
}
TWIN_WRONG = {
    "free level": lambda m: twin(m.f + m.c, m.h),
    "one class shifted": lambda m: twin(m.f, (m.B + 1) @ m.w + m.b),
    "2 b in a Gram matrix": lambda m: cp.quad_form(m.v, gram(m.A, 2)) + twin(0, m.h),
    "classes swapped": lambda m: twin(m.h, m.f),
    "Gram matrix": lambda m: cp.quad_form(m.v, gram(m.A, -1) + np.eye(m.d + 1)) + twin(0, m.h),
    "its root": lambda m: twin(np.linalg.cholesky(gram(m.A, -1)).T @ m.v, m.h),
    "minus b": lambda m: twin(m.A @ m.w - m.b, m.B @ m.w - m.b),
    "b on the other side": lambda m: twin(m.A @ m.w, m.h),
    "b on one side": lambda m: twin(m.f, m.B @ m.w),
    "own intercept": lambda m: twin(m.A @ m.w + m.c, m.B @ m.w + m.c),
    "projection": lambda m: twin((m.A - mean_of(m.A)) @ m.w, (m.B - mean_of(m.A)) @ m.w),
    "quadratic": lambda m: twin(m.f + quadratic(m.A, m.W), m.h + quadratic(m.B, m.W)),
    "ratio": lambda m: squares(m.A @ m.w - m.b) / squares(m.B @ m.w - m.b),
}
TWIN_UNCLEAR = {
    "neither class near": lambda m: twin(m.f - 1, m.h),
}
# p and q are the products X w of two views, and a and b their biases.
VIEWS_RIGHT = {
    "mean": lambda m: hinge(m, (m.p + m.a + m.q + m.b) / 2),
    "sum with one bias": lambda m: hinge(m, m.p + m.q + m.a),
    "taught": lambda m: hinge(m, m.p + m.a) + squares(m.p + m.a - m.q - m.b),
    "agreement up to a shift": lambda m: (
        hinge(m, m.p + m.a) + hinge(m, m.q + m.b) + squares(m.p - m.q - m.c)
    ),
}
VIEWS_WRONG = {
    "one negated": lambda m: hinge(m, m.p + m.a) + hinge(m, -m.q - m.b),
    "weighted": lambda m: hinge(m, 0.8 * (m.p + m.a) + 0.2 * (m.q + m.b)),
    "difference": lambda m: hinge(m, m.p + m.a - m.q - m.b),
    "mean with one bias": lambda m: hinge(m, (m.p + m.q) / 2 + m.a),
    "shared bias": lambda m: hinge(m, m.p + m.a) + hinge(m, m.q + m.a),
    "swapped biases": lambda m: hinge(m, m.p + m.b) + hinge(m, m.q + m.a),
    "privileged": lambda m: cp.sum(s := m.q + m.b) + given(m, mul(m.y, m.p + m.a) >= 1 - s, s >= 0),
}
VIEWS_UNCLEAR = {
    "gated": lambda m: hinge(m, mul(GROUPS == 0, m.p + m.a) + mul(GROUPS > 0, m.q + m.b)),
    "blended": lambda m: hinge(m, mul(GROUPS + 1, m.p + m.a) + mul(3 - GROUPS, m.q + m.b)),
}
ADDITIVE_RIGHT = {"sum": lambda m: hinge(m, m.p + m.q + m.a) + squares(m.p - m.q)}
ADDITIVE_WRONG = {
    "each alone": lambda m: hinge(m, m.p + m.a) + hinge(m, m.q + m.a),
    "b twice": lambda m: hinge(m, m.p + m.q + 2 * m.a),
}
# Here they belong to the two planes of one view.
JOINT_UNCLEAR = {
    "one scaled": lambda m: hinge(m, 2 * (m.p + m.a)) + hinge(m, -m.q - m.b),
    "one scaled in a softmax": lambda m: softmax(m, 2 * (m.p + m.a), m.q + m.b),
    "one scaled beside a loss": lambda m: (
        hinge(m, 2 * (m.p + m.a) - m.q - m.b) + hinge(m, m.p + m.a)
    ),
}
JOINT_RIGHT = {
    "mixed residuals": lambda m: squares(
        cp.vstack([m.p + m.a - 1.0 * m.plus, m.q + m.b - 1.0 * m.minus]).T
        @ np.array([[1, -0.6], [-0.2, 2]])
    ),
    "targets 0 and 1": lambda m: (
        squares(m.p + m.a - 1.0 * m.plus) + squares(m.q + m.b - 1.0 * m.minus)
    ),
    "one against the rest": lambda m: 2 * hinge(m, m.p + m.a) + hinge(m, -m.q - m.b),
    "softmax": lambda m: softmax(m, m.p + m.a, m.q + m.b),
    "difference": lambda m: cp.sum(pos(m.c - mul(m.y, m.p + m.a - m.q - m.b))) - m.c,
    "sum to zero": lambda m: hinge(m, m.p + m.a) + given(m, m.p + m.a + m.q + m.b == 0),
}
JOINT_WRONG = {
    "planes swapped": lambda m: softmax(m, m.q + m.b, m.p + m.a),
    "sum": lambda m: hinge(m, m.p + m.a + m.q + m.b),
    "own intercepts": lambda m: hinge(m, m.p + m.g[0] - m.q - m.g[1]),
}


def names(family, data):
    view, y = data.views[0], np.zeros(N)
    if family != "twin":
        y = 2 * data.y[0].value - 1 if family == "joint" else data.y.value
    d = view.size - (family == "twin")
    m = SimpleNamespace(view=view, d=d, y=y, plus=y > 0, minus=y < 0, constraints=[])
    m.c, m.g, m.xi, m.u, m.W = (cp.Variable(shape) for shape in ((), 3, N, d, (d, d)))
    if family == "twin":
        m.v, m.w, m.b = data.v[0], data.w[0], data.b[0]
        m.A, m.B, m.f, m.h = view.A.value[:, :-1], view.B.value[:, :-1], view.A @ m.v, view.B @ m.v
    elif family == "margin":
        m.X, m.V, m.w, m.b, m.f = view.X, view.X.value, data.w[0], data.b[0], data.outputs[0]
    elif family == "joint":
        (m.p, m.q), ((m.a,), (m.b,)) = (view.X @ w for (w,) in data.w), data.b
    else:
        m.p, m.q = (view.X @ w for view, w in zip(data.views, data.w))
        m.a, m.b = data.b[0], data.b[-1]
    return m


def said(model, X, y=LABELS, row_data=None):
    """What the check says before anything is solved."""
    try:
        notes = model._plan(X, y, row_data).first_primals[0].notes
    except ValueError as error:
        assert "decision_rule" in str(error)
        return "wrong"
    assert not any("cannot be built" in note for note in notes)
    return "unclear" if notes else "right"


def verdict(family, loss, views=VIEWS, **settings):
    def primal(self, data):
        m = names(family, data)
        ridge = sum(squares(w[0] if family == "joint" else w) for w in data.w)
        return cp.Problem(cp.Minimize(ridge + loss(m)), m.constraints)

    several = family in ("views", "additive")
    base = {"twin": TwinFormulation, "joint": JointFormulation}.get(family, MarginFormulation)
    body = {"primal": primal, "multi_view": several, "nonconvex": True}
    body |= {"additive": True} if family == "additive" else {}
    body |= {"pairwise": True} if family == "joint" else {}
    model = Classifier(type("Mine", (base,), body)(), **settings)
    return said(model, views if several else views[0])


CASES = [
    pytest.param(family, loss, expected, id=f"{family}, {expected}: {name}")
    for family, tables in {
        "margin": (MARGIN_RIGHT, MARGIN_WRONG, MARGIN_UNCLEAR),
        "twin": (TWIN_RIGHT, TWIN_WRONG, TWIN_UNCLEAR),
        "views": (VIEWS_RIGHT, VIEWS_WRONG, VIEWS_UNCLEAR),
        "additive": (ADDITIVE_RIGHT, ADDITIVE_WRONG),
        "joint": (JOINT_RIGHT, JOINT_WRONG, JOINT_UNCLEAR),
    }.items()
    for expected, table in zip(("right", "wrong", "unclear"), tables)
    for name, loss in table.items()
]


@pytest.mark.parametrize(("family", "loss", "expected"), CASES)
def test_the_verdict_follows_the_function_and_not_its_spelling(family, loss, expected):
    assert verdict(family, loss, kernel="linear") == expected


@pytest.mark.parametrize(("width", "kernel"), [(1, "linear"), (2, "linear"), (3, "rbf")])
def test_a_primal_that_needs_the_real_sizes_is_probed_at_those(width, kernel):
    def at_real_sizes(loss):
        size = width if kernel == "linear" else N
        return lambda m: loss(m) + np.ones((2, size))[0] @ cp.abs(m.w) + 0 * (GROUPS @ m.f)

    views = [VIEWS[0][:, :width]]
    for name in ("values", "signed rows", "learnt margin", "scatter"):
        assert verdict("margin", at_real_sizes(MARGIN_RIGHT[name]), views, kernel=kernel) == "right"
    for name in ("values minus b", "second intercept", "centred", "negated"):
        assert verdict("margin", at_real_sizes(MARGIN_WRONG[name]), views, kernel=kernel) == "wrong"


@pytest.mark.parametrize("consensus", [squares, cp.norm1, lambda t: cp.sum(pos(cp.abs(t) - 0.1))])
def test_a_twin_with_linear_costs_in_two_views_is_fitted(consensus):
    class MvTPMSVM(TwinFormulation):
        multi_view = True

        def primal(self, plane):
            objective = consensus(plane.own_outputs[0] - plane.own_outputs[1]) / 99
            for view, v, w in zip(plane.views, plane.v, plane.w):
                objective += squares(w) + cp.mean(view.B @ v) / 2 + cp.mean(pos(-view.A @ v))
            return cp.Problem(cp.Minimize(objective))

    assert said(Classifier(MvTPMSVM(), kernel="linear"), VIEWS) == "right"


def test_a_fault_is_found_among_many_views():
    def each_view(sign):
        def primal(self, data):
            outputs = [view.X @ w + sign * b for view, w, b in zip(data.views, data.w, data.b)]
            return cp.Problem(cp.Minimize(sum(squares(data.y - f) for f in outputs)))

        return Classifier(edited(MarginFormulation, primal, multi_view=True), kernel="linear")

    assert [said(each_view(sign), 3 * VIEWS) for sign in (1, -1)] == ["right", "wrong"]


def edited(parent, primal, **body):
    return type("Mine", (parent,), {"primal": primal, **body})()


def parametric(sign):
    def primal(self, plane):
        (view,), (w,), (b,) = plane.views, plane.w, plane.b
        own, other = (rows[:, :-1] @ w + sign * b for rows in (view.A, view.B))
        return cp.Problem(cp.Minimize(squares(w) + cp.mean(other) / 2 + squares(pos(-own))))

    return primal


def test_only_a_rule_that_was_written_for_the_primal_turns_the_check_off():
    def rule(self, planes):
        return (planes[0].f[0] - 2 * planes[0].b[0]) - (planes[1].f[0] - 2 * planes[1].b[0])

    minus = edited(TPMSVM, parametric(-1), decision_rule=rule)
    for formulation, expected in [
        (edited(TPMSVM, parametric(1)), "right"),
        (edited(TPMSVM, parametric(-1)), "wrong"),
        (minus, "right"),
        (edited(type(minus), parametric(-1)), "right"),
        (edited(type(minus), parametric(1)), "wrong"),
    ]:
        assert said(Classifier(formulation), VIEWS[0]) == expected


@pytest.mark.parametrize("parent", [NHSVM, SVDD, SVMPlus, TPMSVM])
def test_a_further_penalty_keeps_an_inherited_rule(parent):
    def primal(self, data):
        problem = parent.primal(self, data)
        penalty = squares(data.w[0][0] if parent is NHSVM else data.w[0])
        return cp.Problem(cp.Minimize(problem.objective.expr + penalty), problem.constraints)

    estimator, y = (NoveltyDetector, None) if parent is SVDD else (Classifier, LABELS)
    X = VIEWS if parent.multi_view else VIEWS[0]
    assert said(estimator(edited(parent, primal)), X, y) == "right"


def test_an_inherited_rule_may_not_read_a_w_that_no_term_uses():
    def primal(self, data):
        (view,), R2 = data.views, cp.Variable(name="R2")
        outside = pos(view.squared_distances(view.X, view.variable("centre")) - R2)
        return cp.Problem(cp.Minimize(R2 + cp.mean(outside) / self.nu))

    with pytest.raises(ValueError, match="never multiplies w by the rows"):
        NoveltyDetector(edited(SVDD, primal)).fit(VIEWS[0])


def test_a_primal_that_reads_row_data_and_state_is_probed_with_them():
    def shared_slacks(sign):
        def primal(self, data):
            bag = data.row_data("bag").X.value.astype(int)
            xi, costs = cp.Variable(3, nonneg=True), data.state("costs", np.ones(3))
            margins = mul(data.y, data.views[0].X @ data.w[0] + sign * data.b[0])
            objective = cp.Minimize(squares(data.w[0]) + costs @ xi)
            return cp.Problem(objective, [margins >= 1 - xi[bag]])

        return Classifier(edited(MarginFormulation, primal))

    assert said(shared_slacks(1), VIEWS[0], row_data={"bag": GROUPS}) == "right"
    assert said(shared_slacks(-1), VIEWS[0], row_data={"bag": GROUPS}) == "wrong"


def test_a_primal_that_fails_on_probe_rows_is_fitted_with_a_warning():
    def primal(self, data):
        assert np.allclose(data.views[0].X.value, VIEWS[0]), "not my rows"
        return SVM.primal(self, data)

    with pytest.warns(UserWarning, match="cannot be built on probe rows.*not my rows"):
        Classifier(edited(SVM, primal), kernel="linear").fit(VIEWS[0], LABELS)


def test_the_check_runs_once_for_all_classes_folds_and_weights(monkeypatch):
    probes, original = [], outputs.findings
    monkeypatch.setattr(outputs, "findings", lambda probe: probes.append(probe) or original(probe))
    model, y = Classifier(edited(SVM, SVM.primal), kernel="linear"), GROUPS
    Search(model, {"formulation__C": [0.5, 2]}, cv=2).fit(VIEWS[0] + 3 * y[:, None], y)
    assert len(probes) == 1


def test_a_shared_bias_is_named():
    class Shared(MarginFormulation):
        multi_view = True

        def primal(self, data):
            m = names("views", data)
            return cp.Problem(cp.Minimize(VIEWS_WRONG["shared bias"](m)))

    with pytest.raises(ValueError, match="shares the bias b.* another view"):
        Classifier(Shared(), kernel="linear").fit(VIEWS, LABELS)


def margin_model(loss, **body):
    def primal(self, data):
        m = names("margin", data)
        return cp.Problem(cp.Minimize(squares(m.w) + loss(m)))

    formulation = type("Mine", (MarginFormulation,), {"primal": primal, **body})
    return Classifier(formulation(), kernel="linear")


def test_a_refusal_points_to_the_rule_which_lifts_it():
    loss = MARGIN_WRONG["values minus b"]
    with pytest.raises(ValueError, match=r"X w \+ \(-1\) b, in the term max.*w - b.*decision_rule"):
        margin_model(loss).fit(VIEWS[0], LABELS)
    model = margin_model(loss, decision_rule=lambda self, p: p[0].f[0] - 2 * p[0].b[0])
    found = model.fit(VIEWS[0], LABELS).decision_function(VIEWS[0])
    plain = margin_model(MARGIN_RIGHT["values"]).fit(VIEWS[0], LABELS)
    assert found == pytest.approx(plain.decision_function(VIEWS[0]), abs=1e-3)


def test_an_unclear_primal_is_fitted_with_a_warning():
    with pytest.warns(UserWarning, match="cannot tell.*decision_rule"):
        model = margin_model(MARGIN_UNCLEAR["virtual rows"]).fit(VIEWS[0], LABELS)
    assert model.certificate_.ok
