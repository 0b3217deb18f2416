"""All that a fit keeps of its data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.labelled import factorise
from bayes_est.errors import DataError, listing
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.rows import Rows

ROWS_KEPT = 100_000

type Labels = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Digest:
    statistic: Statistic
    """With a leading axis over groups, of length one when there are no groups."""
    n: float
    """Total weight of the rows used."""
    n_rows: int
    n_missing: int
    groups: Labels | None
    labels: Labels | None
    """Categories or features."""
    rows: Rows | None
    """All rows, a uniform sample of them, or None."""
    name: str = "y"
    units: tuple[str, ...] = ()
    """Optional columns, such as exposure, that some row set to other than their default."""

    @property
    def has_all_rows(self) -> bool:
        return self.rows is not None and len(self.rows) == self.n_rows

    @property
    def shaped(self) -> Statistic:
        """The statistic without the group axis when there are no groups."""
        return self.statistic.take(0) if self.groups is None else self.statistic

    def emptied(self) -> Digest:
        """The same groups and labels, with no data."""
        nothing = self.statistic.take(slice(0)).spread(np.arange(0), len(self.statistic.count))
        return replace(self, statistic=nothing, n=0.0, n_rows=0, rows=self.rows and self.rows[:0])

    def with_groups(self, groups: Labels) -> Digest:
        if groups == self.groups:
            return self
        positions = positions_in(groups, self.groups or ())
        rows = self.rows
        if rows is not None:
            rows = replace(rows, group=positions[rows.codes], n_groups=len(groups))
        statistic = self.statistic.spread(positions, len(groups))
        return replace(self, statistic=statistic, groups=groups, rows=rows)

    def only_groups(self, kept: Array) -> Digest:
        """The groups where `kept` is true, of a digest that has all its rows."""
        assert self.rows is not None and self.groups is not None
        rows = self.rows[kept[self.rows.codes]]
        rows = replace(rows, group=(np.cumsum(kept) - 1)[rows.codes], n_groups=int(kept.sum()))
        groups = tuple(group for group, keep in zip(self.groups, kept, strict=True) if keep)
        n, statistic = float(rows.frequencies.sum()), self.statistic.take(kept)
        return replace(self, statistic=statistic, n=n, n_rows=len(rows), groups=groups, rows=rows)

    def with_labels(self, labels: Labels) -> Digest:
        """Reorder features, or reorder and add categories."""
        if labels == self.labels:
            return self
        positions = positions_in(labels, self.labels or ())
        rows = self.rows
        if rows is not None:
            if rows.y.ndim == 1:
                y = positions[rows.y.astype(np.intp)]
            else:
                y = np.zeros((len(rows), len(labels)))
                y[:, positions] = rows.y
            rows = replace(rows, columns=rows.columns | {"y": y}, width=len(labels))
        statistic = self.statistic.relabel(positions, len(labels))
        return replace(self, statistic=statistic, labels=labels, rows=rows)

    def merge(self, other: Digest, rows_kept: int | None = ROWS_KEPT) -> Digest:
        """Both digests must already have the same labels. `rows_kept=None` keeps every row."""
        if (self.groups is None) != (other.groups is None):
            raise DataError("One part of the data has groups (by=) and the other has none.")
        first, second = self, other
        if self.groups is not None and other.groups is not None and self.groups != other.groups:
            groups = union(self.groups, other.groups)
            first, second = self.with_groups(groups), other.with_groups(groups)
        return replace(
            first,
            statistic=first.statistic.merge(second.statistic),
            n=self.n + other.n,
            n_rows=self.n_rows + other.n_rows,
            n_missing=self.n_missing + other.n_missing,
            units=tuple(sorted({*self.units, *other.units})),
            rows=_merged_rows(first, second, rows_kept),
        )


def _merged_rows(first: Digest, second: Digest, most: int | None) -> Rows | None:
    if first.rows is None or second.rows is None:
        return None
    total = first.n_rows + second.n_rows
    if most is None or total <= most:
        return first.rows.concatenate(second.rows)
    # Rounding at random keeps a stream of single rows from being rounded away every time.
    share = int(most * first.n_rows / total + np.random.default_rng(total).random())
    return first.rows.thinned(share, total).concatenate(second.rows.thinned(most - share, total))


def _form(label: Any) -> list[bool]:
    """Of a combination, which of its labels are text."""
    return [isinstance(part, str) for part in label] if isinstance(label, tuple) else []


def union(first: Labels, second: Labels) -> Labels:
    if first and second and _form(first[0]) != _form(second[0]):
        raise DataError(
            f"Groups have other columns in one part of the data than in the other: "
            f"{listing(map(repr, first), 3)} against {listing(map(repr, second), 3)}."
        )
    kinds = [{isinstance(label, str) for label in labels} for labels in (first, second)]
    if {True} in kinds and {False} in kinds:
        raise DataError(
            f"Labels are text in one part of the data and not in the other: "
            f"{listing(map(repr, first), 3)} against {listing(map(repr, second), 3)}."
        )
    return factorise(np.fromiter(first + second, dtype=object), "labels")[1]


def positions_in(labels: Labels, wanted: Labels) -> Array:
    where = {label: position for position, label in enumerate(labels)}
    return np.array([where[label] for label in wanted], dtype=np.intp)
