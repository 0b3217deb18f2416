"""Censored times beside replicates that are censored in the same way.

Arrays of times, and of whether each ended, have the rows along their last axis.
"""

import numpy as np

from bayes_est.base.arrays import Array


def _in_order(times: Array, ended: Array) -> tuple[Array, Array]:
    order = np.lexsort((~ended, times), axis=-1)
    return np.take_along_axis(times, order, -1), np.take_along_axis(ended, order, -1)


def _kaplan_meier(times: Array, ended: Array) -> tuple[Array, Array]:
    """The times in order, and the share still running before the first and after each."""
    times, ended = _in_order(times, ended)
    shares = np.cumprod(1 - ended / np.arange(times.shape[-1], 0, -1), axis=-1)
    return times, np.insert(shares, 0, 1.0, axis=-1)


def still_running(times: Array, ended: Array, grid: Array) -> Array:
    """For (replicates, rows): each replicate's Kaplan–Meier curve on the grid."""
    pairs = zip(*_kaplan_meier(times, ended), strict=True)
    return np.array([shares[np.searchsorted(each, grid, "right")] for each, shares in pairs])


def censored_alike(
    times: Array, ended: Array, drawn: Array, groups: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A censored row keeps its cut-off. One that ended gets a later one, from the Kaplan–Meier
    curve of its group's cut-offs."""
    cut_offs = np.tile(times.astype(float), (len(drawn), 1))
    for group in np.unique(groups):
        own = groups == group
        ordered, shares = _kaplan_meier(times[own], ~ended[own])
        rows = np.flatnonzero(own & ended)
        reached = shares[np.searchsorted(ordered, times[rows])]
        levels = reached * rng.random((len(drawn), len(rows)))
        cut_offs[:, rows] = np.append(ordered, np.inf)[np.searchsorted(-shares[1:], -levels)]
    return np.minimum(drawn, cut_offs), drawn <= cut_offs


def hazard_shape(times: Array, ended: Array) -> dict[str, Array]:
    """From the share of the total time on test that had passed at each event, which is uniform
    under a constant hazard of any size. Both are then about 0."""
    times, ended = _in_order(times, ended)
    count = times.shape[-1]
    on_test = np.cumsum(times, axis=-1) + times * np.arange(count - 1, -1, -1)
    centred = on_test / np.maximum(on_test[..., -1:], 1e-300) - 0.5
    events = np.maximum(ended.sum(axis=-1), 1)
    return {
        "rise of the hazard with time": (ended * centred).sum(axis=-1) / events,
        "hump of the hazard in mid-life": (ended * (1 / 12 - centred**2)).sum(axis=-1) / events,
    }
