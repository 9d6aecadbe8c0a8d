"""Seeded random formulations, each stated once and solved by twinview and by plain cvxpy.

python tests/random_models.py START STOP [TASK]   prints a tally, and the failing seeds

The task is classification (the default), regression or novelty. With `--no-fits` last, only the
check of the outputs runs, and every formulation has the default rule.

A formulation is a loss, a penalty, an extra term, a spelling of the outputs, costs computed from
the weight C, and a decision rule. Its objective and its predictions on new rows are both checked.
Seeds from 100000 on are written as loops.
"""

import numbers
import sys
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV

from twinview import (
    SVM,
    TSVM,
    Classifier,
    MarginFormulation,
    NoveltyDetector,
    OneClassFormulation,
    RegressionFormulation,
    Regressor,
    Search,
    SolveError,
    TwinFormulation,
    TwinRegressionFormulation,
)
from twinview.errors import collected_warnings

GAMMA, SIGMA = 0.3, 2.0
LOOPS_FROM = 100_000  # the seeds from here on write their losses and group penalties as loops
FAILURES = ("wrong", "wrongly refused", "internal error")
# For each task: its estimator, its family with one plane, and its twin family.
TASKS = {
    "classification": (Classifier, MarginFormulation, TwinFormulation),
    "regression": (Regressor, RegressionFormulation, TwinRegressionFormulation),
    "novelty": (NoveltyDetector, OneClassFormulation, None),
}
ROUTES = Counter()  # how many certified fits each route had a part in


def memberships(m):
    """Row weights from the features: by distance to the mean of the rows that the loss counts."""
    rows = m.rows()
    apart = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
    return 1.2 - apart / apart.max()


def normalised_roughness(m):
    L = m.R().T @ m.R()
    scale = 1 / np.sqrt(np.maximum(L.diagonal(), 1e-12))
    return cp.sum_squares(m.R() @ cp.multiply(scale, m.everywhere))


def with_slack(m, t, **attributes):
    xi = cp.Variable(t.size, **attributes)
    m.constraints.append(xi >= t)
    return m.weights @ xi


def with_margin(m, t):
    rho = cp.Variable(bounds=[1, 2])
    return m.weights @ cp.pos(t - 1 + rho) - 0.3 * rho


def constrained(m, constraint):
    m.constraints.append(constraint)
    return 0


def added_up(m, t):
    loss = 0
    for i in range(t.size):
        loss += m.weights[i] * cp.pos(t[i])
    return loss


def constraint_by_row(m, t):
    xi = cp.Variable(t.size)
    for i in range(t.size):
        m.constraints += [xi[i] >= 0, xi[i] >= t[i]]
    return m.weights @ xi


def slack_by_row(m, t):
    slacks = [cp.Variable(nonneg=True) for _ in range(t.size)]
    m.constraints += [xi >= t[i] for i, xi in enumerate(slacks)]
    return sum(m.weights[i] * xi for i, xi in enumerate(slacks))


def by_group(p):
    """A ridge, and the norms of small groups of columns."""

    def penalty(m):
        norms = [cp.norm(m.w[i : i + 3], p) for i in range(0, m.w.size, 3)]
        return cp.sum_squares(m.w) / 4 + 0.3 * sum(norms)

    return penalty


# Each takes the model's parts m, and the shortfall t of each row's margin.
LOSSES = {
    "hinge": lambda m, t: m.weights @ cp.pos(t),
    "squared hinge": lambda m, t: m.weights @ cp.square(cp.pos(t)),
    "squared": lambda m, t: m.weights @ cp.square(t),
    "pinball": lambda m, t: m.weights @ cp.maximum(t, -0.3 * t),
    "three slopes": lambda m, t: m.weights @ cp.maximum(t, 2 * t - 1, 0),
    "worse of two rows": lambda m, t: m.weights @ cp.maximum(t, 0.5 * t[::-1], 0),
    "huberised hinge": lambda m, t: m.weights @ cp.huber(cp.pos(t), 0.5),
    "logistic": lambda m, t: m.weights @ cp.logistic(t - 1),
    "slack": lambda m, t: with_slack(m, t, nonneg=True),
    "bounded slack": lambda m, t: with_slack(m, t, bounds=[0, 1.5]),
    "learnt margin": with_margin,
    "memberships": lambda m, t: cp.multiply(m.weights, memberships(m)) @ cp.pos(t),
    "weights from C": lambda m, t: (
        cp.multiply(m.weights, np.linspace(1, 1 + m.C, t.size)) @ cp.pos(t)
    ),
    "worst rows": lambda m, t: cp.sum_largest(cp.multiply(m.weights, cp.pos(t)), 5),
    "norm in the hinge": lambda m, t: m.weights @ cp.pos(t + 0.05 * cp.norm(m.w)),
}


