"""Every convex atom and constraint of cvxpy, each added to a small SVM.

An entry gives a term, a constraint, or a list of those. Run this file to try them all: it prints
those that are not certified at cvxpy's optimum.
"""

import sys
import warnings
from functools import cached_property

import cvxpy as cp
import numpy as np
from cvxpy.constraints import RSOC
from cvxpy.transforms import indicator, scalarize
from cvxpy.transforms.partial_optimize import partial_optimize

from twinview import Classifier, MarginFormulation

N, D = 12, 3
RNG = np.random.default_rng(0)
Y = np.resize([-1.0, 1.0], N)
X = RNG.normal(size=(N, D)) + 0.6 * Y[:, None]
A, EYE = RNG.normal(size=(D, D)), np.eye(D)
P = A @ A.T + EYE
CUBE = np.arange(12).reshape(2, 3, 2) / 6


class Pieces:
    """The expressions that an entry may use. Those that need constraints add them."""

    def __init__(self, w, f, y=Y):
        self.shortfalls = 1 - cp.multiply(np.resize(y, f.size), f)
        self.w, self.constraints = w, []
        self.r = self.shortfalls if f.size == N else self.shortfalls[:N]
        self.t, self.level = cp.Variable(name="t"), cp.Variable(name="level")
        self.R = cp.reshape(self.r, (4, 3), order="F")
        self.T = cp.reshape(self.r, (2, 3, 2), order="F")
        self.S = cp.symmetric_wrap(cp.diag(w) + P)  # symmetric, and definite near the optimum

    @cached_property
    def xi(self):
        xi = cp.Variable(N, name="xi", nonneg=True)
        self.constraints.append(xi >= self.r)
        return xi

    def variable(self, *shape, **attributes):
        """A variable that is drawn towards the margins."""
        M = cp.Variable(shape, name="M", **attributes)
        return cp.sum_squares(M - cp.reshape(self.r[: M.size], shape, order="F"))


def matrix_fraction(s, ridge=0.0):
    M = cp.Variable((D, D), PSD=True)
    return cp.matrix_frac(s.w, M + ridge * EYE if ridge else M) + cp.trace(M)


def perspective(s, function, price=1.0):
    u, scale = cp.Variable(D), cp.Variable(nonneg=True)
    return [cp.perspective(function(u), scale) + price * scale, u == s.w]


def support(s, *limits):
    x = cp.Variable(D)
    return cp.suppfunc(x, [limit(x) for limit in limits])(s.w)


def partial(s):
    u = cp.Variable(D)
    inner = cp.Problem(cp.Minimize(cp.norm1(u) + cp.sum_squares(u - s.w)), [u >= -1])
    return partial_optimize(inner, opt_vars=[u], solver=cp.CLARABEL)


def slack(s, shape):
    xi = cp.Variable(shape, nonneg=True)
    return [cp.sum(weighted(xi)), xi >= s.T]


def weighted(expression):
    """Each entry has its own weight, so that a wrong order of entries changes the optimum."""
    weights = np.linspace(0.5, 2, expression.size).reshape(expression.shape)
    return cp.multiply(weights, expression)


def fit_to(expression):
    """A loss under which a wrong order of entries changes the optimum."""
    targets = np.arange(expression.size).reshape(expression.shape) / expression.size
    return cp.sum_squares(expression - targets)


