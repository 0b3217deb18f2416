"""What joins one row of each group's block to the unknowns that groups share. Arrays of its cells
lead with an axis over several matrices. Of a symmetric one, only the lower triangle counts."""

import numpy as np

from bayes_est.base.arrays import Array


class DenseBorder:
    def __init__(self, width: int, groups: int) -> None:
        self.shape, self.size = (width, groups), width * groups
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

    def subtract_squares(self, lower: Array, cells: Array) -> None:
        lower -= cells @ cells.mT

    def times(self, lower: Array, cells: Array) -> Array:
        return (np.tril(lower) + np.tril(lower, -1).mT) @ cells


class SparseBorder:
    """For crossed effects, where each group meets few levels of the other factors."""

    def __init__(self, width: int, groups: int, columns: Array, owners: Array) -> None:
        # Every group has the last column, the constant's, so that none is empty.
        last = np.arange(groups) * width + width - 1
        keys = np.sort(np.append(owners.astype(np.int64) * width + columns, last))
        self._keys, self._width = keys[np.diff(keys, prepend=-1) > 0], width  # quicker than unique
        owners, self._columns = np.divmod(self._keys, width)
        self._starts = np.searchsorted(owners, np.arange(groups + 1))
        self.size, self.shape = len(self._keys), (len(self._keys),)
        self.work = 10 * int((np.diff(self._starts) ** 2).sum())
        self._walk = self._columns.astype(np.uint32), self._starts.astype(np.uint32)

    def place(self, column: Array, group: Array) -> Array:
        keys = group * self._width + column
        found = np.minimum(np.searchsorted(self._keys, keys), self.size - 1)
        return np.where(self._keys[found] == keys, found, -1)

    def spread(self, each: Array) -> Array:
        return each.repeat(np.diff(self._starts), axis=1)

    def by_group(self, cells: Array) -> Array:
        return np.add.reduceat(cells, self._starts[:-1], axis=1)

    def applied(self, cells: Array, shared: Array) -> Array:
        return self.by_group(cells * shared[:, self._columns])

    def subtract_squares(self, lower: Array, cells: Array) -> None:
        from bayes_est.integrate.sparse_loops import subtract_squares

        for own, row in zip(lower, cells, strict=True):
            subtract_squares(own, row, *self._walk)

    def times(self, lower: Array, cells: Array) -> Array:
        from bayes_est.integrate.sparse_loops import multiply

        out = np.zeros(cells.shape)
        for each in zip(out, lower, cells, strict=True):
            multiply(*each, *self._walk)
        return out
