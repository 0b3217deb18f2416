"""An estimator on its statistics, as a statement."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_est.base.arrays import Array, Values, expand
from bayes_est.base.text import counted
from bayes_est.conjugate.block import Binding, Block, Observation
from bayes_est.conjugate.law import Law
from bayes_est.errors import (
    DataError,
    ImproperPosterior,
    ImproperPrior,
    ModelError,
    NotConjugate,
    listing,
)
from bayes_est.inference.closed_maximum import closed_maximum
from bayes_est.inference.notation import described
from bayes_est.inference.statement import Description, Statement
from bayes_est.model.alignment import aligned
from bayes_est.model.family import Family
from bayes_est.results.estimate import Estimate, by_name
from bayes_est.results.family_outcomes import FamilyOutcomes
from bayes_est.results.layout import Layout
from bayes_est.statistics.digest import Digest

if TYPE_CHECKING:
    from bayes_est.engine.blueprint import Blueprint
    from bayes_est.engine.density import Density
    from bayes_est.inference.reduced import Reduced
    from bayes_est.inference.target import Target
    from bayes_est.recognise.graph import ModelGraph

MAX_UNKNOWNS_SAMPLED, UNKNOWNS_KEPT = 600, 200


class FamilyStatement(Statement):
    outcomes: FamilyOutcomes

    def __init__(self, estimator: Family, digest: Digest) -> None:
        if "shared" in estimator.arguments and digest.groups is None:
            raise ModelError("shared= pools a parameter across groups, so it needs by=.")
        self.n = int(digest.n) if float(digest.n).is_integer() else digest.n
        self.n_rows, self.n_missing, self.groups = digest.n_rows, digest.n_missing, digest.groups
        self.labels = estimator.vector_labels(digest.labels)
        if not self.is_shapeless and digest.labels != ():
            estimator = aligned(estimator, self.groups, self.labels)
        self.estimator, self.digest = estimator, digest
        self.has_proper_prior = estimator.has_proper_prior
        self.outcomes, self.derived = FamilyOutcomes(estimator, digest), estimator.derived
        if "censored" in estimator.extras:
            self.n_events = float(digest.statistic.arrays()["events"].sum())
        self.layout = Layout(self.outcomes.shapes.dims, self.outcomes.shapes.coords)
        if not self.is_shapeless:
            _ = self.outcomes.shapes.per_group_numbers  # refuses priors that do not fit the data

    @cached_property
    def title(self) -> str:  # type: ignore[override]
        """Only when asked for: a wide prior is slow to write out."""
        return str(self.estimator)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        coords, dims = self.layout.coords, self.layout.dims
        own = {name: tuple(len(coords[dim]) for dim in each) for name, each in dims.items()}
        return own | self.target.shapes if self.estimator.hierarchical else own

    @cached_property
    def model(self) -> Any:
        return self.build_model()

    def build_model(self) -> Any:
        """Row by row where every row is held, otherwise collapsed."""
        rows = self.digest.rows if self.digest.has_all_rows else None
        return self._blueprint(self.estimator).user_model(rows or None)

    @cached_property
    def graph(self) -> ModelGraph:
        from bayes_est.recognise.graph import ModelGraph

        return ModelGraph(self.build_model())

    @property
    def description(self) -> Description:
        return described(self.estimator, self.digest)

    @property
    def units(self) -> tuple[str, ...]:
        """The columns that later rows must have too."""
        return self.digest.units or self.estimator.extras_used(self.digest.statistic)

    def complete(self, values: Values) -> Values:
        with np.errstate(divide="ignore"):  # a spread of zero has an infinite precision
            return self.estimator.complete(values) | self.estimator.as_stated(values)

    def powers(self, name: str) -> dict[str, float]:
        forms = self.complete({name: np.array(np.e)})
        return {k: round(float(np.log(v)), 9) for k, v in forms.items() if k not in self.derived}

    def block(self, estimator: Family) -> Block:
        """Under this estimator's priors, whether or not the posterior is proper."""
        self._require_shape()
        shapes, statistic = self.outcomes.shapes, self.digest.shaped
        prior = estimator.prior_law(shapes.width)
        bindings = {
            name: Binding(name, name, (shapes.width,) * sum(dim != "group" for dim in dims))
            for name, dims in shapes.dims.items()
            if name not in self.derived
        }
        unknowns = [bindings.pop(name) for name in estimator.unknowns]
        observation = Observation("y", estimator, statistic, self.digest.rows, np.zeros(1))
        batch = (shapes.copies,) if shapes.independent_groups else ()
        return Block(unknowns, batch, shapes.width, prior, [observation], list(bindings.values()))

    def law(self, estimator: Family) -> Law | None:
        """The closed form under this estimator's priors, proper or not, if there is one."""
        try:
            return self.block(estimator).law
        except NotConjugate:
            return None

    @cached_property
    def blocks(self) -> list[Block]:
        block, estimator = self.block(self.estimator), self.estimator
        if (
            self.groups is None
            and not block.law.proper
            and (at := estimator.degenerate(self.digest.shaped))
        ):
            block = replace(block, certain=self.complete(at))
        self._require_proper(~np.asarray(block.law.proper))
        return [block]

    def _require_proper(self, improper: Array) -> None:
        if np.all(improper):
            subject = "The posterior" if np.ndim(improper) == 0 else "Every group's posterior"
            raise ImproperPosterior(
                f"{subject} is improper: with {counted(self.n_rows, 'row')}, {self.estimator} does "
                f"not integrate to one. It needs {self.estimator.lacking(self.digest)}; or a "
                f"proper prior, such as {self.estimator.suggestion}."
            )

    def _improper(self) -> Array:
        statistic = self.digest.statistic
        if (law := self.law(self.estimator)) is not None:
            return ~np.asarray(law.proper)
        each = self.outcomes.shapes.independent_groups
        return self.estimator.improper(statistic if each else statistic.pooled().take(0))

    @cached_property
    def improper_groups(self) -> tuple[Any, ...]:
        if not self.outcomes.shapes.independent_groups:
            return ()
        return tuple((self.groups or ())[i] for i in np.flatnonzero(self._improper()))

    @property
    def effects(self) -> list[str]:
        grouped = [name for name, dims in self.layout.dims.items() if "group" in dims]
        return grouped if self.estimator.hierarchical else []

    @cached_property
    def target(self) -> Target:
        self._require_proper(improper := self._improper())
        return self._target_of(self.estimator, improper, "its posterior is improper")

    def require_proper_posterior(self) -> None:
        self._require_proper(self._improper())

    @cached_property
    def reduced(self) -> Reduced | None:
        from bayes_est.inference.reduced import Reduced

        separate = self.outcomes.shapes.independent_groups
        if separate or not (self.estimator.hierarchical or self.digest.has_all_rows):
            return None
        return Reduced.for_posterior(self.graph, self.target.layout, dict)

    def _target_of(
        self, estimator: Family, hopeless: Array, why: str, digest: Digest | None = None
    ) -> Target:
        from bayes_est.inference.target import Target

        law = self.law(estimator)
        blueprint = self._blueprint(estimator, digest)
        density = blueprint.density(one_mode=law is not None and law.unimodal)
        layout = Layout(blueprint.shapes.dims, blueprint.shapes.coords)
        groups = self.groups if blueprint.shapes.independent_groups else None
        copies = np.flatnonzero(hopeless if groups is not None else np.any(hopeless))
        return Target(density, layout, groups, dict.fromkeys(copies.tolist(), why))

    def maximum(self, method: Literal["MLE", "MAP"]) -> Estimate:
        self.require_unknowns()
        estimator = self.estimator.flat if method == "MLE" else self.estimator
        if degenerate := self._degenerate(estimator, method):
            return degenerate
        if method == "MAP" and estimator.hierarchical and self.graph.latent:
            from bayes_est.inference.reduced import marginal_maximum

            return marginal_maximum(self.graph, method, self.target.layout, self.outcomes, dict)
        why = "the likelihood is unbounded or flat. It needs"
        if method == "MAP":
            why = (
                "the posterior density is unbounded or flat. It needs a prior that is bounded at "
                "the ends of its range, or"
            )
        target = self._summit(estimator, f"{why} {self.estimator.lacking(self.digest)}")
        if wide := closed_maximum(
            method, self.law(estimator), target, self.complete, self.outcomes
        ):
            return wide
        # A flat prior on shares is a proper density, whose constant is no part of the likelihood.
        constant = target.density.terms(target.density.guesses[0])[0][0] if method == "MLE" else 0.0
        estimate, kinked = target.estimate(method, self.outcomes, constant), estimator.kinked
        errors = {k: v * np.nan if k in kinked else v for k, v in estimate.se.items()}
        estimate.se = by_name(errors, self.layout)
        return estimate

    def require_proper_prior(self, consequence: str) -> None:
        if not self.has_proper_prior:
            raise ImproperPrior(
                f"The prior of {self.estimator} is improper, so {consequence}. "
                f"State a proper one, such as {self.estimator.suggestion}."
            )

    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        estimator = self.estimator

        def allowed(values: Values) -> Array:
            # Shared variables must broadcast against those by group.
            most = max(map(np.ndim, values.values()))
            alike = {name: expand(value, most - value.ndim) for name, value in values.items()}
            checks = [estimator.possible(estimator.known | alike)]
            for form in estimator.priors:
                domain = estimator.parameter(form).domain
                checks.append((values[form] >= domain.lower) & (values[form] <= domain.upper))
            return np.all(
                [np.reshape(each, (draws, -1)).all(axis=1) for each in checks if np.ndim(each)]
                or [np.ones(draws, dtype=bool)],
                axis=0,
            )

        return self.graph.prior_draws(draws, rng, allowed)

    def on_own_rows(self, proper_only: bool) -> FamilyStatement | None:
        estimator, digest, own = self.estimator, self.digest, self
        if not digest.rows:
            return None
        if not digest.has_all_rows:
            statistic = estimator.statistics(digest.rows)
            own = FamilyStatement(
                estimator, replace(digest, statistic=statistic, n_rows=len(digest.rows))
            )
        if not (proper_only and own.improper_groups):
            return own
        proper = ~own._improper()
        return FamilyStatement(estimator, own.digest.only_groups(proper)) if proper.any() else None

    def sampled_part(self) -> FamilyStatement:
        shapes, digest = self.outcomes.shapes, self.digest
        if not shapes.independent_groups or shapes.per_group_numbers:
            return self
        size, proper = self.target.live.size, np.flatnonzero(~self._improper())
        kept = np.zeros(shapes.copies, dtype=bool)
        kept[proper[np.linspace(0, len(proper) - 1, max(2, UNKNOWNS_KEPT // size)).astype(int)]] = (
            True
        )
        if size * len(proper) <= MAX_UNKNOWNS_SAMPLED or kept.all():
            return self
        if digest.has_all_rows:
            return FamilyStatement(self.estimator, digest.only_groups(kept))
        statistic, rows = digest.statistic.take(kept), digest.rows and digest.only_groups(kept).rows
        n, groups = float(statistic.count.sum()), tuple(compress(self.groups or (), kept))
        # The number of rows in these groups is unknown; it only has to say that some are missing.
        n_rows = max(round(n), len(rows or ()) + 1)
        part = replace(
            digest, statistic=statistic, groups=groups, rows=rows or None, n=n, n_rows=n_rows
        )
        return FamilyStatement(self.estimator, part)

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

    def truncated_prior(self) -> Density | None:
        estimator, digest = self.estimator, self.digest
        if estimator.hierarchical:
            return self.graph.truncated_prior()

        def overflows(form: str) -> bool:
            prior, domain = estimator.priors[form], estimator.parameter(form).domain
            lower, upper = prior.support() or (-np.inf, np.inf)
            if np.any(lower < domain.lower) or np.any(upper > domain.upper):
                return True
            ends = (estimator.known | {form: np.asarray(end)} for end in (lower, upper))
            return len(estimator.unknowns) == 1 and not all(
                map(np.all, map(estimator.possible, ends))
            )

        if not any(map(overflows, estimator.priors)):
            return None
        return self._blueprint(estimator, digest.emptied()).density(one_mode=False)

    @property
    def is_shapeless(self) -> bool:
        return self.labels == () or self.groups == ()

    def require_unknowns(self) -> None:
        if not self.estimator.unknowns:
            raise ModelError(
                f"{self.estimator} has nothing to estimate: give a prior, or leave a parameter "
                "unstated. As it is, its exact() has an evidence and a predictive, for be.compare."
            )

    def _require_shape(self) -> None:
        if self.is_shapeless:
            raise DataError(
                "There are no rows yet, so the columns, categories or groups are unknown."
            )
        if self.estimator.label_dim == "category" and self.outcomes.shapes.width < 2:
            raise DataError(
                f"The only category is {listing(self.labels or ())}. "
                "Declare the others with categories=."
            )

    def _blueprint(self, estimator: Family, digest: Digest | None = None) -> Blueprint:
        from bayes_est.engine.blueprint import Blueprint

        self._require_shape()
        self.require_unknowns()
        return Blueprint(estimator, digest or self.digest)

    def _summit(self, estimator: Family, advice: str) -> Target:
        """Where the closed form knows that no maximum exists, that is a better reason than a
        failed search, and it keeps one group from holding up the rest."""
        hopeless: Any = False
        if (law := self.law(estimator)) is not None and law.unimodal:
            batch = np.shape(law.proper)
            gaps = [np.isnan(value).reshape(*batch, -1).any(-1) for value in law.mode().values()]
            hopeless = np.any(gaps, axis=0)
        digest = replace(self.digest, statistic=estimator.without_ties(self.digest.statistic))
        return self._target_of(estimator, hopeless, advice, digest)

    def _degenerate(self, estimator: Family, method: str) -> Estimate | None:
        """For data that fit perfectly: the rest are found with the spread held at one."""
        self._require_shape()
        if self.groups is not None or not estimator.degenerate(self.digest.shaped):
            return None
        spread = estimator.form_of(estimator.parameter("variance"))
        held = FamilyStatement(estimator.flat.replace(**{spread: 1.0}), self.digest).maximum("MLE")
        limit = self.complete({**held, "variance": np.array(0.0)})
        values = {name: limit[name] for name in self.shapes}
        se = {k: np.full(shape, 0.0 if k in held else np.nan) for k, shape in self.shapes.items()}
        at_an_end = {name: np.isnan(error) for name, error in se.items()}
        return Estimate(
            method,
            values,
            se,
            at_an_end,
            np.inf,
            estimator.unknowns,
            self.layout,
            self.outcomes,
            [],
        )
