"""Distributions made from others: some of their elements, a monotone function, or their draws."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import expand
from bayes_est.errors import NotConjugate
from bayes_est.distributions.averaged import Empirical
from bayes_est.distributions.base import Distribution
from bayes_est.distributions.base import Standard
from bayes_est.distributions.base import as_distribution
from bayes_est.distributions.base import sample_shape


class Simulated(Empirical):
    """Moments and quantiles from draws, and a density from `log_densities` at each of them."""

    def __init__(
        self, simulate: Callable[[], Array], log_densities: Callable[[Array], Array], discrete: bool
    ) -> None:
        self._simulate, self._log_densities, self.discrete = simulate, log_densities, discrete
        self._ends = -np.inf, np.inf

    @cached_property
    def draws(self) -> Array:
        return self._simulate()

    def ppf(self, q: Array) -> Array:
        return np.round(super().ppf(q)) if self.discrete else super().ppf(q)

    def logpdf(self, x: Array) -> Array:
        logs = self._log_densities(x)
        with np.errstate(divide="ignore"):
            return special.logsumexp(logs, axis=0) - np.log(len(logs))


def elements(marginal: Frozen, shape: tuple[int, ...], index: Array) -> Frozen:
    """The elements at flat positions `index` of a distribution over an array of this shape."""
    marginal = as_distribution(marginal)
    if index.shape == shape and (index.ravel() == np.arange(index.size)).all():
        return marginal
    if isinstance(marginal, Standard):
        return marginal.picked(lambda value: np.broadcast_to(value, shape).ravel()[index])
    return _Elements(marginal, shape, index)


class _Elements(Distribution):
    def __init__(self, marginal: Frozen, shape: tuple[int, ...], index: Array) -> None:
        self._marginal, self._shape, self._index = marginal, shape, index

    def _at(self, method: str, x: Array) -> Array:
        x, index = np.broadcast_arrays(x, self._index)
        everything = getattr(self._marginal, method)(expand(x, len(self._shape)))
        return np.take_along_axis(everything.reshape(*x.shape, -1), index[..., None], -1)[..., 0]

    def mean(self) -> Array:
        return np.ravel(self._marginal.mean())[self._index]

    def std(self) -> Array:
        return np.ravel(self._marginal.std())[self._index]

    def ppf(self, q: Array) -> Array:
        return self._at("ppf", q)

    def cdf(self, x: Array) -> Array:
        return self._at("cdf", x)

    def sf(self, x: Array) -> Array:
        return self._at("sf", x)

    def logpdf(self, x: Array) -> Array:
        return self._at("logpdf", x)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        size = sample_shape(size, self._index.shape)
        lead = size[: len(size) - self._index.ndim]
        drawn = self._marginal.rvs(size=lead + self._shape, random_state=random_state)
        return np.reshape(drawn, (*lead, -1))[..., self._index]


class Restored(Distribution):
    """shift + stretch × a variable of any distribution, or the exponential of that."""

    def __init__(self, inner: Frozen, shift: Array, stretch: Array, logged: bool) -> None:
        self._inner, self._shift, self._stretch, self._logged = inner, shift, stretch, logged

    def _inward(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            x = np.log(np.maximum(x, 0)) if self._logged else np.asarray(x)
        return (x - self._shift) / self._stretch

    def _outward(self, z: Array) -> Array:
        x = self._shift + self._stretch * z
        return np.exp(x) if self._logged else x

    def _log_normal(self) -> Frozen | None:
        """The exponential of a normal has moments, and that of a Student's t has none."""
        if getattr(getattr(self._inner, "dist", None), "name", "") == "t":
            return None
        if not hasattr(self._inner, "dist"):
            raise NotConjugate(
                "This predictive has quantiles, but its moments have no closed form."
            )
        return stats.lognorm(self._stretch * self._inner.std(), scale=self.median())

    def mean(self) -> Array:
        if not self._logged:
            return self._outward(self._inner.mean())
        return law.mean() if (law := self._log_normal()) else np.inf * self.median()

    def std(self) -> Array:
        if not self._logged:
            return self._stretch * self._inner.std() + 0 * self._shift
        return law.std() if (law := self._log_normal()) else np.inf * self.median()

    def ppf(self, q: Array) -> Array:
        return self._outward(self._inner.ppf(q))

    def cdf(self, x: Array) -> Array:
        return self._inner.cdf(self._inward(x))

    def sf(self, x: Array) -> Array:
        return self._inner.sf(self._inward(x))

    def logpdf(self, x: Array) -> Array:
        logs = self._inner.logpdf(self._inward(x)) - np.log(self._stretch)
        return logs - np.log(np.where(np.asarray(x) > 0, x, 1.0)) if self._logged else logs

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        return self._outward(self._inner.rvs(size=size, random_state=random_state))
