"""Truncated distributions, at the speed that an average over thousands of draws needs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import LOG_2PI, Array, Frozen
from bayes_est.distributions.base import is_discrete
from bayes_est.errors import ModelError

_ROUNDS = 20


def _mirrored(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The lower tail is where a normal's CDF keeps its digits."""
    upper = a > 0
    return np.where(upper, -b, a), np.where(upper, -a, b), upper


def _log_mass(a: Array, b: Array) -> Array:
    low, high = map(special.log_ndtr, _mirrored(a, b)[:2])
    with np.errstate(divide="ignore"):
        return high + np.log(-np.expm1(low - high))


class _TruncatedNormal(type(stats.truncnorm)):  # type: ignore[misc]
    """SciPy's goes through complex numbers, and finds its moments one element at a time."""

    def _logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return -(x**2 + LOG_2PI) / 2 - _log_mass(a, b)

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(_log_mass(a, x) - _log_mass(a, b))

    def _sf(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(_log_mass(x, b) - _log_mass(a, b))

    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        low, high, upper = _mirrored(a, b)
        shares = np.log(q), np.log1p(-q)
        below, above = np.where(upper, *shares[::-1]), np.where(upper, *shares)
        level = np.logaddexp(above + special.log_ndtr(low), below + special.log_ndtr(high))
        return np.clip(np.where(upper, -1, 1) * special.ndtri_exp(level), a, b)

    def _stats(self, a: Array, b: Array, moments: str = "mv") -> Any:
        if set(moments) - set("mv"):
            return super()._stats(a, b, moments)
        at_a, at_b = self._pdf(a, a, b), self._pdf(b, a, b)
        mean = at_a - at_b
        first, second = (np.where(np.isinf(end), 0, end - mean) for end in (a, b))
        return mean, 1 + first * at_a - second * at_b, None, None


truncated_normal = _TruncatedNormal(name="truncnorm", momtype=1)


def drawn_between(
    family: Callable[..., Frozen], columns: Sequence[Array], rng: np.random.Generator
) -> Array:
    """One draw for each element of the family's arguments, which a lower and an upper bound
    follow. By rejection, and by the quantile function where that keeps failing."""
    shape = np.broadcast_shapes(*map(np.shape, columns))
    *arguments, lower, upper = (np.broadcast_to(column, shape).ravel() for column in columns)
    drawn, pending = np.empty(len(lower)), np.arange(len(lower))
    for _ in range(_ROUNDS):
        drawn[pending] = family(*arguments).rvs(size=len(pending), random_state=rng)
        missed = (drawn[pending] < lower) | (drawn[pending] > upper)
        pending, lower, upper, *arguments = (x[missed] for x in (pending, lower, upper, *arguments))
        if not len(pending):
            return drawn.reshape(shape)
    base, u = family(*arguments), rng.random(len(pending))
    before = np.ceil(lower) - 1 if is_discrete(base) else lower
    high = base.cdf(before) > 0.5
    first, last = (np.where(high, base.sf(end), base.cdf(end)) for end in (before, upper))
    if np.any(first == last):
        raise ModelError("A truncated variable has next to no probability between its bounds.")
    level = first + u * (last - first)
    drawn[pending] = np.clip(np.where(high, base.isf(level), base.ppf(level)), lower, upper)
    return drawn.reshape(shape)
