"""Mean and centred scatter, of numbers and of vectors.

The mean is held as `origin + offset`, where the origin is one of the observations. Differences
between means then lose nothing to a large common level, and constant data has a scatter of
exactly zero.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayes_est.base.arrays import Array, diagonal, expand, outer
from bayes_est.base.threads import halves, in_threads, stretches
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows

_CHUNK = 1 << 16  # values that stay in the processor's cache between passes
_PIECE = 2048  # short dot products stay on one thread, and their rounding errors do not pile up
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
        if not cls.axes and rows.weights is None and len(values) > _CHUNK:
            return cls._by_chunks(values) if rows.group is None else cls._by_groups(values, rows)
        return cls._in_two_passes(values, rows)

    @classmethod
    def _in_two_passes(cls, values: Array, rows: Rows) -> Self:
        centre, deviations = cls.centre_of(values, rows)
        return cls(*centre, cls._scatter(deviations, rows))

    @staticmethod
    def _scatter(deviations: Array, rows: Rows) -> Array:
        return rows.total(np.square(deviations, out=deviations))

    @classmethod
    def _from_sums(cls, count: Array, origin: Array, sums: Array, squares: Array) -> Any:
        """From sums of deviations from the origin; and where that cost more than three bits."""
        offset = sums / np.maximum(count, 1)
        scatter = squares - sums * offset
        return cls(count, np.zeros_like(count), origin, offset, scatter), scatter < squares / 8

    @classmethod
    def _by_chunks(cls, values: Array) -> Self:
        whole = len(values) // _CHUNK * _CHUNK
        chunks = values[:whole].reshape(-1, _CHUNK // _PIECE, _PIECE)
        origin, buffer, ones = chunks[:, 0, 0].copy(), _aligned(chunks.shape[1:]), np.ones(_PIECE)
        sums, squares = np.empty((2, *chunks.shape[:2]))

        def measure(i: int, *shifts: float) -> None:
            source = chunks[i]
            for shift in shifts:
                source = np.subtract(source, shift, out=buffer)
            np.vecdot(buffer, ones, out=sums[i])
            np.vecdot(buffer, buffer, out=squares[i])

        for i, first in enumerate(origin):
            measure(i, first)
        count = np.full(len(chunks), float(_CHUNK))
        moments, lossy = cls._from_sums(count, origin, sums.sum(axis=1), squares.sum(axis=1))
        for i in np.flatnonzero(lossy).tolist():
            measure(i, origin[i], moments.offset[i])
            moments.scatter[i] = squares[i].sum()
        rest = values[whole:]
        merged: Self = moments.pooled().merge(cls._in_two_passes(rest, Rows({"y": rest})))
        return merged

    @classmethod
    def _by_groups(cls, values: Array, rows: Rows) -> Self:
        origin = rows.representative(values)

        def summed(half: slice) -> Array:
            # As one complex number, both sums of a group cost one visit to memory.
            totals, terms = np.zeros(rows.n_groups, complex), np.empty(_CHUNK, complex)
            for part in stretches(half.stop, _CHUNK, half.start):
                group = rows.codes[part]
                term = terms[: len(group)]
                np.subtract(values[part], origin.take(group, mode="wrap"), out=term.real)
                np.square(term.real, out=term.imag)
                np.add.at(totals, group, term)
            return totals

        totals = np.sum(in_threads(summed, halves(len(values), 4 * _CHUNK)), axis=0)
        moments: Self
        moments, lossy = cls._from_sums(rows.count(), origin, totals.real, totals.imag)
        if lossy.any():
            again = np.flatnonzero(lossy.take(rows.codes, mode="wrap"))
            group = rows.codes[again]
            deviations = (values[again] - origin[group]) - moments.offset[group]
            moments.scatter[lossy] = np.bincount(group, deviations**2, rows.n_groups)[lossy]
        return moments


def _aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts on a cache line, which wide stores need to be quick."""
    size = int(np.prod(shape))
    raw = np.empty(size + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size].reshape(shape)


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
