"""One group against another: by quadrature where they are exact and independent, else by draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import optimize, special

from bayes_est.base.arrays import Array, Frozen, Numbers
from bayes_est.base.text import Tabular, number
from bayes_est.distributions.averaged import Drawn
from bayes_est.distributions.base import Distribution, as_distribution, sample_shape, tails
from bayes_est.distributions.line import Line
from bayes_est.distributions.panels import Axis
from bayes_est.results.ranking import LEVELS, exact_loss, quantiles, require_resolved


class Contrast(Tabular, Distribution, ABC):
    """The distribution of the first group minus the second, with the methods of a marginal.

    >>> post = be.Binomial().fit([3, 7], trials=10, by=["A", "B"]).exact()
    >>> c = post.contrast("p", "B", "A")
    >>> round(c.prob_greater, 3), round(float(c.prob_between(-0.1, 0.1)), 3)
    (0.957, 0.097)
    """

    source: str
    ratio: Frozen
    """The distribution of the first over the second."""
    positive: bool
    """Whether neither can be negative, so that their ratio says which is the larger."""
    names: tuple[str, str]

    @property
    @abstractmethod
    def prob_greater(self) -> float:
        """The probability that the first is the larger."""

    @property
    @abstractmethod
    def expected_loss(self) -> float:
        """Of choosing the first, if larger is better: the mean of max(second − first, 0)."""

    def ratio_interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """Of the first over the second, equal-tailed."""
        return self.ratio.interval(confidence)

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        (low, high), (first, second) = self.interval(), self.names
        scale = (high - low) / 4
        return f"{first} minus {second} ({self.source})", [
            ["probability above 0", f"{self.prob_greater:.4f}"],
            ["95% equal-tailed interval", f"[{number(low, scale)}, {number(high, scale)}]"],
            [f"expected loss of {first}, if higher is better", f"{self.expected_loss:.3g}"],
        ]


class SampledContrast(Drawn, Contrast):
    source = "draws"

    def __init__(self, names: tuple[str, str], b: Array, a: Array) -> None:
        require_resolved(b, a)
        with np.errstate(all="ignore"):
            super().__init__(np.where(b == a, 0.0, b - a))
            self.ratio = Drawn(np.where(b == a, 1.0, b / a))
        self.names, self._a = names, a
        self.positive = bool(min(b.min(), a.min()) >= 0)

    @property
    def prob_greater(self) -> float:
        return float(np.mean(self.draws > 0))

    @property
    def expected_loss(self) -> float:
        """NaN if the second has no mean."""
        return float(np.maximum(-self.draws, 0).mean() + 0 * Drawn(self._a).mean())


class _Pair:
    """Two independent variables, b and a. Integrals run over the position of a on its line."""

    def __init__(self, b: Frozen, a: Frozen) -> None:
        self.first, self.second = as_distribution(b), as_distribution(a)
        self.line = Line.of(a)
        self.b, self.a = Line.of(b).positions, self.line.positions
        self.b_edges, self.a_edges = map(self._edges, (self.b, self.a))
        self.positive = bool(self.line.value(min(self.a_edges[0], self.b_edges[0])) >= 0)

    def _edges(self, positions: Frozen) -> Array:
        """Of panels in which both the distribution and the stretch of the line are smooth."""
        edges = np.ravel([quantiles(p, LEVELS) for p in getattr(positions, "parts", [positions])])
        if self.line.scale != "plain":
            edges = np.r_[edges, np.arange(max(edges.min(), -700), min(edges.max(), 700), 1.5)]
        return np.unique(edges[np.isfinite(edges)])

    def panels(self, function: Callable[[Array], Array], bends: Array) -> tuple[Array, Array]:
        """Each panel's mass, and the mean in it of a function that is smooth between `bends`."""
        own = self.a_edges
        edges = np.union1d(own, bends[(bends > own[0]) & (bends < own[-1])])
        u, weights = (each.reshape(len(edges) - 1, -1) for each in Axis(edges).rule)
        # Each panel's mass comes from the CDF, so that no narrow peak can be missed.
        with np.errstate(all="ignore"):
            weights = weights * np.nan_to_num(self.a.pdf(u), posinf=0) + 1e-300
            means = (weights * function(u)).sum(axis=1) / weights.sum(axis=1)
        return np.diff(self.a.cdf(edges)), means

    def expected(self, function: Callable[[Array], Array], bends: Array) -> float:
        masses, means = self.panels(function, bends)
        return float(masses @ means)

    def moved(self, of: Callable[[Array], Array], move: Any, t: float) -> float:
        """The mean of a function of the second's position, once that is moved by t."""
        with np.errstate(all="ignore"):
            return self.expected(lambda u: of(move(u, t)), move(self.b_edges, -t))

    def density(self, u: Array) -> Array:
        """Of the first's value, at positions."""
        return np.nan_to_num(self.b.pdf(u) / self.line.slope(u), posinf=0)

    def rough(self) -> tuple[Array, Array]:
        """A coarse grid of both positions, which gives a quantile's first guess and scale."""
        scores = special.ndtri((np.arange(60) + 0.5) / 60)
        return quantiles(self.b, scores)[:, None], quantiles(self.a, scores)


