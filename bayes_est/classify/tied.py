"""Normal groups with a mean each and one spread between them, which is still conjugate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_est.arrays import Array, Frozen, Values
from bayes_est.estimator_fit import EstimatorFit
from bayes_est.families.base import Estimator
from bayes_est.families.mvnormal import MvNormal
from bayes_est.families.normal import Normal
from bayes_est.laws.base import Law
from bayes_est.laws.mvnormal import NormalInverseWishart
from bayes_est.laws.normal import NormalInverseGamma

if TYPE_CHECKING:
    from bayes_est.target import Target

_FIELDS = {NormalInverseGamma: ("alpha", "beta", 0.5), NormalInverseWishart: ("nu", "psi", 1.0)}
"""Each law's shape and scale, and what one row adds to the shape."""


@dataclass(frozen=True, eq=False)
class Tied(Law):
    """The common spread's terms are divided evenly among the groups, so that sums over groups
    give the joint density."""

    members: Any
    """Each group's marginal law, of its own mean and the common spread."""

    @property
    def _size(self) -> int:
        return len(self.members.kappa)

    @property
    def _spread(self) -> Any:
        return self.members.spread.take(0)

    def _for_each(self, values: Values) -> Values:
        name = self.members.stated
        axis = -1 - 2 * isinstance(self.members, NormalInverseWishart)
        return values | {name: np.expand_dims(values[name], axis)}

    @property
    def proper(self) -> Array:
        return self.members.proper

    def log_normaliser(self) -> Array:
        return self.members.log_normaliser() - self._spread.log_normaliser() * (1 - 1 / self._size)

    def logpdf(self, values: Values) -> Array:
        repeated = self._spread.logpdf(values)[..., None] * (1 - 1 / self._size)
        return self.members.logpdf(self._for_each(values)) - repeated

    def marginals(self) -> dict[str, Frozen]:
        marginals: dict[str, Frozen] = self.members.marginals() | self._spread.marginals()
        return marginals

    def mode(self) -> Values:
        # Every mean's conditional density counts against the spread, not only the group's own.
        shape, _, per_row = _FIELDS[type(self.members)]
        more = getattr(self.members, shape) + per_row * (self._size - 1)
        mode = replace(self.members, **{shape: more}).mode()
        name, best = self.members.stated, np.argmax(self.members.kappa)
        return {"mu": mode["mu"], name: mode[name][best]}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        spread: Values = self._spread.draw(rng, size)
        given = self.members._mean_given(self._for_each(spread))
        return (
            given.draw(rng, ()) if isinstance(given, Law) else {"mu": given.rvs(None, rng)}
        ) | spread

    def uniforms(self, values: Values) -> Values:
        mean = self.members.uniforms(self._for_each(values))["mu"]
        spread: Values = self._spread.uniforms(values)
        return {"mu": mean} | spread

    def take(self, index: Any) -> Any:
        return self.members.take(index)

    def masked(self) -> Self:
        return replace(self, members=self.members.masked())


class _TiedSpread(Estimator):
    """For an estimator whose `shared=` names its spread."""

    def prior_law(self, width: int) -> Law:
        if self.hierarchical or type(law := self.conjugate(width)) not in _FIELDS:
            return super().prior_law(width)  # which declines, with the reason
        return law

    def updated(self, prior: Any, s: Any) -> Law:
        shape, scale, per_row = _FIELDS[type(prior)]
        blank = replace(prior, **{shape: 0.0, scale: np.zeros_like(getattr(prior, scale))})
        own: Any = super().updated(blank, s)
        added = {name: getattr(own, name) for name in (shape, scale)}
        totals = {name: getattr(prior, name) + part.sum(axis=0) for name, part in added.items()}
        if np.all(prior.kappa == 0):  # the prior allows for one flat mean, and there are more
            totals[shape] = totals[shape] - per_row * (len(s.count) - 1)
        common = {name: np.broadcast_to(totals[name], part.shape) for name, part in added.items()}
        return Tied(replace(own, **common))

    def log_evidence(self, prior: Any, s: Any) -> Array:
        repeated = prior.spread.log_normaliser() * (1 - 1 / len(s.count))
        return super().log_evidence(prior, s) + repeated

    def predictive(self, law: Any, **conditions: Array) -> Frozen:
        members = law.members if isinstance(law, Tied) else law
        return super().predictive(members, **conditions)


class TiedNormal(_TiedSpread, Normal):
    pass


class TiedMvNormal(_TiedSpread, MvNormal):
    pass


class TiedFit(EstimatorFit):
    def _maximum(self, estimator: Estimator, advice: str) -> Target:
        law = self._law(estimator)
        hopeless = law is not None and any(np.isnan(v).any() for v in law.mode().values())
        return self._target_of(estimator, hopeless, advice)


def fit_of(estimator: Estimator, digest: Any) -> EstimatorFit:
    return (TiedFit if isinstance(estimator, _TiedSpread) else EstimatorFit)(estimator, digest)
