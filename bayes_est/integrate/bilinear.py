"""Links that look through products, with each normal unknown written as centre + scale × v.

So a model reads the same whether it is centred or not, and stays readable at a spread of zero.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import operation
from bayes_est.compiler.trace import Trace
from bayes_est.recognise.kinds import arguments, op_name
from bayes_est.recognise.latent import lower_factor
from bayes_est.recognise.links import Link, Links, Term

_MOST_TERMS = 400


@dataclass(frozen=True)
class _Product:
    """Stands for the outer product of two sources, each raised to its power."""

    first: tuple[Any, float]
    second: tuple[Any, float]
    stride: int
    size: int


def factors(term: Term) -> Iterator[tuple[Tensor, float, Array]]:
    """The sources that a term multiplies, each with its power and its index."""
    source: Any = term.source
    if not isinstance(source, _Product):
        yield source, term.power, term.index
        return
    for (part, power), index in zip(
        (source.first, source.second), np.divmod(term.index, source.stride), strict=True
    ):
        yield from factors(Term(part, index, term.coefficient, power))


class Bilinear(Links):
    """In its terms, each of `normals` stands for its own v."""

    def __init__(self, trace: Trace, positive: Collection[Tensor], normals: list[Tensor]) -> None:
        super().__init__(trace, positive)
        self.normals, self.unreadable = frozenset(normals), set[Tensor]()
        for rv in normals:
            if (link := self._standardised(rv)) is None:
                self.unreadable.add(rv)
            else:
                self._links[rv] = link

    def _standardised(self, rv: Tensor) -> Link | None:
        own = Link.of(rv, shape := self.trace.shape(rv))
        if op_name(rv) == "FlatRV":
            return own
        centre, scale = arguments(rv)
        if op_name(rv) == "NormalRV":
            spread = self._product(own, self.whole(scale).broadcast(shape))
        elif (root := lower_factor(scale, self.trace)) is not None:
            rows = own.mapped((int(np.prod(shape[:-1])), shape[-1]), lambda a: _rows(a, shape))
            spread = self._dot(rows, self.whole(root.T))
            size = rows.shape
            spread = spread and spread.mapped(
                shape, lambda a: np.broadcast_to(a, size).reshape(shape)
            )
        else:
            return None
        return spread and replace(spread.plus(self(centre).broadcast(shape)), shape=shape)

    def whole(self, variable: Tensor) -> Link:
        """As a single term, unless it holds a normal unknown."""
        link = self(variable)
        if not link.terms or link.monomial or self.trace.sources(variable) & self.normals:
            return link
        return Link.of(variable, link.shape)

    def _read(self, variable: Tensor) -> Link | None:
        name, inputs = operation(variable), variable.owner.inputs
        if not self.trace.sources(variable) & self.normals:
            return super()._read(variable)
        if name == "TrueDiv" and (divisor := self.trace.sources(inputs[1])):
            if divisor & self.normals:
                return None
            term = Link.of(inputs[1], self.trace.shape(inputs[1]))
            inverse = replace(term, terms=(replace(term.terms[0], power=-1.0),))
            return self._product(self(inputs[0]), inverse)
        if name == "Mul":
            product = self._elementwise(name, list(map(self.whole, inputs)))
            return product and replace(product, shape=self.trace.shape(variable))
        if name == "Dot":
            return self._dot(*map(self.whole, inputs))
        return super()._read(variable)

    def _product(self, first: Link, second: Link) -> Link | None:
        if (plain := super()._product(first, second)) or not (first.terms and second.terms):
            return plain
        if len(first.terms) * len(second.terms) > _MOST_TERMS:
            return None
        terms = [self._times(a, b) for a in first.terms for b in second.terms]
        for link, other in ((first, second), (second, first)):
            terms += link.scaled(other.offset).terms if other.offset.any() else ()
        shape = np.broadcast_shapes(first.shape, second.shape)
        return Link(shape, first.offset * second.offset, tuple(terms))

    def _times(self, a: Term, b: Term) -> Term:
        one, other = (
            t.source.size if isinstance(t.source, _Product) else np.size(self.trace.value(t.source))
            for t in (a, b)
        )
        if one * other >= 2**62:
            raise OverflowError
        source: Any = _Product((a.source, a.power), (b.source, b.power), other, one * other)
        return Term(source, a.index * other + b.index, a.coefficient * b.coefficient)

    def _dot(self, left: Link, right: Link) -> Link | None:
        return self._multiplied(left, right)


def _rows(array: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(array, shape).reshape(-1, shape[-1])
