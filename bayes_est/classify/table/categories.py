"""Columns of labels, each Categorical within a class."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.coding import UNKNOWN, Coded
from bayes_est.classify.table.factors import AnyFamily, ColumnFactor, Draws, TermFactor, grouped
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.hidden import revealed
from bayes_est.classify.table.summary import ColumnModel
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows


class CategoryColumns(ColumnFactor):
    """All of them together, so that one pass over the rows looks up every column."""

    def __init__(
        self,
        terms: list[tuple[ColumnModel, Digest]],
        method: Method,
        m: float | None,
        counts: Array,
    ) -> None:
        self._each: list[TermFactor] = [AnyFamily(*term, method, m, counts) for term in terms]
        self._labels = [digest.labels or () for _, digest in terms]
        self.columns = tuple(term.columns[0] for term, _ in terms)
        self.classes, self.method, self._counts = self._each[0].classes, method, counts
        self._m = m

    def marginal(self, columns: Collection[Any]) -> ColumnFactor:
        terms = [(each.term, each.digest) for each in self._each if each.columns[0] in columns]
        return CategoryColumns(terms, self.method, self._m, self._counts)

    @property
    def parts(self) -> list[Part]:
        return [each.part for each in self._each]

    @property
    def parameters(self) -> int:
        return sum(map(len, self._labels))

    def read(self, table: FeatureTable) -> Coded:
        return Coded.of(table, self.columns)

    def _positions(self, reading: Coded) -> list[Array]:
        return [self._positions_of(column, reading) for column in range(len(self._labels))]

    def _positions_of(self, column: int, reading: Coded) -> Array:
        return reading.positions(column, revealed(self._labels[column], reading.levels[column]))

    def codes(self, reading: Coded) -> Iterator[Array]:
        return (reading.recoded(*each) for each in enumerate(self._positions(reading)))

    def unknown(self, reading: Coded) -> dict[Any, int]:
        counts = {
            self.columns[column]: int((reading.recoded(column, positions) == UNKNOWN).sum())
            for column, positions in enumerate(self._positions(reading))
            if (positions == UNKNOWN).any()
        }
        return {name: count for name, count in counts.items() if count}

    @cached_property
    def _log_shares(self) -> list[Array]:
        """For each column, (labels, classes), and a last row of zeros for a missing value."""
        tables = []
        for each, labels in zip(self._each, self._labels, strict=True):
            p = each.point(self._counts > 0)["p"] if self.method.plugs_in else each.part.mean("p")
            logs = special.xlogy(1, np.broadcast_to(p, (len(self.classes), len(labels))))
            tables.append(np.vstack([logs.T, np.zeros(len(self.classes))]))
        return tables

    def log_density(self, reading: Coded) -> Array:
        pairs = zip(self._log_shares, self._positions(reading), strict=True)
        return reading.sums([table[np.maximum(positions, -1)] for table, positions in pairs])

    def given(self, draws: Draws, reading: Coded) -> Array:
        pieces = []
        for each, values, codes in zip(self._each, draws, self.codes(reading), strict=True):
            p = values["p"][:, :, None] if each.part.estimator.is_shared("p") else values["p"]
            where = np.maximum(codes, 0)[None, :, None, None]
            logs = special.xlogy(1, np.take_along_axis(p, where, axis=-1)[..., 0])
            pieces.append(np.where(codes[:, None] >= 0, logs, np.zeros(len(self.classes))))
        return np.stack(pieces, axis=-1)

    def rows_of_parts(self, reading: Coded, targets: Targets) -> Iterator[Rows]:
        for codes, labels in zip(self.codes(reading), self._labels, strict=True):
            yield grouped(Rows({"y": codes}, width=len(labels)), targets)[codes >= 0]

    def left_out(self, reading: Coded, truth: Array, weights: Array) -> Array:
        logs = np.zeros((len(reading), len(self.classes)))
        own = weights[:, None] * (truth[:, None] == np.arange(len(self.classes)))
        for each, codes in zip(self._each, self.codes(reading), strict=True):
            law: Any = each.part.closed_form
            totals = each.digest.statistic.arrays()["counts"].sum(axis=0)
            # Without its only row, a label would be unknown.
            rows = np.flatnonzero(
                (codes >= 0) & (totals[np.maximum(codes, 0)] > weights * (1 + 1e-9))
            )
            logs[rows] += np.log(
                (law.a.T[codes[rows]] - own[rows]) / (law.a.sum(axis=1) - own[rows])
            )
        return logs

    def is_labelled(self, column: Any) -> bool:
        return True

    def kind(self, column: Any) -> str:
        return "category"

    def labels_of(self, column: Any) -> Labels:
        return self._labels[self.columns.index(column)]

    def codes_of(self, column: Any, reading: Coded) -> Array:
        """Positions among the column's labels; negative for a missing or unknown value."""
        position = self.columns.index(column)
        return reading.recoded(position, self._positions_of(position, reading))

    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        drawn = draws[self.columns.index(column)]["p"][:, 0]
        positions = np.empty((len(drawn), len(codes)), dtype=np.intp)
        for row, shares in zip(positions, drawn, strict=True):
            for k, p in enumerate(np.broadcast_to(shares, (len(self.classes), shares.shape[-1]))):
                row[codes == k] = rng.choice(len(p), np.count_nonzero(codes == k), p=p)
        return positions

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        for each, labels in zip(self._each, self._labels, strict=True):
            for column, stated in each.descriptions():
                yield column, f"{stated}, {len(labels):,} categories"
