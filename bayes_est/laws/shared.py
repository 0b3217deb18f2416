"""Groups that each have their own mean, or coefficients, and share one spread."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.arrays import Array, Frozen, Values, expand
from bayes_est.laws.base import Law
from bayes_est.laws.normal import InverseGamma, NormalInverseGamma
from bayes_est.laws.regression import CoefficientsAndNoise

type GroupLaw = NormalInverseGamma | CoefficientsAndNoise


def _of_the_others(values: Array) -> Array:
    """Without a subtraction, which one group of outliers would ruin."""
    before, after = np.cumsum(values), np.cumsum(values[::-1])[::-1]
    return np.append(0, before[:-1]) + np.append(after[1:], 0)


@dataclass(frozen=True, eq=False)
class SharedSpread(Law):
    """One law of all the groups, without batch axes. `take` gives the marginal law of some."""

    start: InverseGamma
    """The prior of the spread."""
    each: GroupLaw
    """By group. Its alpha and beta are what that group adds to those of `start`."""

    @cached_property
    def spread(self) -> InverseGamma:
        return self.start.plus(self.each.alpha.sum(), self.each.beta.sum())

    @cached_property
    def by_group(self) -> GroupLaw:
        ones = np.ones_like(self.each.alpha)
        return replace(self.each, alpha=self.spread.alpha * ones, beta=self.spread.beta * ones)

    def priors_given_the_others(self, prior: GroupLaw) -> GroupLaw:
        """For each group, `prior` updated by the rows of all the other groups."""
        alpha = self.start.alpha + prior.alpha + _of_the_others(self.each.alpha)
        return replace(prior, alpha=alpha, beta=self.start.beta + _of_the_others(self.each.beta))

    def take(self, index: Any) -> Any:
        return self.by_group.take(index)

    def masked(self) -> SharedSpread:
        return self

    def _each(self, values: Values) -> Values:
        return values | {self.start.variable: expand(values[self.start.variable], 1)}

    @property
    def proper(self) -> Array:
        return self.by_group.proper.all()

    def log_normaliser(self) -> Array:
        shared = self.spread.log_normaliser()
        return shared + (self.by_group.log_normaliser() - shared).sum()

    def logpdf(self, values: Values) -> Array:
        shared = self.spread.logpdf(values)
        return shared + (self.by_group.logpdf(self._each(values)) - expand(shared, 1)).sum(axis=-1)

    def marginals(self) -> dict[str, Frozen]:
        return self.by_group.marginals() | self.spread.marginals()

    def mode(self) -> Values:
        # Each mean's conditional density adds a factor of variance^(−1/2), once for all groups.
        means = self.each.mean
        others = (means.size - means[0].size) / 2
        modes = replace(self.by_group, alpha=self.by_group.alpha + others).mode()
        return modes | {self.start.variable: modes[self.start.variable].max()}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread = self.spread.draw(rng, size)
        return self.by_group.draw_given(self._each(spread), rng, size) | spread

    def uniforms(self, values: Values) -> Values:
        return self.by_group.uniforms(self._each(values)) | self.spread.uniforms(values)
