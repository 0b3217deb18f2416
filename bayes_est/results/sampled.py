"""The posterior as the sampler's draws."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Values, count_of
from bayes_est.base.quiet import quietly
from bayes_est.distributions.averaged import Drawn
from bayes_est.errors import NoReference, NotConjugate
from bayes_est.results.layout import merged_chains
from bayes_est.results.named import given
from bayes_est.results.posterior import Posterior, Subject, about_rows


class SampledPosterior(Posterior):
    source = "mcmc"

    def __init__(
        self,
        chains: Values,
        subject: Subject,
        mode: Callable[[], Mapping[str, Array]],
        log_evidence: Callable[[], float],
        ends: Mapping[str, tuple[Array, Array]],
    ) -> None:
        self._chains, self._find_mode, self._log_evidence = chains, mode, log_evidence
        self._many = self._draws = merged_chains(chains)
        self._count = count_of(self._draws)
        super().__init__({k: Drawn(v, ends[k]) for k, v in self._draws.items()}, subject)

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        return self._find_mode()

    @property
    def log_evidence(self) -> float:
        """By quadrature, because draws do not give it."""
        try:
            return self._log_evidence()
        except NoReference as error:
            raise NotConjugate(f"The evidence has no closed form. {error}") from None

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self.outcomes.averaged(self._draws, np.ones(self._count), **given(conditions, X=X))

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """By Pareto-smoothed importance sampling. Warns about rows for which that is unreliable."""
        densities, shapes = psis_loo(self.outcomes.log_likelihoods(self._draws, data, **columns))
        return densities, about_rows(
            shapes > 0.7, "leave-one-out from draws is unreliable (Pareto k > 0.7)"
        )

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        if (chains, draws) == next(iter(self._chains.values())).shape[:2]:
            return {name: value.copy() for name, value in self._chains.items()}
        chosen = rng.choice(self._count, (chains, draws), replace=chains * draws > self._count)
        return {name: value[chosen] for name, value in self._draws.items()}


def psis_loo(log_likelihoods: Any) -> tuple[Array, Array]:
    """Log densities and Pareto shapes, from arrays of shape (draws, some rows)."""
    from arviz_stats.base import array_stats

    densities, shapes = [np.empty(0)], [np.empty(0)]
    for chunk in log_likelihoods:
        logs = np.array(chunk.T)
        density, shape = logs[:, 0].copy(), np.zeros(len(logs))
        varies = np.isfinite(logs).all(axis=1) & (np.ptp(logs, axis=1) > 0)
        if varies.any():
            with quietly():
                weights, shape[varies] = array_stats.psislw(logs[varies], axis=-1)
            density[varies] = special.logsumexp(weights + logs[varies], axis=1)
        densities.append(np.where(np.isfinite(logs).all(axis=1), density, np.nan))
        shapes.append(shape)
    return np.concatenate(densities), np.concatenate(shapes)