# Losses as a beginner writes them, one row at a time.
LOOPS = {
    "loss +=": added_up,
    "sum of a list": lambda m, t: sum([m.weights[i] * cp.pos(t[i]) ** 2 for i in range(t.size)]),
    "stacked rows": lambda m, t: m.weights @ cp.hstack([cp.logistic(each - 1) for each in t]),
    "max by row": lambda m, t: sum(c * cp.max(cp.hstack([0, x])) for c, x in zip(m.weights, t)),
    "constraint by row": constraint_by_row,
    "slack by row": slack_by_row,
}


def learnt_tube(m, r):
    rho = cp.Variable(bounds=[1, 2])
    return m.weights @ cp.pos(cp.abs(r) - (rho - 1)) + 0.4 * cp.sum(m.weights) * (rho - 1)


# Each takes the residuals r = y - f. A regression applies the losses above to each side of a tube.
RESIDUAL_LOSSES = {
    "tube": lambda m, r: m.weights @ cp.pos(cp.abs(r) - 0.1),
    "squared tube": lambda m, r: m.weights @ cp.square(cp.pos(cp.abs(r) - 0.1)),
    "learnt tube": learnt_tube,
    "absolute": lambda m, r: m.weights @ cp.abs(r),
    "quantile": lambda m, r: m.weights @ cp.maximum(0.2 * r, -0.8 * r),
    "huber": lambda m, r: m.weights @ cp.huber(r, 0.5),
    "least squares": lambda m, r: m.weights @ cp.square(r),
}
# The residuals from y and f, and the prediction that makes them zero. `mean` is that of y.
TARGETS = {
    "y - f": (lambda y, f, mean: y - f, lambda f, mean: f),
    "y + f": (lambda y, f, mean: y + f, lambda f, mean: -f),
    "y - 2 f": (lambda y, f, mean: y - 2 * f, lambda f, mean: 2 * f),
    "centred y": (lambda y, f, mean: y - mean - f, lambda f, mean: f + mean),
    "log y": (lambda y, f, mean: cp.log(y) - f, lambda f, mean: np.exp(np.minimum(f, 9))),
    # For one class: the shortfall of the outputs, and the decision value.
    "f": (lambda y, f, mean: -f, lambda f, mean: f),
    "-f": (lambda y, f, mean: f, lambda f, mean: -f),
}
# These are the same in any orthonormal coordinates, and so make sense with a kernel.
PENALTIES = {
    "ridge": lambda m: cp.sum_squares(m.w) / 2,
    "ridge with the bias": lambda m: (cp.sum_squares(m.w) + cp.square(m.b)) / 4,
    "norm": lambda m: cp.norm(m.w),
    "ball": lambda m: constrained(m, cp.norm(m.w) <= 1.5),
}
BY_COLUMN = {
    "lasso": lambda m: 0.5 * cp.norm1(m.w),
    "elastic net": lambda m: 0.3 * cp.norm1(m.w) + cp.sum_squares(m.w) / 4,
    "group lasso": lambda m: sum(cp.norm(m.w[i : i + 5]) for i in range(0, m.w.size, 5)),
    "ridge by column": lambda m: np.linspace(0.1, 2, m.w.size) @ cp.square(m.w),
    "late columns": lambda m: cp.sum_squares(m.w) + (cp.norm1(m.w[6:]) if m.w.size > 6 else 0),
    "fused": lambda m: cp.sum_squares(m.w) / 4 + cp.norm1(cp.diff(m.w)),
    "signs": lambda m: cp.sum_squares(m.w) + constrained(m, m.w[:2] <= 0),
    "caps": lambda m: (
        cp.sum_squares(m.w)
        + constrained(m, m.w <= np.where(np.arange(m.w.size) % 2, 0.05, np.inf if m.ours else 1e3))
    ),
}
GROUPS = {f"{p}-norms of groups": by_group(p) for p in (1, 2, "inf")}
EXTRAS = {
    "none": lambda m: 0,
    "roughness": lambda m: 0.1 * m.roughness(),
    "roughness above a size": lambda m: 0.2 * m.roughness() if m.n_rows() > 33 else 0,
    "roughness over its trace": lambda m: 20 * m.roughness() / np.sum(m.R() ** 2),
    "normalised Laplacian": lambda m: 0.2 * normalised_roughness(m),
    "variance of U": lambda m: 0.1 * cp.sum_squares(m.unlabelled() - cp.mean(m.unlabelled())),
    "universum": lambda m: 0.2 * cp.sum(cp.pos(cp.abs(m.unlabelled()) - 0.5)),
    "entropy and graph": lambda m: 0.1 * m.roughness() + cp.kl_div(m.b + 3, 3.0),
    "lasso above a size": lambda m: cp.norm1(m.w) if m.linear and m.weights.size > 12 else 0,
    "quartic": lambda m: cp.power(m.b, 4),
    "vanishing term": lambda m: 0,  # `Case.problem` adds it, with a weight of 0 at the last C
}


