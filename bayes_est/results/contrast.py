"""Groups against each other: by quadrature where they are exact and independent, else by draws."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import integrate, optimize, special

from bayes_est.arrays import Array, Frozen
from bayes_est.errors import ModelError
from bayes_est.results.text import Tabular, number

_LEVELS = np.linspace(-8, 8, 81)  # normal scores; beyond them lies 1e-15 of the mass
_NODES, _WEIGHTS = leggauss(10)


def _tails(prob: float) -> tuple[float, float]:
    if not 0 < prob < 1:
        raise ModelError(f"An interval's probability must lie between 0 and 1, not {prob}.")
    return (1 - prob) / 2, (1 + prob) / 2


class Contrast(Tabular, ABC):
    """The first group minus the second. Larger is taken to be better."""

    source: str

    def __init__(self, first: str, second: str) -> None:
        self._first, self._second = first, second

    @property
    @abstractmethod
    def prob_greater(self) -> float:
        """The probability that the first is the larger."""

    @property
    @abstractmethod
    def expected_loss(self) -> float:
        """Of choosing the first: the mean of what the second would have gained, or else 0."""

    @property
    @abstractmethod
    def mean(self) -> float: ...

    @abstractmethod
    def _quantile(self, q: float, ratio: bool) -> float: ...

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Of the difference, equal-tailed."""
        low, high = _tails(confidence)
        return self._quantile(low, ratio=False), self._quantile(high, ratio=False)

    def ratio_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Of the first over the second, equal-tailed."""
        low, high = _tails(confidence)
        return self._quantile(low, ratio=True), self._quantile(high, ratio=True)

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        low, high = self.interval()
        scale = (high - low) / 4
        return f"{self._first} minus {self._second} ({self.source})", [
            ["probability above 0", f"{self.prob_greater:.4f}"],
            ["95% equal-tailed interval", f"[{number(low, scale)}, {number(high, scale)}]"],
            [f"expected loss of choosing {self._first}", f"{self.expected_loss:.3g}"],
        ]


class SampledContrast(Contrast):
    source = "draws"

    def __init__(self, first: str, second: str, b: Array, a: Array) -> None:
        super().__init__(first, second)
        self._b, self._a = b, a

    @property
    def prob_greater(self) -> float:
        return float(np.mean(self._b > self._a))

    @property
    def expected_loss(self) -> float:
        return float(np.maximum(self._a - self._b, 0).mean())

    @property
    def mean(self) -> float:
        return float(np.mean(self._b - self._a))

    def _quantile(self, q: float, ratio: bool) -> float:
        return float(np.quantile(self._b / self._a if ratio else self._b - self._a, q))


def _quantiles(distribution: Frozen, scores: Array) -> Array:
    """At normal scores. The upper tail goes through `isf`, which keeps its digits."""
    if not hasattr(distribution, "isf"):
        return distribution.ppf(special.ndtr(scores))
    tail = special.ndtr(-abs(scores))
    return np.where(scores < 0, distribution.ppf(tail), distribution.isf(tail))


def _expectation(distribution: Frozen, function: Callable[[Array], Array]) -> float:
    """Over quantiles, so that a narrow peak cannot be missed."""

    def integrand(z: Array) -> Array:
        return function(_quantiles(distribution, z[:, 0])) * np.exp(-(z[:, 0] ** 2) / 2)

    cuts = [np.array([cut]) for cut in (-4.0, -2, 0, 2, 4)]
    with np.errstate(all="ignore"):
        result = integrate.cubature(
            integrand, [-8.2], [8.2], rtol=1e-9, atol=1e-10, points=cuts, max_subdivisions=200
        )
    return float(np.clip(result.estimate / np.sqrt(2 * np.pi), 0, 1))


def _panels(edges: Array) -> tuple[Array, Array]:
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + _NODES)).ravel(), (half * _WEIGHTS).ravel()


class ExactContrast(Contrast):
    source = "quadrature"

    def __init__(self, first: str, second: str, b: Frozen, a: Frozen) -> None:
        super().__init__(first, second)
        self._b, self._a = b, a
        self._b_levels, self._a_levels = _quantiles(b, _LEVELS), _quantiles(a, _LEVELS)

    def _chance(self, t: float, ratio: bool, above: bool = False) -> float:
        """That the difference or the ratio is at most t, or above it."""
        a, b = self._a, self._b
        # Averaging over the narrower of the two leaves the other's CDF smooth.
        widths = [levels[45] - levels[35] for levels in (self._a_levels, self._b_levels)]
        b_below, b_above = (b.sf, b.cdf) if above else (b.cdf, b.sf)
        a_above = a.cdf if above else a.sf
        if not ratio:
            if widths[0] <= widths[1]:
                return _expectation(a, lambda x: b_below(x + t))
            return _expectation(b, lambda x: a_above(x - t))
        if self._a_levels[0] >= 0 and t > 0 and t * widths[0] > widths[1]:
            return _expectation(b, lambda x: a_above(x / t))
        return _expectation(a, lambda x: np.where(x >= 0, b_below(t * x), b_above(t * x)))

    @cached_property
    def prob_greater(self) -> float:
        return self._chance(0.0, ratio=False, above=True)

    @cached_property
    def mean(self) -> float:
        return float(self._b.mean()) - float(self._a.mean())

    @cached_property
    def expected_loss(self) -> float:
        """The integral over t of P(first < t < second)."""
        b_sinks = self._b_levels[0] < 0 and not np.isfinite(self._b.mean())
        if b_sinks or not np.isfinite(self._a.mean()):
            return float("inf")
        t, weights = _panels(np.unique(np.r_[self._a_levels, self._b_levels]))
        return float(weights @ (self._b.cdf(t) * self._a.sf(t)))

    def _quantile(self, q: float, ratio: bool) -> float:
        # A coarse grid of both gives a first guess and the scale; the bracket grows from there.
        scores = special.ndtri((np.arange(60) + 0.5) / 60)
        b, a = _quantiles(self._b, scores)[:, None], _quantiles(self._a, scores)
        lower, guess, upper = np.quantile(b / a if ratio else b - a, [0.25, q, 0.75])
        spread = step = float(upper - lower)

        def excess(t: float) -> float:
            return self._chance(t, ratio) - q

        side = -1 if excess(guess) > 0 else 1
        while side * excess(guess + side * step) < 0 and step < 1e150:
            step *= 4
        return float(optimize.brentq(excess, guess, guess + side * step, xtol=1e-9 * spread))


def chances_of_highest(marginals: Callable[[Array], Frozen], groups: Array, sign: int) -> Array:
    """Each group's probability of having the largest value of sign × its parameter.

    `marginals(index)` is the elementwise distribution of those groups.
    """
    ends = sign * _quantiles(marginals(groups), sign * _LEVELS[[0, -1], None])
    contenders = np.flatnonzero(ends[1] >= ends[0].max())
    distribution = marginals(groups[contenders])
    levels = sign * _quantiles(distribution, sign * _LEVELS[:, None])
    # Panels that span no more than about three levels of any contender.
    edges, each = [ends[0].max()], np.arange(len(contenders))
    while (active := levels[-1] > edges[-1]).any():
        ahead = np.minimum((levels <= edges[-1]).sum(axis=0) + 2, len(_LEVELS) - 1)
        edges.append(levels[ahead, each][active].min())
    t, weights = _panels(np.array(edges))
    chances = np.zeros(len(groups))
    for part in np.array_split(np.arange(len(t)), 1 + len(t) * len(contenders) // 2_000_000):
        x = sign * t[part, None]
        with np.errstate(all="ignore"):
            logs = np.log(
                np.maximum(distribution.cdf(x) if sign > 0 else distribution.sf(x), 1e-300)
            )
            terms = np.exp(distribution.logpdf(x) + logs.sum(axis=1, keepdims=True) - logs)
        chances[contenders] += weights[part] @ np.nan_to_num(terms, posinf=0)
    return chances
