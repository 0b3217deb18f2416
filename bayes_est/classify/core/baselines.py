"""What scores are measured against: a model that knows only how common each class is."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array


@dataclass(frozen=True)
class Baseline:
    """A rule's mean score beside that of a constant, on the same rows. Lower is better."""

    own: float
    constant: float
    se: float
    """Of their difference."""
    name: str

    @classmethod
    def of(cls, own: Array, constant: Array, name: str) -> "Baseline":
        with np.errstate(all="ignore"):
            error = (own - constant).std() / np.sqrt(len(own) - 1.0)
        return cls(float(own.mean()), float(constant.mean()), float(error), name)

    @property
    def is_worse(self) -> bool:
        """By enough to show in the figures, or else by over a standard error."""
        shows = f"{self.own:.3g}" != f"{self.constant:.3g}" or self.own - self.constant > self.se
        return shows and self.own > self.constant * (1 + np.sign(self.constant) * 1e-9)

    @property
    def is_better(self) -> bool:
        """By more than chance explains."""
        return self.constant - self.own > 2 * self.se

    def sentence(self, score: str) -> str:
        figures = f"{score} {self.own:.3g} against {self.constant:.3g}"
        if self.is_better:
            return f"The model beats {self.name}: {figures}."
        if self.is_worse and not self.own - self.constant <= self.se:
            return f"The model is worse than {self.name}: {figures}."
        if self.is_worse:
            return (
                f"The model is worse than {self.name}, though within a standard error: {figures}."
            )
        return f"The model is not clearly better than {self.name}: {figures}."


def by_shares(truth: Array) -> Array:
    """Each row's log loss under the class shares of these very rows, which no constant beats."""
    return 0.0 - np.log(np.bincount(truth)[truth] / len(truth))


def auc(logs: Array, truth: Array) -> float:
    """The chance that a row of a class gets more of its probability than a row of another; with
    more than two classes, the mean over classes. NaN unless two classes have rows."""
    counts, areas = np.bincount(truth), []
    # Log odds keep apart the rows whose probabilities round to 1. An impossible row ranks last.
    logs = np.where(np.isnan(logs), -np.inf, logs)
    best = np.arange(logs.shape[1]) == logs.argmax(axis=1)[:, None]
    rest = np.logaddexp.reduce(np.where(best, -np.inf, logs), axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        odds = np.where(best, logs - rest, logs - np.log1p(-np.exp(logs)))
    odds[np.isnan(odds)] = -np.inf
    for k in np.flatnonzero((counts > 0) & (counts < len(truth))):
        ranks = stats.rankdata(odds[:, k])[truth == k]
        areas.append((ranks.mean() - (counts[k] + 1) / 2) / (len(truth) - counts[k]))
    return float(np.mean(areas)) if areas else np.nan
