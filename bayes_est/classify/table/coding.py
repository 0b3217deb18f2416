"""Columns of labels as whole numbers, for counting and for looking up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.labelled import factorise
from bayes_est.base.lazy import pd
from bayes_est.classify.core import compiled
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.features import FeatureTable, require_plain_cells
from bayes_est.errors import DataError
from bayes_est.statistics.digest import Labels

_WIDEST_RANGE = 256
_CELLS_IN_CACHE = 1 << 15
MISSING, UNKNOWN = -1, -2


@dataclass(frozen=True, eq=False)
class Coded:
    """In column j, the value v stands for `levels[j][v − low]`; None stands for missing."""

    values: Array
    low: int
    levels: list[Labels]
    declared: list[bool]
    """Whether the column's type lists its levels, so that they count even without rows."""

    @classmethod
    def of(cls, table: FeatureTable, names: Labels) -> Coded:
        chosen = table.select(names)
        if (whole := _small_whole_numbers(chosen)) is not None:
            values, low, high = whole
            levels = tuple(range(low, high + 1))
            return cls(values, low, [levels] * len(names), [False] * len(names))
        columns = [*map(_coded, chosen.columns(names), names)]
        values = np.empty((len(table), len(names)), dtype=np.int32, order="F")
        for position, (codes, _, _) in enumerate(columns):
            values[:, position] = codes
        return cls(values, -1, [(None, *c[1]) for c in columns], [c[2] for c in columns])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Coded:
        return replace(self, values=self.values[rows])

    def blanked(self, columns: list[int]) -> Coded:
        """With every value of these columns missing."""
        if not columns:
            return self
        values = self.values.copy()
        values[:, columns] = self.low
        levels = [(None,) if j in columns else own for j, own in enumerate(self.levels)]
        return replace(self, values=values, levels=levels)

    @cached_property
    def _edges(self) -> Array:
        return np.cumsum([0, *map(len, self.levels)])

    @property
    def _offsets(self) -> Array:
        return self._edges[:-1] - self.low

    def counts(self, targets: Targets) -> list[Array]:
        """For each column, the weight of each class and level."""
        classes, size = len(targets.classes), int(self._edges[-1])
        if compiled.pays(self.values.size * 4):
            weights: Any = np.empty(0) if targets.weights is None else targets.weights
            counts = compiled.kernels().count_cells(
                self.values, self._offsets, targets.codes, weights, classes, size
            )
        else:
            used = targets.used
            values, targets = self.values[used], targets[used]
            cells = values + self._offsets + targets.codes[:, None] * size
            weights = None if targets.weights is None else targets.weights.repeat(cells.shape[1])
            counts = np.bincount(cells.ravel(), weights, classes * size).reshape(classes, size)
        return np.split(counts.astype(float, copy=False), self._edges[1:-1], axis=1)

    def positions(self, column: int, labels: Labels) -> Array:
        """For each level of a column, its position among the labels, or MISSING or UNKNOWN."""
        where = {label: position for position, label in enumerate(labels)} | {None: MISSING}
        return np.array([where.get(level, UNKNOWN) for level in self.levels[column]], np.intp)

    def recoded(self, column: int, positions: Array) -> Array:
        return positions[self.values[:, column].astype(np.intp) - self.low]

    def sums(self, tables: list[Array]) -> Array:
        """For each row, the sum over columns of its level's row in that column's table."""
        table = np.concatenate(tables)
        width = table.shape[1]
        if compiled.pays(self.values.size * width):
            padded = np.ascontiguousarray(np.pad(table, ((0, 0), (0, -width % 4))))
            return compiled.kernels().look_up_sums(self.values, self._offsets, padded)[:, :width]
        sums, step = np.zeros((len(self), width)), max(1, _CELLS_IN_CACHE // width)
        for start in range(0, len(self), step):
            for cells in (self.values[start : start + step] + self._offsets).T:
                sums[start : start + step] += table.take(cells, axis=0)
        return sums


def _small_whole_numbers(table: FeatureTable) -> tuple[Array, int, int] | None:
    """Such columns are their own codes, which saves hashing every cell."""
    dtypes = [table.cells.dtype] if table.is_matrix else list(table.cells.dtypes)
    if not len(table) or not all(isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes):
        return None
    values = np.asarray(table.cells)
    low, high = values.min(), values.max()
    if not (float(high) - float(low) < _WIDEST_RANGE and abs(float(low)) < 2**30):
        return None
    if values.dtype.kind == "f" or values.dtype == np.uint64:
        values, original = values.astype(np.int32), values
        if not np.array_equal(values, original):
            return None
    return values, int(low), int(high)


def _coded(column: Any, name: Any) -> tuple[Array, Labels, bool]:
    what = f"column {name!r}"
    if isinstance(column.dtype, pd.CategoricalDtype):
        order, labels = factorise(column.cat.categories.to_numpy(), what)
        return np.append(order, -1)[column.cat.codes.to_numpy()], labels, True
    try:
        return *factorise(column, what), False
    except DataError:
        require_plain_cells(column, name)
        raise
