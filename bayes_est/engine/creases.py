"""A maximum on creases that run across the coordinates, as each row of a quantile regression makes.

No coordinate can climb along one alone, and Newton's method sees no curvature between them. BFGS
with a lenient line search does converge there (Lewis and Overton, 2013). The point is a maximum if
some mean of the slopes just around it is zero. All of this is for a single copy.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from bayes_est.base.arrays import Array
from bayes_est.engine.density import Objective

PUSH = 15.0
"""How much further out an end of a range is tested."""
ACROSS = np.array([[-16], [-1], [1], [16]])
"""Tiny gaps on either side of a point, at which slopes tell a jump from a bend."""
_AROUND, _APART, _LEVEL, _TILT = 1e-6, 0.05, 1e-4, 1e-5  # distances and slopes, in standard errors
_STEPS_EACH, _HALVINGS, _PROBES_EACH, _MOST_FRAMES = 300, 50, 8, 6
_STAGES, _NEARBY = 5, 4
_LONGEST = 1e9  # of a frame's directions, against the coordinates' own scales
_ROUGH, _CLOSE = 1e-4, 1e-14  # gains in the log density

type Standardised = Callable[[Array], tuple[Array, Array]]


def _standardised(objective: Objective, x: Array, frame: Array) -> Standardised:
    def at(z: Array) -> tuple[Array, Array]:
        logp, gradient = objective(x + (z @ frame[0].T)[..., None, :])
        return logp[..., 0], gradient[..., 0, :] @ frame[0]

    return at


def is_slanted(objective: Objective, x: Array, corner: Array, scale: Array) -> bool:
    """Whether the slope of another coordinate jumps at the corner of any of these. A jump, unlike
    a bend, is as large across a tiny gap as across a wider one."""
    own = np.eye(x.size)[corner[0]]
    gaps = own[:, None] * np.maximum(1e-9 * scale, 2 * np.spacing(abs(x)))
    logp, slopes = objective(x + ACROSS[..., None, None] * gaps)
    wide, jumps = abs(slopes[:2] - slopes[:1:-1])[:, :, 0] * scale
    across = (jumps > wide / 2) & (jumps > 1e-3 * (jumps * own).max(axis=1, keepdims=True))
    return bool((across & (own == 0) & np.isfinite(logp).all(axis=0)).any())


def is_on_one(objective: Objective, x: Array, frame: Array) -> bool:
    around = _AROUND * np.random.default_rng(0).standard_normal((4, x.size))
    logp, slopes = _standardised(objective, x, frame)(np.vstack([around, -around]))
    return bool(np.isfinite(logp).all() and np.ptp(slopes, axis=0).max() > _LEVEL)


def _within(objective: Objective, x: Array, free: Array) -> Objective:
    def of_free(own: Array) -> tuple[Array, Array]:
        whole = np.broadcast_to(x, (*own.shape[:-1], x.size)).copy()
        whole[..., free] = own
        logp, gradient = objective(whole)
        return logp, gradient[..., free]

    return of_free


def follow(
    objective: Objective, x: Array, scale: Array, bounded: Array, is_known: Callable[[Array], bool]
) -> tuple[Array, Array, Array, bool]:
    """Where the climb ends; a frame of the curvature on a large scale; which end of its range each
    coordinate is at, as −1, 0 or 1; and whether it is a top."""
    x, side, free, top = x.copy(), np.zeros(x.shape), np.ones(x.size, dtype=bool), False
    frame = np.diag(scale[0])[None]  # of the free coordinates
    for stage in range(_STAGES):
        at = _standardised(_within(objective, x, free), x[:, free], frame)
        x[:, free] += frame[0] @ _best_climb(at, free.sum(), stage)
        if is_known(x):
            break
        if (ends := _ends(objective, x, bounded & free)).any():
            x, side, free = x + PUSH * ends, side + ends, free & (ends[0] == 0)
            frame = np.diag(scale[0, free])[None]
        if not free.any():
            break
        inner = _within(objective, x, free)
        frame = _rough_frame(inner, x[:, free], frame, scale[:, free])
        if stage > 1 and (found := _balancing(_standardised(inner, x[:, free], frame), free.sum())):
            (points, weights), moves = found, frame[0].T @ np.eye(x.size)[free]
            slope = weights @ objective(x + (points @ moves)[:, None])[1][:, 0]
            top = bool((slope * side >= 0).all())  # or else it pulls away from an end
            break
    embedding = np.eye(x.size)[free]
    return x, embedding.T @ frame @ embedding, side, top


def _best_climb(at: Standardised, size: int, stage: int) -> Array:
    """Roughly at first. Then from a few points nearby too: creases may part lesser tops."""
    starts = np.zeros((1, size))
    if stage == 1:
        starts = np.vstack([starts, np.random.default_rng(0).standard_normal((_NEARBY, size))])
    ends = np.array([_climbed(at, z, _ROUGH if stage < 2 else _CLOSE) for z in starts])
    return ends[(at(ends)[0] + 10 * _ROUGH * ~starts.any(axis=1)).argmax()]


def _ends(objective: Objective, x: Array, bounded: Array) -> Array:
    """Of the ranges of coordinates in which the density has all but stopped rising."""
    sides = np.reshape([-1, 1], (2, 1, 1, 1)) * np.diag(bounded)[:, None]
    gains = objective(x + PUSH * sides)[0] - objective(x)[0]
    return np.diff((abs(gains) < 30 * _ROUGH) * 1.0, axis=0)[0].T


def _rough_frame(objective: Objective, x: Array, frame: Array, scale: Array) -> Array:
    """From the regression of slopes on positions, over enough of the peak to hold many creases."""
    z = np.random.default_rng(0).standard_normal((_PROBES_EACH * x.size, x.size)) / 2
    for _ in range(_MOST_FRAMES):
        behind, ahead = _standardised(objective, x, frame)(np.stack([-z, z]))[1]
        if not np.isfinite(behind - ahead).all():
            frame = frame / 4
            continue
        curvature = np.linalg.lstsq(z, behind - ahead)[0] / 2
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        frame = frame @ (vectors / np.sqrt(np.maximum(abs(values), 1e-3))) @ vectors.T
        # Along a level ridge it would grow until rounding passed for curvature.
        turn, lengths, back = np.linalg.svd(frame[0] / scale.T)
        frame = (scale.T * (turn * np.minimum(lengths, _LONGEST)) @ back)[None]
        if (abs(np.log(np.maximum(values, 1e-3))) < 1).all():
            break
    return frame


def _climbed(at: Standardised, z: Array, least: float) -> Array:
    """Until a step promises less than `least`."""
    inverse, (logp, slope) = np.eye(len(z)), at(z)
    for _ in range(_STEPS_EACH * len(z)):
        direction = inverse @ slope
        rise, short, long, length = slope @ direction, 0.0, np.inf, 1.0
        for _ in range(_HALVINGS if rise > least else 0):
            there, onward = at(z + length * direction)
            if not there >= logp + 1e-4 * length * rise - 1e-14 * abs(logp):
                long = length
            elif onward @ direction > rise / 2:
                short = length
            else:
                break
            length = 2 * short if long == np.inf else (short + long) / 2
        else:
            return z + short * direction
        step, fall = length * direction, slope - onward
        z, logp, slope, bend = z + step, there, onward, step @ fall
        pulled = inverse @ fall / bend
        inverse += np.outer(step, step * (1 + fall @ pulled) / bend - pulled)
        inverse -= np.outer(pulled, step)
    return z


def _balancing(at: Standardised, size: int) -> tuple[Array, Array] | None:
    """Points just around 0, and weights under which their slopes cancel, if there are any. Each
    point is sought where the slopes of the others lead."""
    slopes = at(points := np.zeros((1, size)))[1]
    for _ in range(_STEPS_EACH + 30 * size):
        if not np.isfinite(slopes).all():
            break
        with_sum = np.vstack([slopes.T, np.ones(len(slopes))])
        weights, _ = optimize.nnls(with_sum, np.eye(size + 1)[-1])
        weights /= weights.sum()
        if (length := np.linalg.norm(least := weights @ slopes)) < _LEVEL:
            return points, weights
        if (new := at(point := least / length * _AROUND)[1]) @ least > 0.9 * length**2:
            break
        points, slopes = (
            np.vstack([points[weights > 0], point]),
            np.vstack([slopes[weights > 0], new]),
        )
    return None


def level_coordinates(objective: Objective, x: Array, frame: Array) -> Array:
    """Those of a top that can move at no loss."""
    level, free = np.zeros(x.size, dtype=bool), frame[0].any(axis=1)
    if free.any():
        level[free] = _level(_within(objective, x, free), x[:, free], frame[:, free][..., free])
    return level


def _level(objective: Objective, x: Array, frame: Array) -> Array:
    """A slight tilt, one way and then the other, moves a top across whatever is level."""
    alone = 1 / np.linalg.norm(np.linalg.inv(frame[0]), axis=0)
    if (endless := np.linalg.norm(frame[0], axis=1) > _LONGEST / 100 * alone).any():
        return endless
    at, rng = _standardised(objective, x, frame), np.random.default_rng(0)
    start, tilt = rng.standard_normal((2, x.size))

    def end(slope: Array) -> Array:
        def tilted(z: Array) -> tuple[Array, Array]:
            logp, gradient = at(z)
            return logp + z @ slope, gradient + slope

        return _climbed(tilted, 1e-3 * start + _climbed(tilted, 1e-3 * start, 0.0), 0.0)

    across = end(_TILT * tilt) - end(-_TILT * tilt)
    moved = abs(frame[0] @ across) / alone
    return (moved > 0.02 * moved.max()) & (np.linalg.norm(across) > _APART)
