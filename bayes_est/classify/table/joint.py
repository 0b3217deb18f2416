"""Mergeable moments of all the columns together, from complete and incomplete rows alike."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, diagonal, outer
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.design import Cells, Feature
from bayes_est.classify.table.moments import vector_moments
from bayes_est.errors import LimitExceeded
from bayes_est.statistics.digest import Labels, positions_in
from bayes_est.statistics.limits import MAX_FEATURES, MAX_STATISTIC_CELLS
from bayes_est.statistics.moments import VectorMoments

MAX_INDICATORS = 100
"""A column with more labels than this is not coded."""


def require_room(classes: int, width: int) -> None:
    if width > MAX_FEATURES or classes * width**2 > MAX_STATISTIC_CELLS:
        raise LimitExceeded(
            f"Covariance matrices may have {MAX_FEATURES:,} columns and {MAX_STATISTIC_CELLS:,} "
            f"cells in all, and {classes:,} classes of {width:,} columns exceed that. Use "
            "covariance='diagonal', or NaiveBayes."
        )


def of_columns(s: VectorMoments, where: Array) -> VectorMoments:
    """These columns, in this order; a column of zeros where `where` is negative."""
    found = np.flatnonzero(where >= 0)
    kept = where[found]
    scatter = s.scatter[:, kept[:, None], kept]
    some = replace(s, origin=s.origin[:, kept], offset=s.offset[:, kept], scatter=scatter)
    return some if len(found) == len(where) else some.relabel(found, len(where))


def with_added(s: VectorMoments, to: Array, of: Array, times: Array) -> VectorMoments:
    """After each column `to` has gained a multiple of the column `of`."""
    origin, offset, scatter = s.origin.copy(), s.offset.copy(), s.scatter.copy()
    for array in (origin[:, None], offset[:, None], scatter, scatter.mT):
        array[..., to] += times[..., None, :] * array[..., of]
    # Where the two cancel, what rounding leaves must not pass for a very tight class.
    before = diagonal(s.scatter)
    varies = np.ones(before.shape)
    varies[:, to] = diagonal(scatter)[:, to] > 1e-12 * (before[:, to] + times**2 * before[:, of])
    return replace(s, origin=origin, offset=offset, scatter=scatter * outer(varies))


def _found(known: Labels, wanted: Labels) -> Array:
    where = {key: position for position, key in enumerate(known)}
    return np.array([where.get(key, -1) for key in wanted], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Joint:
    features: tuple[Feature, ...]
    live: Labels
    """Columns that have had a value. A row that has all of them is complete."""
    whole: VectorMoments
    """Of each class's complete rows."""
    gappy: Labels
    """The live columns that some row lacks."""
    partial: VectorMoments | None
    """Of the other rows: the features, with `fill` for what is missing, and then for each of
    `gappy` whether it is missing."""
    fill: Array
    bounds: Array
    """(2, features): the least and the greatest of each logarithm, zeros apart."""

    @classmethod
    def of(cls, cells: Cells, targets: Targets, logs: bool) -> Joint:
        if not isinstance(used := targets.used, slice):
            cells, targets = cells[used], targets[used]
        features, live = _features(cells, logs)
        require_room(len(targets.classes), len(features))
        # An uncoded column still decides which rows are complete, as it may in another batch.
        pieces = (cls._of(cells[p], targets[p], features, live) for p in cells.pieces(features))
        return reduce(Joint.merge, pieces)

    @classmethod
    def _of(cls, cells: Cells, y: Targets, features: tuple[Feature, ...], live: Labels) -> Joint:
        matrix, names = cells.matrix(features), tuple(map(str, features))
        fill, bounds = np.zeros(len(features)), np.zeros((2, len(features)))
        for j in (j for j, feature in enumerate(features) if feature.kind == "log"):
            logs = matrix[cells.numbers[:, cells.numeric.index(features[j].column)] > 0, j]
            bounds[:, j] = logs.min(initial=np.inf), logs.max(initial=-np.inf)
        whole, lacking = vector_moments(matrix, y, names)
        if not lacking and not any((cells.codes[c] < 0).any() for c in live if c in cells.codes):
            return cls(features, live, whole, (), None, fill, bounds)
        absent = cells.absent(live)
        incomplete, gappy = absent.any(axis=1), np.flatnonzero(absent.any(axis=0))
        require_room(len(y.classes), len(features) + len(gappy))
        if lacking < incomplete.sum():
            whole = vector_moments(matrix[~incomplete], y[~incomplete], names)[0]
        # One of a column's own values, so that a large offset costs no digits.
        first = matrix[np.isnan(matrix).argmin(axis=0), np.arange(len(features))]
        fill = np.where([feature.kind == "value" for feature in features], np.nan_to_num(first), 0)
        some = matrix[incomplete]
        some = np.hstack([np.where(np.isnan(some), fill, some), absent[incomplete][:, gappy]])
        partial = vector_moments(some, y[incomplete], names)[0]
        return cls(features, live, whole, tuple(live[j] for j in gappy), partial, fill, bounds)

    def spread(self, positions: Array, size: int) -> Joint:
        require_room(size, len(self.features) + len(self.gappy))
        partial = self.partial and self.partial.spread(positions, size)
        return replace(self, whole=self.whole.spread(positions, size), partial=partial)

    def merge(self, other: Joint) -> Joint:
        sides = (self, other)
        features = tuple(dict.fromkeys(self.features + other.features))
        for side in sides:  # it gave up a group for a negative number, or for too many labels
            groups, live = {feature.group for feature in side.features}, set(side.live)
            features = tuple(f for f in features if f.group in groups or f.column not in live)
        features = _within_limit(features)
        columns = tuple(dict.fromkeys(self.live + other.live))
        always = set.intersection(*(set(side.live) - set(side.gappy) for side in sides))
        gappy = tuple(column for column in columns if column not in always)
        require_room(len(self.whole.count), len(features) + len(gappy))
        fill = np.zeros(len(features))
        for side in (side for side in sides if side.partial is not None):
            where = _found(side.features, features)
            fill[where >= 0] = side.fill[where[where >= 0]]
        for side in (side for side in sides if side.partial is None):
            where, centre = _found(side.features, features), side.whole.pooled().origin[0]
            unset = (where >= 0) & (fill == 0) & [f.kind == "value" for f in features]
            fill[unset] = centre[where[unset]]
        a, b = (side._recast(features, columns, gappy, fill) for side in sides)
        partial = a.partial.merge(b.partial) if a.partial and b.partial else a.partial or b.partial
        bounds = np.array([np.minimum(a.bounds, b.bounds)[0], np.maximum(a.bounds, b.bounds)[1]])
        return replace(a, whole=a.whole.merge(b.whole), partial=partial, bounds=bounds)

    def without(self, columns: Collection[Any]) -> Joint:
        """With these columns no longer coded, now or after a merge, but for `lacking`."""
        features = tuple(f for f in self.features if f.column not in columns)
        fill = self.fill[positions_in(self.features, features)]
        return self._recast(features, self.live, self.gappy, fill)

    def lacking(self, columns: Collection[Any]) -> Joint:
        """To merge as if no row had those of these columns that are not coded, so that the other
        side's rows code them."""
        gone = set(columns) - {feature.column for feature in self.features}
        live, gappy = (tuple(c for c in own if c not in gone) for own in (self.live, self.gappy))
        return self._recast(self.features, live, gappy, self.fill) if gone else self

    def _recast(
        self, features: tuple[Feature, ...], live: Labels, gappy: Labels, fill: Array
    ) -> Joint:
        where, size = _found(self.features, features), len(features)
        bounds = np.column_stack([self.bounds, [np.inf, -np.inf]])[:, where]
        whole, partial = of_columns(self.whole, where), None
        if self.partial is not None:
            flags = _found(self.gappy, gappy)
            partial = of_columns(
                self.partial, np.r_[where, np.where(flags < 0, -1, flags + len(self.features))]
            )
        if len(new := np.flatnonzero(_found(self.live, gappy) < 0)):
            # Every row so far lacks a column that only now has values.
            rows = whole.relabel(np.arange(size), size + len(gappy))
            partial, whole = rows.merge(partial) if partial else rows, _nothing(whole)
            partial.origin[:, size + new] = 1.0
        if partial is not None:
            owner = _found(gappy, tuple(feature.column for feature in features))
            to = np.flatnonzero(owner >= 0)
            change = fill - np.append(self.fill, 0.0)[where]
            partial = with_added(partial, to, size + owner[to], change[to])
        return Joint(features, live, whole, gappy, partial, fill, bounds)


