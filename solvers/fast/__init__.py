"""Solve a primal's box-constrained dual directly, without cvxpy's compiler."""
