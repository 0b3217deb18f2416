"""The lower triangle of a symmetric matrix, held whole, and normal densities from its factor.

Arrays of cells lead with an axis over several matrices, and end with the last diagonal entry.
"""

import numpy as np
from scipy.linalg import blas, lapack

from bayes_est.base.arrays import Array, cholesky, invert_factor
from bayes_est.integrate.panels import Panels

_LARGE = 12  # from here LAPACK works in place on one matrix at a time, as its transpose


class Square:
    """It has the methods of `Panels`."""

    def __init__(self, width: int) -> None:
        self.width, self.size, self.work = width, width**2, width**3 / 3
        self.diagonal = np.arange(width) * (width + 1)
        self.last_row = np.arange(self.size - width, self.size)

    def place(self, row: Array, column: Array) -> Array:
        return row * self.width + column

    def matrices(self, cells: Array) -> Array:
        return cells.reshape(len(cells), self.width, self.width)

    def factor(self, cells: Array) -> None:
        lower = self.matrices(cells)
        if self.width < _LARGE:
            lower[:] = cholesky(np.tril(lower) + np.tril(lower, -1).mT)
        for each in lower if self.width >= _LARGE else ():
            if lapack.dpotrf(each.T, overwrite_a=True)[1]:
                each[:] = np.nan

    def solve(self, cells: Array, right: Array) -> Array:
        if self.width < _LARGE:
            return (right[:, None] @ self.inverse_factors(cells))[:, 0]
        pairs = zip(self.matrices(cells), right, strict=True)
        return np.stack([blas.dtrsv(root.T, each) for root, each in pairs])

    def inverse_factors(self, cells: Array) -> Array:
        if self.width < _LARGE:
            return invert_factor(self.matrices(cells))
        return np.stack([lapack.dtrtri(root.T)[0].T for root in self.matrices(cells)])

    def invert(self, cells: Array, with_last: bool) -> None:
        lower = self.matrices(cells)
        lower[:] = self.inverse_factors(cells)
        lower[:, -1] *= with_last
        if self.width < 10 * _LARGE:
            lower[:] = lower.mT @ lower
        else:
            for each in lower:
                lapack.dlauum(each.T, overwrite_c=True)


class Root:
    """Lower factors of matrices of [v; 1], with 1 for the constant's pivot. So the last row of the
    inverse of one is the mean of v, and the others are a root of its covariance."""

    def __init__(self, corner: Square | Panels, cells: Array, least: Array, sound: Array) -> None:
        self._corner, self.cells, self.least = corner, cells, least
        self.log_root = np.where(sound, np.log(cells[:, corner.diagonal[:-1]]).sum(axis=-1), np.nan)
        cells[:, -1] = 1.0
        if not sound.all():
            cells[~sound] = 0.0
            cells[np.ix_(~sound, corner.diagonal)] = 1.0

    def solved(self, rng: np.random.Generator | None = None) -> tuple[Array, Array]:
        """[v; 1] at the mean, or else drawn; and the sum of the squares that were drawn."""
        shape = len(self.cells), self._corner.width - 1
        noise = rng.standard_normal(shape) if rng else np.zeros(shape)
        right = np.column_stack([noise, np.ones(len(noise))])
        return self._corner.solve(self.cells, right), (noise**2).sum(axis=1)
