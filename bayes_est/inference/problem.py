"""One model on its data, and the routes from it to estimates and posteriors."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_est.base.arguments import generator, require_counts, whole_seed
from bayes_est.base.arrays import Seed, Values
from bayes_est.errors import (
    ConvergenceWarning,
    LimitExceeded,
    ModelError,
    NoClosedForm,
    NoOptimum,
    NoReference,
    NotConjugate,
    first_sentence,
    listing,
)
from bayes_est.inference.statement import Statement
from bayes_est.results.convergence import EFFECTIVE_DRAWS, MIN_EFFECTIVE, Run
from bayes_est.results.estimate import Estimate
from bayes_est.results.exact import ExactPosterior
from bayes_est.results.layout import Layout
from bayes_est.results.posterior import Posterior
from bayes_est.results.sampled import SampledPosterior

if TYPE_CHECKING:
    from bayes_est.inference.target import Target

SOURCES = ("exact", "quadrature", "importance", "mcmc")
DEFAULT_TUNE, _TINY = 400, 3
MAX_SAMPLED_CELLS = 150_000_000
_ARVIZ_NAMES = {"logp": "lp", "depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth"}
_FIRST_DRAWS, _MOST_DRAWS, _MOST_CELLS = 2500, 25_000, 20_000_000
_AMPLE_CELLS = 2_000_000  # past which only a run that has not converged is made longer


class Problem:
    """Inference, checks and reports take one of these. It keeps the answers that it has found."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.layout, self.outcomes = statement.layout, statement.outcomes
        self.n, self.groups = statement.n, statement.groups
        self._answers: dict[str, Any] = {}
        self._method: list[str] = []

    @property
    def target(self) -> Target:
        return self.statement.target

    def mle(self) -> Estimate:
        return self._once("mle", lambda: self.statement.maximum("MLE"))

    def map(self) -> Estimate:
        return self._once("map", lambda: self.statement.maximum("MAP"))

    def exact(self) -> ExactPosterior:
        return self._once("exact", lambda: ExactPosterior(self.statement.blocks, self.statement))

    def closed_form(self) -> Posterior:
        """Also as a finite sum over discrete unknowns. Raises NotConjugate."""
        summed = self._once("sum", lambda: self.statement.finite_sum(self.map))
        return self.exact() if summed is None else self._taken(summed, [])

    def quadrature(self, asked: bool = True) -> Posterior:
        """Unless it is `asked` for, it is refused where importance sampling is far quicker."""
        from bayes_est.inference.quadrature import QuadraturePosterior
        from bayes_est.inference.surface import MOST_NUMBERS

        def find(asked: bool) -> Posterior:
            return self._by(
                lambda target: QuadraturePosterior(self.statement, target, self.map, asked),
                MOST_NUMBERS,
            )

        try:
            return self._once("quick quadrature", partial(find, False))
        except NoReference:
            if not asked:
                raise
        return self._once("quadrature", partial(find, True))

    def importance(self, seed: Seed, effective: int = EFFECTIVE_DRAWS) -> Posterior:
        from bayes_est.inference.importance import MAX_UNKNOWNS, ImportancePosterior

        rng = generator(seed)
        return self._by(
            lambda to: ImportancePosterior(self.statement, to, self.map, rng, effective),
            MAX_UNKNOWNS,
        )

    def _by(self, route: Callable[[Target], Posterior], most: int) -> Posterior:
        """Of what is left after integrating out, or else of the whole model. That comes first where
        it is tiny, or where the integrals are slow. The route takes at `most` so many numbers."""
        from bayes_est.inference.recovered import RecoveredPosterior

        statement = self.statement
        statement.require_proper_posterior()

        def of_whole() -> Posterior | None:
            if self.target.recovered:
                return None
            return route(statement.sampler if _TINY < statement.size <= most else self.target)

        def of_rest() -> Posterior | None:
            if (reduced := statement.reduced) is None:
                return None
            return RecoveredPosterior(route(reduced.target), reduced, statement, self.map)

        ways, refusals = [of_rest, of_whole], []
        if statement.size <= _TINY or (statement.reduced and statement.reduced.is_slow):
            ways.reverse()
        for way in ways:
            try:
                if (found := way()) is not None:
                    return found
            except NoReference as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def analytic(self, seed: Seed = None, effective: int = EFFECTIVE_DRAWS) -> Posterior:
        """The first route that needs no NUTS and can be trusted. Raises NoReference."""
        try:
            return self.closed_form()
        except NotConjugate as error:
            reasons = [first_sentence(error)]
        for route in (partial(self.quadrature, False), partial(self.importance, seed, effective)):
            try:
                return self._taken(route(), reasons)
            except NoReference as error:
                reasons.append(str(error))
        raise NoReference(" ".join(dict.fromkeys(reasons)))

    def _taken(self, posterior: Posterior, reasons: list[str]) -> Posterior:
        posterior.reason, self._method = " ".join(reasons), [posterior.method]
        return posterior

    @property
    def route(self) -> list[str]:
        """What was recognised, and how the latest posterior was found."""
        return self.statement.route + self._method

    def sampled_part(self) -> Problem:
        part = self.statement.sampled_part()
        return self if part is self.statement else Problem(part)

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
        density = self.statement.sampler.live
        if chains * (draws + tune) * density.copies * density.size > MAX_SAMPLED_CELLS:
            raise LimitExceeded(
                f"A run holds {MAX_SAMPLED_CELLS:,} values at most; {chains} × {draws + tune:,} "
                f"steps in {density.copies * density.size:,} unknowns exceed that. Ask for fewer "
                "draws, or fit independent groups in parts."
            )
        settings = (draws, chains, whole_seed(seed), tune, target_accept)
        run = self.statement.sampler.sample(*settings)
        return run if self.confirm_density(run.values) else self.statement.sampler.sample(*settings)

    def confirm_density(self, draws: Values) -> bool:
        """Whether the compiled density is PyMC's at these draws. If not, PyTensor takes over."""
        if not (confirmed := self.statement.sampler.confirm(draws)):
            self._answers.clear()
        return confirmed

    def run_long_enough(self, seed: Seed = None) -> Run:
        """Longer and longer runs, until one has 4,000 effective draws or reaches the cap."""
        seed, density = whole_seed(seed), self.statement.sampler.live
        cells = np.array([_AMPLE_CELLS, _MOST_CELLS]) // (4 * density.copies * density.size)
        ample, most = np.clip(cells, 1000, _MOST_DRAWS).tolist()
        draws = min(_FIRST_DRAWS, ample)
        while True:
            run = self.run(draws=draws, seed=seed)
            shortfall = EFFECTIVE_DRAWS / max(run.convergence.effective, 1.0)
            # Even the longest run would not converge, so making it would only waste time.
            hopeless = run.convergence.effective * most / draws < MIN_EFFECTIVE / 2
            enough = shortfall <= 1 or (draws >= ample and not run.convergence.problems)
            if enough or draws >= most or hopeless or run.convergence.divergences > 10:
                return run
            draws = min(most, int(draws * shortfall * 1.25))

    def posterior(self, seed: Seed = None, source: str | None = None) -> Posterior:
        if source not in (None, *SOURCES):
            raise ModelError(
                f"source must be one of {listing(map(repr, SOURCES))}, not {source!r}."
            )
        rng, reason = generator(seed), ""
        if source == "exact":
            try:
                return self.closed_form()
            except NotConjugate as error:
                raise NoClosedForm(str(error)) from None
        if source in ("quadrature", "importance"):
            return self._taken(
                self.quadrature() if source == "quadrature" else self.importance(rng), []
            )
        if source is None:
            try:
                return self.analytic(rng)
            except NoReference as error:
                reason = str(error)
        run = self.run_long_enough(seed)
        if source and (problems := run.convergence.problems):
            raise NoReference(f"The draws cannot be trusted: {'; '.join(problems)}.")
        return self._taken(self.posterior_from(warned(run).values), [reason])

    def posterior_from(self, chains: Values) -> SampledPosterior:
        return SampledPosterior(chains, self.statement, self.map, self.target.ends())

    def tree(self, run: Run, pointwise: bool = False) -> Any:
        """A run as a DataTree."""
        tree = self.statement.tree(run.values, generator(run.settings["seed"]), pointwise)
        problems = "; ".join(run.convergence.problems)
        tree["posterior"].attrs = run.settings | {
            "inference_library": "nutpie",
            "convergence_problems": problems,
        }
        statistics = {_ARVIZ_NAMES.get(name, name): v for name, v in run.statistics.items()}
        tree["sample_stats"] = Layout().dataset(statistics)
        return tree


def warned(run: Run) -> Run:
    if problems := run.convergence.problems:
        message = f"Do not rely on these draws: {'; '.join(problems)}."
        warnings.warn(
            message, ConvergenceWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),)
        )
    return run
