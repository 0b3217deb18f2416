"""Graphs in the forms that keep their digits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Constant, clone_get_equiv
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.exclusive import quiet_rewrites
from bayes_est.compiler.names import operation
from bayes_est.compiler.trace import Trace


def copied(graphs: list[Tensor]) -> list[Tensor]:
    """Rewrites work in place, and parts of a graph may belong to the model itself."""
    copies = clone_get_equiv([], graphs, copy_inputs=False, copy_orphans=False)
    return [copies[graph] if graph.owner else graph for graph in graphs]


def stabilised(graphs: list[Tensor]) -> list[Tensor]:
    with quiet_rewrites():
        rewritten: list[Tensor] = rewrite_graph(
            rewrite_pregrad(copied(graphs)), include=(), custom_rewrite=in2out(_log_complement)
        )
    return rewritten


def stabilised_in(trace: Trace, graphs: Sequence[Tensor]) -> tuple[list[Tensor], Trace]:
    """For graphs whose inputs have graphs of their own, which rewriting must not look into.

    The new trace holds the same values, under plain inputs of the same names.
    """
    inputs = {old: old.type(old.name) for old in (*trace.unknown, *trace.known)}
    copies = clone_get_equiv(list(inputs), graphs, False, False, memo=dict(inputs))
    unknown, known = ({inputs[v]: x for v, x in p.items()} for p in (trace.unknown, trace.known))
    return stabilised([copies[graph] for graph in graphs]), Trace(unknown, known)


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
