"""Whether a graph is linear in some of its inputs, by its structure, and its linear part."""

from collections.abc import Collection
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import MOVERS, VIEWS, operation
from bayes_est.compiler.trace import Trace

_OF_THE_FIRST = MOVERS | VIEWS | {"DimShuffle", "Alloc", "Neg", "Sum", "TrueDiv"}
_SUMMED = {
    **dict.fromkeys(["Add", "Sub", "Join", "MakeVector"], slice(None)),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], slice(2)),
    **dict.fromkeys(["Switch", "Second", "SolveTriangular"], slice(1, None)),
}


def _summands(node: Any, moving: list[int]) -> range | None:
    """The inputs in which the operation is jointly linear, if they hold all that are `moving`."""
    name, places = operation(node.outputs[0]), range(len(node.inputs))
    if name in ("Mul", "Dot"):
        found = places[moving[0] : moving[0] + 1]
    elif name in _OF_THE_FIRST or isinstance(node.op, CheckAndRaise):
        found = places[:1]
    elif name == "CumOp" and node.op.mode == "add":
        found = places
    else:
        found = places[_SUMMED.get(name, slice(0))]
    linear = set(moving) - ({0} if name == "Second" else set()) <= set(found)
    return found if linear else None


def _nodes(trace: Trace, graphs: list[Tensor], inputs: Collection[Tensor]) -> list[Any]:
    fixed = [*trace.unknown, *trace.known]
    nodes = toposort(graphs, blockers=fixed)
    return [n for n in nodes if not trace.sources(n.outputs[0]).isdisjoint(inputs)]


def _moving(trace: Trace, node: Any, inputs: Collection[Tensor]) -> list[int]:
    return [i for i, v in enumerate(node.inputs) if not trace.sources(v).isdisjoint(inputs)]


def is_linear(trace: Trace, graphs: list[Tensor], inputs: Collection[Tensor]) -> bool:
    """Up to a constant, in the elements of all the inputs together."""
    nodes = _nodes(trace, graphs, inputs)
    return all(_summands(node, _moving(trace, node, inputs)) is not None for node in nodes)


def linear_part(trace: Trace, graph: Tensor, source: Tensor) -> Tensor:
    """The graph less its value where `source` is zero. Subtracting that would lose digits."""
    parts = {source: source}

    def part(variable: Tensor) -> Tensor:
        return parts[variable] if variable in parts else pt.zeros(trace.shape(variable))

    for node in _nodes(trace, [graph], [source]):
        summands = _summands(node, _moving(trace, node, [source])) or ()
        inputs = [part(v) if i in summands else v for i, v in enumerate(node.inputs)]
        parts[node.outputs[0]] = node.op(*inputs)
    return part(graph)
