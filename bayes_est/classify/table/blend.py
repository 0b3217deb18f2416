"""How a stack calibrates and weighs its members, learnt from rows that they have not seen.

A member says by how much each class's log density falls short of the best. That gap g becomes
slope × log(1 + bend × g) / bend, which is slope × g while small and grows slowly beyond, and each
class gains an offset. The stack is a weighted mean of the probabilities that follow.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from bayes_est.base.arrays import Array
from bayes_est.statistics.digest import Labels

# The normal prior of each, as a mean and an sd. All but the offsets are logarithms.
PRIORS = {"weight": (0.0, 1.0), "slope": (-0.5, 0.7), "bend": (0.0, 1.0), "offset": (0.0, 0.5)}
_MOST_CLASSES_OFFSET = 30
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
    """Of the classes, in training."""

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

    @classmethod
    def prior(cls, members: tuple[str, ...], classes: Labels, earlier: Blend | None) -> Blend:
        """Members and classes that are new since the `earlier` one start afresh."""
        offsets = len(classes) * (len(classes) <= _MOST_CLASSES_OFFSET)
        mean, sd = np.repeat([*PRIORS.values()], [1, 1, 1, offsets], axis=0).T
        mean, sd = np.tile(mean, (len(members), 1)), np.tile(sd, len(members))
        blend = cls(members, classes, mean, np.diag(sd**-2))
        if earlier is not None:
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

    def given(self, scored: Scored, truth: Array, counts: Array) -> Blend:
        """The posterior, after the log score of these rows."""
        gaps = np.minimum(scored.gaps(), _FARTHEST / np.exp(_WIDEST))
        hit, start = np.arange(gaps.shape[1])[:, None] == truth, self.mean.ravel()

        def scores(theta: Array) -> tuple[Array, Array]:
            theta = np.clip(theta, -_WIDEST, _WIDEST).reshape(self.mean.shape)
            return _scores(theta, gaps, scored, hit)

        def information(theta: Array) -> Array:
            slopes = scores(theta)[1]
            return self.precision + (slopes * counts) @ slopes.T

        # In these coordinates the posterior is roughly round, which saves most of the steps.
        basis = np.linalg.inv(np.linalg.cholesky(information(start))).T

        def objective(z: Array) -> tuple[float, Array]:
            step = basis @ z
            (score, slopes), pull = scores(start + step), self.precision @ step
            return step @ pull / 2 - score @ counts, (pull - slopes @ counts) @ basis

        # A hundredth of a nat in ten thousand rows is close enough; few rows can afford more.
        options = {"ftol": 1e-6 if len(truth) > 1000 else 1e-11, "maxiter": 100, "maxcor": 30}
        found = optimize.minimize(
            objective, 0 * start, jac=True, method="L-BFGS-B", options=options
        )
        theta = np.clip(start + basis @ found.x, -_WIDEST, _WIDEST)
        return Blend(self.members, self.classes, theta.reshape(self.mean.shape), information(theta))

    def log_ratios(self, scored: Scored, members: list[str]) -> Array:
        """(rows, classes): the log of each class's probability over its share, from these members.
        A row that one of them finds impossible stays so."""
        theta = self.mean[[self.members.index(name) for name in members]]
        weights, result = special.softmax(theta[:, 0]), np.empty(scored.logs[0].shape)
        step = max(1, _CELLS_IN_CACHE // (len(members) * len(scored.shares)))
        for rows in (slice(start, start + step) for start in range(0, len(result), step)):
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                logits = _logits(theta, scored.gaps(rows), scored.present[rows], scored.shares)[0]
                p = np.exp(logits)
                totals = p.sum(axis=1, keepdims=True)
                p *= weights[:, None, None] / totals
                logs = np.log(p.sum(axis=0))
                if not logs.min() > -600:  # too small for a float, or impossible
                    logs = special.logsumexp(logits + np.log(weights[:, None, None] / totals), 0)
                    logs[np.isnan(logs)] = -np.inf
            result[rows] = logs.T
        result -= np.log(scored.shares)
        return result


def _logits(theta: Array, gaps: Array, present: Array, shares: Array) -> tuple[Array, Array]:
    """Each member's calibrated log probabilities, but for a constant; and the gaps' part."""
    slope, bend = np.exp(theta[:, 1:3]).T[..., None, None]
    bent = np.log1p(bend * gaps)
    bent *= slope / bend
    logits = np.log(shares)[:, None] - bent
    if theta.shape[1] > 3:
        logits += theta[:, 3:, None] * present
    return logits, bent


def _scores(theta: Array, gaps: Array, scored: Scored, hit: Array) -> tuple[Array, Array]:
    """Each row's log score, and its gradient as (parameters, rows)."""
    logits, bent = _logits(theta, gaps, scored.present, scored.shares)
    p, log_weights = np.exp(logits), special.log_softmax(theta[:, 0])[:, None]
    totals = p.sum(axis=1)
    each = np.einsum("mkn,kn->mn", logits, hit) - np.log(totals) + log_weights
    credit = np.exp(each - (highest := each.max(axis=0)))
    score = highest + np.log(total := credit.sum(axis=0))
    credit /= total
    surprise = credit[:, None] * (hit - p / totals[:, None])
    slope, bend = np.exp(theta[:, 1:3]).T[..., None, None]
    slopes = np.empty((*theta.shape, len(score)))
    slopes[:, 0] = credit - np.exp(log_weights)
    slopes[:, 1] = -np.einsum("mkn,mkn->mn", surprise, bent)
    slopes[:, 2] = -slopes[:, 1] - np.einsum(
        "mkn,mkn->mn", surprise, slope * (gaps / (1 + bend * gaps))
    )
    slopes[:, 3:] = surprise[:, : theta.shape[1] - 3] * scored.present
    return score, slopes.reshape(-1, len(score))
