"""The steps that lead to a dual: slacks, the Lagrangian and its conditions.

They are (23) to (26) of Xie and Sun.
"""

import cvxpy as cp
import numpy as np

from ...analysis.affine import Coefficient, close, ratio
from ...analysis.blocks import Block
from ...analysis.losses import Box, Maximum
from . import functions
from .derivation import Derivation
from .formulas import SCALAR, ZERO, Call, Formula, Symbol
from .statements import Program, Relation, Sections, as_lines, equation, related

LAGRANGIAN = Formula.of(Call(SCALAR, "lagrangian", ()))


class LagrangianSteps:
    """`multipliers` gives the multiplier of each constraint of `primal` that has just one."""

    def __init__(self, derivation: Derivation) -> None:
        self.writer = derivation.writer
        self.beside = derivation.names.beside
        self.structure = structure = derivation.structure
        self.primal = Program("minimise", derivation.objective())
        self.lagrangian = ZERO  # the objective joins it at the end
        self.multipliers: dict[Relation, Formula] = {}
        self.domain: list[Relation] = []
        self.slackness: list[Relation] = []
        self.stationarity: list[Relation] = []
        self._unplaced = dict(structure.slacks)  # the user's slacks that no block has taken yet
        for x in structure.unknowns:
            gradient = derivation.gradient(x, lambda t: self.writer.affine(t).factor())
            self._stationary(self.writer.symbol(x), gradient)
        for block, a in derivation.blocks:
            t = [self.writer.affine(argument) for argument in block.arguments]
            if isinstance(block.loss, Box):
                self._add_box(block, block.loss, t[0], a[0])
            elif isinstance(block.loss, Maximum):
                self._add_maximum(block, block.loss, t, a)
            else:
                self._add_other(block, t, a)
        self.lagrangian = self.primal.objective + self.lagrangian

    def sections(self) -> Sections:
        lagrangian = as_lines([equation(LAGRANGIAN, self.lagrangian)])
        return {
            "Lagrangian": lagrangian + as_lines(self.domain, "with"),
            "Stationarity": as_lines(self.stationarity),
            "Complementary slackness": as_lines(self.slackness),
        }

    def _stationary(self, x: Formula, gradient: Formula) -> None:
        partial = Formula.of(Call(x.shape, "partial", (LAGRANGIAN, x)))
        self.stationarity.append(equation(partial, gradient.positive_first(), ZERO))

    def _at_most(self, t: Formula, bound: Formula, a: Formula, sign: str = "<=") -> None:
        """The constraint t <= bound, or t = bound, with the multiplier a."""
        relation = related(t, sign, bound) if t or sign == "==" else related(bound, ">=", ZERO)
        self.primal.constraints.append(relation)
        self.multipliers[relation] = a
        excess = t - bound
        if all(each.number < 0 for each in excess.products):
            self.lagrangian -= a.T * (-excess).factor()
            excess = -excess
        else:
            self.lagrangian += a.T * excess.factor()
        if sign != "==":
            self.domain.append(related(a, ">=", ZERO))
            self.slackness.append(equation(a.diagonal() * excess.factor(), ZERO))

    def _own_slack(self, block: Block, loss: Box, sign: int = 0) -> Formula:
        """The user's slack for the side of this sign, or for both sides. ZERO if there is none."""
        t = block.argument
        for slack, pieces in self._unplaced.items():
            slopes = set()
            for piece in pieces:
                slope = ratio(piece, t)
                offset = piece.offset.value
                if slope and close(offset + loss.epsilon.value, slope.value * t.offset.value):
                    slopes.add(slope.value)
                elif piece.parts or np.any(offset):
                    break
            else:
                fits = slopes == {sign} if sign else len(slopes) == 2
                if fits and isinstance(block.source, cp.Constraint):
                    del self._unplaced[slack]
                    return self.writer.symbol(slack)
        return ZERO

    def _add_box(self, block: Block, loss: Box, t: Formula, a: Formula) -> None:
        """The slack q bounds t on one side or both, at a linear cost, or else at a squared one.

        A loss with both costs takes the square on a further variable r, and so does a plain square.
        """
        is_open = np.all(np.isinf(loss.high.value))
        two_sided = np.any(loss.low.value)
        curved = np.any(loss.curvature.value)
        if loss.kind == "pinball" and two_sided:
            return self._add_pinball(block, loss, t, a)
        epsilon = self.writer.column(loss.epsilon, loss.size)
        has_cost = curved or not is_open
        q = self._own_slack(block, loss, 0 if two_sided else 1) if has_cost else ZERO
        is_equality = is_open and two_sided and not (epsilon or q)
        r = ZERO
        if curved and (is_equality or not is_open):
            r = self.beside(a, "r")
            self._square(r, loss, a)
        if is_equality:
            return self._at_most(t, r, a, "==")
        if has_cost and not q:
            q = self.beside(a, "eta" if two_sided else "q")
        pull = a
        if two_sided:
            pull = sum(self._two_sides(t - r, epsilon, a, q, q), ZERO)
        else:
            self._at_most(t - epsilon, r + q, a)
        if not is_open:
            self._price(q, loss.high, pull, self.beside(a, "sigma" if two_sided else "lambda"))
        elif curved:
            self._square(q, loss, pull)
        return None

    def _square(self, r: Formula, loss: Box, pull: Formula) -> None:
        stiffness = self.writer.diagonal(loss.curvature) ** -1
        self.primal.objective += functions.quadratic(r, stiffness) * 0.5
        self._stationary(r, stiffness * r - pull)

    def _two_sides(
        self, t: Formula, epsilon: Formula, a: Formula, *bounds: Formula
    ) -> list[Formula]:
        """Bound -t and t. Return their multipliers, the paper's beta_1 and beta_2."""
        below, above = betas = [self.beside(a, "beta", index) for index in "12"]
        for side, bound, beta in zip((-t, t), bounds, betas):
            self._at_most(side.positive_first() - epsilon, bound, beta)
        self.domain.append(equation(a, above - below))
        return betas

    def _add_pinball(self, block: Block, loss: Box, t: Formula, a: Formula) -> None:
        """t <= q and -t <= q / tau, unless the two sides have slacks or weights of their own."""
        write = self.writer
        ends = (-loss.low, loss.high)
        per_weight = write.diagonal(loss.weight) ** -1
        slopes = [(write.diagonal(end) * per_weight).positive_first() for end in ends]
        own = [self._own_slack(block, loss, sign) for sign in (-1, 1)]
        if all(each.is_scalar for each in slopes) and not any(own):
            q = self._own_slack(block, loss) or self.beside(a, "q")
            down, up = (each**-1 for each in slopes)
            below, above = self._two_sides(t, ZERO, a, down * q, up * q)
            self._linear(q, loss.weight, down * below + up * above)
            return
        slacks = [q or self.beside(a, "q", index) for q, index in zip(own, "12")]
        betas = self._two_sides(t, ZERO, a, *slacks)
        for index, q, end, beta in zip("12", slacks, ends, betas):
            self._price(q, end, beta, self.beside(a, "sigma", index))

    def _add_maximum(self, block: Block, loss: Maximum, t: list[Formula], a: list[Formula]) -> None:
        """A slack above every piece. It is the user's own, if the pieces were its constraints."""
        own = [x for x, pieces in self.structure.slacks if pieces[0] is block.argument]
        whole = Formula.of(Symbol(a[0].shape, block.name))  # its subscript is that of no piece
        q = self.writer.symbol(own[0]) if own else self.beside(whole, "q")
        for piece, each in zip(t, a):
            self._at_most(piece, q, each)
        self._linear(q, loss.weight, sum(a, ZERO))

    def _linear(self, q: Formula, weight: Coefficient, pull: Formula) -> None:
        """A slack with a linear cost, whose constraints have the multipliers `pull` in all."""
        cost = self.writer.column(weight, q.height)
        self.primal.objective += cost.factor().T * q
        self._stationary(q, cost - pull)

    def _price(self, q: Formula, weight: Coefficient, pull: Formula, floor: Formula) -> None:
        """The same with q >= 0, which has the multiplier `floor`."""
        self._linear(q, weight, pull + floor)
        self._at_most(ZERO, q, floor)

    def _add_other(self, block: Block, t: list[Formula], a: list[Formula]) -> None:
        write = self.writer
        loss = block.loss
        if write.gradient(loss, t[0]):
            r = self.beside(a[0], "r")
            self.primal.objective += loss.as_primal([r], write)[0]
            self._at_most(t[0], r, a[0], "==")
            self._stationary(r, write.gradient(loss, r) - a[0])
            return
        # The loss is the largest value of a't - g*(a), and the optimal a attains it.
        value, constraints = loss.as_primal(t, write)
        conjugate, domain = loss.as_conjugate(a, write)
        metrics = map(write.inner_metric, block.arguments)
        pairing = sum((x.T * M * each.factor() for x, M, each in zip(a, metrics, t)), ZERO)
        self.primal.objective += value
        self.primal.constraints += constraints
        self.lagrangian += pairing - conjugate - value
        self.domain += domain
        self.slackness.append(equation(pairing - conjugate, value))
