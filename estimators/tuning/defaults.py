"""What a search tries when it is given no grid."""

from collections.abc import Collection
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ...language.usage import Scope
from ..base import Estimator
from ..fitting.options import whole
from ..fitting.training import RowData
from .graph_search import graph_candidates
from .grids import Params, Seed, candidates, is_on, paper_ranges


def default_candidates(
    model: Estimator,
    X: Any,
    y: ArrayLike | None,
    row_data: RowData | None,
    n_iter: int | None,
    random_state: Seed,
    *,
    paper: bool = False,
    fixed: Collection[str] = (),
) -> list[Params]:
    """The model's own values come first. The names in `fixed` are not searched.

    The others are from the paper's grid if `paper` is set or the model has no graph.
    """
    n_iter = None if n_iter is None else whole(n_iter, "n_iter")
    ranges = paper_ranges(model, X, y, row_data, fixed)
    has_graph = ranges.plan.scope == Scope.GRAPH
    if paper or not has_graph or not is_on(getattr(model.formulation, "manifold", 1)):
        return candidates(ranges.grid, n_iter, random_state, ranges.first)
    return graph_candidates(model, ranges, n_iter, check_random_state(random_state), fixed)
