"""What values of a Bambi model's unknowns say about the rows of a data frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Tensor, Values, count_of
from bayes_est.base.lazy import pd, pm
from bayes_est.conjugate.block import Block
from bayes_est.distributions.multivariate import Choice
from bayes_est.errors import LimitExceeded, ModelError, listing
from bayes_est.recognise.formula.built import Built, named
from bayes_est.recognise.formula.terms import NewTerms, columns_of_trials, predictors_of
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.new_rows import NewRows
from bayes_est.recognise.outcomes import GraphOutcomes, equally_weighted
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import MAX_POINTWISE_CELLS, Replicas, Specimen

_DRAWS, _CELLS = 8000, 200_000


class FormulaOutcomes(GraphOutcomes):
    """New rows get a small model of their own, whose unknowns are the linear predictors."""

    def __init__(self, built: Built, graph: ModelGraph, layout: Layout) -> None:
        super().__init__(graph, layout)
        self.built, term = built, built.spec.response_term
        by_code = built.spec.family.likelihood.name in (
            "Categorical",
            "Cumulative",
            "StoppingRatio",
        )
        self.levels: tuple[Any, ...] | None = tuple(term.levels) if by_code else None
        """Of a response that is one of several categories."""

    @property
    def mean_labels(self) -> list[str]:
        """Of the last axis of the means, if they have one."""
        if self.levels:
            return [f"P({level})" for level in self.levels]
        several = self.built.has_several_counts
        return list(map(str, self.built.spec.response_term.levels)) if several else []

    @property
    def needed(self) -> list[str]:
        """The columns that a prediction reads."""
        names = {*predictors_of(self.built), *columns_of_trials(self.built)}
        return [name for name in self.built.rows if name in names]

    def require_predictable(self, new: Any) -> None:
        point = {rv.name: value[None] for rv, value in self.graph.trace.unknown.items()}
        self._at(self.graph.derive(point), {"X": new})

    def new_groups(self, new: Any) -> list[str]:
        return self._asked(new).new_groups

    def _asked(self, X: Any = None, group_effects: bool = True, **others: Any) -> NewTerms:
        if others:
            raise ModelError(
                f"A formula predicts from a data frame, and takes no {listing(others)}=. Give "
                "every predictor, offset, group and number of trials as a column."
            )
        return NewTerms(self.built, X, group_effects)

    def at_terms(self, terms: NewTerms, draws: Values, single: bool) -> tuple[NewRows, Values]:
        """The distribution of the rows, and the draws of what it depends on."""
        built, rng = self.built, np.random.default_rng(0)
        if count_of(draws) * terms.count > MAX_POINTWISE_CELLS:
            raise LimitExceeded(
                f"This predicts {MAX_POINTWISE_CELLS // count_of(draws):,} rows at once, and there "
                f"are {terms.count:,}. Give them in parts."
            )
        values = {name: terms.linear(part, draws, rng) for name, part in built.parameters.items()}
        constants = {}
        for name, part in built.spec.marginal_parameters.items():
            if isinstance(part.prior, int | float):
                constants[name] = part.prior
            else:
                values[name] = draws[named(part)]
        with pm.Model(model=None) as model:
            given = {k: pm.Flat(k, shape=v.shape[1:], initval=v[0]) for k, v in values.items()}
            self._declare_response(given | constants, terms)
        graph = ModelGraph(model)
        rows = NewRows(graph, graph.model.observed_RVs[0], {})
        rows.batch = () if single else (terms.count,)
        return rows, values

    def _declare_response(self, given: dict[str, Tensor], terms: NewTerms) -> None:
        """Through the hooks by which a family tells Bambi of its likelihood."""
        from bambi.backend.utils import get_distribution_from_likelihood

        family, response = self.built.spec.family, self.built.spec.response_term
        kwargs = given | {"observed": self._stand_in(terms)}
        for name in self.built.parameters:
            eta, link = given[name], family.link[name]
            if name == family.likelihood.parent and hasattr(family, "transform_backend_eta"):
                eta = family.transform_backend_eta(eta, kwargs)
            kwargs[name] = self.built.inverse_links.get(link.name, link.linkinv_backend)(eta)
        if hasattr(family, "transform_backend_kwargs"):
            kwargs = family.transform_backend_kwargs(kwargs)
        distribution = get_distribution_from_likelihood(family.likelihood)
        observed = kwargs.pop("observed")
        observed = observed if np.ndim(observed) else np.reshape(observed, 1)
        if response.is_constrained:
            ends = (end if np.isfinite(end) else None for end in response.data[0, 1:])
            pm.Truncated("y", distribution.dist(**kwargs), *ends, observed=observed)
        else:
            distribution("y", **kwargs, observed=observed)

    def _stand_in(self, terms: NewTerms) -> Array:
        """A possible response for each row, from which a family reads the trials."""
        if self.built.has_trials:
            return np.column_stack([np.zeros(terms.count, int), terms.trials])
        (fitted,) = self.data.values()
        rows = np.repeat(fitted[:1], terms.count, axis=0)
        if self.built.has_several_counts:
            rows = np.zeros_like(rows)
            rows[:, 0] = terms.trials
        return rows

    def _at(self, draws: Values, conditions: Mapping[str, Any]) -> tuple[NewRows, Values]:
        return self.at_terms(self._asked(**conditions), draws, _is_one_row(conditions))

    def plug_in(self, values: Values, **conditions: Any) -> Frozen:
        single = {name: np.asarray(value)[None] for name, value in values.items()}
        return self.averaged(single, np.ones(1), **conditions)

    def averaged(self, draws: Values, weights: Array, **conditions: Any) -> Frozen:
        terms = self._asked(**conditions)
        # For a new group each draw takes an effect of its own, so all must weigh alike.
        if terms.new_groups or len(weights) > max(_DRAWS, _CELLS // terms.count):
            draws, weights = equally_weighted(draws, weights, _DRAWS), np.ones(_DRAWS)
        rows, values = self.at_terms(terms, draws, _is_one_row(conditions))
        average = self.average_of(rows, values, weights)
        return Choice(average.p, self.levels) if self.levels else average

    def means(self, draws: Values, **conditions: Any) -> Array:
        rows, values = self._at(draws, conditions)
        return rows.means(values)

    def integrated(self, blocks: Sequence[Block], **conditions: Any) -> Frozen:
        rng = np.random.default_rng(0)
        draws: Values = {}
        for block in blocks:
            draws |= block.named(block.posterior.draw(rng, (_DRAWS,)), (_DRAWS,))
        return self.averaged(self.graph.derive(draws), np.ones(_DRAWS), **conditions)

    def integrated_mean(self, blocks: Sequence[Block], **conditions: Any) -> Frozen | None:
        return None

    def specimens(self) -> Iterator[Specimen]:
        return GraphOutcomes(self.graph, self._layout).specimens()

    def replicas(self, draws: Values, rng: np.random.Generator) -> list[Replicas]:
        found = super().replicas(draws, rng)
        return [replace(each, labels=self.levels or each.labels) for each in found]


def _is_one_row(conditions: Mapping[str, Any]) -> bool:
    new = conditions.get("X")
    return isinstance(new, Mapping | pd.Series) and not any(np.ndim(v) for _, v in new.items())
