"""The spaces and graphs of all views on one set of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .graphs import Graph, mean_graph
from .spaces import Space


@dataclass(frozen=True, eq=False)
class Geometry:
    spaces: Sequence[Space]
    graphs: Sequence[Graph]

    @cached_property
    def mean_graph(self) -> Graph:
        return mean_graph(self.graphs)
