"""The posterior by importance sampling, which shares nothing with NUTS but the density."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.progress import stepped
from bayes_est.base.text import counted
from bayes_est.errors import NoReference
from bayes_est.inference.evidence import evidence
from bayes_est.inference.sampler import Sampler, resampled
from bayes_est.inference.statement import Statement
from bayes_est.inference.target import Target
from bayes_est.integrate.marginal import Marginal
from bayes_est.results.sampled import SampledPosterior

MAX_UNKNOWNS, _MOST_CELLS = 600, 150_000_000
_DRAWS_KEPT = 1.7  # for each effective one, so that few are lost in making the weights equal
_MOST_FRESH = 50_000


class ImportancePosterior(SampledPosterior):
    """Its draws are resampled to equal weights, with the repeats of one side by side."""

    source = "importance"

    def __init__(
        self,
        statement: Statement,
        target: Target,
        mode: Callable[[], Mapping[str, Array]],
        rng: np.random.Generator,
        wanted: int,
    ) -> None:
        self._statement, density = statement, target.live
        if density.size > MAX_UNKNOWNS:
            raise NoReference(
                f"Importance sampling takes {MAX_UNKNOWNS} unknowns that depend on each other, and "
                f"there are {density.size:,}."
            )
        if 2 * _DRAWS_KEPT * wanted * density.copies * density.size > _MOST_CELLS:
            raise NoReference("Importance draws of so many groups would not fit in memory.")
        if isinstance(density, Marginal) and density.is_left_to_nuts:
            raise NoReference(
                "Importance sampling would take too long: each integral is too large."
            )
        statement.require_falling_tails(target)
        self._samplers = [
            Sampler(density.only(np.array([copy])), [hill.of(copy) for hill in target.hills], rng)
            for copy in stepped(range(density.copies), "Fitting proposals")
        ]
        self._target = target
        x, samples = self._sample(rng, wanted)
        self.pareto_k = max(each[0] for each in samples)
        """The shape of the weights' tail. Up to 0.7 it can be trusted."""
        self.log_total = sum(each[1] for each in samples)
        self.log_total_se = float(np.hypot.reduce([each[2] for each in samples]))
        self.effective = min(each[3] for each in samples)
        chains = {name: value[None] for name, value in _named(target, x).items()}
        super().__init__(chains, statement, mode, target.ends())

    def _sample(self, rng: np.random.Generator, wanted: int) -> tuple[Array, list[list[float]]]:
        """Coordinates (draws, copies, size), and four figures about each copy's."""
        x, figures, count = [], [], 0
        for sampler in stepped(self._samplers, "Importance sampling"):
            sample = sampler.sample(rng, wanted)
            count = count or int(_DRAWS_KEPT * sample.effective)
            chosen = resampled(sample.log_weights, count, rng)
            worth = min(sample.effective, count**2 / (np.bincount(chosen) ** 2).sum())
            x.append(sample.x[chosen])
            figures.append([sample.pareto_k, sample.log_total, sample.log_total_se, worth])
        return np.stack(x, axis=1), figures

    @property
    def method(self) -> str:
        modes, levels = (max(getattr(s, k) for s in self._samplers) for k in ("modes", "levels"))
        return (
            f"Importance sampling{f' around {modes} modes' * (modes > 1)}"
            f"{f', tempered in {levels} steps,' * (levels > 1)} gave "
            f"{counted(round(self.effective), 'effective draw')} (Pareto k {self.pareto_k:.2f})."
        )

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        return evidence(self._statement, self.log_total, self.log_total_se)

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        """From a new sample of twice their worth, which repeats next to none of them."""
        count = chains * draws
        if count > _MOST_FRESH:
            return super().draw_values(rng, chains, draws)
        x = np.empty((count, len(self._samplers), self._target.live.size))
        for copy, sampler in enumerate(stepped(self._samplers, "Importance sampling")):
            sample = sampler.sample(rng, 2 * count)
            x[:, copy] = sample.x[rng.permutation(resampled(sample.log_weights, count, rng))]
        values = _named(self._target, x)
        return {k: v.reshape(chains, draws, *v.shape[1:]) for k, v in values.items()}


def _named(target: Target, x: Array) -> Values:
    return target.to_user(target.live.values(x), lead=1)