def stretch(w):
    return np.linspace(0.5, 2, w.size)


def row_sums(m, X, f):
    return cp.sum(cp.multiply(X, cp.reshape(m.w, (1, m.w.size), order="C")), axis=1) + m.b


# Spellings of Xw + b. Each takes the parts m, the rows X, and the outputs f that twinview offers.
SAME_OUTPUTS = {
    "as offered": lambda m, X, f: f,
    "X @ w + b": lambda m, X, f: X @ m.w + m.b,
    "w @ X.T + b": lambda m, X, f: m.w @ X.T + m.b,
    "X.value @ w + b": lambda m, X, f: X.value @ m.w + m.b,
    "two halves": lambda m, X, f: f / 2 + (X @ m.w + m.b) * 0.5,
    "two signs": lambda m, X, f: -(X @ -m.w - m.b),
    "bias twice, less once": lambda m, X, f: f + m.b - np.ones(f.size) * m.b,
    "row sums": row_sums,
    "two blocks": lambda m, X, f: X[:, :2] @ m.w[:2] + X[:, 2:] @ m.w[2:] + m.b,
    "scaled and undone": lambda m, X, f: (X.value * stretch(m.w)) @ (m.w / stretch(m.w)) + m.b,
}
# Other functions, which a default rule would not predict with. Each has a spelling as above, and
# its meaning in terms of m, X and s = Xw, which holds for variables, arrays and a rule's inputs.
OTHER_OUTPUTS = {
    "X @ w - b": (lambda m, X, f: X @ m.w - m.b, lambda m, X, s: s - m.b),
    "X.value @ w - b": (lambda m, X, f: X.value @ m.w - m.b, lambda m, X, s: s - m.b),
    "w @ X.T - b": (lambda m, X, f: m.w @ X.T - m.b, lambda m, X, s: s - m.b),
    "bias twice": (lambda m, X, f: f + m.b, lambda m, X, s: s + 2 * m.b),
    "own bias": (lambda m, X, f: X @ m.w + m.own[0], lambda m, X, s: s + m.own[0]),
    "doubled rows": (lambda m, X, f: (2 * X) @ m.w + m.b, lambda m, X, s: 2 * s + m.b),
    "centred rows": (
        lambda m, X, f: (X.value - m.other().mean(axis=0)) @ m.w + m.b,
        lambda m, X, s: s - m.centre + m.b,
    ),
    "stretched columns": (
        lambda m, X, f: (X.value * stretch(m.w)) @ m.w + m.b,
        lambda m, X, s: (X * stretch(m.w)) @ m.w + m.b,
    ),
    "squares added": (
        lambda m, X, f: f + X.value[:, :2] ** 2 @ m.own,
        lambda m, X, s: s + m.b + X[:, :2] ** 2 @ m.own,
    ),
}
LINEAR_ONLY = ("stretched columns", "squares added")

# A factor on each row's loss, from the weight C and a vector s in (0, 1]. `last` is the value of C
# that a search tries last.
COSTS = {
    "none": None,
    "product of vectors": lambda C, s, last: 1 + (C - 1) * (s > 0.5) * s,
    "weight first": lambda C, s, last: C * s * s[::-1] / last,
    "NumPy functions": lambda C, s, last: np.minimum(np.sqrt(C), 2) * s ** np.log1p(C),
    "truth value": lambda C, s, last: s if C - last else 2 * s,
    "comparison": lambda C, s, last: s if last / 2 < C else s[::-1],
    "type test": lambda C, s, last: s if isinstance(C, numbers.Real) else 2 * s,
    "built-in functions": lambda C, s, last: s * max(round(C / last), 0.5),
}


