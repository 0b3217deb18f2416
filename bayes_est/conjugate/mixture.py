"""A finite mixture of conjugate laws is conjugate too: the data update each, and its weight."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.base.arrays import expand
from bayes_est.distributions.averaged import quantile_between
from bayes_est.conjugate.law import Law
from bayes_est.distributions.base import Distribution
from bayes_est.distributions.base import as_distribution
from bayes_est.distributions.base import is_discrete
from bayes_est.distributions.base import log_density
from bayes_est.distributions.base import sample_shape
from bayes_est.conjugate.mvnormal import MatrixMarginal

_MOST_STEPS = 5000


def stacked(arrays: Iterable[Array]) -> Array:
    """Along a new last axis."""
    return np.stack(np.broadcast_arrays(*arrays), axis=-1)


def _pick(rng: np.random.Generator, weights: Array, shape: tuple[int, ...]) -> Array:
    return (np.cumsum(weights, axis=-1)[..., :-1] <= expand(rng.random(shape), 1)).sum(axis=-1)


def _chosen(which: Array, arrays: Sequence[Array]) -> Array:
    """`which` has the leading axes of the arrays."""
    which = expand(which, np.ndim(arrays[0]) - np.ndim(which))
    return np.select([which == k for k in range(len(arrays))], list(arrays))[()]


def _chosen_values(which: Array, parts: Sequence[Values]) -> Values:
    return {name: _chosen(which, [part[name] for part in parts]) for name in parts[0]}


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
        which = _pick(rng, self.weights, size + self.weights.shape[:-1])
        return _chosen_values(which, [part.draw(rng, size) for part in self.components])

    def uniforms(self, values: Values) -> Values:
        """Under a component drawn given the values, which then follow that component."""
        shares = special.softmax(self._log_terms(values), axis=-1)
        which = _pick(np.random.default_rng(0), shares, shares.shape[:-1])
        return _chosen_values(which, [part.uniforms(values) for part in self.components])


class Blend:
    """A mixture of distributions, whose weights (on the last axis) may differ over the batch."""

    def __init__(self, parts: Sequence[Frozen], weights: Array, event_ndim: int = 0) -> None:
        self.parts = [as_distribution(part) for part in parts]
        self.weights, self._event_ndim = weights, event_ndim
        self.discrete = is_discrete(parts[0])

    def _weighted(self, value: Callable[[Frozen], Array], axes: int) -> Array:
        weights = (expand(weight, axes) for weight in np.moveaxis(self.weights, -1, 0))
        # No weight is truly zero, so an infinite moment stays infinite.
        tiny = np.finfo(float).tiny
        return sum(np.maximum(w, tiny) * value(p) for w, p in zip(weights, self.parts, strict=True))

    def average(self, value: Callable[[Frozen], Array]) -> Array:
        """Of a vector that each part has, such as the probabilities of categories."""
        return self._weighted(value, 1)

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            terms = stacked(log_density(part, x) for part in self.parts) + np.log(self.weights)
            return special.logsumexp(terms, axis=-1)

    def pdf(self, x: Array) -> Array:
        return np.exp(self.logpdf(x))

    logpmf, pmf = logpdf, pdf

    def mean(self) -> Array:
        return self._weighted(lambda part: part.mean(), self._event_ndim)

    def std(self) -> Array:
        mean, weights = self.mean(), np.maximum(self.weights, np.finfo(float).tiny)
        total: Array = 0.0
        for weight, part in zip(np.moveaxis(weights, -1, 0), self.parts, strict=True):
            with np.errstate(invalid="ignore"):
                spread = np.hypot(part.std(), np.nan_to_num(part.mean() - mean, posinf=np.inf))
            total = np.hypot(total, expand(weight**0.5, self._event_ndim) * spread)
        return total

    def var(self) -> Array:
        return np.square(self.std())

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        options = {} if size is None else {"size": sample_shape(size, ())}
        draws = [np.asarray(part.rvs(**options, random_state=rng)) for part in self.parts]
        shape = draws[0].shape[: draws[0].ndim - self._event_ndim]
        if isinstance(self.parts[0], MatrixMarginal):  # its draws are whole matrices
            shape = (*shape[:-2], 1, 1)
        return _chosen(_pick(rng, self.weights, shape), draws)


class NumberBlend(Blend, Distribution):
    """Of single numbers, elementwise."""

    def cdf(self, x: Array) -> Array:
        return np.minimum(self._weighted(lambda part: part.cdf(x), 0), 1)

    def sf(self, x: Array) -> Array:
        return np.minimum(self._weighted(lambda part: part.sf(x), 0), 1)

    def logsf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            terms = stacked(part.logsf(x) for part in self.parts) + np.log(self.weights)
            return special.logsumexp(terms, axis=-1)

    def ppf(self, q: Array) -> Array:
        ends = [part.ppf(q) for part in self.parts]
        below, above = reduce(np.minimum, ends), reduce(np.maximum, ends)
        found = quantile_between(self.cdf, q, below, above, self.discrete)
        return np.where(np.equal(q, 0), below, np.where(np.equal(q, 1), above, found))[()]
