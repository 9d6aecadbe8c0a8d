"""Loops and slacks as they are first written, against plain cvxpy and their vector forms."""

import cvxpy as cp
import loop_catalogue as loops
import numpy as np
import pytest
import random_models

from twinview import Classifier, MarginFormulation, dualize, verify
from twinview.analysis import blocks
from twinview.analysis.affine import Unsupported
from twinview.analysis.curves import without_slack
from twinview.analysis.loops import Joiner
from twinview.analysis.structure import analyse
from twinview.errors import collected_warnings


def fitted(entry, X, y, kernel="linear"):
    return Classifier(loops.formulation(entry), kernel=kernel, gamma=loops.GAMMA).fit(X, y)


def assert_optimal(entry, X, y, kernel="linear"):
    model = fitted(entry, X, y, kernel)
    expected = loops.plain(entry, X, y, kernel).solve(cp.CLARABEL)
    assert model.certificate_.ok
    assert model.certificate_.primal == pytest.approx(expected, rel=2e-6)
    return model


def structure_of(entry, X, y, kernel="linear"):
    model = Classifier(loops.formulation(entry), kernel=kernel)
    return model._plan(X, y, None).first_primals[0].structure


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", loops.ROWS)
def test_a_loop_over_the_rows_is_one_block_with_the_optimum_of_plain_cvxpy(name, kernel):
    X, y = loops.data(20, 3)
    assert_optimal(loops.ROWS[name], X, y, kernel)
    structure = structure_of(loops.ROWS[name], X, y, kernel)
    assert len(structure.blocks) == 1
    assert len(structure.unknowns) == 2
    assert structure.invariant


@pytest.mark.parametrize("name", loops.GROUPS)
def test_a_sum_over_groups_has_the_optimum_of_plain_cvxpy(name):
    assert_optimal(loops.GROUPS[name], *loops.data(20, 24))


@pytest.mark.parametrize("name", ["norm_inf of groups", "norm1 of groups"])
def test_more_groups_add_no_blocks(name):
    few, many = (structure_of(loops.GROUPS[name], *loops.data(20, width)) for width in (24, 90))
    assert len(few.blocks) == len(many.blocks) <= 3


def test_pythons_sum_of_a_short_vector_is_one_block():
    def entry(X, y, w, b, f):
        return cp.sum(cp.pos(1 - cp.multiply(y, f))) + sum(cp.abs(w)), []

    X, y = loops.data(20, 3)
    assert_optimal(entry, X, y)
    assert [block.argument.size for block in structure_of(entry, X, y).blocks] == [20, 3]
    assert len(dualize(loops.formulation(entry)).multipliers) == 2


def test_groups_of_many_sizes_are_joined_by_size():
    entry, (X, y) = loops.GROUPS["norm_inf of uneven groups"], loops.data(20, 150)
    assert_optimal(entry, X, y)
    assert len(structure_of(entry, X, y).added) <= 11


@pytest.mark.parametrize("norm", [cp.norm2, cp.norm_inf])
def test_norms_of_the_hinges_of_small_groups_of_rows_are_joined(norm):
    def entry(X, y, w, b, f):
        groups = [slice(i, i + 3) for i in range(0, y.size, 3)]
        losses = [norm(cp.pos(1 - cp.multiply(y[rows], f[rows]))) for rows in groups]
        return cp.sum_squares(w) + sum(losses), []

    assert_optimal(entry, *loops.data(24, 3))
    assert len(structure_of(entry, *loops.data(60, 3)).blocks) <= 3


def test_convex_and_other_terms_of_one_pattern_stay_apart():
    """A bag's output is its largest, so the hinge is convex for the negative bags alone."""

    class Bags(MarginFormulation):
        nonconvex = True

        def primal(self, data):
            (f,), y = data.outputs, data.y.value
            bags = [
                rows for label in (1, -1) for rows in np.array_split(np.flatnonzero(y == label), 8)
            ]
            losses = [cp.pos(1 - y[rows[0]] * cp.max(f[rows])) for rows in bags if len(rows)]
            return cp.Problem(cp.Minimize(cp.sum_squares(data.w[0]) / 2 + sum(losses)))

    assert Classifier(Bags()).fit(*loops.data(48, 3)).certificate_.ok


def test_scalar_slacks_keep_their_names_and_values():
    X, y = loops.data(20, 3)
    model = fitted(loops.slack_by_row, X, y)
    found = [model.planes_[0].state[f"xi_{i}"] for i in range(20)]
    assert found == pytest.approx(np.maximum(1 - y * model.decision_function(X), 0), abs=1e-6)