def nearer(f):
    return f[0] if len(f) == 1 else abs(f[1]) - abs(f[0])


def divided_in_place(f, planes, C):
    for each, plane in zip(f, planes):
        each /= 1 + plane.norm[0]
    return nearer(f)


def written_to_out(f, planes, C):
    before = 0.5 * f[0]
    np.clip(f[0], -0.5, 0.8, out=f[0])
    np.tanh(f[-1], out=f[-1])
    return nearer(f) + before


# Each takes the function that the loss saw, for each plane. It runs on placeholders and on arrays.
RULES = {
    "default": lambda f, planes, C: nearer(f),
    "stated": lambda f, planes, C: nearer(f),
    "in place": divided_in_place,
    "out=": written_to_out,
    "reads C": lambda f, planes, C: nearer(f) + np.log(C),
    "reads training outputs": lambda f, planes, C: nearer(f) - np.median(planes[0].f_B[0]),
    "reads k(x, x)": lambda f, planes, C: nearer(f) / (1 + planes[0].k_xx[0]),
}


@dataclass
class Case:
    twin: bool
    kernel: str
    loss: str
    penalty: str
    extra: str
    stale: bool
    shape: str
    scaling: str
    outputs: str
    costs: str
    rule: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    C: float
    task: str = "classification"
    target: str = "f"

    @property
    def misleads(self):
        """Whether the rule would predict with another function than the loss saw."""
        is_other = self.outputs in OTHER_OUTPUTS or self.target not in ("f", "y - f")
        return is_other and self.rule == "default"

    @property
    def has_classes(self):
        return self.task == "classification"

    @property
    def has_graph(self):
        if self.extra == "roughness above a size":
            return len(self.y) > 33
        return any(word in self.extra for word in ("rough", "Laplacian", "graph"))

    def meaning(self, m, X, s):
        return OTHER_OUTPUTS[self.outputs][1](m, X, s) if self.outputs in OTHER_OUTPUTS else s + m.b

    def decide(self, planes, C):
        f = []
        for plane in planes:
            m = SimpleNamespace(b=plane.b[0], own=plane.values.get("own"))
            m.centre, X = np.mean((plane.f_B if self.has_classes else plane.f_A)[0]) - m.b, None
            if self.outputs in LINEAR_ONLY:
                X, m.w = plane.X[0], plane.w[0]
            f.append(self.meaning(m, X, plane.f[0] - m.b))
        if not self.has_classes:
            f = [TARGETS[self.target][1](sum(f) / len(f), np.nanmean(self.y))]
        return RULES[self.rule](f, planes, C)

    def without_classes(self, m, y, f, sign):
        """Set the terms of a regression or a one-class model, from the outputs f."""
        m.shortfall = r = TARGETS[self.target][0](y, f, np.nanmean(self.y))
        if self.task == "novelty":
            intercept = m.own[0] if self.outputs == "own bias" else m.b
            intercept *= (-1) ** (self.outputs.endswith("- b") + (self.target == "-f"))
            # Without a ridge, the linear cost alone could make the problem unbounded.
            m.near = m.C * (intercept + (self.penalty != "ridge") * cp.square(intercept)) / 2
        elif self.twin:
            m.near, m.shortfall = cp.sum_squares(sign * r - 0.1) / 2, 0.1 - sign * r
        elif self.loss not in RESIDUAL_LOSSES:
            rows, m.shortfall = m.rows, cp.hstack([r - 0.1, -r - 0.1])
            m.rows, m.weights = lambda: np.r_[rows(), rows()], cp.hstack([m.weights] * 2)

    def problem(self, m):
        m.constraints, m.linear = [], self.kernel == "linear"
        objective = (PENALTIES | BY_COLUMN | GROUPS)[self.penalty](m) + EXTRAS[self.extra](m)
        if self.costs != "none":
            costs = COSTS[self.costs](m.C, np.linspace(0.2, 1, m.weights.size), self.C)
            m.weights = cp.multiply(m.weights, costs)
        if self.extra == "vanishing term":
            objective += (1 - m.C / self.C) * cp.sum_squares(m.unlabelled())
        if self.outputs == "squares added":
            objective += cp.sum_squares(m.own)
        objective += m.near + m.C * (LOSSES | LOOPS | RESIDUAL_LOSSES)[self.loss](m, m.shortfall)
        return cp.Problem(cp.Minimize(objective), m.constraints)

    def formulation(self):
        case = self
        spell = SAME_OUTPUTS.get(self.outputs) or OTHER_OUTPUTS[self.outputs][0]

        def primal(self, data):
            (view,), (w,), (b,) = data.views, data.w, data.b
            two_classes = case.twin and case.has_classes
            v = data.v[0] if two_classes else w
            m = SimpleNamespace(w=w, b=b, C=self.C, weights=data.weights, ours=True, near=0)
            m.roughness, m.n_rows = lambda: view.roughness(v), lambda: data.n_rows
            m.R, m.own = lambda: data.R.value, cp.Variable(2, name="own")
            if two_classes:

                def outputs(rows):
                    return spell(m, rows[:, :-1], rows @ v)

                m.rows = m.other = lambda: view.B.value[:, :-1]
                m.near, m.shortfall = cp.sum_squares(outputs(view.A)) / 2, 1 + outputs(view.B)
                m.unlabelled, m.everywhere = lambda: outputs(view.U), view.J @ v - b
            else:
                m.rows = m.other = lambda: view.X.value
                if case.has_classes:
                    m.other = lambda: view.X.value[data.y.value < 0]
                    m.shortfall = 1 - cp.multiply(data.y, spell(m, view.X, data.outputs[0]))
                else:
                    y, sign = getattr(data, "y", None), getattr(data, "sign", 1)
                    case.without_classes(m, y, spell(m, view.X, data.outputs[0]), sign)
                m.unlabelled = lambda: spell(m, view.U, view.U @ w + b)
                m.everywhere = view.Phi @ w
            return case.problem(m)

        body = {"primal": primal, "C": self.C, "ridge": 1.0}
        if self.rule != "default":
            body["decision_rule"] = lambda self, planes: case.decide(planes, self.C)
        if self.stale:
            body["dual"] = (TSVM if self.twin else SVM).dual
            body["hard"] = property(lambda self: False)
        return type("Random", (TASKS[self.task][1 + self.twin],), body)()

    def estimator(self, **settings):
        return TASKS[self.task][0](
            self.formulation(),
            kernel=self.kernel,
            gamma=GAMMA,
            sigma=SIGMA,
            n_neighbors=None,
            **settings,
        )

    def given(self, X):
        return sparse.csr_array(X) if self.shape == "sparse" else X

    def other(self, positive):
        return ~np.isnan(self.y) & (self.y != positive)

    def plain(self, positive, C, sign=1):
        """The same problem on the raw rows, with no code of twinview's."""
        squares = cdist(self.X, self.X, "sqeuclidean")
        Phi = self.X
        if self.kernel == "rbf":
            values, vectors = np.linalg.eigh(np.exp(-GAMMA * squares))
            Phi = vectors * np.sqrt(np.maximum(values, 0))
        W = np.exp(-squares / (2 * SIGMA**2))
        i, j = np.triu_indices(len(W), 1)
        if len(W) > 100:  # too many pairs to list
            values, vectors = np.linalg.eigh(np.diag(W.sum(axis=1)) - W)
            R = (vectors * np.sqrt(np.maximum(values, 0))).T
        else:
            R = (np.eye(len(W))[i] - np.eye(len(W))[j]) * np.sqrt(W[i, j])[:, None]
            R = np.linalg.qr(R, mode="r")
        w, b, known = cp.Variable(Phi.shape[1]), cp.Variable(), ~np.isnan(self.y)
        losing = self.other(positive) if self.twin else known
        m = SimpleNamespace(w=w, b=b, C=C, weights=self.weights[losing], ours=False, near=0)
        m.everywhere, m.R, m.n_rows = Phi @ w, lambda: R, lambda: len(Phi)
        m.roughness = lambda: cp.sum_squares((R @ (Phi - Phi.mean(axis=0))) @ w)
        m.own, m.centre = cp.Variable(2, name="own"), Phi[self.other(positive)].mean(axis=0) @ w

        def outputs(rows):
            return self.meaning(m, Phi[rows], Phi[rows] @ w)

        m.rows, m.unlabelled = lambda: Phi[losing], lambda: outputs(~known)
        if not self.has_classes:
            self.without_classes(m, self.y[known], outputs(known), sign)
        elif self.twin:
            m.near = cp.sum_squares(outputs(self.y == positive)) / 2
            m.shortfall = 1 + outputs(losing)
        else:
            m.shortfall = 1 - cp.multiply(self.y[known], outputs(known))
        return self.problem(m), w, b, Phi

    def on_arrays(self, plane, X):
        """What a rule reads from a plane, computed for the rows X from its coefficients."""
        coef, b, linear = plane.coef[0], plane.intercept[0], self.kernel == "linear"
        basis = self.X if len(coef) == len(self.X) else self.X[~np.isnan(self.y)]

        def times_w(rows):
            return (rows if linear else np.exp(-GAMMA * cdist(rows, basis, "sqeuclidean"))) @ coef

        return SimpleNamespace(
            f=[times_w(X) + b],
            f_A=[times_w(self.X[~np.isnan(self.y)]) + b],  # read only without classes
            f_B=[times_w(self.X[self.other(plane.positive)]) + b],
            norm=[np.sqrt(abs(coef @ (coef if linear else times_w(basis))))],
            k_xx=[np.sum(X**2, axis=1) if linear else np.ones(len(X))],
            X=[X],
            w=[coef],
            b=[b],
            values=plane.state,
        )


