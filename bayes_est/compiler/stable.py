"""Graphs in the forms that keep their digits."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import pregrad_inner_graphs
from pytensor.compile import optdb
from pytensor.graph.basic import Constant, clone_get_equiv
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import graph_inputs, toposort

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.copies import copied
from bayes_est.compiler.exclusive import quiet_rewrites
from bayes_est.compiler.names import MOVERS, VIEWS, operation
from bayes_est.compiler.trace import Trace

_MOVING = MOVERS | VIEWS | {"DimShuffle", "Join", "MakeVector", "Alloc", "ScalarFromTensor"}
_ARITHMETIC = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Pow", "Sqr", "Abs", "Sum", "Dot"),
    *("GT", "GE", "LT", "LE", "AND", "OR", "All", "Switch", "CheckParameterValue"),
}


def is_plain(graphs: list[Tensor]) -> bool:
    """Whether it is only arithmetic, and logarithms of its inputs, so that no form keeps more
    digits. Rewriting takes longer than all else that is done to a small graph."""
    computed: set[Tensor] = set()
    varying = {v for v in graph_inputs(graphs) if not isinstance(v, Constant)}
    for node in toposort(graphs):
        if varying.isdisjoint(node.inputs):
            continue
        name, direct = operation(node.outputs[0]), computed.isdisjoint(node.inputs)
        if name not in _MOVING | _ARITHMETIC and not (name == "Log" and direct):
            return False
        varying.update(node.outputs)
        computed.update(() if direct and name in _MOVING else node.outputs)
    return True


def stabilised(graphs: list[Tensor]) -> list[Tensor]:
    with quiet_rewrites():
        graph = FunctionGraph(outputs=copied(graphs), clone=False, copy_inputs=False)
        for rewriter in _rewriters():
            rewriter.rewrite(graph)
    return list(graph.outputs)


@cache
def _rewriters() -> list[Any]:
    """Those of PyMC's `rewrite_pregrad`, which spends a third of its time on looking them up."""
    query = RewriteDatabaseQuery(include=("canonicalize", "stabilize"), exclude=("local_view_op",))
    return [optdb.query(query), pregrad_inner_graphs, in2out(_log_complement)]


def stabilised_in(trace: Trace, graphs: Sequence[Tensor]) -> tuple[list[Tensor], Trace]:
    """For graphs whose inputs have graphs of their own, which rewriting must not look into.

    The new trace holds the same values, under plain inputs of the same names.
    """
    inputs = {old: old.type(old.name) for old in (*trace.unknown, *trace.known)}
    copies = clone_get_equiv(list(inputs), graphs, False, False, memo=dict(inputs))
    unknown, known = ({inputs[v]: x for v, x in p.items()} for p in (trace.unknown, trace.known))
    own = [copies[graph] for graph in graphs]
    return own if is_plain(own) else stabilised(own), Trace(unknown, known)


@node_rewriter([pt.log1p])
def _log_complement(graph: Any, node: Any) -> list[Tensor] | None:
    """log(1 − sigmoid x), which PyTensor misses once it has written the minus as × −1."""
    (product,) = node.inputs
    if operation(product) != "Mul" or len(product.owner.inputs) != 2:
        return None
    sign, chance = product.owner.inputs
    if not (isinstance(sign, Constant) and np.all(sign.data == -1) and sign.data.size == 1):
        return None
    return [-pt.softplus(*chance.owner.inputs)] if operation(chance) == "Sigmoid" else None
