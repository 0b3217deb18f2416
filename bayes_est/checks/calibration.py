"""Simulation-based calibration: a test of the whole computation that needs no reference.

Draw parameters from the prior and data from them, then sample the posterior. If everything is
right, the true value's rank among the draws is uniform (Talts et al., 2018). The log likelihood is
ranked too, which exposes a posterior that ignores its data (Modrák et al., 2023).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Values
from bayes_est.base.lazy import pd
from bayes_est.base.text import Tabular, counted
from bayes_est.checks.crosscheck import Verdict
from bayes_est.errors import BayesEstError, ModelError
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.problem import DEFAULT_TUNE
from bayes_est.results.layout import evenly, merged_chains

if TYPE_CHECKING:
    from bayes_est.inference.target import Target

DRAWS_RANKED, BINS = 99, 10
FALSE_ALARM_RATE = 0.005
_MIN_RUNS, _MAX_UNCONVERGED = 50, 0.1
_LOG_LIKELIHOOD = "log likelihood"

type Trial = tuple[Values, Callable[[], Target]]
"""The true parameters, and the posterior given data that were drawn from them."""


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Tabular):
    verdict: Verdict
    reason: str
    ranks: Any
    """A DataFrame with one row for each run: how many of 99 draws lie below the truth."""
    table: Any
    """For each quantity, p-values for the location, spread and overall shape of its ranks."""
    unconverged: int
    """Runs with poor chains. They are ranked like the others."""
    failed: int
    """Runs whose data gave no posterior to sample."""

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        return f"Calibration: {self.verdict}", [[self.reason]]


def ranked_trials(trials: Iterable[Trial], rng: np.random.Generator) -> Ranking:
    ranks, unconverged, errors = [], 0, []
    for truth, target in trials:
        try:
            row, poor = _ranks(truth, target(), rng)
        except BayesEstError as error:
            errors.append(error)
            continue
        ranks.append(row)
        unconverged += poor
    if not ranks:
        raise errors[0]
    return _judged(pd.DataFrame(ranks), unconverged, len(errors))


def estimator_trials(
    template: FamilyStatement, runs: int, rng: np.random.Generator
) -> Iterator[Trial]:
    estimator, rows = template.estimator, template.outcomes.rows()
    if rows.weights is not None or np.any(rows.columns.get("censored", 0)):
        raise ModelError("Calibration simulates plain rows, without weights or censoring.")
    simulated = template.prior_predictive(runs, rng)
    for run, y in enumerate(simulated["prior_predictive"]["y"].values[0]):

        def target(y: Array = y) -> Target:
            drawn = replace(rows, columns=rows.columns | {"y": y.astype(float)})
            digest = replace(template.digest, statistic=estimator.statistics(drawn), rows=drawn)
            return FamilyStatement(estimator, digest).target

        yield {str(k): v.values[0, run] for k, v in simulated["prior"].data_vars.items()}, target


def _ranks(truth: Values, target: Target, rng: np.random.Generator) -> tuple[dict[str, int], bool]:
    run = target.sample(600, 2, int(rng.integers(2**31)), DEFAULT_TUNE, None)
    draws = evenly(merged_chains(run.values), DRAWS_RANKED)
    both = {name: np.concatenate([truth[name][None], draws[name]]) for name in target.variables}
    _, likelihood = target.terms(both, (DRAWS_RANKED + 1,))
    series = target.layout.flatten(both, lead=1)
    series[_LOG_LIKELIHOOD] = likelihood.reshape(DRAWS_RANKED + 1, -1).sum(axis=1)
    ranks = {
        label: int((v[1:] < v[0]).sum() + rng.integers((v[1:] == v[0]).sum() + 1))
        for label, v in series.items()
    }
    # Ranks need far fewer effective draws than summaries do.
    state = run.convergence
    return ranks, not (
        np.max(state.r_hat) < 1.05 and state.effective >= 100 and not state.divergences
    )


def _p_values(ranks: Array) -> list[float]:
    possible = special.ndtri((np.arange(DRAWS_RANKED + 1) + 0.5) / (DRAWS_RANKED + 1))
    by_moment = [
        2 * special.ndtr(-abs(score[ranks].mean() - score.mean()) * len(ranks) ** 0.5 / score.std())
        for score in (possible, abs(possible))
    ]
    counts = np.bincount(ranks * BINS // (DRAWS_RANKED + 1), minlength=BINS)
    return [*by_moment, stats.chisquare(counts).pvalue]


def _judged(ranks: Any, unconverged: int, failed: int) -> Ranking:
    p_values = [_p_values(ranks[label].to_numpy()) for label in ranks]
    table = pd.DataFrame(p_values, index=ranks.columns, columns=["location", "spread", "shape"])
    limit, smallest, runs = FALSE_ALARM_RATE / table.size, table.min(axis=None), len(ranks)
    label, aspect = table.stack().idxmin()
    table["passed"] = (table >= limit).all(axis=1)
    verdict: Verdict
    if failed > 0.02 * runs:
        verdict, reason = "inconclusive", f"{counted(failed, 'run')} gave no posterior."
    elif smallest < limit:
        verdict = "disagree"
        reason = f"The ranks of {label} are not uniform in {aspect} (p = {smallest:.1g})."
    elif unconverged > _MAX_UNCONVERGED * runs:
        verdict, reason = "inconclusive", f"The chains were poor in {unconverged} of {runs} runs."
    elif runs < _MIN_RUNS:
        verdict, reason = (
            "inconclusive",
            f"{counted(runs, 'run')} cannot show much; use {_MIN_RUNS} or more.",
        )
    else:
        shift = (special.ndtri(0.9) - special.ndtri(limit / 2)) / runs**0.5
        verdict = "agree"
        reason = (
            f"Ranks are uniform over {runs} runs. A bias of about {shift:.2f} posterior sd would "
            "have been caught."
        )
    return Ranking(verdict, reason, ranks, table, unconverged, failed)
