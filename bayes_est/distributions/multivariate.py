"""Distributions of vectors and labels, with SciPy's method names, over any batch of parameters."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import (
    LOG_2PI,
    Array,
    Frozen,
    Numbers,
    cholesky,
    diagonal,
    expand,
    outer,
    solve_factor,
    transform,
)
from bayes_est.distributions.base import sample_shape
from bayes_est.distributions.counts import log_multinomial, log_urn
from bayes_est.errors import DataError, listing


class MultivariateT(Frozen):
    """Student's t for vectors; the normal when `df` is infinite.

    SciPy's own takes no batch, and calls a matrix singular when its columns differ in units.
    """

    def __init__(self, loc: Array, shape: Array, df: Numbers = np.inf) -> None:
        self.loc, self.shape, self.df = loc, shape, df
        self.dim: int = shape.shape[-1]
        self._normal = bool(np.isinf(df).all())
        self._batch = np.broadcast_shapes(loc.shape[:-1], shape.shape[:-2], np.shape(df))

    @cached_property
    def _factor(self) -> Array:
        return cholesky(self.shape)

    def whiten(self, x: Numbers) -> Array:
        x = np.asarray(x, dtype=float)
        if x.shape[-1:] != (self.dim,):
            raise DataError(f"Expected rows of {self.dim} values, but the shape is {x.shape}.")
        return solve_factor(self._factor, x - self.loc)

    def logpdf(self, x: Numbers) -> Array:
        distance = np.square(self.whiten(x)).sum(axis=-1)
        d, df = self.dim, self.df
        log_volume = np.log(diagonal(self._factor)).sum(axis=-1)
        if self._normal:
            return -(d * LOG_2PI + distance) / 2 - log_volume
        constant = special.gammaln(d / 2) - special.betaln(df / 2, d / 2)
        constant = constant - d / 2 * np.log(df * np.pi)
        return constant - log_volume - (df + d) / 2 * np.log1p(distance / df)

    def pdf(self, x: Numbers) -> Array:
        return np.exp(self.logpdf(x))

    def elementwise(self) -> Frozen:
        """The marginal of each coordinate."""
        scale = np.sqrt(diagonal(self.shape))
        if self._normal:
            return stats.norm(self.loc, scale)
        return stats.t(expand(self.df, 1), self.loc, scale)

    def mean(self) -> Array:
        return self.elementwise().mean()

    def var(self) -> Array:
        return self.elementwise().var()

    def std(self) -> Array:
        return self.elementwise().std()

    def interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """Equal-tailed intervals of each coordinate."""
        lower, upper = self.elementwise().interval(confidence)
        return lower, upper

    def cov(self) -> Array:
        return self.shape / outer(np.sqrt(diagonal(self.shape))) * outer(self.std())

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        shape = sample_shape(size, self._batch)
        noise = transform(self._factor, rng.standard_normal((*shape, self.dim)))
        if not self._normal:
            noise /= np.sqrt(rng.chisquare(self.df, shape) / self.df)[..., None]
        return self.loc + noise


class Choice(Frozen):
    """One of several categories, with probabilities `p`. Without labels they are 0, 1, 2, …"""

    def __init__(self, p: Array, labels: tuple[Any, ...] | None = None) -> None:
        self.p, self.labels = p, labels

    def _codes(self, x: Any) -> Array:
        """−1 for a number that is no category."""
        if self.labels is None:
            x = np.asarray(x, dtype=float)
            valid = (x >= 0) & (x < self.p.shape[-1]) & (x == np.floor(x))
            return np.where(valid, x, -1).astype(np.intp)
        where = {label: code for code, label in enumerate(self.labels)}
        try:
            return np.vectorize(where.__getitem__, otypes=[np.intp])(np.asarray(x, dtype=object))
        except KeyError as error:
            raise DataError(
                f"{error} is not among the categories ({listing(self.labels)}); "
                "declare it with categories= to give it a probability."
            ) from None

    def pmf(self, x: Any) -> Array:
        codes = self._codes(x)
        shape = np.broadcast_shapes(codes.shape, self.p.shape[:-1])
        p = np.broadcast_to(self.p, (*shape, self.p.shape[-1]))
        found = np.take_along_axis(p, np.broadcast_to(codes, shape)[..., None], -1)[..., 0]
        return np.where(codes < 0, 0.0, found)[()]

    def logpmf(self, x: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.pmf(x))

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        chance = np.random.default_rng(random_state).random(sample_shape(size, self.p.shape[:-1]))
        codes = (np.cumsum(self.p, axis=-1)[..., :-1] <= np.asarray(chance)[..., None]).sum(axis=-1)
        return codes if self.labels is None else np.array(self.labels, dtype=object)[codes]


def draw_shares(a: Array, rng: np.random.Generator) -> Array:
    """From a Dirichlet. In logs, because gamma draws of a small shape underflow to zero."""
    logs = np.log(rng.standard_gamma(a + 1)) - rng.exponential(size=a.shape) / a
    return special.softmax(logs, axis=-1)


class CountVector(Frozen):
    """Counts from `trials` draws: multinomial with shares `p`, or Dirichlet-multinomial when the
    shares are themselves uncertain, with a finite `concentration`."""

    def __init__(self, trials: Array, p: Array, concentration: Array | None = None) -> None:
        self.trials, self.p, self.concentration = np.asarray(trials), p, concentration

    def logpmf(self, x: Array) -> Array:
        x = np.asarray(x, dtype=float)
        possible = (x.sum(axis=-1) == self.trials) & ((x >= 0) & (x == np.floor(x))).all(axis=-1)
        x = np.maximum(x, 0)
        if self.concentration is None:
            logs = log_multinomial(x, self.p)
        else:
            logs = log_urn(x, self.p * expand(self.concentration, 1))
        return np.where(possible, logs, -np.inf)[()]

    def pmf(self, x: Array) -> Array:
        return np.exp(self.logpmf(x))

    def mean(self) -> Array:
        return expand(self.trials, 1) * self.p

    def var(self) -> Array:
        c = self.concentration
        inflation = 1.0 if c is None else expand((self.trials + c) / (1 + c), 1)
        return self.mean() * (1 - self.p) * inflation

    def std(self) -> Array:
        return np.sqrt(self.var())

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        shape = sample_shape(size, np.broadcast_shapes(self.trials.shape, self.p.shape[:-1]))
        p = np.broadcast_to(self.p, (*shape, self.p.shape[-1]))
        if self.concentration is not None:
            p = draw_shares(p * expand(self.concentration, 1), rng)
        return rng.multinomial(np.broadcast_to(self.trials, shape).astype(np.int64), p)
