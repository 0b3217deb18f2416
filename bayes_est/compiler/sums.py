"""An output as a head and the terms that are added to it, of which each may become a loop."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import operation

type Term = tuple[int, Tensor]
"""An element of the output, and a tensor whose sum is added to it."""


def parted(output: Tensor, summed: Sequence[Tensor]) -> tuple[Tensor, list[Term]]:
    """`summed` belongs to the last element. Sums within the output, as of priors, join it."""
    terms = [(-1, term) for term in summed]
    if output.ndim == 0 or operation(output) == "MakeVector":
        terms = [*enumerate(output.owner.inputs if output.ndim else [output]), *terms]
        output = pt.zeros(output.type.shape, dtype="float64")
    return output, [(element, part) for element, term in terms for part in _addends(term)]


def _addends(term: Tensor) -> list[Tensor]:
    name = operation(term) if term.ndim == 0 and term.dtype == "float64" else None
    if name not in ("Add", "Sum", "Sub", "Neg", "Mul", "TrueDiv"):
        return [term]
    first, *rest = parts = term.owner.inputs
    if any(part.dtype != "float64" and not isinstance(part, Constant) for part in parts):
        return [term]
    if name in ("Add", "Sum"):
        return [each for part in parts for each in _addends(part)]
    if name in ("Sub", "Neg"):
        kept = _addends(first) if rest else []
        return [*kept, *(-each for each in _addends(parts[-1]))]
    if name == "Mul" and isinstance(first, Constant) and len(rest) == 1:
        first, rest = rest[0], [first]
    scaled = all(isinstance(part, Constant) and 0 < abs(part.data) < np.inf for part in rest)
    return [term.owner.op(each, *rest) for each in _addends(first)] if scaled else [term]


def added(head: Tensor, terms: Sequence[Term]) -> Tensor:
    for element in dict.fromkeys(element for element, _ in terms):
        total = pt.add(0.0, *(term.sum() for where, term in terms if where == element))
        head = head[element].inc(total) if head.ndim else head + total
    return head
