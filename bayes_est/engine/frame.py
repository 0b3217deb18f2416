"""Standardised coordinates: scales and curvature measured on the density itself."""

import numpy as np

from bayes_est.base.arrays import Array, expand
from bayes_est.engine.density import Objective

_PROBE = 1e-3  # of a standard error: small against curvature, large against rounding
_CELLS_AT_ONCE = 1 << 22


def _in_batches(objective: Objective, x: Array, moves: Array) -> tuple[Array, Array, Array]:
    """For each move (moves, copies, size): the move as rounding lets it be made, in both
    directions; the fall in the gradient across it; and the mean log density at its two ends."""
    ahead, behind = x + moves, x - moves
    logp, gradients = objective(np.stack([ahead, behind]))
    return (ahead - behind) / 2, (gradients[1] - gradients[0]) / 2, logp.mean(axis=0)


def scales(objective: Objective, x: Array, bounded: Array, columns: Array | None = None) -> Array:
    """For each coordinate, or each of `columns`, roughly the distance over which the log density
    bends by one half."""
    columns = np.arange(x.shape[1]) if columns is None else columns
    at_once = max(1, _CELLS_AT_ONCE // x.size)
    parts = np.split(columns, range(at_once, len(columns), at_once))
    return np.hstack([_scales_of(objective, x, bounded, part).T for part in parts])


def _scales_of(objective: Objective, x: Array, bounded: Array, columns: Array) -> Array:
    each, level = np.arange(len(columns)), abs(x[:, columns].T)
    smallest = np.log(np.maximum(4 * np.spacing(level), 1e-150))
    largest = np.broadcast_to(np.where(bounded[columns, None], 0.0, 345.0), level.shape)
    below, above = smallest, largest
    initial = np.log(np.where(bounded[columns, None] | (level == 0), 0.1, level / 100))
    log_step, bend, open_ = initial, np.zeros(level.shape), each
    moves, top = np.zeros((len(columns), *x.shape)), objective(x)[0]
    for _ in range(24):
        moves[each, :, columns] = np.exp(log_step)
        made, fall, ends = _in_batches(objective, x, moves[open_])
        own = each[: len(open_)], slice(None), columns[open_]
        square = made[own] * fall[own]
        # Where heights and slopes show the same parabola, a shorter step need not be tried.
        shorter = (square > 1) & (abs(2 * (top - ends) / square - 1) < 0.02)
        shorter &= log_step[open_] - np.log(abs(square)) / 2 > below[open_]
        log_step[open_] -= np.where(shorter, np.log(abs(square)) / 2, 0.0)
        bend[open_] = np.where(shorter, 0.0, np.nan_to_num(np.log(abs(square)), nan=np.inf))
        below, above = np.where(bend < 0, log_step, below), np.where(bend < 0, above, log_step)
        settled = (abs(bend) < 1.5) | (above - below < 0.7)
        if not len(open_ := np.flatnonzero(~settled.all(axis=1))):
            break
        # Exact for a parabola; bisection takes over where the density is far from one.
        aimed = log_step - bend / 2
        aimed = np.where((below < aimed) & (aimed < above), aimed, (below + above) / 2)
        log_step = np.where(settled, log_step, aimed)
    return np.exp(np.where(log_step > 340, initial, log_step))


def _bent(
    objective: Objective, x: Array, frame: Array, bounded: Array, columns: Array, finer: float
) -> tuple[Array, Array]:
    """Those directions as rounding lets them be probed, and the curvature times each."""
    coarseness = _ratio(np.spacing(abs(x)), np.linalg.norm(frame, axis=-1)).max(axis=-1)
    length = np.clip(16 * coarseness, _PROBE / finer, 1.0)[:, None, None]
    # Near an end of its range a coordinate's standard error is vast, and no longer local.
    length = length / np.maximum((abs(columns) * bounded[:, None]).max(axis=-2, keepdims=True), 1.0)
    made, fall, _ = _in_batches(objective, x, np.moveaxis(columns * length, -1, 0))
    return np.moveaxis(made, 0, -1) / length, np.moveaxis(fall, 0, -1) / length


def is_standard(objective: Objective, x: Array, frame: Array, bounded: Array, held: Array) -> Array:
    """Whether probes shorter than those that measured this frame find a curvature of 1 too, along
    two blends of all its directions."""
    rng, size = np.random.default_rng(0), x.shape[1]
    blends = rng.choice([-1, 1], (size, 2)) * rng.uniform(0.5, 1, (size, 2)) * ~held[..., None]
    _, fall = _bent(objective, x, frame, bounded, frame @ blends, 2 * size**0.5)
    return (abs(frame.mT @ fall - blends) < 1e-3).all(axis=(-2, -1))


def restandardise(
    objective: Objective, x: Array, frame: Array, bounded: Array, held: Array, finer: float = 1.0
) -> tuple[Array, Array]:
    """A frame in which the curvature at x is ±1, and the eigenvalues of it in the old frame.

    A frame's columns are directions one standard error long. Those of held coordinates are zero.
    """
    frame, fall = _bent(objective, x, frame, bounded, frame, finer)
    curvature = frame.mT @ fall
    curvature = (curvature + curvature.mT) / 2 + held[..., None] * np.eye(x.shape[1])
    measured = np.isfinite(curvature).all(axis=(-2, -1))
    # Where a probe left the support, a smaller frame lets the next one stay inside.
    curvature = np.where(expand(measured, 2), curvature, 1e4 * np.eye(x.shape[1]))
    values, vectors = np.linalg.eigh(curvature)
    floor = np.maximum(1e-12 * abs(values).max(axis=-1, keepdims=True), 1e-8)
    root = (vectors / np.sqrt(np.maximum(abs(values), floor))[:, None, :]) @ vectors.mT
    return np.where(held[:, None, :] | held[..., None], 0.0, frame @ root), values


def rounding_floor(x: Array, frame: Array, held: Array) -> Array:
    """How many standard errors separate neighbouring floating-point values of x."""
    spread = np.linalg.norm(frame, axis=-1)
    square = _ratio(frame, spread[..., None]) + held[..., None] * np.eye(x.shape[1])
    square = np.where(np.isfinite(square), square, 0.0)
    sensitivity = np.linalg.norm(np.linalg.pinv(square, rtol=1e-15), axis=-2)
    return (sensitivity * _ratio(np.spacing(abs(x)), spread)).sum(axis=-1)


def rounding_noise(objective: Objective, x: Array, frame: Array) -> Array:
    """How far the log density jumps between all but equal points, as when huge terms cancel."""
    signs = np.random.default_rng(0).uniform(-1, 1, (12, *x.shape))
    spread = np.linalg.norm(frame, axis=-1)
    near = x + signs * np.where(spread > 0, np.maximum(1e-9 * spread, 16 * np.spacing(abs(x))), 0)
    logp, gradient = objective(np.concatenate([x[None], near]))
    beyond_slope = logp[1:] - logp[0] - ((near - x) * (gradient[0] + gradient[1:]) / 2).sum(axis=-1)
    return 2 * np.nan_to_num(abs(beyond_slope), nan=0, posinf=0).max(axis=0)


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0.0)
