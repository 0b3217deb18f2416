"""Keeps a prediction for one new row from depending on the other new rows.

The axis over the rows of a `pm.Data` is followed through the graph. Whatever sums that axis away
is a summary, and reads the fitted data. Whatever mixes its rows in another way is refused.
"""

from dataclasses import dataclass

import numpy as np
import pytensor
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import MOVERS, VIEWS, class_name, operation
from bayes_est.compiler.perform import perform
from bayes_est.compiler.trace import Trace
from bayes_est.errors import ModelError
from bayes_est.priors.convert import is_random

_REDUCTIONS = ("Argmax", "LogSumExp")
_ALONG_AN_AXIS = ("Join", "Softmax", "LogSoftmax", "CumOp", "SortOp", "ArgSortOp")


@dataclass(frozen=True)
class _Rows:
    axis: int | None
    """None if it is no longer known."""
    mixed_by: str | None = None
    """The first operation that made one row depend on another."""


def with_fitted_summaries(rv: Tensor, data: Tensor, trace: Trace, batch: tuple[int, ...]) -> Tensor:
    """`rv` with its summaries of `data` taken from a copy of the fitted values.

    `trace` holds the fitted data, and `batch` is the shape of the observed rows.
    """
    if not (shape := trace.shape(data)):
        return rv
    axis = next((i for i, length in enumerate(shape) if length in batch[:1]), 0)
    walk = _Walk(data, axis, trace, per_row=shape[axis] in batch)
    frozen = walk.rebuilt(rv)
    if not (walk.per_row or walk.looked_up):  # a setting, such as knots or weights of columns
        return rv
    if data not in ancestors([frozen], blockers=walk.leaves):
        raise ModelError(
            f"{rv.name} uses {data.name} only through summaries of its rows, which keep their "
            f"fitted values. To vary a summary, give it a pm.Data of its own."
        )
    return frozen


