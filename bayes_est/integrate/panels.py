"""Cholesky's method for a large corner that is mostly zeros, as crossed and nested effects make it.

The columns are ordered to keep those zeros, and cut into panels. A panel reaches only some rows
below it, and is dense in those, so BLAS does the work. This is the supernodal method, and the
inverse at the same cells follows by Takahashi's equations. SciPy has neither.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayes_est.base.arrays import Array, cholesky
from bayes_est.base.threads import one_blas_thread, stretches

_CALLS, _MOVE = 1e6, 20  # what a panel, and each cell that it updates, cost in multiplications
_WIDEST = 64


class Panels:
    """Its methods overwrite the lower triangle of a matrix whose columns are at `positions`."""

    def __init__(self, pattern: Array) -> None:
        """The pattern is symmetric. Its last column must be full, and stays last."""
        groups = list(_grouped(_by_least_degree(pattern)))
        self.positions = np.argsort([column for group in groups for column in group.columns])
        self._panels: list[tuple[slice, Array]] = []
        start = 0
        for group in groups:
            packed = np.frombuffer(group.rows.to_bytes(len(pattern), "little"), np.uint8)
            stop, below = start + len(group.columns), np.flatnonzero(_unpacked(packed))
            for own in stretches(stop, _WIDEST, start):
                rows = np.sort(np.r_[own.stop : stop, self.positions[below]])
                self._panels.append((own, rows.astype(np.uint32)))
            start = stop
        self.work = sum(_work(own.stop - own.start, len(rows)) for own, rows in self._panels) / 3
        """The multiplications in `factor`."""

    def factor(self, lower: Array) -> None:
        """NaN from where it proves not to be positive definite."""
        from bayes_est.integrate.sparse_loops import subtract_at

        with one_blas_thread():
            for own, rows in self._panels:
                lower[own, own] = root = cholesky(lower[own, own])
                lower[rows, own] = below = lower[rows, own] @ _inverted(root).T
                subtract_at(lower, rows, below @ below.T)

    def invert(self, matrix: Array) -> None:
        """From the factor to the inverse of what it factors, at the cells that the panels reach."""
        from bayes_est.integrate.sparse_loops import square_at

        with one_blas_thread():
            for own, rows in reversed(self._panels):
                inverse = _inverted(matrix[own, own])
                slopes = matrix[rows, own] @ -inverse
                # The last panels reach every row, and need no copy of those.
                whole = len(rows) == len(matrix) - own.stop
                square = matrix[own.stop :, own.stop :] if whole else square_at(matrix, rows)
                matrix[own, rows] = beside = slopes.T @ square
                matrix[rows, own] = beside.T
                matrix[own, own] = inverse.T @ inverse + beside @ slopes


def _inverted(root: Array) -> Array:
    return lapack.dtrtri(root.T)[0].T


def _work(width: int, rows: int) -> float:
    return width**3 + 3 * width * rows * (width + rows) + _MOVE * rows**2 + _CALLS


@dataclass(frozen=True)
class _Group:
    columns: list[int]
    rows: int
    """Those below it, a bit for each."""

    @cached_property
    def work(self) -> float:
        return _work(len(self.columns), self.rows.bit_count())

    def before(self, later: "_Group") -> "_Group | None":
        """Both as one, if the zeros that this takes in cost less than it saves."""
        rows = (self.rows | later.rows) & ~(1 << later.columns[-1])
        both = _Group(self.columns + later.columns, rows)
        return both if both.work <= self.work + later.work else None


def _unpacked(bits: Array) -> Array:
    return np.unpackbits(bits.view(np.uint8), axis=-1, bitorder="little").view(bool)


def _by_least_degree(pattern: Array) -> list[tuple[_Group, int]]:
    """Each column in its turn, which comes when it meets fewest of those left. Its rows then meet
    each other. With it comes the first of them to have a turn."""
    size, order = len(pattern), list[int]()
    padded = np.pad(np.ascontiguousarray(pattern, np.uint8), ((0, 0), (0, -size % 64)))
    bits, own = (
        np.packbits(flags, axis=1, bitorder="little").view(np.uint64)
        for flags in (padded, np.eye(size, padded.shape[1], dtype=np.uint8))
    )
    degrees = pattern.sum(axis=1)
    degrees[-1] = size + 1
    while degrees[column := int(degrees.argmin())] < size - len(order):
        order.append(column)
        bits[column] ^= own[column]
        rows = np.flatnonzero(_unpacked(bits[column]))
        bits[rows] = met = (bits.take(rows, axis=0) | bits[column]) ^ own[column]
        degrees[rows] = np.bitwise_count(met).sum(axis=1, dtype=np.uint16)
        degrees[column], degrees[-1] = size + 2, size + 1
    rest = np.flatnonzero(degrees <= size + 1)  # which all meet each other
    bits[rest] ^= np.bitwise_or.accumulate(own[rest])
    order += rest.tolist()
    first = _unpacked(bits).take(order, axis=1).argmax(axis=1)
    return [
        (_Group([c], int.from_bytes(bits[c].tobytes(), "little")), order[first[c]]) for c in order
    ]


def _grouped(columns: list[tuple[_Group, int]]) -> Iterator[_Group]:
    """A group waits for its first row. It then joins that, or others that waited, or is done."""
    waiting = defaultdict[int, list[_Group]](list)
    for own, first in columns:
        others: list[_Group] = []
        for group in sorted(waiting.pop(own.columns[0], []), key=lambda g: -g.rows.bit_count()):
            if both := group.before(own):
                own = both
            elif others and (both := others[-1].before(group)):
                others[-1] = both
            else:
                others.append(group)
        yield from others
        waiting[first].append(own)
    yield own
