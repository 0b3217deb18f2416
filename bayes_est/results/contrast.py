"""Groups against each other: by quadrature where they are exact and independent, else by draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import optimize, special

from bayes_est.base.arrays import Array, Frozen
from bayes_est.base.text import Tabular, number
from bayes_est.distributions.averaged import Drawn
from bayes_est.distributions.base import tails
from bayes_est.distributions.line import Line
from bayes_est.distributions.panels import Axis
from bayes_est.errors import NoReference

_LEVELS = np.linspace(-8, 8, 81)  # normal scores; beyond them lies 1e-15 of the mass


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

    def interval(self, confidence: float = 0.95) -> tuple[float, ...]:
        """Of the difference, equal-tailed."""
        return tuple(self._quantile(float(q), ratio=False) for q in tails(confidence))

    def ratio_interval(self, confidence: float = 0.95) -> tuple[float, ...]:
        """Of the first over the second, equal-tailed."""
        return tuple(self._quantile(float(q), ratio=True) for q in tails(confidence))

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        low, high = self.interval()
        scale = (high - low) / 4
        return f"{self._first} minus {self._second} ({self.source})", [
            ["probability above 0", f"{self.prob_greater:.4f}"],
            ["95% equal-tailed interval", f"[{number(low, scale)}, {number(high, scale)}]"],
            [f"expected loss of choosing {self._first}", f"{self.expected_loss:.3g}"],
        ]


def require_resolved(leaders: Array, runners_up: Array) -> None:
    """Continuous draws that tie were rounded to one end of their range, and cannot be ranked."""
    if np.mean(leaders == runners_up) > 1e-3 and len(np.unique(leaders)) > 100:
        raise NoReference(
            "These groups have mass nearer to an end of their range than floating-point draws can "
            "tell apart. Compare them under a conjugate prior, or one with less mass at that end."
        )


class SampledContrast(Contrast):
    source = "draws"

    def __init__(self, first: str, second: str, b: Array, a: Array) -> None:
        super().__init__(first, second)
        require_resolved(b, a)
        self._b, self._a = b, a

    @property
    def prob_greater(self) -> float:
        return float(np.mean(self._b > self._a))

    @property
    def expected_loss(self) -> float:
        """NaN if the second has no mean."""
        return float(np.maximum(self._a - self._b, 0).mean() + 0 * Drawn(self._a).mean())

    @property
    def mean(self) -> float:
        return float(Drawn(self._b - self._a).mean())

    def _quantile(self, q: float, ratio: bool) -> float:
        return float(np.quantile(self._b / self._a if ratio else self._b - self._a, q))


def _quantiles(distribution: Frozen, scores: Array) -> Array:
    """At normal scores. The upper tail goes through `isf`, which keeps its digits."""
    tail = special.ndtr(-abs(scores))
    return np.where(scores < 0, distribution.ppf(tail), distribution.isf(tail))


class ExactContrast(Contrast):
    source = "quadrature"

    def __init__(self, first: str, second: str, b: Frozen, a: Frozen) -> None:
        super().__init__(first, second)
        self._means = float(b.mean()), float(a.mean())
        self._line = Line.of(a)
        self._b, self._a = Line.of(b).positions, self._line.positions
        self._b_edges, self._a_edges = map(self._edges, (self._b, self._a))
        self._positive = bool(self._line.value(min(self._a_edges[0], self._b_edges[0])) >= 0)

    def _edges(self, positions: Frozen) -> Array:
        """Of panels in which both the distribution and the stretch of the line are smooth."""
        edges = np.ravel([_quantiles(p, _LEVELS) for p in getattr(positions, "parts", [positions])])
        if self._line.scale != "plain":
            edges = np.r_[edges, np.arange(max(edges.min(), -700), min(edges.max(), 700), 1.5)]
        return np.unique(edges[np.isfinite(edges)])

    def _expected(self, function: Callable[[Array], Array], bends: Array) -> float:
        """Of a function of the second's position, which is smooth between its `bends`."""
        own = self._a_edges
        edges = np.union1d(own, bends[(bends > own[0]) & (bends < own[-1])])
        u, weights = (each.reshape(len(edges) - 1, -1) for each in Axis(edges).rule)
        # Each panel's mass comes from the CDF, so that no narrow peak can be missed.
        weights = weights * np.nan_to_num(self._a.pdf(u), posinf=0) + 1e-300
        means = (weights * function(u)).sum(axis=1) / weights.sum(axis=1)
        return float(np.clip(np.diff(self._a.cdf(edges)) @ means, 0, 1))

    def _chance(self, move: Callable[[Array, float], Array], t: float) -> float:
        """That the first is at most the second moved by t."""
        with np.errstate(all="ignore"):
            return self._expected(lambda u: self._b.cdf(move(u, t)), move(self._b_edges, -t))

    def _ratio_below(self, t: float) -> float:
        """Where either may be negative."""
        b, bends = self._b, np.append(self._b_edges / (t or 1.0), 0)
        return self._expected(lambda x: np.where(x >= 0, b.cdf(t * x), b.sf(t * x)), bends)

    @cached_property
    def prob_greater(self) -> float:
        return self._expected(self._b.sf, self._b_edges)

    @property
    def mean(self) -> float:
        return self._means[0] - self._means[1]

    @cached_property
    def expected_loss(self) -> float:
        """The integral over t of P(first < t < second)."""
        b_sinks = not (self._positive or np.isfinite(self._means[0]))
        if b_sinks or not np.isfinite(self._means[1]):
            return float("inf")
        u, weights = Axis(np.union1d(self._a_edges, self._b_edges)).rule
        return float(weights @ (self._b.cdf(u) * self._a.sf(u) * self._line.slope(u)))

    def _quantile(self, q: float, ratio: bool) -> float:
        # A coarse grid of both gives a first guess and the scale; the bracket grows from there.
        line, scores = self._line, special.ndtri((np.arange(60) + 0.5) / 60)
        b, a = _quantiles(self._b, scores)[:, None], _quantiles(self._a, scores)
        if not ratio:
            return _root(partial(self._chance, line.shifted), q, line.value(b) - line.value(a))
        if not self._positive:
            return _root(self._ratio_below, q, b / a)
        with np.errstate(all="ignore"):
            logs = line.log_value(b) - line.log_value(a)
            return float(np.exp(_root(partial(self._chance, line.scaled), q, logs)))


