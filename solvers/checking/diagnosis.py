"""Say what kind of mistake a hand-written dual has, and where."""

from dataclasses import dataclass

import numpy as np

from ...language.base import Formulation
from ...language.subproblems import Subproblem
from .apart import Check


@dataclass(frozen=True)
class Finding:
    """`kind` is "constraint", "missing constraint", "objective", "recovery" or "parameter"."""

    kind: str
    where: str
    message: str


def diagnose(
    formulation: Formulation, subproblem: Subproblem, index: int, check: Check
) -> list[Finding]:
    return [_direction(check)]


def _direction(check: Check) -> Finding:
    if np.isnan(check.dual):
        return Finding(
            "objective", "", "The dual is infeasible or unbounded, or its solver failed."
        )
    if check.dual > check.primal:
        cause = "above the primal's: a constraint is missing or loose, or a penalty is too small"
    else:
        cause = "below the primal's: a constraint is too tight, or a penalty is too large"
    return Finding("objective", "", f"The dual's optimum is {cause}.")
