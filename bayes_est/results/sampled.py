"""The posterior as the sampler's draws."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Numbers, Values, count_of, log_sum_exp
from bayes_est.base.quiet import quietly
from bayes_est.distributions.averaged import Drawn
from bayes_est.distributions.univariate import Finite
from bayes_est.errors import NoClosedForm
from bayes_est.results.convergence import MAX_PARETO_K
from bayes_est.results.layout import merged_chains
from bayes_est.results.posterior import Posterior, Subject, about_rows

_BATCHES = 16
_EVEN = 0.5  # a range of log weights within which no draw can dominate, so none is smoothed


class SampledPosterior(Posterior):
    source = "mcmc"

    def __init__(
        self,
        chains: Values,
        subject: Subject,
        mode: Callable[[], Mapping[str, Array]],
        ends: Mapping[str, tuple[Array, Array]],
    ) -> None:
        self._chains, self._find_mode, self._ends = chains, mode, ends
        self.sample = merged_chains(chains)
        """All the draws, along one axis. Neighbours may be alike."""
        super().__init__({k: of_draws(v, ends.get(k)) for k, v in self.sample.items()}, subject)

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        return self._find_mode()

    @property
    def _many(self) -> Values:
        return self.sample

    @property
    def _count(self) -> int:
        return count_of(self.sample)

    @property
    def points(self) -> tuple[Values, Array]:
        return self.sample, np.full(self._count, 1 / self._count)

    @property
    def _evidence(self) -> tuple[float, float]:
        self._subject.require_proper_prior("the evidence is undefined")
        raise NoClosedForm(f"Draws from NUTS give no evidence. {self.reason}".strip())

    @property
    def method(self) -> str:
        return f"The posterior is given by {self._count:,} draws from NUTS."

    def mcse(self, of: Callable[[Posterior], Numbers]) -> Array:
        """From how it differs between runs of neighbouring draws."""

        def of_part(where: Array) -> Numbers:
            chains = {name: value[None, where] for name, value in self.sample.items()}
            return of(SampledPosterior(chains, self._subject, self._find_mode, self._ends))

        parts = np.array(list(map(of_part, np.array_split(np.arange(self._count), _BATCHES))))
        return parts.std(axis=0, ddof=1) / _BATCHES**0.5

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self._averaged(self.points, X, conditions)

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """By Pareto-smoothed importance sampling. Warns about rows for which that is unreliable."""
        densities, shapes = psis_loo(self.outcomes.log_likelihoods(self.sample, data, **columns))
        return densities, about_rows(
            shapes > MAX_PARETO_K,
            f"leave-one-out from draws is unreliable (Pareto k > {MAX_PARETO_K})",
        )

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        if (chains, draws) == next(iter(self._chains.values())).shape[:2]:
            return {name: value.copy() for name, value in self._chains.items()}
        chosen = rng.choice(self._count, (chains, draws), replace=chains * draws > self._count)
        return {name: value[chosen] for name, value in self.sample.items()}


def psis_loo(log_likelihoods: Any) -> tuple[Array, Array]:
    """Log densities and Pareto shapes, from arrays of shape (draws, some rows)."""
    from arviz_stats.base import array_stats

    densities, shapes = [np.empty(0)], [np.empty(0)]
    for chunk in log_likelihoods:
        logs = np.array(chunk.T)
        finite, shape = np.isfinite(logs).all(axis=1), np.zeros(len(logs))
        with quietly():
            density = np.log(logs.shape[1]) - log_sum_exp(-logs, axis=1)
            if (uneven := finite & (np.ptp(logs, axis=1) > _EVEN)).any():
                weights, shape[uneven] = array_stats.psislw(logs[uneven], axis=-1)
                density[uneven] = log_sum_exp(weights + logs[uneven], axis=1)
        densities.append(np.where(finite, density, np.nan))
        shapes.append(shape)
    return np.concatenate(densities), np.concatenate(shapes)


def of_draws(draws: Array, ends: tuple[Array, Array] | None) -> Frozen:
    if draws.dtype.kind in "iub":
        return Finite.of(draws.astype(np.int64))
    return Drawn(draws, ends or (-np.inf, np.inf))
