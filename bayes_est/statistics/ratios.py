"""A gamma likelihood's statistic, centred so that values close together keep their digits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.statistics.moments import Centred
from bayes_est.statistics.rows import Rows


def _bend(value: Array, mean: Array, deviation: Array) -> Array:
    """r − 1 − log r, for r = value / mean. It is 0 where there is no value."""
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = deviation / mean
        log_ratio = np.where(excess > -0.5, np.log1p(excess), np.log(value) - np.log(mean))
    return np.where(value > 0, excess - log_ratio, 0.0)


@dataclass(frozen=True, eq=False)
class Ratios(Centred):
    """Of positive values."""

    gap: Array
    """The count times the log of the mean, less the sum of the logs. 0 for constant data."""

    @classmethod
    def of(cls, values: Array, rows: Rows, log_base: Array) -> Self:
        (count, _, origin, offset), deviations = cls.centre_of(values, rows)
        gap = rows.total(_bend(values, rows.per_row(origin + offset), deviations))
        return cls(count, log_base, origin, offset, gap)

    def merge(self, other: Self) -> Self:
        centre, _, _ = self.joint_centre(other)
        origin, offset = centre[2:]
        first, second = (
            s.gap + s.count * _bend(s.mean, origin + offset, s.deviation(origin) - offset)
            for s in (self, other)
        )
        return type(self)(*centre, first + second)

    def matches(self, other: Self) -> bool:
        mine, theirs = ([s.count, s.mean, s.gap] for s in (self, other))
        return self.gap.shape == other.gap.shape and np.allclose(mine, theirs, 1e-7, 0)
