"""One operation of a graph on known values, in Python."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.compiler.exclusive import PYTENSOR
from bayes_est.compiler.names import class_name

_MOST_OPERANDS = 31  # of one elementwise operation, in PyTensor's Python code
_CHAINED = {"Add": np.add, "Mul": np.multiply}

# PyTensor's Python code takes these one element at a time.
_VECTORISED: dict[str, Callable[..., Array]] = {
    "Second": lambda a, b: np.array(np.broadcast_to(b, np.broadcast(a, b).shape)),
    "Identity": np.asarray,
    "Cast": np.asarray,
    "Softplus": lambda a: np.logaddexp(0.0, a),
    "Log1mexp": lambda a: np.where(a < -np.log(2), np.log1p(-np.exp(a)), np.log(-np.expm1(a))),
    "Clip": lambda a, low, high: np.where(a < low, low, np.where(a > high, high, a)),
    "Psi": special.psi,
}


def numpy_form(node: Any) -> Callable[..., Any] | None:
    """The function that PyTensor itself would call in the end, if no type needs converting. Its
    way there takes twenty times as long on small arrays."""
    op = node.op
    if type(op) is DimShuffle and not op.drop:
        index = tuple(None if axis == "x" else slice(None) for axis in op.new_order)
        return lambda value: np.asarray(value).transpose(op.shuffle)[(*index, ...)]
    if type(op) is not Elemwise or any(v.dtype != "float64" for v in node.inputs):
        return None
    name = class_name(op.scalar_op)
    if name in _CHAINED:
        return lambda *values: reduce(_CHAINED[name], values)
    function, operands, _ = op.nfunc_spec or getattr(op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    direct = name not in _VECTORISED and operands == len(node.inputs) and len(node.outputs) == 1
    return (
        getattr(np, function, None)
        if direct and node.outputs[0].dtype in ("float64", "bool")
        else None
    )


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    if type(node.op) is Elemwise and (fast := _VECTORISED.get(class_name(node.op.scalar_op))):
        return [np.asarray(fast(*inputs), dtype=node.outputs[0].dtype)]
    if type(node.op) is Elemwise and len(inputs) > _MOST_OPERANDS:
        function = _CHAINED.get(class_name(node.op.scalar_op))
        if function is not None:
            return [np.asarray(reduce(partial(function, dtype=node.outputs[0].dtype), inputs))]
    if class_name(node.op) == "Blockwise" and class_name(node.op.core_op) == "ViewOp":
        return inputs  # every Deterministic ends in one, which PyTensor would loop over in Python
    if class_name(node.op) == "AllocEmpty":  # so that no result depends on what memory held
        return [np.zeros(inputs, dtype=node.outputs[0].dtype)]
    if class_name(node.op) == "IfElse":  # lazy, so it has no `perform`
        count = len(node.outputs)
        return inputs[1 : 1 + count] if inputs[0] else inputs[1 + count :]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with PYTENSOR:
        node.op.prepare_node(node, None, None, "py")
        node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
