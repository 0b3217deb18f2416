"""Laws of a multivariate normal's mean, of its covariance, and of both."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NoReturn

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import (
    LOG_2PI,
    Array,
    Frozen,
    Values,
    cholesky,
    diagonal,
    expand,
    inverse,
    invert_factor,
    is_positive_definite,
    log_determinant,
    outer,
    transform,
)
from bayes_est.conjugate.law import Law, ratio
from bayes_est.conjugate.normal import Gaussian, InverseGammaLaw
from bayes_est.distributions.base import Distribution, sample_shape
from bayes_est.distributions.multivariate import MultivariateT
from bayes_est.errors import NotConjugate


@dataclass(frozen=True, eq=False)
class MvGaussian(Law):
    """Flat where the precision matrix is zero."""

    variable: str
    mean: Array
    precision: Array

    def frozen(self) -> MultivariateT:
        return MultivariateT(self.mean, inverse(self.precision))

    @property
    def proper(self) -> Array:
        return is_positive_definite(self.precision)

    def log_normaliser(self) -> Array:
        return (self.mean.shape[-1] * LOG_2PI - log_determinant(self.precision)) / 2

    def logpdf(self, values: Values) -> Array:
        return self.frozen().logpdf(values[self.variable])

    def marginals(self) -> dict[str, Frozen]:
        return {self.variable: self.frozen().elementwise()}

    def mode(self) -> Values:
        return {self.variable: np.where(expand(self.proper, 1), self.mean, np.nan)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {self.variable: self.frozen().rvs(size + self.mean.shape[:-1], rng)}

    def uniforms(self, values: Values) -> Values:
        return {self.variable: special.ndtr(self.frozen().whiten(values[self.variable]))}

    @classmethod
    def geometric_mean(cls, laws: list[MvGaussian], shares: Array) -> MvGaussian:
        weights = [
            expand(share, 2) * law.precision for law, share in zip(laws, shares, strict=True)
        ]
        total, first = reduce(np.add, weights), laws[0].mean
        pairs = zip(laws, weights, strict=True)
        pull = reduce(np.add, (transform(w, law.mean - first) for law, w in pairs))
        return cls(laws[0].variable, first + transform(inverse(total), pull), total)


@dataclass(frozen=True, eq=False)
class InverseWishartLaw(Law):
    """cov ~ InverseWishart(nu, psi), stated as "cov" or as its inverse, "tau"."""

    variable: str
    nu: Array
    psi: Array

    @property
    def dim(self) -> int:
        return int(self.psi.shape[-1])

    @property
    def proper(self) -> Array:
        return (self.nu > self.dim - 1) & is_positive_definite(self.psi)

    @property
    def _jacobian_power(self) -> int:
        return self.dim + 1 if self.variable == "tau" else 0

    def covariance_in(self, values: Values) -> Array:
        return inverse(values["tau"]) if self.variable == "tau" else values["cov"]

    def _stated(self, cov: Array) -> Values:
        return {self.variable: inverse(cov) if self.variable == "tau" else cov}

    def log_normaliser(self) -> Array:
        d = self.dim
        gammas = special.gammaln((expand(self.nu, 1) - np.arange(d)) / 2).sum(axis=-1)
        scale = self.nu / 2 * (d * np.log(2) - log_determinant(self.psi))
        return d * (d - 1) / 4 * np.log(np.pi) + gammas + scale

    def logpdf(self, values: Values) -> Array:
        cov = self.covariance_in(values)
        power = self._jacobian_power - (self.nu + self.dim + 1) / 2
        trace = np.square(invert_factor(cholesky(cov)) @ cholesky(self.psi)).sum(axis=(-2, -1))
        return power * log_determinant(cov) - trace / 2 - self.log_normaliser()

    def marginals(self) -> dict[str, Frozen]:
        alpha = expand(self.nu - self.dim + 1, 1) / 2
        variances = InverseGammaLaw("variance", alpha, diagonal(self.psi) / 2).marginals()
        matrices = {name: MatrixMarginal(self, name) for name in ("cov", self.variable)}
        return matrices | variances

    @property
    def _divisor(self) -> Array:
        return expand(self.nu + self.dim + 1 - 2 * self._jacobian_power, 2)

    def mode(self) -> Values:
        exists = (self._divisor > 0) & expand(is_positive_definite(self.psi), 2)
        return self._stated(ratio(self.psi, self._divisor, exists))

    def mode_errors(self) -> Values:
        mode = self.mode()
        cov = self.covariance_in(mode)
        errors = {
            name: np.hypot(matrix, outer(np.sqrt(diagonal(matrix)))) / np.sqrt(self._divisor)
            for name, matrix in (mode | {"cov": cov}).items()
        }
        variance = diagonal(errors["cov"])
        return errors | {"variance": variance, "sigma": variance / 2 / np.sqrt(diagonal(cov))}

    def _bartlett_degrees(self) -> Array:
        return expand(self.nu, 1) - np.arange(self.dim)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        shape = size + self.psi.shape
        chi = np.sqrt(rng.chisquare(self._bartlett_degrees(), shape[:-1]))
        bartlett = np.tril(rng.standard_normal(shape), -1) + chi[..., None] * np.eye(self.dim)
        if self.variable == "tau":
            root = invert_factor(cholesky(self.psi)).mT @ bartlett
        else:
            root = cholesky(self.psi) @ invert_factor(bartlett).mT
        return {self.variable: root @ root.mT}

    def uniforms(self, values: Values) -> Values:
        factor = cholesky(self.psi)
        tau = values["tau"] if self.variable == "tau" else inverse(values["cov"])
        bartlett = cholesky(factor.mT @ tau @ factor)
        chi = stats.chi2.cdf(diagonal(bartlett) ** 2, self._bartlett_degrees())
        below = special.ndtr(bartlett[(..., *np.tril_indices(self.dim, -1))])
        return {self.variable: np.concatenate([chi, below], axis=-1)}


class MatrixMarginal(Distribution):
    """Moments and draws of a covariance or precision matrix.

    Its off-diagonal entries have no closed-form distribution, so it has no quantiles.
    """

    draws_matrices = True

    def __init__(self, law: InverseWishartLaw, name: str) -> None:
        self._law = InverseWishartLaw(name, law.nu, law.psi)

    def mean(self) -> Array:
        nu, psi = expand(self._law.nu, 2), self._law.psi
        if self._law.variable == "tau":
            return nu * inverse(psi)
        return ratio(psi, nu - self._law.dim - 1, nu > self._law.dim + 1)

    def var(self) -> Array:
        nu, psi = expand(self._law.nu, 2), self._law.psi
        if self._law.variable == "tau":
            scale = inverse(psi)
            return nu * (scale**2 + outer(diagonal(scale)))
        k = nu - self._law.dim
        spread = (k + 1) * psi**2 + (k - 1) * outer(diagonal(psi))
        return np.where(k <= 3, np.inf, ratio(spread, k * (k - 1) ** 2 * (k - 3), k > 3))

    def std(self) -> Array:
        return np.sqrt(self.var())

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        own = self._law.psi.shape
        lead = sample_shape(size, own)[: -len(own)]
        return self._law.draw(np.random.default_rng(random_state), lead)[self._law.variable]

    def ppf(self, *_: Any, **__: Any) -> NoReturn:
        raise NotConjugate(
            f"The off-diagonal entries of {self._law.variable} have no closed-form distribution. "
            "Use mean(), std() or rvs(); ['sigma'] and ['variance'] are exact for the diagonal."
        )

    cdf = logpdf = ppf


@dataclass(frozen=True, eq=False)
class NormalInverseWishart(Law):
    """cov ~ InverseWishart(nu, psi), and mu ~ MvNormal(mean, cov / kappa) given it."""

    stated: str
    mean: Array
    kappa: Array
    nu: Array
    psi: Array

    @property
    def spread(self) -> InverseWishartLaw:
        return InverseWishartLaw(self.stated, self.nu, self.psi)

    def _mean_given(self, values: Values) -> MultivariateT:
        return MultivariateT(self.mean, self.spread.covariance_in(values) / expand(self.kappa, 2))

    def student(self, inflation: Array) -> MultivariateT:
        """The marginal of a vector that is MvNormal(mean, inflation × cov) given cov."""
        df = self.nu - self.spread.dim + 1
        return MultivariateT(self.mean, self.psi * expand(inflation / df, 2), df)

    @property
    def proper(self) -> Array:
        return (self.kappa > 0) & self.spread.proper

    def log_normaliser(self) -> Array:
        return self.spread.log_normaliser() + self.spread.dim / 2 * (LOG_2PI - np.log(self.kappa))

    def logpdf(self, values: Values) -> Array:
        return self.spread.logpdf(values) + self._mean_given(values).logpdf(values["mu"])

    def marginals(self) -> dict[str, Frozen]:
        return {"mu": self.student(1 / self.kappa).elementwise()} | self.spread.marginals()

    @property
    def _spread_at_mean(self) -> InverseWishartLaw:
        # The mean's conditional density adds a factor of det(cov)^(-1/2).
        return InverseWishartLaw(self.stated, self.nu + 1, self.psi)

    def mode_errors(self) -> Values:
        variances = diagonal(self.spread.covariance_in(self.mode()))
        errors = {"mu": np.sqrt(variances / expand(self.kappa, 1))}
        return errors | self._spread_at_mean.mode_errors()

    def mode(self) -> Values:
        spread = self._spread_at_mean.mode()[self.stated]
        exists = np.isfinite(spread).all(axis=(-2, -1)) & (self.kappa > 0)
        return {
            "mu": np.where(expand(exists, 1), self.mean, np.nan),
            self.stated: np.where(expand(exists, 2), spread, np.nan),
        }

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread = self.spread.draw(rng, size)
        return self.draw_given(spread, rng, size) | spread

    def draw_given(self, spread: Values, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {"mu": self._mean_given(spread).rvs(None, rng)}

    def uniforms(self, values: Values) -> Values:
        mean = special.ndtr(self._mean_given(values).whiten(values["mu"]))
        return {"mu": mean} | self.spread.uniforms(values)

    @classmethod
    def geometric_mean(
        cls, laws: list[NormalInverseWishart], shares: Array
    ) -> NormalInverseWishart:
        means = [Gaussian("mu", law.mean, expand(law.kappa, 1)) for law in laws]
        unit = Gaussian.geometric_mean(means, expand(shares, 1))
        spreads = [
            replace(law.spread, psi=law.psi + expand(law.kappa, 2) * outer(law.mean - unit.mean))
            for law in laws
        ]
        spread = InverseWishartLaw.geometric_mean(spreads, shares)
        return cls(spread.variable, unit.mean, unit.precision[..., 0], spread.nu, spread.psi)