def _nothing(like: VectorMoments) -> VectorMoments:
    return like.take(slice(0)).spread(np.arange(0), len(like.count))


def _within_limit(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
    sizes: dict[Any, int] = {}
    for feature in features:
        sizes[feature.group] = sizes.get(feature.group, 0) + 1
    return tuple(feature for feature in features if sizes[feature.group] <= MAX_INDICATORS)


def _features(cells: Cells, logs: bool) -> tuple[tuple[Feature, ...], Labels]:
    """Those that these rows have values for; and the columns with any value."""
    x = cells.numbers
    # The first rows settle most columns, which spares a pass over the rest.
    lowest = np.fmin.reduce(x[:1000], axis=0, initial=np.inf)
    if len(unsure := np.flatnonzero((lowest == np.inf) | (logs & (lowest >= 0)))):
        rest = x if len(unsure) == len(lowest) else x[:, unsure]
        lowest[unsure] = np.fmin.reduce(rest, axis=0, initial=np.inf)
    live = [name for name, low in zip(cells.numeric, lowest, strict=True) if low < np.inf]
    features = [Feature(name, "value") for name in live]
    for name, low in zip(cells.numeric, lowest, strict=True):
        if logs and 0 <= low < np.inf:
            features += [Feature(name, "log"), *[Feature(name, "zero")] * bool(low == 0)]
    for name, codes in cells.codes.items():
        seen = np.flatnonzero(np.bincount(codes[codes >= 0]))
        live += [name] * bool(len(seen))
        if len(seen) <= MAX_INDICATORS:
            features += [Feature(name, "level", cells.labels[name][code]) for code in seen]
    return tuple(features), tuple(live)
