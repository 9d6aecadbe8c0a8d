"""Kernels, graphs and the matrices of one view. No cvxpy."""
