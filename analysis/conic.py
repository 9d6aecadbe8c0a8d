"""Any other convex term or constraint, in the conic form that cvxpy gives it:

    f(x) = min over u of  c'(x, u) + d   subject to   b - A(x, u) in K,

where K is a product of cones. The new unknowns u and the linear cost join the problem, and the
constraint becomes one block, whose multipliers lie in the dual cone K*.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import isqrt

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import (
    ConeDims,
    PerspectiveAtom,
    Power,
    indicator,
    nonneg_wrap,
    nonpos_wrap,
    symmetric_wrap,
)
from ..errors import SolveError
from .affine import Affine, Coefficient, Operation, Unsupported, constant_value
from .epigraphs import Epigraphs
from .loops import Substitutes
from .losses import (
    Algebra,
    Arrays,
    BlockMultipliers,
    Operand,
    Operands,
    Statement,
    Sublinear,
    grouped,
)
from .trees import Node, rewriter, with_constraints


def conic(source: Node, weight: Coefficient | None, into: Epigraphs) -> Affine:
    """Add the block of a constraint, or of sum(weight * term), and return what is left: c'x + d.

    The affine expressions inside it stay outside the conic form, so that they keep their rows.
    """
    copy, placeholders, implied = _with_placeholders(source)
    arguments = {x: into.reader.affine(node) for x, node in placeholders.items()}
    if weight is None:
        problem = cp.Problem(cp.Minimize(0), [copy])
    else:
        entries = cp.vec(copy, order="F")
        problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(weight.value, entries))))
    if not problem.is_dcp() or not placeholders:
        raise Unsupported
    try:
        data, _, inverse = problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts={"use_quad_obj": False}
        )
    except (cp.SolverError, ValueError) as error:
        name = type(source).__name__
        raise SolveError(f"cvxpy cannot put this {name} into conic form: {error}") from error
    A, c, starts = sparse.csc_array(data["A"]), data["c"], data["param_prob"].var_id_to_col
    own = np.ones(A.shape[1], dtype=bool)
    placed = []
    for placeholder, argument in arguments.items():
        if placeholder.id in starts:
            placed.append((np.arange(placeholder.size) + starts[placeholder.id], argument))
            own[placed[-1][0]] = False
    if own.any():
        placed.append((np.flatnonzero(own), into.unknown("u", int(own.sum()))))
    slack = Affine(A.shape[0], (), Coefficient(-data["b"], Operation.UNNAMED))
    cost = Affine(1, (), Coefficient(float(inverse[-1]["offset"]), Operation.UNNAMED))
    for columns, argument in placed:
        slack = slack.plus(
            argument.mapped(Coefficient(sparse.csr_array(A[:, columns]), Operation.UNNAMED))
        )
        if c[columns].any():
            cost = cost.plus(argument.mapped(Coefficient(c[columns], Operation.UNNAMED).as_row()))
    into.add_block(Cones(data["dims"]), source, slack)
    into.implied += implied
    return cost


def _with_placeholders(source: Node) -> tuple[Node, Substitutes, list[cp.Constraint]]:
    """A copy with a new variable for each affine expression.

    It comes with the expression of each such variable, and with the constraints inside its terms.
    """
    placeholders, implied = {}, []

    def copied(node: Node) -> Node:
        return rewriter(replacement)(node)

    def replacement(node: Node) -> Node | None:
        if isinstance(node, cp.FiniteSet):  # cvxpy calls it convex, and adds integers
            raise Unsupported
        if isinstance(node, cp.Constraint):
            return None
        if node.is_constant():
            plain = not node.parameters() and not node.variables()
            return node if plain else cp.Constant(constant_value(node))
        if node.is_affine():
            return placeholder(node)
        found = with_constraints(node)
        if found:
            value, constraints = found
            implied.extend(constraints)
            met = indicator(list(map(copied, constraints)))
            return copied(value) + (-met if node.is_concave() else met)
        if isinstance(node, PerspectiveAtom):  # cvxpy needs a plain variable as its scale
            scale = cp.Variable(node.args[0].shape, nonneg=True)
            met = indicator([scale == placeholder(node.args[0])])
            f = node.f.tree_copy({id(x): placeholder(x) for x in node.f.variables()})
            return cp.perspective(f, scale) + (met if node.is_convex() else -met)
        if isinstance(node, Power) and node.p_used is not None and node.p.value % 1:
            # By default cvxpy rounds the exponent, and needs several cones for each entry.
            return cp.power(copied(node.args[0]), node.p.value, approx=False)
        return None

    def placeholder(node: cp.Expression) -> cp.Expression:
        """It keeps the sign and the symmetry, on which cvxpy's rules depend."""
        found = cp.Variable(node.shape)
        placeholders[found] = node
        if node.is_nonneg() or node.is_nonpos():
            found = nonneg_wrap(found) if node.is_nonneg() else nonpos_wrap(found)
        square = node.ndim == 2 and node.shape[0] == node.shape[1]
        return symmetric_wrap(found) if square and node.is_hermitian() else found

    return copied(source), placeholders, implied


# --- The cones ---


