"""A table of numbers and labels as one matrix, for the models in which columns are joint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.classify.table.coding import Coded
from bayes_est.statistics.digest import Labels

_CELLS_AT_ONCE = 1 << 21


class Feature(NamedTuple):
    """One column of the matrix: a number, its logarithm, whether it is zero, or one label."""

    column: Any
    kind: Literal["value", "log", "zero", "level"]
    level: Any = None

    @property
    def group(self) -> tuple[Any, str]:
        """Features of one group stand or fall together."""
        return self.column, "log" if self.kind == "zero" else self.kind

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("zero", "level")

    def __str__(self) -> str:
        forms = {"value": "{0}", "log": "log({0})", "zero": "{0}=0", "level": "{0}={1}"}
        return forms[self.kind].format(self.column, self.level)


@dataclass(frozen=True, eq=False)
class Cells:
    """Some rows, held compactly until a piece of their matrix is wanted."""

    numeric: Labels
    numbers: Array
    labels: Mapping[Any, Labels]
    codes: Mapping[Any, Array]
    """Positions among a column's `labels`; negative where the value counts as missing."""

    @classmethod
    def of(
        cls,
        numeric: Labels,
        numbers: Array,
        labelled: Sequence[Any],
        coded: Coded | None,
        known: Mapping[Any, Labels] | None = None,
    ) -> Cells:
        """With the labels that are `known`, or else with those that `coded` has."""
        labels, codes = {}, {}
        for j, name in enumerate(labelled):
            assert coded is not None
            own = tuple(level for level in coded.levels[j] if level is not None)
            labels[name] = own if known is None else known[name]
            codes[name] = coded.recoded(j, coded.positions(j, labels[name]).astype(np.int32))
        return cls(numeric, numbers, labels, codes)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array | slice) -> Cells:
        codes = {column: own[rows] for column, own in self.codes.items()}
        return replace(self, numbers=self.numbers[rows], codes=codes)

    def is_matrix_of(self, features: tuple[Feature, ...]) -> bool:
        return features == tuple(Feature(name, "value") for name in self.numeric)

    def pieces(self, features: tuple[Feature, ...]) -> Iterator[slice]:
        step = len(self) if self.is_matrix_of(features) else _CELLS_AT_ONCE // (len(features) + 1)
        step = max(step, 2 * len(features), 1)
        return (slice(start, start + step) for start in range(0, max(len(self), 1), step))

    def absent(self, columns: Labels) -> Array:
        """(rows, columns): where a value is missing."""
        found = np.empty((len(columns), len(self)), dtype=bool)
        where = {name: j for j, name in enumerate(self.numeric)}
        for row, name in zip(found, columns, strict=True):
            row[:] = (
                np.isnan(self.numbers[:, where[name]]) if name in where else self.codes[name] < 0
            )
        return found.T

    def matrix(self, features: tuple[Feature, ...], least: Array | None = None) -> Array:
        """With NaN for what is missing. A logarithm is at least its entry in `least`; without
        that, the logarithm of zero stands as 0."""
        if self.is_matrix_of(features):
            return self.numbers
        columns = dict(zip(self.numeric, np.ascontiguousarray(self.numbers.T), strict=True))
        positions = {c: {v: i for i, v in enumerate(own)} for c, own in self.labels.items()}
        matrix = np.empty((len(features), len(self)))
        for j, (column, kind, level) in enumerate(features):
            if kind == "level":
                codes = self.codes[column]
                matrix[j] = np.where(codes < 0, np.nan, codes == positions[column][level])
            elif kind == "value":
                matrix[j] = columns[column]
            elif kind == "zero":
                matrix[j] = np.where(np.isnan(columns[column]), np.nan, columns[column] <= 0)
            else:
                x = columns[column]
                np.log(
                    np.maximum(x, np.exp(least[j])) if least is not None else x + (x == 0),
                    matrix[j],
                )
        return np.ascontiguousarray(matrix.T)
