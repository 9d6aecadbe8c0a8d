"""The trace U(mu) that bounds the Rademacher complexity of a manifold-regularised kernel class.

With K = sum_j mu_j K_j, the penalty matrix M = manifold * L, and E selecting the labelled rows,
G = (I + M K)^-1 E and U = tr(E'K G). U is concave in mu, with derivatives tr(G'K_j G).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from .kernels import Matrix
from .mixing import best_weights, dual_norm, uniform_weights

ROUNDS = 2000


@dataclass(frozen=True)
class Trace:
    features: list[np.ndarray]
    M: Matrix
    labelled: np.ndarray

    def at(self, mu: np.ndarray) -> tuple[float, np.ndarray]:
        """U and its gradient."""
        Phi = np.hstack([np.sqrt(weight) * each for weight, each in zip(mu, self.features)])
        K, identity = Phi @ Phi.T, np.eye(len(Phi))
        G = np.linalg.solve(identity + self.M @ K, identity[:, self.labelled])
        gradient = [np.sum((G.T @ each) ** 2) for each in self.features]
        return float(np.sum(K[:, self.labelled] * G)), np.array(gradient)

    def maximum(self, p: float) -> tuple[float, np.ndarray]:
        """An upper bound on U over |mu|_p <= 1, tight to 1e-6 as a rule, and its maximiser."""
        mu = uniform_weights(len(self.features), p)
        for _ in range(ROUNDS):
            value, gradient = self.at(mu)
            slack = max(dual_norm(gradient, p) - mu @ gradient, 0)  # by concavity
            if slack <= 1e-6 * value:
                break
            mu = best_weights(mu * np.sqrt(gradient), p)
        return value + slack, mu


def khintchine(r: float) -> float:
    """eta_r = 2 (Gamma(r + 1/2) / sqrt(pi))^(1/r), the 2r-th Gaussian moment to the power 1/r."""
    return float(2 * np.exp((gammaln(r + 0.5) - np.log(np.pi) / 2) / r))
