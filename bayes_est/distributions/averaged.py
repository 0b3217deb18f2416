"""Distributions that are averages: over draws of a parameter, or over component distributions."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Numbers, expand, log_sum_exp
from bayes_est.base.quiet import quietly
from bayes_est.distributions.base import (
    Distribution,
    as_distribution,
    is_discrete,
    log_density,
    sample_shape,
)
from bayes_est.distributions.univariate import whole_quantile

_CELLS_AT_ONCE = 1 << 21
_LIGHT, _MUCH = 1e-3, 0.2


def _unit(size: Array) -> Array:
    """In which to square numbers of about this size, so that floats can hold the squares."""
    return np.where((size > 0) & np.isfinite(size), size, 1.0)


def quantile_between(cdf: Any, q: Numbers, below: Array, above: Array, discrete: bool) -> Array:
    """By secants on the scale of normal scores, where a CDF is nearly straight; with a bisection
    whenever they are slow, so that it never takes long to reach the last bits."""
    with np.errstate(all="ignore"):
        if discrete:
            return whole_quantile(cdf, q, below - 1, above)[()]
        above = np.where(cdf(below) >= q, below, above)  # as where the least value has mass
        goal, before = special.ndtri(q), (below, np.nan)
        trial = below / 2 + above / 2
        for step in range(400):
            if not np.any(pending := (below < trial) & (trial < above)):
                break
            miss = special.ndtri(level := cdf(trial)) - goal
            close, reached = pending & (abs(miss) < 2e-15 * (1 + goal**2)), level >= q
            below = np.where(close | (pending & ~reached), trial, below)
            above = np.where(close | (pending & reached), trial, above)
            secant = trial - miss * (trial - before[0]) / (miss - before[1])
            usable = (below < secant) & (secant < above) & (step < 8 or step % 2 == 0)
            settled = (
                pending & (abs(secant - trial) <= 2 * np.spacing(abs(trial))) & (abs(miss) < 1e-9)
            )
            below, above = np.where(settled, trial, below), np.where(settled, trial, above)
            before, trial = (
                (trial, miss),
                np.where(usable & ~settled, secant, below / 2 + above / 2),
            )
    return np.asarray(above)[()]


class Average(Distribution):
    """A weighted average of distributions, evaluated a few at a time to bound memory.

    `components(index)` gives the distributions picked by an integer array, whose axes lead and
    broadcast against `batch`. `event_ndim` is 1 for distributions of vectors.
    """

    def __init__(
        self,
        components: Callable[[Array], Frozen],
        weights: Array,
        batch: tuple[int, ...] = (),
        event_ndim: int = 0,
    ) -> None:
        self._components, self._weights = components, weights / weights.sum()
        self._batch, self._event_ndim = batch, event_ndim
        self.discrete = is_discrete(components(np.zeros((1,) * (len(batch) + 1), dtype=np.intp)))

    def _parts(self, x: Numbers | None = None) -> Iterator[tuple[Array, Frozen]]:
        own = np.shape(x)[: np.ndim(x) - self._event_ndim] if x is not None else ()
        shape = np.broadcast_shapes(own, self._batch)
        step = max(1, _CELLS_AT_ONCE // max(1, int(np.prod(shape))))
        for start in range(0, len(self._weights), step):
            index = expand(np.arange(start, min(start + step, len(self._weights))), len(shape))
            yield self._weights[index], self._components(index)

    def average(self, value: Callable[[Frozen], Array], x: Numbers | None = None) -> Array:
        total: Any = 0.0
        for weights, part in self._parts(x):
            values = value(part)
            total = total + (expand(weights, np.ndim(values) - weights.ndim) * values).sum(axis=0)
        return total

    def logpdf(self, x: Numbers) -> Array:
        total: Any = -np.inf
        for weights, part in self._parts(x):
            with np.errstate(invalid="ignore", divide="ignore"):
                terms = log_density(part, x) + np.log(weights)
                total = np.logaddexp(total, log_sum_exp(terms))
        return total

    def cdf(self, x: Numbers) -> Array:
        return self.average(lambda part: part.cdf(x), x)

    def sf(self, x: Numbers) -> Array:
        return self.average(lambda part: part.sf(x), x)

    def _moment(self, value: Callable[[Frozen], Array]) -> Array:
        """NaN where one light component carries much of it: such a sum has not settled, and the
        moment may not exist."""
        total: Any = 0.0
        size: Any = 0.0
        largest: Any = 0.0
        for weights, part in self._parts():
            values = value(part)
            weights = expand(weights, np.ndim(values) - weights.ndim)
            terms = weights * values
            total, size = total + terms.sum(axis=0), size + abs(terms).sum(axis=0)
            largest = np.maximum(largest, np.where(weights < _LIGHT, abs(terms), 0).max(axis=0))
        return np.where(largest > _MUCH * size, np.nan, total)[()]

    def mean(self) -> Array:
        with np.errstate(all="ignore"):
            return self._moment(lambda part: part.mean())

    def std(self) -> Array:
        mean = self.mean()
        with np.errstate(all="ignore"):
            unit = _unit(self.average(lambda part: abs(part.mean() - mean)) + 1e-8 * abs(mean))
            square = self._moment(
                lambda part: (np.hypot(as_distribution(part).std(), part.mean() - mean) / unit) ** 2
            )
        return unit * np.sqrt(square)

    def support(self) -> tuple[Array, Array]:
        lows, highs = zip(*(part.support() for _, part in self._parts()), strict=True)
        return np.concatenate(lows).min(axis=0), np.concatenate(highs).max(axis=0)

    def expect(self, func: Callable[[Array], Array] = np.positive) -> Array:
        if not self.discrete:
            return super().expect(func)
        low, high = self.interval(1 - 1e-12)
        k = expand(np.arange(np.min(low), np.max(high) + 1), len(self._batch))
        chances = self.pdf(k)
        with np.errstate(invalid="ignore"):
            return np.where(chances > 0, chances * func(k), 0).sum(axis=0)

    def ppf(self, q: Numbers) -> Array:
        quantiles = (part.ppf(q) for _, part in self._parts(q))
        ends = np.array([(each.min(axis=0), each.max(axis=0)) for each in quantiles])
        below, above = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        return quantile_between(self.cdf, q, below, above, self.discrete)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        shape = sample_shape(size, self._batch)
        index = np.asarray(rng.choice(len(self._weights), shape, p=self._weights))
        return self._components(index).rvs(size=shape, random_state=rng)


class Empirical(Distribution):
    """The distribution of draws along the first axis, elementwise over the others."""

    def __init__(self, draws: Array, ends: tuple[Numbers, Numbers] = (-np.inf, np.inf)) -> None:
        self.draws, self._ends = draws, ends

    def support(self) -> tuple[Array, Array]:
        """The variable's range where that is known, which draws never fill."""
        low, high = (np.full(self.draws.shape[1:], end)[()] for end in self._ends)
        return low, high

    def expect(self, func: Callable[[Array], Array] = np.positive) -> Array:
        return np.mean(func(self.draws), axis=0)

    def entropy(self) -> Array:
        return -self.logpdf(self.draws[:: 1 + len(self.draws) // 500]).mean(axis=0)

    @cached_property
    def _bandwidth(self) -> Array:
        spread = np.minimum(Empirical.std(self), (self.ppf(0.75) - self.ppf(0.25)) / 1.349)
        return 0.9 * spread * len(self.draws) ** -0.2

    def _against(self, x: Numbers) -> Array:
        padding = (1,) * max(0, np.ndim(x) - (self.draws.ndim - 1))
        return self.draws.reshape(len(self.draws), *padding, *self.draws.shape[1:])

    def mean(self) -> Array:
        # About one draw, so that a large common level costs no digits.
        return self.draws[0] + (self.draws - self.draws[0]).mean(axis=0)

    def std(self) -> Array:
        deviations = self.draws - self.draws[0]
        unit = _unit(abs(deviations).max(axis=0))
        return unit * (deviations / unit).std(axis=0, ddof=1)

    def ppf(self, q: Numbers) -> Array:
        shape = np.broadcast_shapes(np.shape(q), self.draws.shape[1:])
        ordered = np.broadcast_to(np.sort(self._against(q), axis=0), (len(self.draws), *shape))
        valid = (np.asarray(q) >= 0) & (np.asarray(q) <= 1)
        rank = np.broadcast_to(np.where(valid, q, 0) * (len(self.draws) - 1), shape)[None]
        low, high = (
            np.take_along_axis(ordered, side(rank).astype(np.intp), axis=0)
            for side in (np.floor, np.ceil)
        )
        with np.errstate(invalid="ignore"):  # a mean may be infinite in some draws
            between = np.where(np.isinf(low), low, low + (high - low) * (rank % 1))
        return np.where(valid, between[0], np.nan)[()]

    def cdf(self, x: Numbers) -> Array:
        return np.where(np.isnan(self.draws[0]), np.nan, (self._against(x) <= x).mean(axis=0))[()]

    def logpdf(self, x: Numbers) -> Array:
        """A Gaussian kernel estimate, mirrored at the ends of the range. It is unreliable in the
        far tails."""
        draws, total = self._against(x), np.full((), -np.inf)
        for at in (x, *(2 * end - x for end in self._ends if np.isfinite(end).any())):
            with np.errstate(all="ignore"):
                kernels = -0.5 * ((at - draws) / self._bandwidth) ** 2
                total = np.logaddexp(total, log_sum_exp(kernels))
        inside = (x >= self._ends[0]) & (x <= self._ends[1])
        scale = len(self.draws) * self._bandwidth * np.sqrt(2 * np.pi)
        return np.where(inside | np.isnan(total), total - np.log(scale), -np.inf)[()]

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Whole draws, so that their elements keep their dependence."""
        shape = sample_shape(size, self.draws.shape[1:])
        lead = shape[: len(shape) + 1 - self.draws.ndim]
        drawn = self.draws[np.random.default_rng(random_state).integers(len(self.draws), size=lead)]
        return np.array(np.broadcast_to(drawn, shape))[()]


# Pareto shapes. A mean exists below 1 and a variance below 1/2; near 1, draws no longer settle it.
_NO_MEAN, _NO_VARIANCE = 0.8, 0.5


class Drawn(Empirical):
    """Draws always have a mean and a variance. Where their tails show that the posterior may
    not, those are NaN, since another seed would give quite another number."""

    @cached_property
    def _tail_shape(self) -> Array:
        from arviz_stats.base import array_stats

        columns = self.draws.reshape(len(self.draws), -1)
        shapes, tail = np.zeros(columns.shape[1]), int(3 * len(columns) ** 0.5)
        if len(columns) >= 400:
            with np.errstate(all="ignore"), quietly():
                distances = abs(columns - np.median(columns, axis=0))
                far = np.partition(distances, -tail, axis=0)[-tail:]
                # Hill's estimate is quick and errs on the heavy side, so it picks what to fit.
                for i in np.flatnonzero(np.log(far / far[0]).mean(axis=0) > _NO_VARIANCE / 1.5):
                    shapes[i] = array_stats.pareto_khat(
                        distances[None, :, i], r_eff=1, tail="right"
                    )
        shapes[np.isinf(columns).any(axis=0)] = np.inf
        return shapes.reshape(self.draws.shape[1:])

    def mean(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(self._tail_shape > _NO_MEAN, np.nan, super().mean())[()]

    def std(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(self._tail_shape > _NO_VARIANCE, np.nan, super().std())[()]


class Deferred(Drawn):
    """Draws that are made when they are first needed."""

    def __init__(self, draw: Callable[[], Array], ends: tuple[Numbers, Numbers]) -> None:
        self._draw, self._ends = draw, ends

    @cached_property
    def draws(self) -> Array:  # type: ignore[override]
        return self._draw()


class AtNodes(Deferred):
    """Of a function that is known at weighted nodes, which give its moments; and at draws, which
    are made when they are first needed."""

    def __init__(
        self,
        nodes: Array,
        weights: Array,
        draws: Callable[[], Array],
        ends: tuple[Numbers, Numbers],
    ) -> None:
        super().__init__(draws, ends)
        self._nodes = nodes
        self._weights = expand(weights / weights.sum(), nodes.ndim - 1)

    def _moment(self, values: Array) -> Array:
        """NaN where the lightest nodes still add to it: it may not exist."""
        terms, order = values * self._weights, np.argsort(self._weights.ravel())
        far = order[np.cumsum(self._weights.ravel()[order]) < 1e-7]
        settled = abs(terms[far]).sum(axis=0) <= 0.01 * abs(terms).sum(axis=0)
        return np.where(settled, terms.sum(axis=0), np.nan)[()]

    def mean(self) -> Array:
        centre = self._nodes[self._weights.argmax()]
        with np.errstate(all="ignore"):
            return centre + self._moment(self._nodes - centre)

    def std(self) -> Array:
        with np.errstate(all="ignore"):
            deviations = self._nodes - self.mean()
            unit = _unit((abs(deviations) * self._weights).sum(axis=0))
            return unit * np.sqrt(self._moment((deviations / unit) ** 2))
