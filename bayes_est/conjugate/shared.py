"""Groups that each have their own mean, or coefficients, and share one spread."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values, expand
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.mvnormal import InverseWishartLaw, NormalInverseWishart
from bayes_est.conjugate.normal import InverseGammaLaw, NormalInverseGamma
from bayes_est.conjugate.regression import CoefficientsAndNoise

type SpreadLaw = InverseGammaLaw | InverseWishartLaw
type GroupLaw = NormalInverseGamma | CoefficientsAndNoise | NormalInverseWishart
GROUP_LAWS = (NormalInverseGamma, CoefficientsAndNoise, NormalInverseWishart)


def _of_the_others(values: Array) -> Array:
    """Without a subtraction, which one group of outliers would ruin."""
    before, after = np.cumsum(values, axis=0), np.cumsum(values[::-1], axis=0)[::-1]
    nothing = np.zeros_like(values[:1])
    return np.concatenate([nothing, before[:-1]]) + np.concatenate([after[1:], nothing])


@dataclass(frozen=True, eq=False)
class SharedSpread(Law):
    """One law of all the groups, without batch axes. `take` gives the marginal law of some."""

    start: SpreadLaw
    """The prior of the spread."""
    each: GroupLaw
    """By group. The hyperparameters of its spread are what that group adds to those of `start`."""

    @classmethod
    def of(cls, start: SpreadLaw, single: GroupLaw) -> SharedSpread:
        """The prior, from the one that a single group would have."""
        own = {k: getattr(single, k) - v for k, v in start.hyperparameters().items()}
        return cls(start, replace(single, **own))

    @property
    def _added(self) -> Values:
        return self.each.spread.hyperparameters()

    @cached_property
    def spread(self) -> SpreadLaw:
        totals = {k: getattr(self.start, k) + v.sum(axis=0) for k, v in self._added.items()}
        return replace(self.start, **totals)

    @cached_property
    def by_group(self) -> GroupLaw:
        common = {k: getattr(self.spread, k) * np.ones_like(v) for k, v in self._added.items()}
        return replace(self.each, **common)

    def without_own_group(self, prior: Any) -> Law:
        own: GroupLaw = prior.each
        totals = {
            name: getattr(self.start, name) + getattr(own, name) + _of_the_others(added)
            for name, added in self._added.items()
        }
        return replace(own, **totals)

    def take(self, index: Any) -> Any:
        return self.by_group.take(index)

    def masked(self) -> SharedSpread:
        return self

    def _each(self, values: Values) -> Values:
        name, axis = self.start.variable, -3 if isinstance(self.start, InverseWishartLaw) else -1
        return values | {name: np.expand_dims(values[name], axis)}

    @property
    def proper(self) -> Array:
        return np.asarray(self.by_group.proper.all())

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
        law, means, name = self.by_group, self.each.mean, self.start.variable
        if isinstance(law, NormalInverseWishart):
            modes = replace(law, nu=law.nu + len(means) - 1).mode()
        else:
            modes = replace(law, alpha=law.alpha + (means.size - means[0].size) / 2).mode()
        # The groups agree on the spread, except that one without a mode has NaN.
        return modes | {name: np.fmax.reduce(modes[name], axis=0)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread = self.spread.draw(rng, size)
        return self.by_group.draw_given(self._each(spread), rng, size) | spread

    def uniforms(self, values: Values) -> Values:
        return self.by_group.uniforms(self._each(values)) | self.spread.uniforms(values)
