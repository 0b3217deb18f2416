"""A block: a likelihood's statistics, the unknowns that they bear on, and their conjugate prior."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.certain import Certain
from bayes_est.conjugate.law import Law
from bayes_est.distributions.derived import elements
from bayes_est.errors import NotConjugate
from bayes_est.statistics.leave_one_out import leave_one_out
from bayes_est.statistics.rows import Rows


class Likelihood(Protocol):
    """What a block asks of a family."""

    @property
    def kind(self) -> str: ...

    @property
    def flat(self) -> Likelihood: ...

    def prior_law(self, width: int) -> Law: ...
    def statistics(self, rows: Rows) -> Any: ...
    def updated(self, prior: Any, s: Any) -> Law: ...
    def log_evidence(self, prior: Any, s: Any) -> Array: ...
    def predictive(self, law: Any, **conditions: Array) -> Frozen: ...
    def conditions(self, rows: Rows) -> Values: ...
    def row_log_density(self, distribution: Frozen, rows: Rows) -> Array: ...
    def complete(self, values: Values) -> Values: ...


@dataclass(frozen=True, eq=False)
class Binding:
    """Where the result `name` lies within the law's variable `key`."""

    name: str
    key: str
    core: tuple[int, ...]
    """The shape of the law's variable in one group."""
    index: Array | None = None
    """Shaped as the result: flat positions in the law's variable. None for all, in order."""


@dataclass(frozen=True, eq=False)
class Observation:
    """One observed variable, as a family sees it."""

    name: str
    estimator: Likelihood
    statistic: Any
    rows: Rows | None
    log_jacobian: Array
    """For each row, or one for all: what its log density gains in the user's own units."""


@dataclass(frozen=True, eq=False)
class Block:
    """Values are named as results are, and lead with `lead`."""

    unknowns: Sequence[Binding]
    batch: tuple[int, ...]
    """The shape of the independent copies of the law."""
    width: int
    prior: Law
    observations: Sequence[Observation]
    forms: Sequence[Binding] = ()
    """Other results that the law has marginals of, as sigma is beside a variance."""
    certain: Values | None = None
    """Where data that fit perfectly put all the mass."""

    def after(self, observations: Iterable[Observation], prior: Law | None = None) -> Law:
        law = self.prior if prior is None else prior
        for each in observations:
            law = each.estimator.updated(law, each.statistic)
        return law

    @cached_property
    def law(self) -> Law:
        """The posterior, proper or not."""
        return Certain(self.certain) if self.certain else self.after(self.observations)

    @cached_property
    def posterior(self) -> Law:
        """With NaN for the copies that are improper."""
        return self.law.masked()

    @cached_property
    def log_evidence(self) -> float:
        total = 0.0
        for position, each in enumerate(self.observations):
            before = self.after(self.observations[:position])
            total += np.sum(each.estimator.log_evidence(before, each.statistic))
            total += np.broadcast_to(each.log_jacobian, len(each.rows or "y")).sum()
        return float(total)

    @property
    def cancelled(self) -> float:
        """The size of the terms whose difference the evidence is."""
        return float(sum(abs(each.statistic.log_base).sum() for each in self.observations))

    def named(self, values: Values, lead: tuple[int, ...] = ()) -> Values:
        """From the law's variables to the unknowns."""

        def picked(b: Binding) -> Array:
            if b.index is None:
                return values[b.key]
            whole = np.broadcast_to(values[b.key], lead + self.batch + b.core)
            return whole.reshape(*lead, -1)[..., b.index]

        return {b.name: picked(b) for b in self.unknowns}

    def unnamed(self, values: Values, lead: tuple[int, ...] = ()) -> Values:
        stated = {b.key: values[b.name] for b in self.unknowns if b.index is None}
        for b in self.unknowns:
            if b.index is not None:
                whole = stated.setdefault(b.key, np.empty(lead + self.batch + b.core))
                whole.reshape(*lead, -1)[..., b.index] = values[b.name]
        return stated

    def marginals(self) -> dict[str, Frozen]:
        own = self.posterior.marginals()
        return {
            b.name: own[b.key]
            if b.index is None
            else elements(own[b.key], self.batch + b.core, b.index)
            for b in (*self.unknowns, *self.forms)
        }

    def group_marginals(self, name: str) -> Callable[[Array], Frozen] | None:
        """If the result runs along the copies: from their positions to their marginal."""
        for b in (*self.unknowns, *self.forms):
            if (
                b.name == name
                and self.batch
                and (b.index is None or b.index.shape == self.batch + b.core)
            ):
                return lambda copies, key=b.key: self.posterior.take(copies).marginals()[key]  # type: ignore[misc]
        return None

    def flat_mode(self) -> Values:
        """The MLE, for checking the optimiser and never in place of it."""
        try:
            flat = self.observations[0].estimator.flat.prior_law(self.width)
        except NotConjugate:
            return {}
        return self.named(self.after(self.observations, flat).mode())

    def uniforms(self, values: Values, lead: tuple[int, ...]) -> Values:
        """Conditional CDFs, which are independent uniforms if the values follow the posterior."""
        uniforms, found = self.posterior.uniforms(self.unnamed(values, lead)), {}
        for b in self.unknowns:
            if (value := uniforms.get(b.key)) is not None:
                whole = b.index is not None and value.shape == lead + self.batch + b.core
                found[b.name] = value.reshape(*lead, -1)[..., b.index] if whole else value
        return found

    def left_out(
        self, observation: Observation, rows: Rows, also: Sequence[Observation] = ()
    ) -> Array:
        """Each row's log density without that row of this variable, or of those in `also`."""
        estimator, grouped = observation.estimator, rows.group is not None
        prior = self.after(o for o in self.observations if o is not observation and o not in also)
        if grouped:  # the update gives every hyperparameter an axis over the groups
            prior = self.law.without_own_group(
                estimator.updated(prior, estimator.statistics(rows[:0]))
            )
        rests, densities = [_rest_by_row(each, rows.codes) for each in also], np.empty(len(rows))
        for positions, others in leave_one_out(rows, estimator.statistics):
            part = rows[positions]
            law = prior.take(part.codes) if grouped else prior
            for each, rest in zip(also, rests, strict=True):
                law = each.estimator.updated(law, rest.take(positions))
            law = estimator.updated(law, others).masked()
            predictive = estimator.predictive(law, **estimator.conditions(part))
            densities[positions] = estimator.row_log_density(predictive, part)
        return densities + observation.log_jacobian


def _rest_by_row(observation: Observation, codes: Array) -> Any:
    """For each row, the statistic of this variable in the group `codes` names, without that row."""
    rows, summarise = observation.rows, observation.estimator.statistics
    assert rows is not None
    elsewhere = np.flatnonzero(rows.codes != codes)
    rest = summarise(rows).take(codes[elsewhere]).spread(elsewhere, len(rows))
    for positions, others in leave_one_out(rows, summarise):
        own = np.flatnonzero(rows.codes[positions] == codes[positions])
        rest = rest.merge(others.take(own).spread(positions[own], len(rows)))
    return rest
