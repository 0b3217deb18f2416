"""Rows of a graph: picking some, finding those that repeat, and laying links out as a matrix."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayes_est.arrays import Array, Tensor
from bayes_est.engine.graphs.links import VIEWS, Link
from bayes_est.engine.graphs.trace import Trace, operation

type Columns = dict[tuple[Tensor, float], Array]
"""For each source and power, the elements that have a column, in order."""


def columns_of(links: Iterable[Link]) -> Columns:
    columns: Columns = {}
    for term in (term for link in links for term in link.terms):
        key = term.source, term.power
        used = np.flatnonzero(np.bincount(term.index.ravel()))
        columns[key] = np.union1d(columns.get(key, used), used)
    return columns


def design(link: Link, columns: Columns) -> Array:
    """The matrix that takes the columns' values to a link over rows, less its offset."""
    starts = dict(zip(columns, np.cumsum([0, *map(len, columns.values())]).tolist(), strict=False))
    matrix = np.zeros((link.shape[0], sum(map(len, columns.values()))), order="F")
    for term in link.terms:
        key = term.source, term.power
        column = starts[key] + np.searchsorted(columns[key], term.index)
        if len(column) == 1:
            matrix[:, column[0]] += term.coefficient
        else:
            matrix[np.arange(len(matrix)), column] += term.coefficient
    return matrix


def cells(keys: Sequence[Array], length: int, most: int) -> tuple[Array, Array] | None:
    """Number the distinct rows of these arrays: a row of each cell, and the cell of each row.

    None if there are more than `most`.
    """
    codes, count = np.zeros(length, dtype=np.intp), 1
    keys = [key.reshape(length, -1) for key in keys if len(key) == length and length]
    for column in (column for key in keys for column in key.T):
        if len(np.unique(column[: 2 * most + 2])) > most:
            return None
        if column.dtype.kind not in "iu" or column.min() < 0 or column.max() > length:
            column = np.unique(column, return_inverse=True)[1]
        codes = codes * (int(column.max()) + 1) + column
        if codes.max() <= 4 * length:  # counting is several times faster than sorting
            codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            codes = np.unique(codes, return_inverse=True)[1]
        if (count := int(codes.max()) + 1) > most:
            return None
    firsts = np.zeros(count, dtype=np.intp)
    firsts[codes] = np.arange(length)
    return firsts, codes


class Picker:
    """Builds `variable[rows]` by picking those rows of the data, so that no other is computed."""

    def __init__(self, trace: Trace, rows: Array) -> None:
        self._trace, self._rows = trace, rows
        self._picked: dict[Tensor, Tensor] = {}
        self.keys: list[Array] = []
        """Arrays such that rows that are equal in all of them have equal values."""

    def __call__(self, variable: Tensor) -> Tensor:
        if variable not in self._picked:
            self._picked[variable] = self._pick(variable)
        return self._picked[variable]

    def _pick(self, variable: Tensor) -> Tensor:
        trace = self._trace
        length = trace.shape(variable)[0]
        if not trace.sources(variable):
            self.keys.append(trace.value(variable))
            return pt.constant(trace.value(variable)[self._rows])
        if variable not in trace.unknown:
            op, (first, *rest), name = variable.owner.op, variable.owner.inputs, operation(variable)
            batched = type(op).__name__ == "Blockwise" and op.batch_ndim(variable.owner) > 0
            if name in VIEWS or isinstance(op, CheckAndRaise):
                return self(first)
            if type(op).__name__ == "Elemwise" or batched:
                inputs = [self(v) if trace.shape(v)[0] == length else v for v in (first, *rest)]
                return op(*inputs, return_list=True)[variable.index]
            if name == "DimShuffle" and op.new_order[0] == 0:
                return op(self(first))
            if name == "Dot" and first.ndim == 2:
                return op(self(first), *rest)
            if name in ("Sum", "Max") and op.axis is not None and 0 not in op.axis:
                return op(self(first))
            by_rows = name == "AdvancedSubtensor" and all(
                not isinstance(entry, slice) for entry in op.idx_list
            )
            if by_rows and all(v.ndim == 1 and v.dtype != "bool" for v in rest):
                return op(first, *(self(v) if trace.shape(v)[0] == length else v for v in rest))
        self.keys.append(np.arange(length))
        return variable[self._rows]
