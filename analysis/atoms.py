"""The value of one cvxpy atom, as cvxpy's solvers understand it.

An atom's own `numeric` is not always enough: it may be missing, return another shape than the atom
has, or raise an error at the edge of the atom's domain.
"""

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..cvxpy_internals import AffAtom, PerspectiveAtom, Power
from ..geometry.kernels import Matrix, dense

ROUNDING, TINY = 1e-9, 1e-14


def atom_value(atom: cp.Expression, values: list[Matrix]) -> Matrix:
    """The atom at these values of its arguments, or NaN outside its domain."""
    try:
        value = _numeric(atom, values)
        if not isinstance(atom, AffAtom) and not np.isfinite(dense(value)).all():
            value = _numeric(atom, [_without_rounding(dense(each)) for each in values])
    except (np.linalg.LinAlgError, cp.SolverError):
        return np.full(atom.shape, np.nan)
    return value if sparse.issparse(value) else np.reshape(value, atom.shape)


def _without_rounding(x: np.ndarray) -> np.ndarray:
    """A solver may leave x >= 0 at -1e-13, where a root or a logarithm is not defined."""
    return np.where((x < 0) & (x > -ROUNDING), 0.0, x)


def _positive(x: np.ndarray) -> np.ndarray:
    """A divisor that is zero but for rounding becomes tiny, and a negative one NaN."""
    return np.where(x > -ROUNDING, np.maximum(np.abs(x), TINY), np.nan)


def _numeric(atom: cp.Expression, values: list[Matrix]) -> Matrix:
    kind = type(atom)
    if isinstance(atom, Power) and atom.p_used in (0, 1):  # cvxpy takes these to be affine
        return np.power(values[0], float(atom.p_used))
    if kind is PerspectiveAtom:
        scale = _positive(values[0]).item()
        if not np.isfinite([scale, *map(np.sum, values)]).all():
            return np.nan
        scaled = {id(x): cp.Constant(v / scale) for x, v in zip(atom.f.variables(), values[1:])}
        return scale * atom.f.tree_copy(scaled).value
    if kind is cp.HuberPerspectiveAtom or (kind is cp.quad_over_lin and not values[1] > 0):
        return atom.numeric([values[0], _positive(values[1])])
    if kind is cp.MatrixFrac:
        x, P = map(dense, values)
        eigenvalues, axes = np.linalg.eigh((P + P.T) / 2)
        return np.sum((x.T @ axes) ** 2 / _positive(eigenvalues))
    if not hasattr(atom, "numeric"):
        return atom.copy([cp.Constant(value) for value in values]).value
    return atom.numeric(values)
