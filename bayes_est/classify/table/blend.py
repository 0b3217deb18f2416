"""How a stack calibrates and weighs its members, learnt from rows that they have not seen.

A member says by how much each class's log density falls short of the best. That gap g becomes
slope × log(1 + bend × g) / bend, which is slope × g while small and grows slowly beyond, and each
class gains an offset. The stack is a weighted mean of the probabilities that follow, drawn towards
the class shares as far as the rows leave in doubt that it does better than they do, and all the way
if they show no signal.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize, special

from bayes_est.base.arrays import Array
from bayes_est.statistics.digest import Labels

# The normal prior of each, as a mean and an sd. All but the offsets are logarithms.
PRIORS = {"weight": (0.0, 1.0), "slope": (-0.5, 0.7), "bend": (0.0, 1.0), "offset": (0.0, 0.5)}
_MOST_CLASSES_OFFSET = 30
# The trust is the weight of the members' mean against the class shares. At even odds it is 0, for
# no signal, or has Jeffreys' law. Saved files hold a log likelihood at each of these points.
TRUSTS = np.sin(np.linspace(0, np.pi / 2, 33)) ** 2
_JEFFREYS = np.r_[0.5, np.ones(31), 0.5] / 32
_FEW_NATS, _DECISIVE = 25.0, 400.0
_FARTHEST, _WIDEST = 1e300, 12.0
_CELLS_IN_CACHE = 1 << 15


@dataclass(frozen=True, eq=False)
class Scored:
    """What the members say of some rows."""

    logs: list[Array]
    """For each member, log densities (rows, classes)."""
    present: Array
    """The share of each row's cells that have values. A row with none gets no offset."""
    shares: Array
    """Of the classes, before a row is seen."""

    def gaps(self, rows: slice = slice(None)) -> Array:
        """(members, classes, rows)."""
        logs = np.stack([each[rows].T for each in self.logs])
        return np.subtract(logs.max(axis=1, keepdims=True), logs, out=logs)