LINEAR = {
    "block": lambda s: cp.block([[s.R, s.R], [s.R, -s.R]]),
    "bmat": lambda s: cp.bmat([[s.R, s.R], [s.S, A]]),
    "broadcast_to": lambda s: cp.broadcast_to(s.w, (2, 2, D)),
    "broadcast sum": lambda s: A + s.w,
    "broadcast product": lambda s: cp.multiply(A[:, :1], s.w),
    "concatenate": lambda s: cp.concatenate([s.T, 2 * s.T], axis=1),
    "conj": lambda s: cp.conj(s.w),
    "convolve": lambda s: cp.convolve(A[0], s.r),
    "cumsum": lambda s: cp.cumsum(s.R, axis=1),
    "cumsum 3-D": lambda s: cp.cumsum(s.T, axis=1),
    "diag": lambda s: cp.diag(s.w, 1),
    "diag of a matrix": lambda s: cp.diag(s.R[:3], -1),
    "diff": lambda s: cp.diff(s.R, 2),
    "einsum": lambda s: cp.einsum("ijk,j->ki", s.T, A[0]),
    "geo_mean of one entry": lambda s: cp.geo_mean(s.w[:1]),
    "hstack": lambda s: cp.hstack([s.w, 1, s.r]),
    "kron": lambda s: cp.kron(A[:2], s.R),
    "kron on the right": lambda s: cp.kron(s.R, A[:2]),
    "matmul 3-D": lambda s: A @ s.T,
    "mean": lambda s: cp.mean(s.R, axis=0),
    "moveaxis": lambda s: cp.moveaxis(s.T, [0], [2]),
    "outer": lambda s: cp.outer(s.w, A[0]),
    "partial_trace": lambda s: cp.partial_trace(cp.hstack([s.R, s.R[:, :1]]), (2, 2), 1),
    "partial_transpose": lambda s: cp.partial_transpose(cp.hstack([s.R, s.R[:, :1]]), (2, 2)),
    "permute_dims": lambda s: cp.permute_dims(s.T, [1, 0, 2]),
    "real": lambda s: cp.real(s.w),
    "reshape": lambda s: cp.reshape(s.R, (2, 6), order="C"),
    "skew_symmetric_wrap": lambda s: cp.skew_symmetric_wrap(s.R[:3] - s.R[:3].T),
    "squeeze": lambda s: cp.squeeze(s.T[:1]),
    "stack": lambda s: cp.stack([s.R, -s.R], axis=1),
    "sum 3-D": lambda s: cp.sum(s.T, axis=1),
    "sum of two axes": lambda s: cp.sum(s.T, axis=(0, 2), keepdims=True),
    "swapaxes": lambda s: cp.swapaxes(s.T, 0, 2),
    "trace": lambda s: cp.trace(A @ s.R[:3]),
    "upper_tri": lambda s: cp.upper_tri(s.R[:3]),
    "upper_tri less 1": lambda s: cp.upper_tri(s.R[:3]) - 1,
    "vdot": lambda s: cp.vdot(A, s.S),
    "vec_to_upper_tri": lambda s: cp.vec_to_upper_tri(s.w),
    "vstack": lambda s: cp.vstack([s.w, s.R]),
}
CONVEX = {
    "abs": lambda s: cp.abs(s.r),
    "cummax": lambda s: cp.cummax(s.R, axis=1),
    "cvar": lambda s: cp.cvar(s.r, 0.7),
    "dotsort": lambda s: cp.dotsort(s.r, np.array([3.0, 2, 1])),
    "entr": lambda s: -cp.entr(s.xi),
    "exp": lambda s: cp.exp(s.r),
    "geo_mean": lambda s: -cp.geo_mean(s.w + 1, [1, 2, 3]),
    "geo_mean exact": lambda s: -cp.geo_mean(s.w + 1, [1, 2, 3], approx=False),
    "geo_mean rounded": lambda s: -cp.geo_mean(s.w + 1, [1, np.e, np.pi], max_denom=16),
    "harmonic_mean": lambda s: -cp.harmonic_mean(s.w + 1),
    "huber": lambda s: cp.huber(s.r, 0.5),
    "huber at 0": lambda s: cp.huber(s.r, 0),
    "huber with a scale": lambda s: cp.huber(s.r, 0.5, t=s.t) + s.t,
    "inv_pos": lambda s: cp.inv_pos(s.w + 1),
    "inv_prod": lambda s: cp.inv_prod(s.w + 1),
    "kl_div": lambda s: cp.kl_div(s.w + 1, s.r[:3] + 2),
    "lambda_max": lambda s: cp.lambda_max(s.S),
    "lambda_min": lambda s: -cp.lambda_min(s.S),
    "lambda_sum_largest": lambda s: cp.lambda_sum_largest(s.S, 2),
    "lambda_sum_smallest": lambda s: -cp.lambda_sum_smallest(s.S, 2),
    "log": lambda s: -cp.log(3 - s.r),
    "log1p": lambda s: -cp.log1p(s.w),
    "log_det": lambda s: -cp.log_det(s.S),
    "log_normcdf": lambda s: -cp.log_normcdf(1 - s.r),
    "log_sum_exp": lambda s: cp.log_sum_exp(s.R, axis=1),
    "log_sum_exp 3-D": lambda s: cp.log_sum_exp(s.T, axis=1),
    "loggamma": lambda s: cp.loggamma(s.w + 2),
    "logistic": lambda s: cp.logistic(s.r),
    "matrix_frac": matrix_fraction,
    "matrix_frac with a ridge": lambda s: matrix_fraction(s, 0.1),
    "matrix_frac of a constant": lambda s: cp.matrix_frac(s.w, cp.Constant(P)),
    "max": lambda s: cp.max(s.R, axis=0, keepdims=True),
    "max 3-D": lambda s: cp.max(s.T, axis=(0, 2)),
    "maximum": lambda s: cp.maximum(s.R, s.w, 0.1),
    "min": lambda s: -cp.min(s.R, axis=1),
    "minimum": lambda s: -cp.minimum(s.r, 0.3),
    "mixed_norm": lambda s: cp.mixed_norm(s.R, 2, 1.5),
    "neg": lambda s: cp.neg(s.r),
    "norm1": lambda s: cp.norm1(s.R, axis=0),
    "norm2": lambda s: cp.norm(s.R, 2, axis=1),
    "norm fro": lambda s: cp.norm(s.R, "fro"),
    "norm of a matrix": lambda s: cp.norm(s.R, 1) + cp.norm(s.R, "inf"),
    "norm_inf": lambda s: cp.norm_inf(s.r),
    "normNuc": lambda s: cp.normNuc(s.R),
    "partial_optimize": partial,
    "perspective": lambda s: perspective(s, cp.sum_squares),
    "perspective of exp": lambda s: perspective(s, lambda u: cp.sum(cp.exp(u))),
    "perspective of a sum": lambda s: perspective(s, lambda u: cp.norm(u - 1) + u[0]),
    "pnorm": lambda s: cp.pnorm(s.r, 1.7),
    "pnorm exact": lambda s: cp.pnorm(s.r, np.pi, approx=False),
    "pnorm rounded": lambda s: cp.pnorm(s.r, 2.0004),
    "pnorm below 1": lambda s: -cp.pnorm(s.w + 1, 0.5) / 4,
    "pnorm below 1, rounded": lambda s: -cp.pnorm(s.w + 1, 0.5002) / 4,
    "pnorm below 0": lambda s: -cp.pnorm(s.w + 1, -2),
    "power 0": lambda s: cp.power(s.w, 0),
    "power 1": lambda s: s.xi**1,
    "power 1 of a hinge": lambda s: cp.pos(s.r) ** 1,
    "power 1.3": lambda s: s.xi**1.3,
    "power 1.0004": lambda s: s.xi**1.0004,
    "power 2.0004": lambda s: s.xi**2.0004,
    "power 2.0004, signed": lambda s: s.r**2.0004,
    "power 3": lambda s: cp.pos(s.r) ** 3,
    "power 4": lambda s: s.r**4,
    "power 4 exact": lambda s: cp.power(s.r, 4, approx=False),
    "power exact": lambda s: cp.power(s.xi, np.e, approx=False),
    "power -0.5": lambda s: (s.w + 1) ** -0.5,
    "power of a constant": lambda s: cp.power(2.0, s.r),
    "ptp": lambda s: cp.ptp(s.r),
    "quad_form": lambda s: cp.quad_form(s.w, P),
    "quad_form in its matrix": lambda s: cp.quad_form(A[0], s.S),
    "quad_over_lin": lambda s: cp.quad_over_lin(s.r, s.t) + s.t,
    "quantum_cond_entr": lambda s: -cp.quantum_cond_entr(cp.diag(s.r[:4] + 2), (2, 2)),
    "quantum_rel_entr": lambda s: cp.quantum_rel_entr(cp.diag(s.w[:2] + 1), cp.Constant(P[:2, :2])),
    "rel_entr": lambda s: cp.rel_entr(s.w + 1, 2),
    "scalene": lambda s: cp.scalene(s.r, 2, 0.5),
    "scalarize": lambda s: (
        scalarize.log_sum_exp([cp.Minimize(cp.norm(s.w)), cp.Minimize(cp.max(s.r))], [1, 2]).expr
    ),
    "sigma_max": lambda s: cp.sigma_max(s.R),
    "sqrt": lambda s: -cp.sqrt(s.w + 1),
    "std": lambda s: cp.std(s.r),
    "sum_largest": lambda s: cp.sum_largest(s.r, 2.5),
    "sum_largest along an axis": lambda s: cp.sum_largest(s.R, 2, axis=0),
    "sum_smallest": lambda s: -cp.sum_smallest(s.r, 3),
    "sum_squares along an axis": lambda s: cp.sum_squares(s.R, axis=0),
    "suppfunc": lambda s: support(s, lambda x: cp.norm(x - 0.2) <= 1),
    "suppfunc of a polytope": lambda s: support(s, lambda x: A @ x <= 1, lambda x: cp.abs(x) <= 2),
    "tr_inv": lambda s: cp.tr_inv(s.S),
    "tv": lambda s: cp.tv(s.R),
    "var": lambda s: cp.var(s.r),
    "von_neumann_entr": lambda s: -cp.von_neumann_entr(cp.symmetric_wrap(s.S / 4)),
    "xexp": lambda s: cp.xexp(s.xi),
}
OTHERS = {
    "indicator": lambda s: indicator([cp.norm(s.w) <= 0.3, s.w[0] == 0.1]),
    "indicator, weighted": lambda s: 2 * indicator([s.w <= 0.1]) + cp.norm1(s.w),
    "indicator in a constraint": lambda s: indicator([s.w <= 0.1]) + cp.norm(s.w) <= 0.15,
    "NonNeg": lambda s: cp.NonNeg(0.1 - s.w),
    "NonPos": lambda s: cp.NonPos(s.w - 0.1),
    "Zero": lambda s: cp.Zero(cp.sum(s.w)),
    "SOC": lambda s: [s.t, cp.SOC(s.t, s.r)],
    "SOC along an axis": lambda s: cp.SOC(s.w + 1, s.R, axis=0),
    "RSOC": lambda s: [s.t, RSOC(s.t, cp.sum(s.r) / N + 1, s.w)],
    "PSD": lambda s: s.S << P + 0.1 * EYE,
    "PSD, not symmetric": lambda s: s.R[:3] >> 0,
    "ExpCone": lambda s: cp.ExpCone(s.w, np.ones(D), 1.2 - s.w),
    "PowCone3D": lambda s: cp.PowCone3D(1 - s.w, np.ones(D), s.w + 0.8, [0.2, 0.5, 0.7]),
    "PowCone3DApprox": lambda s: cp.PowCone3DApprox(1 - s.w[0], 1, s.w[1] + 0.8, 0.25),
    "PowConeND": lambda s: cp.PowConeND(1 - s.w, cp.Constant(0.9), np.array([0.2, 0.3, 0.5])),
    "RelEntrConeQuad": lambda s: cp.RelEntrConeQuad(s.w + 1, cp.Constant(np.ones(D)), -s.w, 3, 3),
    "bounds": lambda s: s.variable(D, bounds=[-0.1, np.array([0.2, np.inf, 0.1])]),
    "nonpos": lambda s: s.variable(D, nonpos=True),
    "diagonal": lambda s: s.variable(D, D, diag=True),
    "symmetric": lambda s: s.variable(D, D, symmetric=True),
    "NSD": lambda s: s.variable(D, D, NSD=True),
    "sparsity": lambda s: s.variable(D, D, sparsity=([0, 1], [2, 1])),
}
# Arrays of three or more axes. cvxpy reads the last two as a matrix, and the others as a batch.
ATTRIBUTES = {
    **dict.fromkeys(("symmetric", "PSD", "NSD", "nonneg", "nonpos", "pos", "neg"), True),
    "bounds": [np.resize([0.3, -np.inf, -1], (3, 2, 2)), 0.3 + CUBE.reshape(3, 2, 2) / 2],
    "sparsity": ([0, 2, 1], [1, 0, 1], [0, 0, 1]),
}
OTHERS |= {
    f"{name} variable 3-D": lambda s, name=name: s.variable(3, 2, 2, **{name: ATTRIBUTES[name]})
    for name in ATTRIBUTES
}
OTHERS |= {
    "symmetric cube 3-D": lambda s: s.variable(2, 2, 2, symmetric=True),
    "PSD cube 3-D": lambda s: s.variable(2, 2, 2, PSD=True),
    "PSD variable 4-D": lambda s: s.variable(2, 1, 2, 2, PSD=True),
    "PSD 3-D": lambda s: cp.reshape(s.r, (3, 2, 2), order="F") >> 0,
    "inequality 3-D": lambda s: A[:, :2] / 4 <= s.T,
    "equality 3-D": lambda s: s.T[:1, :1] == A[0, :2],
    "ExpCone 3-D": lambda s: cp.ExpCone(-s.T, np.ones((2, 3, 2)), s.T + 0.5),
    "slack 3-D": lambda s: slack(s, (2, 3, 2)),
    "shared slack 3-D": lambda s: slack(s, (2, 1, 2)),
}
LINEAR |= {
    "broadcast sum 3-D": lambda s: CUBE + s.w[:, None],
    "broadcast product 3-D": lambda s: cp.multiply(CUBE, s.w[:, None]),
    "product 3-D": lambda s: cp.multiply(CUBE, s.T) / (1 + A[:, :2] ** 2),
    "matmul on the right 3-D": lambda s: s.T @ A[:2],
    "matmul of a batch 3-D": lambda s: CUBE @ s.R[:2],
    "matmul of two batches 3-D": lambda s: s.T @ CUBE.swapaxes(1, 2),
    "index 3-D": lambda s: s.T[::-1, 1:, 0],
    "index by lists 3-D": lambda s: s.T[[1, 0], :, [0, 0]],
    "mask 3-D": lambda s: s.T[CUBE > 1],
    "transpose 3-D": lambda s: s.T.T,
    "reshape 3-D": lambda s: cp.reshape(s.T, (3, 2, 2), order="C"),
    "hstack 3-D": lambda s: cp.hstack([s.T, CUBE]),
    "vstack 3-D": lambda s: cp.vstack([s.T, CUBE]),
    "diff 3-D": lambda s: cp.diff(s.T, axis=1),
    "mean 3-D": lambda s: cp.mean(s.T, axis=2),
    "sum of the last axis 3-D": lambda s: cp.sum(s.T, axis=-1),
    "trace 3-D": lambda s: cp.trace(cp.reshape(s.r, (3, 2, 2), order="F")),
}
BATCHED = {
    "abs": lambda s: cp.abs(s.T - A[:, :2]),
    "cummax": lambda s: cp.cummax(s.T, axis=1),
    "exp": lambda s: cp.exp(s.T),
    "huber": lambda s: cp.huber(s.T, 0.5),
    "lambda_max": lambda s: cp.lambda_max(cp.stack([s.S, -s.S])),
    "log_sum_exp of two axes": lambda s: cp.log_sum_exp(s.T, axis=(0, 2), keepdims=True),
    "logistic": lambda s: cp.logistic(s.T),
    "max of one axis": lambda s: cp.max(s.T, axis=1),
    "maximum": lambda s: cp.maximum(s.T, s.w[:, None], A[0, :2]),
    "min": lambda s: -cp.min(s.T, axis=0, keepdims=True),
    "norm1": lambda s: cp.norm1(s.T, axis=1),
    "norm2": lambda s: cp.pnorm(s.T, 2, axis=1),
    "norm2 of all": lambda s: cp.pnorm(s.T - CUBE, 2),
    "norm_inf": lambda s: cp.norm_inf(s.T, axis=2),
    "pos": lambda s: cp.pos(s.T),
    "power": lambda s: cp.pos(s.T) ** 3,
    "rel_entr": lambda s: cp.rel_entr(s.T + 2, 1 + CUBE),
    "square": lambda s: cp.square(s.T),
    "sum_largest": lambda s: cp.sum_largest(s.T, 2, axis=1),
    "sum_squares": lambda s: cp.sum_squares(s.T, axis=1),
}
CONVEX |= {
    f"{name}, weighted 3-D": lambda s, entry=entry: weighted(entry(s))
    for name, entry in BATCHED.items()
}
NOT_CONVEX = {
    "FiniteSet": lambda s: cp.FiniteSet(s.w, [0, 1]),
    "integer": lambda s: s.variable(D, integer=True),
    "boolean": lambda s: s.variable(D, boolean=[(0,)]),
    "ceil": lambda s: cp.sum(cp.ceil(s.w)),
    "condition_number": lambda s: cp.condition_number(s.S),
    "cumprod": lambda s: cp.sum(cp.cumprod(s.w)),
    "dist_ratio": lambda s: cp.dist_ratio(s.w, A[0], A[1]),
    "gen_lambda_max": lambda s: cp.gen_lambda_max(s.S, P),
    "length": lambda s: cp.length(s.w),
    "pf_eigenvalue": lambda s: cp.pf_eigenvalue(s.S),
    "prod": lambda s: cp.prod(s.w),
    "sign": lambda s: cp.sum(cp.sign(s.w)),
    "ratio": lambda s: s.w[0] / s.w[1],
    "indicator of a sphere": lambda s: indicator([cp.norm(s.w) >= 1]),
    "indicator, subtracted": lambda s: -indicator([s.w >= 1]),
}