def draw(seed, n_rows=None, task="classification"):
    rng = np.random.default_rng(seed)

    def pick(options):
        return list(options)[rng.integers(len(options))]

    kernel, shape = pick(["linear", "linear", "rbf"]), pick(["tall", "wide", "sparse"])
    n = pick([24, 40])
    n = n_rows or n
    y = np.resize([1.0, -1.0], n)
    X = rng.normal(size=(n, 4 if shape == "tall" else 45)) + 0.5 * y[:, None]
    X *= (rng.random(X.shape) < 0.3 if shape == "sparse" else 1) / np.sqrt(X.shape[1] / 4)
    scaling = pick(["none", "none", "large column", "tiny column", "shift", "all large"])
    power = 10.0 ** rng.integers(2, 9)
    if kernel == "rbf" and scaling in ("large column", "all large"):
        scaling = "none"  # the kernel would be the identity
    X[:, 1] *= {"large column": power, "tiny column": 1 / power}.get(scaling, 1)
    X[:, 1] += power if scaling == "shift" else 0
    X *= np.sqrt(power) if scaling == "all large" else 1
    y[-n // 4 :] = np.nan
    penalty = pick(PENALTIES | BY_COLUMN if kernel == "linear" else PENALTIES)
    extra = pick(list(EXTRAS)[: 1 if rng.random() < 0.25 else None])
    if scaling in ("large column", "all large") and extra.split()[0] in ("normalised", "roughness"):
        extra = "roughness above a size"  # the graph has no edges left to normalise by
    weights = rng.uniform(0.5, 2, n) if rng.random() < 0.5 else np.ones(n)
    twin, stale, C = rng.random() < 0.5, rng.random() < 0.25, 2.0 ** rng.integers(-3, 6)
    loss, outputs = pick(LOSSES), pick(list(SAME_OUTPUTS)[: 1 if rng.random() < 0.4 else None])
    costs, rule = (pick(list(each)[: 1 if rng.random() < 0.5 else None]) for each in (COSTS, RULES))
    if scaling in ("none", "tiny column") and rng.random() < 0.4:
        outputs = pick([k for k in OTHER_OUTPUTS if kernel == "linear" or k not in LINEAR_ONLY])
    words = twin, kernel, loss, penalty, extra, stale, shape, scaling, outputs, costs, rule
    case = Case(*words, X, y, weights, C)
    if seed >= LOOPS_FROM:
        loss, penalty = pick(LOOPS), pick([penalty, *GROUPS] if kernel == "linear" else [penalty])
        case = replace(case, loss=loss, penalty=penalty)
    if task == "classification":
        return case
    rule = "default" if rule == "reads training outputs" else rule
    case = replace(case, task=task, rule=rule, stale=stale and task == "regression" and not twin)
    is_plain = rng.random() < 0.7
    if task == "novelty":
        # A learnt margin would be a second threshold. The rows must lie away from the origin.
        loss = "hinge" if loss == "learnt margin" else loss
        target = "f" if is_plain else "-f"
        return replace(case, twin=False, loss=loss, target=target, X=np.abs(X), y=np.abs(y))
    loss = loss if twin or rng.random() < 0.4 else pick(RESIDUAL_LOSSES)
    target = "y - f" if is_plain else pick(list(TARGETS)[1:5])
    return replace(case, loss=loss, target=target, y=3 + y + rng.uniform(-1, 1, n))


def feasible_value(problem, tolerance):
    with np.errstate(all="ignore"):
        values = [np.max(each.violation()) for each in problem.constraints]
        return problem.objective.value if max(values, default=0) <= tolerance else np.inf


def best_for(problem, w, b, at, own=None):
    """The plain objective at a plane, with any other variables at their best for it."""
    w.value, b.value = at
    for x in problem.variables():
        if x.name() == "own" and own is not None:
            x.value = own
    further = [x for x in problem.variables() if x is not w and x is not b and x.name() != "own"]
    if len(problem.constraints) > 5:  # a loop, whose constraints read shortfall <= slack
        limits = [each.args[0].value for each in problem.constraints]
        if len(further) > 1:
            for x, shortfall in zip(further, limits[-len(further) :], strict=True):
                x.value = max(shortfall, 0)
        else:
            further[0].value = np.maximum(limits[1 - 2 * further[0].size :: 2], 0)
        further = []
    for x in further:
        if x.size > 1:  # a slack, whose constraint is the last
            shortfall = problem.constraints[-1].args[0].value
            x.value = np.clip(shortfall, 0, x.bounds[1] if x.bounds else np.inf)
        else:  # a margin, in which the objective is convex

            def objective(rho, x=x):
                x.value = rho
                return problem.objective.value

            found = minimize_scalar(objective, bounds=(1, 2), options={"xatol": 1e-12})
            x.value = min([found.x, 1.0, 2.0], key=objective)
    return feasible_value(problem, 1e-5)


def prediction_fault(case, model, C):
    """How the decision values of new rows differ from the rule on the loss's function, or None."""
    X = 0.7 * case.X[:8] + 0.3 * case.X[3:11]
    planes = [case.on_arrays(plane, X) for plane in model.planes_]
    predict = model.predict if case.task == "regression" else model.decision_function
    expected, found = case.decide(planes, C), predict(case.given(X))
    # An intercept that cancels a large shift leaves its rounding in the outputs.
    margin = 1e-6 * max(np.abs(expected).max(), 1) + 1e-13 * max(abs(p.b[0]) for p in planes)
    error = np.abs(found - expected).max()
    return None if error <= margin else f"predicts {error:.2g} away from the loss's function"


def objective_fault(case, model, C):
    """Why the certified objective is wrong, or None. It is compared with plain cvxpy's."""
    for plane, sign in zip(model.planes_, (1, -1)):
        problem, w, b, Phi = case.plain(plane.positive, C, sign)
        claimed = plane.certificate.primal
        with suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, tol_gap_rel=1e-10, tol_gap_abs=1e-12, tol_feas=1e-10)
        rival = np.inf if w.value is None else feasible_value(problem, 1e-9)
        if case.penalty == "signs" and w.value is not None:  # the rival must not break it either
            at = np.r_[np.minimum(w.value[:2], 0), w.value[2:]]
            rival = best_for(problem, w, b, (at, b.value or 0.0))
        coef = plane.coef[0]
        if case.kernel == "rbf":
            coef = (Phi if len(coef) == len(Phi) else Phi[~np.isnan(case.y)]).T @ coef
        if case.penalty == "signs" and np.max(coef[:2] * np.abs(Phi[:, :2]).max(axis=0)) > 1e-5:
            return "breaks a sign constraint by enough to move its outputs"
        actual = best_for(problem, w, b, (coef, plane.intercept[0]), plane.state.get("own"))
        margin = 2e-5 * abs(claimed) + 1e-7
        if not abs(actual - claimed) <= margin:
            return f"claims {claimed:.8g}, but its plane has {actual:.8g}"
        if rival < claimed - margin:
            return f"claims {claimed:.8g}, but plain cvxpy reaches {rival:.8g}"
    return None


