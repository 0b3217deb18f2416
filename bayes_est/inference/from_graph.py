"""Any continuous PyMC model on the data that it observes."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pymc as pm

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Seed
from bayes_est.base.arrays import Tensor
from bayes_est.base.arrays import Values
from bayes_est.recognise.blocks import Block
from bayes_est.recognise.collapse import Collapsed
from bayes_est.recognise.collapse import collapse
from bayes_est.recognise.conjugacy import recognise
from bayes_est.recognise.graph import MAX_DERIVED_CELLS
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.simulate import simulate
from bayes_est.errors import (
    ImproperPosterior,
    ImproperPrior,
    ModelError,
    NoOptimum,
    NotConjugate,
    listing,
)
from bayes_est.inference.problem import Fit
from bayes_est.base.lazy import xr
from bayes_est.results.estimate import Estimate
from bayes_est.results.posterior import generator, require_counts
from bayes_est.base.text import counted
from bayes_est.inference.target import Target
from bayes_est.conjugate.density import block_gap
from bayes_est.recognise.old_exact import RecognisedPosterior
from bayes_est.recognise.layout import ModelLayout
from bayes_est.recognise.outcomes import ModelOutcomes

_PRIOR_ATTEMPTS = 50


def from_pymc(model: Any, *, recognise: bool = True) -> ModelFit:
    """A fit of a `pm.Model`, on the data that it holds now. The model is left unchanged.

    With `recognise=False` no closed form is sought, and the likelihood is taken row by row.
    """
    if not isinstance(model, pm.Model):
        raise ModelError(f"from_pymc takes a pm.Model, not {type(model).__name__}.")
    return ModelFit(model, recognise)


class ModelFit(Fit):
    outcomes: ModelOutcomes
    groups = None

    def __init__(self, model: Any, recognise: bool = True) -> None:
        self._model, self._recognise = model, recognise
        self.graph = graph = ModelGraph(model)
        graph.require_possible_data()
        snapshot = graph.model
        self.has_proper_prior = not (graph.improper or snapshot.potentials)
        self.layout = ModelLayout.of(model, graph)
        self.outcomes = ModelOutcomes(graph, self.layout)
        self.outcomes.prior_groups = self.prior_groups
        self.n, self.n_missing = self.outcomes.n_rows, snapshot.n_missing
        subject = listing(self.outcomes.data, 3)
        self.title = f"a PyMC model of {subject}" if subject else "a PyMC model"
        self.source: str | None = None
        """The model file, if it came from one."""

    @property
    def model(self) -> Any:
        """The model that was given. The fit's own results read a copy made at that time."""
        return self._model

    @property
    def notation(self) -> str:
        """The model as PyMC prints it."""
        return "\n".join(line[:2000] for line in self._model.str_repr().splitlines()[:200])

    @property
    def route(self) -> list[str]:
        """What was recognised, in sentences."""
        route = []
        if isinstance(self._blocks, list):
            for block in self._blocks:
                names = listing(binding.rv.name for binding in block.bindings)
                families = listing(dict.fromkeys(e.estimator.family for e in block.evidence))
                route.append(f"The prior of {names} is conjugate to the {families} likelihood.")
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

    def observations(self) -> Array:
        """One entry, or one vector, for each row."""
        outcomes = self.outcomes
        tables = [
            outcomes.data[rv.name].reshape(math.prod(shape), -1)
            for rv, shape in outcomes.shapes.items()
        ]
        if not outcomes.shares_rows:
            widest = max((table.shape[1] for table in tables), default=1)
            tables = [np.pad(table, [(0, 0), (0, widest - table.shape[1])]) for table in tables]
        table = np.concatenate(tables or [np.empty((0, 1))], axis=int(outcomes.shares_rows))
        return table[:, 0] if table.shape[1] == 1 else table

    def build_model(self) -> Any:
        """The fit's own copy of the model, for the engine."""
        return self.graph.model

    def truncated_prior(self) -> Any:
        return self.graph.truncated_prior()

    def log_priors(self, draws: Values) -> Values:
        return self.graph.log_priors(draws)

    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        return self.graph.derive(self._prior_draws(draws, rng))

    @cached_property
    def _blocks(self) -> list[Block] | str:
        """The conjugate blocks, or why there are none."""
        if not self._recognise:
            return "No closed form was sought, because of recognise=False."
        try:
            blocks = recognise(self.graph)
        except NotConjugate as reason:
            return str(reason)
        for block in blocks:
            if (
                np.all(block.law.proper)
                and not (gap := block_gap(self.graph, block, generator(0))).passed
            ):
                return (
                    f"No closed form for {listing(b.rv.name for b in block.bindings)}: the model "
                    f"looks conjugate, but PyMC's log density departs from that by {gap.size:.3g}. "
                    "posterior(), sample() and map() do not need one."
                )
        return blocks

    def _require_proper(self) -> None:
        for block in self._blocks if isinstance(self._blocks, list) else ():
            if not np.all(proper := block.law.proper):
                names = listing(binding.rv.name for binding in block.bindings)
                where = f" at position {listing(np.flatnonzero(~proper))}" if block.batch else ""
                raise ImproperPosterior(
                    f"The posterior of {names} is improper{where}. It needs "
                    f"{block.evidence[0].estimator.needs}; or a proper prior."
                )

    def exact(self) -> RecognisedPosterior:
        return self._exact

    @cached_property
    def _exact(self) -> RecognisedPosterior:
        if isinstance(self._blocks, str):
            raise NotConjugate(self._blocks)
        self._require_proper()
        return RecognisedPosterior(self._blocks, self.layout, self.outcomes)

    def closed_form_mle(self) -> Values | None:
        modes: Values = {}
        for block in self._blocks if isinstance(self._blocks, list) else ():
            first = block.evidence[0]
            with suppress(NotConjugate):
                flat = first.estimator.flat.prior_law(first.piece.width)
                modes |= block.to_user(block.after(block.evidence, flat).mode())
        return modes or None

    @cached_property
    def _collapsed(self) -> dict[Tensor, Collapsed]:
        return collapse(self.graph) if self._recognise and not self.graph.discrete else {}

    def _engine(self, flat: bool) -> Target:
        blocks = self._blocks
        one_mode = isinstance(blocks, list) and all(block.law.unimodal for block in blocks)
        collapsed = {rv: each.log_likelihood for rv, each in self._collapsed.items()}
        return Target(self.graph.density(collapsed, flat, one_mode), self.layout)

    def target(self) -> Target:
        return self._target

    @cached_property
    def _target(self) -> Target:
        self._require_proper()
        return self._engine(flat=False)

    def _maximum(self, method: str, target: Target) -> Estimate:
        if why := self.graph.why_unbounded(target.density):
            raise NoOptimum(f"There is no {method}: {why}.")
        return target.estimate(method, self.outcomes)

    def _maximum_likelihood(self) -> Estimate:
        if why := self.graph.why_no_likelihood_maximum():
            raise NoOptimum(f"There is no MLE: {why}.")
        return self._maximum("MLE", self._engine(flat=True))

    def _maximum_posterior(self) -> Estimate:
        if why := self.graph.why_no_mode():
            raise NoOptimum(f"There is no MAP: {why}.")
        try:
            target = self.target()
        except ImproperPosterior:  # it may still have a mode, as two rows under flat priors do
            target = self._engine(flat=False)
        return self._maximum("MAP", target)

    def prior_predictive(self, draws: int = 500, seed: Seed = None) -> Any:
        """Unknowns from the prior, and data like the model's own, as a DataTree."""
        require_counts(draws=draws)
        rng = generator(seed)
        values = self._prior_draws(draws, rng)
        groups = {
            "prior": self.graph.derive(values),
            "prior_predictive": self.outcomes.replicate(values, rng),
        }
        datasets = {
            name: self.layout.dataset({key: value[None] for key, value in group.items()})
            for name, group in groups.items()
            if group
        }
        return xr.DataTree.from_dict(datasets | self.outcomes.observed())

    def _prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        """A prior that reaches where the likelihood is undefined counts as truncated there."""
        graph, free = self.graph, self.graph.model.free_RVs
        if graph.improper:
            raise ImproperPrior(
                f"The prior of {listing(graph.improper)} is improper, so it cannot be drawn from. "
                "State a proper one."
            )
        hidden = [
            v.name for v in (*graph.model.potentials, *filter(graph.ranges.is_restricted, free))
        ]
        if hidden:
            raise ModelError(
                f"Drawing from the prior would ignore the Potential or the transform of "
                f"{listing(hidden)}. Sample the model without its observed variables instead."
            )
        kept = [np.empty((0, *graph.trace.shape(rv)), rv.dtype) for rv in free]
        for _ in range(_PRIOR_ATTEMPTS):
            drawn, inside = simulate(free, {}, draws, rng), np.ones(draws, dtype=bool)
            for value, (lower, upper) in zip(
                drawn, map(graph.ranges.defined.__getitem__, free), strict=True
            ):
                inside &= ((value >= lower) & (value <= upper)).reshape(draws, -1).all(axis=1)
            kept = [np.concatenate([a, b[inside]]) for a, b in zip(kept, drawn, strict=True)]
            if len(kept[0]) >= draws:
                return {rv.name: value[:draws] for rv, value in zip(free, kept, strict=True)}
        raise ModelError("The prior lies almost wholly where the likelihood is undefined.")

    def update(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(
            "A PyMC model holds its own data, so its fit cannot be updated or merged. Build the "
            "model on all the data and call from_pymc again, or use a built-in estimator."
        )

    merge = update

    def __reduce__(self) -> tuple[Any, ...]:
        raise ModelError(
            "The fit of a PyMC model cannot be saved. Save its draws with "
            "fit.sample().to_netcdf(path), and keep the code that builds the model."
        )
