"""Validated rows of data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_est.base.arrays import Array, Values, expand
from bayes_est.base.threads import halves, in_threads, stretches

_STRETCH = 1 << 18


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns of equal length: the observations under "y", and extras such as "trials"."""

    columns: Values
    weights: Array | None = None
    group: Array | None = None
    """Each row's position among the groups."""
    n_groups: int = 1
    width: int = 0
    """The number of categories or features."""

    @property
    def y(self) -> Array:
        return self.columns["y"]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Array | slice) -> Rows:
        return replace(
            self,
            columns={name: column[index] for name, column in self.columns.items()},
            weights=None if self.weights is None else self.weights[index],
            group=None if self.group is None else self.group[index],
        )

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def codes(self) -> Array:
        return np.zeros(len(self), dtype=np.intp) if self.group is None else self.group

    @property
    def whole_weights(self) -> bool:
        return self.weights is None or bool((self.weights == np.floor(self.weights)).all())

    def repeated(self) -> Rows:
        """Whole weights written out as copies."""
        if self.weights is None:
            return self
        copies = np.repeat(np.arange(len(self)), self.weights.astype(np.intp))
        return replace(self[copies], weights=None)

    def count(self) -> Array:
        """Total weight of each group."""
        return self._count.copy()

    @cached_property
    def _count(self) -> Array:
        if self.group is None:
            return np.array([float(len(self)) if self.weights is None else self.weights.sum()])
        if self.weights is not None:
            return np.bincount(self.group, self.weights, self.n_groups).astype(float)
        parts = (self.group[part] for part in halves(len(self), _STRETCH))
        counts = in_threads(lambda part: np.bincount(part, minlength=self.n_groups), parts)
        return np.sum(counts, axis=0, dtype=float)

    def total(self, values: Array) -> Array:
        """Weighted sum of per-row values in each group."""
        if values.ndim == 1 and len(values) and not values.strides[0]:  # one number, repeated
            return self._count * values[0]
        if self.weights is not None:
            values = values * expand(self.weights, values.ndim - 1)
        if self.group is None:
            return values.sum(axis=0, dtype=float)[None]
        if values.ndim == 1:
            return np.bincount(self.group, values, self.n_groups).astype(float, copy=False)
        totals = np.zeros((self.n_groups, *values.shape[1:]))
        np.add.at(totals, self.group, values)
        return totals

    def representative(self, values: Array) -> Array:
        """One of its own values for each group; 0 for a group without rows."""
        chosen = np.zeros((self.n_groups, *values.shape[1:]))
        if self.group is not None:
            # The first rows usually show every group, so the others are seldom read.
            lacking = np.ones(self.n_groups, dtype=bool)
            for part in stretches(len(values), max(_STRETCH // 8, 2 * self.n_groups)):
                new = np.flatnonzero(lacking.take(self.group[part], mode="wrap"))
                groups = self.group[part][new]
                chosen[groups], lacking[groups] = values[part][new], False
                if not lacking.any():
                    break
        elif len(values):
            chosen[0] = values[0]
        return chosen

    def per_row(self, values: Array) -> Array:
        """Per-group values, arranged to broadcast against the rows."""
        return values if self.group is None else values[self.group]

    def concatenate(self, other: Rows) -> Rows:
        unweighted = self.weights is None and other.weights is None
        return replace(
            self,
            columns={k: np.concatenate([v, other.columns[k]]) for k, v in self.columns.items()},
            weights=None if unweighted else np.concatenate([self.frequencies, other.frequencies]),
            group=None if self.group is None else np.concatenate([self.codes, other.codes]),
        )

    def thinned(self, size: int, seed: int = 0) -> Rows:
        """A copy of at most `size` rows, each with the same chance of being kept."""
        if len(self) <= size:
            return self[np.arange(len(self))]
        # One random row from each stretch: as even as a shuffle, at a cost set by `size` alone.
        # Stretches differ in length, so they start at a random row, and wrap around.
        rng = np.random.default_rng([len(self), seed])
        edges = np.arange(size + 1) * len(self) // max(size, 1)
        chosen = edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.intp)
        chosen += rng.integers(len(self))
        wrap = np.searchsorted(chosen, len(self))
        return self[np.concatenate([chosen[wrap:] - len(self), chosen[:wrap]])]