@dataclass(frozen=True, eq=False)
class Blend:
    """A normal law of the parameters: their prior, or Laplace's form of their posterior. Its mean
    is what is used; its precision lets later rows add to rows that are gone."""

    members: tuple[str, ...]
    classes: Labels
    mean: Array
    """(members, 3 + classes with an offset), in the order of `PRIORS`."""
    precision: Array
    support: Array
    """The log likelihood of each of `TRUSTS`."""
    scored_all: bool = True
    """A sample may miss a signal that the members have learnt from all the rows."""

    @classmethod
    def prior(cls, members: tuple[str, ...], classes: Labels, earlier: Blend | None) -> Blend:
        """Members and classes that are new since the `earlier` one start afresh."""
        offsets = len(classes) * (len(classes) <= _MOST_CLASSES_OFFSET)
        mean, sd = np.repeat([*PRIORS.values()], [1, 1, 1, offsets], axis=0).T
        mean, sd = np.tile(mean, (len(members), 1)), np.tile(sd, len(members))
        support = np.zeros(len(TRUSTS)) if earlier is None else earlier.support
        blend = cls(members, classes, mean, np.diag(sd**-2), support)
        if earlier is not None:
            blend = replace(blend, scored_all=earlier.scored_all)
            old = {key: i for i, key in enumerate(earlier._keys)}
            pairs = [(i, old[key]) for i, key in enumerate(blend._keys) if key in old]
            ours, theirs = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
            blend.mean.flat[ours] = earlier.mean.flat[theirs]
            blend.precision[np.ix_(ours, ours)] = earlier.precision[np.ix_(theirs, theirs)]
        return blend

    @property
    def _keys(self) -> list[tuple[Any, ...]]:
        own = [("weight",), ("slope",), ("bend",), *(("offset", k) for k in self.classes)]
        return [(member, *key) for member in self.members for key in own[: self.mean.shape[1]]]

    @property
    def weights(self) -> Array:
        return special.softmax(self.mean[:, 0])

    @property
    def doubt(self) -> float:
        """The weight of the class shares: 1 if the rows show no signal, and otherwise the posterior
        mean of 1 − trust."""
        gains, nats = self.support - self.support[0], -self.support[0]
        # Evidence for a real signal grows with what the labels hold; that of chance does not.
        needed = min((nats / _FEW_NATS) ** 2, _DECISIVE) * self.scored_all
        if needed and special.logsumexp(gains, b=_JEFFREYS) < np.log(needed):
            return 1.0
        # Any two rows help to predict each other, so a chance likeness is scored twice.
        return float(special.softmax(gains / 2 + np.log(_JEFFREYS + (TRUSTS == 0))) @ (1 - TRUSTS))

    def aged(self, growth: float) -> Blend:
        """For members that have `growth` times the rows. Which is best changes as they learn, so
        the log weights walk at random, by their prior variance for each factor of e."""
        drift = np.zeros(self.mean.shape)
        drift[:, 0] = PRIORS["weight"][1] ** 2 * np.log(growth)
        widening = np.eye(drift.size) + self.precision * drift.ravel()
        return replace(self, precision=np.linalg.solve(widening, self.precision))

    def given(self, scored: Scored, truth: Array, counts: Array) -> Blend:
        """The posterior, after these rows. It takes the log score of the weighted mean, plus the
        members' mean log score: without that, a member of little weight is left uncalibrated,
        and later rows cannot bring it back."""
        gaps = np.minimum(scored.gaps(), _FARTHEST / np.exp(_WIDEST))
        hit, start = np.arange(gaps.shape[1])[:, None] == truth, self.mean.ravel()
        alone = 1 / len(self.members)

        def scores(theta: Array) -> _Scores:
            theta = np.clip(theta, -_WIDEST, _WIDEST).reshape(self.mean.shape)
            return _Scores.of(theta, gaps, scored, hit)

        def information(found: _Scores) -> Array:
            slopes = found.slopes.reshape(len(start), -1)
            own = linalg.block_diag(*(found.own_slopes * counts) @ found.own_slopes.mT)
            return self.precision + (slopes * counts) @ slopes.T + alone * own

        # In these coordinates the posterior is roughly round, which saves most of the steps.
        basis = np.linalg.inv(np.linalg.cholesky(information(scores(start)))).T

        def objective(z: Array) -> tuple[float, Array]:
            step = basis @ z
            found, pull = scores(start + step), self.precision @ step
            score = (found.score + found.own.mean(axis=0)) @ counts
            slope = found.slopes @ counts + alone * (found.own_slopes @ counts)
            return step @ pull / 2 - score, (pull - slope.ravel()) @ basis

        # A hundredth of a nat in ten thousand rows is close enough; few rows can afford more.
        options = {"ftol": 1e-6 if len(truth) > 1000 else 1e-11, "maxiter": 100, "maxcor": 30}
        best = optimize.minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
        mean = np.clip(start + basis @ best.x, -_WIDEST, _WIDEST).reshape(self.mean.shape)
        found, partly = scores(mean), TRUSTS[:-1, None]
        mixed = partly * np.exp(found.score) + (1 - partly) * scored.shares[truth]
        each = np.vstack([np.log(mixed), found.score])
        support = self.support + each @ counts
        return replace(self, mean=mean, precision=information(found), support=support)

    def log_ratios(self, scored: Scored, members: list[str]) -> Array:
        """(rows, classes): the log of each class's probability over its share, from these members.
        A row that one of them finds impossible stays so."""
        theta = self.mean[[self.members.index(name) for name in members]]
        doubt, result = self.doubt, np.empty(scored.logs[0].shape)
        weights, floor = (1 - doubt) * special.softmax(theta[:, 0]), doubt * scored.shares[:, None]
        step = max(1, _CELLS_IN_CACHE // (len(members) * len(scored.shares)))
        for rows in (slice(start, start + step) for start in range(0, len(result), step)):
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                logits = _logits(theta, scored.gaps(rows), scored.present[rows], scored.shares)[0]
                p = np.exp(logits)
                totals = p.sum(axis=1, keepdims=True)
                p *= weights[:, None, None] / totals
                logs = np.log(p.sum(axis=0) + floor)
                if not logs.min() > -600:  # too small for a float, or impossible
                    logs = special.logsumexp(logits + np.log(weights[:, None, None] / totals), 0)
                    logs = np.logaddexp(logs, np.log(floor))
                    logs[np.isnan(logs)] = -np.inf
            result[rows] = logs.T
        result -= np.log(scored.shares)
        return result


def shares_of_update(counts: Array, usual: Array) -> Array:
    """Rows that come sorted or selected by class are scored under their own shares, or the offsets
    would learn the selection. That takes a Bayes factor of 10: few rows would give away their
    own classes."""
    prior = len(usual) * usual
    own = special.gammaln(prior + counts).sum() - special.gammaln(len(usual) + counts.sum())
    own -= special.gammaln(prior).sum() - special.gammaln(len(usual))
    is_selected = own - counts @ np.log(usual) > np.log(10)
    return (prior + counts) / (prior + counts).sum() if is_selected else usual


def _logits(theta: Array, gaps: Array, present: Array, shares: Array) -> tuple[Array, Array]:
    """Each member's calibrated log probabilities, but for a constant; and the gaps' part."""
    slope, bend = np.exp(theta[:, 1:3]).T[..., None, None]
    bent = np.log1p(bend * gaps)
    bent *= slope / bend
    logits = np.log(shares)[:, None] - bent
    if theta.shape[1] > 3:
        logits += theta[:, 3:, None] * present
    return logits, bent


@dataclass(frozen=True, eq=False)
class _Scores:
    """Each row's log score under the weighted mean, and under each member by itself. Gradients
    are (members, parameters, rows)."""

    score: Array
    slopes: Array
    own: Array
    own_slopes: Array

    @classmethod
    def of(cls, theta: Array, gaps: Array, scored: Scored, hit: Array) -> _Scores:
        logits, bent = _logits(theta, gaps, scored.present, scored.shares)
        p, log_weights = np.exp(logits), special.log_softmax(theta[:, 0])[:, None]
        totals = p.sum(axis=1)
        own = np.einsum("mkn,kn->mn", logits, hit) - np.log(totals)
        surprise = hit - p / totals[:, None]
        slope, bend = np.exp(theta[:, 1:3]).T[..., None, None]
        own_slopes = np.zeros((*theta.shape, hit.shape[1]))
        own_slopes[:, 1] = -np.einsum("mkn,mkn->mn", surprise, bent)
        own_slopes[:, 2] = -own_slopes[:, 1] - np.einsum(
            "mkn,mkn->mn", surprise, slope * (gaps / (1 + bend * gaps))
        )
        own_slopes[:, 3:] = surprise[:, : theta.shape[1] - 3] * scored.present
        each = own + log_weights
        credit = np.exp(each - (highest := each.max(axis=0)))
        score = highest + np.log(total := credit.sum(axis=0))
        credit /= total
        slopes = credit[:, None] * own_slopes
        slopes[:, 0] = credit - np.exp(log_weights)
        return cls(score, slopes, own, own_slopes)