def as_constraint(entry):
    def bounded(s):
        term, *rest = listed(entry(s))
        return [s.level, cp.sum(term) <= s.level, *rest]

    return bounded


def summed(entry):
    def total(s):
        term, *rest = listed(entry(s))
        return [cp.sum(term), *rest]

    return total


def listed(parts):
    return parts if isinstance(parts, list) else [parts]


CASES = {
    **{name: lambda s, entry=entry: fit_to(entry(s)) for name, entry in LINEAR.items()},
    **{name: summed(entry) for name, entry in CONVEX.items()},
    **{f"{name}, as a constraint": as_constraint(entry) for name, entry in CONVEX.items()},
    **OTHERS,
}

# cvxpy fails on these, or miscounts x ** 0, so it is given the same problem in other words.
RESTATED = {
    "real": lambda s: fit_to(s.w),
    "partial_optimize": CASES["partial_optimize, as a constraint"],
    "power 0": lambda s: D,
    "power 0, as a constraint": lambda s: D,
    "power 1.0004": CASES["power 1"],
    "power 2.0004": lambda s: cp.sum(cp.power(s.xi, 2.0004, approx=False)),
    "power 2.0004, signed": lambda s: cp.sum(cp.power(s.r, 2.0004, approx=False)),
}
for name in ("power 2.0004", "power 2.0004, signed"):
    RESTATED[f"{name}, as a constraint"] = RESTATED[name]


