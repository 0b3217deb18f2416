"""An output as a head and the terms that are added to it, of which each may become a loop."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Constant

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import operation

_MOST_TERMS, _MOST_ADDED = 1000, 16

type Term = tuple[int, Tensor]
"""An element of the output, and a tensor whose sum is added to it."""


def parted(output: Tensor, summed: Sequence[Tensor]) -> tuple[Tensor, list[Term]]:
    """`summed` belongs to the last element. Sums within the output, as of priors, join it."""
    terms = [(-1, term) for term in summed]
    if output.ndim == 0 or operation(output) == "MakeVector":
        terms = [*enumerate(output.owner.inputs if output.ndim else [output]), *terms]
        output = pt.constant(np.zeros(output.type.shape))
    found: list[Term] = []
    waiting = terms[::-1]
    while waiting:
        element, term = waiting.pop()
        if len(found) + len(waiting) < _MOST_TERMS and (parts := _addends(term)):
            waiting += [(element, part) for part in reversed(parts)]
        elif not _is_zero(term):
            found.append((element, term))
    return output, found


def _addends(term: Tensor) -> list[Tensor]:
    """Tensors whose sums add up to a scalar, if it is made so."""
    parts: list[Tensor] = term.owner.inputs if term.owner and not term.ndim else []
    if parts and isinstance(term.owner.op, CheckParameterValue):
        return [term.owner.op(each, *parts[1:]) for each in _addends(parts[0])]
    varying = [part for part in parts if not isinstance(part, Constant)]
    if any(each.dtype != "float64" for each in (term, *varying)):
        return []
    name = operation(term)
    if name in ("Add", "Sum"):
        return parts
    if name == "Sub" and parts:
        return [parts[0], -parts[1]]
    linear = name in ("Neg", "Mul") or (name == "TrueDiv" and varying == parts[:1])
    if not (linear and len(varying) == 1 and operation(varying[0]) == "Sum"):
        return []
    if not all(0 < abs(part.data) < np.inf for part in parts if part not in varying):
        return []
    inner = _addends(varying[0])
    return [term.owner.op(*(each if p in varying else p for p in parts)) for each in inner]


def added(head: Tensor, terms: Sequence[Term]) -> Tensor:
    for element in dict.fromkeys(element for element, _ in terms):
        own = [term for where, term in terms if where == element]
        head = head[element].inc(total(own)) if head.ndim else total([head, *own])
    return head


def total(terms: Sequence[Tensor]) -> Tensor:
    """Of all their elements, in as few operations as can be."""
    sums = [(t.sum() if t.ndim else t).astype("float64") for t in terms if not _is_zero(t)]
    if len(sums) > _MOST_ADDED:
        return pt.stack(sums).sum()
    return pt.add(*sums) if len(sums) > 1 else sums[0] if sums else pt.constant(np.float64(0))


def _is_zero(term: Tensor) -> bool:
    return isinstance(term, Constant) and not term.data.any()
