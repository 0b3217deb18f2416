"""A model on its data: everything that can be asked of it, whatever kind of model it is."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Seed
from bayes_est.base.arrays import Values
from bayes_est.errors import (
    ConvergenceWarning,
    LimitExceeded,
    ModelError,
    NoOptimum,
    NoReference,
    NotConjugate,
)
from bayes_est.base.lazy import xr
from bayes_est.results.convergence import MIN_EFFECTIVE
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.results.outcomes import Outcomes
from bayes_est.results.posterior import Posterior, SampledPosterior, generator, require_counts
from bayes_est.base.text import Tabular
from bayes_est.base.text import counted

if TYPE_CHECKING:
    from bayes_est.checks.crosscheck import CrossCheck
    from bayes_est.inference.quadrature import QuadraturePosterior
    from bayes_est.inference.target import Run
    from bayes_est.inference.target import Target

DEFAULT_TUNE = 400
EFFECTIVE_DRAWS = 4000
MAX_SAMPLED_CELLS = 150_000_000
_ARVIZ_NAMES = {"logp": "lp", "depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth"}
_FIRST_DRAWS, _MOST_DRAWS, _MOST_CELLS = 2500, 25_000, 20_000_000


def whole_seed(seed: Seed) -> int:
    """A seed that can be reported, and given back to repeat the run."""
    drawn = int(generator(seed).integers(2**31))
    return int(seed) if isinstance(seed, int | np.integer) and seed < 2**63 else drawn


class Fit(Tabular, ABC):
    title: str
    """The model in one line."""
    n: float
    """Rows used, counting weights."""
    n_missing: int
    groups: tuple[Any, ...] | None
    layout: Layout
    outcomes: Outcomes
    has_proper_prior: bool

    @property
    @abstractmethod
    def model(self) -> Any:
        """The `pm.Model`."""

    @abstractmethod
    def build_model(self) -> Any:
        """The model as the engine reads it: a copy that nothing done to `model` can change."""

    @abstractmethod
    def exact(self) -> Posterior:
        """The closed-form posterior, or NotConjugate."""

    @abstractmethod
    def target(self) -> Target:
        """Prior times likelihood, ready for the engine. Raises if the posterior is improper."""

    @abstractmethod
    def truncated_prior(self) -> Any:
        """The density of the prior alone, if it reaches beyond the unknowns' ranges."""

    @abstractmethod
    def log_priors(self, draws: Values) -> Values:
        """Each unknown's own term of the log prior, at draws along a first axis."""

    @abstractmethod
    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values: ...

    def prior_groups(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        """ArviZ's log_prior; and its prior, where that can be drawn from."""
        lead = next(iter(chains.values())).shape[:2]
        logs = self.log_priors(merged_chains(chains))
        logs = {name: value.reshape(lead + value.shape[1:]) for name, value in logs.items()}
        dims = {name: self.layout.dims.get(name, ())[: v.ndim - 2] for name, v in logs.items()}
        groups = {"log_prior": Layout(dims, self.layout.coords).dataset(logs)}
        if self.has_proper_prior:
            with suppress(ModelError):
                drawn = self.prior_draws(lead[1], rng)
                groups["prior"] = self.layout.dataset({k: v[None] for k, v in drawn.items()})
        return groups

    @abstractmethod
    def _maximum_likelihood(self) -> Estimate: ...

    def _maximum_posterior(self) -> Estimate:
        return self.target().estimate("MAP", self.outcomes)

    def closed_form_mle(self) -> Values | None:
        """For checking the optimiser, never in place of it."""
        return None

    def observations(self) -> Array:
        """Of a user's own model, the observed values: one entry, or one vector, for each row."""
        raise NotImplementedError

    def complete(self, values: Values) -> Values:
        """Add whatever can be derived from these values, such as sigma from variance."""
        return values

    def events_behind(self, name: str, flags: Array) -> str:
        """For censored data, a sentence on how many events these elements rest on."""
        return ""

    @cached_property
    def _answers(self) -> dict[str, Any]:
        return {}

    def _once[T](self, question: str, find: Callable[[], T]) -> T:
        """A refusal is kept too: a search that fails is the slowest kind."""
        if question not in self._answers:
            try:
                self._answers[question] = find()
            except (NoOptimum, NoReference) as refusal:
                self._answers[question] = copy(refusal)
                raise
        answer: T = self._answers[question]
        if isinstance(answer, Exception):
            raise copy(answer)
        return answer

    def mle(self) -> Estimate:
        """`pm.find_MAP` under flat priors, verified. Raises NoOptimum if there is none."""
        return self._once("mle", self._maximum_likelihood)

    def map(self) -> Estimate:
        """`pm.find_MAP` under the stated priors, verified. Raises NoOptimum if there is none."""
        return self._once("map", self._maximum_posterior)

    def run(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
        tune: int = DEFAULT_TUNE,
        target_accept: float | None = None,
    ) -> Run:
        """`sample` as plain arrays, leaving it to the caller to report poor convergence."""
        require_counts(draws=draws, chains=chains, tune=tune)
        if target_accept is not None and not 0 < target_accept < 1:
            raise ModelError(f"target_accept must lie between 0 and 1, not {target_accept}.")
        density = self.target().live
        if chains * (draws + tune) * density.copies * density.size > MAX_SAMPLED_CELLS:
            raise LimitExceeded(
                f"A run holds {MAX_SAMPLED_CELLS:,} values at most; {chains} × {draws + tune:,} "
                f"steps in {density.copies * density.size:,} unknowns exceed that. Ask for fewer "
                "draws, or fit independent groups in parts."
            )
        settings = (draws, chains, whole_seed(seed), tune, target_accept)
        run = self.target().sample(*settings)
        return run if self.confirm_density(run.values) else self.target().sample(*settings)

    def confirm_density(self, draws: Values) -> bool:
        """Whether the compiled density is PyMC's at these draws. If not, PyTensor takes over."""
        if not (confirmed := self.target().confirm(draws)):
            self._answers.clear()
        return confirmed

    def run_long_enough(self, seed: Seed = None) -> Run:
        """Longer and longer runs, until one has 4,000 effective draws or reaches the cap."""
        seed, density = whole_seed(seed), self.target().live
        most = int(np.clip(_MOST_CELLS // (4 * density.copies * density.size), 1000, _MOST_DRAWS))
        draws = min(_FIRST_DRAWS, most)
        while True:
            run = self.run(draws=draws, seed=seed)
            shortfall = EFFECTIVE_DRAWS / max(run.convergence.effective, 1.0)
            # Even the longest run would not converge, so making it would only waste time.
            hopeless = run.convergence.effective * most / draws < MIN_EFFECTIVE / 2
            if shortfall <= 1 or draws >= most or hopeless or run.convergence.divergences > 10:
                return run
            draws = min(most, int(draws * shortfall * 1.25))

    def tree(self, run: Run, pointwise: bool = False) -> Any:
        """A run as a DataTree."""
        problems = "; ".join(run.convergence.problems)
        attrs = run.settings | {"inference_library": "nutpie", "convergence_problems": problems}
        rng = generator(run.settings["seed"])
        groups = self.outcomes.beside(run.values, rng, pointwise)
        posterior = self.layout.dataset(run.values).assign_attrs(attrs)
        statistics = Layout().dataset(
            {_ARVIZ_NAMES.get(k, k): v for k, v in run.statistics.items()}
        )
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics} | groups)

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
        tune: int = DEFAULT_TUNE,
        target_accept: float | None = None,
        pointwise: bool = False,
    ) -> Any:
        """NUTS draws as an ArviZ DataTree. Poor convergence gives a ConvergenceWarning."""
        return self.tree(_warned(self.run(draws, chains, seed, tune, target_accept)), pointwise)

    def posterior(self, seed: Seed = None) -> Posterior:
        """The closed form where there is one, otherwise the same interface backed by draws, or
        by quadrature where that is possible and draws cannot be trusted."""
        try:
            return self.exact()
        except NotConjugate:
            pass
        run = self.run_long_enough(seed)
        posterior = self.posterior_given(run)
        if isinstance(posterior, SampledPosterior):
            _warned(run)
        return posterior

    def posterior_given(self, run: Run) -> Posterior:
        # Chains cross between modes too rarely to weigh them well.
        if run.convergence.problems or self.target().has_several_modes:
            with suppress(NoReference):
                return self.quadrature()
        return self.posterior_from(run.values)

    def quadrature(self) -> QuadraturePosterior:
        """The posterior of one or two unknowns by numerical integration, or NoReference."""
        from bayes_est.inference.quadrature import QuadraturePosterior

        return self._once("quadrature", lambda: QuadraturePosterior(self))

    def posterior_from(self, chains: Values) -> SampledPosterior:
        target = self.target()
        improper = tuple((target.groups or ())[copy] for copy in target.left_out)
        return SampledPosterior(
            chains,
            self.layout,
            self.outcomes,
            self.map,
            lambda: self.quadrature().log_evidence,
            improper,
            target.ends(),
        )

    def crosscheck(
        self, samples: Any = None, claim: Mapping[str, Frozen] | None = None, seed: Seed = None
    ) -> CrossCheck:
        """Whether PyMC's density and draws agree with an independent reference."""
        from bayes_est.checks.crosscheck import crosscheck

        return crosscheck(self, samples, claim, seed)

    def summary(self, seed: Seed = None, prob: float = 0.95) -> Any:
        """MLE, MAP, exact and sampled posteriors side by side, as a DataFrame."""
        from bayes_est.checks.subset import sampled_part
        from bayes_est.checks.summary import summarise

        part = sampled_part(self)
        return summarise(self, _warned(part.run_long_enough(seed)), prob, part)

    def report(self, path: str | os.PathLike[str], seed: Seed = None) -> Path:
        """Write one self-contained HTML file."""
        from bayes_est.reporting.fit import write_report

        return write_report(self, path, seed)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the estimator and its statistics, without rows, for `be.load`."""
        from bayes_est.catalogue.loading import save

        return save(self, path)

    def plot(self, seed: Seed = None) -> Any:
        """A Matplotlib figure of prior, likelihood and posterior."""
        from bayes_est.reporting.fit import plot_fit

        return plot_fit(self, seed)

    @property
    def rows_used(self) -> str:
        groups = f" in {counted(len(self.groups), 'group')}" if self.groups is not None else ""
        rows = getattr(getattr(self, "digest", None), "n_rows", self.n)
        weight = f" of total weight {self.n:,.10g}" if rows != self.n else ""
        return f"{counted(rows, 'row')}{weight}{groups}, {self.n_missing:,} left out as missing"

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        return f"Fit of {self.title[:300]}", [[self.rows_used]]


def _warned(run: Run) -> Run:
    if problems := run.convergence.problems:
        message = f"Do not rely on these draws: {'; '.join(problems)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return run
