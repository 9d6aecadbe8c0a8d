"""A convex problem that touches a non-convex one at a point.

It lies above it, except for the smooth losses that `smooth_models` replaces.
"""

from collections.abc import Callable
from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..analysis.affine import Unsupported
from ..analysis.curves import Curve
from ..analysis.describing import describe
from ..analysis.evaluation import Evaluation
from ..analysis.jets import Jet, rule_of
from ..analysis.reader import Reader, jacobians
from ..analysis.structure import Structure
from ..cvxpy_internals import AddExpression, AffAtom, Atom, DivExpression, Elementwise, Inequality
from ..errors import SolveError
from ..geometry.kernels import Matrix
from .smooth_models import model_at, smooth_curve, starting_model

ValueOf = Callable[[cp.Expression], np.ndarray]
WHAT_WORKS = (
    " A non-convex term must be a cp.minimum of convex pieces, convex minus convex, a monotone "
    "function of these, or in the objective an elementwise function of one affine expression. A "
    "non-convex constraint must be an inequality. For a product or ratio "
    "of variables, hold one of them fixed with state and update_state."
)


def majorised(structure: Structure, at: Evaluation | None) -> cp.Problem:
    """The majoriser that touches the problem at this point.

    With None it is the convex problem to start from: a cap is removed, a smooth loss becomes a
    square, and any other term or constraint that is not convex is left out.
    """
    return _Majoriser(node_values(at) if at else None, structure.reader).of(structure.problem)


def slopes(at: Evaluation) -> list[Matrix]:
    """What the majoriser takes from the point: the tangents' slopes and the active pieces."""
    builder = _Majoriser(node_values(at), at.structure.reader)
    builder.of(at.structure.problem)
    return builder.slopes


def node_values(at: Evaluation) -> ValueOf:
    """The nodes' values, with each w in the coordinates that the primal sees."""
    plain = Evaluation(replace(at.structure, invariant=frozenset()), at.point)
    return lambda node: np.reshape(plain.value(node), node.shape)


def _linearised(
    atom: cp.Expression, at: dict[int, np.ndarray]
) -> tuple[np.ndarray, dict[int, sparse.csr_array]]:
    """As `jacobians`. cvxpy gives none at the edge of a domain, even for a cube at zero."""
    try:
        return jacobians(atom, at)
    except Unsupported:
        rule = rule_of(atom) if len(atom.args) == 1 else None
        if rule is None:
            raise
    with np.errstate(all="ignore"):
        jet = rule(Jet(np.ravel(at[0], order="F"), 1.0))
    if not np.isfinite(jet.value + jet.slope).all():
        raise Unsupported
    return np.asarray(jet.value), {0: sparse.csr_array(sparse.diags(jet.slope))}