def problem(entry, w, f, y=Y):
    s = Pieces(w, f, y)
    parts = listed(entry(s))
    terms = [part for part in parts if not isinstance(part, cp.Constraint)]
    constraints = [part for part in parts if isinstance(part, cp.Constraint)]
    objective = cp.sum_squares(w) / 2 + cp.sum(cp.pos(s.shortfalls)) + sum(terms)
    return cp.Problem(cp.Minimize(objective), constraints + s.constraints)


def formulation(entry):
    class Extended(MarginFormulation):
        def primal(self, data):
            return problem(entry, data.w[0], data.outputs[0], data.y.value)

    return Extended()


def certificate(entry):
    return Classifier(formulation(entry)).fit(X, Y).certificate_


def cvxpy_optimum(name):
    entry = RESTATED.get(name, CASES[name])
    w, b = cp.Variable(D), cp.Variable()
    with warnings.catch_warnings(action="ignore"):
        plain = problem(entry, w, X @ w + b)
        plain.solve(cp.CLARABEL)
    return plain.solution.opt_val


def outcome(function, argument):
    try:
        return function(argument)
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:150]}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, entry in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        ours, theirs = outcome(certificate, entry), outcome(cvxpy_optimum, name)
        solved = not isinstance(ours, str) and not isinstance(theirs, str)
        if not (solved and ours.ok and np.isclose(ours.primal, theirs, rtol=2e-6)):
            print(f"{name}\n    twinview: {ours}\n    cvxpy: {str(theirs)[:60]}", flush=True)
