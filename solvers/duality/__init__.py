"""Derive the dual of a cvxpy problem and print it in symbols."""
