"""The dual of a cvxpy problem or of a formulation's primal, in numbers and in print.

`working.py` derives the dual of each problem, and `any_views.py` folds the sums over the views.
Here they become pages, in the user's symbols.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial, reduce
from numbers import Integral
from operator import add
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from ..analysis.trees import broadcast_warning
from ..errors import warn
from ..geometry.kernels import dense
from ..language.dual import Dual
from ..language.formulation import (
    Formulation,
    TwinFormulation,
    TwinRegressionFormulation,
    fields,
    is_sequence,
    takes_all_classes,
)
from ..language.matrices import Partition
from ..language.samples import sample_views, suggesting_data
from .any_views import Derivations, for_any_number
from .preparation import is_conic
from .printing.decision import decision_function
from .printing.layout import Page, as_latex, as_markdown, as_text
from .printing.notation import (
    OTHER_CLASS,
    CheckedSymbols,
    Renaming,
    Symbols,
    checked,
    in_ascii,
    printable,
)
from .printing.stacked import Matrices, side_by_side
from .printing.statements import Sections, as_lines, symbols_in
from .symbols import sample
from .working import Working, of_formulation, of_problem

NO_SOLUTION = {
    "infeasible": "The dual is infeasible, so the primal is unbounded or infeasible too.",
    "unbounded": "The dual is unbounded, so the primal is infeasible.",
}


class Dualization:
    """A primal, and a dual `problem` of the same optimal value. `conic` marks a conic part."""

    def __init__(self, worked: list[Working], pages: list[Page], name: str) -> None:
        self._worked = worked
        self._pages = pages
        self._name = name
        # The problems of two planes share no variable, so they are solved as their sum.
        self.primal = reduce(add, (each.primal for each in worked))
        dual = reduce(add, (each.dual.problem for each in worked))
        self.problem = DualProblem(dual.objective, dual.constraints)
        self.problem.snapshot = [(x, np.array(dense(x.value))) for x in self.primal.parameters()]
        self.conic = any(
            isinstance(each.dual, Dual) or is_conic(each.dual.structure) for each in worked
        )

    @property
    def multipliers(self) -> dict[str, cp.Variable]:
        """The dual's variables by name. Of two planes, the second's names end in a tilde."""
        return {
            variable.name() + "~" * k: variable
            for k, each in enumerate(self._worked)
            for variable in each.dual.problem.variables()
        }

    def recover(self) -> None:
        """Set the primal's variables from the solved dual."""
        self.problem.require_current()
        status = (self.problem.status or "").removesuffix("_inaccurate")
        if status in NO_SOLUTION:
            raise ValueError(f"There is no solution to recover. {NO_SOLUTION[status]}")
        if any(variable.value is None for variable in self.problem.variables()):
            raise ValueError(
                f"The dual has no solution to recover from (its status is {self.problem.status}). "
                "Call .problem.solve() first."
            )
        for each in self._worked:
            each.dual.recover()

    def matrices(self) -> Matrices:
        """The arrays (H, p, A, b, Aeq, beq, low, high) of the form that `stacked=True` prints.

        Their minimum is minus the primal's optimal value, less the constant of the printed
        objective. The printed form says where the sign is the other one.
        """
        self.problem.require_current()
        return side_by_side([each.matrices() for each in self._worked])

    def text(self, ascii: bool = False) -> str:
        """The plain text; with `ascii`, for a file that cannot hold Greek letters."""
        return in_ascii(as_text(self._pages)) if ascii else as_text(self._pages)

    def latex(self, columns: int = 1) -> str:
        """A method section with numbered equations, for an article of one or two `columns`."""
        return as_latex(self._pages, self._name, columns)

    def __repr__(self) -> str:
        return printable(self.text())

    def _repr_markdown_(self) -> str:
        return as_markdown(self._pages)


class DualProblem(cp.Problem):
    """A dual that refuses to be solved once a parameter of its primal has changed."""

    snapshot: Sequence[tuple[cp.Parameter, np.ndarray]] = ()

    def require_current(self) -> None:
        for parameter, value in self.snapshot:
            if not np.array_equal(dense(parameter.value), value):
                raise ValueError(
                    f"The parameter {parameter.name()} has changed since this dual was derived. "
                    "Call dualize again."
                )

    def solve(self, *args: Any, **keywords: Any) -> Any:
        self.require_current()
        return super().solve(*args, **keywords)


