"""One independent part of a classifier's posterior, by closed form or by PyMC."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array, Numbers, Values, count_of
from bayes_est.classify.core.decisions import Rule
from bayes_est.classify.core.targets import ClassTally
from bayes_est.conjugate.law import Law
from bayes_est.errors import ConvergenceWarning, NoReference
from bayes_est.families.categorical import Categorical
from bayes_est.model.family import Family
from bayes_est.priors.prior import Prior
from bayes_est.results.convergence import Run
from bayes_est.results.layout import evenly, merged_chains
from bayes_est.statistics.digest import ROWS_KEPT, Digest
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Counts

DRAWS_AVERAGED = 4000


@dataclass(frozen=True)
class Method:
    """How answers are to be reached."""

    rule: Rule
    engine: str
    seed: int

    @property
    def plugs_in(self) -> bool:
        return self.rule in ("map", "mle")

    def concentration(self, smoothing: Numbers) -> Array:
        """Under the MAP rule smoothing adds to a flat prior, so that the mode exists."""
        return np.add(smoothing, self.rule == "map")


@dataclass(frozen=True, eq=False)
class Part:
    """An estimator on its statistics. No unknown is common to two parts, so sampling or
    maximising each by itself is sampling or maximising the whole model."""

    name: str
    fit: Fit
    method: Method

    @property
    def estimator(self) -> Family:
        return self.fit.estimator

    @property
    def seed(self) -> int:
        return (self.method.seed + crc32(self.name.encode(errors="replace"))) % 2**31

    @cached_property
    def closed_form(self) -> Law | None:
        """The posterior, proper or not; under the MLE rule, that of flat priors."""
        estimator = self.estimator.flat if self.method.rule == "mle" else self.estimator
        return self.fit.reduced().law(estimator)

    @property
    def law(self) -> Law | None:
        """The closed form, if that is the way to the answers."""
        return None if self.method.engine == "pymc" else self.closed_form

    def theta(self, values: Values) -> Values:
        """Every parameter in every form, known ones included."""
        return self.estimator.known | self.estimator.complete(values)

    @cached_property
    def point(self) -> Values:
        """The unknowns at their maximum; NaN for a group that has none."""
        if self.closed_form is not None:
            mode = self.closed_form.mode()
            if self.law is not None or all(np.isnan(value).all() for value in mode.values()):
                return mode
        estimate = self.fit.mle() if self.method.rule == "mle" else self.fit.map()
        return {name: np.asarray(estimate[name]) for name in self.estimator.unknowns}

    @cached_property
    def run(self) -> Run:
        run = self.fit.problem.run_long_enough(self.seed)
        if problems := run.convergence.problems:
            message = f"Do not rely on the draws for {self.name}: {'; '.join(problems)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return run

    @cached_property
    def sampled(self) -> Values:
        """Draws of the unknowns along one axis: by the best route, unless NUTS was asked for."""
        chains = None
        if self.method.engine != "pymc":
            with suppress(NoReference):
                rng = np.random.default_rng(self.seed)
                chains = self.fit.problem.analytic(rng).draw_values(rng, 1, DRAWS_AVERAGED)
        draws = merged_chains(chains or self.run.values)
        return evenly({name: draws[name] for name in self.estimator.unknowns}, DRAWS_AVERAGED)

    def mean(self, name: str) -> Array:
        """The posterior mean of shares, which is also their predictive."""
        if self.law is None:
            return self.sampled[name].mean(axis=0)
        return self.estimator.predictive(self.law).p

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        if self.law is not None:
            return self.law.masked().draw(rng, size)
        chosen = rng.integers(count_of(self.sampled), size=size)
        return {name: value[chosen] for name, value in self.sampled.items()}


@dataclass(frozen=True, eq=False)
class Shares:
    """The probability of each class before a row is seen."""

    tally: ClassTally
    stated: Array | None
    method: Method

    @cached_property
    def part(self) -> Part | None:
        """None where the shares are known."""
        classes, counts = self.tally.classes, self.tally.counts
        if self.stated is not None or len(classes) == 1:
            return None
        total = counts.sum(keepdims=True)
        present = np.flatnonzero(counts)
        rows = Rows({"y": present}, counts[present], width=len(classes))
        rows = rows.repeated() if rows.whole_weights and total[0] <= ROWS_KEPT else rows
        statistic = Counts(total, np.zeros(1), counts[None])
        digest = Digest(statistic, float(total[0]), len(rows), 0, None, classes, rows)
        estimator = Categorical(p=Prior("Dirichlet", a=self.method.concentration(1.0)))
        return Part("class", Fit.of(estimator, digest), self.method)

    @cached_property
    def expected(self) -> Array:
        if (part := self.part) is None:
            return np.ones(1) if self.stated is None else self.stated
        return part.point["p"] if self.method.plugs_in else part.mean("p")

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        if self.part is None:
            return np.broadcast_to(self.expected, (*size, len(self.expected)))
        return self.part.draw(rng, size)["p"]
