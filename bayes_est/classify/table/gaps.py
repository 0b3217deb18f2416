"""Marginalising a column of a normal or Student vector is projecting its direction out."""

from collections.abc import Iterator

import numpy as np

from bayes_est.base.arrays import Array, diagonal

_CELLS_AT_ONCE = 1 << 20


def directions(whitening: Array, absent: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For batches of the rows that lack some column: their positions, an orthonormal basis
    (rows, columns, lacking) of the whitened directions that they lack, and what their lack adds
    to the log determinant of the covariance."""
    lacking = absent.sum(axis=1)
    for count in np.unique(lacking[lacking > 0]):
        rows = np.flatnonzero(lacking == count)
        for some in np.array_split(rows, 1 + len(rows) * count * len(whitening) // _CELLS_AT_ONCE):
            columns = np.nonzero(absent[some])[1].reshape(-1, count)
            basis, triangle = np.linalg.qr(whitening.T[columns].mT)
            yield some, basis, 2 * np.log(abs(diagonal(triangle))).sum(axis=1)
