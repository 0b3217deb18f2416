"""A marginal stretched over the whole line, where floats resolve the mass near its ends.

Under Beta(5, 0.01), seven tenths of the mass round to 1. Its log odds tell them apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen
from bayes_est.distributions.base import as_distribution
from bayes_est.distributions.blend import NumberBlend

_FAR = -600.0  # log odds beyond which the leading term of a tail is all of it


class _LogOddsOfBeta(stats.rv_continuous):  # type: ignore[misc]
    def _logpdf(self, u: Array, a: Array, b: Array) -> Array:
        near, far = np.where(u < 0, a, b), np.where(u < 0, b, a)
        x = special.expit(-abs(u))
        with np.errstate(all="ignore"):  # SciPy's density keeps its digits at large a and b
            inside = np.log(stats.beta.pdf(np.maximum(x, 1e-260), near, far) * x * (1 - x))
        return np.where(-abs(u) < _FAR, -near * abs(u) - special.betaln(a, b), inside)

    def _pdf(self, u: Array, a: Array, b: Array) -> Array:
        return np.exp(self._logpdf(u, a, b))

    def _cdf(self, u: Array, a: Array, b: Array) -> Array:
        near, far = np.where(u < 0, a, b), np.where(u < 0, b, a)
        x = special.expit(-abs(u))
        log_tail = np.minimum(-near * abs(u) - np.log(near) - special.betaln(a, b), 0)
        inside = np.where(u < 0, special.betainc(near, far, x), special.betaincc(near, far, x))
        tail = np.where(u < 0, np.exp(log_tail), -np.expm1(log_tail))
        return np.where(-abs(u) < _FAR, tail, inside)

    def _sf(self, u: Array, a: Array, b: Array) -> Array:
        return self._cdf(-u, b, a)

    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        low = (np.log(q) + np.log(a) + special.betaln(a, b)) / a
        high = (np.log1p(-q) + np.log(b) + special.betaln(a, b)) / b
        x, rest = special.betaincinv(a, b, q), special.betainccinv(b, a, q)
        inside = np.where(x < 0.5, special.logit(x), -special.logit(rest))
        return np.select([low < _FAR, high < _FAR], [low, -high], inside)

    def _isf(self, q: Array, a: Array, b: Array) -> Array:
        return -self._ppf(q, b, a)


_log_odds_of_beta: Any = _LogOddsOfBeta(name="log_odds_of_beta")


@dataclass(frozen=True, eq=False)
class Line:
    """`positions` is the distribution of a rising function of the variable, named by `scale`."""

    positions: Frozen
    scale: str = "plain"

    @classmethod
    def of(cls, marginal: Frozen) -> Line:
        if isinstance(marginal, NumberBlend):
            parts = [cls.of(part) for part in marginal.parts]
            blend = NumberBlend([part.positions for part in parts], marginal.weights)
            return cls(blend, parts[0].scale)
        match getattr(getattr(marginal, "dist", None), "name", None):
            case "beta":
                return cls(as_distribution(_log_odds_of_beta(*marginal.args)), "log odds")
            case "gamma":
                log_scale = np.log(marginal.kwds["scale"])
                return cls(as_distribution(stats.loggamma(*marginal.args, log_scale)), "log")
        return cls(as_distribution(marginal))

    def value(self, u: Array) -> Array:
        return {"plain": np.positive, "log": np.exp, "log odds": special.expit}[self.scale](u)

    def log_value(self, u: Array) -> Array:
        return {"plain": np.log, "log": np.positive, "log odds": special.log_expit}[self.scale](u)

    def slope(self, u: Array) -> Array:
        if self.scale == "log odds":
            return special.expit(u) * special.expit(-u)
        return np.exp(u) if self.scale == "log" else np.ones_like(u)

    def shifted(self, u: Array, step: float) -> Array:
        """The position of the value plus a step."""
        if self.scale == "plain" or step == 0:
            return u + step
        above = np.log(np.maximum(self.value(u) + step, 0))
        if self.scale == "log":
            return above
        return above - np.log(np.maximum(special.expit(-u) - step, 0))

    def scaled(self, u: Array, log_factor: float) -> Array:
        """The position of a positive value times a factor."""
        if self.scale == "plain":
            return u * np.exp(log_factor)
        above = self.log_value(u) + log_factor
        if self.scale == "log" or log_factor == 0:
            return u + log_factor
        return above - np.log(np.maximum(-np.expm1(above), 0))
