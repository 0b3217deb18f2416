"""Any continuous PyMC model on the data that it observes, as a statement."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.base.text import counted
from bayes_est.conjugate.block import Block
from bayes_est.engine.density import Density
from bayes_est.errors import (
    ImproperPosterior,
    ImproperPrior,
    LimitExceeded,
    ModelError,
    NoOptimum,
    NotConjugate,
    listing,
)
from bayes_est.inference.finite_sum import FiniteSumPosterior
from bayes_est.inference.reduced import Reduced, marginal_maximum
from bayes_est.inference.statement import Description, Statement
from bayes_est.inference.target import Target
from bayes_est.recognise.collapse import Collapsed, collapse
from bayes_est.recognise.conjugacy import recognise
from bayes_est.recognise.graph import MAX_DERIVED_CELLS, ModelGraph
from bayes_est.recognise.layout import GraphLayout
from bayes_est.recognise.outcomes import GraphOutcomes
from bayes_est.recognise.pieces import Mismatch
from bayes_est.recognise.pooled import Shrinkage, pooled_density, shrinkage
from bayes_est.recognise.ranges import Ranges
from bayes_est.results.estimate import Estimate
from bayes_est.results.posterior import Posterior


class GraphStatement(Statement):
    outcomes: GraphOutcomes

    def __init__(
        self, model: Any, recognise: bool = True, latent: Sequence[str] | None = None
    ) -> None:
        self._model, self._recognise = model, recognise
        self._graph = graph = ModelGraph(model, latent)
        graph.require_possible_data()
        self.has_proper_prior = not (graph.improper or graph.model.potentials)
        self.layout = GraphLayout.of(model, graph)
        self.outcomes = GraphOutcomes(graph, self.layout)
        self.outcomes.summed_rows = self._summed_rows
        self.n = self.n_rows = self.outcomes.n_rows
        self.n_missing = graph.model.n_missing
        subject = listing(self.outcomes.data, 3)
        self.title = f"a PyMC model of {subject}" if subject else "a PyMC model"
        self.file: str | None = None
        """The model file, if it came from one."""

    @property
    def model(self) -> Any:
        return self._model

    @property
    def graph(self) -> ModelGraph:
        return self._graph

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        graph = self.graph
        return {v.name: graph.trace.shape(v) for v in (*graph.model.free_RVs, *graph.derived)}

    @property
    def size(self) -> int:
        return sum(map(np.size, self.graph.trace.unknown.values()))

    @property
    def effects(self) -> list[str]:
        graph = self.graph
        latent = {rv for rv in graph.latent if np.size(graph.trace.value(rv)) > 1}
        results = (*graph.model.free_RVs, *graph.derived)
        return [v.name for v in results if graph.trace.sources(v) & latent]

    def pooling(self, draws: Values) -> list[Shrinkage]:
        return shrinkage(self.graph, self._log_likelihoods(), draws)

    @property
    def description(self) -> Description:
        notation = "\n".join(line[:2000] for line in self.model.str_repr().splitlines()[:200])
        about = self.route
        if self.graph.improper:
            about.append(f"The prior of {listing(self.graph.improper)} is improper.")
        code = "import bayes_est as be\n\n"
        if self.file:
            code = f"from runpy import run_path\n\n{code}"
            code += f"model = run_path({self.file!r})['build'](data)\n"
        return Description(
            self.title.removeprefix("a "), notation, about, code + "be.from_pymc(model)"
        )

    @property
    def route(self) -> list[str]:
        route = super().route
        for rv, each in self._collapsed.items():
            route.append(
                f"The {counted(each.rows, 'row')} of {rv.name} are replaced by "
                f"{counted(each.cells, 'set')} of sufficient statistics."
            )
        reported = [variable.name for variable in self.graph.derived]
        trace, derived = self.graph.trace, self.graph.model.deterministics
        if large := [d.name for d in derived if trace.sources(d) and d.name not in reported]:
            route.append(
                f"Results leave out {listing(large)}, with over {MAX_DERIVED_CELLS:,} values; "
                "pm.compute_deterministics gives them."
            )
        return route

    def complete(self, values: Values) -> Values:
        free = [rv.name for rv in self.graph.model.free_RVs]
        if not set(free) <= set(values):
            return values
        lead = np.shape(values[free[0]])[: np.ndim(values[free[0]]) - len(self.shapes[free[0]])]
        derived = self.graph.derive({k: np.reshape(values[k], (-1, *self.shapes[k])) for k in free})
        return values | {k: v.reshape(lead + v.shape[1:]) for k, v in derived.items()}

    @cached_property
    def _recognised(self) -> list[Block] | str:
        """The conjugate blocks, or why there are none."""
        if not self._recognise:
            return "No closed form was sought, because of recognise=False."
        try:
            return recognise(self.graph)
        except NotConjugate as reason:
            return str(reason)

    @property
    def blocks(self) -> list[Block]:
        if isinstance(self._recognised, str):
            raise NotConjugate(self._recognised)
        for block in self._recognised:
            if not np.all(proper := block.law.proper):
                where = f" at position {listing(np.flatnonzero(~proper))}" if block.batch else ""
                first: Any = block.observations[0]
                raise ImproperPosterior(
                    f"The posterior of {listing(b.name for b in block.unknowns)} is improper"
                    f"{where}. It needs {first.estimator.needs}; or a proper prior."
                )
        return self._recognised

    @cached_property
    def _collapsed(self) -> dict[Tensor, Collapsed]:
        return collapse(self.graph) if self._recognise and not self.graph.discrete else {}

    def _engine(self, flat: bool) -> Target:
        blocks = self._recognised
        one_mode = isinstance(blocks, list) and all(block.law.unimodal for block in blocks)
        graph, rest = self.graph, self._log_likelihoods()
        if flat:
            density = graph.density(
                rest,
                Ranges(graph.model, graph.trace).for_likelihood(),
                None,
                False,
                graph.in_likelihood,
            )
        else:
            density = graph.density(rest)
        return Target(replace(density, one_mode=one_mode), self.layout)

    @cached_property
    def sampler(self) -> Target:
        self.require_proper_posterior()
        if self.graph.discrete or not self.graph.drawn:
            return self.target
        if (pooled := pooled_density(self.graph, self._log_likelihoods())) is not None:
            return Target(pooled, self.layout)
        # The joint mode lies down the neck of a funnel.
        return replace(self.target, likely=self.reduced.rough_draws if self.reduced else None)

    def _log_likelihoods(self) -> dict[Tensor, Tensor]:
        return {rv: each.log_likelihood for rv, each in self._collapsed.items()}

    @cached_property
    def reduced(self) -> Reduced | None:
        if not (self._recognise or self.graph.discrete):
            return None
        return Reduced.for_posterior(self.graph, self.layout, self._log_likelihoods)

    def compiled_joint(self, values: Values) -> Array:
        found = super().compiled_joint(values)
        return (
            found + self.reduced.log_chance(values)
            if self.graph.discrete and self.reduced
            else found
        )

    def _summed_rows(self, observed: Tensor) -> Tensor | None:
        """A row fixes its own label. Given that, leaving the row out would seem to lose little."""
        graph = self.graph
        labels = [
            rv for rv in graph.trace.parents(observed) if rv.name in graph.discrete and rv.ndim
        ]
        if not labels:
            return None
        found: Any = self.reduced and next(
            s for s in self.reduced.integrals if labels[0] in s.unknowns
        )
        if found.has_a_row_each and found.terms == [observed]:
            return found.total
        raise ModelError(
            f"Row-wise densities of {observed.name} need {listing(rv.name for rv in labels)} "
            "summed out row by row, but rows or variables share a label."
        )

    def finite_sum(self, mode: Callable[[], Mapping[str, Array]]) -> Posterior | None:
        with suppress(Mismatch, LimitExceeded, ModelError):
            if self.graph.discrete and self._recognise:
                return FiniteSumPosterior(self, mode)
        return None

    @cached_property
    def target(self) -> Target:
        self.require_proper_posterior()
        return self.reduced.target if self.graph.discrete and self.reduced else self._engine(False)

    def maximum(self, method: Literal["MLE", "MAP"]) -> Estimate:
        graph, flat = self.graph, method == "MLE"
        if why := graph.why_no_likelihood_maximum() if flat else graph.why_no_mode():
            raise NoOptimum(f"There is no {method}: {why}.")
        if graph.latent:
            rest = self._log_likelihoods
            return marginal_maximum(graph, method, self.layout, self.outcomes, rest)
        try:
            target = self._engine(flat) if flat else self.target
        except ImproperPosterior:  # it may still have a mode, as two rows under flat priors do
            target = self._engine(flat)
        if why := graph.why_unbounded(target.density):
            raise NoOptimum(f"There is no {method}: {why}.")
        return target.estimate(method, self.outcomes)

    def truncated_prior(self) -> Density | None:
        return self.graph.truncated_prior()

    def require_proper_prior(self, consequence: str) -> None:
        if improper := self.graph.improper:
            raise ImproperPrior(
                f"The prior of {listing(improper)} is improper, so {consequence}. "
                "State a proper one."
            )

    def require_evidence(self) -> None:
        super().require_evidence()
        if potentials := [term.name for term in self.graph.model.potentials]:
            raise ImproperPrior(
                f"The Potential {listing(potentials)} may leave the prior improper, so the "
                "evidence is undefined. State a likelihood by pm.CustomDist."
            )

    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        graph, free = self.graph, self.graph.model.free_RVs
        hidden = [
            v.name for v in (*graph.model.potentials, *filter(graph.ranges.is_restricted, free))
        ]
        if hidden:
            raise ModelError(
                f"Drawing from the prior would ignore the Potential or the transform of "
                f"{listing(hidden)}. Sample the model without its observed variables instead."
            )

        def allowed(values: Values) -> Array:
            inside = (
                (values[rv.name] >= lower) & (values[rv.name] <= upper)
                for rv, (lower, upper) in graph.ranges.defined.items()
            )
            return np.all([each.reshape(draws, -1).all(axis=1) for each in inside], axis=0)

        return graph.prior_draws(draws, rng, allowed)
