"""The matrices of all views on one set of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from .features import Features
from .graphs import root
from .kernels import Matrix


@dataclass(frozen=True)
class View:
    features: Features
    L: Matrix
    diagonal: np.ndarray | None = None  # of Phi' L Phi, where it has no other entries

    @cached_property
    def roughness(self) -> Matrix:
        """Phi' L Phi."""
        if self.diagonal is not None:
            return sparse.diags_array(self.diagonal, format="csc")
        product = self.features.Phi.T @ (self.L @ self.features.Phi)
        return (product + product.T) / 2


def make_view(features: Features, L: Matrix | None, rotate: bool) -> View:
    """A view with the graph L, or with a graph of no edges.

    With `rotate`, Phi is turned to the eigenvectors of Phi' L Phi. The ridge and manifold terms
    are then both diagonal, so one decomposition serves every pair of their weights.
    """
    n, d = features.Phi.shape
    if L is None:
        return View(features, sparse.csr_array((n, n)), np.zeros(d))
    view, scales = View(features, L), np.einsum("ij,ij->j", features.Phi, features.Phi)
    # A rotation would drown a user's small columns in the rounding of the large ones.
    uneven = features.basis is None and scales[scales > 0].min(initial=np.inf) < 1e-8 * scales.max()
    if uneven or not rotate:
        return view
    values, vectors = linalg.eigh(view.roughness, driver="evd", check_finite=False)
    return View(features.rotated(vectors), L, np.maximum(values, 0))


@dataclass(frozen=True)
class Geometry:
    views: Sequence[View]

    @cached_property
    def L(self) -> Matrix:
        """The mean of the views' Laplacians."""
        return sum(view.L for view in self.views) / len(self.views)

    @cached_property
    def R(self) -> Matrix:
        return root(self.L)
