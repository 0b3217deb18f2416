"""Distributions made from others: some of their elements, a monotone function, or their draws."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen, Numbers, expand
from bayes_est.distributions.averaged import Deferred, Drawn, Empirical
from bayes_est.distributions.base import (
    Distribution,
    Standard,
    as_distribution,
    forwarded,
    is_discrete,
    sample_shape,
)
from bayes_est.distributions.blend import NumberBlend
from bayes_est.distributions.predictive import Exponentiated
from bayes_est.errors import ModelError


class Simulated(Empirical):
    """Quantiles from draws, and a density from `log_densities` at each of them. The mean is that of
    `means`, which has less noise than the draws, unless that raises ModelError."""

    def __init__(
        self,
        simulate: Callable[[], Array],
        log_densities: Callable[[Array], Array],
        means: Callable[[], Array],
        discrete: bool,
    ) -> None:
        self._simulate, self._log_densities, self.discrete = simulate, log_densities, discrete
        self._means, self._ends = means, (-np.inf, np.inf)

    def mean(self) -> Array:
        try:
            return self._means().mean(axis=0)
        except ModelError:
            return super().mean()

    @cached_property
    def draws(self) -> Array:  # type: ignore[override]
        return self._simulate()

    def ppf(self, q: Numbers) -> Array:
        return np.round(super().ppf(q)) if self.discrete else super().ppf(q)

    def logpdf(self, x: Numbers) -> Array:
        logs = self._log_densities(np.asarray(x))
        with np.errstate(divide="ignore"):
            return special.logsumexp(logs, axis=0) - np.log(len(logs))


def elements(marginal: Frozen, shape: tuple[int, ...], index: Array) -> Frozen:
    """The elements at flat positions `index` of a distribution over an array of this shape."""
    marginal = as_distribution(marginal)
    if index.shape == shape and (index.ravel() == np.arange(index.size)).all():
        return marginal
    if isinstance(marginal, Standard):
        return marginal.picked(lambda value: np.broadcast_to(value, shape).ravel()[index])
    if type(marginal) in (Drawn, Deferred):
        low, high = (np.ravel(end)[index] for end in marginal.support())
        return Drawn(marginal.draws.reshape(len(marginal.draws), -1)[:, index], (low, high))
    return _Elements(marginal, shape, index)


class _Elements(Distribution):
    def __init__(self, marginal: Frozen, shape: tuple[int, ...], index: Array) -> None:
        self._marginal, self._shape, self._index = marginal, shape, index
        self.discrete = is_discrete(marginal)

    def _at(self, method: str, x: Numbers) -> Array:
        x, index = np.broadcast_arrays(x, self._index)
        everything = getattr(self._marginal, method)(expand(x, len(self._shape)))
        own = np.take_along_axis(everything.reshape(*x.shape, -1), index[..., None], -1)
        return own[..., 0][()]

    def _of(self, method: str) -> Array:
        return np.ravel(getattr(self._marginal, method)())[self._index]

    ppf, cdf, sf, logpdf = forwarded(_at, "ppf cdf sf logpdf")
    mean, std = forwarded(_of, "mean std")

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        size = sample_shape(size, self._index.shape)
        lead = size[: len(size) - self._index.ndim]
        drawn = self._marginal.rvs(size=lead + self._shape, random_state=random_state)
        return np.reshape(drawn, (*lead, -1))[..., self._index]


def restored(inner: Frozen, shift: Array, stretch: Array, logged: bool) -> Frozen:
    """shift + stretch × a variable; if `logged`, e to that, of normal or Student variables."""
    if isinstance(inner, NumberBlend):
        return NumberBlend(
            [restored(p, shift, stretch, logged) for p in inner.parts], inner.weights
        )
    if not logged:
        return _Stretched(inner, shift, stretch)
    if inner.dist.name == "t":
        return Exponentiated(_Stretched(inner, shift, stretch))
    centre = np.exp(shift + stretch * inner.mean())
    return Standard(stats.lognorm(stretch * inner.std(), scale=centre))


class _Stretched(Distribution):
    def __init__(self, inner: Frozen, shift: Array, stretch: Array) -> None:
        self._inner, self._shift, self._stretch = inner, shift, stretch

    def _inward(self, method: str, x: Numbers) -> Array:
        return getattr(self._inner, method)((np.asarray(x) - self._shift) / self._stretch)

    def _outward(self, method: str, *arguments: Any, **keywords: Any) -> Array:
        return self._shift + self._stretch * getattr(self._inner, method)(*arguments, **keywords)

    cdf, sf = forwarded(_inward, "cdf sf")
    ppf, mean, rvs = forwarded(_outward, "ppf mean rvs")

    def std(self) -> Array:
        return self._stretch * self._inner.std() + 0 * self._shift

    def logpdf(self, x: Numbers) -> Array:
        return self._inward("logpdf", x) - np.log(self._stretch)


class PointMass(Distribution):
    def __init__(self, value: Array) -> None:
        self.value = np.asarray(value, dtype=float)

    def mean(self) -> Array:
        return self.value.copy()[()]

    def std(self) -> Array:
        return np.zeros_like(self.value)[()]

    def ppf(self, q: Numbers) -> Array:
        return np.where((np.asarray(q) >= 0) & (np.asarray(q) <= 1), self.value, np.nan)[()]

    def cdf(self, x: Numbers) -> Array:
        return 1.0 * (x >= self.value)

    def logpdf(self, x: Numbers) -> Array:
        return np.where(x == self.value, np.inf, -np.inf)[()]


class Postponed(Distribution):
    """A distribution that is worked out when it is first used."""

    def __init__(self, make: Callable[[], Frozen]) -> None:
        self._make = cache(make)

    def _made(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._make(), method)(*arguments, **keywords)

    logpdf, cdf, sf, ppf, rvs = forwarded(_made, "logpdf cdf sf ppf rvs")
    mean, std, support, expect = forwarded(_made, "mean std support expect")
