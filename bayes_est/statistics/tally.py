"""What stands in for a statistic where there is none: every distinct value, with its weight."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_est.base.arrays import Array, Numbers
from bayes_est.statistics import limits
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows


@dataclass(frozen=True, eq=False)
class Tally(Statistic):
    """Each group's values in rising order, padded with its largest at a weight of zero."""

    values: Array
    weights: Array
    events: Array
    """The part of each weight that was not censored."""

    @classmethod
    def of(cls, values: Array, rows: Rows, log_base: Array, ended: Numbers = 1.0) -> Self:
        weights = rows.frequencies
        tally = _tallied(rows.codes, rows.n_groups, values, weights, weights * ended)
        return cls(rows.count(), log_base, *tally)

    def merge(self, other: Self) -> Self:
        values, weights, events = (
            np.concatenate([getattr(self, name), getattr(other, name)], axis=-1)
            for name in ("values", "weights", "events")
        )
        real = np.nonzero(weights)
        tally = _tallied(real[0], len(values), values[real], weights[real], events[real])
        return type(self)(self.count + other.count, self.log_base + other.log_base, *tally)

    def average(self, values: Array) -> Array:
        """Of one number for each value; 0 for a group without rows."""
        return (self.weights * values).sum(axis=-1) / np.where(self.count > 0, self.count, 1.0)

    def median(self) -> Array:
        """Halfway between the two middle values, where they tie."""
        below = np.cumsum(self.weights, axis=-1)
        half = below[..., -1:] / 2
        sides = (below >= half * (1 - 1e-14), below > half * (1 + 1e-14))
        low, high = (
            np.take_along_axis(self.values, side.argmax(axis=-1)[..., None], -1) for side in sides
        )
        return (low + (high - low) / 2)[..., 0]


def _tallied(group: Array, n_groups: int, values: Array, *weights: Array) -> list[Array]:
    order = np.lexsort((values, group))
    group, values = group[order], values[order]
    is_new = np.ones(len(values), dtype=bool)
    is_new[1:] = (group[1:] != group[:-1]) | (values[1:] != values[:-1])
    sizes = np.bincount(group[is_new], minlength=n_groups)
    length = _rounded_up(int(sizes.max(initial=0)))
    limits.require_cells(n_groups, length)
    slot = np.arange(length)
    ends = np.cumsum(sizes)[:, None]
    index = np.where(sizes[:, None] > 0, np.minimum(ends - sizes[:, None] + slot, ends - 1), -1)
    real, distinct = slot < sizes[:, None], np.cumsum(is_new) - 1
    totals = (np.append(np.bincount(distinct, each[order]), 0.0)[index] * real for each in weights)
    return [np.append(values[is_new], 0.0)[index], *totals]


def _rounded_up(size: int) -> int:
    """To one of a few lengths, so that one compilation serves data of about the same size."""
    step = max(8, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // step)) * step
