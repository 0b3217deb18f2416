"""The estimates of many replicates at once, and whether their intervals hold the truth."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Values, expand
from bayes_est.checks.study.curvature import STANDARD_ERRORS
from bayes_est.checks.study.design import Design
from bayes_est.conjugate.law import Law
from bayes_est.distributions.averaged import Drawn
from bayes_est.errors import (
    BayesEstError,
    ImproperPosterior,
    ModelError,
    NoOptimum,
    NotConjugate,
    listing,
)
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.problem import Problem
from bayes_est.results.layout import merged_chains

METHODS = ("mle", "map", "bayes")
_RANK_DRAWS = 199
_UNKNOWNS_SAMPLED_AT_ONCE = 100
_WORST_R_HAT, _LEAST_EFFECTIVE = 1.05, 100


@dataclass(frozen=True, eq=False)
class Answers:
    """By parameter, arrays that lead with the replicates. NaN where a replicate has none."""

    estimates: Values
    covers: Values
    """1 where the interval holds the truth, and 0 where it does not."""
    divergences: int = 0

    @classmethod
    def joined(cls, parts: Sequence[Answers]) -> Answers:
        estimates, covers = (
            {name: np.concatenate([part[name] for part in each]) for name in each[0]}
            for each in ([part.estimates for part in parts], [part.covers for part in parts])
        )
        return cls(estimates, covers, sum(part.divergences for part in parts))


@dataclass(frozen=True, eq=False)
class Judge:
    design: Design
    truth: Values
    """Of the unknowns, in every form that results offer."""
    prob: float

    def built_in(self, method: str, fit: FamilyStatement, samples: Array, rng: Any) -> Answers:
        """`fit` has the samples as its groups."""
        estimator = fit.estimator.flat if method == "mle" else fit.estimator
        if (law := fit.law(estimator)) is not None:
            if method == "bayes":
                return self._exact(law.masked(), rng)
            if errors := STANDARD_ERRORS.get(type(law)):
                mode = fit.complete(estimator.complete(law.mode()))
                return self._wald(mode, errors(law, mode))
        # Groups would share their hyperparameters, and replicates share nothing.
        step = 1 if estimator.hierarchical else len(samples)
        if method == "bayes":
            size = sum(np.size(self.truth[form]) for form in estimator.unknowns)
            step = min(step, max(1, _UNKNOWNS_SAMPLED_AT_ONCE // size))
        parts = (samples[start : start + step] for start in range(0, len(samples), step))
        return Answers.joined([self._by_engine(method, part, rng) for part in parts])

    def _blank(self, replicates: int) -> Values:
        return {k: np.full((replicates, *np.shape(v)), np.nan) for k, v in self.truth.items()}

    def _wald(self, values: Mapping[str, Array], errors: Mapping[str, Array]) -> Answers:
        z = special.ndtri((1 + self.prob) / 2)
        covers = {
            name: np.where(errors[name] > 0, abs(values[name] - true) <= z * errors[name], np.nan)
            for name, true in self.truth.items()
        }
        return Answers({name: values[name] for name in self.truth}, covers)

    def _central(self, level: Array) -> Array:
        """From the posterior probability below the truth."""
        return np.where(np.isnan(level), np.nan, abs(level - 0.5) <= self.prob / 2)

    def _level(self, draws: Array, true: Array, rng: np.random.Generator) -> Array:
        """The truth's rank among draws, spread so that its few values favour no interval."""
        rank = (draws < true).sum(axis=0)
        level = (rank + rng.random(rank.shape)) / (len(draws) + 1)
        return np.where(np.isnan(draws[0]), np.nan, level)

    def _exact(self, law: Law, rng: np.random.Generator) -> Answers:
        marginals, means, levels = law.marginals(), {}, {}
        for name, true in self.truth.items():
            if name not in marginals:
                means[name], levels[name] = self._drawn(law, name, rng)
                continue
            means[name] = marginals[name].mean()
            try:
                levels[name] = marginals[name].cdf(true)
            except NotConjugate:
                levels[name] = self._drawn(law, name, rng)[1]
        return Answers(means, {name: self._central(level) for name, level in levels.items()})

    def _drawn(self, law: Law, name: str, rng: np.random.Generator) -> tuple[Array, Array]:
        """The mean and the truth's level, from draws."""
        true, proper = self.truth[name], np.flatnonzero(law.proper)
        means, levels = (self._blank(len(law.proper))[name] for _ in range(2))
        step = max(1, 4096 // true.size)
        for some in (proper[start : start + step] for start in range(0, len(proper), step)):
            draws = self.design.estimator.complete(law.take(some).draw(rng, (_RANK_DRAWS,)))[name]
            means[some], levels[some] = Drawn(draws).mean(), self._level(draws, true, rng)
        return means, levels

    def _by_engine(self, method: str, samples: Array, rng: np.random.Generator) -> Answers:
        fit = self.design.fit(samples, grouped=len(samples) > 1)

        def by_replicate(values: Mapping[str, Array], lead: tuple[int, ...] = ()) -> Values:
            shapes = {name: (*lead, len(samples), *v.shape) for name, v in self.truth.items()}
            return {name: np.reshape(values[name], shape) for name, shape in shapes.items()}

        try:
            if method != "bayes":
                estimate = fit.maximum("MLE" if method == "mle" else "MAP")
                return self._wald(by_replicate(estimate), by_replicate(estimate.se))
            run = Problem(fit).run(draws=500, chains=2, seed=rng)
        except (NoOptimum, ImproperPosterior):
            return Answers(self._blank(len(samples)), self._blank(len(samples)))
        check = run.convergence
        settled = (check.r_hat < _WORST_R_HAT) & (check.ess_bulk > _LEAST_EFFECTIVE)
        unsettled = {label for label, ok in zip(check.labels, settled, strict=True) if not ok}
        good = np.ones(len(samples), dtype=bool)
        for name, chains in run.values.items():
            for label, index in fit.layout.elements(name, chains.shape[2:]):
                if label in unsettled:
                    good[index[0] if fit.groups else 0] = False
        estimates, covers = {}, {}
        for name, draws in by_replicate(merged_chains(run.values), (-1,)).items():
            draws = np.where(expand(good, draws.ndim - 2), draws, np.nan)
            estimates[name] = draws.mean(axis=0)
            covers[name] = self._central(self._level(draws, self.truth[name], rng))
        return Answers(estimates, covers, check.divergences)

    def users_own(self, title: str, function: Callable[[Array], Any], samples: Array) -> Answers:
        """Every parameter is listed; the study drops those that the function never names."""
        estimates, covers = self._blank(len(samples)), self._blank(len(samples))
        for i, sample in enumerate(self.design.as_users_see(samples)):
            try:
                returned = function(sample.copy())
            except (ArithmeticError, np.linalg.LinAlgError, BayesEstError):
                continue
            for key, value in self._by_name(title, returned).items():
                name = str(key).removesuffix("_interval")
                array = self._checked(title, name, value, is_interval=name != key)
                if name == key:
                    estimates[name][i] = array
                else:
                    inside = (array[0] <= self.truth[name]) & (self.truth[name] <= array[1])
                    covers[name][i] = np.where(np.isnan(array).any(axis=0), np.nan, inside)
        return Answers(estimates, covers)

    def _by_name(self, title: str, returned: Any) -> Mapping[str, Any]:
        if returned is None or isinstance(returned, Mapping):
            return returned or {}
        if len(self.truth) > 1:
            raise ModelError(
                f"The function {title!r} must say what it estimates, by returning a dict with "
                f"keys among {listing(self.truth)}."
            )
        return {next(iter(self.truth)): returned}

    def _checked(self, title: str, name: str, value: Any, is_interval: bool) -> Array:
        if name not in self.truth:
            raise ModelError(
                f"The function {title!r} returned {name!r}; the unknowns are {listing(self.truth)}."
            )
        shape = (2,) * is_interval + self.truth[name].shape
        try:
            array = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            array = np.empty(0)
        if array.shape != shape and not (array.ndim == 0 and np.isnan(array)):
            what = "a lower and an upper end" if is_interval else "numbers"
            raise ModelError(f"For {name}, {title!r} must return {what} of the shape {shape}.")
        return np.broadcast_to(array, shape)
