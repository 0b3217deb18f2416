"""Columns of labels, each Categorical within a class."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.arrays import Array
from bayes_est.classify.coding import UNKNOWN, Coded
from bayes_est.classify.factors import AnyFamily, Draws, Factor, TermFactor, grouped
from bayes_est.classify.hidden import revealed
from bayes_est.classify.parts import Method, Part
from bayes_est.classify.summary import Term
from bayes_est.classify.table import Table
from bayes_est.classify.targets import Targets
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows


class CategoryColumns(Factor):
    """All of them together, so that one pass over the rows looks up every column."""

    def __init__(
        self, terms: list[tuple[Term, Digest]], method: Method, m: float | None, counts: Array
    ) -> None:
        self._each: list[TermFactor] = [AnyFamily(*term, method, m, counts) for term in terms]
        self._labels = [digest.labels or () for _, digest in terms]
        self.columns = tuple(term.columns[0] for term, _ in terms)
        self.classes, self.method, self._counts = self._each[0].classes, method, counts

    @property
    def parts(self) -> list[Part]:
        return [each.part for each in self._each]

    @property
    def parameters(self) -> int:
        return sum(map(len, self._labels))

    def read(self, table: Table) -> Coded:
        return Coded.of(table, self.columns)

    def _positions(self, block: Coded) -> list[Array]:
        return [self._positions_of(column, block) for column in range(len(self._labels))]

    def _positions_of(self, column: int, block: Coded) -> Array:
        return block.positions(column, revealed(self._labels[column], block.levels[column]))

    def _codes(self, block: Coded) -> Iterator[Array]:
        return (block.recoded(*each) for each in enumerate(self._positions(block)))

    def unknown(self, block: Coded) -> dict[Any, int]:
        """How many values of each column training never saw."""
        counts = {
            self.columns[column]: int((block.recoded(column, positions) == UNKNOWN).sum())
            for column, positions in enumerate(self._positions(block))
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

    def log_density(self, block: Coded) -> Array:
        pairs = zip(self._log_shares, self._positions(block), strict=True)
        return block.sums([table[np.maximum(positions, -1)] for table, positions in pairs])

    def given(self, draws: Draws, block: Coded) -> Array:
        pieces = []
        for each, values, codes in zip(self._each, draws, self._codes(block), strict=True):
            p = values["p"][:, :, None] if each.part.estimator.is_shared("p") else values["p"]
            where = np.maximum(codes, 0)[None, :, None, None]
            logs = special.xlogy(1, np.take_along_axis(p, where, axis=-1)[..., 0])
            pieces.append(np.where(codes[:, None] >= 0, logs, np.zeros(len(self.classes))))
        return np.stack(pieces, axis=-1)

    def rows_of_parts(self, block: Coded, targets: Targets) -> Iterator[Rows]:
        for codes, labels in zip(self._codes(block), self._labels, strict=True):
            yield grouped(Rows({"y": codes}, width=len(labels)), targets)[codes >= 0]

    def kind(self, column: Any) -> str:
        return "category"

    def labels_of(self, column: Any) -> Labels:
        return self._labels[self.columns.index(column)]

    def codes_of(self, column: Any, block: Coded) -> Array:
        """Positions among the column's labels; negative for a missing or unknown value."""
        position = self.columns.index(column)
        return block.recoded(position, self._positions_of(position, block))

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
