"""Marginals and predictives as users get them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.errors import NotConjugate
from bayes_est.distributions.averaged import Empirical
from bayes_est.base.quiet import quietly
from bayes_est.base.text import interval_labels

# Pareto shapes. A mean exists below 1 and a variance below 1/2; near 1, draws no longer settle it.
_NO_MEAN, _NO_VARIANCE = 0.8, 0.5


def moments_and_ends(marginals: Mapping[str, Frozen], prob: float) -> dict[str, Values]:
    """The columns of a summary: mean, sd and the two ends of an equal-tailed interval."""
    columns: dict[str, Values] = {name: {} for name in ("mean", "sd", *interval_labels(prob))}
    means, sds, lows, highs = columns.values()
    for name, marginal in marginals.items():
        means[name], sds[name] = marginal.mean(), marginal.std()
        with suppress(NotConjugate):  # the entries of a covariance have moments alone
            lows[name], highs[name] = marginal.interval(prob)
    return columns


class Drawn(Empirical):
    """Draws always have a mean and a variance. Where their tails show that the posterior may
    not, those are NaN, since another seed would give quite another number."""

    @cached_property
    def _tail_shape(self) -> Array:
        from arviz_stats.base import array_stats

        columns = self.draws.reshape(len(self.draws), -1)
        shapes, tail = np.zeros(columns.shape[1]), int(3 * len(columns) ** 0.5)
        if len(columns) >= 400:
            with np.errstate(all="ignore"), quietly():
                distances = abs(columns - np.median(columns, axis=0))
                far = np.partition(distances, -tail, axis=0)[-tail:]
                # Hill's estimate is quick and errs on the heavy side, so it picks what to fit.
                for i in np.flatnonzero(np.log(far / far[0]).mean(axis=0) > _NO_VARIANCE / 1.5):
                    shapes[i] = array_stats.pareto_khat(
                        distances[None, :, i], r_eff=1, tail="right"
                    )
        return shapes.reshape(self.draws.shape[1:])

    def mean(self) -> Array:
        return np.where(self._tail_shape > _NO_MEAN, np.nan, super().mean())[()]

    def std(self) -> Array:
        return np.where(self._tail_shape > _NO_VARIANCE, np.nan, super().std())[()]
