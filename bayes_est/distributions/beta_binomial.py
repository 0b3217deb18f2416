"""The beta-binomial distribution at any number of trials. SciPy's CDF adds up every term."""

from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array
from bayes_est.distributions.counts import log_urn, pairs
from bayes_est.distributions.univariate import beta_below, whole_quantile

_SUMMED = 500  # terms; past this from both ends, the CDF is an integral of a smooth function


class _BetaBinomial(stats.rv_discrete):  # type: ignore[misc]
    def _argcheck(self, n: Array, a: Array, b: Array) -> Array:
        return (n >= 0) & (a > 0) & (b > 0)

    def _get_support(self, n: Array, a: Array, b: Array) -> tuple[int, Array]:
        return 0, n

    def _logpmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return log_urn(pairs(k, n - k), pairs(a, b))

    def _pmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return np.exp(self._logpmf(k, n, a, b))

    def _cdf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        k, n, a, b = np.broadcast_arrays(np.floor(k), n, a, b)
        low, high = k < np.minimum(_SUMMED, n / 2), n - k <= _SUMMED
        high &= ~low
        rest, cdf = ~(low | high), np.empty(k.shape)
        cdf[low] = self._summed(k[low], n[low], a[low], b[low])
        cdf[high] = 1 - self._summed((n - k - 1)[high], n[high], b[high], a[high])
        # At most k successes means that the (k + 1)th smallest of n uniforms exceeds p.
        cdf[rest] = beta_below(a[rest], b[rest], k[rest] + 1, (n - k)[rest])
        return np.clip(cdf, 0, 1)

    def _sf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return self._cdf(n - np.floor(k) - 1, n, b, a)

    def _summed(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        term, total = self._logpmf(0 * n, n, a, b), np.zeros(k.shape)
        with np.errstate(all="ignore"):
            for j in range(int(k.max(initial=-1)) + 1):
                total += np.where(j <= k, np.exp(term), 0)
                term = term + np.log((n - j) * (j + a) / ((j + 1) * (n - j - 1 + b)))
        return total

    def _ppf(self, q: Array, n: Array, a: Array, b: Array) -> Array:
        q, n = np.broadcast_arrays(q, n.astype(float))
        return whole_quantile(lambda k: self._cdf(k, n, a, b), q, np.full(n.shape, -1.0), n)

    def _rvs(
        self, n: Array, a: Array, b: Array, size: Any = None, random_state: Any = None
    ) -> Array:
        return random_state.binomial(n.astype(np.int64), random_state.beta(a, b, size))

    def _stats(self, n: Array, a: Array, b: Array) -> tuple[Array, Array, None, None]:
        p, size = a / (a + b), a + b
        return n * p, n * p * (b / size) * (size + n) / (size + 1), None, None


beta_binomial = _BetaBinomial(name="beta_binomial")
