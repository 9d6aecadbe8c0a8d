"""Weak duality rests on each loss's `project` and `conjugate`.

Each loss g is written here again in cvxpy. A solver then looks for the t that comes closest to
breaking the Fenchel-Young inequality a't - g(t) <= g*(a). Outside the domain of g*, it finds one.
"""

from fractions import Fraction
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

from twinview.analysis import conic, losses
from twinview.analysis.affine import INFINITY, ZERO, Coefficient
from twinview.analysis.losses import Algebra, Loss

W, N = np.array([0.5, 2.0, 1.0, 3.0, 0.7, 1.5]), 6
SOME_ZERO = W * [1, 0, 1, 1, 0, 1]
GROUPS = np.array([[0, 2, 4], [5, 1, 3]])
REACH = 20  # of each entry of t
w, two = Coefficient(W), Coefficient(2.0)


def boxed(*fields):
    return losses.Box("box", N, *fields)


def lengths(t, p):
    return cp.hstack([cp.norm(t[group], p) for group in GROUPS])


def product(**sizes):
    empty = {"zero": 0, "nonneg": 0, "soc": [], "psd": [], "exp": 0, "p3d": [], "pnd": []}
    return conic.Cones(SimpleNamespace(**empty | sizes))


def unpacked(s):
    """Clarabel's triangle: by columns, with the entries off the diagonal times sqrt(2)."""
    r = s / np.sqrt(2)
    return cp.bmat([[s[0], r[1], r[3]], [r[1], s[2], r[4]], [r[3], r[4], s[5]]])


# A loss, and g as a term or a list of constraints.
LOSSES = {
    "hinge": (boxed(ZERO, Coefficient(SOME_ZERO)), lambda t: SOME_ZERO @ cp.pos(t)),
    "pinball": (boxed(-two, w), lambda t: W @ cp.pos(t) + 2 * cp.sum(cp.neg(t))),
    "insensitive": (boxed(-w, w, ZERO, two), lambda t: W @ cp.pos(cp.abs(t) - 2)),
    "squared hinge": (boxed(ZERO, INFINITY, w), lambda t: (0.5 / W) @ cp.pos(t) ** 2),
    "square": (boxed(-INFINITY, INFINITY, w), lambda t: (0.5 / W) @ t**2),
    "huber": (boxed(-two, two, Coefficient(0.5)), lambda t: cp.sum(cp.huber(t))),
    "inequality": (boxed(ZERO, INFINITY), lambda t: [t <= 0]),
    "equality": (boxed(-INFINITY, INFINITY), lambda t: [t == 0]),
    "logistic": (losses.Logistic(Coefficient(SOME_ZERO), N), lambda t: SOME_ZERO @ cp.logistic(t)),
    "exponential": (losses.Exponential(w, N), lambda t: W @ cp.exp(t)),
    "entropy": (losses.Entropy(w, N), lambda t: -W @ cp.entr(t)),
    "logarithm": (losses.Logarithm(w, N), lambda t: -W @ cp.log(t)),
    "log-sum-exp": (
        losses.LogSumExp(Coefficient(W[:2]), 2, GROUPS),
        lambda t: W[:2] @ cp.log_sum_exp(t[GROUPS], axis=1),
    ),
    "maximum": (
        losses.Maximum(Coefficient(W[:2]), 2),
        lambda t: W[:2] @ cp.maximum(t[:2], t[2:4], t[4:]),
    ),
    "maximum with a zero weight": (
        losses.Maximum(Coefficient(SOME_ZERO[:2]), 2),
        lambda t: SOME_ZERO[:2] @ cp.maximum(t[:2], t[2:4], t[4:]),
    ),
    "norm": (losses.Norm(two, Fraction(3)), lambda t: 2 * cp.norm(t, 3)),
    "group norms": (
        losses.Norm(Coefficient(W[:2]), 2, groups=GROUPS),
        lambda t: W[:2] @ lengths(t, 2),
    ),
    "mixed norm": (losses.Norm(two, 2, np.inf, 1, GROUPS), lambda t: 2 * cp.max(lengths(t, 2))),
    "squared mixed norm": (
        losses.Norm(two, 2, Fraction(3, 2), 2, GROUPS),
        lambda t: 2 * cp.norm(lengths(t, 2), 1.5) ** 2,
    ),
    "nuclear norm": (
        losses.MatrixNorm(two, cp.normNuc, (2, 3)),
        lambda t: 2 * cp.normNuc(cp.reshape(t, (2, 3), "F")),
    ),
    "spectral norm": (
        losses.MatrixNorm(two, cp.sigma_max, (3, 2)),
        lambda t: 2 * cp.sigma_max(cp.reshape(t, (3, 2), "F")),
    ),
    "perspective": (losses.Perspective(two), lambda t: 2 * cp.quad_over_lin(t[:5], t[5])),
    "norm bound": (losses.NormBound(Fraction(3)), lambda t: [cp.norm(t[:5], 3) + t[5] <= 0]),
    "linear cones": (product(zero=2, nonneg=4), lambda t: [t[:2] == 0, t[2:] <= 0]),
    "second-order cones": (
        product(soc=[3, 3]),
        lambda t: [cp.norm(t[1:3]) <= -t[0], cp.norm(t[4:]) <= -t[3]],
    ),
    "semidefinite cone": (product(psd=[3]), lambda t: [unpacked(-t) >> 0]),
    "exponential cones": (product(exp=2), lambda t: [cp.ExpCone(-t[0::3], -t[1::3], -t[2::3])]),
    "power cones": (
        product(p3d=[0.3, 0.8]),
        lambda t: [cp.PowCone3D(-t[0::3], -t[1::3], -t[2::3], [0.3, 0.8])],
    ),
    "general power cone": (
        product(nonneg=2, pnd=[[0.25, 0.25, 0.5]]),
        lambda t: [t[:2] <= 0, cp.abs(t[5]) <= cp.geo_mean(-t[2:5], [1, 1, 2])],
    ),
}


