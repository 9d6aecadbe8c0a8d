"""Small seeded problems, for `verify` and `dualize` without data. No fit depends on them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..errors import SolveError
from ..geometry.graphs import Graph, distances, laplacian
from ..geometry.kernels import Kernel
from ..geometry.spaces import Geometry, KernelSpace, Space, linear_space
from .formulation import Formulation, fields, is_sequence, takes_all_classes, task_of
from .matrices import Partition, Scope

# Rows that are positive, negative, unlabelled and of a third class.
SMALL = (11, 13, 17, 7)


def random_partition(
    formulation: Formulation,
    seed: int,
    n_views: int,
    kernel: str = "linear",
    separation: float = 0.5,
    rows: tuple[int, ...] = SMALL,
    incomplete: bool = False,
) -> Partition:
    """A random problem whose classes overlap, so that no term of an objective is zero.

    If it is `incomplete`, each view is absent from a few rows.
    """
    rng = np.random.default_rng(seed)
    role = np.repeat(np.arange(len(rows)), rows)
    n, everywhere = len(role), np.ones(len(role), dtype=bool)
    task = task_of(formulation)
    # One class lies away from the origin, since the best linear plane would otherwise be w = 0.
    centres = separation * np.pad([1, -1], (0, len(rows)))
    if task == "novelty detection":
        centres = np.full(len(rows), 1.5)
    spaces: list[Space] = []
    graphs = []
    present = [
        np.arange(n) % (n_views + 3) != k if incomplete else everywhere for k in range(n_views)
    ]
    for k, has_view in enumerate(present):
        X = (rng.normal(size=(n, 3 + k % 2)) + centres[role, None]) * has_view[:, None]
        if kernel == "linear":
            spaces.append(linear_space(Kernel(kernel), X, has_view))
        else:
            spaces.append(KernelSpace(Kernel(kernel, gamma=0.4), X, X, has_view))
        graphs.append(Graph(lambda X=X: laplacian(distances(X, 4).adjacency(1.0))))  # type: ignore[misc]
    sides, rest = [role == 0, role == 1], role == 3
    if takes_all_classes(formulation):
        sides, rest = [*sides, *(role == c for c in range(3, len(rows)))], ~everywhere
    weights, targets = rng.uniform(0.5, 1.5, n), None
    if task != "classification":
        sides, rest = [role != 2], ~everywhere
    if task == "regression":
        targets = 1 + np.sin(X[:, 0]) + X[:, 1] / 2 + rng.normal(0, 0.3, n)
    # Ones and twos under any name, which serve as task ids and as weights.
    row_data: dict[str, np.ndarray] = defaultdict(lambda: 1.0 + np.arange(n) % 2)
    return Partition(
        Geometry.of(spaces, graphs),
        Scope.GRAPH,
        np.arange(n),
        tuple(sides),
        rest,
        role == 2,
        weights,
        tuple(present),
        row_data,
        targets,
    )


@contextmanager
def suggesting_data(function: str, sample: Partition) -> Iterator[None]:
    """If the sample's size may have caused an error, add advice on how to use real data."""
    try:
        yield
    except SolveError:
        raise
    except (ValueError, IndexError, MemoryError) as error:
        kind = next(
            each for each in (IndexError, MemoryError, ValueError) if isinstance(error, each)
        )
        rows, features = len(sample.places), sample.geometry.spaces[0].size
        raise kind(
            f"{str(error).rstrip('.')}. This was on sample data of {rows} rows and {features} "
            f"features. If the primal needs other sizes, call {function}(model, X, y)."
        ) from error


def sample_views(formulation: Formulation) -> int:
    """As many as a parameter has values per view, and otherwise the fewest that the model takes."""
    for field in fields(formulation):
        value = getattr(formulation, field.name)
        if formulation.unit_of(field) == "view" and is_sequence(value):
            return len(value)
    return 1 + formulation.multi_view
