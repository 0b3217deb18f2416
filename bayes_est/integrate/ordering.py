"""An order of columns in which Cholesky's factor keeps its zeros, cut into groups of like ones."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.recognise.pieces import Mismatch

MOST_WORK = 3000**3
_MOST_COLUMNS = 10_000
_CALLS, _MOVE = 1e6, 20  # what a group, and each cell that it updates, cost in multiplications


def work_of(width: int, rows: int) -> float:
    """To factor and invert so many columns, with so many rows below them."""
    return width**3 + 3 * width * rows * (width + rows) + _MOVE * rows**2 + _CALLS


@dataclass(frozen=True)
class _Group:
    columns: list[int]
    rows: int
    """Those below it, a bit for each."""

    @cached_property
    def work(self) -> float:
        return work_of(len(self.columns), self.rows.bit_count())

    def before(self, later: "_Group") -> "_Group | None":
        """Both as one, if the zeros that this takes in cost less than it saves."""
        rows = (self.rows | later.rows) & ~(1 << later.columns[-1])
        both = _Group(self.columns + later.columns, rows)
        return both if both.work <= self.work + later.work else None


def grouped(pattern: sparse.coo_array) -> Iterator[tuple[list[int], Array]]:
    """Columns, and the rows below them that they reach. The pattern is symmetric and has its
    diagonal. Its last column must be full, and stays last."""
    if (size := pattern.shape[0]) > _MOST_COLUMNS:
        raise Mismatch("their precision is too large")
    for group in _joined(_by_least_degree(pattern)):
        yield group.columns, _members(group.rows.to_bytes(size // 8 + 1, "little"))


def _members(bits: Array | bytes) -> Array:
    flags = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
    return np.flatnonzero(flags.view(bool))


def _by_least_degree(pattern: sparse.coo_array) -> list[tuple[_Group, int]]:
    """Each column in its turn, which comes when it meets fewest of those left. Its rows then meet
    each other. With it comes the first of them to have a turn."""
    size, (i, j) = pattern.shape[0], pattern.coords
    bits, turns, work = np.zeros((size, size // 64 + 1), "<u8"), dict[int, Array](), 0
    np.bitwise_or.at(bits, (i, j // 64), np.uint64(1) << (j % 64).astype(np.uint64))
    degrees = np.bitwise_count(bits).sum(axis=1, dtype=np.intp)
    degrees[-1] = size + 1
    while degrees[column := int(degrees.argmin())] < size - len(turns):
        (own := np.zeros_like(bits[0]))[column // 64] = 1 << column % 64
        bits[column] ^= own
        turns[column] = rows = _members(bits[column])
        bits[rows] = met = (bits.take(rows, axis=0) | bits[column]) ^ own
        degrees[rows] = np.bitwise_count(met).sum(axis=1, dtype=np.uint16)
        degrees[column], degrees[-1] = size + 2, size + 1
        if (work := work + 3 * len(rows) ** 2) + len(rows) ** 3 > MOST_WORK:
            raise Mismatch("their precision is too large and dense")
    rest = np.flatnonzero(degrees <= size + 1).tolist()  # which all meet each other
    rank = np.argsort([*turns, *rest])
    found = [
        (_Group([c], int.from_bytes(bits[c].tobytes(), "little")), rows[rank[rows].argmin()])
        for c, rows in turns.items()
    ]
    later = sum(1 << c for c in rest)
    for column, first in zip(rest, [*rest[1:], size], strict=True):
        found.append((_Group([column], later := later ^ 1 << column), first))
    return found


def _joined(columns: list[tuple[_Group, int]]) -> Iterator[_Group]:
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
