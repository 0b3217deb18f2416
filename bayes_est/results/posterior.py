"""The interface that every posterior has."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from bayes_est.base.arguments import generator, require_counts
from bayes_est.base.arrays import Array, Frozen, Numbers, Seed, Values, at, count_of
from bayes_est.base.lazy import pd
from bayes_est.base.text import Tabular, interval_labels, with_error
from bayes_est.distributions.averaged import Deferred, Drawn
from bayes_est.distributions.base import Standard, as_distribution
from bayes_est.distributions.derived import elements
from bayes_est.errors import (
    BayesEstWarning,
    ImproperPosterior,
    ModelError,
    NotConjugate,
    listing,
)
from bayes_est.results.contrast import Contrast
from bayes_est.results.decision import Across, group_index, position, sign_of
from bayes_est.results.estimate import DEGENERATE
from bayes_est.results.expected import mean_response
from bayes_est.results.layout import Layout, evenly, merged_chains
from bayes_est.results.named import ByName, given
from bayes_est.results.outcomes import Outcomes

_SIMULATED_DRAWS, _SIMULATED_CELLS = 200_000, 20_000_000
_NEW_GROUPS = 10_000


class Subject(Protocol):
    """What a posterior knows of the model that it belongs to."""

    layout: Layout
    has_proper_prior: bool
    derived: Mapping[str, str]

    @property
    def outcomes(self) -> Outcomes: ...

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]: ...

    @property
    def improper_groups(self) -> tuple[Any, ...]: ...

    def complete(self, values: Values) -> Values: ...
    def require_proper_prior(self, consequence: str) -> None: ...
    def with_new_groups(self, draws: Values, rng: np.random.Generator) -> Values: ...
    def tree(self, chains: Values, rng: np.random.Generator, pointwise: bool) -> Any: ...


class Posterior(Tabular, ByName[Frozen], ABC):
    """By parameter, a marginal with the methods of SciPy's frozen distributions, elementwise over
    the parameter's shape, and `hdi` and `prob_between`. Any label that a summary prints, such as
    "beta[wt]", is a key too. An unknown name raises a KeyError that lists the others.

    >>> post = be.Bernoulli().fit([1, 1, 0]).posterior()
    >>> post.source, float(post["p"].mean()), float(post.predictive().pmf(1))
    ('exact', 0.6, 0.6)
    """

    source: str
    """"exact", "quadrature", "importance" or "mcmc"."""
    reason: str = ""
    """Why no better route was taken."""
    degenerate: bool = False
    """Whether the data fit perfectly, so that the spread is zero."""

    def __init__(self, marginals: Mapping[str, Frozen], subject: Subject) -> None:
        listed = [
            *subject.derived,
            *(subject.layout.inner.values() if self.source == "exact" else ()),
        ]
        drawn = {k: Deferred(partial(self._drawn, k), (-np.inf, np.inf)) for k in listed}
        self.by_draws = tuple(name for name in subject.shapes if name not in marginals)
        """Results that this route gives only through its draws."""
        marginals = {**drawn, **marginals}
        super().__init__(
            {k: as_distribution(marginals[k]) for k in subject.shapes if k in marginals},
            subject.layout,
        )
        self._subject, self.layout, self.outcomes = subject, subject.layout, subject.outcomes
        self.improper_groups = subject.improper_groups
        """Groups whose posterior does not exist. Their results are NaN."""
        self.simulated = tuple(name for name in subject.shapes if name not in marginals)
        """Deterministics that are not among the keys, and come from draws when looked up."""

    @property
    def _shapes(self) -> Mapping[str, tuple[int, ...]]:
        return self._subject.shapes

    def __getitem__(self, label: str) -> Frozen:
        name, index = self.locate(label)
        marginal = Drawn(self._drawn(name)) if name in self.simulated else self._items[name]
        if not index:
            return marginal
        shape = self._shapes[name]
        return elements(marginal, shape, np.asarray(np.ravel_multi_index(index, shape)))

    def __contains__(self, label: object) -> bool:
        found = self.layout.locate(label, self._shapes)
        return found is not None and found[0] not in self.simulated

    @property
    @abstractmethod
    def mode(self) -> Mapping[str, Array]:
        """The joint mode, in the variables on which the prior was stated."""

    @property
    @abstractmethod
    def _evidence(self) -> tuple[float, float]: ...

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, with all constants. Raises ImproperPrior or NoReference."""
        return self._evidence[0]

    @property
    def log_evidence_se(self) -> float:
        """0 for a closed form, and otherwise the measured error."""
        return self._evidence[1]

    @property
    @abstractmethod
    def method(self) -> str:
        """How it was found, in a sentence."""

    def mcse(self, of: Callable[["Posterior"], Numbers]) -> Array:
        """The Monte Carlo standard error of anything that is computed from it, such as
        `lambda post: post["mu"].mean()`. It is 0 for a closed form and for quadrature."""
        return np.zeros_like(of(self), dtype=float)[()]

    @abstractmethod
    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        """The distribution of a new row. Takes `trials=`, `exposure=` or `group=` as needed.

        In a hierarchy, `new_groups=True` draws the rows' groups anew from their population.
        """

    def expected(self, X: Any = None, **conditions: Any) -> Frozen:
        """The distribution of a new row's mean, without the noise. It takes the arguments of
        `predictive`. Of a category it is the probability of each, along a last axis.

        Raises ModelError for a likelihood that has no known mean.

        >>> post = be.Poisson().fit([2, 5, 3]).posterior()
        >>> round(float(post.expected(exposure=2).mean()), 6)
        7.0
        """
        fresh = self._new_groups(conditions)
        means = partial(self.outcomes.means, **given(conditions, X=X))
        return mean_response(means, fresh or self._many, self)

    def _new_groups(self, conditions: dict[str, Any]) -> Values | None:
        """Takes `new_groups=` from the conditions. If it is set: draws in which every group has
        been drawn again from its population."""
        if not conditions.pop("new_groups", False):
            return None
        return self._subject.with_new_groups(evenly(self._many, _NEW_GROUPS), generator(0))

    def _averaged(self, points: tuple[Values, Array], X: Any, conditions: dict[str, Any]) -> Frozen:
        if fresh := self._new_groups(conditions):
            points = fresh, np.ones(count_of(fresh))
        return self.outcomes.averaged(*points, **given(conditions, X=X))

    @abstractmethod
    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """`loo`, and what it would warn about."""

    def loo(self, data: Any = None, y: Any = None, **columns: Any) -> Array:
        """The log density of each row used, given all the others. A warning lists the rows for
        which that is undefined (NaN) or unreliable."""
        densities, caveat = self.left_out(data, given(columns, y=y))
        if caveat:
            warnings.warn(caveat, BayesEstWarning, stacklevel=2)
        return densities

    @abstractmethod
    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        """Arrays that lead with chain and draw."""

    def draws(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, pointwise: bool = False
    ) -> Any:
        """Draws as a DataTree that ArviZ accepts."""
        require_counts(draws=draws, chains=chains)
        if not self._shapes:
            raise ModelError("The model has nothing to estimate. Draw rows from predictive().")
        rng = generator(seed)
        return self._subject.tree(self.draw_values(rng, chains, draws), rng, pointwise)

    def summary(self, prob: float = 0.95) -> Any:
        """A DataFrame of each element's mean, sd and equal-tailed interval, under its label."""
        columns = moments_and_ends(self, prob)
        flat = {name: self.layout.flatten(values) for name, values in columns.items()}
        return pd.DataFrame(flat, pd.Index(list(flat["mean"]), name="parameter"), dtype=float)

    def contrast(self, name: str, first: Any, second: Any, label: Any = None) -> Contrast:
        """The distribution of one group's parameter minus another's. `label` picks an element of
        a vector."""
        across = self._across(name, label)
        b, a = (position(group, across.groups, "groups") for group in (first, second))
        if a == b:
            raise ModelError(f"A contrast needs two different groups, not {first!r} twice.")
        self._require_proper([first, second])
        return across.contrast(b, a)

    def prob_best(self, name: str, label: Any = None, lowest: bool = False) -> Any:
        """A Series of each group's probability of having the highest value, or the lowest."""
        across = self._across(name, label)
        self._require_proper(across.groups)
        ranking = across.ranking(np.arange(len(across.groups)), -1 if lowest else 1)
        return pd.Series(ranking.chances, group_index(across.groups), name="prob_best")

    def decide(self, name: str, better: str, control: Any = None, label: Any = None) -> Any:
        """A DataFrame by group of `prob_best`, and of `expected_loss` against the best of all.

        better: "higher" or "lower".
        control: a group. It adds `prob_beats_control`, and the median and 95% interval of the
            `difference` from it and of the relative `lift`. Where groups are combinations, a label
            of the first column makes one decision within each combination of the others.
        A loss that is infinite or that draws cannot settle is explained in `attrs["notes"]`.
        Raises ImproperPosterior if a group has no posterior.

        >>> post = be.Binomial().fit([30, 45], trials=100, by=["A", "B"]).exact()
        >>> post.decide("p", better="higher").prob_best.round(3).to_dict()
        {'A': 0.015, 'B': 0.985}
        """
        sign, across = sign_of(better), self._across(name, label)
        self._require_proper(across.groups)
        table = across.decide(sign, control)
        table.attrs["notes"] += filter(None, [self._subject.derived.get(name)])
        return table

    def _require_proper(self, groups: Sequence[Any]) -> None:
        among = set(groups)
        if improper := [group for group in self.improper_groups if group in among]:
            raise ImproperPosterior(
                f"The posterior of group {listing(improper)} is improper, so it cannot be "
                "compared. State a proper prior, or fit the other groups without it."
            )

    def group_marginals(self, name: str) -> Callable[[Array], Frozen] | None:
        """If the groups are exact and independent: from their positions to their marginal."""
        return None

    def _independent(self, name: str, element: tuple[int, ...]) -> Callable[[Array], Frozen] | None:
        marginals = self.group_marginals(name)
        if marginals is None or not element:
            return marginals
        if not hasattr(marginals(np.array(0)), "dist"):
            return None
        return lambda groups: Standard(marginals(groups)).picked(lambda value: at(value, element))

    def _across(self, name: str, label: Any) -> Across:
        """The groups run along the parameter's first axis, and `label` picks from the others."""
        if self.locate(name)[1] or not (shape := self._shapes[name]):
            raise ModelError(f"{name} is one number. To compare groups, fit with by=.")
        dims = self.layout.dims_of(name, len(shape))
        groups, *rest = (
            self.layout.coords.get(d) or range(n) for d, n in zip(dims, shape, strict=True)
        )
        labels = [] if label is None else list(label) if len(rest) > 1 else [label]
        if len(labels) != len(rest):
            needs = f"needs label=, among {listing(rest[0])}" if rest else "takes no label="
            raise ModelError(f"A comparison of {name} {needs}.")
        element = tuple(position(*pair, "labels") for pair in zip(labels, rest, strict=True))
        return Across(
            name, groups, self._independent(name, element), lambda: at(self._drawn(name), element)
        )

    def _drawn(self, name: str) -> Array:
        return self._many[name]

    @cached_property
    def _many(self) -> Values:
        cells = max(1, sum(map(math.prod, self._subject.shapes.values())))
        count = int(np.clip(_SIMULATED_CELLS // cells, 1000, _SIMULATED_DRAWS))
        return merged_chains(self.draw_values(generator(0), 1, count))

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        means = self.layout.first_elements({k: v.mean() for k, v in self.items()}, most)
        sds = self.layout.first_elements({k: v.std() for k, v in self.items()}, most)
        improper = f"; none for {listing(self.improper_groups)}" if self.improper_groups else ""
        rows = [[label, with_error(mean, sds[label])] for label, mean in means.items()]
        drawn = f"; {listing(self.by_draws)} by draws" * bool(self.by_draws)
        return (
            f"Posterior mean ± sd ({self.source}){improper}{drawn}{DEGENERATE * self.degenerate}",
            rows,
        )


def about_rows(flags: Array, problem: str) -> str:
    return f"For row(s) {listing(np.flatnonzero(flags))}, {problem}." if flags.any() else ""


def moments_and_ends(marginals: Mapping[str, Frozen], prob: float) -> dict[str, Values]:
    """The columns of a summary: mean, sd and the two ends of an equal-tailed interval."""
    columns: dict[str, Values] = {name: {} for name in ("mean", "sd", *interval_labels(prob))}
    means, sds, lows, highs = columns.values()
    for name, marginal in marginals.items():
        means[name], sds[name] = marginal.mean(), marginal.std()
        with suppress(NotConjugate):  # the entries of a covariance have moments alone
            lows[name], highs[name] = marginal.interval(prob)
    return columns
