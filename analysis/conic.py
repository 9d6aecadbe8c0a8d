"""Any other convex term or constraint, in the conic form that cvxpy gives it."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import (
    PerspectiveAtom,
    Power,
    indicator,
    nonneg_wrap,
    nonpos_wrap,
    symmetric_wrap,
)
from ..errors import SolveError
from .affine import Affine, Unsupported
from .epigraphs import Epigraphs
from .losses.coefficients import Coefficient, Operation, constant_value
from .losses.cones import Cones
from .trees import Node, rewritten, with_constraints


def conic(source: Node, weight: Coefficient | None, into: Epigraphs) -> Affine:
    """Add the block of a constraint, or of sum(weight * term), and return what is left: c'x + d.

    The affine expressions inside it stay outside the conic form, so that they keep their rows.
    """
    placeholders: dict[cp.Variable, cp.Expression] = {}
    implied: list[cp.Constraint] = []
    copy = _with_placeholders(source, placeholders, implied)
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


def _with_placeholders(
    source: Node, placeholders: dict[cp.Variable, cp.Expression], implied: list[cp.Constraint]
) -> Node:
    """A copy with a new variable for each affine expression, which is noted in `placeholders`.

    The constraints inside its terms are added to `implied`.
    """

    def copied(node: Node) -> Node:
        return rewritten(node, replacement)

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

    return copied(source)
