"""A sum over rows as a loop around the arithmetic of one row, which compiles at once for any n."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.raise_op import CheckAndRaise

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.assembly import LANES
from bayes_est.compiler.names import VIEWS, class_name, operation
from bayes_est.compiler.picker import Picker
from bayes_est.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import Unknown, Unroller

_CONJUNCTIONS = ("All", "AND", "MakeVector", "ScalarFromTensor", "DimShuffle", "Join", "Reshape")
_LARGEST_WRITTEN_OUT = 64  # elements of an array that rows draw on; past it, each computes its own
FEWEST_ROWS, _WIDEST_ROW = 12, 200
_MOST_INPUTS = 2000  # of one row; each has a vector of sums on the stack of a sampler's thread
_MOST_GATHERED = 20_000_000  # elements


class Place(NamedTuple):
    """In "x", in "data" or among the "sources". A column of the table may add to the offset."""

    array: str
    offset: int
    column: int | None


@dataclass(frozen=True, eq=False)
class Loop:
    """The tape reads its "data" from a row of `table`, and each "x" from one of the `places`."""

    tape: Tape
    outputs: list[int]
    """The row's value and then, for a gradient, its slope in each "x"."""
    table: Array
    """Of shape (blocks of rows, columns, LANES). A column of positions holds their bits."""
    sources: list[Tensor]
    """What is computed before the loop, and laid end to end."""
    places: list[Place]
    finite: set[int]
    """Nodes that are finite in every row."""


