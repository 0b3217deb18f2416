"""Mixtures of a few distributions."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Numbers, expand
from bayes_est.distributions.averaged import quantile_between
from bayes_est.distributions.base import (
    Distribution,
    as_distribution,
    is_discrete,
    log_density,
    sample_shape,
)


def stacked(arrays: Iterable[Array]) -> Array:
    """Along a new last axis."""
    return np.stack(np.broadcast_arrays(*arrays), axis=-1)


def pick_components(rng: np.random.Generator, weights: Array, shape: tuple[int, ...]) -> Array:
    return (np.cumsum(weights, axis=-1)[..., :-1] <= expand(rng.random(shape), 1)).sum(axis=-1)


def of_components(which: Array, arrays: Sequence[Array]) -> Array:
    """`which` has the leading axes of the arrays."""
    which = expand(which, np.ndim(arrays[0]) - np.ndim(which))
    return np.select([which == k for k in range(len(arrays))], list(arrays))[()]


class Blend(Frozen):
    """A mixture of distributions, whose weights (on the last axis) may differ over the batch."""

    def __init__(self, parts: Sequence[Frozen], weights: Array, event_ndim: int = 0) -> None:
        self.parts = [as_distribution(part) for part in parts]
        self.weights, self._event_ndim = weights, event_ndim
        self.discrete = is_discrete(parts[0])

    def _weighted(self, value: Callable[[Frozen], Array], axes: int) -> Array:
        weights = (expand(weight, axes) for weight in np.moveaxis(self.weights, -1, 0))
        # No weight is truly zero, so an infinite moment stays infinite.
        tiny = np.finfo(float).tiny
        terms = (np.maximum(w, tiny) * value(p) for w, p in zip(weights, self.parts, strict=True))
        return reduce(np.add, terms)

    def average(self, value: Callable[[Frozen], Array]) -> Array:
        """Of a vector that each part has, such as the probabilities of categories."""
        return self._weighted(value, 1)

    def logpdf(self, x: Numbers) -> Array:
        with np.errstate(divide="ignore"):
            terms = stacked(log_density(part, x) for part in self.parts) + np.log(self.weights)
            return special.logsumexp(terms, axis=-1)

    def pdf(self, x: Numbers) -> Array:
        return np.exp(self.logpdf(x))

    logpmf, pmf = logpdf, pdf

    def mean(self) -> Array:
        return self._weighted(lambda part: part.mean(), self._event_ndim)

    def std(self) -> Array:
        mean, weights = self.mean(), np.maximum(self.weights, np.finfo(float).tiny)
        total: Any = 0.0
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
        if getattr(self.parts[0], "draws_matrices", False):
            shape = (*shape[:-2], 1, 1)
        return of_components(pick_components(rng, self.weights, shape), draws)


class NumberBlend(Blend, Distribution):
    """Of single numbers, elementwise."""

    def cdf(self, x: Numbers) -> Array:
        return np.minimum(self._weighted(lambda part: part.cdf(x), 0), 1)

    def sf(self, x: Numbers) -> Array:
        return np.minimum(self._weighted(lambda part: part.sf(x), 0), 1)

    def logsf(self, x: Numbers) -> Array:
        with np.errstate(divide="ignore"):
            terms = stacked(part.logsf(x) for part in self.parts) + np.log(self.weights)
            return special.logsumexp(terms, axis=-1)

    def ppf(self, q: Numbers) -> Array:
        ends = [part.ppf(q) for part in self.parts]
        below, above = reduce(np.minimum, ends), reduce(np.maximum, ends)
        found = quantile_between(self.cdf, q, below, above, self.discrete)
        return np.where(np.equal(q, 0), below, np.where(np.equal(q, 1), above, found))[()]
