"""Statistics of likelihoods whose support ends at a parameter."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows

LARGEST = float(np.finfo(float).max)


def least_of(values: Array, rows: Rows, empty: float = np.inf) -> Array:
    if rows.group is None:
        return np.array([values.min(initial=empty)])
    least = np.full(rows.n_groups, empty)
    np.minimum.at(least, rows.group, values)
    return least


@dataclass(frozen=True, eq=False)
class Extremes(Statistic):
    least: Array
    most: Array

    empty_values: ClassVar[dict[str, float]] = {"least": np.inf, "most": -np.inf}

    @classmethod
    def of(cls, values: Array, rows: Rows) -> Self:
        count = rows.count()
        return cls(count, np.zeros_like(count), least_of(values, rows), -least_of(-values, rows))

    def merge(self, other: Self) -> Self:
        ends = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return type(self)(self.count + other.count, self.log_base + other.log_base, *ends)


@dataclass(frozen=True, eq=False)
class Excess(Statistic):
    """The least of positive values, and the sum of log(value / least)."""

    least: Array
    excess: Array

    # Finite, so that a count of zero times its logarithm is zero.
    empty_values: ClassVar[dict[str, float]] = {"least": LARGEST}

    @classmethod
    def of(cls, values: Array, rows: Rows) -> Self:
        count, least = rows.count(), least_of(values, rows, LARGEST)
        excess = rows.total(_log_ratio(values, rows.per_row(least)))
        return cls(count, -excess - count * np.log(least), least, excess)

    def above(self, floor: Array) -> Array:
        """The sum of log(value / floor)."""
        return self.excess + self.count * _log_ratio(self.least, floor)

    def merge(self, other: Self) -> Self:
        least = np.minimum(self.least, other.least)
        excess = self.above(least) + other.above(least)
        return type(self)(self.count + other.count, self.log_base + other.log_base, least, excess)


def _log_ratio(larger: Array, smaller: Array) -> Array:
    with np.errstate(over="ignore", divide="ignore"):
        close = np.log1p((larger - smaller) / smaller)
    far = ~np.isfinite(close)
    return np.where(far, np.log(larger) - np.log(smaller), close) if far.any() else close
