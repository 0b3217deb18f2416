"""Mean and centred scatter, of numbers and of vectors.

The mean is held as `origin + offset`, where the origin is one of the observations. Differences
between means then lose nothing to a large common level, and constant data has a scatter of
exactly zero.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bayes_est.arrays import Array, diagonal, expand, outer
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows

_BLOCK = 1 << 15  # values that stay in the processor's cache between passes
_FEW_GROUPS = 64

type _Centre = tuple[Array, Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Centred(Statistic):
    origin: Array
    offset: Array

    axes: ClassVar[int] = 0

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    def deviation(self, point: Array) -> Array:
        """The mean minus a point."""
        return (self.origin - point) + self.offset

    @classmethod
    def centre_of(cls, values: Array, rows: Rows) -> tuple[_Centre, Array]:
        """The fields above, with `log_base` zero; and each row's deviation from its mean."""
        count = rows.count()
        origin = rows.representative(values)
        deviations = values - rows.per_row(origin)
        offset = rows.total(deviations) / expand(np.where(count > 0, count, 1.0), cls.axes)
        deviations -= rows.per_row(offset)
        return (count, np.zeros_like(count), origin, offset), deviations

    def joint_centre(self, other: Self) -> tuple[_Centre, Array, Array]:
        """The fields above for both parts; and the weight and size of the gap between them."""
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1.0)
        # Measuring from the heavier side keeps the offset small and ignores an empty side.
        origin = np.where(expand(share > 0.5, self.axes), other.origin, self.origin)
        mine, theirs = self.deviation(origin), other.deviation(origin)
        pull = expand(share, self.axes)
        centre = count, self.log_base + other.log_base, origin, (1 - pull) * mine + pull * theirs
        return centre, self.count * share, theirs - mine


@dataclass(frozen=True, eq=False)
class Moments(Centred):
    scatter: Array

    def scatter_about(self, point: Array) -> Array:
        return self.scatter + self.weighted_square(self.count, self.deviation(point))

    def weighted_square(self, weight: Array, deviation: Array) -> Array:
        return expand(weight, 2) * outer(deviation) if self.axes else weight * deviation**2

    def matches(self, other: Self) -> bool:
        if self.scatter.shape != other.scatter.shape:
            return False
        scale = np.sqrt(diagonal(self.scatter) if self.axes else self.scatter)
        shift = abs(self.deviation(other.origin) - other.offset)
        change = abs(self.scatter - other.scatter)
        return bool(
            np.allclose([self.count, self.log_base], [other.count, other.log_base], 1e-9, 1e-9)
            and (shift * expand(np.sqrt(self.count), self.axes) <= 1e-9 * scale).all()
            and (change <= self.weighted_square(np.full_like(self.count, 1e-9), scale)).all()
        )

    def merge(self, other: Self) -> Self:
        centre, weight, gap = self.joint_centre(other)
        return type(self)(*centre, self.scatter + other.scatter + self.weighted_square(weight, gap))

    @classmethod
    def of(cls, values: Array, rows: Rows) -> Self:
        """Moments of per-row values under the rows' weights and groups, with `log_base` zero."""
        if not cls.axes and rows.group is None and rows.weights is None and len(values) > _BLOCK:
            return cls._by_blocks(values)
        centre, deviations = cls.centre_of(values, rows)
        return cls(*centre, cls._scatter(deviations, rows))

    @staticmethod
    def _scatter(deviations: Array, rows: Rows) -> Array:
        return rows.total(np.square(deviations, out=deviations))

    @classmethod
    def _by_blocks(cls, values: Array) -> Self:
        starts = range(0, len(values), _BLOCK)
        count, origin, offset, scatter = np.empty((4, len(starts)))
        buffer = np.empty(_BLOCK)
        for i, start in enumerate(starts):
            block = values[start : start + _BLOCK]
            size = count[i] = len(block)
            origin[i] = block[0]
            deviations = np.subtract(block, block[0], out=buffer[:size])
            offset[i] = deviations.sum() / size
            squares = _sum_of_squares(deviations)
            scatter[i] = squares - size * offset[i] ** 2
            if scatter[i] < squares / 8:  # the subtraction cost more than three bits
                deviations -= offset[i]
                scatter[i] = _sum_of_squares(deviations)
        return cls(count, np.zeros_like(count), origin, offset, scatter).pooled()


def _sum_of_squares(values: Array) -> float:
    # Short dot products stay on one thread, and their rounding errors do not pile up.
    whole = len(values) - len(values) % 1024
    head, tail = values[:whole].reshape(-1, 1024), values[whole:]
    return float(np.vecdot(head, head).sum() + tail @ tail)


@dataclass(frozen=True, eq=False)
class VectorMoments(Moments):
    axes: ClassVar[int] = 1
    labelled_axes: ClassVar[dict[str, int]] = {"origin": 1, "offset": 1, "scatter": 2}

    @staticmethod
    def _scatter(deviations: Array, rows: Rows) -> Array:
        if rows.weights is not None:
            deviations *= np.sqrt(rows.weights)[:, None]
        if rows.group is None:
            return (deviations.T @ deviations)[None]
        d = deviations.shape[1]
        scatter = np.zeros((rows.n_groups, d, d))
        if rows.n_groups <= _FEW_GROUPS:
            for group in range(rows.n_groups):
                members = deviations[rows.group == group]
                scatter[group] = members.T @ members
            return scatter
        unweighted = replace(rows, weights=None)
        for i, j in zip(*np.triu_indices(d), strict=True):
            products = deviations[:, i] * deviations[:, j]
            scatter[:, i, j] = scatter[:, j, i] = unweighted.total(products)
        return scatter
