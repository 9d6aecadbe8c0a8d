"""`dualize`: the dual of a cvxpy problem or of a formulation's primal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import cvxpy as cp

from ...language.base import Formulation
from ...language.probes import build_primal, random_task, symbolic
from ..analysis.reduction import reduce
from ..analysis.structure import analyse
from ..printing.derivation import Derivation, Section, conic_sections, labelled, stated
from ..printing.layout import as_latex, as_text
from ..printing.notation import Notation
from .conic import derive_conic
from .derived import derive
from .refusals import require_continuous, require_convex

# Each count of rows, and l and n, holds a prime that a formula is unlikely to, so that a number
# such as 1/2l can be told from a literal and printed by its name.
SAMPLES = ((37, 94, 62), (43, 58, 122))
FROM_DATA = "Some numbers above come from sample data, and will differ on yours."


@dataclass(frozen=True, repr=False)
class Dualization:
    """A primal, and a dual `problem` of the same optimal value. `conic` marks a conic dual."""

    primal: cp.Problem
    problem: cp.Problem
    conic: bool
    _recover: Callable[[], None]
    _sections: Callable[[Notation], list[Section]]
    _sizes: Mapping[str, int]

    @property
    def multipliers(self) -> dict[str, cp.Variable]:
        """The dual's variables by name."""
        return {variable.name(): variable for variable in self.problem.variables()}

    def recover(self) -> None:
        """Set the primal's variables from the solved dual."""
        if any(variable.value is None for variable in self.problem.variables()):
            raise ValueError(
                f"The dual has no solution to recover from (its status is {self.problem.status}). "
                "Call .problem.solve() first."
            )
        self._recover()

    def latex(self) -> str:
        """An align* environment, for amsmath."""
        return as_latex(self._all(latex=True), self._all(latex=False))

    def _all(self, latex: bool) -> list[Section]:
        say = Notation(latex, self._sizes)
        return [("Primal", stated(self.primal, say)), *self._sections(say)]

    def __repr__(self) -> str:
        return as_text(self._all(latex=False))

    def _repr_latex_(self) -> str:
        return self.latex()


def dualize(problem: cp.Problem | Formulation, *, n_views: int | None = None) -> Dualization:
    """Derive the dual of a convex problem, with a way back to its variables.

    Quadratic terms, piecewise linear-quadratic losses and linear constraints give the dual that
    one derives by hand; any other convex problem gets a conic dual. For a formulation, the problem
    is its first plane on a small random data set of `n_views` views, with its hyper-parameters as
    symbols.
    """
    if isinstance(problem, Formulation):
        return _of_formulation(problem, n_views or 1 + problem.multi_view)
    if not isinstance(problem, cp.Problem):
        raise TypeError(
            f"dualize takes a cvxpy Problem or a formulation such as TSVM(), got {problem!r}."
        )
    return _of_problem(problem, {})


def _of_problem(problem: cp.Problem, sizes: Mapping[str, int]) -> Dualization:
    require_continuous(problem)
    structure = analyse(problem)
    if structure.unsupported:
        require_convex(problem)
        dual, recover, cones = derive_conic(problem)
        minimum = structure.sign > 0
        return Dualization(
            problem, dual, True, recover, lambda say: conic_sections(minimum, cones, say), sizes
        )
    reduction = reduce(structure, fold=False)
    dual, recover = derive(reduction)

    def sections(say: Notation) -> list[Section]:
        return Derivation(structure, reduction.groups, say).sections()

    return Dualization(problem, dual, False, recover, sections, sizes)


def _of_formulation(formulation: Formulation, n_views: int) -> Dualization:
    """On the first sample, with a caution if the second would print differently."""
    formulation.check(n_views)
    first, second = (_on_sample(formulation, n_views, seed) for seed in range(len(SAMPLES)))
    if repr(first) == repr(second):
        return first

    def sections(say: Notation) -> list[Section]:
        return [*first._sections(say), ("Caution", labelled("", [say.words(FROM_DATA)]))]

    return replace(first, _sections=sections)


def _on_sample(formulation: Formulation, n_views: int, seed: int) -> Dualization:
    # With a kernel there are more features than rows, so an S that can be singular is.
    subproblem = formulation.subproblems(random_task(seed, n_views, "rbf", rows=SAMPLES[seed]))[0]
    bound = symbolic(formulation, subproblem, 0, "primal")
    problem, sizes = build_primal(bound, subproblem), subproblem.sizes()
    numeric = build_primal(formulation.bind(0, n_views), subproblem)
    written = formulation.follows_primal("dual")
    if written and not numeric.is_dcp():
        dual = bound.dual(subproblem)
        title = "Dual (hand-written: the primal is not convex)"
        return Dualization(
            problem,
            dual.problem,
            True,
            dual.recover,
            lambda say: [(title, stated(dual.problem, say))],
            sizes,
        )
    # cvxpy cannot tell the sign of 1 - tau, and its conic form needs to.
    unproven = not problem.is_dcp() and analyse(problem).unsupported
    derived = _of_problem(numeric if unproven else problem, sizes)
    if not (written and derived.conic):
        return derived
    readable = symbolic(formulation, subproblem, 0, "dual").dual(subproblem).problem

    def sections(say: Notation) -> list[Section]:
        return [*derived._sections(say), ("Dual (hand-written)", stated(readable, say))]

    return replace(derived, _sections=sections)
