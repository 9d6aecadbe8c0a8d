"""Seeded random formulations, each stated once and solved by twinview and by plain cvxpy.

python tests/random_models.py FIRST LAST     counts the outcomes of these seeds
"""

import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

from twinview import SVM, TSVM, Classifier, MarginFormulation, Search, SolveError, TwinFormulation
from twinview.errors import collected_warnings

GAMMA, SIGMA = 0.3, 2.0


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


# Each takes the model's parts m, and the shortfall t of each row's margin.
LOSSES = {
    "hinge": lambda m, t: m.weights @ cp.pos(t),
    "squared hinge": lambda m, t: m.weights @ cp.square(cp.pos(t)),
    "squared": lambda m, t: m.weights @ cp.square(t),
    "pinball": lambda m, t: m.weights @ cp.maximum(t, -0.3 * t),
    "three slopes": lambda m, t: m.weights @ cp.maximum(t, 2 * t - 1, 0),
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
# These are the same in any orthonormal coordinates, and so make sense with a kernel.
PENALTIES = {
    "ridge": lambda m: cp.sum_squares(m.w) / 2,
    "ridge with the bias": lambda m: (cp.sum_squares(m.w) + cp.square(m.b)) / 4,
    "norm": lambda m: cp.norm(m.w),
    "ball": lambda m: constrained(m, cp.norm(m.w) <= 1.5),
}
BY_COLUMN = {
    "lasso": lambda m: 0.5 * cp.norm1(m.w),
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
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    C: float

    def problem(self, m):
        m.constraints, m.linear = [], self.kernel == "linear"
        objective = (PENALTIES | BY_COLUMN)[self.penalty](m) + EXTRAS[self.extra](m)
        objective += m.near + m.C * LOSSES[self.loss](m, m.shortfall)
        return cp.Problem(cp.Minimize(objective), m.constraints)

    def formulation(self):
        case = self

        def primal(self, data):
            (view,), (w,), (b,) = data.views, data.w, data.b
            v = data.v[0] if case.twin else w
            m = SimpleNamespace(w=w, b=b, C=self.C, weights=data.weights, ours=True, near=0)
            m.roughness, m.n_rows = lambda: view.roughness(v), lambda: data.n_rows
            m.R = lambda: data.R.value
            if case.twin:
                m.near, m.shortfall = cp.sum_squares(view.A @ v) / 2, 1 + view.B @ v
                m.rows, m.unlabelled = lambda: view.B.value, lambda: view.U @ v
                m.everywhere = view.J @ v - b
            else:
                m.shortfall = 1 - cp.multiply(data.y, data.outputs[0])
                m.rows, m.unlabelled = lambda: view.X.value, lambda: view.U @ w + b
                m.everywhere = view.Phi @ w
            return case.problem(m)

        body = {"primal": primal, "C": self.C, "ridge": 1.0}
        if self.stale:
            body["dual"] = (TSVM if self.twin else SVM).dual
            body["hard"] = property(lambda self: False)
        return type("Random", (TwinFormulation if self.twin else MarginFormulation,), body)()

    def classifier(self, **settings):
        return Classifier(
            self.formulation(),
            kernel=self.kernel,
            gamma=GAMMA,
            sigma=SIGMA,
            n_neighbors=None,
            **settings,
        )

    def given(self):
        return sparse.csr_array(self.X) if self.shape == "sparse" else self.X

    def plain(self, positive, C):
        """The same problem on the raw rows, with no code of twinview's."""
        squares = cdist(self.X, self.X, "sqeuclidean")
        Phi = self.X
        if self.kernel == "rbf":
            values, vectors = np.linalg.eigh(np.exp(-GAMMA * squares))
            Phi = vectors * np.sqrt(np.maximum(values, 0))
        W = np.exp(-squares / (2 * SIGMA**2))
        i, j = np.triu_indices(len(W), 1)
        R = (np.eye(len(W))[i] - np.eye(len(W))[j]) * np.sqrt(W[i, j])[:, None]
        R = np.linalg.qr(R, mode="r")
        w, b, known = cp.Variable(Phi.shape[1]), cp.Variable(), ~np.isnan(self.y)
        losing = known & (self.y != positive) if self.twin else known
        m = SimpleNamespace(w=w, b=b, C=C, weights=self.weights[losing], ours=False, near=0)
        m.everywhere, m.R, m.n_rows = Phi @ w, lambda: R, lambda: len(Phi)
        m.roughness = lambda: cp.sum_squares((R @ (Phi - Phi.mean(axis=0))) @ w)
        m.rows, m.unlabelled = lambda: Phi[losing], lambda: Phi[~known] @ w + b
        if self.twin:
            m.near = cp.sum_squares(Phi[self.y == positive] @ w + b) / 2
            m.shortfall = 1 + Phi[losing] @ w + b
        else:
            m.shortfall = 1 - cp.multiply(self.y[known], Phi[known] @ w + b)
        return self.problem(m), w, b, Phi


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(options):
        return list(options)[rng.integers(len(options))]

    kernel, shape = pick(["linear", "linear", "rbf"]), pick(["tall", "wide", "sparse"])
    n = pick([24, 40])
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
    return Case(twin, kernel, pick(LOSSES), penalty, extra, stale, shape, scaling, X, y, weights, C)


def feasible_value(problem, tolerance):
    with np.errstate(all="ignore"):
        values = [np.max(each.violation()) for each in problem.constraints]
        return problem.objective.value if max(values, default=0) <= tolerance else np.inf


def best_for(problem, w, b, at):
    """The plain objective at a plane, with any other variables at their best for it."""
    w.value, b.value = at
    for x in problem.variables():
        if x is w or x is b:
            continue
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


def fault(case, model, C):
    """Why a certified model is wrong, or None. A feasible point of plain cvxpy's is the judge."""
    for plane in model.planes_:
        problem, w, b, Phi = case.plain(plane.positive, C)
        claimed = plane.certificate.primal
        with suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, tol_gap_rel=1e-10, tol_gap_abs=1e-12, tol_feas=1e-10)
        rival = np.inf if w.value is None else feasible_value(problem, 1e-9)
        if case.penalty == "signs" and w.value is not None:  # the rival must not break it either
            at = np.r_[np.minimum(w.value[:2], 0), w.value[2:]]
            rival = best_for(problem, w, b, (at, b.value))
        coef = plane.coef[0]
        if case.kernel == "rbf":
            coef = (Phi if len(coef) == len(Phi) else Phi[~np.isnan(case.y)]).T @ coef
        if case.penalty == "signs" and np.max(coef[:2] * np.abs(Phi[:, :2]).max(axis=0)) > 1e-5:
            return "breaks a sign constraint by enough to move its outputs"
        actual = best_for(problem, w, b, (coef, plane.intercept[0]))
        margin = 2e-5 * abs(claimed) + 1e-7
        if not abs(actual - claimed) <= margin:
            return f"claims {claimed:.8g}, but its plane has {actual:.8g}"
        if rival < claimed - margin:
            return f"claims {claimed:.8g}, but plain cvxpy reaches {rival:.8g}"
    return None


def searched(case):
    """The fit of a search's second candidate, whose tree may be reused from the first one's.

    Two further rows are held out. The case that is returned has them, unlabelled, if there is a
    graph.
    """
    seen, n = [], len(case.y)

    def keep(model, X, y):
        seen.append(model)
        return 0.0

    more = replace(
        case,
        X=np.r_[case.X, case.X[:2] + 0.3],
        y=np.r_[case.y, case.y[:2]],
        weights=np.r_[case.weights, 1, 1],
    )
    grid, fold = {"formulation__C": [case.C / 8, case.C]}, (np.arange(n), np.arange(n, n + 2))
    search = Search(case.classifier(), grid, cv=[fold], scoring=keep, refit=False)
    search.fit(more.given(), more.y, sample_weight=more.weights)
    if len(seen) < 2:
        return None, case
    graph = any(word in case.extra for word in ("rough", "Laplacian", "graph"))
    graph &= case.extra != "roughness above a size" or n > 33
    return seen[-1], replace(more, y=np.r_[case.y, np.nan, np.nan]) if graph else case


def fitted(case, solver):
    """A structure that "fast" refuses goes to the default solver."""
    try:
        return case.classifier(solver=solver).fit(case.given(), case.y, case.weights)
    except SolveError as error:
        if "Use solver='auto'" not in str(error):
            raise
        return fitted(case, "auto")


def outcome(seed):
    """Certified, warned, refused or wrong; the seeds take fit, "fast" and Search in turn."""
    case, way = draw(seed), ("auto", "fast", "search")[seed % 3]
    with collected_warnings() as notes:
        try:
            if way == "search":
                model, case = searched(case)
            else:
                model = fitted(case, way)
        except SolveError:
            return "refused"
    if model is None:
        return "refused"
    if not model.certificate_.ok:
        return "warned" if notes or way == "search" else "wrong: uncertified without a warning"
    found = fault(case, model, case.C)
    return f"wrong: {found}" if found else "certified"


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore")
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        counts[(found := outcome(seed)).partition(":")[0]] += 1
        if found != "certified":
            case = draw(seed)
            words = {k: v for k, v in vars(case).items() if k not in ("X", "y", "weights")}
            print(seed, found, *words.values(), f"{abs(case.X).max():.0e}", sep=" | ", flush=True)
    print(dict(counts))
