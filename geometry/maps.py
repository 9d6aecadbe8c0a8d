"""The explicit feature maps: the user's columns, the kernel's columns, and Nystroem features."""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .features import Factor, principal_components, require_kernel
from .kernels import BATCH_ENTRIES, FAR, Kernel, Matrix, centred, dense
from .memory import LANDMARKS, require_memory
from .spaces import Columns, Coordinates, Space


def linear_space(kernel: Kernel, X: Matrix, present: np.ndarray) -> Columns:
    root = np.sqrt(np.array(kernel.scale))
    space = Columns(lambda: Factor(X if root == 1 else X * root, root, 0.0), X.shape[1], present)
    space.is_sparse = sparse.issparse(X)
    space.nonnegative = lambda: bool(X.min() >= 0)
    return space


def empirical_space(kernel: Kernel, X: Matrix, basis: Matrix, present: np.ndarray) -> Columns:
    """The features k(x, basis) themselves."""

    def make() -> Factor:
        require_memory(2 * X.shape[0] * basis.shape[0], X.shape[0], LANDMARKS)
        return Factor(kernel.gram(X, basis) * present[:, None], np.array(1.0), 0.0)

    return Columns(make, basis.shape[0], present)


class Nystroem(Columns):
    """The projection onto the span of the landmarks, which are positions in X.

    `basis` is X as `Kernel.gram` takes it.
    """

    kernel: Kernel

    def __init__(
        self, kernel: Kernel, X: Matrix, landmarks: np.ndarray, basis: Matrix, present: np.ndarray
    ) -> None:
        super().__init__(self._projected, len(landmarks), present)
        self.kernel, self.X, self.landmarks, self.basis = kernel, X, landmarks, basis

    def diagonal(self) -> np.ndarray:
        """The kernel's own values. The projection of a row that is far from all landmarks is 0."""
        return self.kernel.diagonal(self.X, self.basis) * self.present

    def _projected(self) -> Factor:
        kernel, X, basis = self.kernel, self.X, self.basis[self.landmarks]
        require_memory(2 * self.n_rows * self.size, self.n_rows, "a smaller n_components")
        K = kernel.gram(X[self.landmarks], basis)
        if not kernel.is_semidefinite:
            require_kernel(K, kernel.source)
        _, inverse, _ = principal_components(K)
        # The smallest components of the landmarks would magnify the rounding of the other rows.
        sizes = np.linalg.norm(inverse, axis=0)
        inverse = inverse[:, sizes <= 1e6 * sizes.min()]
        inverse = np.pad(inverse, ((0, 0), (0, len(K) - inverse.shape[1])))
        Phi = np.empty((X.shape[0], len(K)))
        for batch in gen_batches(len(Phi), max(BATCH_ENTRIES // len(K), 1)):
            Phi[batch] = kernel.gram(X[batch], basis) @ inverse * self.present[batch, None]
        return Factor(Phi, inverse, 0.0)


class Centred(Columns):
    """The features of `space`, measured from their mean.

    Far from the origin, |x|^2 - 2 x'w + |w|^2 would cancel the digits that tell the rows apart.
    """

    def __init__(self, space: Columns) -> None:
        X = centred(space.matrix, space.matrix)
        super().__init__(lambda: space.factor._replace(Phi=X), space.size, space.present)
        self.space, self.is_sparse = space, space.is_sparse
        self.origin = dense(space.matrix[[0]] - X[[0]]).ravel()


def centred_if_far(space: Space) -> Space:
    if not isinstance(space, Columns) or space.kernel is not None:
        return space
    moved = Centred(space)
    return moved if moved.origin @ moved.origin > FAR * moved.diagonal().mean() else space


def space_of(coordinates: Coordinates, present: np.ndarray) -> Columns:
    """A solver's coordinates as a space of their own."""
    Phi = coordinates.Phi
    space = Columns(lambda: Factor(Phi, np.array(1.0), 0.0), Phi.shape[1], present)
    space.known_compact = Coordinates(Phi, forms=coordinates.forms)
    return space
