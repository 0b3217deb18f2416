"""Tests that tell a maximum from a ridge, a plateau or rounding error, where a climb has ended."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.engine.creases import level_coordinates
from bayes_est.engine.density import Density, Objective
from bayes_est.engine.frame import restandardise, rounding_noise, scales
from bayes_est.engine.newton import Peak

_VAGUE = 2.0  # a standard error in a logarithmic coordinate
_TINY_STEPS = np.pi * 1e-8 * np.arange(1, 49)  # no multiple of the spacing of floats


def is_summit(density: Density, peak: Peak) -> Array:
    if not peak.verified.any():
        return peak.verified
    objective, bounded = density.objective(jacobian=False), density.program.bounded
    if peak.creased.any() and level_coordinates(objective, peak.x, peak.frame).any():
        return ~peak.verified
    return (
        peak.verified
        & _falls_away(objective, partial(density.levels, jacobian=False), peak, bounded)
        & _bends_evenly(objective, peak, bounded)
        & _stays_level_at_ends(objective, peak)
        & _slope_is_resolved(objective, peak, bounded)
        & _tops_its_corner(objective, peak, bounded)
        & _falls_on_both_sides(objective, peak, bounded)
    )


def _bends_evenly(objective: Objective, peak: Peak, bounded: Array) -> Array:
    """Whether shorter probes find the same curvature. Along a level ridge that curves, a straight
    probe meets the ridge's side, and finds the less curvature the shorter it is."""
    if peak.even.all():
        return peak.even
    _, curvature = restandardise(objective, peak.x, peak.frame, bounded, peak.held, finer=2.0)
    return (curvature > 0.5).all(axis=-1)


def _falls_away(
    objective: Objective, levels: Callable[[Array], Array], peak: Peak, bounded: Array
) -> Array:
    """Whether the density is lower a standard error away in every direction of the frame."""
    reach = np.maximum((abs(peak.frame) * bounded[:, None]).max(axis=-2) / 20, 1.0)
    moves = np.moveaxis(peak.frame / reach[:, None, :], -1, 0) / 2
    moves = np.stack([moves, -moves])
    if ((levels(peak.x + moves) < peak.logp).all(axis=0) | peak.held.T).all():
        return np.ones(len(peak.x), dtype=bool)
    logp, gradient = objective(peak.x + moves)
    # Where rounding hides the fall, the slope still shows it.
    hidden = logp < peak.logp + rounding_noise(objective, peak.x, peak.frame)
    lower = (logp < peak.logp) | (hidden & ((gradient * moves).sum(axis=-1) < -0.1))
    return (lower.all(axis=0) | peak.held.T).all(axis=0)


def _stays_level_at_ends(objective: Objective, peak: Peak) -> Array:
    """Whether the density holds up nearer the ends. It drops if the climb only ran along a ridge
    towards one, as a negative binomial's p nears 1 while its n grows without limit."""
    if not peak.side.any():
        return np.ones(len(peak.x), dtype=bool)
    further, _ = objective(peak.x + peak.side)
    fall = np.nan_to_num(peak.logp - further, posinf=0)  # rounding may have reached the very end
    return fall < 1e-3 + rounding_noise(objective, peak.x, peak.frame)


def _slope_is_resolved(objective: Objective, peak: Peak, bounded: Array) -> Array:
    """Far out on a logarithmic scale, rounding in the slope passes for a summit or a corner, as
    when Student's nu runs off. Such a slope jumps about between all but equal points."""
    spread = np.linalg.norm(peak.frame, axis=-1)
    doubtful = bounded & ((spread > _VAGUE) | peak.corner)
    if not doubtful.any():
        return np.ones(len(spread), dtype=bool)
    _, slopes = objective(peak.x + _TINY_STEPS[:, None, None] * doubtful)
    jitter = abs(np.diff(slopes, 2, axis=0)).max(axis=0)
    resolved = np.where(peak.corner, jitter < 1e-3 * abs(slopes[0]), jitter * spread < 1e-5)
    return (resolved | ~doubtful).all(axis=-1)


def _tops_its_corner(objective: Objective, peak: Peak, bounded: Array) -> Array:
    """A crease or a wall that runs across the coordinates copies each of them at any point along
    it. Only a step along it shows that the density still rises."""
    tops = np.ones(len(peak.x), dtype=bool)
    if not peak.corner.any() or peak.x.shape[1] == 1:
        return tops
    scale = np.where(peak.corner, scales(objective, peak.x, bounded), 0.0)
    scale += np.linalg.norm(peak.frame, axis=-1)
    level = peak.logp + 1e-9 + 1e-13 * abs(peak.logp)
    level += rounding_noise(objective, peak.x, peak.frame)
    rng, count = np.random.default_rng(0), max(8, min(2000, 200_000 // peak.x.size))
    for reach in (1e-1, 1e-3):
        moves = reach * scale * rng.standard_normal((count, *peak.x.shape))
        tops &= objective(peak.x + moves)[0].max(axis=0) <= level
    return tops | ~peak.corner.any(axis=-1)


def _falls_on_both_sides(objective: Objective, peak: Peak, bounded: Array) -> Array:
    """A level stretch ends in a corner too, whose slope on that side is only rounding."""
    if not peak.corner.any():
        return np.ones(len(peak.x), dtype=bool)
    # Far enough for a side that starts level, and then bends, to show a slope.
    gap = np.maximum(1e-6 * scales(objective, peak.x, bounded), 2 * np.spacing(abs(peak.x)))
    gap *= peak.corner
    logp, slopes = objective(np.stack([peak.x - gap, peak.x + gap]))
    level = abs(slopes).min(axis=0) < 1e-11 * abs(slopes).max(axis=0)
    return ~(level & peak.corner).any(axis=-1) | ~np.isfinite(logp).all(axis=0)
