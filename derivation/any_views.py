"""A derivation for any number of views and classes: fold one, and check it on three others."""

from collections.abc import Callable
from math import isclose, nan
from typing import Any

import cvxpy as cp

from ..errors import SolveError
from ..language.formulation import Formulation, takes_all_classes
from ..language.matrices import Partition
from ..language.samples import sample_views
from ..solvers.backends import is_solved, run
from .printing.folding import AXES, Folder, axes_of, numbers_in
from .printing.formulas import Formula, SymbolValues
from .printing.statements import Line, Program, Sections, as_lines, listed
from .symbols import TO_SOLVE, sample
from .working import Working

# The numbers of views, and of classes where both vary. The first is folded, and the second shows
# which of its numbers are counts. At the last two, the folded dual is expanded and solved.
FOLDED, COMPARED, *SOLVED = (4, 3), (3, 5), (2, 2), (5, 4)
TOLERANCE = 1e-5

Derivations = tuple[list[Working], list[Sections]]  # of each plane; the last sections are the rule


def for_any_number(
    formulation: Formulation, derive: Callable[[Partition], Derivations]
) -> Derivations:
    """The problems are those of four views, or of four classes if the model has one view."""
    kinds = ["views"] * formulation.multi_view + ["classes"] * takes_all_classes(formulation)

    def at(counts: tuple[int, ...], seed: int = 0) -> Derivations:
        sizes = {"views": 1, "classes": 3} | dict(zip(kinds, counts))
        formulation.check(sizes["views"])
        return derive(sample(formulation, sizes["views"], seed, sizes["classes"]))

    try:
        (worked, pages), (_, others) = at(FOLDED), at(COMPARED)
    except ValueError as error:
        counts = (sample_views(formulation),)
        objective = _lines(*at(counts)[1])[0]  # if one of its terms is the cause, name that
        folder = Folder(counts, (), axes_of([objective], []))
        folder.require_alike(folder.folded(objective, {}))
        raise SolveError(f"n_views='any' builds the primal on 2 to 5 views: {error}") from error
    axes = axes_of(_lines(*pages), _lines(*others))
    symbols = [worked[0].names.own("V" if kind == "views" else "m", kind) for kind in kinds]
    main, compared, *solved = (
        Folder(counts[: len(kinds)], symbols, axes) for counts in (FOLDED, COMPARED, *SOLVED)
    )
    for page, other in zip(pages, others):
        for title, lines in page.items():
            page[title] = main.with_counts(lines, compared, other.get(title, []))
    (fewer, _), (more, (fresh, *_)) = (at(counts, TO_SOLVE) for counts in SOLVED)
    title = next(iter(fresh))  # the primal's, whose optimum would not show a term that is inactive
    solved[-1].require_same(pages[0][title], solved[-1].lines(fresh[title]))
    for working, page, *checks in zip(worked, pages, fewer, more):
        scopes = [working.names.scope(check.names) for check in checks]
        for folder, scope, check in zip(solved, scopes, checks):
            scope.sizes = {**scopes[-1].sizes, **scope.sizes}  # two views have no third one's size
            _require_optimum(page, folder, scope, check)
        own = working.names.of_one_plane()
        folded = {new: None for new, old in main.origins.items() if old in own}
        working.names.values = folded | working.names.values  # so they get the second plane's tilde
    sentences = []
    for indices, count, kind in zip(AXES, symbols, kinds):
        used = [Formula.named(x) for x in indices if x in numbers_in(_lines(*pages))]
        sentence = "There are ", Formula.named(count), f" {kind}, indexed by "
        sentences.append((*sentence, *listed(used, " and "), "."))
    return worked, [{"Indices": as_lines(sentences), **pages[0]}, *pages[1:]]


def _lines(*pages: Sections) -> list[Line]:
    return [line for page in pages for lines in page.values() for line in lines]


def _require_optimum(page: Sections, folder: Folder, scope: SymbolValues, check: Working) -> None:
    """The folded dual, on the data of the `check`, must have the optimum of that primal."""
    *_, dual = (lines for title, lines in page.items() if title.startswith("Dual"))

    def expanded(lines: list[Line], label: str) -> list[Any]:
        labelled = [line for line in lines if line.label == label]
        return [each.content[0] for line in labelled for each in folder.instances(line)]

    sense = dual[0].label
    (objective,), constraints = expanded(dual, sense), expanded(dual, "subject to")
    problem = Program(sense, objective, constraints, expanded(_lines(page), "where")).pose(scope)
    found = _optimum(problem) * (1 if sense == "maximise" else -1)
    # cvxpy does not take a primal that is convex only as a whole, but it takes its dual.
    optimum = _optimum(check.primal if check.primal.is_dcp() else check.dual.problem)
    if not isclose(found, optimum, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
        raise SolveError(
            f"The primal has another form at {' and '.join(map(str, folder.counts))} views or "
            f"classes: its optimum is {optimum:.6g}, and that of the folded dual {found:.6g}. "
            "Give a number of views in place of n_views='any'."
        )


def _optimum(problem: cp.Problem) -> float:
    run(problem, "clarabel")
    return problem.objective.value if is_solved(problem) else nan
