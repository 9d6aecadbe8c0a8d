"""The dual of any convex problem, from the cone program that cvxpy would hand to Clarabel.

That program is  min c'x  subject to  b - Ax in K,  and its dual is  max -b'z  subject to
A'z + c = 0 and z in the dual cone K*. The multiplier of the equality is -x.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse


def derive_conic(problem: cp.Problem) -> tuple[cp.Problem, Callable[[], None], list[str]]:
    """The dual problem, its recovery, and the kinds of cone that make up K."""
    # A copy, since cvxpy caches a problem's compiled form whatever the options.
    copy = cp.Problem(problem.objective, problem.constraints)
    data, chain, inverse = copy.get_problem_data(
        cp.CLARABEL, ignore_dpp=True, solver_opts={"use_quad_obj": False}
    )
    A, b, c, dims = data["A"], data["b"], data["c"], data["dims"]
    z = cp.Variable(len(b), name="z")
    stationary = A.T @ z + c == 0
    objective = inverse[-1]["offset"] - b @ z

    def recover() -> None:
        x = -np.ravel(stationary.dual_value)
        answer = SimpleNamespace(
            status="Solved", x=x, z=z.value, obj_val=c @ x, solve_time=0.0, iterations=0
        )
        copy.unpack_results(answer, chain, inverse)

    minimum = isinstance(problem.objective, cp.Minimize)
    goal = cp.Maximize(objective) if minimum else cp.Minimize(-objective)
    kinds = {
        "zero": dims.zero,
        "non-negative": dims.nonneg,
        "second-order": dims.soc,
        "semidefinite": dims.psd,
        "exponential": dims.exp,
        "power": dims.p3d or dims.pnd,
    }
    dual = cp.Problem(goal, [stationary, *_dual_cones(z, dims)])
    return dual, recover, [kind for kind, present in kinds.items() if present]


def _dual_cones(z: cp.Variable, dims: Any) -> list[cp.Constraint]:
    position = dims.zero

    def take(count: int) -> cp.Expression:
        nonlocal position
        position += count
        return z[position - count : position]

    cones = [take(dims.nonneg) >= 0] if dims.nonneg else []
    for size in dims.soc:
        cones.append(cp.SOC(take(1)[0], take(size - 1)))
    for order in dims.psd:
        cones.append(_unpacked(take(order * (order + 1) // 2), order) >> 0)
    if dims.exp:
        triples = take(3 * dims.exp)
        u, v, w = triples[0::3], triples[1::3], triples[2::3]
        cones.append(cp.ExpCone(u - v, -u, w))
    for power in dims.p3d:
        cones.append(cp.PowCone3D(take(1) / power, take(1) / (1 - power), take(1), power))
    for powers in map(np.asarray, dims.pnd):
        cones.append(cp.PowConeND(take(len(powers)) / powers, take(1)[0], powers))
    return cones


def _unpacked(triangle: cp.Expression, order: int) -> cp.Expression:
    """Clarabel stores the upper triangle by columns, with off-diagonal entries times sqrt(2)."""
    column, row = np.tril_indices(order)
    values = np.tile(np.where(row == column, 0.5, np.sqrt(0.5)), 2)
    cells = np.r_[row + order * column, column + order * row]
    spread = sparse.csr_array((values, (cells, np.tile(np.arange(len(row)), 2))))
    return cp.reshape(spread @ triangle, (order, order), order="F")
