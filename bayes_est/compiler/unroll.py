"""Walk a PyTensor graph, computing what is known and writing the rest on a tape."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.matrices import MATRIX_FORMS
from bayes_est.compiler.names import class_name
from bayes_est.compiler.perform import numpy_form, perform
from bayes_est.compiler.scalars import scalar_form
from bayes_est.compiler.steps import scanned
from bayes_est.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape

# Operations that only move elements about, so that running them on node numbers gives the answer.
# The slice picks the inputs that are moved; the others (shapes, indices) must be known.
_FIRST, _ALL = slice(1), slice(None)
_MOVERS = {
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor", "Reshape", "DimShuffle", "Alloc"], _FIRST),
    **dict.fromkeys(["ExtractDiag", "SpecifyShape", "Repeat", "Split", "JoinDims"], _FIRST),
    **dict.fromkeys(["SplitDims", "ViewOp", "DeepCopyOp", "SpecifyAssumptions"], _FIRST),
    "MakeVector": _ALL,
    "Join": _ALL,
}

_WIDE = ("float32", "float64", "int64")


@dataclass(frozen=True)
class Unknown:
    """A tensor whose elements are nodes of the tape."""

    nodes: Array


def evaluate(outputs: Sequence[Tensor], given: Mapping[Tensor, Any]) -> list[Array]:
    """Values of a graph by PyTensor's own Python code, with nothing compiled."""
    with np.errstate(all="ignore"):
        return Unroller(Tape()).run(outputs, given)


def remember(output: Tensor, values: dict[Tensor, Any]) -> Any:
    """Like `evaluate`, keeping every value on the way in `values` for the next call."""
    with np.errstate(all="ignore"):
        return Unroller(Tape()).extend([output], values)[0]


class Replay:
    """`evaluate` for many values of `inputs`. What does not depend on them is computed once."""

    def __init__(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], given: Mapping[Tensor, Any]
    ) -> None:
        self._outputs, self._inputs, self._unroller = outputs, inputs, Unroller(Tape())
        self._nodes, varying = [], set(inputs)
        self.largest = 0
        """The size of the largest array on the way, in the first call."""
        for node in toposort(outputs, blockers=[*inputs, *given]):
            if not varying.isdisjoint(node.inputs):
                self._nodes.append(node)
                varying.update(node.outputs)
        self._direct = [numpy_form(node) for node in self._nodes]
        wanted = [*outputs, *(variable for node in self._nodes for variable in node.inputs)]
        fixed = [variable for variable in wanted if variable not in varying]
        self._fixed = dict(zip(fixed, evaluate(fixed, given), strict=True))

    def __call__(self, *inputs: Any) -> list[Array]:
        values = self._fixed | dict(zip(self._inputs, inputs, strict=True))
        with np.errstate(all="ignore"):
            for node, direct in zip(self._nodes, self._direct, strict=True):
                given = [values[v] for v in node.inputs]
                if direct:
                    values[node.outputs[0]] = np.asarray(direct(*given))
                else:
                    values.update(zip(node.outputs, self._unroller.apply(node, given), strict=True))
        if not self.largest:
            self.largest = max((np.size(values[n.outputs[0]]) for n in self._nodes), default=0)
        return [values[output] for output in self._outputs]


