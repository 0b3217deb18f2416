"""Statistics that are plain sums."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from bayes_est.arrays import Array
from bayes_est.statistics.base import Statistic


@dataclass(frozen=True, eq=False)
class Trials(Statistic):
    successes: Array
    failures: Array


@dataclass(frozen=True, eq=False)
class Events(Statistic):
    events: Array
    exposure: Array


@dataclass(frozen=True, eq=False)
class Sums(Statistic):
    """Of positive values, and of their logarithms."""

    total: Array
    log_total: Array

    @property
    def mean(self) -> Array:
        """1 where there are no rows."""
        return np.where(self.count > 0, self.total, 1.0) / np.where(self.count > 0, self.count, 1.0)

    @property
    def log_gap(self) -> Array:
        """The log of the mean less the mean of the logs; 0 where rounding would explain it."""
        logs = self.log_total / np.where(self.count > 0, self.count, 1.0)
        gap = np.log(self.mean) - logs
        return np.where(gap > 1e-14 * (1 + abs(logs)), gap, 0.0)


@dataclass(frozen=True, eq=False)
class Counts(Statistic):
    counts: Array

    labelled_axes: ClassVar[dict[str, int]] = {"counts": 1}


def log_factorial(counts: Array) -> Array:
    """By table where the counts are small and many, which is several times faster."""
    largest = counts.max(initial=0)
    if largest < counts.size / 4:
        return gammaln(np.arange(int(largest) + 1) + 1.0)[counts.astype(np.intp)]
    return gammaln(counts + 1.0)
