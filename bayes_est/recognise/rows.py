"""Links over rows: finding the rows that repeat, and laying them out as a matrix."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayes_est.base.arrays import Array, Tensor
from bayes_est.recognise.links import Link

type Columns = dict[tuple[Tensor, float], Array]
"""For each source and power, the elements that have a column, in order."""


def columns_of(links: Iterable[Link]) -> Columns:
    columns: Columns = {}
    for term in (term for link in links for term in link.terms):
        key = term.source, term.power
        used = np.flatnonzero(np.bincount(term.index.ravel()))
        columns[key] = np.union1d(columns.get(key, used), used)
    return columns


def design(link: Link, columns: Columns) -> Array:
    """The matrix that takes the columns' values to a link over rows, less its offset."""
    starts = dict(zip(columns, np.cumsum([0, *map(len, columns.values())]).tolist(), strict=False))
    matrix = np.zeros((link.shape[0], sum(map(len, columns.values()))), order="F")
    for term in link.terms:
        key = term.source, term.power
        column = starts[key] + np.searchsorted(columns[key], term.index)
        if len(column) == 1:
            matrix[:, column[0]] += term.coefficient
        else:
            matrix[np.arange(len(matrix)), column] += term.coefficient
    return matrix


def cells(keys: Sequence[Array], length: int, most: int) -> tuple[Array, Array] | None:
    """Number the distinct rows of these arrays: a row of each cell, and the cell of each row.

    None if there are more than `most`.
    """
    codes, count = np.zeros(length, dtype=np.intp), 1
    keys = [key.reshape(length, -1) for key in keys if len(key) == length and length]
    for column in (column for key in keys for column in key.T):
        if len(np.unique(column[: 2 * most + 2])) > most:
            return None
        if column.dtype.kind not in "iu" or column.min() < 0 or column.max() > length:
            column = np.unique(column, return_inverse=True)[1]
        codes = codes * (int(column.max()) + 1) + column
        if codes.max() <= 4 * length:  # counting is several times faster than sorting
            codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            codes = np.unique(codes, return_inverse=True)[1]
        if (count := int(codes.max()) + 1) > most:
            return None
    firsts = np.zeros(count, dtype=np.intp)
    firsts[codes] = np.arange(length)
    return firsts, codes
