"""Distributions of one number that SciPy lacks, or computes too loosely at extreme arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Numbers, expand
from bayes_est.distributions.base import Distribution
from bayes_est.distributions.counts import log_negative_binomial, pairs


class _RootInverseGamma(stats.rv_continuous):  # type: ignore[misc]
    """A standard deviation whose square is inverse gamma."""

    def _logpdf(self, x: Array, a: Array) -> Array:
        return np.log(2) - (2 * a + 1) * np.log(x) - x**-2.0 - special.gammaln(a)

    def _pdf(self, x: Array, a: Array) -> Array:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Array, a: Array) -> Array:
        return special.gammaincc(a, x**-2.0)

    def _sf(self, x: Array, a: Array) -> Array:
        return special.gammainc(a, x**-2.0)

    def _ppf(self, q: Array, a: Array) -> Array:
        return special.gammainccinv(a, q) ** -0.5

    def _isf(self, q: Array, a: Array) -> Array:
        return special.gammaincinv(a, q) ** -0.5

    def _rvs(self, a: Array, size: Any = None, random_state: Any = None) -> Array:
        return random_state.standard_gamma(a, size) ** -0.5

    def _stats(self, a: Array) -> tuple[Array, Array, None, None]:
        with np.errstate(all="ignore"):
            b = a - 1
            excess = log_half_step(b)
            mean = np.where(b > 40, np.exp(excess) / np.sqrt(b), special.poch(a, -0.5))
            variance = -np.expm1(2 * excess) / b
        return np.where(a > 0.5, mean, np.inf), np.where(a > 1, variance, np.inf), None, None


class _GammaPoisson(stats.rv_discrete):  # type: ignore[misc]
    """Negative binomial by the gamma's shape and scale; SciPy's `p` rounds to 1 at small scales."""

    def _logpmf(self, k: Array, a: Array, b: Array) -> Array:
        return log_negative_binomial(k, a, pairs(1 / (1 + b), b / (1 + b)))

    def _pmf(self, k: Array, a: Array, b: Array) -> Array:
        return np.exp(self._logpmf(k, a, b))

    def _cdf(self, k: Array, a: Array, b: Array) -> Array:
        k = np.floor(k)
        small = special.betaincc(k + 1, a, b / (1 + b))
        return np.where(b < 1, small, special.betainc(a, k + 1, 1 / (1 + b)))

    def _sf(self, k: Array, a: Array, b: Array) -> Array:
        k = np.floor(k)
        small = special.betainc(k + 1, a, b / (1 + b))
        return np.where(b < 1, small, special.betaincc(a, k + 1, 1 / (1 + b)))

    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        # Cantelli's inequality bounds the quantile.
        upper = np.ceil(a * b + np.sqrt(a * b * (1 + b) * q / (1 - q)))
        return whole_quantile(lambda k: self._cdf(k, a, b), q, np.full_like(upper, -1), upper)

    def _rvs(self, a: Array, b: Array, size: Any = None, random_state: Any = None) -> Array:
        return random_state.poisson(random_state.standard_gamma(a, size) * b)

    def _stats(self, a: Array, b: Array) -> tuple[Array, Array, None, None]:
        return a * b, a * b * (1 + b), None, None


def log_half_step(b: Numbers) -> Array:
    """log(Γ(b + ½) / (Γ(b) √b)). The series keeps digits that a difference of log gammas loses."""
    with np.errstate(all="ignore"):
        series = np.polyval([17 / 14336, -1 / 640, 1 / 192, -1 / 8], 1 / np.square(b)) / b
        return np.where(b > 40, series, np.log(special.poch(b, 0.5) / np.sqrt(b)))


def log_rising(a: Array, k: Array) -> Array:
    """log Γ(a + k) − log Γ(a), without the cancellation when a is large."""
    some = np.where(k > 0, k, 1)
    return np.where(k > 0, special.gammaln(some) - special.betaln(a, some), 0.0)


_STEPS = np.arange(-4, 4.01, 1 / 12)
_NODES = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) * _NODES * _NODES[::-1]


def beta_below(a: Array, b: Array, c: Array, d: Array) -> Array:
    """P(Beta(a, b) < Beta(c, d)), by the tanh-sinh rule over the quantiles of the narrower."""
    a, b, c, d = (np.asarray(x)[..., None] for x in np.broadcast_arrays(a, b, c, d))
    # Mirroring both swaps their roles; then the second is the narrower, on the scale of log odds.
    mirror = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = (np.where(mirror, x, y) for x, y in ((d, a), (c, b), (b, c), (a, d)))
    # Work near 0 rather than near 1, where floats are coarse.
    low = c <= d
    x = special.betaincinv(np.where(low, c, d), np.where(low, d, c), _NODES)
    chances = np.where(low, special.betainc(a, b, x), special.betaincc(b, a, x))
    return chances @ _WEIGHTS / _WEIGHTS.sum()


def whole_quantile(cdf: Any, q: Numbers, below: Array, above: Array) -> Array:
    """The least whole number in (below, above] at which the CDF reaches q."""
    while np.any(above - below > np.maximum(1, np.spacing(above))):
        middle = np.ceil((below + above) / 2)
        reached = cdf(middle) >= q
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return above


root_inverse_gamma = _RootInverseGamma(a=0.0, name="root_inverse_gamma")
gamma_poisson = _GammaPoisson(name="gamma_poisson")


class Finite(Distribution):
    """Over whole numbers from `first` on, whose chances run along the last axis."""

    discrete = True

    def __init__(self, first: int, chances: Array) -> None:
        self._values, self._chances = first + np.arange(chances.shape[-1]), chances

    @classmethod
    def of(cls, draws: Array) -> "Finite":
        values = np.arange(draws.min(), draws.max() + 1)
        return cls(values[0], np.stack([(draws == value).mean(axis=0) for value in values], -1))

    def averaged(self, weights: Array) -> "Finite":
        """Over its first axis."""
        return Finite(self._values[0], np.tensordot(weights / weights.sum(), self._chances, 1))

    def expect(self, func: Callable[[Array], Array] = np.positive) -> Array:
        return self._chances @ func(self._values)

    def logpdf(self, x: Numbers) -> Array:
        return special.xlogy(1, (self._chances * (self._values == expand(x, 1))).sum(axis=-1))

    def cdf(self, x: Numbers) -> Array:
        return np.minimum((self._chances * (self._values <= expand(x, 1))).sum(axis=-1), 1)

    def ppf(self, q: Numbers) -> Array:
        below = (np.cumsum(self._chances, axis=-1)[..., :-1] < expand(q, 1)).sum(axis=-1)
        found = self._values[0] + below - np.equal(q, 0)
        return np.where((np.asarray(q) >= 0) & (np.asarray(q) <= 1), found, np.nan)[()]

    def mean(self) -> Array:
        return self.expect()

    def std(self) -> Array:
        return np.sqrt((self._chances * (self._values - expand(self.mean(), 1)) ** 2).sum(axis=-1))

    def entropy(self) -> Array:
        return special.entr(self._chances).sum(axis=-1)
