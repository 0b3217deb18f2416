"""Modes by `pm.find_MAP` in standardised coordinates, refined and verified."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_model
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayes_est.base.arrays import Array, Tensor, Values, transform
from bayes_est.base.quiet import quietly
from bayes_est.compiler.exclusive import PYTENSOR
from bayes_est.compiler.kernel import PYTHON
from bayes_est.engine.density import Density, Objective
from bayes_est.engine.failure import why_not
from bayes_est.engine.frame import restandardise, rounding_noise, scales
from bayes_est.engine.newton import Climb, Peak
from bayes_est.engine.scout import further_peaks
from bayes_est.engine.summit import is_summit
from bayes_est.errors import LimitExceeded

MAX_UNKNOWNS = 1500
"""Per copy. Verifying a mode takes the whole matrix of second derivatives."""
_ROUNDS, _NEAR = 4, 0.02  # standard errors
_FAR = 25.0  # in a logarithmic coordinate
_MOST_ENDS, _OUT, _HOPELESS = 12, 16.0, 1000.0
_INFINITY = 800.0  # exp(−800) is exactly 0


@dataclass(frozen=True, eq=False)
class Optimum:
    """Arrays lead with the copy axis, and are NaN for a copy that has no verified maximum."""

    values: Values
    standard_errors: Values
    on_boundary: Values
    logp: Array
    failures: dict[int, str]
    others: list[tuple[Values, Array]]
    """Lower modes and their log densities; NaN for a copy without that many."""


def maximise(density: Density) -> Optimum:
    if density.size > MAX_UNKNOWNS:
        raise LimitExceeded(
            f"A mode is verified for at most {MAX_UNKNOWNS:,} unknowns that depend on each other, "
            f"and this model has {density.size:,}. Use posterior() instead."
        )
    objective = _remembering(density.objective(jacobian=False), (density.copies, density.size))
    with np.errstate(all="ignore"):
        first, *_ = starts = feasible_starts(density, objective)
        peaks = _search(density, objective, starts)
        peaks = [replace(peak, verified=_is_maximum(density, peak)) for peak in peaks]
        best, *lower = ranked(peaks)
        highest = max_by(peaks, lambda peak: peak.logp)
        values, errors, boundary = _describe(density, best)
        excess = highest.logp - best.logp - 1e-4 - 1e-11 * abs(best.logp)
        if (exceeded := excess > 0).any():
            exceeded = excess > rounding_noise(objective, best.x, best.frame)
    declared = (values[name] for name in density.program.declared.shapes)  # a mean may be infinite
    finite = np.all([np.isfinite(v.reshape(density.copies, -1)).all(1) for v in declared], 0)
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


def _remembering(objective: Objective, shape: tuple[int, int]) -> Objective:
    """Each stage of a search begins by asking for the point at which the last one ended."""
    latest = lru_cache(maxsize=1)(lambda x: objective(np.frombuffer(x).reshape(shape)))

    def remembered(x: Array) -> tuple[Array, Array]:
        if x.size != math.prod(shape):
            return objective(x)
        logp, gradient = latest(x.tobytes())
        return logp.reshape(x.shape[:-1]), gradient.reshape(x.shape)

    return remembered


def feasible_starts(density: Density, objective: Objective) -> list[Array]:
    """The density's starts, each copy's impossible ones replaced by its best."""
    starts = np.stack(density.starts())
    logp, _ = objective(starts)
    if not np.isfinite(logp).any(axis=0).all():  # a wall may hide them all: look further afield
        reach = np.geomspace(0.1, 1e6, 400)[:, None, None] ** np.where(
            density.program.bounded, 0.2, 1
        )
        far = starts[0] + reach * np.random.default_rng(0).standard_normal((400, *starts.shape[1:]))
        heights, _ = objective(far)
        found = far[heights.argmax(axis=0), np.arange(density.copies)]
        starts[0] = np.where(np.isfinite(logp).any(axis=0)[:, None], starts[0], found)
        logp, _ = objective(starts)
    best = starts[logp.argmax(axis=0), np.arange(density.copies)]
    return list(np.where(np.isfinite(logp)[..., None], starts, best))


def explore(objective: Objective, starts: list[Array], bounded: Array) -> list[Peak]:
    peaks: list[Peak] = []
    for start in starts:
        if peak := Climb(objective, start, bounded).run(known=peaks):
            peaks.append(peak)
    return peaks


def _search(density: Density, objective: Objective, starts: list[Array]) -> list[Peak]:
    """The highest of these is where `pm.find_MAP` ended, polished by Newton's method.

    Further starts are only scouted, which is quicker, and the best of them is then run in full.
    """
    bounded = density.program.bounded
    peaks = [_polished(objective, starts[0], bounded)]
    best, origin = peaks[0], starts[0]

    def scouts() -> Iterator[tuple[Array, Peak | None]]:
        for start in starts[1:]:
            yield start, Climb(objective, start, bounded).run(known=peaks)
        for peak in further_peaks(density, False, known := ranked(peaks)):
            # An improper prior may outgrow any likelihood, beyond all that floats can mean.
            remote = (bounded & (abs(peak.x - known[0].x) > _FAR)).any(axis=-1)
            yield peak.x, known[0].where(remote & ~_is_maximum(density, peak), peak)
        for climb in _from_the_ends(objective, known[0], bounded) if density.is_scouted else ():
            yield climb.x, (end := climb.run(known=peaks)) and known[0].where(~end.verified, end)

    for start, scout in scouts():
        if scout:
            wins = scout.verified & (~best.verified | (scout.logp > best.logp + 1e-9))
            best, origin = scout.where(wins, best), np.where(wins[:, None], start, origin)
            peaks.append(scout)
    # From its start, L-BFGS-B may stride into another basin. It then starts within this one.
    pending = (best.x != peaks[0].x).any(axis=-1)
    for start in (origin, best.x + best.frame.sum(axis=-1) / 2 / best.x.shape[1] ** 0.5):
        if pending.any():
            again = _polished(objective, start, bounded)
            reached = pending & again.verified & best.is_near(again.x)
            peaks = [again.where(reached & best.is_near(peak.x), peak) for peak in peaks]
            pending &= ~reached
    return peaks


def _from_the_ends(objective: Objective, peak: Peak, bounded: Array) -> Iterator[Climb]:
    """A spread of zero may be a maximum of its own, though it is lower until the rest have moved.
    So each coordinate in which the density levels off is held at that end."""
    columns = np.flatnonzero(bounded & ~peak.held.any(axis=0))[:_MOST_ENDS]
    sides = np.eye(len(bounded))[columns, None] * np.reshape([-1, 1], (2, 1, 1, 1))
    sides = sides.reshape(-1, 1, len(bounded))
    logp, slopes = objective(peak.x + _OUT * sides)
    level = (abs(slopes * sides).sum(axis=-1) < 1e-3) & (logp > peak.logp - _HOPELESS)
    for side, chosen in zip(sides, level & peak.verified, strict=True):
        if chosen.any():
            yield Climb(objective, peak.x + _OUT * side * chosen[:, None], bounded).holding(
                side * chosen[:, None]
            )


def max_by(peaks: list[Peak], height: Callable[[Peak], Array]) -> Peak:
    best = peaks[0]
    for peak in peaks[1:]:
        best = peak.where(height(peak) > height(best), best)
    return best


def ranked(peaks: list[Peak]) -> list[Peak]:
    """Each copy's distinct verified maxima, highest first. The first exists even if unverified."""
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


