"""Laws of a regression's coefficients, alone and with the noise, in square-root form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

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
    transform,
)
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.statistics.factor import triangular

COLLINEAR = 1e-13
"""Columns of unit length are collinear when a combination of them is shorter than this."""


def unit_columns(matrix: Array) -> tuple[Array, Array]:
    """Columns scaled to length one, and their lengths; 1 for a column of zeros."""
    lengths = np.hypot.reduce(matrix, axis=-2, keepdims=True)
    lengths = np.where(lengths > 0, lengths, 1.0)
    return matrix / lengths, lengths[..., 0, :]


@dataclass(frozen=True, eq=False)
class Coefficients(Law):
    """A normal law of beta, ∝ exp(−|root beta − target|² / 2). Flat where the root is zero."""

    root: Array
    """Upper triangular; rootᵀ root is the precision."""
    target: Array

    @classmethod
    def with_precision(cls, mean: Array, precision: Array) -> Coefficients:
        root = cholesky(precision).mT if precision.any() else precision
        return cls(root, transform(root, mean))

    @property
    def dim(self) -> int:
        return int(self.root.shape[-1])

    @property
    def equations(self) -> Array:
        root = np.broadcast_to(self.root, (*self.target.shape, self.dim))
        return np.concatenate([root, self.target[..., None]], axis=-1)

    def joined(self, equations: Array) -> tuple[Coefficients, Array]:
        """The law after more rows of [X y], and the sum of squares that no beta can remove."""
        both = triangular(equations, self.equations)
        return Coefficients(both[..., :-1, :-1], both[..., :-1, -1]), both[..., -1, -1] ** 2

    @cached_property
    def _solved(self) -> Array:
        """root⁻¹ [I target], NaN without full rank. Elimination on a triangle never pivots."""
        identity, (scaled, lengths) = np.eye(self.dim), unit_columns(self.root)
        regular = expand((abs(diagonal(scaled)) > COLLINEAR).all(axis=-1), 2)
        sides = np.broadcast_to(identity, (*self.target.shape, self.dim))
        sides = np.concatenate([sides, self.target[..., None]], axis=-1)
        with np.errstate(all="ignore"):
            solved = np.linalg.solve(np.where(regular, self.root, identity), sides)
            size = np.linalg.norm(solved[..., :-1] * lengths[..., None], axis=(-2, -1))
        return np.where(regular & expand(size < 1 / COLLINEAR, 2), solved, np.nan)

    @property
    def mean(self) -> Array:
        return self._solved[..., -1]

    @property
    def sd(self) -> Array:
        return np.hypot.reduce(self._solved[..., :-1], axis=-1)

    def along(self, x: Array) -> tuple[Array, Array]:
        """The mean and variance of x · beta."""
        spread = transform(self._solved[..., :-1].mT, x)
        return (x * self.mean).sum(axis=-1), np.square(spread).sum(axis=-1)

    def whiten(self, beta: Array) -> Array:
        return transform(self.root, beta - self.mean)

    def noise(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return transform(self._solved[..., :-1], rng.standard_normal(size + self.mean.shape))

    @property
    def proper(self) -> Array:
        return np.isfinite(self.mean).all(axis=-1)

    def log_normaliser(self) -> Array:
        return self.dim * LOG_2PI / 2 - np.log(abs(diagonal(self.root))).sum(axis=-1)

    def logpdf(self, values: Values) -> Array:
        return -np.square(self.whiten(values["beta"])).sum(axis=-1) / 2 - self.log_normaliser()

    def marginals(self) -> dict[str, Frozen]:
        return {"beta": stats.norm(self.mean, self.sd)}

    def mode(self) -> Values:
        return {"beta": self.mean}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {"beta": self.mean + self.noise(rng, size)}

    def uniforms(self, values: Values) -> Values:
        return {"beta": special.ndtr(self.whiten(values["beta"]))}

    @classmethod
    def geometric_mean(cls, laws: list[Coefficients], shares: Array) -> Coefficients:
        return _pooled(laws, shares)[0]


def _pooled(laws: list[Coefficients], shares: Array) -> tuple[Coefficients, Array]:
    first = laws[0]
    rows = [expand(np.sqrt(s), 2) * law.equations for law, s in zip(laws, shares, strict=True)]
    return Coefficients(0 * first.root, 0 * first.target).joined(np.concatenate(rows, axis=-2))


@dataclass(frozen=True, eq=False)
class CoefficientsAndNoise(Law):
    """variance ~ InverseGamma(alpha, beta); given it, the coefficients are normal with the
    precision rootᵀ root / variance."""

    stated: str
    root: Array
    target: Array
    alpha: Array
    beta: Array

    @property
    def spread(self) -> InverseGammaLaw:
        return InverseGammaLaw(self.stated, self.alpha, self.beta)

    @cached_property
    def unit(self) -> Coefficients:
        """The coefficients' law at a variance of one."""
        return Coefficients(self.root, self.target)

    @property
    def mean(self) -> Array:
        return self.unit.mean

    def _whiten(self, values: Values) -> Array:
        return self.unit.whiten(values["beta"]) / expand(self.spread.variance_in(values), 1) ** 0.5

    @property
    def proper(self) -> Array:
        return self.unit.proper & self.spread.proper

    def log_normaliser(self) -> Array:
        return self.spread.log_normaliser() + self.unit.log_normaliser()

    def logpdf(self, values: Values) -> Array:
        volume = self.unit.dim * np.log(self.spread.variance_in(values))
        given = -(np.square(self._whiten(values)).sum(axis=-1) + volume) / 2
        return self.spread.logpdf(values) + given - self.unit.log_normaliser()

    def marginals(self) -> dict[str, Frozen]:
        scale = expand(np.sqrt(self.beta / self.alpha), 1) * self.unit.sd
        coefficients = stats.t(expand(2 * self.alpha, 1), self.mean, scale)
        return {"beta": coefficients} | self.spread.marginals()

    def mode(self) -> Values:
        # Each coefficient's conditional density adds a factor of variance^(−1/2).
        joint = InverseGammaLaw(self.stated, self.alpha + self.unit.dim / 2, self.beta)
        spread = np.where(self.unit.proper, joint.mode()[self.stated], np.nan)
        beta = np.where(expand(np.isfinite(spread), 1), self.mean, np.nan)
        return {"beta": beta, self.stated: spread}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread = self.spread.draw(rng, size)
        return self.draw_given(spread, rng, size) | spread

    def draw_given(self, spread: Values, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        sigma = expand(self.spread.variance_in(spread), 1) ** 0.5
        return {"beta": self.mean + sigma * self.unit.noise(rng, size)}

    def uniforms(self, values: Values) -> Values:
        return {"beta": special.ndtr(self._whiten(values))} | self.spread.uniforms(values)

    @classmethod
    def geometric_mean(
        cls, laws: list[CoefficientsAndNoise], shares: Array
    ) -> CoefficientsAndNoise:
        unit, conflict = _pooled([law.unit for law in laws], shares)
        spread = InverseGammaLaw.geometric_mean([law.spread for law in laws], shares)
        return cls(laws[0].stated, unit.root, unit.target, spread.alpha, spread.beta + conflict / 2)
