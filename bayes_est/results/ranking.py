"""Which of many groups is the best, and what choosing each would cost.

`sign` is 1 where higher is better, and −1 where lower is.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import interpolate, special, stats

from bayes_est.base.arrays import Array, Frozen
from bayes_est.distributions.averaged import Drawn
from bayes_est.distributions.line import Line
from bayes_est.distributions.panels import Axis
from bayes_est.errors import NoReference

LEVELS = np.linspace(-8, 8, 81)  # normal scores; beyond them lies 1e-15 of the mass
_CELLS_AT_ONCE, _FEW = 2_000_000, 20


def quantiles(distribution: Frozen, scores: Array) -> Array:
    """At normal scores along a first axis. `isf` keeps the digits of the upper tail."""
    lower, upper = (special.ndtr(-abs(scores[(scores.ravel() < 0) == side])) for side in (1, 0))
    found = np.concatenate([distribution.ppf(lower), distribution.isf(upper)])
    return found[np.argsort(np.argsort(scores.ravel() >= 0, kind="stable"))]


def require_resolved(leaders: Array, runners_up: Array) -> None:
    """Continuous draws that tie were rounded to one end of their range, and cannot be ranked."""
    tied = leaders == runners_up
    if np.mean(tied & np.isinf(leaders)) > 1e-3:
        raise NoReference(
            f"In {np.mean(tied):.1%} of the posterior it is infinite for more than one group, so "
            "the groups cannot be ranked. State a prior under which it is finite."
        )
    if np.mean(tied) > 1e-3 and len(np.unique(leaders)) > 100:
        raise NoReference(
            "These groups have mass nearer to an end of their range than floating-point draws can "
            "tell apart. Compare them under a conjugate prior, or one with less mass at that end."
        )


def exact_loss(chance: Callable[[Array], Array], edges: Array, line: Line) -> float:
    """The integral over all values of the chance that one lies between the choice and the best."""
    if line.scale != "plain":
        u, weights = Axis(edges).rule
        return float(weights @ (chance(u) * line.slope(u)))
    # Powers of the value, as heavy tails are, become exponentials of its inverse sinh.
    lower, centre, upper = np.quantile(edges, [0.45, 0.5, 0.55])
    unit = (upper - lower) or np.spacing(abs(centre))
    inner, far = np.arcsinh((edges - centre) / unit), np.arange(-250.0, 251, 2)
    s, weights = Axis(np.union1d(inner, far)).rule
    with np.errstate(all="ignore"):
        terms = chance(centre + unit * np.sinh(s)) * np.cosh(s)
    return float(weights @ np.nan_to_num(terms) * unit)


class ExactRanking:
    """Of independent groups. `marginals(index)` is the elementwise distribution of those groups."""

    source = "quadrature"

    def __init__(self, marginals: Callable[[Array], Frozen], groups: Array, sign: int) -> None:
        self._marginals, self._groups, self._sign = marginals, groups, sign
        self._line = Line.of(marginals(groups))
        ends = sign * quantiles(self._line.positions, sign * LEVELS[[0, -1], None])
        self._floor, self._contenders = ends[0].max(), np.flatnonzero(ends[1] >= ends[0].max())
        self._positions = Line.of(marginals(groups[self._contenders])).positions
        self._levels = sign * quantiles(self._positions, sign * LEVELS[:, None])
        self.chances = self._chances()

    def _edges(self, start: float) -> Array:
        """Of panels that span no more than about three levels of any contender."""
        levels, edges, each = self._levels, [start], np.arange(len(self._contenders))
        while (active := levels[-1] > edges[-1]).any():
            ahead = np.minimum((levels <= edges[-1]).sum(axis=0) + 2, len(LEVELS) - 1)
            edges.append(levels[ahead, each][active].min())
        return np.array(edges)

    def _parts(self, points: Array) -> list[Array]:
        count = 1 + len(points) * len(self._contenders) // _CELLS_AT_ONCE
        return np.array_split(np.arange(len(points)), count)

    @cached_property
    def _scores(self) -> list[Any]:
        """From position to normal score. On their lines these curves of betas and gammas are nearly
        straight, and far cheaper than their CDFs at large counts."""
        slopes = self._positions.pdf(self._sign * self._levels) / stats.norm.pdf(LEVELS[:, None])
        pairs = zip(self._levels.T, slopes.T, strict=True)
        return [interpolate.CubicHermiteSpline(t, LEVELS, slope) for t, slope in pairs]

    def _logs_worse(self, x: Array) -> Array:
        """For each contender, the log of its chance of being worse than each position."""
        if len(self._contenders) > _FEW and self._line.scale != "plain":
            t = np.clip(self._sign * x[:, None], self._levels[0], self._levels[-1])
            scores = [curve(column) for curve, column in zip(self._scores, t.T, strict=True)]
            return special.log_ndtr(np.transpose(scores))
        methods = self._positions.cdf, self._positions.sf
        worse, better = (method(x[:, None]) for method in methods[:: self._sign])
        with np.errstate(all="ignore"):
            return np.where(worse < 0.5, np.log(np.maximum(worse, 1e-300)), np.log1p(-better))

    def _chances(self) -> Array:
        t, weights = Axis(self._edges(self._floor)).rule
        chances, x = np.zeros(len(self._groups)), self._sign * t
        for part in self._parts(x):
            logs = self._logs_worse(x[part])
            with np.errstate(all="ignore"):
                others = logs.sum(axis=1, keepdims=True) - logs
                terms = np.exp(self._positions.logpdf(x[part, None]) + others)
            chances[self._contenders] += weights[part] @ np.nan_to_num(terms, posinf=0)
        return chances

    def losses(self) -> Array:
        """That of the best mean is an integral, and each other exceeds it by the gap in means."""
        marginal = self._marginals(self._groups)
        means = self._sign * marginal.mean()
        endless = ~np.isfinite(means)
        if len(means) == 1:
            return np.zeros(1)
        if endless.any() and (np.isinf(marginal.support()[self._sign > 0]) & endless).any():
            return np.full(len(means), np.inf)
        if endless[self._contenders].all():
            return np.full(len(means), np.inf)
        means = np.where(endless, -np.inf, means)
        leader = int(means[self._contenders].argmax())

        def chance(x: Array) -> Array:
            found = []
            for part in self._parts(x):
                logs = self._logs_worse(x[part])
                others = np.delete(logs, leader, axis=1).sum(axis=1)
                found.append(np.exp(logs[:, leader]) * -np.expm1(others))
            return np.concatenate(found)

        edges = self._sign * self._edges(self._levels[0, leader])
        if self._line.scale != "plain":
            edges = np.r_[edges, np.arange(max(edges.min(), -700), min(edges.max(), 700), 1.5)]
        least = exact_loss(chance, np.unique(edges), self._line)
        return np.maximum(least + (means[self._contenders[leader]] - means), 0)


class SampledRanking:
    """From draws of the shape (draws, groups)."""

    source = "draws"

    def __init__(self, draws: Array, sign: int) -> None:
        self._draws = draws = sign * draws
        if draws.shape[1] > 1:
            require_resolved(*np.partition(draws, -2, axis=1).T[[-1, -2]])
        winners = draws == draws.max(axis=1, keepdims=True)
        self.chances = (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0)

    def losses(self) -> Array:
        """NaN where the draws do not settle it: another seed would give quite another number."""
        draws = self._draws
        with np.errstate(all="ignore"):
            best = draws.max(axis=1, keepdims=True)
            # A shortfall is mostly zero, so the tails are judged on what it is made of.
            steady = np.isfinite(Drawn(np.hstack([best, draws])).std())
            return np.where(steady[0] & steady[1:], (best - draws).mean(axis=0), np.nan)
