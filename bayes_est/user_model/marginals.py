"""Distributions made from others: some of their elements, a monotone function, or their draws."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_est.arrays import Array
from bayes_est.laws.averaged import Empirical


class Simulated(Empirical):
    """Moments and quantiles from draws, and a density from `log_densities` at each of them."""

    def __init__(self, draws: Array, log_densities: Callable[[Array], Array]) -> None:
        super().__init__(draws)
        self._log_densities = log_densities
        self.discrete = draws.dtype.kind != "f"

    def ppf(self, q: Array) -> Array:
        return np.round(super().ppf(q)) if self.discrete else super().ppf(q)

    def logpdf(self, x: Array) -> Array:
        logs = self._log_densities(x)
        with np.errstate(divide="ignore"):
            return special.logsumexp(logs, axis=0) - np.log(len(logs))

    def logpmf(self, x: Array) -> Array:
        return self.logpdf(x)

    def pmf(self, x: Array) -> Array:
        return self.pdf(x)