@dataclass(frozen=True, eq=False)
class Cones(Sublinear):
    """The constraint that -t lies in K, which `dims` describes in Clarabel's order."""

    dims: ConeDims
    kind, letter = "conic", "z"

    def factors(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each run of equal cones: its name, a row of entries for each cone, and its exponents."""
        dims, start = self.dims, 0
        cones = [
            ("zero", dims.zero, ()),
            ("non-negative", dims.nonneg, ()),
            *(("second-order", size, ()) for size in dims.soc),
            *(("semidefinite", order * (order + 1) // 2, ()) for order in dims.psd),
            *[("exponential", 3, ())] * dims.exp,
            *(("power", 3, (power, 1 - power)) for power in dims.p3d),
            *(("power", len(powers) + 1, tuple(powers)) for powers in dims.pnd),
        ]
        for (name, size, powers), run in groupby(cones):
            if size:
                entries = start + np.arange(size * len(list(run))).reshape(-1, size)
                start += entries.size
                yield name, entries, np.array(powers, dtype=float)

    def project(self, a: Arrays) -> BlockMultipliers:
        whole = a[0].copy()
        for name, entries, powers in self.factors():
            z = whole[entries]
            if name == "non-negative":
                z = np.maximum(z, 0)
            elif name == "second-order":
                z[:, 0] = np.maximum(z[:, 0], np.linalg.norm(z[:, 1:], axis=1))
            elif name == "semidefinite":
                z = np.array([_nearest_semidefinite(each) for each in z])
            elif name == "exponential":  # -u exp(v/u - 1) <= w, with u < 0
                u, v, w = z.T
                u[:], w[:] = np.minimum(u, -1e-300), np.maximum(w, 1e-300)
                lowest = u * (1 + np.log(w) - np.log(-u))
                with np.errstate(over="ignore"):
                    raised = -u * np.exp(v / u - 1)
                by_w = (v < lowest) & (raised - w < lowest - v)
                w[by_w], v[~by_w] = raised[by_w], np.maximum(v, lowest)[~by_w]
            elif name == "power":
                z = _into_power_cone(z, powers)
            whole[entries] = z
        return [whole]

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        return self._membership(-t[0], write, dual=False)

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        return self._membership(a[0], write, dual=True)

    def _membership(self, x: Operand, write: Algebra, dual: bool) -> Statement:
        kinds = dict.fromkeys(name for name, _, _ in self.factors())
        return write.zero, write.in_cone(x, self.constraints, ", ".join(kinds), dual)

    def constraints(self, whole: cp.Expression, dual: bool) -> list[cp.Constraint]:
        """The vector lies in K, or in K* if `dual`."""
        found = []
        for name, entries, powers in self.factors():
            z = grouped(whole, entries)
            if name == "zero":
                found += [] if dual else [z == 0]
            elif name == "non-negative":
                found.append(z >= 0)
            elif name == "second-order":
                found.append(cp.SOC(z[:, 0], z[:, 1:], axis=1))
            elif name == "semidefinite":
                order = isqrt(2 * entries.shape[1])
                matrices = (_unpacking(order) @ whole[each] for each in entries)
                found += [cp.reshape(each, (order, order), order="F") >> 0 for each in matrices]
            elif name == "exponential":
                u, v, w = z[:, 0], z[:, 1], z[:, 2]
                found.append(cp.ExpCone(u - v, -u, w) if dual else cp.ExpCone(u, v, w))
            else:
                tiled = np.tile(powers, (len(entries), 1))
                base = z[:, :-1] / tiled if dual else z[:, :-1]
                if len(powers) == 2:
                    found.append(cp.PowCone3D(base[:, 0], base[:, 1], z[:, -1], powers[0]))
                else:
                    found += [cp.PowConeND(base[k], z[k, -1], powers) for k in range(len(tiled))]
        return found


def _into_power_cone(z: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Meet |last| <= prod((base / powers)^powers) in each row, by a small change of one entry.

    Near a base of zero the product is so steep that raising that base is by far the smallest.
    """
    base, last = np.maximum(z[:, :-1], 1e-300), z[:, -1]
    limit = np.prod((base / powers) ** powers, axis=1)
    with np.errstate(all="ignore"):
        excess = np.log(np.maximum(np.abs(last), limit)) - np.log(limit)
        rise = np.exp(np.log(base) + excess[:, None] / powers) - base
    cheapest = rise.argmin(axis=1)
    rows = np.flatnonzero(rise.min(axis=1) < np.abs(last) - limit)
    base[rows, cheapest[rows]] += rise[rows, cheapest[rows]]
    limit = np.prod((base / powers) ** powers, axis=1)
    return np.column_stack([base, np.clip(last, -limit, limit)])


def _nearest_semidefinite(packed: np.ndarray) -> np.ndarray:
    """The matrix with its negative eigenvalues set to zero, packed as it was."""
    order = isqrt(2 * len(packed))
    unpack = _unpacking(order)
    values, vectors = np.linalg.eigh((unpack @ packed).reshape(order, order))
    return unpack.T @ ((vectors * np.maximum(values, 0)) @ vectors.T).ravel()


def _unpacking(order: int) -> sparse.csr_array:
    """Clarabel stores the upper triangle by columns, with off-diagonal entries times sqrt(2)."""
    column, row = np.tril_indices(order)
    values = np.tile(np.where(row == column, 0.5, np.sqrt(0.5)), 2)
    cells = np.r_[row + order * column, column + order * row]
    return sparse.csr_array((values, (cells, np.tile(np.arange(len(row)), 2))))
