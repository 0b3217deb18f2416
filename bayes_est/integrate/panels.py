"""The lower triangle of a matrix that is mostly zeros, as crossed and nested effects make it.

Its columns are cut into panels. A panel reaches only some rows below it, and is dense in those, so
BLAS does the work. This is the supernodal form of Cholesky's method, and the inverse at the same
cells follows by Takahashi's equations. SciPy has neither. Arrays of cells are as a `Square`'s.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from bayes_est.base.arrays import Array
from bayes_est.base.threads import one_blas_thread, stretches
from bayes_est.integrate.ordering import grouped, work_of

_WIDEST = 64
_ABSENT = np.iinfo(np.uint32).max


class Panels:
    def __init__(self, pattern: sparse.coo_array) -> None:
        groups, self.width = list(grouped(pattern)), pattern.shape[0]
        self.positions = np.argsort([column for columns, _ in groups for column in columns])
        """Where each of the pattern's columns stands here."""
        self._panels: list[tuple[slice, Array]] = []
        start = 0
        for columns, below in groups:
            stop = start + len(columns)
            for own in stretches(stop, _WIDEST, start):
                rows = np.sort(np.r_[own.stop : stop, self.positions[below]])
                self._panels.append((own, rows.astype(np.uint32)))
            start = stop
        widths = [own.stop - own.start for own, _ in self._panels]
        depths = np.full((len(widths), self.width), _ABSENT, np.uint32)
        for depth, (own, rows), width in zip(depths, self._panels, widths, strict=True):
            depth[np.r_[own, rows]] = np.arange(width + len(rows))
        panel = np.arange(len(widths), dtype=np.uint32).repeat(widths)
        self._starts = np.cumsum([0, *depths[panel, -1].astype(int) + 1], dtype=np.uint32)
        self.index = self._starts, panel, depths
        """Where each column's cells start; its panel; and how far down a panel each row is."""
        self.size, every = int(self._starts[-1]), np.arange(self.width)
        self.diagonal, self.last_row = self.place(every, every), self._starts[1:] - 1
        pairs = zip(widths, self._panels, strict=True)
        self.work = sum(work_of(width, len(rows)) for width, (_, rows) in pairs) / 3
        """The multiplications in `factor`."""

    def place(self, row: Array, column: Array) -> Array:
        """−1 for a cell that it lacks."""
        starts, panel, depths = self.index
        depth = depths[panel[column], row]
        return np.where(depth == _ABSENT, -1, starts[column].astype(int) + depth)

    def _views(self, cells: Array, step: int) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Each panel's columns and rows, and the transposes of its top and of what is below."""
        for own, rows in self._panels[::step]:
            width = own.stop - own.start
            block = cells[self._starts[own.start] : self._starts[own.stop]].reshape(width, -1)
            yield own, rows, block[:, :width], block[:, width:]

    def factor(self, cells: Array) -> None:
        """In place, to Cholesky's factors; or to NaN."""
        from bayes_est.integrate.sparse_loops import subtract_at

        with one_blas_thread():
            for each in cells:
                for _, rows, top, below in self._views(each, 1):
                    top[:], failed = lapack.dpotrf(top)
                    if failed:
                        each[:] = np.nan
                        break
                    below[:] = lapack.dtrtri(top)[0].T @ below
                    subtract_at(each, rows, below.T @ below, *self.index)

    def solve(self, cells: Array, right: Array) -> Array:
        """With the transposes of the factors."""
        found = right.copy()
        for each, v in zip(cells, found, strict=True):
            for own, rows, top, below in self._views(each, -1):
                v[own] = blas.dtrsv(top, v[own] - below @ v[rows])
        return found

    def invert(self, cells: Array, with_last: bool) -> None:
        """In place, from factors to the inverse of what they factor, or of all of it but the last
        row and column."""
        from bayes_est.integrate.sparse_loops import square_at

        with one_blas_thread():
            for each in cells:
                for _, rows, top, below in self._views(each, -1):
                    inverse = lapack.dtrtri(top)[0]
                    inverse[:, -1] *= with_last or len(rows) > 0
                    slopes = -inverse @ below
                    np.matmul(slopes, square_at(each, rows, *self.index), out=below)
                    top[:] = inverse @ inverse.T + below @ slopes.T
