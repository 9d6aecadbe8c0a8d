"""What every loss offers."""

from collections.abc import Sequence

import numpy as np

from .algebra import Algebra, Operands, Statement

Arrays = Sequence[np.ndarray]  # one for each argument of a loss


class Loss:
    """A convex function g(t) = max over a of a't - g*(a). A constraint is 0 where it holds.

    Weak duality rests on two methods: `project` must return a point of the domain of g*, and
    `conjugate` must not underestimate g* there. These are in NumPy, and share nothing with
    `as_conjugate`, which states the dual that is solved and printed.
    """

    kind: str
    letter = "alpha"  # the usual name of its multipliers
    is_smooth = False  # whether Newton's method can take it

    def conjugate(self, a: Arrays) -> float:
        """g*(a), for an a in its domain."""
        raise NotImplementedError

    def project(self, a: Arrays) -> list[np.ndarray]:
        """A point of the domain of g* that is near a, and is a itself if that is one."""
        raise NotImplementedError

    def bounds(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """A box around the domain of g*, for one argument of this size."""
        return np.full(size, -np.inf), np.full(size, np.inf)

    def gradient(self, t: Arrays) -> list[np.ndarray]:
        """The multipliers that go with t where g is smooth, and a guess at them elsewhere."""
        return self.project([np.zeros(len(each)) for each in t])

    def as_primal(self, t: Operands, write: Algebra) -> Statement:
        """g(t), for cvxpy or for print: a term, and the constraints that it needs."""
        raise NotImplementedError

    def as_conjugate(self, a: Operands, write: Algebra) -> Statement:
        """g*(a), for cvxpy or for print: a term, and the constraints of its domain."""
        raise NotImplementedError

    # Only a loss that `is_smooth` needs the two methods below. It has one argument.

    def value(self, t: np.ndarray) -> float:
        """g(t)."""
        raise NotImplementedError

    def second(self, t: np.ndarray) -> np.ndarray:
        """The diagonal of the Hessian, which has no other entries."""
        raise NotImplementedError
