"""Primals, duals and derivations as text and LaTeX."""
