"""What draws can be checked against: anything that shares no algebra with the sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Seed, Values
from bayes_est.conjugate.block import Block
from bayes_est.conjugate.density import Gap
from bayes_est.distributions.base import is_discrete, log_density
from bayes_est.errors import ImproperPosterior, ModelError
from bayes_est.inference.problem import Problem
from bayes_est.inference.statement import Statement
from bayes_est.results.convergence import EFFECTIVE_DRAWS
from bayes_est.results.layout import merged_chains
from bayes_est.results.outcomes import Specimen
from bayes_est.results.posterior import Posterior
from bayes_est.results.sampled import SampledPosterior

_EFFECTIVE, _CELLS = 20_000, 10_000_000  # so that its error is small beside that of NUTS
_ROW_TERMS = 150_000_000  # and so that it takes seconds, where every draw visits every row
_RUNS = 500
_DESCRIPTIONS = {
    "exact": "the finite sum",
    "quadrature": "quadrature",
    "importance": "importance sampling",
}


@dataclass(frozen=True, eq=False)
class Probe:
    """A function of the draws, (chain, draw), whose posterior mean is known."""

    label: str
    series: Array
    expected: float
    check: str = "predictive"
    error: float = 0.0
    """The standard error of `expected`."""


class Reference(ABC):
    """`draws` lead with chain and draw."""

    name: str
    description: str
    posterior: Posterior | None = None

    @abstractmethod
    def marginals(self) -> Mapping[str, Frozen]:
        """Those to test; each needs a `cdf`."""

    def independent_uniforms(self, draws: Values) -> Values:
        """Conditional CDFs, for testing dependence."""
        return {}

    def sample(self) -> Values:
        """Draws of its own, along one axis, of variables to test that have no marginal here.
        Neighbouring draws may be alike."""
        return {}

    def probes(self, draws: Values) -> Iterator[Probe]:
        """Tests of the posterior predictive."""
        return iter(())

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        return None


def _predictive_probes(specimen: Specimen, predictive: Frozen, draws: Values) -> Iterator[Probe]:
    """The likelihood of a row, averaged over the draws, is its predictive."""
    lead, given = next(iter(draws.values())).shape[:2], specimen.at(merged_chains(draws))
    if hasattr(predictive, "ppf") and hasattr(given, "cdf"):
        for point in np.unique([np.ravel(predictive.ppf(q))[0] for q in (0.1, 0.5, 0.9)]):
            # A discrete quantile can be the last value, at which every CDF is 1.
            point -= is_discrete(predictive) and np.ravel(predictive.sf(point))[0] == 0
            if np.isfinite(point):  # a group without a posterior is NaN
                label, expected = f"P({specimen.label} ≤ {point:.6g})", predictive.cdf(point)
                yield Probe(label, given.cdf(point).reshape(lead), float(np.ravel(expected)[0]))
    elif specimen.y is not None:
        ratio = log_density(given, specimen.y) - log_density(predictive, specimen.y)
        # In many dimensions a few draws carry the whole mean, and its error is unknowable.
        if np.std(ratio) < 1:
            yield Probe(f"density of a row of {specimen.label}", np.exp(ratio).reshape(lead), 1.0)


def _on_a_sample(gap: Gap, own: Statement, whole: Statement) -> Gap:
    note = f", on a sample of {own.n_rows:,} rows" * (own.n_rows < whole.n_rows)
    return replace(gap, note=gap.note + note)


class _Variances:
    """Tests a matrix on its diagonal, by the variances that it implies. The rest has no CDF."""

    def __init__(self, block: Block, key: str) -> None:
        self._block, self._key = block, key

    def cdf(self, matrices: Array) -> Array:
        block, side = self._block, matrices.shape[-1]
        variances = block.observations[-1].estimator.complete({self._key: matrices})["variance"]
        marginal = block.posterior.marginals()["variance"]
        uniforms = marginal.cdf(variances.reshape(-1, *block.batch, side))
        return np.where(np.eye(side), uniforms.reshape(variances.shape)[..., None], np.nan)


class ExactReference(Reference):
    name, description = "exact", "the closed form"

    def __init__(self, problem: Problem) -> None:
        self._statement, self._exact = problem.statement, problem.exact()
        self.posterior = self._exact

    def marginals(self) -> Mapping[str, Any]:
        return {
            b.name: _Variances(block, b.key) if len(b.core) == 2 else self._exact[b.name]
            for block in self._exact.blocks
            for b in block.unknowns
        }

    def independent_uniforms(self, draws: Values) -> Values:
        chains, length = next(iter(draws.values())).shape[:2]

        def of_chain(i: int) -> Values:  # one at a time, since a matrix is copied several times
            own = {name: value[i : i + 1] for name, value in draws.items()}
            found = (block.uniforms(own, (1, length)) for block in self._exact.blocks)
            return {name: value for each in found for name, value in each.items()}

        parts = list(map(of_chain, range(chains)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def probes(self, draws: Values) -> Iterator[Probe]:
        for specimen in self._exact.outcomes.specimens():
            yield from _predictive_probes(specimen, specimen.predictive(self._exact.blocks), draws)

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        with suppress(ImproperPosterior):
            if own := self._statement.on_own_rows(proper_only=True):
                gaps = filter(None, (own.graph.density_gap(block, rng) for block in own.blocks))
                worst = max(gaps, key=lambda gap: gap.size / gap.tolerance, default=None)
                return worst and _on_a_sample(worst, own, self._statement)
        return None


class _Approximate(Reference):
    """Both it and the sampler see the collapsed density, so that is tested against PyMC's."""

    posterior: Any

    def __init__(self, problem: Problem, posterior: Posterior) -> None:
        self._problem, self.posterior, self.name = problem, posterior, posterior.source
        self.description = _DESCRIPTIONS[posterior.source]

    def _error_of_mean(self, values: Array) -> float:
        return 0.0

    def probes(self, draws: Values) -> Iterator[Probe]:
        (points, weights), lead = self.posterior.points, next(iter(draws.values())).shape[:2]
        for specimen in islice(self._problem.outcomes.specimens(), 1):
            at_draws = specimen.at(merged_chains(draws))
            if hasattr(at_draws, "ppf") and np.isfinite(middle := np.median(at_draws.ppf(0.5))):
                point = middle - (is_discrete(at_draws) and not at_draws.sf(middle).any())
                own, series = specimen.at(points).cdf(point).ravel(), at_draws.cdf(point)
                label, error = f"P({specimen.label} ≤ {point:.6g})", self._error_of_mean(own)
                yield Probe(label, series.reshape(lead), weights @ own, error=error)

    def density_gap(self, rng: np.random.Generator) -> Gap | None:
        if (own := self._problem.statement.on_own_rows(proper_only=False)) is None:
            return None
        points, weights = self.posterior.points
        flattened = np.sqrt(weights)  # reaches further into the tails
        chosen = rng.choice(len(flattened), 8, p=flattened / flattened.sum())
        points = {name: value[chosen] for name, value in points.items()}
        if own.improper_groups or self._problem.statement.improper_groups:
            return None
        with np.errstate(all="ignore"):
            by_row, rounding = own.graph.log_joint(points)
            collapsed = own.compiled_joint(points)
        size = np.nan_to_num(abs(by_row - collapsed), nan=np.inf).max()
        tolerance = 1e-7 + 100 * np.nan_to_num(rounding, posinf=0).max()
        return _on_a_sample(
            Gap(float(size), float(tolerance), "is zero"), own, self._problem.statement
        )


