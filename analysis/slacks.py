"""Move the slack variables that were not eliminated, so that they meet their constraints.

A slack that is 1e-7 too small is feasible within any usual tolerance. But it hides C times that
much of the loss, which can be a large share of a tiny objective.
"""

from itertools import product

import cvxpy as cp
import numpy as np

from ..cvxpy_internals import Equality, Inequality, NonNeg, Zero
from .constraints import has_entries
from .evaluation import Evaluation
from .feasibility import holds_eliminated_slack
from .unknowns import Role, Unknown


def with_repaired_slacks(at: Evaluation) -> Evaluation:
    """The same planes, with each slack moved as far as its constraints demand.

    A constraint on a plane is always repaired. Any other is repaired only if that costs something,
    so a cap cannot lower a slack again. What is still violated counts as infeasibility.
    """
    structure = at.structure
    slacks = [x for x in structure.unknowns if x.role is Role.OTHER and x.variable is not None]
    if not slacks:
        return at
    planes = {id(x.variable) for x in structure.unknowns if x.role is not Role.OTHER}
    constraints = [
        (constraint, {id(x) for x in constraint.variables()})
        for constraint in structure.constraints
        if isinstance(constraint, Inequality | Equality | NonNeg | Zero | cp.SOC)
        and has_entries(constraint)
    ]
    constraints.sort(key=lambda each: not each[1] & planes)
    with_planes = {x for _, variables in constraints if variables & planes for x in variables}
    constraints = [each for each in constraints if not holds_eliminated_slack(each[0], structure)]
    slacks.sort(key=lambda x: -x.size)  # a row's own slack before a margin that all rows share
    for _ in slacks:  # moving one slack can break a constraint of another
        before = at
        for slack, (constraint, variables) in product(slacks, constraints):
            if id(slack.variable) in variables:
                moved = _repaired(constraint, slack, at, id(slack.variable) in with_planes)
                if moved and (variables & planes or moved.objective() > at.objective()):
                    at = moved
        if at is before:
            break
    return at


@np.errstate(all="ignore")
def _repaired(
    constraint: cp.Constraint, slack: Unknown, at: Evaluation, in_loss: bool
) -> Evaluation | None:
    """None if the constraint holds already, or if this slack cannot bring it nearer to holding.

    `in_loss` says that the slack shares a constraint with a plane, which kernel weights do not.
    """
    excess = _excess(constraint, at)
    if not excess.any():
        return None
    residual = _residual(constraint, at)

    def moved(step: np.ndarray) -> Evaluation:
        return Evaluation(at.structure, at.point.replaced({slack: at.point.values[slack] + step}))

    def change(step: np.ndarray) -> np.ndarray:
        return _residual(constraint, moved(step)) - residual

    # If residual i is slopes[i] * slack[entries[i]] + the rest, two steps reveal both arrays. A
    # third step confirms that form.
    slopes = change(np.ones(slack.size))
    entries = np.rint(np.nan_to_num(change(np.arange(slack.size)) / slopes))
    entries = entries.clip(0, slack.size - 1).astype(int)
    trial = np.random.default_rng(0).uniform(1, 2, slack.size)
    rows = (excess != 0) & (slopes != 0)
    needed = np.divide(-excess, slopes, out=np.zeros(len(rows)), where=rows)
    separate = np.isclose(change(trial), slopes * trial[entries], atol=0)
    up, down = np.zeros((2, slack.size))
    np.maximum.at(up, entries[separate], needed[separate])
    np.minimum.at(down, entries[separate], needed[separate])
    step = up + down
    # Rows that mix entries are met by one common step, if that moves all rows the same way.
    one_way = np.all(slopes <= 0) or np.all(slopes >= 0)
    if in_loss and one_way and not isinstance(constraint, Equality | Zero):
        mixed = np.where(separate, 0, needed)
        step += mixed[np.abs(mixed).argmax()]
    if not step.any():
        return None
    after = moved(step)
    before, left = (np.abs(each).sum() for each in (excess, _excess(constraint, after)))
    return after if left < before else None


def _residual(constraint: cp.Constraint, at: Evaluation) -> np.ndarray:
    """The r with which the constraint reads r <= 0 or r == 0."""
    left, *right = at.sides(constraint)
    if isinstance(constraint, cp.SOC):
        lengths = np.linalg.norm(np.atleast_1d(right[0]), axis=constraint.axis)
        return np.ravel(lengths - left)
    residual = np.ravel(left - right[0] if right else left)
    return -residual if isinstance(constraint, NonNeg) else residual


def _excess(constraint: cp.Constraint, at: Evaluation) -> np.ndarray:
    residual = _residual(constraint, at)
    return residual if isinstance(constraint, Equality | Zero) else np.maximum(residual, 0)
