"""The dual of a cvxpy problem or of a formulation's primal, with its printed pages."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from ..geometry.kernels import dense
from ..language.base import Formulation
from ..language.families import TwinFormulation, TwinRegressionFormulation
from ..language.parameters import fields, is_sequence
from ..language.partition import Partition
from ..language.samples import sample_views, suggesting_data
from .printing import decision
from .printing.kernels import KernelWriter
from .printing.layout import Page, as_latex, as_text, symbols_in
from .printing.notation import in_ascii, printable
from .printing.renaming import Renaming, Symbols, checked
from .printing.statements import Line, Relation, as_lines
from .sampling import sample
from .working import Worked, of_formulation, of_problem

NO_SOLUTION = {
    "infeasible": "The dual is infeasible, so the primal is unbounded or infeasible too.",
    "unbounded": "The dual is unbounded, so the primal is infeasible.",
}


class DualProblem(cp.Problem):
    """A dual that refuses to be solved once a parameter of its primal has changed."""

    snapshot: tuple[tuple[cp.Parameter, np.ndarray], ...] = ()

    def require_current(self) -> None:
        for parameter, value in self.snapshot:
            if parameter.value is None or not np.array_equal(dense(parameter.value), value):
                raise ValueError(
                    f"The parameter {parameter.name()} has changed since this dual was derived. "
                    "Call dualize again."
                )

    def solve(self, *args: Any, **keywords: Any) -> Any:
        self.require_current()
        return super().solve(*args, **keywords)


@dataclass(frozen=True, repr=False)
class Dualization:
    """A primal, and a dual `problem` of the same optimal value. `conic` marks a conic part."""

    primal: cp.Problem
    problem: DualProblem
    conic: bool
    _worked: list[Worked]
    _pages: list[Page]

    @property
    def multipliers(self) -> dict[str, cp.Variable]:
        """The dual's variables by name. Of two planes, the second's names end in a tilde."""
        return {
            variable.name() + "~" * k: variable
            for k, each in enumerate(self._worked)
            for variable in each.problem.variables()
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
            each.recover()

    def text(self, ascii: bool = False) -> str:
        """The plain text; with `ascii`, for a file that cannot hold Greek letters."""
        return in_ascii(as_text(self._pages)) if ascii else as_text(self._pages)

    def latex(self) -> str:
        """An align* environment for amsmath, or several if one would not fit on a page."""
        return as_latex(self._pages)

    def __repr__(self) -> str:
        return printable(self.text())

    def _repr_latex_(self) -> str:
        return self.latex()


def dual_of(
    problem: cp.Problem | Formulation,
    partition: Partition | None,
    n_views: int | None,
    steps: bool,
    kernel: bool,
    plane: Literal[1, 2, "both"],
    symbols: Symbols | None,
    minimise: bool,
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
    rule: list[Line] = []
    if isinstance(problem, cp.Problem):
        if kernel:
            raise ValueError("kernel=True needs a formulation: a cvxpy Problem has no views.")
        worked, per_plane = [of_problem(problem, steps, reserved)], set[str]()
    else:
        is_sample, per_plane = partition is None, _per_plane(problem)
        if partition is None:
            n_views = n_views or sample_views(problem)
            problem.check(n_views)
            partition = sample(problem, n_views, 0)
        with suggesting_data("dualize", partition) if is_sample else nullcontext():
            worked = [
                of_formulation(problem, partition, k, steps, kernel, reserved, is_sample)
                for k in planes
            ]
        first = worked[0]
        if kernel and first.subproblem:
            rule = as_lines(decision.rule(problem, first.subproblem, first.primal.variables()))
    pages = []
    for k, each in zip(planes, worked):
        sections = each.printed.sections(steps, minimise, _outputs(each, symbols_in(rule)))
        own = each.printed.names.of_one_plane() | per_plane
        rename = Renaming(given, second=k == 1, own=own, by_class=by_class)
        if plane == 1:
            pages.append(Page(sections, rename))
        elif by_class:
            pages.append(Page(sections, rename, "The plane of class ", rename.given("AB"[k])))
        else:
            pages.append(Page(sections, rename, ("The lower plane", "The upper plane")[k]))
    if rule:
        pages.append(Page({"Decision function": rule}, Renaming(given)))
    _check_symbols(pages, given)
    return _assembled(worked, pages)


def _assembled(worked: list[Worked], pages: list[Page]) -> Dualization:
    """The problems of two planes share no variable, so they are solved as their sum."""
    primal, whole = worked[0].primal, worked[0].problem
    for second in worked[1:]:
        primal, whole = primal + second.primal, whole + second.problem
    dual = DualProblem(whole.objective, whole.constraints)
    dual.snapshot = tuple((x, np.array(dense(x.value))) for x in primal.parameters())
    return Dualization(primal, dual, any(each.conic for each in worked), worked, pages)


def _per_plane(formulation: Formulation) -> set[str]:
    """The hyper-parameters that were given a value for each plane."""
    return {
        field.name
        for field in fields(formulation)
        if formulation.unit_of(field) == "plane" and is_sequence(getattr(formulation, field.name))
    }


def _outputs(worked: Worked, in_rule: set[str]) -> list[Relation]:
    """Each f(x), and each |w| if the rule uses one."""
    found, derivation = list(worked.printed.outputs.values()), worked.printed.derivation
    writer = derivation and derivation.writer
    if isinstance(writer, KernelWriter) and any(name[0] == "w" for name in in_rule):
        found += decision.lengths(writer)
    return found


def _check_symbols(pages: list[Page], given: dict[str, tuple[str, ...]]) -> None:
    used, every = set[str | None](), set[str]()
    for sections, rename, *_ in pages if given else []:
        names = symbols_in(*sections.values())
        rename.require_distinct(names)
        used |= {rename.key(rename.of_class(name)) for name in names}
        every |= names
    unknown = [name for name in given if name not in used]
    if unknown:
        raise ValueError(
            f"symbols renames {unknown[0]!r}, which is not printed. The symbols are: "
            f"{', '.join(sorted(every))}."
        )
