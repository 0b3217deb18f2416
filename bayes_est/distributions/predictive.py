"""Predictive distributions that SciPy lacks."""

from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen, Numbers
from bayes_est.distributions.base import Distribution, as_distribution, forwarded
from bayes_est.distributions.counts import log_urn, pairs
from bayes_est.distributions.univariate import beta_below, log_rising, whole_quantile


class Exponentiated(Distribution):
    """exp(x). Its moments are infinite unless they are given."""

    def __init__(self, log: Frozen, mean: Numbers = np.inf, var: Numbers = np.inf) -> None:
        self._log, self._mean, self._var = as_distribution(log), mean, var

    def _inward(self, method: str, x: Numbers) -> Array:
        return getattr(self._log, method)(special.xlogy(1, np.maximum(x, 0)))

    def _outward(self, method: str, *arguments: Any, **keywords: Any) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(getattr(self._log, method)(*arguments, **keywords))

    cdf, sf, logsf = forwarded(_inward, "cdf sf logsf")
    ppf, isf, rvs = forwarded(_outward, "ppf isf rvs")

    def logpdf(self, x: Numbers) -> Array:
        return self._inward("logpdf", x) - np.log(np.where(np.greater(x, 0) & np.isfinite(x), x, 1))

    def mean(self) -> Array:
        return self._mean + 0 * self._log.median()

    def std(self) -> Array:
        return np.sqrt(self._var) + 0 * self._log.median()


class _Plateau(stats.rv_continuous):  # type: ignore[misc]
    """Level on [0, width], and ∝ (1 + distance)^(−a−1) to the left and to the right of that.

    Each of `left`, `width` and `right` is 1, or 0 where that piece is absent.
    """

    def _argcheck(self, a: Array, left: Array, width: Array, right: Array) -> Array:
        return (a > 0) & (left + width + right > 0)

    def _get_support(self, a: Array, left: Array, width: Array, right: Array) -> Any:
        return np.where(left > 0, -np.inf, 0.0), np.where(right > 0, np.inf, width)

    def _logpdf(self, x: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        distance = np.maximum(np.maximum(-x, x - width), 0)
        return -(a + 1) * np.log1p(distance) - np.log(width + (left + right) / a)

    def _pdf(self, x: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        return np.exp(self._logpdf(x, a, left, width, right))

    def _cdf(self, x: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        before, after = (-a * np.log1p(np.maximum(d, 0)) for d in (-x, x - width))
        mass = left * np.exp(before) + a * np.clip(x, 0, width) - right * np.expm1(after)
        return mass / (left + a * width + right)

    def _sf(self, x: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        return self._cdf(width - x, a, right, width, left)

    def _ppf(self, q: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        total = left + a * width + right
        before, after = (
            np.expm1(-np.log(np.where(side > 0, np.minimum(mass, 1), 1)) / a)
            for side, mass in ((left, q * total), (right, (1 - q) * total))
        )
        return np.clip((q * total - left) / a, 0, width) - before + after

    def _isf(self, q: Array, a: Array, left: Array, width: Array, right: Array) -> Array:
        return width - self._ppf(q, a, right, width, left)

    def _stats(self, a: Array, left: Array, width: Array, right: Array) -> Any:
        total, half = left + a * width + right, width / 2
        with np.errstate(all="ignore"):
            # About the middle of the plateau.
            first = half + 1 / (a - 1)
            second = half**2 + width / (a - 1) + 2 / ((a - 1) * (a - 2))
            mean = (right - left) * first / total
            variance = ((left + right) * second + a * width / 12) / total - mean**2
            mean = np.where(a > 1, half + mean, (right - left) * np.inf)
        return mean, np.where(a > 2, variance, np.inf), None, None


class _HalfStudent(stats.rv_continuous):  # type: ignore[misc]
    def _logpdf(self, x: Array, df: Array) -> Array:
        return np.log(2) + stats.t.logpdf(x, df)

    def _pdf(self, x: Array, df: Array) -> Array:
        return np.exp(self._logpdf(x, df))

    def _cdf(self, x: Array, df: Array) -> Array:
        return special.fdtr(1, df, x**2)

    def _sf(self, x: Array, df: Array) -> Array:
        return 2 * special.stdtr(df, -x)

    def _ppf(self, q: Array, df: Array) -> Array:
        return np.sqrt(stats.f.ppf(q, 1, df))

    def _isf(self, q: Array, df: Array) -> Array:
        return stats.t.isf(q / 2, df)

    def _rvs(self, df: Array, size: Any = None, random_state: Any = None) -> Array:
        return abs(random_state.standard_t(df, size))

    def _stats(self, df: Array) -> Any:
        with np.errstate(all="ignore"):
            mean = 2 * np.sqrt(df / np.pi) * special.poch(df / 2, 0.5) / (df - 1)
            variance = df / (df - 2) - mean**2
        return np.where(df > 1, mean, np.inf), np.where(df > 2, variance, np.inf), None, None


class _BetaNegativeBinomial(stats.rv_discrete):  # type: ignore[misc]
    """Failures before the nth success. SciPy's takes only a whole n, and sums for its CDF."""

    def _logpmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return log_urn(pairs(n, k), pairs(a, b)) - np.log1p(k / n)

    def _pmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return np.exp(self._logpmf(k, n, a, b))

    def _cdf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        k = np.floor(k) + 1
        if np.all(n == 1):
            return -np.expm1(log_rising(b, a) - log_rising(b + k, a))
        return beta_below(n, k, a, b)

    def _sf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        k = np.floor(k) + 1
        if np.all(n == 1):
            return np.exp(log_rising(b, a) - log_rising(b + k, a))
        return beta_below(a, b, n, k)

    def _ppf(self, q: Array, n: Array, a: Array, b: Array) -> Array:
        # The count exceeds this only if p is in its lowest (1 − q)/2, or by Markov's inequality.
        rare = (1 - q) / 2
        upper = np.ceil(n / np.maximum(special.betaincinv(a, b, rare) * rare, 1e-290))
        return whole_quantile(lambda k: self._cdf(k, n, a, b), q, np.full_like(upper, -1), upper)

    def _rvs(
        self, n: Array, a: Array, b: Array, size: Any = None, random_state: Any = None
    ) -> Array:
        top, first, second = (random_state.standard_gamma(shape, size) for shape in (n, b, a))
        with np.errstate(divide="ignore", over="ignore"):
            return random_state.poisson(np.minimum(top * first / second, 1e18))

    def _stats(self, n: Array, a: Array, b: Array) -> Any:
        with np.errstate(all="ignore"):
            mean = n * b / (a - 1)
            variance = mean * (n + a - 1) * (a + b - 1) / ((a - 1) * (a - 2))
        return np.where(a > 1, mean, np.inf), np.where(a > 2, variance, np.inf), None, None


plateau = _Plateau(name="plateau")
half_student = _HalfStudent(a=0.0, name="half_student")
beta_negative_binomial = _BetaNegativeBinomial(name="beta_negative_binomial")
