"""Minimise a quadratic in the kernel weights, plus their own terms, under their own constraints."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from ....analysis import piecewise
from ....analysis.affine import Affine, Part
from ....analysis.explicit import Values
from ....analysis.kernel_weights import KernelLearning
from ....analysis.losses.coefficients import INFINITY, MINUS_ONE, ONE, ZERO, Coefficient
from ....analysis.reduction import Multipliers
from ....analysis.unknowns import Unknown, places_of, unstacked
from ...duality.derived import pose_primal
from .. import backends

# An interior-point method gives no exact zeros. Weights that sum to at most this share count as 0.
NOISE = 1e-8


@dataclass(frozen=True)
class WeightIterate:
    """`cost` is the value of the weights' own terms, and `prices` the multipliers of mu itself."""

    mu: np.ndarray
    cost: float
    values: Values
    multipliers: Multipliers
    prices: np.ndarray


class WeightProblem:
    """The problem is put into conic form once. Only its objective changes between steps."""

    def __init__(self, form: KernelLearning) -> None:
        own, count = form.of_weights, len(form.weights)
        self.unknowns = own.unknowns
        self.D = sparse.csr_array(np.vstack([mu.columns(own.unknowns) for mu in form.weights]))
        self.offsets = np.array([np.sum(mu.offset.value) for mu in form.weights], dtype=float)
        mu, variable = Unknown("mu", count), cp.Variable(count)
        parts = [
            Part(ONE, Coefficient(self.D[:, span]), None, x)
            for x, span in places_of(own.unknowns).items()
        ]
        defined = Affine(count, tuple(parts), Coefficient(self.offsets)).minus(Affine.of(mu))
        blocks = [
            piecewise.box_block("inequality", Affine.of(mu).times(MINUS_ONE), ZERO, INFINITY),
            piecewise.box_block("equality", defined, -INFINITY, INFINITY),
        ]
        whole = replace(own, unknowns=[*own.unknowns, mu], blocks=own.blocks + blocks)
        self.posed = pose_primal(whole, given={mu: variable})
        problem = self.posed.problem
        self.settings = backends.SETTINGS["clarabel"] | ({} if problem.is_qp() else backends.CONES)
        self.data, self.chain, self.inverse = problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts=dict(self.settings)
        )
        self.columns = self.data["param_prob"].var_id_to_col[variable.id] + np.arange(count)
        size = len(self.data["c"])
        self.P = sparse.csc_array(self.data.get("P", (size, size)), dtype=float)
        self.constant = float(self.inverse[-1]["offset"])

    def minimise(
        self, slope: np.ndarray, H: np.ndarray | None, scale: float
    ) -> WeightIterate | None:
        """With the added terms slope'mu + mu'H mu / 2. `scale` is the size of the objective."""
        c, P = self.data["c"].copy(), self.P
        c[self.columns] += slope
        if H is not None:
            i, j = np.nonzero(H)
            P = P + sparse.csc_array((H[i, j], (self.columns[i], self.columns[j])), shape=P.shape)
        data, problem = self.data | {"c": c / scale, "P": P / scale}, self.posed.problem
        answer = self.chain.solve_via_data(problem, data, False, False, self.settings)
        solution, x = self.chain.invert(answer, self.inverse), np.array(answer.x)
        if solution.status not in cp.settings.SOLUTION_PRESENT or not np.isfinite(x).all():
            return None
        problem.unpack(solution)
        *multipliers, _, (prices,) = ([scale * a for a in b] for b in self.posed.multipliers())
        cost = self.constant + float(self.data["c"] @ x + x @ (self.P @ x) / 2)
        found = self.posed.values()
        stacked = self._with_exact_zeros(np.concatenate([found[each] for each in self.unknowns]))
        mu = np.maximum(self.D @ stacked + self.offsets, 0)
        return WeightIterate(mu, cost, unstacked(stacked, self.unknowns), multipliers, prices)

    def _with_exact_zeros(self, x: np.ndarray) -> np.ndarray:
        """For the weights that are multiples of single entries of the user's variables."""
        mu = np.maximum(self.D @ x + self.offsets, 0)
        order = np.argsort(mu)
        small = order[np.cumsum(mu[order]) <= NOISE * mu.sum()]
        small = small[(np.diff(self.D.indptr)[small] == 1) & (self.offsets[small] == 0)]
        x[self.D.indices[self.D.indptr[small]]] = 0
        return x
