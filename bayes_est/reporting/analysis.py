"""Everything that a fit's report shows, computed once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arguments import whole_seed
from bayes_est.base.arrays import Array, Seed, Values, at
from bayes_est.checks.crosscheck import crosscheck
from bayes_est.checks.sensitivity import hyperparameters
from bayes_est.checks.summary import summarise
from bayes_est.errors import LimitExceeded, NoOptimum, NotConjugate
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.problem import Problem
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import merged_chains
from bayes_est.results.posterior import Posterior


@dataclass(frozen=True)
class Element:
    """One number among the unknowns."""

    label: str
    name: str
    index: tuple[int, ...]

    def of(self, values: Any) -> Array:
        return at(values[self.name], self.index)


class Analysis:
    def __init__(self, problem: Problem, seed: Seed = None) -> None:
        self.whole, self.seed = problem, whole_seed(seed)
        self.problem = problem.sampled_part()
        """What was sampled and is plotted. The summary is of the whole."""
        self.check = crosscheck(self.problem, seed=self.seed)
        assert self.check.run is not None
        self.run = self.check.run
        self.draws: Values = merged_chains(self.run.values)
        self.summary = summarise(problem, self.run, part=self.problem, analytic=self.reference)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def family(self) -> FamilyStatement | None:
        """For the sections that need a family's own columns and statistics."""
        statement = self.problem.statement
        return statement if isinstance(statement, FamilyStatement) else None

    @cached_property
    def mle(self) -> Estimate | None:
        return _if_any(self.problem.mle)

    @cached_property
    def map(self) -> Estimate | None:
        return _if_any(self.problem.map)

    @cached_property
    def exact(self) -> Posterior | None:
        return _if_any(self.problem.exact)

    @property
    def reference(self) -> Posterior | None:
        """The analytic side, by whichever route gave it."""
        return self.check.posterior

    @cached_property
    def posterior(self) -> Posterior:
        return self.reference or self.problem.posterior_from(self.run.values)

    @cached_property
    def posterior_draws(self) -> Values:
        """The sampler's draws, unless the reference has had to stand in for them."""
        sound = self.check.converged and not self.problem.statement.sampler.has_several_modes
        if sound or self.reference is None:
            return self.draws
        return merged_chains(self.posterior.draw_values(self.rng(), 4, 2500))

    @cached_property
    def elements(self) -> list[Element]:
        """Of the variables on which the priors are stated, in the order of the summary."""
        variables = self.problem.target.variables
        everything = [
            Element(label, name, index)
            for name, value in self.draws.items()
            if name in variables
            for label, index in self.problem.layout.elements(name, value.shape[1:])
        ]
        return [element for element in everything if np.isfinite(element.of(self.draws)[0])]

    @cached_property
    def leading(self) -> list[Element]:
        """Those to plot one by one. Of a hierarchy that is its population, with the spreads and
        correlations of a covariance in the place of its packed factor."""
        statement, layout = self.problem.statement, self.problem.layout
        own = [element for element in self.elements if element.name not in statement.effects]
        for name in {element.name for element in own if f"{element.name}_stds" in self.draws}:
            own = [element for element in own if element.name != name] + [
                Element(label, form, index)
                for form in (f"{name}_stds", f"{name}_corr")
                if form in self.draws and statement.effects
                for label, index in layout.elements(form, self.draws[form].shape[1:])
            ]
        return own if own and statement.effects else self.elements

    @cached_property
    def hyperparameters(self) -> list[str]:
        return hyperparameters(self.problem.target, self.draws)

    def featured(self, most: int) -> list[Element]:
        """A few elements, taken from each variable in turn."""
        rank: dict[Element, int] = {}
        seen: dict[str, int] = {}
        for element in self.leading:
            rank[element] = seen[element.name] = seen.get(element.name, 0) + 1
        chosen = set(sorted(self.leading, key=rank.__getitem__)[:most])
        return [element for element in self.leading if element in chosen]


def _if_any[T](find: Callable[[], T]) -> T | None:
    try:
        return find()
    except (NoOptimum, NotConjugate, LimitExceeded):
        return None
