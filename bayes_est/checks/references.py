"""What draws can be checked against: anything that shares no algebra with the sampler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import singledispatch
from itertools import combinations

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.checks.density import Gap, collapse_gap, density_gap
from bayes_est.errors import ModelError, NotConjugate
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.inference.problem import Fit
from bayes_est.distributions.base import is_discrete
from bayes_est.distributions.base import log_density
from bayes_est.results.layout import merged_chains

_GROUPS_PROBED = 10


@dataclass(frozen=True, eq=False)
class Probe:
    """A function of the draws, (chain, draw), whose posterior mean is known."""

    label: str
    series: Array
    expected: float
    check: str = "predictive"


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


class QuadratureReference(Reference):
    name = description = "quadrature"

    def __init__(self, fit: Fit) -> None:
        self._fit, self._posterior = fit, fit.quadrature()

    def marginals(self) -> Mapping[str, Frozen]:
        return {name: self._posterior[name] for name in self._fit.target().variables}

    def _scores(self, values: Values, lead: int) -> Values:
        uniforms = {name: marginal.cdf(values[name]) for name, marginal in self.marginals().items()}
        flat = self._fit.layout.flatten(uniforms, lead)
        return {label: special.ndtri(np.clip(u, 1e-15, 1 - 1e-15)) for label, u in flat.items()}

    def probes(self, draws: Values) -> Iterator[Probe]:
        fit, nodes, weights = self._fit, self._posterior.nodes, self._posterior.weights
        sampled, exact = self._scores(draws, lead=2), self._scores(nodes, lead=1)
        for a, b in combinations(sampled, 2):
            for i, j in ((1, 1), (2, 1), (1, 2)):
                label = f"{a}{'²' * (i - 1)} × {b}{'²' * (j - 1)}"
                expected = weights @ (exact[a] ** i * exact[b] ** j)
                yield Probe(label, sampled[a] ** i * sampled[b] ** j, expected, "dependence")
        if isinstance(fit, EstimatorFit) and fit.digest.rows:
            row = fit.digest.rows[:1]
            at_draws, at_nodes = (
                fit.outcomes.at_rows(v, row) for v in (merged_chains(draws), nodes)
            )
            if hasattr(at_draws, "ppf"):
                middle = np.median(at_draws.ppf(0.5))
                point = middle - (is_discrete(at_draws) and not at_draws.sf(middle).any())
                series = at_draws.cdf(point).reshape(next(iter(sampled.values())).shape)
                yield Probe(f"P(y ≤ {point:.6g})", series, weights @ at_nodes.cdf(point).ravel())

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        """Both quadrature and the sampler see the collapsed density, so that is what to test."""
        flattened = np.sqrt(self._posterior.weights)  # reaches further into the tails
        chosen = rng.choice(len(flattened), 8, p=flattened / flattened.sum())
        return collapse_gap(self._fit, {k: v[chosen] for k, v in self._posterior.nodes.items()})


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
    """The closed form, else quadrature, else NoReference."""
    try:
        return exact_reference(fit)
    except NotConjugate:
        return QuadratureReference(fit)
