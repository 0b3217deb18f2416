"""Statistics that are plain sums."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from bayes_est.base.arrays import Array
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
class Counts(Statistic):
    counts: Array

    labelled_axes: ClassVar[dict[str, int]] = {"counts": 1}


def log_factorial(counts: Array) -> Array:
    """By table where the counts are small and many, which is several times faster."""
    largest = counts.max(initial=0)
    if largest < counts.size / 4:
        return gammaln(np.arange(int(largest) + 1) + 1.0)[counts.astype(np.intp)]
    return gammaln(counts + 1.0)