def dual_of(
    problem: cp.Problem | Formulation,
    partition: Partition | None,
    n_views: int | Literal["any"] | None,
    steps: bool,
    kernel: bool,
    plane: Literal[1, 2, "both"],
    symbols: Symbols | None,
    minimise: bool,
    stacked: bool,
) -> Dualization:
    """See `twinview.dualize`. Without a `partition`, a formulation is built on sample data."""
    given = checked(symbols)
    reserved = [name for names in given.values() for name in names if name not in given]
    if plane not in (1, 2, "both"):
        raise ValueError(f"plane is 1, 2 or 'both', got {plane!r}.")
    by_class = isinstance(problem, TwinFormulation)
    if plane != 1 and not (by_class or isinstance(problem, TwinRegressionFormulation)):
        raise ValueError(f"Only a twin model has a problem for each plane, but plane is {plane!r}.")
    planes = [0, 1] if plane == "both" else [plane - 1]
    if n_views != "any" and not isinstance(n_views, Integral | None):
        raise ValueError(f"n_views is a number of views or 'any', got {n_views!r}.")

    def derive(rows: Partition, folded: bool = False) -> Derivations:
        assert isinstance(problem, Formulation)
        is_sample = partition is None
        rule = []
        with suggesting_data("dualize", rows) if is_sample else nullcontext():
            worked = [
                of_formulation(problem, rows, k, steps, kernel, reserved, is_sample, folded)
                for k in planes
            ]
        first = worked[0]
        if (kernel or steps) and first.subproblem:
            rule = as_lines(decision_function(problem, first.subproblem, first.primal.variables()))
        found = [each.sections(steps, minimise, stacked, symbols_in(rule)) for each in worked]
        return worked, [*found, {"Decision function": rule}]

    if isinstance(problem, cp.Problem):
        if kernel:
            raise ValueError("kernel=True needs a formulation: a cvxpy Problem has no views.")
        worked = [of_problem(problem, steps, reserved)]
        by_plane = [worked[0].sections(steps, minimise, stacked, set())]
        rule = Sections()
    elif n_views == "any" and (problem.multi_view or takes_all_classes(problem)):
        worked, (*by_plane, rule) = for_any_number(problem, partial(derive, folded=True))
    else:
        count = sample_views(problem) if n_views is None or n_views == "any" else n_views
        if partition is None:
            problem.check(count)
        worked, (*by_plane, rule) = derive(partition or sample(problem, count, 0))
    pages = []
    per_plane = _per_plane(problem) if isinstance(problem, Formulation) else set()
    for k, each, sections in zip(planes, worked, by_plane):
        own = each.names.of_one_plane() | per_plane
        counterparts = OTHER_CLASS | each.names.counterparts if by_class and k == 1 else {}
        rename = Renaming(given, k == 1, own, counterparts)
        if plane == 1:
            pages.append(Page(sections, rename))
        elif by_class:
            pages.append(Page(sections, rename, "The plane of class ", rename.given("AB"[k])))
        else:
            pages.append(Page(sections, rename, ("The lower plane", "The upper plane")[k]))
    pages.append(Page(rule, Renaming(given)))
    _check_symbols(pages, given)
    for message in filter(None, {broadcast_warning(each.primal) for each in worked}):
        warn(message)
    return Dualization(worked, pages, type(problem).__name__)


def _per_plane(formulation: Formulation) -> set[str]:
    """The hyper-parameters that were given a value for each plane."""
    return {
        field.name
        for field in fields(formulation)
        if formulation.unit_of(field) == "plane" and is_sequence(getattr(formulation, field.name))
    }


def _check_symbols(pages: list[Page], given: CheckedSymbols) -> None:
    """Refuse new names that clash, or that rename nothing."""
    used = set[str | None]()
    every = set[str]()
    for sections, rename, *_ in pages if given else []:
        names = symbols_in(*sections.values())
        rename.require_distinct(names)
        used |= {rename.key(rename.of_class(name)) for name in names}
        every |= names
    for name in given:
        if name not in used:
            raise ValueError(
                f"symbols renames {name!r}, which is not printed. The symbols are: "
                f"{', '.join(sorted(every))}."
            )
