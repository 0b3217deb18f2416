"""A sum over rows as a loop around the arithmetic of one row, which compiles at once for any n."""

import math
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import operation
from bayes_est.compiler.picker import Picker
from bayes_est.compiler.stable import stabilised
from bayes_est.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import Unknown, Unroller

_CONJUNCTIONS = ("All", "AND", "MakeVector", "ScalarFromTensor", "DimShuffle", "Join", "Reshape")


@dataclass(frozen=True, eq=False)
class Loop:
    """The tape reads "data" from a row of `table`, and "x" from the flattened `sources`."""

    tape: Tape
    outputs: list[int]
    """The row's value and then, for a gradient, its slope in each "x"."""
    table: Array
    sources: list[Tensor]
    places: list[int]
    """For each "x", its position among the sources; or ~c if column c of the table holds that."""


class _OneRow(Picker):
    def __init__(self, trace: Trace, length: int) -> None:
        super().__init__(trace, np.arange(1))
        self.tape, self.length = Tape(), length
        self.given: dict[Tensor, Unknown] = {}
        self.columns: list[Array] = []
        self.starts: dict[Tensor, int] = {}
        self.places: list[int] = []

    def _stand_in(self, nodes: list[int], shape: tuple[int, ...], dtype: object) -> Tensor:
        variable = pt.tensor(dtype=str(dtype), shape=shape)
        self.given[variable] = Unknown(np.array(nodes, dtype=np.int64).reshape(shape))
        return variable

    def _column(self, values: Array) -> int:
        self.columns.append(values)
        return len(self.columns) - 1

    def _input(self, place: int) -> int:
        self.places.append(place)
        return self.tape.load("x", len(self.places) - 1)

    def _start(self, source: Tensor) -> int:
        start = self.starts.setdefault(
            source, sum(np.size(self.trace.value(other)) for other in self.starts)
        )
        if start + np.size(self.trace.value(source)) > MAX_OPERATIONS / 10:
            raise CannotUnroll("too large")
        return start

    def known(self, value: Array) -> Tensor:
        if (value[:64] == value[:1]).all() and (value == value[:1]).all():
            return pt.constant(value[:1])
        nodes = [self.tape.load("data", self._column(c)) for c in value.reshape(len(value), -1).T]
        return self._stand_in(nodes, (1, *value.shape[1:]), value.dtype)

    def shared(self, variable: Tensor) -> Tensor:
        if not self.trace.sources(variable):
            return variable.type.constant_type(variable.type, self.trace.value(variable))
        start, shape = self._start(variable), self.trace.shape(variable)
        nodes = [self._input(start + i) for i in range(math.prod(shape))]
        return self._stand_in(nodes, shape, variable.dtype)

    def gathered(self, source: Tensor, positions: Array) -> Tensor:
        columns = (self._start(source) + positions).reshape(len(positions), -1).T
        nodes = [self._input(~self._column(column)) for column in columns]
        return self._stand_in(nodes, (1, *positions.shape[1:]), source.dtype)

    def checked(self, variable: Tensor, value: Tensor) -> Tensor:
        if isinstance(variable.owner.op, CheckParameterValue):
            for condition in variable.owner.inputs[1:]:
                value = pt.switch(self._holds(condition), value, -np.inf)
        return value

    def _holds(self, condition: Tensor) -> Tensor:
        """This row's share of a condition on all rows."""
        trace = self.trace
        if not trace.sources(condition):
            return pt.constant(np.all(trace.value(condition)))
        if trace.shape(condition)[:1] == (self.length,):
            return self(condition).all()
        if operation(condition) in _CONJUNCTIONS:
            parts = condition.owner.inputs[: 1 if operation(condition) == "Reshape" else None]
            return pt.all([self._holds(part) for part in parts])
        return self.shared(condition).all()


def loop_over(term: Tensor, trace: Trace, gradient: bool) -> Loop:
    """Of the sum of a tensor, along its first axis."""
    row = _OneRow(trace, trace.shape(term)[0])
    try:
        (output,) = stabilised([row(term).sum()])
    except (TypeError, ValueError) as error:  # an operation that will not be rebuilt on one row
        raise CannotUnroll(str(error)) from error
    unroller, tape = Unroller(row.tape), row.tape
    outputs = [int(unroller.nodes(*unroller.run([output], row.given)))]
    if gradient:
        outputs += tape.gradient(outputs[0], [tape.load("x", i) for i in range(len(row.places))])
    table = np.empty((row.length, len(row.columns)))
    for position, column in enumerate(row.columns):
        table[:, position] = column
    return Loop(tape, outputs, table, list(row.starts), row.places)
