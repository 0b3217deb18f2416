"""What joins one row of each group's block to the unknowns that groups share. Arrays of its cells
lead with an axis over several matrices."""

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.integrate.corner import Square
from bayes_est.integrate.ordering import MOST_WORK
from bayes_est.integrate.panels import Panels
from bayes_est.recognise.pieces import Mismatch


class DenseBorder:
    def __init__(self, width: int, groups: int) -> None:
        self.shape, self.size, self.corner = (width, groups), width * groups, Square(width)
        self.work = width**2 * groups
        """The multiplications in `subtract_squares`."""

    def place(self, column: Array, group: Array) -> Array:
        return column * self.shape[1] + group

    def spread(self, each: Array) -> Array:
        """A number for each group, at each of its cells."""
        return each[:, None]

    def by_group(self, cells: Array) -> Array:
        return cells.sum(axis=1)

    def applied(self, cells: Array, shared: Array) -> Array:
        return (shared[:, None] @ cells)[:, 0]

    def subtract_squares(self, corner: Array, cells: Array) -> None:
        corner -= (cells @ cells.mT).reshape(corner.shape)

    def times(self, corner: Array, cells: Array) -> Array:
        lower = self.corner.matrices(corner)
        return (np.tril(lower) + np.tril(lower, -1).mT) @ cells


class SparseBorder:
    """For crossed effects, where each group meets few levels of the other factors."""

    def __init__(self, met: sparse.sparray, shared: sparse.sparray) -> None:
        """Which columns each group has met, and which of those meet each other in the corner."""
        groups, width = met.shape
        # Every group and column meets the last one, the constant's, so that none is empty.
        last = sparse.eye_array(1, width, k=width - 1, dtype=bool)
        met = sparse.vstack([met.astype(bool), sparse.eye_array(width, dtype=bool)], format="csr")
        met += sparse.kron(np.ones((groups + width, 1), dtype=bool), last, format="csr")
        self.work = 10 * int((np.diff(met.indptr).astype(int) ** 2).sum())
        if self.work > MOST_WORK:
            raise Mismatch("their groups meet too many others")
        self.corner = Panels((met.T @ met + shared.astype(bool)).tocoo())
        met = met[:groups]
        owners = np.arange(groups).repeat(np.diff(met.indptr))
        self._keys = np.sort(owners * width + self.corner.positions[met.indices])
        self._columns, self._starts = self._keys % width, met.indptr
        self.size, self.shape = len(self._keys), (len(self._keys),)
        walk = self._columns, self._starts[owners + 1]
        self._walk = *(each.astype(np.uint32) for each in walk), *self.corner.index

    def place(self, column: Array, group: Array) -> Array:
        keys = group * self.corner.width + column
        found = np.minimum(np.searchsorted(self._keys, keys), self.size - 1)
        return np.where(self._keys[found] == keys, found, -1)

    def spread(self, each: Array) -> Array:
        return each.repeat(np.diff(self._starts), axis=1)

    def by_group(self, cells: Array) -> Array:
        return np.add.reduceat(cells, self._starts[:-1], axis=1)

    def applied(self, cells: Array, shared: Array) -> Array:
        return self.by_group(cells * shared[:, self._columns])

    def subtract_squares(self, corner: Array, cells: Array) -> None:
        from bayes_est.integrate.sparse_loops import subtract_squares

        for pair in zip(corner, cells, strict=True):
            subtract_squares(*pair, *self._walk)

    def times(self, corner: Array, cells: Array) -> Array:
        from bayes_est.integrate.sparse_loops import multiply

        return np.stack([multiply(*pair, *self._walk) for pair in zip(corner, cells, strict=True)])
