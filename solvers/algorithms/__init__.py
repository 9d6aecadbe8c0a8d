"""Numerical methods on plain arrays. They know nothing of cvxpy or of formulations.

`qp.py` states the dual QP. Its Hessian is an array in `dense.py`, a product ZZ' in `factored.py`,
and never formed in `matrix_free.py`. `newton.py` and `proximal_newton.py` work on the primal.
`sweeps.py` and `active_set.py` import numba, so the others import them only inside functions.
"""
