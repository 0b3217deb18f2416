"""Marginal distributions known on panels, with SciPy's methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special
from scipy.optimize.elementwise import find_root

from bayes_est.base.arrays import Array, Frozen, Numbers, at
from bayes_est.distributions.base import Distribution, forwarded
from bayes_est.distributions.panels import Axis


@dataclass(frozen=True)
class Stretch:
    """An increasing map from the whole line to a variable's range."""

    lower: Array
    upper: Array

    def value(self, u: Array) -> Array:
        with np.errstate(over="ignore"):
            if np.isfinite(self.lower).all() and np.isfinite(self.upper).all():
                return self.lower + (self.upper - self.lower) * special.expit(u)
            if np.isfinite(self.lower).all():
                return self.lower + np.exp(u)
            return self.upper - np.exp(-u) if np.isfinite(self.upper).all() else u

    def position(self, value: Any) -> Array:
        with np.errstate(divide="ignore"):
            value = np.clip(value, self.lower, self.upper)
            above = np.log(value - self.lower) if np.isfinite(self.lower).all() else 0.0
            below = np.log(self.upper - value) if np.isfinite(self.upper).all() else 0.0
        return np.subtract(above, below) if self.bounded else value

    def log_slope(self, u: Array) -> Array:
        if np.isfinite(self.lower).all() and np.isfinite(self.upper).all():
            return np.log(self.upper - self.lower) + special.log_expit(u) + special.log_expit(-u)
        return (
            u if np.isfinite(self.lower).all() else -u if np.isfinite(self.upper).all() else 0 * u
        )

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.lower).all() or np.isfinite(self.upper).all())


class Tabulated(Distribution):
    """A variable whose stretched position has `density` at the axis's nodes. With `power`, it is
    that power of the variable instead, as sigma is of a variance."""

    def __init__(self, axis: Axis, density: Array, stretch: Stretch, power: float = 1.0) -> None:
        self._axis, self._density, self._stretch, self._power = axis, density, stretch, power
        self._integrals = legendre.legint(axis.coefficients(density), lbnd=-1) * axis.half_widths
        self._before = np.r_[0, np.cumsum(self._integrals.sum(axis=0))]
        self._logs = axis.coefficients(np.log(np.maximum(density, 1e-300)))

    def raised(self, power: float) -> Tabulated:
        return Tabulated(self._axis, self._density, self._stretch, power)

    def _base(self, x: Numbers) -> Array:
        x = np.asarray(x, dtype=float)
        with np.errstate(divide="ignore"):
            return x if self._power == 1 else np.maximum(x, 0) ** (1 / self._power)

    def _below(self, u: Array) -> Array:
        panel, place = self._axis.locate(u)
        within = legendre.legval(place, self._integrals[:, panel], tensor=False)
        return np.clip((self._before[panel] + within) / self._before[-1], 0, 1)

    def cdf(self, x: Numbers) -> Array:
        below = self._below(self._stretch.position(self._base(x)))
        return below if self._power > 0 else 1 - below

    def logpdf(self, x: Numbers) -> Array:
        base, edges = self._base(x), self._axis.edges
        u = self._stretch.position(base)
        panel, place = self._axis.locate(u)
        with np.errstate(all="ignore"):
            logs = legendre.legval(place, self._logs[:, panel], tensor=False)
            logs = logs - self._stretch.log_slope(u)
            if self._power != 1:
                logs = logs - np.log(abs(self._power) * base ** (self._power - 1))
        return np.where((u < edges[0]) | (u > edges[-1]), -np.inf, logs)[()]

    def ppf(self, q: Numbers) -> Array:
        q = np.asarray(q if self._power > 0 else 1 - np.asarray(q), dtype=float)
        edges = self._axis.edges
        panel = np.clip(np.searchsorted(self._before / self._before[-1], q), 1, len(edges) - 1)
        ends = edges[panel - 1], edges[panel]
        root = find_root(lambda u, level: self._below(u) - level, ends, args=(q,))
        found = np.where(np.isnan(root.x), ends[1], root.x)  # rounding may leave no change of sign
        u = np.select([q == 0, q == 1, (q > 0) & (q < 1)], [-np.inf, np.inf, found], np.nan)
        with np.errstate(divide="ignore"):
            return (self._stretch.value(u) ** self._power)[()]

    def _moment(self, of: Callable[[Array], Array]) -> float:
        """NaN where the far tails still add to it: it may not exist."""
        masses = self._density * self._axis.weights
        with np.errstate(all="ignore"):
            values = of(self._stretch.value(self._axis.nodes) ** self._power)
            terms = np.where(masses > 0, values * masses, 0.0)
        far = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1]) < 1e-7
        settled = abs(terms[far]).sum() < 0.01 * abs(terms).sum()
        return float(terms.sum() if settled else np.nan)

    @cached_property
    def _quartiles(self) -> Array:
        """Roughly. They give moments an origin and a unit that keep their digits."""
        shares = np.cumsum(self._density * self._axis.weights)
        u = np.interp([0.25, 0.5, 0.75], shares / shares[-1], self._axis.nodes)
        return self._stretch.value(u) ** self._power

    def mean(self) -> Array:
        centre = self._quartiles[1]
        return centre + self._moment(lambda x: x - centre)

    def std(self) -> Array:
        mean, unit = self.mean(), np.ptp(self._quartiles)
        return unit * np.sqrt(self._moment(lambda x: ((x - mean) / unit) ** 2))


class Elementwise(Distribution):
    """Marginals of the elements of an array, as one distribution."""

    def __init__(self, parts: Sequence[Frozen], shape: tuple[int, ...]) -> None:
        self._parts, self._shape = parts, shape

    def _at(self, method: str, x: Numbers) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self._shape))
        pairs = zip(self._parts, np.ndindex(self._shape), strict=True)
        found = [getattr(part, method)(at(x, index)) for part, index in pairs]
        return np.stack(found, axis=-1).reshape(x.shape)

    def _of(self, method: str) -> Array:
        return np.reshape([getattr(part, method)() for part in self._parts], self._shape)

    cdf, logpdf, ppf = forwarded(_at, "cdf logpdf ppf")
    mean, std = forwarded(_of, "mean std")
