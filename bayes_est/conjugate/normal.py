"""Laws of a normal's mean, of its spread, and of both."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import LOG_2PI, Array, Frozen, Numbers, Values
from bayes_est.conjugate.law import Law, ratio
from bayes_est.conjugate.scalar import ScalarLaw
from bayes_est.distributions.univariate import root_inverse_gamma

SPREAD_POWER = {"variance": 1.0, "sigma": 0.5, "tau": -1.0}
"""Each way to state a spread is this power of the variance."""


@dataclass(frozen=True, eq=False)
class Gaussian(ScalarLaw):
    """Flat where the precision is zero."""

    mean: Array
    precision: Array

    def frozen(self) -> Frozen:
        return stats.norm(self.mean, self.precision**-0.5)

    @property
    def proper(self) -> Array:
        return self.precision > 0

    def log_normaliser(self) -> Array:
        return (LOG_2PI - np.log(self.precision)) / 2

    def mode(self) -> Values:
        return {self.variable: np.where(self.proper, self.mean, np.nan)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        noise = rng.standard_normal(size + np.shape(self.mean))
        return {self.variable: self.mean + noise / np.sqrt(self.precision)}

    @classmethod
    def geometric_mean(cls, laws: list["Gaussian"], shares: Array) -> "Gaussian":
        weights = [share * law.precision for law, share in zip(laws, shares, strict=True)]
        total, first = reduce(np.add, weights), laws[0].mean
        pull = sum(w * (law.mean - first) for law, w in zip(laws, weights, strict=True))
        return cls(laws[0].variable, first + pull / total, total)


@dataclass(frozen=True, eq=False)
class InverseGammaLaw(ScalarLaw):
    """theta ~ InverseGamma(alpha, beta), stated as one of its powers.

    Unless `powers` names others, theta is a variance, stated as "variance", "sigma" or "tau".
    """

    alpha: Array
    beta: Array
    powers: tuple[tuple[str, float], ...] = tuple(SPREAD_POWER.items())

    @property
    def _power(self) -> float:
        return dict(self.powers)[self.variable]

    def _raised(self, power: float) -> Frozen:
        scale = self.beta**power
        exact = {1.0: stats.invgamma, 0.5: root_inverse_gamma, -1.0: stats.gamma}
        if power in exact:
            return exact[power](self.alpha, scale=scale)
        return stats.gengamma(self.alpha, -1 / power, scale=scale)

    def marginals(self) -> dict[str, Frozen]:
        """A precision or a rate is among them only where the prior was stated on it."""
        return {
            k: self._raised(power) for k, power in self.powers if power > 0 or k == self.variable
        }

    def frozen(self) -> Frozen:
        return self._raised(self._power)

    def plus(self, alpha: Numbers, beta: Array) -> "InverseGammaLaw":
        return replace(self, alpha=self.alpha + alpha, beta=self.beta + beta)

    @property
    def proper(self) -> Array:
        return (self.alpha > 0) & (self.beta > 0)

    def log_normaliser(self) -> Array:
        return special.gammaln(self.alpha) - self.alpha * np.log(self.beta)

    def mode(self) -> Values:
        power = self._power
        divisor = self.alpha + power
        return {self.variable: ratio(self.beta, divisor, (divisor > 0) & (self.beta > 0)) ** power}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        variance = self.beta / rng.standard_gamma(self.alpha, size + np.shape(self.proper))
        return {self.variable: variance**self._power}

    def variance_in(self, values: Values) -> Array:
        return values[self.variable] ** (1 / self._power)


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(Law):
    """variance ~ InverseGamma(alpha, beta), and mu ~ Normal(mean, variance / kappa) given it."""

    stated: str
    mean: Array
    kappa: Array
    alpha: Array
    beta: Array

    @property
    def spread(self) -> InverseGammaLaw:
        return InverseGammaLaw(self.stated, self.alpha, self.beta)

    def _mean_given(self, values: Values) -> Gaussian:
        precision = self.kappa / self.spread.variance_in(values)
        return Gaussian("mu", np.broadcast_to(self.mean, np.shape(precision)), precision)

    @property
    def proper(self) -> Array:
        return (self.kappa > 0) & self.spread.proper

    def log_normaliser(self) -> Array:
        return self.spread.log_normaliser() + (LOG_2PI - np.log(self.kappa)) / 2

    def logpdf(self, values: Values) -> Array:
        return self.spread.logpdf(values) + self._mean_given(values).logpdf(values)

    def marginals(self) -> dict[str, Frozen]:
        scale = np.sqrt(self.beta / self.alpha / self.kappa)
        return {"mu": stats.t(2 * self.alpha, self.mean, scale)} | self.spread.marginals()

    def mode(self) -> Values:
        # The mean's conditional density adds a factor of variance^(-1/2).
        spread = InverseGammaLaw(self.stated, self.alpha + 0.5, self.beta).mode()[self.stated]
        exists = np.isfinite(spread) & (self.kappa > 0)
        return {
            "mu": np.where(exists, self.mean, np.nan),
            self.stated: np.where(exists, spread, np.nan),
        }

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread = self.spread.draw(rng, size)
        return self.draw_given(spread, rng, size) | spread

    def draw_given(self, spread: Values, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return self._mean_given(spread).draw(rng, ())

    def uniforms(self, values: Values) -> Values:
        return self._mean_given(values).uniforms(values) | self.spread.uniforms(values)

    @classmethod
    def geometric_mean(
        cls, laws: list["NormalInverseGamma"], shares: Array
    ) -> "NormalInverseGamma":
        unit = Gaussian.geometric_mean(
            [Gaussian("mu", law.mean, law.kappa) for law in laws], shares
        )
        spreads = [law.spread.plus(0, law.kappa * (law.mean - unit.mean) ** 2 / 2) for law in laws]
        spread = InverseGammaLaw.geometric_mean(spreads, shares)
        return cls(spread.variable, unit.mean, unit.precision, spread.alpha, spread.beta)
