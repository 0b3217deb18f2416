"""Some rows of a variable, computed from those rows of the data alone."""

import math

import numpy as np
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import MOVERS, VIEWS, class_name, operation
from bayes_est.compiler.perform import perform
from bayes_est.compiler.trace import Trace

_ALONG_AXES = ("Softmax", "LogSoftmax", "LogSumExp")


class Picker:
    """Builds `variable[rows]` out of three kinds of parts, which a subclass may supply otherwise.

    It drops checks of parameters, so it is for values that are known to pass them.
    """

    def __init__(self, trace: Trace, rows: Array) -> None:
        self.trace, self._rows = trace, rows
        self._picked: dict[Tensor, Tensor] = {}
        self.keys: list[Array] = []
        """Arrays such that rows that are equal in all of them have equal values."""

    def known(self, value: Array) -> Tensor:
        return pt.constant(value[self._rows])

    def shared(self, variable: Tensor) -> Tensor:
        """What is the same for every row."""
        return variable

    def gathered(self, source: Tensor, positions: Array) -> Tensor:
        """What each row takes from an array, by its flat positions."""
        return source.ravel()[positions[self._rows]]

    def checked(self, variable: Tensor, value: Tensor) -> Tensor:
        return value

    def __call__(self, variable: Tensor) -> Tensor:
        if variable not in self._picked:
            self._picked[variable] = self._pick(variable)
        return self._picked[variable]

    def _pick(self, variable: Tensor) -> Tensor:
        trace = self.trace
        if not trace.sources(variable):
            self.keys.append(trace.value(variable))
            return self.known(trace.value(variable))
        if variable not in trace.unknown and (picked := self._through(variable)) is not None:
            return picked
        source, positions = self._origin(variable)
        self.keys.append(positions)
        return self.gathered(source, positions)

    def _origin(self, variable: Tensor) -> tuple[Tensor, Array]:
        """The array that a chain of rearrangements starts from, and where each element was."""
        trace, shape = self.trace, self.trace.shape(variable)
        moved = variable not in trace.unknown and operation(variable) in MOVERS | {"DimShuffle"}
        if not moved or trace.sources_of(variable.owner.inputs[1:]):
            return variable, np.arange(math.prod(shape)).reshape(shape)
        first, *rest = variable.owner.inputs
        source, positions = self._origin(first)
        (positions,) = perform(variable.owner, [positions, *map(trace.value, rest)])
        return source, np.asarray(positions).astype(np.intp)

    def _through(self, variable: Tensor) -> Tensor | None:
        """None unless the operation treats each row by itself."""
        trace, node, name = self.trace, variable.owner, operation(variable)
        op, (first, *rest), shape = node.op, node.inputs, trace.shape(variable)

        def each(inputs: list[Tensor]) -> list[Tensor]:
            return [self(v) if trace.shape(v)[:1] == shape[:1] else self.shared(v) for v in inputs]

        if name in VIEWS:
            return self(first)
        if isinstance(op, CheckAndRaise):
            return self.checked(variable, self(first))
        if name in ("Alloc", "Second"):
            value = pt.atleast_Nd(node.inputs[name == "Second"], n=len(shape))
            return pt.broadcast_to(*each([value]), (len(self._rows), *shape[1:]))
        kind, axis = class_name(op), getattr(op, "axis", None)
        across = axis is not None and 0 not in np.mod(axis, max(first.ndim, 1)).reshape(-1)
        if (
            kind == "Elemwise"
            or (kind == "Blockwise" and op.batch_ndim(node) > 0)
            or (name == "DimShuffle" and op.new_order[0] == 0)
            or (across and (isinstance(op, CAReduce) or name in ("Join", *_ALONG_AXES)))
        ):
            return op(*each(node.inputs), return_list=True)[variable.index]
        sliced = name == "Subtensor" and op.idx_list[0] == slice(None)
        if sliced or (name == "Dot" and first.ndim == 2):
            return op(self(first), *map(self.shared, rest))
        return None
