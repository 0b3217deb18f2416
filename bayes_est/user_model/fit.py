"""Any continuous PyMC model on the data that it observes."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pymc as pm

from bayes_est.arrays import Array, Seed, Tensor, Values
from bayes_est.engine.graphs.graph import ModelGraph
from bayes_est.engine.graphs.kinds import op_name
from bayes_est.engine.graphs.links import SYMMETRIC
from bayes_est.engine.graphs.simulate import along_draws, simulate
from bayes_est.errors import ImproperPrior, ModelError, NoOptimum, NotConjugate, listing
from bayes_est.fit import Fit
from bayes_est.lazy import xr
from bayes_est.results.estimate import Estimate
from bayes_est.results.posterior import Posterior, generator, require_counts
from bayes_est.target import Target
from bayes_est.user_model.layout import ModelLayout
from bayes_est.user_model.outcomes import ModelOutcomes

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
        snapshot = graph.model
        named = (*snapshot.free_RVs, *graph.derived, *snapshot.observed_RVs)
        self.layout = ModelLayout.of(
            model,
            {variable.name: graph.trace.shape(variable) for variable in named},
            frozenset(rv.name for rv in snapshot.free_RVs if op_name(rv) in SYMMETRIC),
        )
        self.outcomes = ModelOutcomes(graph, self.layout)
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
        return []

    def observations(self) -> Array:
        """The values of every observed variable, end to end."""
        return np.concatenate([[], *(y.ravel() for y in self.outcomes.data.values())])

    def exact(self) -> Posterior:
        raise NotConjugate("No closed form is known for this model.")

    @cached_property
    def _collapsed(self) -> dict[Tensor, Tensor]:
        return {}

    def target(self) -> Target:
        return self._target

    @cached_property
    def _target(self) -> Target:
        return Target(self.graph.density(self._collapsed, flat=False, one_mode=False), self.layout)

    def _maximum(self, method: str, target: Target) -> Estimate:
        if why := self.graph.why_unbounded(target.density):
            raise NoOptimum(f"There is no {method}: {why}.")
        return target.estimate(method, self.outcomes)

    def _maximum_likelihood(self) -> Estimate:
        if why := self.graph.why_no_likelihood_maximum():
            raise NoOptimum(f"There is no MLE: {why}.")
        density = self.graph.density(self._collapsed, flat=True, one_mode=False)
        return self._maximum("MLE", Target(density, self.layout))

    def _maximum_posterior(self) -> Estimate:
        return self._maximum("MAP", self.target())

    def derive(self, draws: Values) -> Values:
        """Draws of the unknowns along a first axis, with the model's Deterministics added."""
        derived = self.graph.derived
        values = along_draws(derived, self.graph.trace, draws) if derived else []
        return draws | {d.name: value for d, value in zip(derived, values, strict=True)}

    def prior_predictive(self, draws: int = 500, seed: Seed = None) -> Any:
        """Unknowns from the prior, and data like the model's own, as a DataTree."""
        require_counts(draws=draws)
        rng = generator(seed)
        values = self._prior_draws(draws, rng)
        groups = {
            "prior": self.derive(values),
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
            for value, (lower, upper) in zip(drawn, map(graph.ranges.needed, free), strict=True):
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
