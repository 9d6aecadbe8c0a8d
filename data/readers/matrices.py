"""Views as dense or sparse matrices of floats."""

from typing import Any

import numpy as np
import psutil
from scipy.sparse import csr_array, csr_matrix, issparse

from .dataset import View
from .hints import Hint, ReadError


def as_view(matrix: Any, sparse: bool) -> View:
    """A float array, or a CSR array if the matrix is sparse and may stay so."""
    if not issparse(matrix):
        return np.asarray(matrix, dtype=float)
    if sparse:
        # Much of scikit-learn refuses 64-bit indices, and csr_matrix narrows them where they fit.
        view = csr_array(matrix, dtype=float)
        return csr_array(csr_matrix((view.data, view.indices, view.indptr), shape=view.shape))
    rows, columns = matrix.shape
    size = 8 * rows * columns
    if size > psutil.virtual_memory().available:
        raise ReadError(
            f"a sparse {rows} x {columns} view needs {size / 1e9:.1f} GB as a dense array, which "
            "is more than the free memory.",
            Hint("to keep it sparse", sparse=True),
        )
    return matrix.astype(float).toarray()


def rows_with_nan(view: View) -> np.ndarray:
    if isinstance(view, np.ndarray):
        return np.asarray(np.isnan(view).any(axis=1))
    entries = view.tocoo()
    return np.isin(np.arange(view.shape[0]), entries.row[np.isnan(entries.data)])
