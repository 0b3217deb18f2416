"""The one base that gives closed forms, quadrature and draws the methods of SciPy's frozen ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Numbers, expand
from bayes_est.errors import ModelError

# The tanh-sinh rule over probabilities, which copes with what quantiles do at 0 and 1.
_STEPS = np.arange(-3, 3.01, 1 / 16)
_LEVELS = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) * _LEVELS * _LEVELS[::-1]
_GOLDEN, _SECTIONS = (3 - 5**0.5) / 2, 26
_MANY = 1000


def sample_shape(size: int | Sequence[int] | None, batch: tuple[int, ...]) -> tuple[int, ...]:
    """SciPy's convention: `size` includes the batch axes. One that cannot goes before them."""
    shape = batch if size is None else tuple(int(n) for n in np.atleast_1d(size))
    pairs = zip(shape[::-1], batch[::-1], strict=False)
    includes = len(shape) >= len(batch) and all(own in (1, asked) for asked, own in pairs)
    return shape if includes else shape + batch


def tails(confidence: Numbers) -> tuple[Array, Array]:
    share = np.asarray(confidence)
    if not np.all((share >= 0) & (share <= 1)):
        raise ModelError(f"An interval's probability must lie between 0 and 1, not {share}.")
    return (1 - share) / 2, (1 + share) / 2


def _least(cost: Callable[[Array], Array], most: Array, points: int) -> Array:
    """Where between 0 and `most` the cost is lowest, elementwise: on a grid, then by golden
    section. The best point seen is kept, so an end comes back exactly."""
    grid = expand(np.linspace(0, 1, points), most.ndim) * most
    costs = cost(grid)
    best, level = np.take_along_axis(grid, costs.argmin(axis=0)[None], 0)[0], costs.min(axis=0)
    step = most / (points - 1)
    low, high = np.maximum(best - step, 0), np.minimum(best + step, most)
    for _ in range(_SECTIONS):
        trial = best + _GOLDEN * np.where(high - best > best - low, high - best, low - best)
        better = (found := cost(trial)) < level
        loser = np.where(better, best, trial)
        best, level = np.where(better, trial, best), np.minimum(found, level)
        low, high = np.where(loser < best, loser, low), np.where(loser > best, loser, high)
    return best


def is_discrete(distribution: Frozen) -> bool:
    return bool(getattr(distribution, "discrete", hasattr(distribution, "logpmf")))


def log_density(distribution: Frozen, x: Numbers) -> Array:
    """`logpmf` of a discrete distribution, `logpdf` of a continuous one."""
    return distribution.logpmf(x) if is_discrete(distribution) else distribution.logpdf(x)


class Distribution(Frozen):
    """Of single numbers, elementwise over a batch. A subclass gives `logpdf`, `cdf`, `ppf`, `mean`
    and `std`, and overrides any other method that it can do better."""

    discrete: bool = False

    def logpdf(self, x: Numbers) -> Array:
        raise NotImplementedError

    def cdf(self, x: Numbers) -> Array:
        raise NotImplementedError

    def ppf(self, q: Numbers) -> Array:
        raise NotImplementedError

    def mean(self) -> Array:
        raise NotImplementedError

    def std(self) -> Array:
        raise NotImplementedError

    def pdf(self, x: Numbers) -> Array:
        return np.exp(self.logpdf(x))

    @property
    def logpmf(self) -> Callable[[Array], Array]:
        if not self.discrete:
            raise AttributeError("A continuous distribution has pdf and logpdf, and no pmf.")
        return self.logpdf

    @property
    def pmf(self) -> Callable[[Array], Array]:
        logpmf = self.logpmf
        return lambda x: np.exp(logpmf(x))

    def sf(self, x: Numbers) -> Array:
        return 1 - self.cdf(x)

    def logcdf(self, x: Numbers) -> Array:
        return special.xlogy(1, self.cdf(x))

    def logsf(self, x: Numbers) -> Array:
        return special.xlogy(1, self.sf(x))

    def isf(self, q: Numbers) -> Array:
        return self.ppf(1 - np.asarray(q))

    def median(self) -> Array:
        return self.ppf(0.5)

    def var(self) -> Array:
        with np.errstate(over="ignore"):
            return np.square(self.std())

    def support(self) -> tuple[Array, Array]:
        return self.ppf(0.0) + self.discrete, self.ppf(1.0)

    def interval(self, confidence: Numbers = 0.95) -> tuple[Array, Array]:
        """Equal-tailed."""
        low, high = tails(confidence)
        return self.ppf(low), self.ppf(high)

    def hdi(self, prob: float = 0.95) -> tuple[Array, Array]:
        """The shortest interval that holds this probability. It is one interval, so with several
        modes it may span a valley.

        >>> [round(float(end), 4) for end in be.Bernoulli().fit([0] * 9).exact()["p"].hdi()]
        [0.0, 0.2589]
        """
        outside, batch = 2 * tails(prob)[0], np.shape(self.median())

        def ends(below: Array) -> tuple[Array, Array]:
            low, high = self.ppf(np.stack([below, np.minimum(1 - (outside - below), 1)]))
            return np.maximum(low, self.support()[0]) if self.discrete else low, high

        def width(below: Array) -> Array:
            low, high = ends(below)
            # Of equally short runs of whole numbers, the one that holds most.
            held = self.prob_between(low, high) / 2 if self.discrete else 0
            return np.where(np.isnan(high - low), np.inf, high - low - held)

        with np.errstate(invalid="ignore"):
            low, high = ends(_least(width, np.full(batch, outside), 201 if self.discrete else 9))
        return low[()], high[()]

    def prob_between(self, lo: Numbers, hi: Numbers) -> Array:
        """The probability of a value from `lo` to `hi`, both included. Raises ModelError if `lo`
        is the greater.

        >>> round(float(be.Bernoulli().fit([1]).exact()["p"].prob_between(0.4, 0.6)), 6)
        0.2
        """
        if np.any(np.greater(lo, hi)):
            raise ModelError(f"A range runs from its lower end to its upper, not {lo} to {hi}.")
        before = np.ceil(lo) - 1 if self.discrete else np.nextafter(lo, -np.inf)
        below = self.cdf(before)
        upper = self.sf(before) - self.sf(hi)  # which keeps its digits in the upper tail
        return np.maximum(np.where(below > 0.5, upper, self.cdf(hi) - below), 0)[()]

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        shape = sample_shape(size, np.shape(self.median()))
        return self.ppf(np.random.default_rng(random_state).random(shape))

    def expect(self, func: Callable[[Array], Array] = np.positive) -> Array:
        """The mean of a function that takes arrays."""
        levels = expand(_LEVELS, np.ndim(self.median()))
        return np.average(func(self.ppf(levels)), axis=0, weights=_WEIGHTS)

    def moment(self, order: int) -> Array:
        """About zero. Past the second, it is NaN or infinite where the variance is."""
        if order in (1, 2):
            return self.mean() ** order + (self.var() if order == 2 else 0)
        return self.expect(lambda x: x**order) * (1 + 0 * self.std())

    def stats(self, moments: str = "mv") -> Any:
        """Any of mean, variance, skewness and excess kurtosis, by their first letters."""

        def standardised(order: int) -> Array:
            mean, sd = self.mean(), self.std()
            return self.expect(lambda x: ((x - mean) / sd) ** order)

        each: dict[str, Callable[[], Array]] = {
            "m": self.mean,
            "v": self.var,
            "s": lambda: standardised(3),
            "k": lambda: standardised(4) - 3,
        }
        found = tuple(find() for letter, find in each.items() if letter in moments)
        return found[0] if len(found) == 1 else found

    def entropy(self) -> Array:
        return -self.expect(self.logpdf)