def _polished(objective: Objective, start: Array, bounded: Array) -> Peak:
    x, frame = _find_map(objective, start, bounded)
    climb = Climb(objective, x, bounded, frame)
    return climb.run() or climb.peak()


def _find_map(objective: Objective, start: Array, bounded: Array) -> tuple[Array, Array | None]:
    """First in each coordinate's own units; then, if correlations have held it up, in those of
    the curvature where it stopped. That comes too, if it is of a well-defined peak."""
    x, scale = start, scales(objective, start, bounded)
    frame, free = scale[..., None] * np.eye(x.shape[1]), np.zeros(x.shape, dtype=bool)
    for _ in range(_ROUNDS):
        level = objective(x)[0]
        end = _quasi_newton(objective, x, level, frame)
        # Far out on a logarithmic scale the slope underflows, and nothing could be verified.
        end = np.where(bounded, np.clip(end, start - 8, start + 8), end)
        logp, gradient = objective(end)
        x = np.where((logp >= level)[:, None], end, x)
        frame, curvature = restandardise(objective, x, frame, bounded, free)
        short = np.linalg.norm(transform(frame.mT, gradient), axis=-1) > _NEAR
        if not (short & (logp > level) & (curvature > 0).all(axis=-1)).any():
            break
    inside = (np.linalg.norm(frame, axis=-1) * bounded < 1).all()
    even = (curvature > 1e-3).all() and (curvature < 1e3).all()
    return x, frame if inside and even and not short.any() else None


