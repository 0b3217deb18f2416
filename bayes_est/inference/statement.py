"""What a user stated, in the terms that inference needs. Only the two subclasses know whether that
was an estimator on its data or a PyMC model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_est.base.arguments import require_counts
from bayes_est.base.arrays import Array, Values, count_of
from bayes_est.base.lazy import xr
from bayes_est.base.text import counted
from bayes_est.conjugate.block import Block
from bayes_est.errors import (
    ImproperPosterior,
    ImproperPrior,
    ModelError,
    NoReference,
    NotConjugate,
    listing,
)
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.results.outcomes import Outcomes, require_room
from bayes_est.results.posterior import Posterior

if TYPE_CHECKING:
    from bayes_est.engine.density import Density
    from bayes_est.inference.reduced import Reduced
    from bayes_est.inference.target import Target
    from bayes_est.recognise.graph import ModelGraph


@dataclass(frozen=True)
class Description:
    """For a report."""

    heading: str
    notation: str
    about: list[str]
    code: str
    """Python that ends in an expression for the fit."""


class Statement(ABC):
    title: str
    """The model in one line."""
    n: float
    """Rows used, counting weights."""
    n_rows: int
    n_missing: int
    groups: tuple[Any, ...] | None = None
    layout: Layout
    outcomes: Outcomes
    has_proper_prior: bool
    derived: Mapping[str, str] = {}
    """Functions of several unknowns that every posterior lists, each with any caveat."""
    n_events: float | None = None
    """Of times that may be censored, how many ended."""

    @property
    @abstractmethod
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """Of every result, in the order in which they are shown."""

    @property
    @abstractmethod
    def model(self) -> Any:
        """The `pm.Model` that the user sees. No result depends on it."""

    @property
    @abstractmethod
    def graph(self) -> ModelGraph:
        """PyMC's own view of the model, row by row as far as the rows are held."""

    @property
    @abstractmethod
    def blocks(self) -> Sequence[Block]:
        """Those that together hold every unknown. Raises NotConjugate or ImproperPosterior."""

    @property
    @abstractmethod
    def target(self) -> Target:
        """Prior times likelihood, ready for the engine. Raises if the posterior is improper."""

    @property
    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def maximum(self, method: Literal["MLE", "MAP"]) -> Estimate: ...

    @abstractmethod
    def complete(self, values: Values) -> Values:
        """Add whatever can be derived from these values, such as sigma from variance."""

    @abstractmethod
    def truncated_prior(self) -> Density | None:
        """The prior alone, if it reaches beyond the unknowns' ranges."""

    @abstractmethod
    def require_proper_prior(self, consequence: str) -> None: ...

    def require_evidence(self) -> None:
        self.require_proper_prior("the evidence is undefined")

    @abstractmethod
    def prior_draws(self, draws: int, rng: np.random.Generator) -> Values:
        """Of the unknowns, under a proper prior."""

    @property
    def improper_groups(self) -> tuple[Any, ...]:
        return ()

    @property
    def effects(self) -> list[str]:
        """The results that belong to a hierarchy's groups or rows, not to its population."""
        return []

    @property
    def sampler(self) -> Target:
        """The target in the coordinates that suit sampling."""
        return self.target

    @property
    def size(self) -> int:
        """How many numbers are unknown."""
        return self.target.density.copies * self.target.density.size

    @property
    def reduced(self) -> Reduced | None:
        """With what can be integrated out of the posterior gone, if that is anything."""
        return None

    def require_proper_posterior(self) -> None:
        """As far as a closed form can tell."""
        with suppress(NotConjugate):
            _ = self.blocks

    def with_new_groups(self, draws: Values, rng: np.random.Generator) -> Values:
        return self.complete(self.graph.with_new_groups(draws, rng))

    def require_falling_tails(self, target: Target) -> None:
        """Under an improper prior, a plateau may lie further out than any node or draw would go."""
        if not self.has_proper_prior and (names := target.endless):
            kind = ImproperPosterior if target.live.copies == 1 else NoReference
            raise kind(
                f"The posterior seems improper: it does not fall away along {listing(names)}. "
                "State a proper prior."
            )

    def compiled_joint(self, values: Values) -> Array:
        """The log density as the engine has it, at values along a first axis."""
        terms = self.target.terms(values, (count_of(values),))
        return np.add(*terms).reshape(count_of(values), -1).sum(axis=1)

    def finite_sum(self, mode: Callable[[], Mapping[str, Array]]) -> Posterior | None:
        """The exact posterior, if that is a sum of closed forms over discrete unknowns."""
        return None

    @property
    def route(self) -> list[str]:
        """What was recognised, in sentences."""
        sentences = []
        with suppress(NotConjugate, ImproperPosterior):
            for block in self.blocks:
                names = listing(binding.name for binding in block.unknowns)
                families = listing(
                    {type(each.estimator).__name__: 0 for each in block.observations}
                )
                sentences.append(f"The prior of {names} is conjugate to the {families} likelihood.")
        return sentences

    def powers(self, name: str) -> dict[str, float]:
        """The results that are powers of a single unknown, itself included."""
        return {name: 1.0}

    def on_own_rows(self, proper_only: bool) -> Statement | None:
        """The same model on the rows that are held, for testing it against PyMC."""
        return self

    def sampled_part(self) -> Statement:
        """Itself, or some of many independent groups, where all would show no more."""
        return self

    def events_behind(self, name: str, flags: Array) -> str:
        """For censored data, a sentence on how many events these elements rest on."""
        return ""

    @property
    def rows_used(self) -> str:
        groups = f" in {counted(len(self.groups), 'group')}" if self.groups is not None else ""
        weight = f" of total weight {self.n:,.10g}" if self.n_rows != self.n else ""
        rows = counted(self.n_rows, "row")
        events = "" if self.n_events is None else f", with {counted(self.n_events, 'event')}"
        return f"{rows}{weight}{groups}{events}, {self.n_missing:,} left out as missing"

    def tree(self, chains: Values, rng: np.random.Generator, pointwise: bool) -> Any:
        """Draws as ArviZ's DataTree."""
        groups = {"posterior": self.layout.dataset(chains)}
        if not pointwise:
            return xr.DataTree.from_dict(groups | self.outcomes.observed())
        groups |= self.outcomes.pointwise(chains, rng)
        lead = next(iter(chains.values())).shape[:2]
        logs = self.graph.log_priors(merged_chains(chains))
        logs = {name: value.reshape(lead + value.shape[1:]) for name, value in logs.items()}
        dims = {name: self.layout.dims.get(name, ())[: v.ndim - 2] for name, v in logs.items()}
        groups["log_prior"] = Layout(dims, self.layout.coords).dataset(logs)
        with suppress(ModelError, ImproperPrior):
            groups["prior"] = self.prior(lead[1], rng)[1]
        return xr.DataTree.from_dict(groups)

    def prior(self, draws: int, rng: np.random.Generator) -> tuple[Values, Any]:
        self.require_proper_prior("it cannot be drawn from")
        values = self.complete(self.prior_draws(draws, rng))
        return values, self.layout.dataset({name: value[None] for name, value in values.items()})

    def prior_predictive(self, draws: int, rng: np.random.Generator) -> Any:
        require_counts(draws=draws)
        require_room(draws, 1)
        values, dataset = self.prior(draws, rng)
        return xr.DataTree.from_dict(
            {"prior": dataset} | self.outcomes.prior_predictive(values, rng)
        )