class QuadratureReference(_Approximate):
    def marginals(self) -> Mapping[str, Frozen]:
        return {name: self.posterior[name] for name in self._problem.target.variables}

    def _scores(self, values: Values, lead: int) -> Values:
        uniforms = {name: marginal.cdf(values[name]) for name, marginal in self.marginals().items()}
        flat = self._problem.layout.flatten(uniforms, lead)
        return {label: special.ndtri(np.clip(u, 1e-15, 1 - 1e-15)) for label, u in flat.items()}

    def probes(self, draws: Values) -> Iterator[Probe]:
        nodes, weights = self.posterior.points
        sampled, exact = self._scores(draws, lead=2), self._scores(nodes, lead=1)
        for a, b in combinations(sampled, 2):
            for i, j in ((1, 1), (2, 1), (1, 2)):
                label = f"{a}{'²' * (i - 1)} × {b}{'²' * (j - 1)}"
                expected = weights @ (exact[a] ** i * exact[b] ** j)
                yield Probe(label, sampled[a] ** i * sampled[b] ** j, expected, "dependence")
        yield from super().probes(draws)


class DrawnReference(_Approximate):
    """One that is known by its draws, whose own error counts in every comparison."""

    def marginals(self) -> Mapping[str, Frozen]:
        return {}

    def sample(self) -> Values:
        names, drawn = self._problem.target.variables, self.posterior.sample
        return {k: v for k, v in drawn.items() if k in names or v.dtype.kind in "iu"}

    def _error_of_mean(self, values: Array) -> float:
        return float(error_of_mean(values))


def error_of_mean(values: Array) -> Array:
    """Along the last axis, from the means of runs, within which all likeness of neighbours lies."""
    length = max(1, values.shape[-1] // _RUNS)
    runs = values[..., : values.shape[-1] // length * length].reshape(
        *values.shape[:-1], -1, length
    )
    return runs.mean(axis=-1).std(axis=-1) / runs.shape[-2] ** 0.5


class ClaimReference(Reference):
    name, description = "claim", "the claim"

    def __init__(self, problem: Problem, claim: Mapping[str, Frozen]) -> None:
        if not isinstance(claim, Mapping) or not claim:
            raise ModelError("claim= maps names to distributions: {'mu': scipy.stats.norm(0, 1)}.")
        for name, distribution in claim.items():
            if not hasattr(distribution, "cdf"):
                raise ModelError(f"The claim for {name} must be a distribution with a cdf method.")
        self._claim = claim

    def marginals(self) -> Mapping[str, Frozen]:
        return self._claim


def reference_for(problem: Problem, seed: Seed = None) -> Reference:
    """By the route of `posterior`, but never NUTS. Raises NoReference."""
    cheap = min(_CELLS // problem.statement.size, _ROW_TERMS // max(problem.statement.n_rows, 1))
    effective = np.clip(cheap, EFFECTIVE_DRAWS, _EFFECTIVE)
    posterior = problem.analytic(seed, int(effective))
    if isinstance(posterior, SampledPosterior):
        return DrawnReference(problem, posterior)
    if posterior.source == "quadrature":
        return QuadratureReference(problem, posterior)
    return ExactReference(problem)
