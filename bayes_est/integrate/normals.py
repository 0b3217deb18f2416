"""Which normal unknowns a model is linear in, and its rows as sums of their multiples."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import stats

from bayes_est.base.arrays import LOG_2PI, Array, Frozen, Tensor, Values
from bayes_est.integrate.bilinear import Bilinear, factors
from bayes_est.integrate.corner import Root
from bayes_est.integrate.marginal import Conditionals, Integral, in_parts
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import arguments, op_name
from bayes_est.recognise.links import Link, Term

_PRIORS, LIKELIHOODS = ("NormalRV", "MvNormalRV", "FlatRV"), ("NormalRV", "LogNormalRV")
_MOST_SUMMED = 50

type Signature = tuple[tuple[Tensor, float], ...]


class Normals(Integral):
    """Of unknowns that are linear in a vector v, whose posterior is normal."""

    how = "exactly, being normal in a linear mean"

    @abstractmethod
    def _factor(self, inputs: Array) -> Root: ...

    @abstractmethod
    def _named(self, inputs: Array, v: Array) -> Values:
        """The unknowns at rows of [v; 1]."""

    @abstractmethod
    def _log_volume(self, inputs: Array) -> Array:
        """That a unit of v takes among the unknowns."""

    @abstractmethod
    def _moments(self, inputs: Array) -> Values:
        """Means and sds, (2, rows, ...)."""

    def mode(self, inputs: Array) -> Values:
        return self._named(inputs, self._factor(inputs).solved()[0])

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        return self._named(inputs, self._factor(inputs).solved(rng)[0])

    def probe(self, inputs: Array, rng: np.random.Generator) -> tuple[Values, Array]:
        v, squares = (factor := self._factor(inputs)).solved(rng)
        logs = factor.log_root - (squares + (v.shape[1] - 1) * LOG_2PI) / 2
        return self._named(inputs, v), logs - self._log_volume(inputs)

    def conditionals(self, inputs: Array) -> dict[str, Conditionals]:
        parts = [self._moments(rows) for rows in in_parts(inputs, self.drawn_cells)]
        moments = {k: np.concatenate([part[k] for part in parts], axis=1) for k in parts[0]}
        # An element that the other unknowns fix has no density to average.
        return {k: partial(_normal, both) for k, both in moments.items() if both[1].all()}


def _normal(moments: Array, where: tuple[Array, ...]) -> Frozen:
    return stats.norm(moments[0][where], moments[1][where])


def normal_candidates(graph: ModelGraph, among: list[Tensor]) -> list[Tensor]:
    return [rv for rv in among if op_name(rv) in _PRIORS and not graph.model.rvs_to_transforms[rv]]


def linear_normals(
    graph: ModelGraph, among: list[Tensor]
) -> tuple[Bilinear, list[Tensor], list[Tensor]] | None:
    """The most of these in which everything that depends on them is normal, with a linear mean;
    the observed variables among that; and the Deterministics that are short sums of them."""
    model, trace = graph.model, graph.trace
    chosen = normal_candidates(graph, among)
    while chosen:
        spoilt, means = set(trace.sources_of(model.potentials)), {}
        for rv in (*model.free_RVs, *model.observed_RVs):
            normal = rv in chosen or (rv in model.observed_RVs and op_name(rv) in LIKELIHOODS)
            if normal and arguments(rv):
                means[rv] = arguments(rv)[0]
            spoilt.update(trace.sources_of(arguments(rv)[1:] if normal else rv.owner.inputs))
        if spoilt.isdisjoint(chosen):
            links = Bilinear(trace, graph.ranges.positive, chosen)
            used = [rv for rv, mean in means.items() if trace.sources(mean) & links.normals]
            terms = (term for rv in used for term in links(means[rv]).terms)
            spoilt = links.unreadable.union(*(_not_linear(term, links) for term in terms))
            if not spoilt:
                return links, [rv for rv in used if rv in model.observed_RVs], _sums(graph, links)
        chosen = [rv for rv in chosen if rv not in spoilt]
    return None


def _sums(graph: ModelGraph, links: Bilinear) -> list[Tensor]:
    return [
        variable
        for variable in graph.derived
        if graph.trace.sources(variable) <= links.normals
        and 0 < len(terms := links(variable).terms) <= _MOST_SUMMED
        and all(term.source in links.normals and term.power == 1 for term in terms)
        and np.size(graph.trace.value(variable)) <= _MOST_SUMMED
    ]


def _not_linear(term: Term, links: Bilinear) -> set[Tensor]:
    """Of two that multiply each other, the larger can still be integrated out."""
    trace, normals, spoilt = links.trace, [], set[Tensor]()
    for source, power, _ in factors(term):
        if source in links.normals and power == 1:
            normals.append(source)
        else:
            spoilt |= trace.sources(source) & links.normals
    return spoilt.union(sorted(normals, key=lambda rv: np.size(trace.value(rv)))[:-1])


@dataclass(frozen=True, eq=False)
class Part:
    """coefficient × multipliers[multiplier] × [v; 1][unknown]. Each array has a value for each
    row, or one for all."""

    coefficient: Array
    multiplier: Array
    unknown: Array


class Numbering:
    """Of the v's, and of the functions of other unknowns that multiply them, after a first one."""

    def __init__(self, links: Bilinear, everything: list[Link]) -> None:
        self._links, trace = links, links.trace
        self.normals = [rv for rv in trace.unknown if rv in links.normals]
        ends = np.cumsum([0, *(np.size(trace.value(rv)) for rv in self.normals)])
        self.members = {rv: np.arange(*ends[i : i + 2]) for i, rv in enumerate(self.normals)}
        self.constant = int(ends[-1])
        found: dict[Signature, list[Array]] = {}
        for term in (term for link in everything for term in link.terms):
            signature, index, _ = self._split(term)
            found.setdefault(signature, []).append(index)
        self._used = {
            k: np.sort(pd.unique(np.concatenate(parts))) for k, parts in found.items() if k
        }
        starts = np.cumsum([1, *map(len, self._used.values())]).tolist()
        self._starts, self.count = dict(zip(self._used, starts, strict=False)), starts[-1]

    def _sizes(self, signature: Signature) -> list[int]:
        return [np.size(self._links.trace.value(source)) for source, _ in signature]

    def _split(self, term: Term) -> tuple[Signature, Array, Array]:
        """What multiplies, the position in the outer product of that, and which v."""
        unknown, others = np.array([self.constant]), []
        for source, power, index in factors(term):
            if source in self.members:
                unknown = self.members[source][_collapsed(index)]
            else:
                others.append(((source, power), _collapsed(index)))
        signature = tuple(key for key, _ in others)
        indices = np.broadcast_arrays(*(index for _, index in others))
        flat = np.ravel_multi_index(indices, self._sizes(signature)) if others else np.zeros(1, int)
        return signature, flat, unknown

    def parts(self, link: Link) -> list[Part]:
        """Of a link over rows. Its offset comes first."""
        parts = [Part(link.offset, np.zeros(1, dtype=np.intp), np.array([self.constant]))]
        for term in link.terms:
            signature, index, unknown = self._split(term)
            if signature:
                index = self._starts[signature] + np.searchsorted(self._used[signature], index)
            parts.append(Part(term.coefficient, index, unknown))
        return parts

    def multipliers(self) -> Tensor:
        found = [pt.constant(np.ones(1))]
        for signature, used in self._used.items():
            pairs = zip(signature, np.unravel_index(used, self._sizes(signature)), strict=True)
            taken = ((_elements(source, i), power) for (source, power), i in pairs)
            each = (source if power == 1 else source**power for source, power in taken)
            found.append(reduce(pt.mul, each).astype("float64"))
        return pt.concatenate(found)


def _collapsed(index: Array) -> Array:
    return index[:1] if (index == index[:1]).all() else index


def _elements(source: Tensor, index: Array) -> Tensor:
    return source.dimshuffle("x") if not source.ndim and len(index) == 1 else source.ravel()[index]
