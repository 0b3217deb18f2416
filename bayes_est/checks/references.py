"""What draws can be checked against: anything that shares no algebra with the sampler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from bayes_est.arrays import Array, Frozen, Values
from bayes_est.checks.density import Gap, density_gap
from bayes_est.errors import ModelError
from bayes_est.estimator_fit import EstimatorFit
from bayes_est.fit import Fit
from bayes_est.laws.multivariate import is_discrete, log_density
from bayes_est.results.layout import merged_chains

_GROUPS_PROBED = 10


@dataclass(frozen=True, eq=False)
class Probe:
    """A function of the draws, (chain, draw), whose posterior mean is known."""

    label: str
    series: Array
    expected: float


class Reference(ABC):
    """`draws` lead with chain and draw."""

    name: str
    description: str

    @abstractmethod
    def marginals(self) -> Mapping[str, Frozen]:
        """Those to test; each needs a `cdf`."""

    def independent_uniforms(self, draws: Values) -> Values:
        """Conditional CDFs, for testing dependence."""
        return {}

    def probes(self, draws: Values) -> Iterator[Probe]:
        """Tests of the posterior predictive."""
        return iter(())

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        return None


class ExactReference(Reference):
    name, description = "exact", "the closed form"

    def __init__(self, fit: EstimatorFit) -> None:
        self._fit, self._exact = fit, fit.exact()

    def marginals(self) -> Mapping[str, Frozen]:
        estimator = self._fit.estimator
        matrices = [f for f in estimator.unknowns if estimator.parameter(f).domain.ndim == 2]
        names = [
            *(f for f in estimator.unknowns if f not in matrices),
            *["variance"] * len(matrices),
        ]
        return {name: self._exact[name] for name in names}

    def independent_uniforms(self, draws: Values) -> Values:
        return self._exact.law.uniforms(draws)

    def probes(self, draws: Values) -> Iterator[Probe]:
        """The likelihood of some new rows, averaged over the draws, is their predictive density."""
        fit, estimator = self._fit, self._fit.estimator
        if not fit.digest.rows:
            return
        _, firsts = np.unique(fit.digest.rows.codes, return_index=True)
        shape, flat = next(iter(draws.values())).shape[:2], merged_chains(draws)
        for first in firsts[:_GROUPS_PROBED]:
            row = fit.digest.rows[first : first + 1]
            law = self._exact.law if fit.groups is None else self._exact.law.take(row.codes)
            if not np.all(law.proper):
                continue
            predictive = estimator.predictive(law, **estimator.conditions(row))
            given_draws = fit.outcomes.at_rows(flat, row)
            where = "y" if fit.groups is None else f"y[{fit.groups[row.codes[0]]}]"
            if hasattr(predictive, "ppf"):
                # A discrete quantile can be the last value, at which every CDF is 1.
                points = np.unique(predictive.ppf(np.array([0.1, 0.5, 0.9])))
                for point in points - (is_discrete(predictive) & (predictive.sf(points) == 0)):
                    series = given_draws.cdf(point).reshape(shape)
                    yield Probe(f"P({where} ≤ {point:.6g})", series, predictive.cdf(point).item())
            else:
                ratio = log_density(given_draws, row.y) - log_density(predictive, row.y)
                # In many dimensions a few draws carry the whole mean, and its error is unknowable.
                if np.std(ratio) < 1:
                    yield Probe(f"density of a row of {where}", np.exp(ratio).reshape(shape), 1.0)

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        return density_gap(self._fit, rng)


class ClaimReference(Reference):
    name, description = "claim", "the claim"

    def __init__(self, fit: Fit, claim: Mapping[str, Frozen]) -> None:
        if not isinstance(claim, Mapping) or not claim:
            raise ModelError("claim= maps names to distributions: {'mu': scipy.stats.norm(0, 1)}.")
        for name, distribution in claim.items():
            if not hasattr(distribution, "cdf"):
                raise ModelError(f"The claim for {name} must be a distribution with a cdf method.")
        self._claim = claim

    def marginals(self) -> Mapping[str, Frozen]:
        return self._claim


@singledispatch
def exact_reference(fit: Fit) -> Reference:
    """Each kind of fit registers its own. Raises NotConjugate where there is no closed form."""
    raise NotImplementedError(type(fit))


exact_reference.register(EstimatorFit, ExactReference)


def reference_for(fit: Fit) -> Reference:
    """Raises NotConjugate, with the reason, where there is none."""
    return exact_reference(fit)