def _root(cdf: Callable[[float], float], q: float, grid: Array) -> float:
    """Where `cdf` reaches q. `grid` is a rough sample of its distribution."""
    lower, guess, upper = np.quantile(grid, [0.25, q, 0.75])
    unit = max(float(upper - lower), 1e-15 * abs(guess), 1e-30 * float(abs(grid).max()), 1e-290)

    def point(steps: float) -> float:
        return float(guess + unit * np.sinh(steps))

    side = -1 if cdf(guess) > q else 1
    for reach in np.geomspace(1, 700, 10):
        if side * (cdf(point(side * reach)) - q) >= 0:
            return point(optimize.brentq(lambda s: cdf(point(s)) - q, 0, side * reach, xtol=1e-9))
    return side * np.inf


def chances_of_highest(marginals: Callable[[Array], Frozen], groups: Array, sign: int) -> Array:
    """Each group's probability of having the largest value of sign × its parameter.

    `marginals(index)` is the elementwise distribution of those groups.
    """
    ends = sign * _quantiles(Line.of(marginals(groups)).positions, sign * _LEVELS[[0, -1], None])
    contenders = np.flatnonzero(ends[1] >= ends[0].max())
    distribution = Line.of(marginals(groups[contenders])).positions
    levels = sign * _quantiles(distribution, sign * _LEVELS[:, None])
    # Panels that span no more than about three levels of any contender.
    edges, each = [ends[0].max()], np.arange(len(contenders))
    while (active := levels[-1] > edges[-1]).any():
        ahead = np.minimum((levels <= edges[-1]).sum(axis=0) + 2, len(_LEVELS) - 1)
        edges.append(levels[ahead, each][active].min())
    t, weights = Axis(np.array(edges)).rule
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
