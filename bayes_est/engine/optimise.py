"""Modes by `pm.find_MAP` in standardised coordinates, refined and verified."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_model
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayes_est.arrays import Array, Tensor, Values
from bayes_est.engine.compiler.exclusive import PYTENSOR
from bayes_est.engine.compiler.kernel import PYTHON
from bayes_est.engine.density import Density, Objective
from bayes_est.engine.failure import why_not
from bayes_est.engine.frame import rounding_noise, scales
from bayes_est.engine.newton import Climb, Peak
from bayes_est.engine.summit import is_summit
from bayes_est.errors import LimitExceeded

MAX_UNKNOWNS = 1500
"""Per block. Verifying a mode takes the whole matrix of second derivatives."""
_INFINITY = 800.0  # exp(−800) is exactly 0


@dataclass(frozen=True, eq=False)
class Optimum:
    """Arrays lead with the block axis, and are NaN for a block that has no verified maximum."""

    values: Values
    standard_errors: Values
    on_boundary: Values
    logp: Array
    failures: dict[int, str]
    others: list[tuple[Values, Array]]
    """Lower modes and their log densities; NaN for a block without that many."""


def maximise(density: Density) -> Optimum:
    if density.size > MAX_UNKNOWNS:
        raise LimitExceeded(
            f"A mode is verified for at most {MAX_UNKNOWNS:,} unknowns that depend on each other, "
            f"and this model has {density.size:,}. Use posterior() instead."
        )
    objective, bounded = density.objective(jacobian=False), density.program.bounded
    with np.errstate(all="ignore"):
        first, *rest = feasible_starts(density, objective)
        peaks = explore(objective, [_find_map(objective, first, bounded), *rest], bounded)
        peaks = [replace(peak, verified=is_summit(objective, peak, bounded)) for peak in peaks]
        best, *lower = ranked(peaks)
        highest = max_by(peaks, lambda peak: peak.logp)
        values, errors, boundary = _describe(density, best)
        noise = rounding_noise(objective, best.x, best.frame)
    finite = np.all([np.isfinite(v.reshape(density.blocks, -1)).all(1) for v in values.values()], 0)
    exceeded = highest.logp > best.logp + 1e-4 + 1e-11 * abs(best.logp) + noise
    failed = ~best.verified | exceeded | ~finite
    failures = {int(b): why_not(density, highest, first, int(b)) for b in np.flatnonzero(failed)}
    others = [
        (
            _masked(density.values(_at_ends(peak)), ~peak.verified),
            np.where(peak.verified, peak.logp, np.nan),
        )
        for peak in lower
    ]
    logp = np.where(failed, np.nan, best.logp)
    return Optimum(
        _masked(values, failed), _masked(errors, failed), boundary, logp, failures, others
    )


def feasible_starts(density: Density, objective: Objective) -> list[Array]:
    """The density's starts, each block's impossible ones replaced by its best."""
    starts = np.stack(density.starts())
    logp, _ = objective(starts)
    best = starts[logp.argmax(axis=0), np.arange(density.blocks)]
    return list(np.where(np.isfinite(logp)[..., None], starts, best))


def explore(objective: Objective, starts: list[Array], bounded: Array) -> list[Peak]:
    peaks: list[Peak] = []
    for start in starts:
        if peak := Climb(objective, start, bounded).run(known=peaks):
            peaks.append(peak)
    return peaks


def max_by(peaks: list[Peak], height: Callable[[Peak], Array]) -> Peak:
    best = peaks[0]
    for peak in peaks[1:]:
        best = peak.where(height(peak) > height(best), best)
    return best


def ranked(peaks: list[Peak]) -> list[Peak]:
    """Each block's distinct verified maxima, highest first. The first exists even if unverified."""
    found: list[Peak] = []
    while not found or any(peak.verified.any() for peak in peaks):
        best = max_by(peaks, lambda peak: np.where(peak.verified, peak.logp, -np.inf))
        found.append(best)
        same = [best.is_near(p.x) | (p.x == best.x).all(axis=-1) for p in peaks]
        peaks = [replace(p, verified=p.verified & ~s) for p, s in zip(peaks, same, strict=True)]
    return found


class _StandardisedLogp(Op):
    """The compiled log density and its gradient, as PyMC sees them while it searches."""

    __props__ = ()
    current = threading.local()

    def make_node(self, z: Tensor) -> Any:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0], outputs[1][0] = self.current.function(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Tensor]:
        return [gradients[0] * outputs[1]]


@lru_cache(maxsize=16)
def _standardised_model(size: int) -> Any:
    with pm.Model(model=None) as model:
        pm.Potential("logp", _StandardisedLogp()(pm.Flat("z", shape=size))[0])
    return freeze_model(model)


def _find_map(objective: Objective, start: Array, bounded: Array) -> Array:
    scale = scales(objective, start, bounded)
    level, _ = objective(start)
    alive = np.isfinite(level)

    def standardised(z: Array) -> tuple[Array, Array]:
        logp, gradient = objective(start + scale * z.reshape(start.shape))
        gain = (logp - level)[alive].sum()
        # A finite wall, because L-BFGS-B stops at the first infinity that it meets.
        slope = np.where(np.isfinite(logp)[:, None], gradient * scale, 0.0)
        return np.asarray(max(gain, -1e10)), slope.ravel()

    _StandardisedLogp.current.function = standardised
    # Its own verdict on success means nothing.
    with PYTENSOR, warnings.catch_warnings(action="ignore"):
        point = pm.find_MAP(
            model=_standardised_model(start.size),
            jitter=False,
            progressbar=False,
            return_inferencedata=False,
            compile_kwargs={"mode": PYTHON},
            maxiter=200,
        )
    end = start + scale * point["z"].reshape(start.shape)
    # Far out on a logarithmic scale the slope underflows, and nothing could be verified.
    end = np.where(bounded, np.clip(end, start - 8, start + 8), end)
    return np.where((objective(end)[0] >= level)[:, None], end, start)


def _at_ends(peak: Peak) -> Array:
    return peak.x + _INFINITY * peak.side


def _describe(density: Density, peak: Peak) -> tuple[Values, Values, Values]:
    """Values, their standard errors by the delta method, and which are at an end of their range."""
    program, x = density.program, _at_ends(peak)
    # Steps long enough to outweigh rounding, but short on a logarithmic scale.
    coarse = np.spacing(abs(peak.x)) / np.linalg.norm(peak.frame, axis=-1)
    length = np.clip(1e9 * np.where(peak.held, 0, coarse).max(axis=-1), 1e-2, 1e6)[:, None]
    length = np.minimum(length, 3e-3 / (abs(peak.frame) * program.bounded[:, None]).max(axis=-2))
    moves = np.moveaxis(peak.frame * length[:, None, :], -1, 0)
    values = program.to_reported(x, density.data)
    far_back, back, on, far_on = program.to_reported(
        x + np.reshape([-2, -1, 1, 2], (4, 1, 1, 1)) * moves, density.data
    )
    slopes = (8 * (on - back) - (far_on - far_back)) / (12 * length.T[..., None])
    errors = np.hypot.reduce(abs(slopes), axis=0)
    pinned = (errors == 0) & peak.held.any(axis=-1, keepdims=True)
    boundary = pinned & (peak.side != 0).any(axis=-1, keepdims=True)
    unpack = program.reported.unpack
    return unpack(values), unpack(np.where(pinned, np.nan, errors)), unpack(boundary)


def _masked(values: Values, blocks: Array) -> Values:
    return {name: np.where(blocks, np.nan, value.T).T for name, value in values.items()}
