"""Problems that the tests of `dualize` share, and the evaluation of what it prints."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import strategies as st

from twinview import dualize
from twinview.solvers import backends


def optimum(problem):
    status = backends.run(cp.Problem(problem.objective, problem.constraints), "clarabel")
    assert status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE), status
    return float(problem.objective.value)


def printed_optimum(printed, other=None):
    """Solve the dual as it is printed, on the symbols' values in `other`."""
    scope = printed.names.scope(other and other.names)
    return optimum(printed.derivation.dual.pose(scope)), scope


WITH_STEPS = {}


def with_steps(model, kernel, plane=1):
    """The derivation on sample data, which several tests read, so it is made once."""
    key = type(model), repr(model), kernel, plane
    if key not in WITH_STEPS:
        WITH_STEPS[key] = dualize(model, steps=True, kernel=kernel, plane=plane)
    return WITH_STEPS[key]


def printed_of(dual):
    return dual._worked[0]


def assert_strong_duality(problem, tol=1e-6):
    """For `.problem`, for `recover`, and for the printed dual, primal and primal with slacks."""
    expected = pytest.approx(best := optimum(problem), rel=tol, abs=tol)
    dual = dualize(problem, steps=True)
    printed = printed_of(dual)
    assert printed_optimum(printed)[0] == expected, dual
    assert optimum(printed.stated["Primal"].pose(printed.names.scope())) == expected, dual
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    assert sign * optimum(printed.steps.primal.pose(printed.names.scope())) == expected, dual
    assert optimum(dual.problem) == expected
    for variable in problem.variables():
        variable.value = None
    dual.recover()
    assert problem.objective.value == pytest.approx(best, rel=100 * tol, abs=100 * tol)
    assert all(np.max(each.violation()) < 100 * tol for each in problem.constraints)
    assert "Recovery" in str(dual) and r"\label" in dual.latex()
    assert any(each in dual.latex() for each in (":recovery}", ":solution}", "the multiplier of"))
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


def rows(t):
    return cp.reshape(t, (t.size // 5, 5), order="F")


# Other ways to write a box loss. The length of t is a multiple of 5.
SPELLINGS = {
    "huber of a hinge": lambda t: cp.sum(cp.huber(cp.pos(t))),
    "norm of a hinge": lambda t: cp.norm1(cp.pos(t)),
    "Python's sum": lambda t: sum(cp.pos(t)),
    "some hinges": lambda t: cp.sum(cp.pos(t)[:4]),
    "stacked maximum": lambda t: cp.sum(cp.max(cp.vstack([t, np.zeros(t.size)]), axis=0)),
    "squared minimum": lambda t: cp.sum(cp.square(cp.minimum(t, 0))),
    "three pieces": lambda t: cp.sum(cp.maximum(t, 2 * t - 1, 0)),
}
BEYOND_BOXES = {
    "2-norm": lambda t: cp.norm(t),
    "3-norm": lambda t: cp.norm(t, 3),
    "squared 1.5-norm": lambda t: cp.square(cp.norm(t, 1.5)) / 9,
    "squared 1-norm": lambda t: cp.square(cp.norm1(t)) / 30,
    "infinity norm": lambda t: cp.norm_inf(t),
    "groups": lambda t: cp.norm(t[:3]) + cp.norm(t[3:]),
    "norms of rows": lambda t: cp.sum(cp.norm(rows(t), axis=1)),
    "weighted norms of columns": lambda t: np.arange(1, 6) @ cp.norm(rows(t), axis=0),
    "mixed norm": lambda t: cp.mixed_norm(rows(t), 2, 3),
    "squared mixed norm": lambda t: cp.norm(cp.hstack([cp.norm(t[:3]), cp.norm(t[3:])]), 1.5) ** 2,
    "norm inside a hinge": lambda t: cp.sum(cp.pos(t + 0.2 * cp.norm(t[:3]))),
    "norm of hinges": lambda t: cp.norm(cp.pos(t)),
    "logistic": lambda t: cp.sum(cp.logistic(t)),
    "exponential": lambda t: np.linspace(0.5, 1, t.size) @ cp.exp(t),
    "entropy": lambda t: -cp.sum(cp.entr(t + 3)),
    "divergence": lambda t: cp.sum(cp.kl_div(t + 3, np.linspace(1, 2, t.size))),
    "barrier": lambda t: cp.sum_squares(t) - cp.sum(cp.log(t + 3)),
    "log-sum-exp": lambda t: cp.log_sum_exp(t),
    "log-sum-exp of rows": lambda t: cp.sum(cp.log_sum_exp(rows(t), axis=1)),
    "weighted log-sum-exp": lambda t: np.arange(1, 6) @ cp.log_sum_exp(rows(t), axis=0),
    "stacked terms": lambda t: np.array([1, 2, 3]) @ cp.hstack([cp.norm(t), cp.norm(t, 3), 0.5]),
    "sums along an axis": lambda t: np.arange(1, 6) @ cp.sum(cp.logistic(rows(t)), axis=0),
    "largest": lambda t: cp.pos(cp.max(t)),
    "largest of each row": lambda t: cp.sum(cp.max(rows(t), axis=1)),
    "unrelated pieces": lambda t: cp.sum(cp.maximum(t, t[::-1], -t, 0.1)),
    "sum of the largest": lambda t: cp.sum_largest(cp.pos(t), 3),
}
EVERY_LOSS = LOSSES | {
    name: lambda t, loss=loss: (loss(t), []) for name, loss in (SPELLINGS | BEYOND_BOXES).items()
}
EVERY_CONSTRAINT = CONSTRAINTS | {
    "ball": lambda x, M: [cp.norm(x) <= 0.3],
    "cone": lambda x, M: [cp.norm(M @ x, 3) <= x[0] + 0.1],
}


def composed(seed, losses, penalty="ridge", constraint="none", nonneg=False, flip=False, n=30):
    weights, rng = np.random.default_rng(seed), np.random.default_rng([seed, n])
    x, b = cp.Variable(4, nonneg=nonneg, name="x"), cp.Variable(name="b")
    other = cp.Variable(2, name="u")
    objective = PENALTIES[penalty](x, rng.normal(size=(4, 4)))
    objective += cp.sum_squares(other) + rng.normal(size=2) @ other
    constraints = EVERY_CONSTRAINT[constraint](x, rng.uniform(0, 1, (3, 4)))
    for name in losses:
        output = rng.normal(size=(n, 4)) @ x + b
        output += weights.integers(2) * (rng.normal(size=(n, 2)) @ other)
        loss, more = EVERY_LOSS[name](1 - cp.multiply(rng.permutation([-1, 1] * (n // 2)), output))
        objective, constraints = objective + weights.uniform(0.2, 2) * loss, constraints + more
    return cp.Problem(cp.Maximize(-objective) if flip else cp.Minimize(objective), constraints)


def problems(losses, constraints, may_maximise=True):
    return st.builds(
        composed,
        st.integers(0, 10**6),
        st.lists(st.sampled_from(list(losses)), min_size=1, max_size=3),
        st.sampled_from(list(PENALTIES)),
        st.sampled_from(list(constraints)),
        st.booleans(),
        st.booleans() if may_maximise else st.just(False),
    )