class _OfPair(Distribution):
    """A function of a pair, worked out for one point at a time."""

    combine: np.ufunc

    def __init__(self, pair: _Pair) -> None:
        self._pair = pair

    def _below(self, t: float) -> float:
        raise NotImplementedError

    def _density(self, t: float) -> float:
        raise NotImplementedError

    def _quantile(self, q: float) -> float:
        raise NotImplementedError

    def cdf(self, x: Numbers) -> Array:
        found = _each(lambda t: self._below(t) if np.isfinite(t) else np.sign(t), x)
        return np.clip(found, 0, 1)

    def logpdf(self, x: Numbers) -> Array:
        return special.xlogy(1, _each(lambda t: self._density(t) if np.isfinite(t) else 0, x))

    def ppf(self, q: Numbers) -> Array:
        ends = dict(zip((0.0, 1.0), self.support(), strict=True))
        return _each(lambda p: self._quantile(p) if 0 < p < 1 else ends.get(p, np.nan), q)

    def hdi(self, prob: float = 0.95) -> tuple[Array, Array]:
        """Between equal densities where there is one mode, which takes far fewer quantiles."""
        outside, pair = 2 * float(tails(prob)[0]), self._pair

        def tilt(below: float) -> float:
            return float(np.subtract(*self.pdf(self.ppf(np.array([below, below + prob])))))

        ends = outside * 1e-6, outside * (1 - 1e-6)
        mixed = hasattr(pair.a, "parts") or hasattr(pair.b, "parts")
        if mixed or not tilt(ends[0]) < 0 < tilt(ends[1]):
            return super().hdi(prob)
        below = optimize.brentq(tilt, *ends, xtol=1e-9)
        return self.ppf(below), self.ppf(below + prob)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng, shape, pair = np.random.default_rng(random_state), sample_shape(size, ()), self._pair
        return self.combine(pair.first.rvs(shape, rng), pair.second.rvs(shape, rng))


def _each(function: Callable[[float], Any], points: Numbers) -> Array:
    points = np.asarray(points, dtype=float)
    return np.reshape([float(function(float(x))) for x in points.flat], points.shape)[()]


class _ExactRatio(_OfPair):
    combine = np.divide

    def _below(self, t: float) -> float:
        pair, b = self._pair, self._pair.b
        if pair.positive:
            return pair.moved(b.cdf, pair.line.scaled, np.log(t)) if t > 0 else 0.0
        bends = np.append(pair.b_edges / (t or 1.0), 0)
        return pair.expected(lambda x: np.where(x >= 0, b.cdf(t * x), b.sf(t * x)), bends)

    def _density(self, t: float) -> float:
        pair, line = self._pair, self._pair.line
        if not pair.positive:
            bends = np.append(pair.b_edges / (t or 1.0), 0)
            return pair.expected(lambda x: abs(x) * pair.b.pdf(t * x), bends)
        if t <= 0:
            return 0.0
        weighted = pair.moved(lambda u: line.value(u) * pair.density(u), line.scaled, np.log(t))
        return weighted / t

    def _quantile(self, q: float) -> float:
        pair, (b, a) = self._pair, self._pair.rough()
        if not pair.positive:
            return _root(self._below, q, b / a)
        with np.errstate(all="ignore"):
            logs = pair.line.log_value(b) - pair.line.log_value(a)
            return float(np.exp(_root(partial(pair.moved, pair.b.cdf, pair.line.scaled), q, logs)))

    def support(self) -> tuple[Array, Array]:
        return np.array(0.0 if self._pair.positive else -np.inf)[()], np.array(np.inf)[()]

    def _inverse_moment(self, order: int) -> float:
        """Of the second. NaN where its far tail still adds to it: it may not exist."""
        pair = self._pair
        masses, means = pair.panels(lambda u: pair.line.value(u) ** -order, np.empty(0))
        far = np.cumsum(masses) < 1e-13
        with np.errstate(invalid="ignore"):
            settled = pair.positive and masses[far] @ means[far] < 1e-4 * (total := masses @ means)
        return float(total) if settled else np.nan

    def mean(self) -> Array:
        return self._pair.first.mean() * self._inverse_moment(1)

    def std(self) -> Array:
        return np.sqrt(self._pair.first.moment(2) * self._inverse_moment(2) - self.mean() ** 2)


class ExactContrast(_OfPair, Contrast):
    source, combine = "quadrature", np.subtract

    def __init__(self, names: tuple[str, str], b: Frozen, a: Frozen) -> None:
        super().__init__(_Pair(b, a))
        self.names, self.ratio, self.positive = names, _ExactRatio(self._pair), self._pair.positive

    def _below(self, t: float) -> float:
        return self._pair.moved(self._pair.b.cdf, self._pair.line.shifted, t)

    def sf(self, x: Numbers) -> Array:
        above = partial(self._pair.moved, self._pair.b.sf, self._pair.line.shifted)
        return np.clip(_each(lambda t: above(t) if np.isfinite(t) else -np.sign(t), x), 0, 1)

    def _density(self, t: float) -> float:
        return self._pair.moved(self._pair.density, self._pair.line.shifted, t)

    def _quantile(self, q: float) -> float:
        return _root(self._below, q, np.subtract(*map(self._pair.line.value, self._pair.rough())))

    def support(self) -> tuple[Array, Array]:
        (low, high), (least, most) = self._pair.first.support(), self._pair.second.support()
        return low - most, high - least

    def mean(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self._pair.first.mean() - self._pair.second.mean()

    def std(self) -> Array:
        return np.hypot(self._pair.first.std(), self._pair.second.std())

    @cached_property
    def prob_greater(self) -> float:
        return float(self.sf(0.0))

    @cached_property
    def expected_loss(self) -> float:
        pair = self._pair
        sinks = not (pair.positive or np.isfinite(pair.first.mean()))
        if sinks or not np.isfinite(pair.second.mean()):
            return float("inf")
        edges = np.union1d(pair.a_edges, pair.b_edges)
        return exact_loss(lambda u: pair.b.cdf(u) * pair.a.sf(u), edges, pair.line)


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