def _quasi_newton(objective: Objective, start: Array, level: Array, frame: Array) -> Array:
    alive = np.isfinite(level)

    def standardised(z: Array) -> tuple[Array, Array]:
        logp, gradient = objective(start + transform(frame, z.reshape(start.shape)))
        gain = (logp - level)[alive].sum()
        # A finite wall, because L-BFGS-B stops at the first infinity that it meets.
        slope = np.where(np.isfinite(logp)[:, None], transform(frame.mT, gradient), 0.0)
        return np.asarray(max(gain, -1e10)), slope.ravel()

    _StandardisedLogp.current.function = standardised
    with PYTENSOR, quietly():  # its own verdict on success means nothing
        point = pm.find_MAP(
            model=_standardised_model(start.size),
            jitter=False,
            progressbar=False,
            return_inferencedata=False,
            compile_kwargs={"mode": PYTHON},
            maxiter=200,
            gtol=_NEAR / 20,
        )
    return start + transform(frame, point["z"].reshape(start.shape))


def _at_ends(peak: Peak) -> Array:
    return peak.x + _INFINITY * peak.side


def _against_a_wall(density: Density, peak: Peak) -> Array:
    if not peak.corner.any():
        return peak.corner.any(axis=-1)
    gap = np.where(peak.corner, 1e-9 * (abs(peak.x) + 1e-3), 0)
    beside, _ = density.objective(jacobian=False)(np.stack([peak.x - gap, peak.x + gap]))
    return ~np.isfinite(beside).all(axis=0)


def _is_maximum(density: Density, peak: Peak) -> Array:
    """An unbounded density ends at a wall too, far out where floats overflow."""
    bounded = density.program.bounded
    stated = density.has_walls & ~(bounded & peak.corner & (abs(peak.x) > _FAR)).any(axis=-1)
    summit = is_summit(density, peak)
    return summit & (stated | ~_against_a_wall(density, peak))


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
    at_an_end = (peak.side != 0).any(axis=-1, keepdims=True)
    unpack = program.reported.unpack
    for name in program.ordered:  # at the end of a gap's range, its two sides move as one
        tied = np.diff(unpack(values)[name], prepend=np.nan, append=np.nan) == 0
        pinned[:, program.reported.slices[name]] |= (tied[..., :-1] | tied[..., 1:]).reshape(
            len(x), -1
        )
    boundary = pinned & (at_an_end | _against_a_wall(density, peak)[:, None])
    errors = np.where(pinned | peak.creased[:, None], np.nan, errors)
    return unpack(values), unpack(errors), unpack(boundary)


def _masked(values: Values, copies: Array) -> Values:
    return {name: np.where(copies, np.nan, value.T).T for name, value in values.items()}
