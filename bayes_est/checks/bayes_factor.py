"""A model against the same model with some unknowns fixed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Seed, count_of, subscript
from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.base.text import Tabular
from bayes_est.distributions.tabulated import Stretch
from bayes_est.errors import ImproperPosterior, ModelError, NoReference, listing
from bayes_est.inference.null import Fixed, fixings, is_ruled_out, known_instead
from bayes_est.inference.problem import Problem
from bayes_est.inference.statement import Statement
from bayes_est.priors.prior import format_value
from bayes_est.results.exact import ExactPosterior
from bayes_est.results.layout import merged_chains
from bayes_est.results.posterior import Posterior

_WIDTHS = 2.0 ** np.arange(-3, 3.01, 0.25)
_DRAWS, _CELLS = 40_000, 2_000_000
_LEAST_EFFECTIVE, _HEAVIEST = 400, 0.5


@dataclass(frozen=True, eq=False, repr=False)
class FactorAgainstNull(Tabular):
    null: Mapping[str, Any]
    log_bf10: float
    log_bf10_se: float
    """0 for closed forms, and otherwise the measured error."""
    source: str
    """The routes to the two evidences."""
    _statement: Statement
    _posterior: Posterior
    _fixed: Sequence[Fixed]

    @classmethod
    def of(cls, problem: Problem, null: Mapping[str, Any], seed: Seed = None) -> Self:
        if not isinstance(null, Mapping) or not null:
            raise ModelError("Name the unknown to test and its value, as in bayes_factor(p=0.05).")
        statement, rng = problem.statement, generator(seed)
        fixed = fixings(statement, null)
        other: Statement | float | None = known_instead(statement, fixed)
        if other is None:
            from bayes_est.inference.null_graph import null_of_graph

            other = null_of_graph(statement, fixed)
        if is_ruled_out(statement, fixed):
            other = -np.inf
        if isinstance(other, float) and np.isnan(other):
            raise ModelError(f"The likelihood is undefined at {_stated(null)}.")
        normalised = statement.has_proper_prior and getattr(other, "has_proper_prior", True)
        if (not normalised or any(each.index for each in fixed)) and statement.truncated_prior():
            from bayes_est.inference.null_graph import require_whole_priors

            require_whole_priors(statement, fixed)
        posterior = _analytic(problem, rng, "the model")
        (top, error), source = _integral(posterior, statement, normalised), posterior.source
        if isinstance(other, Statement):
            under = _analytic(Problem(other), rng, f"the model with {_stated(null)}")
            bottom, second = _integral(under, other, normalised)
            other, error = bottom, float(np.hypot(error, second))
            source = " and ".join(dict.fromkeys([source, under.source]))
        return cls(dict(null), top - other, error, source, statement, posterior, fixed)

    @property
    def bf10(self) -> float:
        """How many times more probable the data are under the model than under the null."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf10))

    @property
    def bf01(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(-self.log_bf10))

    @property
    def hypothesis(self) -> str:
        return _stated(self.null)

    @cached_property
    def by_width(self) -> Any:
        """A Series of log_bf10 under the tested prior stretched about the fixed value, by the
        factor of the stretch. It reweights the posterior, and is NaN where that is unreliable."""
        from bayes_est.inference.null_graph import is_tied

        graph, logs = self._statement.graph, np.where(_WIDTHS == 1, 0.0, np.nan)
        names = {each.name for each in self._fixed}
        if not any(is_tied(graph, name) or name in graph.discrete for name in names):
            cells = sum(int(np.prod(shape)) for shape in self._statement.shapes.values())
            count = int(np.clip(_CELLS // cells, 4000, _DRAWS))
            draws = getattr(self._posterior, "sample", None) or merged_chains(
                self._posterior.draw_values(generator(0), 1, count)
            )
            with np.errstate(all="ignore"):
                ratios = np.array([self._log_priors(draws, width) for width in _WIDTHS])
                ratios -= ratios[_WIDTHS == 1]
            logs = np.where(_WIDTHS == 1, 0.0, [_log_mean(each) for each in ratios])
        return pd.Series(self.log_bf10 + logs, pd.Index(_WIDTHS, name="width"), name="log_bf10")

    def _log_priors(self, draws: dict[str, Array], width: float) -> Array:
        """The log density of the stretched prior, on a scale where the range is the whole line."""
        total = np.zeros(count_of(draws))
        for name in dict.fromkeys(each.name for each in self._fixed):
            shrunk = draws[name].copy()
            for each in (each for each in self._fixed if each.name == name):
                where = subscript(slice(None), *each.index)
                ends = [np.asarray(end)[each.index] for end in self._posterior[name].support()]
                line = Stretch(*ends)
                if not np.isfinite(line.position(each.value)).all():  # it is at an end, or beyond
                    if width > 1 and np.isfinite(ends).all():
                        return total * np.nan
                    line = Stretch(np.array(-np.inf), np.array(np.inf))
                centre, u = line.position(each.value), line.position(draws[name][where])
                moved = centre + (u - centre) / width
                shrunk[where] = line.value(moved)
                slopes = line.log_slope(moved) - line.log_slope(u) - np.log(width)
                total += slopes.reshape(len(total), -1).sum(axis=1)
            own = self._statement.graph.log_priors(draws | {name: shrunk})[name]
            total += own.reshape(len(total), -1).sum(axis=1)
        return total

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        error = f" ± {self.log_bf10_se:.1g}" * (self.log_bf10_se > 1e-4)
        return f"Bayes factor against {self.hypothesis} ({self.source})", [
            ["bf10", factor_text(self.log_bf10)],
            ["log_bf10", f"{self.log_bf10:.4f}{error}"],
        ]


def factor_text(log: float, digits: int = 3) -> str:
    """Also where floats cannot hold the factor."""
    if np.isfinite(log) and abs(log) > 700:
        return f"1e{log / np.log(10):+.0f}"
    rounded = float(f"{np.exp(log):.{digits}g}")
    return f"{rounded:,g}" if rounded < np.inf else "∞"


def _stated(null: Mapping[str, Any]) -> str:
    return " and ".join(f"{k} = {format_value(np.asarray(v, float))}" for k, v in null.items())


def _analytic(problem: Problem, rng: np.random.Generator, what: str) -> Posterior:
    try:
        with np.errstate(divide="ignore"):  # a spread may have been fixed at zero
            posterior = problem.analytic(rng)
    except ModelError as error:
        raise ModelError(f"There is no evidence of {what}. {error}") from None
    except NoReference as reason:
        raise NoReference(f"The evidence of {what} is out of reach. {reason}") from None
    if posterior.improper_groups or posterior.degenerate:
        groups = f" for group {listing(posterior.improper_groups)}" * (not posterior.degenerate)
        raise ImproperPosterior(f"The posterior of {what} is improper{groups}: it has no evidence.")
    return posterior


def _integral(posterior: Any, statement: Statement, normalised: bool) -> tuple[float, float]:
    """Of prior times likelihood, with its error. Improper priors count as PyMC states them, which
    is alike in both models."""
    if normalised or not statement.shapes:
        return posterior.log_evidence, posterior.log_evidence_se
    if not isinstance(posterior, ExactPosterior):
        return posterior.log_total, posterior.log_total_se
    # Closed forms have constants of their own, but prior × likelihood / posterior is the integral.
    lead = (1, 9)
    points = posterior.draw_values(generator(0), *lead)
    logs = np.add(*statement.target.terms(points, lead)).reshape(9, -1).sum(axis=1)
    for block in posterior.blocks:
        logs -= block.posterior.logpdf(block.unnamed(points, lead)).reshape(9, -1).sum(axis=1)
    return float(np.median(logs[np.isfinite(logs)])), 0.0


def _log_mean(logs: Array) -> float:
    """Of importance weights; NaN if a few of them would decide it."""
    from arviz_stats.base import array_stats

    if not np.isfinite(logs.max()):
        return np.nan
    weights = special.softmax(logs)
    # Tails matter little where no weight is far above the rest.
    if weights.max() * len(weights) > 10:
        with quietly():
            shape = array_stats.pareto_khat(weights[None] / weights.max(), r_eff=1, tail="right")
        if not (shape < _HEAVIEST and 1 / (weights @ weights) > _LEAST_EFFECTIVE):
            return np.nan
    return float(special.logsumexp(logs) - np.log(len(logs)))
