"""How many of the rows a fit needs."""

from enum import IntEnum


class Scope(IntEnum):
    """The rows that the features are built on. Each scope includes those before it."""

    LABELLED = 0
    TRAINING = 1  # the unlabelled rows too
    GRAPH = 2  # the graph too, in which a search's held-out rows stand without their labels
