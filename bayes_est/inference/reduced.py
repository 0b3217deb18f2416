"""A model with some unknowns integrated out, and its results with those put back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Tensor, Values, transform
from bayes_est.errors import ModelError, NoOptimum, listing
from bayes_est.inference.target import Target
from bayes_est.integrate.discrete import Sum, sums
from bayes_est.integrate.group_quadrature import GroupQuadrature
from bayes_est.integrate.marginal import Integral, Marginal
from bayes_est.integrate.normals import normal_candidates
from bayes_est.integrate.plan import integrals, marginal
from bayes_est.recognise.graph import ModelGraph
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import Outcomes

_FEW = 4  # unknowns, which quadrature can take
_SLOW = 2e-4  # seconds for an evaluation
_SECONDS_FOR_DRAWS = 10.0
_NEARLY_ZERO = 1e-100

type Collapse = Callable[[], Mapping[Tensor, Tensor]]
"""Gives log likelihoods that may take the place of observed variables."""


class Reduced:
    def __init__(
        self,
        graph: ModelGraph,
        found: Sequence[Integral],
        layout: Layout,
        collapse: Collapse,
        flat: bool = False,
    ) -> None:
        self.graph, self.integrals = graph, found
        gone = {term for each in found for term in each.terms}
        rest = {} if gone.issuperset(graph.model.observed_RVs) else dict(collapse())
        self.density: Marginal = marginal(graph, found, rest, flat)
        self.target = Target(
            self.density, layout, completed=self.completed, recovered=self.recovered
        )
        self.names = [rv.name for each in found for rv in each.unknowns]

    @classmethod
    def for_posterior(
        cls, graph: ModelGraph, layout: Layout, collapse: Collapse
    ) -> "Reduced | None":
        """Normal unknowns outside any population go too, if few enough for quadrature are left."""
        if graph.discrete:
            return cls(graph, _summed(graph), layout, dict)
        sizes = {rv: np.size(value) for rv, value in graph.trace.unknown.items()}
        drawn = list(dict.fromkeys([*graph.drawn, *graph.latent]))
        normal = normal_candidates(graph, [rv for rv in sizes if rv not in drawn])
        if not drawn and sum(size for rv, size in sizes.items() if rv not in normal) > _FEW:
            return None
        if len(normal) + len(drawn) == len(sizes):  # something has to stay
            if normal:
                normal.remove(min(normal, key=sizes.__getitem__))
            else:
                drawn.pop(0)
        found = integrals(graph, drawn, normal)
        gone = {rv for each in found for rv in each.unknowns}
        left = sum(size for rv, size in sizes.items() if rv not in gone)
        worthwhile = found and (left <= _FEW or not gone.isdisjoint(drawn))
        return cls(graph, found, layout, collapse) if worthwhile else None

    @property
    def route(self) -> list[str]:
        return [
            f"Integrated out {each.how}: {listing(rv.name for rv in each.unknowns)}."
            for each in self.integrals
        ]

    @property
    def is_slow(self) -> bool:
        """Whether quadrature in each group would cost more than draws of the whole model."""
        return any(
            isinstance(each, GroupQuadrature) and each.seconds > _SLOW for each in self.integrals
        )

    def completed(self, values: Values) -> Values:
        """With the Deterministics that follow from these, along a first axis."""
        trace = self.graph.trace
        derived = [d for d in self.graph.derived if d.name not in values]
        known = [d for d in derived if all(rv.name in values for rv in trace.sources(d))]
        return self.graph.derive(values, known)

    def recovered(self, values: Values, rng: np.random.Generator | None) -> Values:
        return self.completed(values | self.density.recovered(values, rng))

    def rough_draws(self, count: int) -> Values | None:
        """Of every unknown, around the mode of those that are left, if it is the only one."""
        (hill, *others), rng = self.target.hills, np.random.default_rng(0)
        if others or not hill.smooth[0] or count * self.density.seconds > _SECONDS_FOR_DRAWS:
            return None
        x = hill.x + transform(hill.frame, rng.uniform(-1.7, 1.7, (count, *hill.x.shape)))
        return self.recovered(self.target.to_user(self.density.values(x), lead=1), rng)

    def error(self, values: Values) -> Array:
        """Of the log density, at each of these."""
        with np.errstate(all="ignore"):
            return np.sum(
                [each.error(rows) for each, rows in self.density.inputs_at(values)], axis=0
            )

    def log_chance(self, values: Values) -> Array:
        """Of the discrete unknowns' values, given the others."""
        pairs = self.density.inputs_at(values)
        return np.sum([each.log_chance(x, values) for each, x in pairs if isinstance(each, Sum)], 0)


def _summed(graph: ModelGraph) -> list[Sum]:
    if len(graph.discrete) == len(graph.model.free_RVs):
        raise ModelError(
            "Every unknown is discrete, so there is nothing for NUTS or an optimiser to do. "
            "posterior() sums over them."
        )
    return sums(graph)


def marginal_maximum(
    graph: ModelGraph, method: str, layout: Layout, outcomes: Outcomes, collapse: Collapse
) -> Estimate:
    """Over the unknowns that are not latent."""
    if len(graph.latent) == len(graph.model.free_RVs):
        raise NoOptimum(f"There is no {method}: every unknown is latent or discrete.")
    if why := graph.why_labels_collapse(flat=method == "MLE"):
        raise NoOptimum(f"There is no {method}: {why}.")
    found: Sequence[Integral] = (
        _summed(graph) if graph.discrete else integrals(graph, graph.latent, [])
    )
    if {rv for each in found for rv in each.unknowns} != set(graph.latent):
        raise NoOptimum(
            f"There is no {method}: the latent {listing(rv.name for rv in graph.latent)} would "
            "have to be integrated out, which needs them normal in a linear normal mean and "
            "within the limits of size, or at most two for each group. Use posterior(), or "
            "latent=[] for a joint maximum."
        )
    lone = [rv.name for s in found if isinstance(s, Sum) and not s.by_row for rv in s.unknowns]
    if lone and method == "MLE":
        raise NoOptimum(
            f"There is no MLE: {listing(lone)} is discrete, and summing it out would bring in its "
            "prior. Use map() or posterior()."
        )
    reduced = Reduced(graph, found, layout, collapse, flat=method == "MLE")
    estimate = reduced.target.estimate(method, outcomes)
    values = {name: np.asarray(value)[None] for name, value in estimate.with_inner().items()}
    # At a spread of exactly zero, a centred density has no value.
    inside = {
        k: np.where(estimate.boundary[k] & (v == 0), _NEARLY_ZERO, v) for k, v in values.items()
    }
    if not (error := reduced.error(inside)[0]) < 1e-4:
        raise NoOptimum(
            f"There is no {method}: integrating out {listing(reduced.names)} did not settle, and "
            f"may be off by {error:.0e}."
        )
    modes = reduced.density.recovered(inside, None)
    modes = {k: v * (abs(v) > _NEARLY_ZERO**0.5) for k, v in modes.items()}
    everything = reduced.completed(values | modes)
    order = [v.name for v in (*graph.model.free_RVs, *graph.derived) if v.name in everything]
    found_at = {name: everything[name][0] for name in order}

    def padded(given: Mapping[str, Array], blank: Any) -> Values:
        return {k: given[k] if k in given else np.full(v.shape, blank) for k, v in found_at.items()}

    return replace(
        estimate,
        _items=found_at,
        se=padded(estimate.se, np.nan),
        boundary=padded(estimate.boundary, False),
        latent=tuple(reduced.names),
    )
