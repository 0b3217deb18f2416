"""How an argument of a distribution follows from the unknowns.

Only the operations listed here are looked through, and their effect on the coefficients is
carried out exactly. Anything else, such as a `clip`, ends the reading: its result becomes a
source in its own right, which is enough for collapsing and never enough for a closed form.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort

from bayes_est.base.arrays import Array, Tensor, inverse, is_positive_definite, subscript
from bayes_est.compiler.names import MOVERS, VIEWS, class_name, operation
from bayes_est.compiler.perform import perform
from bayes_est.compiler.trace import Trace
from bayes_est.recognise.kinds import op_name

SYMMETRIC = frozenset({"WishartRV", "InverseWishartRV", "DeterminantPowerRV"})
_MOST_TERMS = 2000


@dataclass(frozen=True, eq=False)
class Term:
    """coefficient × source.ravel()[index] ** power. The arrays broadcast to the link's shape."""

    source: Tensor
    index: Array
    coefficient: Array
    power: float = 1.0


@dataclass(frozen=True, eq=False)
class Link:
    """offset + the sum of the terms. Every array has as many axes as `shape`."""

    shape: tuple[int, ...]
    offset: Array
    terms: tuple[Term, ...] = ()

    @classmethod
    def constant(cls, value: Array) -> Link:
        return cls(np.shape(value), np.asarray(value, dtype=float))

    @classmethod
    def of(cls, source: Tensor, shape: tuple[int, ...], symmetric: bool = False) -> Link:
        index, one = np.arange(int(np.prod(shape))).reshape(shape), np.ones((1,) * len(shape))
        index = np.minimum(index, index.mT) if symmetric else index
        return cls(shape, 0 * one, (Term(source, index, one),))

    @property
    def monomial(self) -> Term | None:
        return self.terms[0] if len(self.terms) == 1 and not self.offset.any() else None

    def mapped(self, shape: tuple[int, ...], move: Callable[[Array], Array]) -> Link:
        """With the same rearrangement applied to every array."""
        terms = (
            replace(t, index=move(t.index), coefficient=move(t.coefficient)) for t in self.terms
        )
        return Link(shape, move(self.offset), tuple(terms))

    def broadcast(self, shape: tuple[int, ...]) -> Link:
        return self.mapped(shape, lambda a: a.reshape((1,) * (len(shape) - a.ndim) + a.shape))

    def scaled(self, factor: Array) -> Link:
        def times(array: Array) -> Array:
            return factor if array.size == 1 and array.item() == 1 else array * factor

        factor = np.asarray(factor, dtype=float)
        terms = tuple(replace(term, coefficient=times(term.coefficient)) for term in self.terms)
        offset = times(self.offset) if self.offset.any() else self.offset
        return Link(np.broadcast_shapes(self.shape, factor.shape), offset, terms)

    def plus(self, other: Link) -> Link:
        terms = self.terms + other.terms
        if len(terms) == 2 and _same_elements(*terms) and terms[0].power == terms[1].power:
            terms = (replace(terms[0], coefficient=terms[0].coefficient + terms[1].coefficient),)
        return Link(np.broadcast_shapes(self.shape, other.shape), self.offset + other.offset, terms)

    def summed(self, axis: int) -> Link:
        def layer(array: Array, position: int) -> Array:
            return np.moveaxis(array, axis, 0)[min(position, array.shape[axis] - 1), ...]

        length, shape = self.shape[axis], tuple(np.delete(self.shape, axis).tolist())
        terms = [
            replace(t, index=layer(t.index, k), coefficient=layer(t.coefficient, k))
            for t in self.terms
            for k in range(length)
        ]
        offset = self.offset.sum(axis=axis) * (length / self.offset.shape[axis])
        return Link(shape, np.asarray(offset), tuple(terms))

    def as_rows(self, batch: tuple[int, ...], core_ndim: int = 0) -> Link:
        """With one leading axis over a batch of rows. What is the same in all keeps length one."""
        core = self.shape[len(self.shape) - core_ndim :]

        def flat(array: Array) -> Array:
            lead = array.shape[: array.ndim - core_ndim]
            if np.prod(lead) == 1:
                return array.reshape(1, *array.shape[len(lead) :])
            array = np.broadcast_to(array, batch + core).reshape(-1, *core)
            same = len(array) and (array[:64] == array[:1]).all() and (array == array[:1]).all()
            return array[:1] if same else array

        return self.mapped((int(np.prod(batch)), *core), flat)

    def at(self, rows: Array) -> Link:
        """Some of the rows."""
        return self.mapped((len(rows), *self.shape[1:]), lambda a: a if len(a) == 1 else a[rows])

    def tensor(self, trace: Trace) -> Tensor:
        """The link as a graph again."""
        parts = [np.broadcast_to(self.offset, self.shape).copy()] if self.offset.any() else []
        for term in self.terms:
            part, index = term.source, np.broadcast_to(term.index, self.shape).copy()
            # Left whole, a sigmoid is seen by PyTensor, which then takes its logarithm stably.
            if trace.shape(part) != self.shape or (index.ravel() != range(index.size)).any():
                part = part.ravel()[index]
            part = part if term.power == 1 else part**term.power
            parts.append(part if (term.coefficient == 1).all() else term.coefficient * part)
        return pt.as_tensor(reduce(pt.add, parts))