LOOK_ALIKES = {
    "a branch on the label": lambda X, y, w, b, f, i: (
        cp.pos(1 - f[i]) if y.value[i] > 0 else 2 * cp.pos(1 + f[i])
    ),
    "two exponents": lambda X, y, w, b, f, i: cp.pos(1 - y[i] * f[i]) ** (1 + i % 2),
    "signs inside a square": lambda X, y, w, b, f, i: ((-1) ** i * cp.pos(1 - y[i] * f[i])) ** 2,
    "outputs built anew": lambda X, y, w, b, f, i: cp.pos(1 - y[i] * (X @ w + b)[i]),
    "an inner loop": lambda X, y, w, b, f, i: cp.pos(
        1 - y[i] * (sum(w[j] * X[i, j] for j in range(w.size)) + b)
    ),
    "slices of one entry": lambda X, y, w, b, f, i: cp.pos(1 - y[i] * f[i : i + 1]),
    "a norm in each row": lambda X, y, w, b, f, i: cp.pos(1 - y[i] * f[i] + 0.1 * cp.norm(w)),
}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_terms_that_look_alike_keep_their_meaning(name, kernel):
    assert_optimal(loops.summed(LOOK_ALIKES[name]), *loops.data(14, 7), kernel)


@pytest.mark.parametrize("name", ["loss +=", "constraint by row"])
def test_a_wrong_join_is_not_certified(name, monkeypatch):
    gathered = Joiner._gathered

    def with_reversed_labels(self, alike):
        found = gathered(self, alike)
        return -found if found.name() == "y" else found

    monkeypatch.setattr(Joiner, "_gathered", with_reversed_labels)
    with collected_warnings() as notes:
        assert not fitted(loops.ROWS[name], *loops.data(20, 3)).certificate_.ok
    assert notes


@pytest.mark.parametrize("name", ["w @ X[i] + b", "constraint by row", "norm_inf of groups"])
def test_a_loop_is_verified_and_dualized(name):
    model = loops.formulation((loops.ROWS | loops.GROUPS)[name])
    assert verify(model, seed=0).ok
    assert "maximise" in str(dualize(model)).replace("maximize", "maximise")


def test_hinges_that_stay_apart_are_not_compared_pair_by_pair(monkeypatch):
    calls, ratio, x = [], blocks.ratio, cp.Variable(200)
    monkeypatch.setattr(blocks, "ratio", lambda *pair: calls.append(1) or ratio(*pair))
    analyse(cp.Problem(cp.Minimize(sum(cp.pos(1 - x[i]) for i in range(200)))))
    assert len(calls) < 5 * 200


@pytest.mark.parametrize("seed", range(random_models.LOOPS_FROM, random_models.LOOPS_FROM + 6))
def test_random_formulations_in_loops(seed):
    assert random_models.outcome(seed).partition(":")[0] not in random_models.FAILURES


class Wave(MarginFormulation):
    """Wave-MvSVM, with slacks or with `pos`."""

    multi_view, nonconvex = True, True
    slacks: bool = True
    a: float = 1.0

    def primal(self, data):
        gap, constraints = data.outputs[0] - data.outputs[1], []
        objective = 0.1 * cp.sum_squares(gap)
        for k, (w, f) in enumerate(zip(data.w, data.outputs)):
            u = cp.pos(1 - cp.multiply(data.y, f))
            if self.slacks:
                u = cp.Variable(f.size, name=f"zeta_{k}")
                constraints += [cp.multiply(data.y, f) >= 1 - u, u >= 0]
            loss = 1 - 1 / (1 + cp.multiply(cp.square(u), cp.exp(self.a * u)))
            objective += cp.sum_squares(w) / 2 + 4 * data.weights @ loss
        return cp.Problem(cp.Minimize(objective), constraints)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_slacks_under_a_smooth_loss_take_the_rounds_that_pos_takes(kernel):
    X, y = loops.data(40, 6)
    views = [X[:, :3], X[:, 3:]]
    printed, short = (Classifier(Wave(each), kernel=kernel).fit(views, y) for each in (True, False))
    assert printed.certificate_.ok
    assert printed.certificate_.history == pytest.approx(short.certificate_.history)
    assert printed.planes_[0].state["zeta_0"].min() == 0


def test_a_slack_stays_if_its_loss_can_fall():
    xi, f = cp.Variable(3), cp.Variable(3)

    def replaced(loss, *constraints):
        problem = cp.Problem(cp.Minimize(cp.sum(loss)), [xi >= 1 - f, *constraints])
        structure = analyse(problem)
        return without_slack(structure, structure.reader.unknowns_of(xi)[0])[0]

    assert not replaced(1 - cp.exp(-cp.square(xi)), xi >= 0).constraints
    for loss, *constraints in [
        (cp.multiply(cp.square(xi), cp.exp(-xi)), xi >= 0),
        (1 - cp.exp(-cp.square(xi)), xi >= -1),
        (1 - cp.exp(-cp.square(xi)), xi >= 0, xi <= 2),
        (-1 / (xi - 1), xi >= 0),
        (1 - cp.exp(-((xi - 1) ** 6)), xi >= 0),
    ]:
        with pytest.raises(Unsupported):
            replaced(loss, *constraints)