class _Walk:
    def __init__(self, data: Tensor, axis: int, trace: Trace, per_row: bool) -> None:
        self._name, self._trace, self.per_row = data.name, trace, per_row
        self._length = trace.shape(data)[axis]
        self.leaves = [*trace.unknown, *trace.known]
        self.looked_up = False
        """Whether the data are a table, such as one of groups, from which each row takes a line."""
        self._rows = {data: _Rows(axis)}
        self._sizes: set[Tensor] = set()
        copy = pytensor.shared(trace.value(data), data.name, borrow=True, shape=data.type.shape)
        self._fitted, self._new = {data: copy}, {data: data}

    def rebuilt(self, rv: Tensor) -> Tensor:
        for node in toposort([rv], blockers=[leaf for leaf in self.leaves if leaf is not rv]):
            inputs = [self._new.get(v, v) for v in node.inputs]
            if not any(v in self._fitted for v in node.inputs):
                continue
            fitted = [self._fitted.get(v, v) for v in node.inputs]
            olds = node.clone_with_new_inputs(fitted).outputs
            self._fitted.update(zip(node.outputs, olds, strict=True))
            if self._uses_sizes_as_numbers(node.outputs[0]):
                triples = zip(node.inputs, fitted, inputs, strict=True)
                inputs = [old if v in self._sizes else new for v, old, new in triples]
            news = node.clone_with_new_inputs(inputs).outputs
            if any(map(is_random, node.outputs)):
                self._require_separate_rows(node.inputs)
            elif all(list(map(self._is_summary, node.outputs))):
                news = olds
            self._new.update(zip(node.outputs, news, strict=True))
        frozen: Tensor = self._new.get(rv, rv)
        frozen.name = rv.name
        return frozen

    def _require_separate_rows(self, variables: list[Tensor]) -> None:
        for rows in (self._rows[v] for v in variables if v in self._rows):
            if rows.mixed_by:
                raise ModelError(
                    f"The model may make one row of {self._name} depend on others (through "
                    f"{rows.mixed_by}), as a running total, lag or sort does, so new rows have no "
                    "prediction of their own. Compute that column outside the model and pass it "
                    "as pm.Data."
                )

    def _uses_sizes_as_numbers(self, variable: Tensor) -> bool:
        """As a mean does with the number of rows. A size that only gives a shape stays new."""
        node = variable.owner
        return class_name(node.op) == "Elemwise" and (
            "float" in variable.dtype or any(v in self._rows for v in node.inputs)
        )

    def _is_summary(self, variable: Tensor) -> bool:
        """If it is not, notes where its rows are, or that it is a size."""
        node, name = variable.owner, operation(variable)
        inputs = node.inputs[:1] if isinstance(node.op, CheckAndRaise) else node.inputs
        carriers = [v for v in inputs if v in self._rows]
        if name in ("Shape", "Shape_i"):
            if carriers:
                self._sizes.add(variable)
            return False
        if not carriers:
            self._follow_sizes(variable, inputs)
            return False
        found = {self._moved(variable, v, self._rows[v].axis) for v in carriers}
        mixed_by = next(filter(None, (self._rows[v].mixed_by for v in carriers)), None)
        shape = self._trace.shape(variable)
        rows = found.pop() if len(found) == 1 else _Rows(None, name)
        if rows is None:
            # A sum that leaves a value for each row, such as a spatial lag, is no summary.
            if not (self.per_row and self._length > 1 and self._length in shape):
                return True
            rows = _Rows(None, name)
        if (mixed_by := mixed_by or rows.mixed_by) and np.prod(shape) == 1 < self._length:
            return True  # such as a median, which sorts on its way
        self._rows[variable] = _Rows(rows.axis, mixed_by)
        return False

    def _follow_sizes(self, variable: Tensor, inputs: list[Tensor]) -> None:
        if self._sizes.isdisjoint(inputs):
            return
        name, value = operation(variable), self._trace.value
        if name == "Alloc":
            for axis, size in enumerate(inputs[1:]):
                if size in self._sizes and value(size) == self._length:
                    self._rows.setdefault(variable, _Rows(axis))
        elif name == "ARange":
            if np.size(value(variable)) == self._length:
                self._rows[variable] = _Rows(0, "the position of the row")
        elif "float" not in getattr(variable, "dtype", "float"):
            self._sizes.add(variable)

    def _moved(self, variable: Tensor, source: Tensor, axis: int | None) -> _Rows | None:
        """Where an operation puts the rows of one input. None if it sums them away."""
        node, name = variable.owner, operation(variable)
        op, first = node.op, node.inputs[0]
        if axis is None:
            return _Rows(None, name)
        if class_name(op) == "Elemwise" or name in VIEWS or isinstance(op, CheckAndRaise):
            return _Rows(axis)
        if class_name(op) == "Blockwise" and axis < op.batch_ndim(node):
            return _Rows(axis)
        if name == "Alloc":
            return _Rows(axis + variable.ndim - source.ndim)
        if name == "DimShuffle":
            return _Rows(op.new_order.index(axis)) if axis in op.new_order else None
        if name == "Dot":
            if axis == (source.ndim - 1 if source is first else max(source.ndim - 2, 0)):
                return None
            return _Rows(axis if source is first else variable.ndim - 1)
        if name in MOVERS:
            return self._rearranged(variable, source, axis)
        if name.startswith("AdvancedIncSubtensor") and not op.set_instead_of_inc:
            return _Rows(None, name) if source is first else None  # totals by group
        if name == "IncSubtensor" and op.idx_list[0] == slice(None) and axis == 0:
            whole = self._trace.shape(source)[0] == self._trace.shape(variable)[0]
            return _Rows(0, None if whole else name)
        if hasattr(op, "axis"):
            axes = range(first.ndim) if op.axis is None else np.mod(op.axis, first.ndim).ravel()
            if isinstance(op, CAReduce) or name in _REDUCTIONS:
                return None if axis in axes else _Rows(axis - sum(int(a < axis) for a in axes))
            if name in _ALONG_AN_AXIS:
                return _Rows(axis, name if axis in axes else None)
        return _Rows(None, name)

    def _rearranged(self, variable: Tensor, source: Tensor, axis: int) -> _Rows | None:
        node, name, trace = variable.owner, operation(variable), self._trace
        (first, *rest), length = node.inputs, trace.shape(source)[axis]
        fitting = [i for i, size in enumerate(trace.shape(variable)) if size == length]
        if source is not first:  # an index, by which each row looks something up
            plain = name == "AdvancedSubtensor" and source.dtype != "bool"
            return _Rows(fitting[0]) if plain and fitting else _Rows(None, name)
        numbers = np.indices(trace.shape(source), sparse=True)[axis]
        numbers = np.broadcast_to(numbers, trace.shape(source))
        (origins,) = perform(node, [numbers, *map(trace.value, rest)])
        places = np.indices(np.shape(origins), sparse=True)
        if name == "AdvancedSubtensor" and not self.per_row:
            self.looked_up = True
            varying = (i for i in range(variable.ndim) if np.diff(origins, axis=i).any())
            return _Rows(next(varying, 0))
        for i in fitting:
            if np.all(origins == places[i]):
                return _Rows(i)
        if name == "Subtensor" and len(np.unique(origins)) == 1:
            return None  # one fitted row, such as a baseline
        return _Rows(axis if variable.ndim == source.ndim else None, "indexing or reshaping")
