"""A built-in estimator on its data."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Seed
from bayes_est.base.arrays import Values
from bayes_est.errors import DataError, ImproperPrior, ModelError, NotConjugate, listing
from bayes_est.model import intake
from bayes_est.model.alignment import aligned
from bayes_est.model.family import Estimator
from bayes_est.inference.problem import Fit
from bayes_est.conjugate.law import Law
from bayes_est.base.lazy import xr
from bayes_est.storage.record import History
from bayes_est.results.degenerate import DegenerateEstimate
from bayes_est.results.estimate import Estimate, by_name
from bayes_est.results.exact import ExactPosterior, improper_groups
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import EstimatorOutcomes, require_room
from bayes_est.results.posterior import generator, require_counts
from bayes_est.base.text import counted
from bayes_est.statistics.digest import Digest

if TYPE_CHECKING:
    from bayes_est.engine.blueprint import Blueprint
    from bayes_est.inference.target import Target


class EstimatorFit(Fit):
    outcomes: EstimatorOutcomes
    history = History()

    def __init__(self, estimator: Estimator, digest: Digest) -> None:
        if "shared" in estimator.arguments and digest.groups is None:
            raise ModelError("shared= pools a parameter across groups, so it needs by=.")
        self.n = int(digest.n) if float(digest.n).is_integer() else digest.n
        self.n_missing, self.groups = digest.n_missing, digest.groups
        self.labels = estimator.vector_labels(digest.labels)
        """The categories, features or coefficients along which vector parameters run."""
        if not self._is_shapeless and digest.labels != ():
            estimator = aligned(estimator, self.groups, self.labels)
        self.estimator, self.digest = estimator, digest
        self.title = str(estimator)
        self.outcomes = EstimatorOutcomes(estimator, digest)
        self._shapes, self.outcomes.prior_groups = self.outcomes.shapes, self.prior_groups
        self.has_proper_prior = estimator.has_proper_prior
        self.layout = Layout(self._shapes.dims, self._shapes.coords)
        if not self._is_shapeless:
            _ = self._shapes.per_group_numbers  # refuses priors that do not fit the data

    @classmethod
    def of(cls, estimator: Estimator, data: Any, **columns: Any) -> EstimatorFit:
        estimator, columns = estimator.with_row_values(columns)
        return cls(estimator, intake.digest(estimator, data, **columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.estimator, self.digest), {"history": self.history}

    def update(
        self, data: Any, y: Any = None, *, weights: Any = None, by: Any = None, **extras: Any
    ) -> EstimatorFit:
        """A new fit, equal to one fit of all the data so far. A regression takes `X, y`."""
        from bayes_est.model import batches as sources

        summarise = sources.digest_batches if sources.is_batched(data) else intake.digest
        batch = summarise(self.estimator, data, weights=weights, by=by, y=y, **extras)
        if by is None and self.groups is not None and batch.n_rows + batch.n_missing:
            raise DataError("This fit has groups, so update needs by= as well.")
        for name in set(self.extras_used) - set(batch.units):
            if extras.get(name) is None and batch.n_rows:
                raise DataError(
                    f"This fit has {name}=, so update needs it as well: one number, or one for "
                    "each row."
                )
        return self._with(batch, History())

    def _with(self, batch: Digest, history: History) -> EstimatorFit:
        fit = EstimatorFit(self.estimator, intake.merge(self.estimator, self.digest, batch))
        fit.history = self.history.merge(history)
        return fit

    def merge(self, other: EstimatorFit) -> EstimatorFit:
        """A new fit of the data of both. The prior counts once."""
        if getattr(other, "estimator", None) != self.estimator:
            theirs = getattr(other, "title", type(other).__name__)
            raise ModelError(f"Only fits of one estimator merge, not {self.title} and {theirs}.")
        return self._with(other.digest, other.history)

    @property
    def extras_used(self) -> tuple[str, ...]:
        return self.digest.units or self.estimator.extras_used(self.digest.statistic)

    @property
    def _is_shapeless(self) -> bool:
        return self.labels == () or self.groups == ()

    def _require_shape(self) -> None:
        if self._is_shapeless:
            raise DataError(
                "There are no rows yet, so the columns, categories or groups are unknown."
            )
        if self.estimator.label_dim == "category" and self._shapes.width < 2:
            raise DataError(
                f"The only category is {listing(self.labels or ())}. "
                "Declare the others with categories=."
            )

    def complete(self, values: Values) -> Values:
        return self.estimator.complete(values) | self.estimator.as_stated(values)

    def events_behind(self, name: str, flags: Array) -> str:
        if "censored" not in self.estimator.extras:
            return ""
        s: Any = self.digest.statistic
        events = s.events.reshape(len(s.count), -1).sum(axis=1)
        if "group" not in self.layout.dims.get(name, ()):
            return f" The data hold {counted(events.sum(), 'event')}."
        groups = self.groups or ()
        each = (f"{groups[i]} has {counted(events[i], 'event')}" for i in np.flatnonzero(flags))
        return f" Group {listing(each)}."

    def exact(self) -> ExactPosterior:
        return self._exact

    @cached_property
    def _exact(self) -> ExactPosterior:
        self._require_shape()
        return ExactPosterior(self.outcomes, self.layout)

    def _law(self, estimator: Estimator) -> Law | None:
        """The closed-form posterior under this estimator's priors, proper or not."""
        self._require_shape()
        try:
            return estimator.updated(estimator.prior_law(self._shapes.width), self.digest.shaped)
        except NotConjugate:
            return None

    def _blueprint(self, estimator: Estimator, digest: Digest | None = None) -> Blueprint:
        from bayes_est.engine.blueprint import Blueprint

        self._require_shape()
        return Blueprint(estimator, digest or self.digest)

    @property
    def model(self) -> Any:
        """The `pm.Model`, yours to extend: the fit's own results never read this copy."""
        return self._model

    @cached_property
    def _model(self) -> Any:
        return self.build_model()

    def build_model(self) -> Any:
        """Row by row where the fit holds every row, otherwise collapsed."""
        rows = self.digest.rows if self.digest.has_all_rows else None
        return self._blueprint(self.estimator).user_model(rows or None)

    def truncated_prior(self) -> Any:
        estimator, digest = self.estimator, self.digest

        def overflows(form: str) -> bool:
            prior, domain = estimator.priors[form], estimator.parameter(form).domain
            lower, upper = prior.support() or (-np.inf, np.inf)
            if prior.hierarchical or np.any(lower < domain.lower) or np.any(upper > domain.upper):
                return True
            ends = (estimator.known | {form: end} for end in (lower, upper))
            return len(estimator.unknowns) == 1 and not all(
                map(np.all, map(estimator.possible, ends))
            )

        if not any(map(overflows, estimator.priors)):
            return None
        nothing = digest.statistic.take(slice(0)).spread(np.arange(0), len(digest.statistic.count))
        rows = digest.rows and digest.rows[:0]
        empty = replace(digest, statistic=nothing, n=0.0, n_rows=0, rows=rows)
        return self._blueprint(estimator, empty).density(one_mode=False)

    def log_priors(self, draws: Values) -> Values:
        from bayes_est.recognise.graph import ModelGraph

        graph = ModelGraph(self._blueprint(self.estimator).user_model(None))
        # A group without a posterior is NaN. Any value will do for it, as it is independent.
        known = {
            rv.name: np.where(np.isnan(draws[rv.name]), centre, draws[rv.name])
            for rv, centre in graph.trace.unknown.items()
        }
        return graph.densities.of_unknowns(known)

    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        from bayes_est.engine.forward import draw_prior

        return draw_prior(self._blueprint(self.estimator), draws, rng)

    def _target_of(
        self, estimator: Estimator, hopeless: Array, why: str, digest: Digest | None = None
    ) -> Target:
        from bayes_est.inference.target import Target

        law = self._law(estimator)
        blueprint = self._blueprint(estimator, digest)
        density = blueprint.density(one_mode=law is not None and law.unimodal)
        layout = Layout(blueprint.shapes.dims, blueprint.shapes.coords)
        groups = self.groups if blueprint.shapes.independent_groups else None
        copies = np.flatnonzero(hopeless if groups is not None else np.any(hopeless))
        return Target(density, layout, groups, dict.fromkeys(copies.tolist(), why))

    def target(self) -> Target:
        return self._target

    @cached_property
    def _target(self) -> Target:
        estimator, law = self.estimator, self._law(self.estimator)
        if law is not None:
            improper = ~np.asarray(law.proper)
        elif self._shapes.independent_groups:
            improper = estimator.improper(self.digest.statistic)
        else:
            improper = estimator.improper(self.digest.statistic.pooled().take(0))
        improper_groups(estimator, self.digest, improper)
        return self._target_of(estimator, improper, "its posterior is improper")

    def _maximum(self, estimator: Estimator, advice: str) -> Target:
        """Where the closed form knows that no maximum exists, that is a better reason than a
        failed search, and it keeps one group from holding up the rest."""
        hopeless: Array = False
        if (law := self._law(estimator)) is not None and law.unimodal:
            batch = np.shape(law.proper)
            gaps = [np.isnan(value).reshape(*batch, -1).any(-1) for value in law.mode().values()]
            hopeless = np.any(gaps, axis=0)
        digest = replace(self.digest, statistic=estimator.without_ties(self.digest.statistic))
        return self._target_of(estimator, hopeless, advice, digest)

    def _degenerate(self, estimator: Estimator, method: str) -> Estimate | None:
        """For data that fit perfectly: the rest are found with the spread held at one."""
        self._require_shape()
        if self.groups is not None or not estimator.degenerate(self.digest.shaped):
            return None
        spread = estimator.form_of(estimator.parameter("variance"))
        held = EstimatorFit(estimator.flat.replace(**{spread: 1.0}), self.digest).mle()
        with np.errstate(divide="ignore"):
            limit = self.complete({**held, "variance": np.float64(0)})
        return DegenerateEstimate(
            method, limit, held, estimator.unknowns, self.layout, self.outcomes
        )

    def _maximum_likelihood(self) -> Estimate:
        if degenerate := self._degenerate(self.estimator.flat, "MLE"):
            return degenerate
        why = f"the likelihood is unbounded or flat. It needs {self.estimator.lacking(self.digest)}"
        target = self._maximum(self.estimator.flat, why)
        # A flat prior on shares is a proper density, whose constant is no part of the likelihood.
        constant, _ = target.density.terms(target.density.guesses[0])
        return self._estimate(target, "MLE", log_prior=float(constant[0]))

    def _maximum_posterior(self) -> Estimate:
        if degenerate := self._degenerate(self.estimator, "MAP"):
            return degenerate
        why = (
            "the posterior density is unbounded or flat. It needs a prior that is bounded at the "
            f"ends of its range, or {self.estimator.lacking(self.digest)}"
        )
        return self._estimate(self._maximum(self.estimator, why), "MAP")

    def _estimate(self, target: Target, method: str, log_prior: float = 0.0) -> Estimate:
        estimate, kinked = target.estimate(method, self.outcomes, log_prior), self.estimator.kinked
        estimate.se = by_name({k: v * np.nan if k in kinked else v for k, v in estimate.se.items()})
        return estimate

    def closed_form_mle(self) -> Values | None:
        law = self._law(self.estimator.flat)
        return None if law is None else self.estimator.flat.complete(law.mode())

    def prior_predictive(self, draws: int = 500, seed: Seed = None) -> Any:
        """Parameters from the prior, and data like the rows that the fit holds, as a DataTree."""
        require_counts(draws=draws)
        if not self.estimator.has_proper_prior:
            raise ImproperPrior(
                f"The prior of {self.estimator} is improper, so it cannot be drawn from. "
                f"State a proper one, such as {self.estimator.suggestion}."
            )
        rng, rows = generator(seed), self.outcomes.kept_rows()
        require_room(draws, rows.y.size)
        values = self.prior_draws(draws, rng)
        replicates = self.outcomes.replicate(values, rows, rng)
        layout = self.outcomes.layout(rows)
        groups = {
            "prior": self.layout.dataset({name: value[None] for name, value in values.items()}),
            "prior_predictive": layout.dataset({"y": replicates[None]}),
            "observed_data": layout.dataset({"y": rows.y.astype(replicates.dtype)}, lead=()),
        }
        return xr.DataTree.from_dict(groups)