def arguments(loss, vector):
    if isinstance(loss, losses.Maximum):
        return np.split(vector, 3)
    has_two = isinstance(loss, losses.NormBound | losses.Perspective)
    return [vector[:5], vector[5:]] if has_two else [vector]


def test_every_kind_of_loss_is_listed():
    modules = (conic, losses)
    kinds = {x for m in modules for x in vars(m).values() if isinstance(x, type)}
    concrete = {x for x in kinds if issubclass(x, Loss) and not x.__subclasses__()}
    assert concrete == {type(loss) for loss, _ in LOSSES.values()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", LOSSES)
def test_a_projection_is_in_the_domain_and_satisfies_fenchel_young(name):
    loss, written = LOSSES[name]
    t, a, rng = cp.Variable(N), cp.Parameter(N), np.random.default_rng(0)
    term, constraints = (0, g) if isinstance(g := written(t), list) else (g, [])
    search = cp.Problem(cp.Maximize(a @ t - term), [cp.abs(t) <= REACH, *constraints])
    finite = 0
    for scale in [0.1, 1.0, 3.0] * 4:
        start = scale * rng.normal(size=N)
        start = -np.abs(start) if name == "logarithm" and scale < 3 else start
        projected = loss.project(arguments(loss, start))
        a.value = np.concatenate(projected)
        assert np.concatenate(loss.project(projected)) == pytest.approx(a.value, abs=1e-12)
        conjugate, largest = loss.conjugate(projected), search.solve(cp.CLARABEL)
        assert largest <= conjugate + 1e-5
        if np.isfinite(conjugate) and np.abs(t.value).max() < 0.99 * REACH:
            assert largest == pytest.approx(conjugate, abs=1e-5)
        finite += np.isfinite(conjugate)
    assert finite == 12 or (name == "logarithm" and finite >= 8)  # its domain a < 0 is open


WITH_GRADIENT = [k for k, (g, _) in LOSSES.items() if isinstance(g, losses.Box) or g.is_smooth]


@pytest.mark.parametrize("name", WITH_GRADIENT)
def test_fenchel_young_is_an_equality_at_the_gradient(name):
    loss, written = LOSSES[name]
    t = 3 * np.random.default_rng(1).normal(size=N)
    g = written(cp.Constant(t))
    a = loss.gradient([t])
    expected = 0 if isinstance(g, list) else g.value  # a broken constraint has no gradient
    assert a[0] @ t - loss.conjugate(a) == pytest.approx(expected, abs=1e-12)


STATED = {name: loss for name, (loss, _) in LOSSES.items()} | {
    f"{kind.kind} with {label}": kind(Coefficient(weights), N)
    for kind in (losses.Logistic, losses.Exponential, losses.Entropy, losses.Logarithm)
    for label, weights in (("some zero weights", SOME_ZERO), ("only zero weights", 0 * W))
}
STATED["log-sum-exp with a zero weight"] = losses.LogSumExp(Coefficient(SOME_ZERO[:2]), 2, GROUPS)
STATED["square with a zero weight"] = boxed(-INFINITY, INFINITY, Coefficient(SOME_ZERO).inverse())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", STATED)
def test_the_stated_conjugate_is_the_one_in_numpy(name):
    loss, rng = STATED[name], np.random.default_rng(2)
    target = loss.project(arguments(loss, -rng.uniform(0.1, 1, N) if "logar" in name else W / 3))
    a = [cp.Variable(len(each)) for each in target]
    term, domain = loss.as_conjugate(a, Algebra())
    for variable, value in zip(a, target):
        variable.value = value
    assert term.value == pytest.approx(loss.conjugate(target), abs=1e-9)
    nearest = cp.sum_squares(cp.hstack(a) - np.concatenate(target))
    problem = cp.Problem(cp.Minimize(nearest), [*domain, term <= loss.conjugate(target) + 1])
    assert problem.solve(cp.CLARABEL) == pytest.approx(0, abs=1e-6)