def _same_elements(first: Term, second: Term) -> bool:
    return first.source is second.source and bool(np.all(first.index == second.index))


class Links:
    """`positive` are the unknowns that are known to be above zero."""

    def __init__(self, trace: Trace, positive: Collection[Tensor]) -> None:
        self.trace, self.positive = trace, set(positive)
        self.inverses: dict[Tensor, Tensor] = {}
        """For each source that stands for the inverse of a matrix of unknowns, that matrix."""
        self._links = {
            leaf: Link.of(leaf, np.shape(value), op_name(leaf) in SYMMETRIC)
            for leaf, value in trace.unknown.items()
        }

    def __call__(self, variable: Tensor) -> Link:
        trace = self.trace
        if not trace.sources(variable):
            return Link.constant(trace.value(variable))
        if variable not in self._links:
            for node in toposort([variable], blockers=[*self._links, *trace.known]):
                for output in node.outputs:
                    if trace.sources(output) and isinstance(output.type, pt.TensorType):
                        with np.errstate(all="ignore"):
                            link = self._read(output) if output.dtype == "float64" else None
                        self._links[output] = link or Link.of(output, trace.shape(output))
        return self._links[variable]

    def _read(self, variable: Tensor) -> Link | None:
        name, node, trace = operation(variable), variable.owner, self.trace
        inputs, shape = node.inputs, trace.shape(variable)
        if name in VIEWS or (name == "Cast" and inputs[0].dtype == "float64"):
            return self(inputs[0])
        if name in ("Second", "Alloc"):
            return self(inputs[name == "Second"]).broadcast(shape)
        if name == "DimShuffle":
            return self(inputs[0]).mapped(shape, lambda array: perform(node, [array])[0])
        if name in MOVERS and not trace.sources_of(inputs[1:]):
            link, rest = self(inputs[0]), [trace.value(v) for v in inputs[1:]]

            def move(array: Array) -> Array:
                if array.size == 1:
                    return array.reshape((1,) * len(shape))
                return np.asarray(perform(node, [np.broadcast_to(array, link.shape), *rest])[0])

            return link.mapped(shape, move)
        if name in ("MakeVector", "Join"):
            return self._joined([self(v) for v in inputs], getattr(node.op, "axis", None), shape)
        if name == "Dot":
            return self._dot(*map(self, inputs))
        if name == "Sum":
            link = self(inputs[0])
            axes = sorted(range(len(link.shape)) if node.op.axis is None else node.op.axis)
            if 0 < len(link.terms) * np.prod([link.shape[axis] for axis in axes]) <= _MOST_TERMS:
                return reduce(Link.summed, reversed(axes), link)
        if name == "MatrixInverse":
            return self._inverse(self(inputs[0]))
        if class_name(node.op) == "Elemwise":
            result = self._elementwise(name, [self(v) for v in inputs])
            return result and replace(result, shape=shape)
        return None

    def _elementwise(self, name: str, links: list[Link]) -> Link | None:
        first, last = links[0], links[-1]
        match name:
            case "Add":
                return reduce(Link.plus, links)
            case "Sub":
                return first.plus(last.scaled(-_one(last)))
            case "Neg":
                return first.scaled(-_one(first))
            case "Mul":
                product: Link | None = first
                for link in links[1:]:
                    product = product and self._product(product, link)
                return product
            case "TrueDiv":
                divisor = self._power(last, -1)
                return divisor and self._product(first, divisor)
            case "Sqrt" | "Sqr" | "Reciprocal":
                return self._power(first, {"Sqrt": 0.5, "Sqr": 2, "Reciprocal": -1}[name])
            case "Pow" if not last.terms and last.offset.size and np.ptp(last.offset) == 0:
                return self._power(first, float(last.offset.flat[0]))
            case "Abs" if self._is_positive(first):
                return first
            case "Sign" if self._is_positive(first):
                return Link(first.shape, _one(first))
            case "Switch" if not first.terms:
                chosen = first.offset != 0
                return links[1].scaled(chosen).plus(last.scaled(~chosen))
        return None

    def _is_positive(self, link: Link) -> bool:
        term = link.monomial
        return bool(term and term.source in self.positive and (term.coefficient > 0).all())

    def _power(self, link: Link, power: float) -> Link | None:
        if not link.terms:
            return replace(link, offset=link.offset**power)
        if power == 1:
            return link
        if not self._is_positive(link):
            return None
        (term,) = link.terms
        raised = replace(term, coefficient=term.coefficient**power, power=term.power * power)
        return replace(link, terms=(raised,))

    def _product(self, first: Link, second: Link) -> Link | None:
        if not (first.terms and second.terms):
            return first.scaled(second.offset) if first.terms else second.scaled(first.offset)
        a, b = first.monomial, second.monomial
        if not (a and b and _same_elements(a, b) and a.source in self.positive):
            return None
        term = replace(a, coefficient=a.coefficient * b.coefficient, power=a.power + b.power)
        return replace(first, terms=(term,))

    def _dot(self, left: Link, right: Link) -> Link | None:
        if left.terms and right.terms:  # as in L Lᵀ, where L is one unknown times known numbers
            a, b = _multiple(left), _multiple(right)
            if not (a and b and _same_elements(a, b) and a.source in self.positive):
                return None
            term = replace(a, coefficient=a.coefficient @ b.coefficient, power=a.power + b.power)
            return Link(term.coefficient.shape, 0 * _one(left), (term,))
        return self._multiplied(left, right)

    def _multiplied(self, left: Link, right: Link) -> Link | None:
        if not 0 < len(left.terms + right.terms) * left.shape[-1] <= _MOST_TERMS:
            return None
        if len(left.shape) < 2 or len(right.shape) < 2:
            return None  # PyTensor writes products with vectors as products of matrices
        left = left.mapped((*left.shape, 1), lambda array: array[..., None])
        shape = (*right.shape[:-2], 1, *right.shape[-2:])
        product = self._product(left, right.mapped(shape, lambda array: array[..., None, :, :]))
        return product and product.summed(-2)

    def _joined(self, links: Sequence[Link], axis: int | None, shape: tuple[int, ...]) -> Link:
        if axis is None:
            links, axis = [link.broadcast((1,)) for link in links], 0
        ends = np.cumsum([0, *(link.shape[axis] for link in links)])

        def padded(position: int) -> Link:
            link, widths = links[position], [(0, 0)] * len(shape)
            widths[axis] = (int(ends[position]), int(ends[-1] - ends[position + 1]))
            return link.mapped(shape, lambda a: np.pad(np.broadcast_to(a, link.shape), widths))

        return reduce(Link.plus, map(padded, range(len(links))))

    def _inverse(self, link: Link) -> Link | None:
        if (term := _multiple(link)) and term.source in self.positive:
            if not is_positive_definite(term.coefficient).all():
                return None
            inverted = replace(term, coefficient=inverse(term.coefficient), power=-term.power)
            return replace(link, terms=(inverted,))
        term = link.monomial
        if not (term and term.power == 1 and self.whole_members(term, link.shape, 2) is not None):
            return None
        factor = term.coefficient[..., :1, :1]
        if (term.coefficient != factor).any():
            return None
        source = self._inverse_source(term.source)
        return replace(link, terms=(Term(source, term.index, 1 / factor),))

    def _inverse_source(self, matrix: Tensor) -> Tensor:
        if matrix in self.inverses:
            return self.inverses[matrix]
        known = next((k for k, v in self.inverses.items() if v is matrix), None)
        source = pt.linalg.inv(matrix) if known is None else known
        self.inverses[source] = matrix
        return source

    def whole_members(self, term: Term, shape: tuple[int, ...], core_ndim: int) -> Array | None:
        """Which number, whole vector or whole symmetric matrix of its source each row takes."""
        source = self.inverses.get(term.source, term.source)
        if not core_ndim:
            return term.index
        own, core = self.trace.shape(source), shape[len(shape) - core_ndim :]
        symmetric = source in self.trace.unknown and op_name(source) in SYMMETRIC
        if own[-core_ndim:] != core or symmetric != (core_ndim == 2):
            return None
        first = term.index[subscript(..., *[slice(1)] * core_ndim)]
        pattern, size = Link.of(source, core, symmetric).terms[0].index, int(np.prod(core))
        if (first % size).any() or (term.index != first + pattern).any():
            return None
        return first.reshape(first.shape[:-core_ndim]) // size


def _one(link: Link) -> Array:
    return np.ones((1,) * len(link.shape))


def _multiple(link: Link) -> Term | None:
    """A known matrix times a power of one unknown number."""
    term = link.monomial
    if not term or len(link.shape) < 2 or (term.index != term.index[..., :1, :1]).any():
        return None
    coefficient = np.broadcast_to(term.coefficient, link.shape)
    return replace(term, index=term.index[..., :1, :1], coefficient=coefficient)
