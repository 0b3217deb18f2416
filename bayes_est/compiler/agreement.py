"""Whether compiled code gives PyTensor's numbers, as far as rounding lets one tell."""

from collections.abc import Callable

import numpy as np

from bayes_est.base.arrays import Array

_RELATIVE, _ABSOLUTE = 1e-6, 1e-9
_SPREADS = (0.5, 1.0, 1.0, 2.0, 2.0)
_STEP, _MOST_DISPUTED = 1e-6, 30
_NUDGE, _NUDGES, _MARGIN = 1e-14, 3, 100


def spread_around(x: Array) -> Array:
    """The point itself, then others ever further off, on both sides of it in every coordinate."""
    noise = np.random.default_rng(0).normal(size=(len(_SPREADS), len(x)))
    noise[2::2] = -noise[1::2]
    return np.vstack([x, x + np.array(_SPREADS)[:, None] * noise])


def agrees(
    found: Array, reference: Callable[[Array, Array], Array], x: Array, data: Array, values: int
) -> bool:
    """Of one row of outputs: so many `values`, and then slopes."""
    expected = reference(x, data)
    possible = np.isfinite(expected[:values]).all()
    if possible != np.isfinite(found[:values]).all():
        return False
    # PyTensor lets the NaN of a branch not taken into its slopes, which then say nothing.
    judged = np.isfinite(expected)
    if not possible:
        judged &= np.isfinite(found) & (np.arange(len(found)) < values)
    gap = np.where(judged, abs(found - expected), 0.0)
    allowed = _ABSOLUTE + _RELATIVE * np.where(judged, abs(expected), 0.0)
    if (gap <= allowed).all():
        return True
    # Where terms cancel, PyTensor's own answer moves as much with the last digits of its inputs.
    rng = np.random.default_rng(0)
    nudged = [
        reference(*(part * (1 + _NUDGE * rng.normal(size=part.shape)) for part in (x, data)))
        for _ in range(_NUDGES)
    ]
    allowed += _MARGIN * np.nan_to_num(abs(nudged - expected), posinf=0).max(axis=0)
    disputed = np.flatnonzero(~(gap <= allowed))
    if len(disputed) > _MOST_DISPUTED or (disputed < values).any():
        return False
    # Its slope is not that of its own value where the bounds of a clip cross, or maxima tie.
    for output in disputed:
        step = _STEP * np.maximum(abs(x), 1) * (np.arange(len(x)) == output - values)
        rise = reference(x + step, data)[0] - reference(x - step, data)[0]
        if not abs(found[output] - rise / (2 * step.sum())) < gap[output] / _MARGIN:
            return False
    return True
