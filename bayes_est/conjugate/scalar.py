"""Beta, gamma and Dirichlet laws."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.law import Law, ratio
from bayes_est.distributions.multivariate import draw_shares


@dataclass(frozen=True, eq=False)
class ScalarLaw(Law):
    """A law of one variable that SciPy already has."""

    variable: str

    def frozen(self) -> Frozen:
        raise NotImplementedError

    def logpdf(self, values: Values) -> Array:
        return self.frozen().logpdf(values[self.variable])

    def marginals(self) -> dict[str, Frozen]:
        return {self.variable: self.frozen()}

    def uniforms(self, values: Values) -> Values:
        return {self.variable: self.frozen().cdf(values[self.variable])}


@dataclass(frozen=True, eq=False)
class BetaLaw(ScalarLaw):
    alpha: Array
    beta: Array

    def frozen(self) -> Frozen:
        return stats.beta(self.alpha, self.beta)

    @property
    def proper(self) -> Array:
        return (self.alpha > 0) & (self.beta > 0)

    def log_normaliser(self) -> Array:
        return special.betaln(self.alpha, self.beta)

    def mode(self) -> Values:
        above, below = self.alpha - 1, self.beta - 1
        exists = (above >= 0) & (below >= 0) & (above + below > 0)
        return {self.variable: ratio(above, above + below, exists)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {self.variable: rng.beta(self.alpha, self.beta, size + np.shape(self.proper))}


@dataclass(frozen=True, eq=False)
class GammaLaw(ScalarLaw):
    shape: Array
    rate: Array

    def frozen(self) -> Frozen:
        return stats.gamma(self.shape, scale=1 / self.rate)

    @property
    def proper(self) -> Array:
        return (self.shape > 0) & (self.rate > 0)

    def log_normaliser(self) -> Array:
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def mode(self) -> Values:
        return {
            self.variable: ratio(self.shape - 1, self.rate, (self.shape >= 1) & (self.rate > 0))
        }

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        standard = rng.standard_gamma(self.shape, size + np.shape(self.proper))
        return {self.variable: standard / self.rate}


@dataclass(frozen=True, eq=False)
class DirichletLaw(Law):
    variable: str
    a: Array

    @property
    def proper(self) -> Array:
        return (self.a > 0).all(axis=-1)

    def log_normaliser(self) -> Array:
        return special.gammaln(self.a).sum(axis=-1) - special.gammaln(self.a.sum(axis=-1))

    def logpdf(self, values: Values) -> Array:
        return special.xlogy(self.a - 1, values[self.variable]).sum(axis=-1) - self.log_normaliser()

    def marginals(self) -> dict[str, Frozen]:
        return {self.variable: stats.beta(self.a, self.a.sum(axis=-1, keepdims=True) - self.a)}

    def mode(self) -> Values:
        excess = self.a - 1
        total = excess.sum(axis=-1, keepdims=True)
        exists = (excess >= 0).all(axis=-1, keepdims=True) & (total > 0)
        return {self.variable: ratio(excess, total, exists)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {self.variable: draw_shares(np.broadcast_to(self.a, size + self.a.shape), rng)}

    def uniforms(self, values: Values) -> Values:
        def from_here_on(array: Array) -> Array:
            return np.cumsum(array[..., ::-1], axis=-1)[..., ::-1]

        p = values[self.variable]
        left, a, rest = from_here_on(p), self.a[..., :-1], from_here_on(self.a)[..., 1:]
        broken_off, remainder = p[..., :-1] / left[..., :-1], left[..., 1:] / left[..., :-1]
        # A share near 1 is known only through its remainder.
        large = special.betaincc(rest, a, remainder)
        return {
            self.variable: np.where(broken_off > 0.5, large, special.betainc(a, rest, broken_off))
        }
