"""Zero, or else a positive amount."""

from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Numbers
from bayes_est.distributions.base import Distribution, as_distribution, sample_shape


class ZeroOr(Distribution):
    """An amount with the chance `p`. At zero, `pdf` is the probability of zero."""

    def __init__(self, p: Numbers, amount: Frozen) -> None:
        self.p, self.amount = np.asarray(p), as_distribution(amount)

    def logpdf(self, x: Numbers) -> Array:
        zero = np.equal(x, 0)
        above = special.xlogy(1, self.p) + self.amount.logpdf(np.where(zero, 1.0, x))
        return np.where(zero, special.xlog1py(1, -self.p), above)[()]

    def sf(self, x: Numbers) -> Array:
        return np.where(np.less(x, 0), 1.0, self.p * self.amount.sf(x))[()]

    def cdf(self, x: Numbers) -> Array:
        return 1 - self.sf(x)

    def isf(self, q: Numbers) -> Array:
        q = np.asarray(q)
        with np.errstate(divide="ignore", invalid="ignore"):
            above = self.amount.isf(np.minimum(q / self.p, 1))
        return np.where(q > 1, np.nan, np.where(q >= self.p, 0.0, above))[()]

    def ppf(self, q: Numbers) -> Array:
        return self.isf(1 - np.asarray(q))

    def mean(self) -> Array:
        return self.p * self.amount.mean()

    def std(self) -> Array:
        between = np.sqrt(1 - self.p) * self.amount.mean()
        return np.sqrt(self.p) * np.hypot(self.amount.std(), between)

    def expect(self, func: Any = np.positive) -> Array:
        return self.p * self.amount.expect(func) + (1 - self.p) * func(np.zeros(self.p.shape))

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        batch = np.broadcast_shapes(self.p.shape, np.shape(self.amount.median()))
        shape = sample_shape(size, batch)
        amounts = self.amount.rvs(size=shape, random_state=rng)
        return np.where(rng.random(shape) < self.p, amounts, 0.0)[()]
