"""The stacked duals of seeded random formulations, solved by PIQP and compared with a fit.

python tests/random_duals.py START STOP [TASK]   prints a tally, and the failing seeds

The formulations are those of random_models.py. Only every fifth seed keeps the terms that make a
dual no quadratic program, and every other seed with an RBF kernel takes the kernel form. Huge
columns are scaled down, since H squares them and no solver could then reach the optimum.
"""

import sys
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import piqp
from random_models import draw, main

from twinview import SolveError, dualize
from twinview.derivation.printing.formulas import Formula
from twinview.derivation.printing.stacked import side_by_side

# The terms whose duals are not quadratic programs.
CURVED = {"logistic", "stacked rows", "norm in the hinge", "entropy and graph", "quartic"}
CURVED |= {"norm", "ball", "group lasso", "2-norms of groups"}
PLAIN = {"loss": "squared", "penalty": "ridge", "extra": "none"}


def solved(matrices):
    """The minimum and the minimiser, from the arrays alone."""
    H, p, A, b, Aeq, beq, low, high = matrices
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_rel = 1e-9
    solver.setup(*(np.asfortranarray(x) for x in (H, p, Aeq, beq, A, b - np.inf, b, low, high)))
    status = solver.solve()
    if status != piqp.PIQP_SOLVED:
        raise ArithmeticError(f"PIQP ends with {status}")
    pi = solver.result.x.copy()
    return pi @ H @ pi / 2 + p @ pi, pi


def printed(working):
    """The stacked form of one plane, with its printed problem completed."""
    stacked = working.stacked()
    stacked.sections(folded=False)
    return stacked


def constant_of(dual):
    """The printed terms after the first two, which hold pi, summed over the planes."""
    return sum(
        Formula(each.program.objective.products[2:]).value(each.names.scope()).item()
        for each in map(printed, dual._worked)
    )


def optimum_from(dual, matrices=None):
    """The primal's optimal value, by the rule that is printed under the stacked form."""
    sign = -1 if "This minimum is minus" in dual.text() else 1
    return sign * (solved(matrices or dual.matrices())[0] + constant_of(dual))


def outcome(seed, task="classification"):
    case = draw(seed, task=task)
    curved = {part: plain for part, plain in PLAIN.items() if getattr(case, part) in CURVED}
    if seed % 5:
        case, curved = replace(case, **curved), {}
    case = replace(case, X=case.X / np.maximum(np.abs(case.X).max(axis=0) / 5, 1))
    model, X = case.estimator(), case.given(case.X)
    try:
        fitted = case.estimator().fit(X, case.y)
    except (SolveError, ValueError):
        return "no fit"
    if not fitted.certificate_.ok:
        return "uncertified fit"
    expected = sum(plane.certificate.primal for plane in fitted.planes_)
    options = {
        "plane": "both" if case.twin else 1,
        "kernel": case.kernel == "rbf" and seed % 2 == 1,
    }
    try:
        dual = dualize(model, X, case.y, stacked=True, **options)
        found = [optimum_from(dual)]
        if options["kernel"]:  # `matrices` takes the plain form, so check the printed one too
            shown = side_by_side([each.stacked().matrices() for each in dual._worked])
            found.append(optimum_from(dual, shown))
    except SolveError as error:
        if "no kernel form" in str(error):
            return "no kernel form"
        return "rightly refused" if curved else f"wrongly refused: {error}"
    except ArithmeticError as error:
        return f"not solved: {error}"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"internal error: {error!r} in {Path(place.filename).name}, line {place.lineno}"
    if not np.allclose(found, expected, rtol=2e-5, atol=1e-6):
        return f"wrong: the fit has {expected:.8g}, but the stacked dual {found}"
    return "certified"


if __name__ == "__main__":
    start, stop, *task = sys.argv[1:]
    sys.exit(main(int(start), int(stop), *task, judge=outcome))
