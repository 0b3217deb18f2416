"""For every row, the statistic of all the other rows in its group.

Built from merges alone. Subtracting a row would lose every digit when that row is an outlier,
and is impossible for a maximum.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows

_CELLS_AT_ONCE = 1 << 21


def leave_one_out[S: Statistic](
    rows: Rows, summarise: Callable[[Rows], S]
) -> Iterator[tuple[Array, S]]:
    """Yield positions of rows and, for each, its group's statistic less one copy of that row."""
    if not len(rows):
        return

    def singly(part: Rows, weights: Array | None) -> S:
        return summarise(
            replace(part, weights=weights, group=np.arange(len(part)), n_groups=len(part))
        )

    cells = sum(array.size for array in singly(rows[:1], None).arrays().values())
    order = np.argsort(rows.codes, kind="stable")
    chunks = np.array_split(order, min(len(rows), -(-len(rows) * cells // _CELLS_AT_ONCE)))
    totals = [summarise(rows[chunk]) for chunk in chunks]
    nothing = summarise(rows[:0])
    before = accumulate(totals[:-1], type(nothing).merge, initial=nothing)
    after = list(accumulate(totals[:0:-1], type(nothing).merge, initial=nothing))[::-1]
    for chunk, earlier, later in zip(chunks, before, after, strict=True):
        part = rows[chunk]
        others = _others(singly(part, part.weights), part.codes)
        others = others.merge(earlier.merge(later).take(part.codes))
        if part.weights is not None and len(repeats := np.flatnonzero(part.weights > 1)):
            copies = singly(part[repeats], part.weights[repeats] - 1)
            others = others.merge(copies.spread(repeats, len(part)))
        yield chunk, others


def _others[S: Statistic](items: S, group: Array) -> S:
    """Pair neighbours in each sorted group, solve for the pairs, then add each one's partner."""
    size = len(group)
    index = np.arange(size)
    padded = items.spread(index, size + 1)  # the last is empty: the partner of an unpaired item
    is_left = (index - np.searchsorted(group, group)) % 2 == 0
    has_right = np.append(group[1:] == group[:-1], False)
    partner = np.where(is_left, np.where(has_right, index + 1, size), index - 1)
    if is_left.all():
        return padded.take(partner)
    pairs = items.take(is_left).merge(padded.take(partner[is_left]))
    outside = _others(pairs, group[is_left])
    return outside.take(np.cumsum(is_left) - 1).merge(padded.take(partner))