def searched(case, compare):
    """The fit of a search's last candidate, the case that it solved, and a fault or None.

    Two further rows are held out. If there is a graph, they stand in it without labels. Otherwise,
    with `compare`, each candidate's optimum must be the one that `GridSearchCV` finds.
    """
    seen, n = [], len(case.y)

    def optimum(model, X, y):
        seen.append(model)
        return sum(plane.certificate.primal for plane in model.planes_)

    X, y = np.r_[case.X, case.X[:2] + 0.3], np.r_[case.y, case.y[:2]]
    weights, folds = np.r_[case.weights, 1, 1], [(np.arange(n), np.arange(n, n + 2))]

    def scores(tuner, **options):
        grid = {"formulation__C": [case.C / 8, case.C]}
        search = tuner(case.estimator(), grid, cv=folds, scoring=optimum, **options)
        return search.fit(case.given(X), y, sample_weight=weights).cv_results_["mean_test_score"]

    ours = scores(Search, refit=case.misleads)  # a refit gives the warnings of a fit
    model = next((each for each in seen if each.formulation.C == case.C), None)
    if len(seen) < 2:  # a candidate failed, and a fit of its own must raise that error
        for C in (case.C / 8, case.C):
            case.estimator().set_params(formulation__C=C).fit(
                case.given(case.X), case.y, case.weights
            )
        return model, case, "Search lost a candidate that can be fitted"
    if case.has_graph:
        return model, replace(case, X=X, y=np.r_[case.y, np.nan, np.nan], weights=weights), None
    if compare:
        theirs = scores(GridSearchCV, refit=False, error_score="raise")
        certified = all(each.certificate_.ok for each in seen)
        if certified and not np.allclose(ours, theirs, rtol=4e-5, atol=2e-7):
            return model, case, f"Search finds {ours}, but GridSearchCV {theirs}"
    return model, case, None


