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

_AROUND, _APART, _LEVEL, _TILT = 1e-6, 0.05, 1e-4, 1e-5  # distances and slopes, in standard errors
_STEPS_EACH, _HALVINGS, _PROBES_EACH, _MOST_FRAMES = 300, 50, 8, 6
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
    logp, slopes = objective(x + np.reshape([-16, -1, 1, 16], (4, 1, 1, 1)) * gaps)
    wide, jumps = abs(slopes[:2] - slopes[:1:-1])[:, :, 0] * scale
    across = (jumps > wide / 2) & (jumps > 1e-3 * (jumps * own).max(axis=1, keepdims=True))
    return bool((across & (own == 0) & np.isfinite(logp).all(axis=0)).any())


def is_on_one(objective: Objective, x: Array, frame: Array) -> bool:
    around = _AROUND * np.random.default_rng(0).standard_normal((4, x.size))
    logp, slopes = _standardised(objective, x, frame)(np.vstack([around, -around]))
    return bool(np.isfinite(logp).all() and np.ptp(slopes, axis=0).max() > _LEVEL)


def follow(
    objective: Objective, x: Array, scale: Array, is_known: Callable[[Array], bool]
) -> tuple[Array, Array, bool]:
    """Where the climb ends, a frame of the curvature on a large scale, and whether it is a top."""
    frame = scale[..., None] * np.eye(x.size)
    for least in (_ROUGH, _CLOSE, _CLOSE, _CLOSE):
        x = x + frame[0] @ _climbed(_standardised(objective, x, frame), np.zeros(x.size), least)
        if is_known(x):
            break
        frame = _rough_frame(objective, x, frame, scale)
        if least == _CLOSE and _is_balanced(_standardised(objective, x, frame), x.size):
            return x, frame, True
    return x, frame, False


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


def _is_balanced(at: Standardised, size: int) -> bool:
    """Whether some slopes from just around 0 balance. Each is sought where the others lead."""
    slopes = at(np.zeros((1, size)))[1]
    for _ in range(_STEPS_EACH + 30 * size):
        if not np.isfinite(slopes).all():
            break
        with_sum = np.vstack([slopes.T, np.ones(len(slopes))])
        weights, _ = optimize.nnls(with_sum, np.eye(size + 1)[-1])
        weights /= weights.sum()
        if (length := np.linalg.norm(least := weights @ slopes)) < _LEVEL:
            return True
        if (new := at(least / length * _AROUND)[1]) @ least > 0.9 * length**2:
            break
        slopes = np.vstack([slopes[weights > 0], new])
    return False


def level_coordinates(objective: Objective, x: Array, frame: Array) -> Array:
    """Those of a top that can move at no loss, as a slight tilt each way shows."""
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