class Unroller:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.cells = 0
        """Elements computed so far: a measure of what one evaluation costs."""

    def run(self, outputs: Sequence[Tensor], given: Mapping[Tensor, Any]) -> list[Any]:
        return self.extend(outputs, dict(given))

    def extend(self, outputs: Sequence[Tensor], values: dict[Tensor, Any]) -> list[Any]:
        def value(variable: Tensor) -> Any:
            if variable not in values and isinstance(variable, Constant | SharedVariable):
                return variable.data if isinstance(variable, Constant) else variable.get_value(True)
            return values[variable]

        for node in toposort(outputs, blockers=list(values)):
            results = self.apply(node, [value(variable) for variable in node.inputs])
            for output, result in zip(node.outputs, results, strict=True):
                values.setdefault(output, result)
        return [value(output) for output in outputs]

    def nodes(self, value: Any) -> Array:
        if isinstance(value, Unknown):
            return value.nodes
        if np.size(value) > MAX_OPERATIONS / 10:
            raise CannotUnroll("too large")
        constants = [self.tape.constant(number) for number in np.ravel(value).tolist()]
        return np.array(constants, dtype=np.int64).reshape(np.shape(value))

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, OpFromGraph):
            return self.run(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        if not any(isinstance(value, Unknown) for value in inputs):
            if isinstance(op, CheckParameterValue) and not all(np.all(ok) for ok in inputs[1:]):
                return [np.full(np.shape(inputs[0]), -np.inf)]
            results = perform(node, inputs)
            self.cells += sum(np.size(result) for result in results)
            return results
        name = class_name(op)
        if name in ("Shape", "Shape_i"):
            return perform(node, [inputs[0].nodes])
        if name in ("ScalarFromTensor", "TensorFromScalar"):
            return inputs
        if isinstance(op, CheckAndRaise):
            return [self._checked(*inputs) if isinstance(op, CheckParameterValue) else inputs[0]]
        if name in _MOVERS:
            moved = inputs[_MOVERS[name]]
            arguments = [*map(self.nodes, moved), *_known(inputs[len(moved) :])]
            results = perform(_for_node_numbers(node, len(moved)), arguments)
            return [Unknown(np.asarray(result).astype(np.int64)) for result in results]
        if name == "Scan":
            return self._scanned(op, inputs)
        if isinstance(op, Blockwise):
            return self._batched(node, [self.nodes(value) for value in inputs], inputs)
        return [Unknown(np.asarray(self._computed(node, inputs), dtype=np.int64))]

    def _computed(self, node: Any, inputs: list[Any]) -> Array:
        op, name = node.op, class_name(node.op)
        first, dtype = self.nodes(inputs[0]), node.outputs[0].dtype
        if name in ("IncSubtensor", "AdvancedIncSubtensor"):
            return self._assigned(node, first, self.nodes(inputs[1]), _known(inputs[2:]))
        arguments = [first, *map(self.nodes, inputs[1:])]
        if name in MATRIX_FORMS and dtype in _WIDE:
            if (
                max(max(argument.shape) for argument in arguments) * first.size
                > 20 * MAX_OPERATIONS
            ):
                raise CannotUnroll("too large")
            return MATRIX_FORMS[name](self.tape, op, *arguments)
        if name == "CumOp" and dtype in _WIDE:  # of a narrow type, PyTensor's backends differ
            step = np.frompyfunc(partial(scalar_form(op.mode.title(), dtype), self.tape), 2, 1)
            source = first.ravel() if op.axis is None else first
            return step.accumulate(source.astype(object), axis=op.axis or 0)
        scalar_op = op.scalar_op if isinstance(op, Elemwise | CAReduce) else op
        form = partial(scalar_form(class_name(scalar_op), dtype), self.tape)
        if isinstance(op, CAReduce):
            return self._reduced(op, form, first)
        shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if math.prod(shape) > MAX_OPERATIONS / 10:
            raise CannotUnroll("too large")
        columns = (np.broadcast_to(argument, shape).ravel().tolist() for argument in arguments)
        return np.reshape(list(map(form, *columns)), shape)

    def _reduced(self, op: Any, form: Any, nodes: Array) -> Array:
        axes = tuple(range(nodes.ndim)) if op.axis is None else op.axis
        moved = np.moveaxis(nodes, axes, range(-len(axes), 0))
        kept = moved.shape[: nodes.ndim - len(axes)]
        if not nodes.size:
            return self.nodes(np.full(kept, op.scalar_op.identity))
        lines = moved.reshape(int(np.prod(kept)), -1).tolist()
        return np.reshape([reduce(form, line) for line in lines], kept)

    def _checked(self, value: Any, *conditions: Any) -> Unknown:
        tests = [int(node) for condition in conditions for node in self.nodes(condition).ravel()]
        valid, impossible = reduce(partial(self.tape, "mul"), tests), self.tape.constant(-np.inf)
        nodes = self.nodes(value)
        chosen = [self.tape("select", valid, node, impossible) for node in nodes.ravel().tolist()]
        return Unknown(np.array(chosen, dtype=np.int64).reshape(nodes.shape))

    def _assigned(self, node: Any, target: Array, source: Array, index: list[Any]) -> Array:
        """Set or add each element of the source where PyTensor puts a probe in its place."""
        result = target.copy()
        if node.op.set_instead_of_inc:
            return perform(node, [result, source, *index])[0]
        if source.size * target.size > 100 * MAX_OPERATIONS:
            raise CannotUnroll("too large")
        add = scalar_form("Add", node.outputs[0].dtype)
        for position in np.ndindex(source.shape):
            probe = np.zeros(source.shape)
            probe[position] = 1
            (hits,) = perform(node, [np.zeros(target.shape), probe, *index])
            for hit in map(tuple, np.argwhere(hits)):
                term = self.tape("mul", self.tape.constant(hits[hit]), int(source[position]))
                result[hit] = add(self.tape, int(result[hit]), term)
        return result

    def _scanned(self, op: Any, inputs: list[Any]) -> list[Unknown]:
        def step(*arguments: Array) -> list[Array]:
            given = map(self._known_if_constant, arguments, op.inner_inputs)
            results = self.run(op.inner_outputs, dict(zip(op.inner_inputs, given, strict=True)))
            return [self.nodes(result) for result in results]

        (count,) = _known(inputs[:1])
        return [*map(Unknown, scanned(op, int(count), [*map(self.nodes, inputs)], step))]

    def _known_if_constant(self, nodes: Array, variable: Tensor) -> Any:
        values = list(takewhile(lambda v: v is not None, map(self.tape.value_of, nodes.flat)))
        if len(values) < nodes.size:
            return Unknown(np.asarray(nodes))
        return np.array(values, dtype=variable.dtype).reshape(nodes.shape)

    def _batched(self, node: Any, nodes: list[Array], inputs: list[Any]) -> list[Any]:
        core_types = [
            variable.type.clone(shape=variable.type.shape[variable.ndim - len(signature) :])()
            for variable, signature in zip(node.inputs, node.op.inputs_sig, strict=True)
        ]
        core = node.op.core_op.make_node(*core_types)
        axes = node.inputs[0].ndim - core_types[0].ndim
        batch = np.broadcast_shapes(*(array.shape[:axes] for array in nodes))

        def member(value: Any, index: tuple[int, ...]) -> Any:
            array = value.nodes if isinstance(value, Unknown) else value
            part = np.asarray(np.broadcast_to(array, batch + array.shape[axes:])[index])
            return Unknown(part) if isinstance(value, Unknown) else part

        members = [
            self.run(
                core.outputs, {v: member(x, i) for v, x in zip(core_types, inputs, strict=True)}
            )
            for i in np.ndindex(batch)
        ]
        stacks = (np.stack([*map(self.nodes, parts)]) for parts in zip(*members, strict=True))
        return [Unknown(stack.reshape(batch + stack.shape[1:])) for stack in stacks]


def _for_node_numbers(node: Any, moved: int) -> Any:
    """Some movers cast to their output's type, and a narrow one would garble node numbers."""
    if node.outputs[0].dtype in ("float64", "int64"):
        return node
    op = MakeVector("int64") if isinstance(node.op, MakeVector) else node.op
    wide = [variable.type.clone(dtype="int64")() for variable in node.inputs[:moved]]
    return op.make_node(*wide, *node.inputs[moved:])


def _known(values: list[Any]) -> list[Any]:
    if any(isinstance(value, Unknown) for value in values):
        raise CannotUnroll("an index or a shape depends on the inputs")
    return values