def fitted(case, solver):
    """A structure that "fast" refuses goes to the default solver."""
    try:
        return case.estimator(solver=solver).fit(case.given(case.X), case.y, case.weights)
    except SolveError as error:
        if "Use solver='auto'" not in str(error):
            raise
        return fitted(case, "auto")


def checked(case, way, compare):
    with collected_warnings() as notes:
        if way == "search":
            model, case, fault = searched(case, compare)
        else:
            model, fault = fitted(case, way), None
    if fault:
        return f"wrong: {fault}"
    if not model.certificate_.ok:
        return "warned" if notes or way == "search" else "wrong: uncertified without a warning"
    ROUTES.update(model.certificate_.route.split("+"))
    doubted = any("decision_rule" in note for note in notes)
    fault = objective_fault(case, model, case.C)
    if not fault and not (doubted and case.misleads):
        fault = prediction_fault(case, model, case.C)
    if fault:
        return f"wrong: {fault}"
    return "warned of its outputs" if doubted else "certified"


def outcome(seed, task="classification"):
    """A word or two, with the reason after a colon. Seeds take fit, "fast" and Search in turn."""
    case = draw(seed, task=task)
    ways = ("auto", "fast", "search") if case.has_classes else ("auto", "fast", "auto")
    try:
        return checked(case, ways[seed % 3], compare=seed % 2 == 0)
    except Exception as error:
        if isinstance(error, ValueError) and "decision_rule" in str(error):
            return "rightly refused" if case.misleads else f"wrongly refused: {error}"
        if isinstance(error, SolveError):
            return f"not solved: {error}"
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"internal error: {error!r} in {Path(place.filename).name}, line {place.lineno}"


