"""The interface that every posterior has, and the one backed by draws."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Seed
from bayes_est.base.arrays import Values
from bayes_est.base.arrays import at
from bayes_est.errors import (
    BayesEstWarning,
    DataError,
    ImproperPosterior,
    LimitExceeded,
    ModelError,
    NoReference,
    NotConjugate,
    listing,
)
from bayes_est.distributions.base import as_distribution
from bayes_est.base.lazy import pd
from bayes_est.base.lazy import xr
from bayes_est.base.quiet import quietly
from bayes_est.results.contrast import (
    Contrast,
    ExactContrast,
    SampledContrast,
    chances_of_highest,
    require_resolved,
)
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.results.marginal import Drawn, moments_and_ends
from bayes_est.results.named import ByName, given
from bayes_est.results.outcomes import Outcomes
from bayes_est.base.text import Tabular
from bayes_est.base.text import with_error


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ModelError(f"{name} must be a whole number, 1 or more, not {count!r}.")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed must be a whole number, 0 or more, not {seed!r}.") from None


class Posterior(Tabular, ByName[Frozen], ABC):
    """`post["mu"]` is a marginal, with the methods of SciPy's frozen distributions."""

    source: str
    """"exact", or how the posterior was approximated."""
    degenerate: bool = False
    """Whether the data fit perfectly, so that the spread is zero."""
    improper_groups: tuple[Any, ...] = ()
    """Groups whose posterior does not exist. Their results are NaN."""

    def __init__(self, marginals: Mapping[str, Frozen], layout: Layout, outcomes: Outcomes) -> None:
        super().__init__({k: as_distribution(v) for k, v in marginals.items()})
        self.layout, self.outcomes = layout, outcomes

    @property
    @abstractmethod
    def mode(self) -> Mapping[str, Array]:
        """The joint mode, in the variables on which the prior was stated."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log marginal likelihood, with all constants."""

    @abstractmethod
    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        """The distribution of a new row. Takes `trials=`, `exposure=` or `group=` as needed."""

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
        rng = generator(seed)
        values = self.draw_values(rng, chains, draws)
        rest = self.outcomes.beside(values, rng, pointwise)
        return xr.DataTree.from_dict({"posterior": self.layout.dataset(values)} | rest)

    def summary(self, prob: float = 0.95) -> Any:
        """A DataFrame of each element's mean, sd and equal-tailed interval, under its label."""
        columns = moments_and_ends(self, prob)
        flat = {name: self.layout.flatten(values) for name, values in columns.items()}
        return pd.DataFrame(flat, pd.Index(list(flat["mean"]), name="parameter"), dtype=float)

    def contrast(self, name: str, first: Any, second: Any, label: Any = None) -> Contrast:
        """One group's parameter minus another's. `label` picks an element of a vector."""
        groups, element = self._groups_of(name, label)
        b, a = (_position(group, groups, "groups") for group in (first, second))
        if a == b:
            raise ModelError(f"A contrast needs two different groups, not {first!r} twice.")
        self._require_proper([first, second])
        if marginals := self._independent(name, element):
            return ExactContrast(str(first), str(second), marginals(b), marginals(a))
        draws = at(self._many_draws(name), element)
        return SampledContrast(str(first), str(second), draws[:, b], draws[:, a])

    def prob_best(self, name: str, label: Any = None, lowest: bool = False) -> Any:
        """A Series of each group's probability of having the highest value, or the lowest."""
        groups, element = self._groups_of(name, label)
        self._require_proper(groups)
        sign, chances = -1 if lowest else 1, np.zeros(len(groups))
        if marginals := self._independent(name, element):
            chances = chances_of_highest(marginals, np.arange(len(groups)), sign)
        # A density that jumps or bends sharply can hide mass from quadrature; the total shows it.
        if not abs(chances.sum() - 1) < 1e-5:
            draws = sign * at(self._many_draws(name), element)
            if len(groups) > 1:
                require_resolved(*np.partition(draws, -2, axis=1).T[[-1, -2]])
            winners = draws == draws.max(axis=1, keepdims=True)
            chances = (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0)
        return pd.Series(chances, pd.Index(list(groups), tupleize_cols=False), name="prob_best")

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

        def picked(groups: Array) -> Frozen:
            whole = as_distribution(marginals(groups))
            return whole.picked(lambda value: at(np.broadcast_to(value, whole.shape), element))

        return picked

    def _groups_of(self, name: str, label: Any) -> tuple[Sequence[Any], tuple[int, ...]]:
        """The labels along the parameter's first axis, and the index of `label` in the others."""
        shape = np.shape(self[name].mean())
        if not shape:
            raise ModelError(f"{name} is one number. To compare groups, fit with by=.")
        dims = self.layout.dims_of(name, len(shape))
        groups, *rest = (
            self.layout.coords.get(d) or range(n) for d, n in zip(dims, shape, strict=True)
        )
        labels = [] if label is None else list(label) if len(rest) > 1 else [label]
        if len(labels) != len(rest):
            needs = f"needs label=, among {listing(rest[0])}" if rest else "takes no label="
            raise ModelError(f"A comparison of {name} {needs}.")
        return groups, tuple(_position(*pair, "labels") for pair in zip(labels, rest, strict=True))

    def _many_draws(self, name: str) -> Array:
        cells = sum(np.size(marginal.mean()) for marginal in self.values())
        count = int(np.clip(20_000_000 // cells, 1000, 400_000))
        return self.draw_values(generator(0), 1, count)[name][0]

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        means = self.layout.first_elements({k: v.mean() for k, v in self.items()}, most)
        sds = self.layout.first_elements({k: v.std() for k, v in self.items()}, most)
        improper = f"; none for {listing(self.improper_groups)}" if self.improper_groups else ""
        rows = [[label, with_error(mean, sds[label])] for label, mean in means.items()]
        return f"Posterior mean ± sd ({self.source}){improper}", rows


def _position(label: Any, among: Sequence[Any], what: str) -> int:
    if label not in among:
        raise DataError(f"{label!r} is not among the {what}: {listing(map(repr, among))}.")
    return among.index(label)


def about_rows(flags: Array, problem: str) -> str:
    return f"For row(s) {listing(np.flatnonzero(flags))}, {problem}." if flags.any() else ""


def resolved(log_evidence: float, cancelled: float) -> float:
    """Refuses what is left of terms so large that their rounding matters."""
    if (rounding := 4e-16 * cancelled) > max(0.01, 1e-9 * abs(log_evidence)):
        raise LimitExceeded(
            f"With counts this large, rounding leaves the log evidence uncertain by {rounding:.1g}."
            " Compare such fits by loo(), which keeps its digits."
        )
    return log_evidence


class SampledPosterior(Posterior):
    source = "mcmc"

    def __init__(
        self,
        chains: Values,
        layout: Layout,
        outcomes: Outcomes,
        mode: Callable[[], Mapping[str, Array]],
        log_evidence: Callable[[], float],
        improper_groups: tuple[Any, ...],
        ends: Mapping[str, tuple[Array, Array]],
    ) -> None:
        self._log_evidence = log_evidence
        self._chains, self._draws, self._find_mode = chains, merged_chains(chains), mode
        self._count = len(next(iter(self._draws.values())))
        self.improper_groups = improper_groups
        marginals = {name: Drawn(value, ends[name]) for name, value in self._draws.items()}
        super().__init__(marginals, layout, outcomes)

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        return self._find_mode()

    @property
    def log_evidence(self) -> float:
        """By quadrature, because draws do not give it."""
        try:
            return self._log_evidence()
        except NoReference as error:
            raise NotConjugate(f"The evidence has no closed form. {error}") from None

    def _many_draws(self, name: str) -> Array:
        return self._draws[name]

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self.outcomes.averaged(self._draws, np.ones(self._count), **given(conditions, X=X))

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """By Pareto-smoothed importance sampling. Warns about rows for which that is unreliable."""
        densities, shapes = psis_loo(self.outcomes.log_likelihoods(self._draws, data, **columns))
        return densities, about_rows(
            shapes > 0.7, "leave-one-out from draws is unreliable (Pareto k > 0.7)"
        )

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        if (chains, draws) == next(iter(self._chains.values())).shape[:2]:
            return {name: value.copy() for name, value in self._chains.items()}
        chosen = rng.choice(self._count, (chains, draws), replace=chains * draws > self._count)
        return {name: value[chosen] for name, value in self._draws.items()}


def psis_loo(log_likelihoods: Any) -> tuple[Array, Array]:
    """Log densities and Pareto shapes, from arrays of shape (draws, some rows)."""
    from arviz_stats.base import array_stats

    densities, shapes = [np.empty(0)], [np.empty(0)]
    for chunk in log_likelihoods:
        logs = np.array(chunk.T)
        density, shape = logs[:, 0].copy(), np.zeros(len(logs))
        varies = np.isfinite(logs).all(axis=1) & (np.ptp(logs, axis=1) > 0)
        if varies.any():
            with quietly():
                weights, shape[varies] = array_stats.psislw(logs[varies], axis=-1)
            density[varies] = special.logsumexp(weights + logs[varies], axis=1)
        densities.append(np.where(np.isfinite(logs).all(axis=1), density, np.nan))
        shapes.append(shape)
    return np.concatenate(densities), np.concatenate(shapes)
