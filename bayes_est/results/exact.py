"""The closed-form posterior of a built-in estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.errors import ImproperPosterior, ImproperPrior, NoOptimum
from bayes_est.model.family import Estimator
from bayes_est.conjugate.certain import Certain
from bayes_est.distributions.base import as_distribution
from bayes_est.conjugate.shared import SharedSpread
from bayes_est.results.degenerate import DEGENERATE
from bayes_est.results.estimate import by_name
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import EstimatorOutcomes
from bayes_est.results.posterior import Posterior, about_rows, resolved
from bayes_est.base.text import counted
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.leave_one_out import leave_one_out


def improper_groups(estimator: Estimator, digest: Digest, improper: Array) -> tuple[Any, ...]:
    """The labels of the improper groups. Raises if there is no proper one."""
    if np.all(improper):
        subject = "The posterior" if np.ndim(improper) == 0 else "Every group's posterior"
        raise ImproperPosterior(
            f"{subject} is improper: with {counted(digest.n_rows, 'row')}, {estimator} does not "
            f"integrate to one. It needs {estimator.lacking(digest)}; or a proper prior, such as "
            f"{estimator.suggestion}."
        )
    return tuple((digest.groups or ())[i] for i in np.flatnonzero(improper))


class ExactPosterior(Posterior):
    source = "exact"
    outcomes: EstimatorOutcomes

    def __init__(self, outcomes: EstimatorOutcomes, layout: Layout) -> None:
        self._estimator, self._digest = estimator, digest = outcomes.estimator, outcomes.digest
        self.prior = estimator.prior_law(outcomes.shapes.width)
        law = estimator.updated(self.prior, digest.shaped)
        if digest.groups is None and not law.proper and (at := estimator.degenerate(digest.shaped)):
            with np.errstate(divide="ignore"):
                law = Certain(estimator.complete(estimator.as_stated(at)))
        self.degenerate = isinstance(law, Certain)
        """Whether the data fit perfectly, so that all the mass is at one point."""
        self.improper_groups = improper_groups(estimator, digest, ~np.asarray(law.proper))
        self.law = law.masked()
        """The posterior's type and hyperparameters."""
        marginals = self.law.marginals()
        super().__init__({name: marginals[name] for name in layout.dims}, layout, outcomes)

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        mode = self.law.mode()
        if all(np.isnan(value).all() for value in mode.values()):
            raise NoOptimum("The posterior has no single mode: its density is unbounded or flat.")
        return by_name(self._estimator.complete(mode))

    @property
    def log_evidence(self) -> float:
        if not self._estimator.has_proper_prior:
            raise ImproperPrior(
                f"The evidence is undefined, because the prior of {self._estimator} is improper. "
                f"State a proper one, such as {self._estimator.suggestion}."
            )
        return resolved(self.unchecked_log_evidence, abs(self._digest.statistic.log_base).sum())

    @property
    def unchecked_log_evidence(self) -> float:
        return float(np.sum(self._estimator.log_evidence(self.prior, self._digest.shaped)))

    def predictive(self, X: Any = None, group: Any = None, **conditions: Any) -> Frozen:
        law = self.law if group is None else self.law.take(self.outcomes.group_index(group))
        given, _ = self.outcomes.conditions(group, conditions | {"X": X})
        predictive = as_distribution(self._estimator.predictive(law, **given))
        return self._estimator.labelled(predictive, self._digest.labels)

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """Exact. A row without which the posterior is improper is NaN; a warning lists it."""
        estimator, rows = self._estimator, self.outcomes.countable_rows(data, **columns)
        prior = self.prior
        shared = isinstance(self.law, SharedSpread)
        if per_group := shared or bool(self.outcomes.shapes.per_group_numbers):
            prior = estimator.updated(prior, estimator.statistics(rows[:0]))
        if isinstance(self.law, SharedSpread) and isinstance(prior, SharedSpread):
            prior = self.law.priors_given_the_others(prior.each)
        densities = np.empty(len(rows))
        for positions, others in leave_one_out(rows, estimator.statistics):
            part = rows[positions]
            law = estimator.updated(prior.take(part.codes) if per_group else prior, others).masked()
            predictive = estimator.predictive(law, **estimator.conditions(part))
            densities[positions] = estimator.row_log_density(predictive, part)
        return densities, about_rows(
            np.isnan(densities), "the posterior of the other rows is improper: NaN"
        )

    def group_marginals(self, name: str) -> Callable[[Array], Frozen] | None:
        if not self.outcomes.shapes.independent_groups:
            return None
        return lambda groups: self.law.take(groups).marginals()[name]

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        heading, rows = super()._tabulate(most)
        return heading + DEGENERATE * self.degenerate, rows

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        return self._estimator.complete(self.law.draw(rng, (chains, draws)))