def verdict(seed, task="classification"):
    """What the check of the outputs says under the default rule, in the words of `outcome`."""
    case = replace(draw(seed, task=task), rule="default")
    try:
        notes = case.estimator()._plan(case.given(case.X), case.y, None).first_primals[0].notes
    except ValueError as error:
        is_right = case.misleads and "decision_rule" in str(error)
        return "rightly refused" if is_right else f"wrongly refused: {error}"
    if any("decision_rule" in note for note in notes):
        return "warned of its outputs" + ("" if case.misleads else f", though right: {notes[0]}")
    return "wrong: it misleads in silence" if case.misleads else "accepted"


def main(start, stop, task="classification", judge=outcome):
    warnings.simplefilter("ignore")
    counts, failing = Counter(), []
    for seed in range(start, stop):
        found = judge(seed, task)
        kind = found.partition(":")[0]
        counts[kind] += 1
        failing += [seed] * (kind in FAILURES)
        if kind not in ("certified", "accepted", "rightly refused"):
            case = draw(seed, task=task)
            words = [v for k, v in vars(case).items() if k not in ("X", "y", "weights")]
            print(seed, found[:200], *words, f"{abs(case.X).max():.0e}", sep=" | ", flush=True)
    print(dict(counts))
    print("Routes:", dict(ROUTES.most_common()))
    print("Failing seeds:", *failing or ["none"])
    return bool(failing)


if __name__ == "__main__":
    start, stop, *task = (each for each in sys.argv[1:] if each != "--no-fits")
    judge = verdict if "--no-fits" in sys.argv else outcome
    sys.exit(main(int(start), int(stop), *task, judge=judge))
