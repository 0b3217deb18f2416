"""The posterior of every unknown, from that of the few that were not integrated out."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.distributions.averaged import Average
from bayes_est.distributions.derived import Postponed
from bayes_est.errors import NoReference
from bayes_est.inference.reduced import Reduced
from bayes_est.inference.sampler import resampled
from bayes_est.inference.statement import Statement
from bayes_est.results.layout import evenly, merged_chains
from bayes_est.results.outcomes import require_room
from bayes_est.results.posterior import Posterior
from bayes_est.results.sampled import SampledPosterior, of_draws

_DRAWS, _FEWEST_DRAWS, _DRAWN_CELLS, _DRAWN_SECONDS = 20_000, 4000, 20_000_000, 2.0
_NODE_CELLS, _FEWEST_NODES, _NODE_SECONDS = 2_000_000, 32, 1.0
_TOLERANCES = {"quadrature": 1e-5, "importance": 1e-3}


class RecoveredPosterior(SampledPosterior):
    """An integrated unknown's marginal is the average of its conditionals, where they have a
    closed form. Whatever needs several unknowns at once comes from joint draws."""

    def __init__(
        self,
        inner: Any,
        reduced: Reduced,
        statement: Statement,
        mode: Callable[[], Mapping[str, Array]],
    ) -> None:
        self._inner, self._reduced, self._find_mode = inner, reduced, mode
        self._subject = statement
        self.source, self.log_total = inner.source, inner.log_total
        points, weights = inner.points
        typical = resampled(np.log(weights), 24, generator(0))
        error = reduced.error({name: value[typical] for name, value in points.items()}).mean()
        if not error <= _TOLERANCES[self.source]:
            raise NoReference(f"Integrating out did not settle: its error may be {error:.0e}.")
        self._error, self.log_total_se = float(error), float(inner.log_total_se + error)
        self._ends = reduced.graph.ends(statement.shapes) | reduced.target.ends()
        marginals = {name: self._own(name) for name in statement.shapes}
        Posterior.__init__(self, marginals, statement)

    def _own(self, name: str) -> Frozen:
        if name in self._inner and name not in self._inner.by_draws:
            return self._inner[name]
        later = partial(self._marginal, name)
        return later() if name in self._reduced.graph.discrete else Postponed(later)

    def _marginal(self, name: str) -> Frozen:
        weights, conditionals = self._conditionals
        if name not in conditionals:
            return of_draws(self.sample[name], self._ends[name])
        shape = self._subject.shapes[name]
        each = np.indices(shape, sparse=True)
        if name in self._reduced.graph.discrete:
            return conditionals[name](slice(None)).averaged(weights)
        return Average(lambda index: conditionals[name]((index, *each)), weights, shape)

    @cached_property
    def _conditionals(self) -> tuple[Array, dict[str, Any]]:
        """At the nodes, or at as many of them as time and memory allow, chosen by their weight."""
        (points, weights), density = self._inner.points, self._reduced.density
        size = sum(int(np.prod(self._subject.shapes[name])) for name in self._reduced.names)
        most = int(max(_FEWEST_NODES, min(_NODE_CELLS / size, _NODE_SECONDS / density.seconds)))
        kept = np.flatnonzero(weights > 1e-7 / len(weights))
        weights = weights[kept]
        if len(kept) > most:
            chosen, weights = np.unique(
                resampled(np.log(weights), most, generator(0)), return_counts=True
            )
            kept = kept[chosen]
        pairs = density.inputs_at({name: value[kept] for name, value in points.items()})
        with np.errstate(all="ignore"):
            return weights, {
                k: v for each, rows in pairs for k, v in each.conditionals(rows).items()
            }

    @cached_property
    def sample(self) -> Values:  # type: ignore[override]
        cells = sum(int(np.prod(shape)) for shape in self._subject.shapes.values())
        cheap = min(_DRAWN_CELLS / cells, _DRAWN_SECONDS / self._reduced.density.seconds)
        count, rng = int(np.clip(cheap, _FEWEST_DRAWS, _DRAWS)), generator(0)
        require_room(count, cells)
        if isinstance(self._inner, SampledPosterior):
            return self._reduced.recovered(evenly(self._inner.sample, 2 * count), rng)
        return merged_chains(self.draw_values(rng, 1, count))

    @property
    def _evidence(self) -> tuple[float, float]:
        return self._inner.log_evidence, self._inner.log_evidence_se + self._error

    @property
    def method(self) -> str:
        return " ".join([*self._reduced.route, self._inner.method])

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        values = merged_chains(self._inner.draw_values(rng, chains, draws))
        values = self._reduced.recovered(values, rng)
        shapes = self._subject.shapes
        return {name: values[name].reshape(chains, draws, *shapes[name]) for name in shapes}
