"""Moments with the third and the fourth, which say how far a variance can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.statistics.moments import Moments
from bayes_est.statistics.rows import Rows


def _root(scatter: Array) -> Array:
    return np.sqrt(np.where(scatter > 0, scatter, 1.0))


@dataclass(frozen=True, eq=False)
class TailMoments(Moments):
    """Deviations are in units of the root of the scatter, so their powers cannot overflow."""

    cubes: Array
    fourths: Array

    @classmethod
    def of(cls, values: Array, rows: Rows) -> Self:
        centre, deviations = cls.centre_of(values, rows)
        scatter = rows.total(np.square(deviations))
        deviations /= rows.per_row(_root(scatter))
        squares = np.square(deviations)
        return cls(*centre, scatter, rows.total(squares * deviations), rows.total(squares**2))

    @classmethod
    def normal(cls, s: Moments) -> Self:
        """For rows whose tails are not known: those that normal rows have on average."""
        n = np.where(s.scatter > 0, s.count, np.inf)
        fourths = 3 * np.maximum(1 - 2 / (n + 1), 0.0) / n
        return cls(s.count, s.log_base, s.origin, s.offset, s.scatter, 0 * fourths, fourths)

    @property
    def plain(self) -> Moments:
        return Moments(self.count, self.log_base, self.origin, self.offset, self.scatter)

    def merge(self, other: Self) -> Self:
        both = self.plain.merge(other.plain)
        root, cubes, fourths = _root(both.scatter), *np.zeros((2, *both.scatter.shape))
        for side in (self, other):
            gap = side.deviation(both.origin) - both.offset
            u = np.where((side.count > 0) & (both.scatter > 0), gap, 0.0) / root
            r = side.scatter / root / root
            own, moved = side.cubes * r * np.sqrt(r), side.count * u * u
            cubes = cubes + own + (3 * r + moved) * u
            fourths = fourths + side.fourths * r * r + 4 * own * u + (6 * r + moved) * u * u
        return type(self)(**both.arrays(), cubes=cubes, fourths=fourths)
