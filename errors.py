"""The warning and the error that twinview raises about a model."""


class TwinviewWarning(UserWarning):
    """A fit finished, but its result should not be trusted as it stands."""


class SolveError(ValueError):
    """A problem has no solution, or the chosen solver cannot take it."""
