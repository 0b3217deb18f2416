"""Log probabilities of counts of any size.

Differences of log factorials lose a digit for each digit of the count. Measured from the saddle
point (Loader, 2000), every term is about as large as the result.
"""

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import LOG_2PI, Array, expand

_SERIES_FROM = 40.0
_PLAIN_UP_TO = 1e5  # counts for which log factorials keep nine decimals, and are quicker


def pairs(first: Array, second: Array) -> Array:
    return np.stack(np.broadcast_arrays(first, second), axis=-1).astype(float)


def log_poisson(k: Array, mean: Array) -> Array:
    """For any real k of 0 or more."""
    with np.errstate(all="ignore"):
        plain = special.xlogy(k, mean) - mean - special.gammaln(k + 1)
        stirling = np.polyval([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / np.square(k)) / k
        excess = (mean - k) / k
        saddle = k * (np.log1p(excess) - excess) - (LOG_2PI + np.log(k)) / 2 - stirling
    return np.where((k >= _SERIES_FROM) & (abs(excess) < 0.5), saddle, plain)


def log_multinomial(counts: Array, shares: Array) -> Array:
    """Over the last axis."""
    total = counts.sum(axis=-1)
    return log_poisson(counts, expand(total, 1) * shares).sum(axis=-1) - log_poisson(total, total)


def log_urn(counts: Array, a: Array) -> Array:
    """The Dirichlet-multinomial: likelihood × prior / posterior, at the posterior mean."""
    both = counts + a
    shares = both / both.sum(axis=-1, keepdims=True)
    edges = np.log1p(counts.sum(axis=-1) / a.sum(axis=-1)) - np.log1p(counts / a).sum(axis=-1)
    likelihood, prior, posterior = (log_multinomial(each, shares) for each in (counts, a, both))
    return likelihood + prior - posterior + edges


def log_negative_binomial(k: Array, n: Array, shares: Array) -> Array:
    """Of k failures before the nth success; `shares` pairs the chances of success and failure."""
    return log_multinomial(pairs(n, k), shares) - np.log1p(k / n)


class _Poisson(type(stats.poisson)):  # type: ignore[misc]
    def _logpmf(self, k: Array, mu: Array) -> Array:
        return super()._logpmf(k, mu) if np.max(k) < _PLAIN_UP_TO else log_poisson(1.0 * k, mu)


class _Binomial(type(stats.binom)):  # type: ignore[misc]
    def _logpmf(self, x: Array, n: Array, p: Array) -> Array:
        if np.max(n) < _PLAIN_UP_TO:
            return super()._logpmf(x, n, p)
        return log_multinomial(pairs(x, n - x), pairs(p, 1 - p))


class _NegativeBinomial(type(stats.nbinom)):  # type: ignore[misc]
    def _logpmf(self, x: Array, n: Array, p: Array) -> Array:
        if np.max(x + n) < _PLAIN_UP_TO:
            return super()._logpmf(x, n, p)
        return log_negative_binomial(x, n, pairs(p, 1 - p))


poisson = _Poisson(name="poisson")
binomial = _Binomial(name="binom")
negative_binomial = _NegativeBinomial(name="nbinom")
