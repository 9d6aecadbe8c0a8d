"""Solve a formulation's problem, recover its planes and certify them."""
