"""Any other convex term or constraint, in the conic form that cvxpy gives it."""

from dataclasses import dataclass, field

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
from .atoms import with_constraints
from .blocks import Block, Source
from .epigraphs import Epigraphs
from .losses.coefficients import Coefficient, Operation, constant_value
from .losses.cones import Cones


def conic(source: Source, weight: Coefficient | None, into: Epigraphs) -> Affine:
    """Add the block of a constraint, or of sum(weight * term), and return what is left: c'x + d.

    The affine expressions inside it stay outside the conic form, so that they keep their rows.
    """
    copier = _Copier(into)
    if weight is None:
        problem = cp.Problem(cp.Minimize(0), [copier.constraint(source)])
    else:
        entries = cp.vec(copier.expression(source), order="F")
        problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(weight.value, entries))))
    if not problem.is_dcp() or not copier.placeholders:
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
    for placeholder, argument in copier.placeholders:
        if placeholder.id in starts:
            placed.append((np.arange(placeholder.size) + starts[placeholder.id], argument))
            own[placed[-1][0]] = False
    if own.any():
        placed.append((np.flatnonzero(own), into.unknown("u", int(own.sum()), source)))
    slack = Affine(A.shape[0], (), Coefficient(-data["b"], Operation.UNNAMED))
    cost = Affine(1, (), Coefficient(float(inverse[-1]["offset"]), Operation.UNNAMED))
    for columns, argument in placed:
        slack = slack.plus(
            argument.mapped(Coefficient(sparse.csr_array(A[:, columns]), Operation.UNNAMED))
        )
        if c[columns].any():
            cost = cost.plus(argument.mapped(Coefficient(c[columns], Operation.UNNAMED).as_row()))
    into.blocks.append(Block(Cones(data["dims"]), (slack,), source))
    into.implied += copier.implied
    return cost


@dataclass
class _Copier:
    """Copies a tree with a placeholder variable for each affine expression in it."""

    into: Epigraphs
    placeholders: list[tuple[cp.Variable, Affine]] = field(default_factory=list)
    implied: list[cp.Constraint] = field(default_factory=list)

    def constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        if isinstance(constraint, cp.FiniteSet):  # cvxpy calls it convex, and adds integers
            raise Unsupported
        return constraint.copy([self.expression(arg) for arg in constraint.args])

    def expression(self, node: cp.Expression) -> cp.Expression:
        if node.is_constant():
            plain = not node.parameters() and not node.variables()
            return node if plain else cp.Constant(constant_value(node))
        if node.is_affine():
            return self._placeholder(node)
        if found := with_constraints(node):
            value, constraints = found
            self.implied += constraints
            met = indicator([self.constraint(each) for each in constraints])
            return self.expression(value) + (-met if node.is_concave() else met)
        if isinstance(node, PerspectiveAtom):
            return self._perspective(node)
        args = [self.expression(arg) for arg in node.args]
        if isinstance(node, Power) and node.p_used is not None and node.p.value % 1:
            # By default cvxpy rounds the exponent, and needs several cones for each entry.
            return cp.power(args[0], node.p.value, approx=False)
        return node.copy(args)

    def _placeholder(self, node: cp.Expression) -> cp.Expression:
        """It keeps the sign and the symmetry, on which cvxpy's rules depend."""
        found = cp.Variable(node.shape)
        self.placeholders.append((found, self.into.reader.affine(node)))
        if node.is_nonneg() or node.is_nonpos():
            found = nonneg_wrap(found) if node.is_nonneg() else nonpos_wrap(found)
        square = node.ndim == 2 and node.shape[0] == node.shape[1]
        return symmetric_wrap(found) if square and node.is_hermitian() else found

    def _perspective(self, node: cp.Expression) -> cp.Expression:
        """cvxpy needs a plain non-negative variable as the scale."""
        scale = cp.Variable(node.args[0].shape, nonneg=True)
        copies = {id(x): self._placeholder(x) for x in node.f.variables()}
        met = indicator([scale == self._placeholder(node.args[0])])
        return cp.perspective(node.f.tree_copy(copies), scale) + (met if node.is_convex() else -met)