class _OneRow(Picker):
    def __init__(self, trace: Trace, length: int) -> None:
        super().__init__(trace, np.arange(1))
        self.tape, self.length = Tape(of_a_row=True), length
        self.given: dict[Tensor, Unknown] = {}
        self.columns: list[Array] = []
        self.starts: dict[Tensor, int] = {}
        self.places: dict[Place, int] = {}
        self.finite: set[int] = set()
        self._arrays = dict(zip(trace.unknown, ("x", "data"), strict=True))
        self._similar: dict[bytes, list[int]] = {}
        self._gathers: dict[tuple[Tensor, tuple[int, ...], bytes], Tensor] = {}

    def _stand_in(self, nodes: list[int], shape: tuple[int, ...], dtype: object) -> Tensor:
        variable = pt.tensor(dtype=str(dtype), shape=shape)
        self.given[variable] = Unknown(np.array(nodes, dtype=np.int64).reshape(shape))
        return variable

    def _column(self, values: Array) -> int:
        """Each is stored once."""
        bits = values.view(np.int64)
        similar = self._similar.setdefault(bits[:: 1 + len(bits) // 256].tobytes(), [])
        for column in similar:
            if np.array_equal(self.columns[column].view(np.int64), bits):
                return column
        similar.append(len(self.columns))
        self.columns.append(values)
        return similar[-1]

    def datum(self, values: Array) -> int:
        if _all_equal(values):
            return self.tape.constant(values[0])
        node = self.tape.load("data", self._column(np.asarray(values, dtype=float)))
        if np.isfinite(values).all():
            self.finite.add(node)
        return node

    def _inputs(self, source: Tensor, positions: Array) -> list[int]:
        """One for each column of positions."""
        array, start, nodes = self._arrays.get(source, "sources"), 0, []
        if array == "sources":
            start = self.starts.setdefault(source, sum(map(self._size, self.starts)))
            if start + self._size(source) > MAX_OPERATIONS / 10:
                raise CannotUnroll("too large")
        fixed = all(self._arrays[leaf] == "data" for leaf in self.trace.sources(source))
        for column in positions.reshape(len(positions), -1).T.astype(np.int64):
            steps = None if _all_equal(column) else self._column((column - column[0]).view(float))
            place = Place(array, start + int(column[0]), steps)
            slot = self.places.setdefault(place, len(self.places))
            nodes.append(self.tape.load("x", slot, fixed))
            if slot >= _MOST_INPUTS:
                raise CannotUnroll("too wide")
        return nodes

    def _size(self, variable: Tensor) -> int:
        return math.prod(self.trace.shape(variable))

    def known(self, value: Array) -> Tensor:
        if _all_equal(value):
            return pt.constant(value[:1])
        nodes = [self.datum(column) for column in value.reshape(len(value), -1).T]
        return self._stand_in(nodes, (1, *value.shape[1:]), value.dtype)

    def shared(self, variable: Tensor) -> Tensor:
        if not self.trace.sources(variable):
            return variable.type.constant_type(variable.type, self.trace.value(variable))
        source, positions = self._origin(variable)
        if source not in self._arrays:
            source, positions = variable, np.arange(positions.size).reshape(positions.shape)
        return self._stand_in(self._inputs(source, positions[None]), positions.shape, source.dtype)

    def gathered(self, source: Tensor, positions: Array) -> Tensor:
        if not self.trace.sources(source):
            return self.known(np.ravel(self.trace.value(source))[positions])
        key = (source, positions.shape, positions.tobytes())
        if key not in self._gathers:
            large = source not in self._arrays and self._size(source) > _LARGEST_WRITTEN_OUT
            found = self._computed(source, positions) if large else None
            if found is None:
                nodes = self._inputs(source, positions)
                found = self._stand_in(nodes, (1, *positions.shape[1:]), source.dtype)
            self._gathers[key] = found
        return self._gathers[key]

    def _taken(self, variable: Tensor, index: tuple[Array | int, ...]) -> Tensor:
        """`variable[index]` for each row. An axis of length 1 is broadcast."""
        source, positions = self._origin(variable)
        pairs = zip(index, positions.shape, strict=True)
        return self.gathered(source, positions[tuple(i * (length > 1) for i, length in pairs)])

    def _computed(self, source: Tensor, positions: Array) -> Tensor | None:
        """Elements of an array from the elements that they are made of, if those are few."""
        node, shape = source.owner, self.trace.shape(source)
        index = np.unravel_index(positions, shape)
        own = shape[0] == self.length and (np.arange(self.length) == index[0].T).all()
        if (
            own
            and math.prod(shape[1:]) <= _WIDEST_ROW
            and (row := self._through(source)) is not None
        ):
            within = self.known(positions % math.prod(shape[1:]))
            chosen, *others = (row.ravel()[i] for i in range(math.prod(shape[1:])))
            for position, other in enumerate(others, start=1):
                chosen = pt.switch(pt.eq(within, position), other, chosen)
            return pt.broadcast_to(chosen, (1, *positions.shape[1:]))
        if operation(source) in VIEWS or isinstance(node.op, CheckAndRaise):
            return self.checked(source, self._taken(node.inputs[0], index))
        if class_name(node.op) == "Elemwise":
            return node.op(*(self._taken(v, index) for v in node.inputs), return_list=True)[
                source.index
            ]
        if class_name(node.op) == "Join":
            return self._of_joined(node.inputs, node.op.axis, index)
        if class_name(node.op) == "Dot" and all(v.ndim == 2 for v in node.inputs):
            left, right = node.inputs
            inner = np.arange(self.trace.shape(right)[0])
            if positions.size * len(inner) <= _MOST_GATHERED:
                i, j = (each[..., None] for each in index)
                return (self._taken(left, (i, inner)) * self._taken(right, (inner, j))).sum(axis=-1)
        return None

    def _of_joined(self, parts: list[Tensor], axis: int, index: tuple[Array, ...]) -> Tensor | None:
        found, start, within = None, 0, list(index)
        for part in parts:
            end = start + self.trace.shape(part)[axis]
            if (inside := (start <= index[axis]) & (index[axis] < end)).any():
                within[axis] = np.where(inside, index[axis] - start, 0)
                value = self._taken(part, tuple(within))
                found = value if found is None else pt.switch(self.known(inside), value, found)
            start = end
        return found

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


def _all_equal(values: Array) -> bool:
    return bool((values[:64] == values[:1]).all() and (values == values[:1]).all())


def loop_over(term: Tensor, trace: Trace, gradient: bool) -> Loop:
    """Of the sum of a tensor, along one axis. The trace's unknowns are x and the data."""
    shape = trace.shape(term)
    if max(shape, default=0) < FEWEST_ROWS or not all(shape):
        raise CannotUnroll("too short for a loop")
    first_will_do = shape[0] >= FEWEST_ROWS and max(shape) <= _WIDEST_ROW
    row = _OneRow(trace, shape[0] if first_will_do else max(shape))
    try:
        output = row(pt.moveaxis(term, shape.index(row.length), 0)).sum()
    except (TypeError, ValueError, RecursionError) as error:  # it will not be rebuilt on one row
        raise CannotUnroll(str(error)) from error
    unroller, tape = Unroller(row.tape), row.tape
    value = int(unroller.nodes(*unroller.run([output], row.given)))
    # The last row is repeated to fill the last vector, and its copies count for nothing.
    rows = np.arange(row.length + -row.length % LANES)
    outputs = [tape("select", row.datum(rows < row.length), value, tape.zero)]
    if gradient:
        inputs = [tape.load("x", slot) for slot in row.places.values()]
        outputs += tape.gradient(outputs[0], inputs)
    table = _aligned((len(rows) // LANES, len(row.columns), LANES))
    for position, column in enumerate(row.columns):
        table[:, position] = column.take(rows, mode="clip").reshape(-1, LANES)
    return Loop(tape, outputs, table, list(row.starts), list(row.places), row.finite)


def _aligned(shape: tuple[int, ...]) -> Array:
    """An empty array in which no vector straddles two lines of the cache."""
    room = np.empty(math.prod(shape) + LANES)
    start = -(room.ctypes.data // room.itemsize) % LANES
    return room[start : start + math.prod(shape)].reshape(shape)
