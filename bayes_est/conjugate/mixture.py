"""A finite mixture of conjugate laws is conjugate too: the data update each, and its weight."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Values, expand
from bayes_est.conjugate.law import Law
from bayes_est.distributions.blend import NumberBlend, of_components, pick_components, stacked

_MOST_STEPS = 5000


def _chosen_values(which: Array, parts: Sequence[Values]) -> Values:
    return {name: of_components(which, [part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class Mixture(Law):
    """∝ Σ exp(log_scale) × the component's kernel. Components run along the last axis."""

    components: tuple[Law, ...]
    log_scales: Array

    unimodal: ClassVar[bool] = False

    def _map(self, change: Callable[[Array], Array]) -> Mixture:
        return Mixture(
            tuple(part._map(change) for part in self.components), change(self.log_scales)
        )

    @cached_property
    def _log_masses(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.log_scales + stacked(part.log_normaliser() for part in self.components)

    @cached_property
    def _log_weights(self) -> Array:
        return special.log_softmax(self._log_masses, axis=-1)

    @property
    def weights(self) -> Array:
        """The probability of each component."""
        return np.exp(self._log_weights)

    @property
    def proper(self) -> Array:
        return stacked(part.proper for part in self.components).all(axis=-1)

    def log_normaliser(self) -> Array:
        return special.logsumexp(self._log_masses, axis=-1)

    def _log_terms(self, values: Values) -> Array:
        return self._log_weights + stacked(part.logpdf(values) for part in self.components)

    def logpdf(self, values: Values) -> Array:
        return special.logsumexp(self._log_terms(values), axis=-1)

    def marginals(self) -> dict[str, Frozen]:
        parts = [part.marginals() for part in self.components]
        marginals: dict[str, Frozen] = {}
        for name, first in parts[0].items():
            own = np.ndim(first.mean()) - self.weights.ndim + 1
            weights = np.moveaxis(expand(self.weights, own), -1 - own, -1)
            marginals[name] = NumberBlend([part[name] for part in parts], weights)
        return marginals

    def mode(self) -> Values:
        """The highest of the points that EM climbs to from each component's mode."""
        law = self.masked()
        starts = [part.mode() for part in law.components]
        with np.errstate(all="ignore"):
            peaks = [law._climb(start) for start in starts]
            heights = stacked(map(law.logpdf, peaks))
        # argmax prefers NaN: a component without a mode leaves the mixture without one.
        return _chosen_values(heights.argmax(axis=-1), peaks)

    def _climb(self, point: Values) -> Values:
        kinds = list(self.components)
        terms, moving = self._log_terms(point), np.True_
        for _ in range(_MOST_STEPS):
            shares = special.softmax(terms, axis=-1)
            step = type(kinds[0]).geometric_mean(kinds, np.moveaxis(shares, -1, 0)).mode()
            new = self._log_terms(step)
            level, reached = (special.logsumexp(each, axis=-1) for each in (terms, new))
            moving = moving & (reached >= level - 1e-12 * (1 + abs(level)))
            point = _chosen_values(1 * moving, [point, step])
            moving = moving & (abs(special.softmax(new, axis=-1) - shares).max(axis=-1) > 1e-12)
            terms = np.where(expand(moving, 1), new, terms)
            if not moving.any():
                break
        return point

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        which = pick_components(rng, self.weights, size + self.weights.shape[:-1])
        return _chosen_values(which, [part.draw(rng, size) for part in self.components])

    def uniforms(self, values: Values) -> Values:
        """Under a component drawn given the values, which then follow that component."""
        shares = special.softmax(self._log_terms(values), axis=-1)
        which = pick_components(np.random.default_rng(0), shares, shares.shape[:-1])
        return _chosen_values(which, [part.uniforms(values) for part in self.components])
