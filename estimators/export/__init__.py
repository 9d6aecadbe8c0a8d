"""Saved models."""


# Pictures of a fitted model, of its convergence and of a search.