class _Majoriser:
    def __init__(self, value: ValueOf | None, reader: Reader) -> None:
        self.value, self.reader, self.count = value, reader, 0
        self.in_objective = False
        self.slopes: list[Matrix] = []

    def of(self, problem: cp.Problem) -> cp.Problem:
        constraints = []
        for each in problem.constraints:
            if each.is_dcp() or not isinstance(each, Inequality):
                constraints.append(each)
            elif self.value is not None:
                constraints.append(
                    self.majorise(each.args[0], 1) <= self.majorise(each.args[1], -1)
                )
        self.in_objective = True  # a constraint needs a true bound, to keep each round feasible
        return cp.Problem(cp.Minimize(self.majorise(problem.objective.expr, 1)), constraints)

    def majorise(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A convex expression above the node, or with sign -1 a concave one below it."""
        if node.is_convex() if sign > 0 else node.is_concave():
            return node
        if not isinstance(node, Atom):
            raise self._refusal(node)
        curve = smooth_curve(node, self.reader) if self.in_objective else None
        if curve:
            return self._smooth(curve, sign)
        if isinstance(node, AffAtom) and not (node.is_atom_convex() or node.is_atom_concave()):
            if type(node) is DivExpression or not all(arg.is_affine() for arg in node.args):
                raise self._refusal(node)
            return node  # a product of two variables, which must be convex with the other squares
        if type(node) is (cp.minimum if sign > 0 else cp.maximum):
            return self._active_piece(node, sign)
        if self.value is None and not isinstance(node, AffAtom):
            return cp.Constant(np.zeros(node.shape))
        if node.is_atom_convex() if sign > 0 else node.is_atom_concave():
            return node.copy([self._argument(node, k, sign) for k in range(len(node.args))])
        if node.is_atom_convex() or node.is_atom_concave():
            return self._tangent(node, sign)
        raise self._refusal(node)

    def _argument(self, node: cp.Expression, k: int, sign: int) -> cp.Expression:
        if node.args[k].is_affine():
            return node.args[k]
        if not (node.is_incr(k) or node.is_decr(k)):
            raise self._refusal(node)
        return self.majorise(node.args[k], sign if node.is_incr(k) else -sign)

    def _named(self, letter: str, numbers: np.ndarray) -> cp.Constant:
        self.count += 1
        return cp.Constant(numbers, name=f"{letter}_{self.count}")

    def _smooth(self, curve: Curve, sign: int) -> cp.Expression:
        if self.value is None:
            model = starting_model(curve, sign)
        else:
            t = np.ravel(self.value(curve.argument), order="F")
            model = model_at(curve, t, sign)
            self.slopes += [1.0 * (t >= place) * (sign * jump < 0) for place, jump in curve.kinks]
        convex = model.expression(curve.argument, self._named)
        return convex if sign > 0 else -convex

    def _active_piece(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A minimum lies under whichever of its pieces is the least at the point."""
        varying = [arg for arg in node.args if not arg.is_constant()]
        if self.value is None:
            capped = len(varying) == 1 and not varying[0].is_affine()
            return self.majorise(varying[0], sign) if capped else cp.Constant(np.zeros(node.shape))
        pieces = [np.broadcast_to(self.value(arg), node.shape) for arg in node.args]
        active = np.argmin(sign * np.array(pieces), axis=0)
        self.slopes += [1.0 * (active == k) for k in range(len(pieces))]
        terms = [
            cp.multiply(self._named("m", 1.0 * (active == k)), self.majorise(arg, sign))
            for k, arg in enumerate(node.args)
        ]
        return AddExpression(terms)

    def _tangent(self, node: cp.Expression, sign: int) -> cp.Expression:
        """A concave function lies under its tangent, taken in its own arguments."""
        assert self.value is not None
        at = {k: self.value(arg) for k, arg in enumerate(node.args) if not arg.is_constant()}
        try:
            value, gradients = _linearised(node, at)
        except Unsupported:
            raise SolveError(
                f"There is no tangent to {describe(node)} at the current point. Add a small "
                "constant under a root or a logarithm."
            ) from None
        except (NotImplementedError, ValueError):
            raise SolveError(
                f"cvxpy has no gradient for {describe(node)}. Write it with other atoms, such as "
                "cp.max(cp.abs(x)) for the largest absolute value."
            ) from None
        self.slopes += gradients.values()
        terms = []
        for k, slope in gradients.items():
            inner = self._argument(node, k, sign)
            value = value - slope @ np.ravel(at[k], order="F")
            if isinstance(node, Elementwise) and inner.shape == node.shape:
                diagonal = slope.diagonal().reshape(node.shape, order="F")
                terms.append(cp.multiply(self._named("g", diagonal), inner))
            else:
                product = self._named("G", slope) @ cp.vec(inner, order="F")
                terms.append(cp.reshape(product, node.shape, order="F"))
        return AddExpression([*terms, self._named("h", value.reshape(node.shape, order="F"))])

    def _refusal(self, node: cp.Expression) -> SolveError:
        return SolveError(f"No convex majoriser is known for {describe(node)}.{WHAT_WORKS}")
