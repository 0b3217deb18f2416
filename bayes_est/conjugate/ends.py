"""Laws of the ends of a support. Their densities stop at an extreme of the data."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.scalar import ScalarLaw
from bayes_est.distributions.predictive import plateau
from bayes_est.statistics.extremes import LARGEST


@dataclass(frozen=True, eq=False)
class End(ScalarLaw):
    """A Pareto law of "upper" or "lower": ∝ |end − origin|^(−alpha−1) outwards from the edge."""

    origin: Array
    edge: Array
    alpha: Array

    @property
    def reach(self) -> Array:
        return abs(self.edge - self.origin)

    @property
    def _outwards(self) -> int:
        return 1 if self.variable == "upper" else -1

    def frozen(self) -> Frozen:
        right = int(self.variable == "upper")
        return plateau(self.alpha, 1 - right, 0, right, self.edge, self.reach)

    @property
    def proper(self) -> Array:
        return (self.alpha > 0) & (self.reach > 0)

    def log_normaliser(self) -> Array:
        return -np.log(self.alpha) - self.alpha * np.log(self.reach)

    def mode(self) -> Values:
        return {self.variable: np.where((self.alpha > -1) & (self.reach > 0), self.edge, np.nan)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        beyond = np.expm1(rng.exponential(size=size + np.shape(self.proper)) / self.alpha)
        return {self.variable: self.edge + self._outwards * self.reach * beyond}


@dataclass(frozen=True, eq=False)
class BothEnds(Law):
    """∝ (upper − lower)^(−alpha−2), where lower ≤ least and most ≤ upper."""

    least: Array
    most: Array
    alpha: Array

    @property
    def _upper(self) -> End:
        return End("upper", self.least, self.most, self.alpha)

    def _lower_given(self, values: Values) -> End:
        return End("lower", values["upper"], self.least, self.alpha + 1)

    @property
    def proper(self) -> Array:
        return (self.alpha > 0) & (self.most > self.least)

    def log_normaliser(self) -> Array:
        return self._upper.log_normaliser() - np.log1p(self.alpha)

    def logpdf(self, values: Values) -> Array:
        return self._upper.logpdf(values) + self._lower_given(values).logpdf(values)

    def marginals(self) -> dict[str, Frozen]:
        return End("lower", self.most, self.least, self.alpha).marginals() | self._upper.marginals()

    def mode(self) -> Values:
        ends = {"lower": self.least, "upper": self.most}
        return {name: np.where(self.most > self.least, end, np.nan) for name, end in ends.items()}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        upper = self._upper.draw(rng, size)
        return self._lower_given(upper).draw(rng, ()) | upper

    def uniforms(self, values: Values) -> Values:
        return self._lower_given(values).uniforms(values) | self._upper.uniforms(values)


@dataclass(frozen=True, eq=False)
class PowerUpTo(ScalarLaw):
    """∝ x^(a−1) between 0 and top."""

    a: Array
    top: Array

    def frozen(self) -> Frozen:
        return stats.powerlaw(self.a, scale=self.top)

    @property
    def proper(self) -> Array:
        return (self.a > 0) & (self.top < LARGEST)

    def log_normaliser(self) -> Array:
        return self.a * np.log(self.top) - np.log(self.a)

    def mode(self) -> Values:
        return {self.variable: np.where(self.proper & (self.a > 1), self.top, np.nan)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        below = rng.exponential(size=size + np.shape(self.proper)) / self.a
        return {self.variable: self.top * np.exp(-below)}
