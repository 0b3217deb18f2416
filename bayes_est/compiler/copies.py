"""Copies of graphs. Parts of one may belong to the user's model, so none is changed in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, clone_get_equiv
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import class_name
from bayes_est.compiler.perform import perform

_FOLDED = ("Elemwise", "DimShuffle", "MakeVector", "All", "ScalarFromTensor")


def copied(graphs: list[Tensor]) -> list[Tensor]:
    copies = clone_get_equiv([], graphs, copy_inputs=False, copy_orphans=False)
    return [copies[graph] if graph.owner else graph for graph in graphs]


def replaced(graphs: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """All at once. PyTensor's `graph_replace` is slow, as it copies and checks the whole graph."""
    new = {old: old.type.filter_variable(each) for old, each in replacements.items()}
    for node in toposort(graphs, blockers=new) if new else ():
        if any(v in new for v in node.inputs):
            copy = node.clone_with_new_inputs([new.get(v, v) for v in node.inputs])
            for old, each in zip(node.outputs, copy.outputs, strict=True):
                new.setdefault(old, each)
    return [new.get(graph, graph) for graph in graphs]


def folded(graphs: Sequence[Tensor]) -> list[Tensor]:
    """With arithmetic on single known numbers done, and the checks that these pass left out. They
    would be copied and rewritten many times."""
    known: dict[Tensor, Any] = {}
    new: dict[Tensor, Tensor] = {}

    def own(v: Tensor) -> Tensor:
        if v in known and v not in new and v.owner:
            new[v] = v.type.make_constant(known[v])
        return new.get(v, v)

    for node in toposort(graphs):
        known |= {v: v.data for v in node.inputs if isinstance(v, Constant) and _is_single(v.data)}
        first, *rest = node.inputs or [None]
        # Single precision stays in sight, as tests of a density allow for its rounding.
        foldable = class_name(node.op) in _FOLDED and node.outputs[0].dtype != "float32"
        if foldable and all(v in known for v in node.inputs):
            with np.errstate(all="ignore"):
                values = perform(node, [known[v] for v in node.inputs])
            known.update(zip(node.outputs, values, strict=True))
        elif isinstance(node.op, CheckAndRaise) and all(known.get(v, False) for v in rest):
            new[node.outputs[0]] = own(first)
        elif (inputs := [own(v) for v in node.inputs]) != node.inputs:
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [own(graph) for graph in graphs]


def _is_single(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.size == 1