def forwarded(through: Callable[..., Any], methods: str) -> list[Any]:
    """A method for each name, which calls `through(self, name, ...)`."""
    return [partialmethod(through, method) for method in methods.split()]


class Standard(Distribution):
    """One of SciPy's own frozen distributions, whose `dist`, `args` and `kwds` it shows."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen, self.discrete = frozen, is_discrete(frozen)
        self.dist, self.args, self.kwds = frozen.dist, frozen.args, frozen.kwds

    def _scipys(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self.frozen, method)(*arguments, **keywords)

    cdf, sf, logcdf, logsf, isf = forwarded(_scipys, "cdf sf logcdf logsf isf")
    mean, var, stats, moment = forwarded(_scipys, "mean var stats moment")
    support, expect, entropy = forwarded(_scipys, "support expect entropy")

    def logpdf(self, x: Numbers) -> Array:
        return log_density(self.frozen, x)

    def _by_name(self) -> dict[str, Any]:
        names = [*(self.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        return dict(zip(names, self.args, strict=False)) | dict(self.kwds)

    def ppf(self, q: Numbers) -> Array:
        """Many groups have few distinct counts, and so share their standard quantiles."""
        if self.discrete or self.dist.numargs != 1 or np.ndim(q) or np.prod(self.shape) < _MANY:
            return self.frozen.ppf(q)
        given = self._by_name()
        loc, scale, (shapes,) = given.pop("loc", 0.0), given.pop("scale", 1.0), given.values()
        distinct, where = np.unique(shapes, return_inverse=True)
        standard = self.dist.ppf(q, distinct)[where]
        return standard * np.where(np.greater(scale, 0), scale, np.nan) + loc

    def std(self) -> Array:
        """Without the square of the scale, which floats may be unable to hold."""
        if self.discrete:
            return self.frozen.std()
        given = self._by_name()
        scale = given.pop("scale", 1.0)
        return self.dist.std(**given) * np.where(np.greater(scale, 0), scale, np.nan)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        shape = None if size is None else sample_shape(size, self.shape)
        return self.frozen.rvs(size=shape, random_state=random_state)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, (*self.args, *self.kwds.values())))

    def picked(self, pick: Callable[[Array], Array]) -> Standard:
        """With `pick` applied to each argument, broadcast to the whole batch."""
        kwds = {name: pick(np.broadcast_to(v, self.shape)) for name, v in self.kwds.items()}
        return Standard(
            self.dist(*(pick(np.broadcast_to(v, self.shape)) for v in self.args), **kwds)
        )

    def __repr__(self) -> str:
        return f"<{self.dist.name} distribution of shape {self.shape}>"


def as_distribution(distribution: Frozen) -> Frozen:
    """On the common base, if it is one of SciPy's."""
    is_scipys = hasattr(distribution, "dist") and not isinstance(distribution, Distribution)
    return Standard(distribution) if is_scipys else distribution
