"""Climb to a local maximum and prove that it is one, by tests that have no units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, transform
from bayes_est.engine.creases import ACROSS, PUSH, follow, is_on_one, is_slanted
from bayes_est.engine.density import Objective
from bayes_est.engine.frame import (
    is_standard,
    restandardise,
    rounding_floor,
    rounding_noise,
    scales,
)

TOLERANCE = 1e-7
"""The Newton step, in standard errors, below which a point counts as the maximum."""
_ITERATIONS, _SHORT = 120, 1e-5
_LONGEST_STEP = 4.0  # in a logarithmic coordinate
_WALL = 1e12  # a slope, over the coordinate's own scale


@dataclass(frozen=True, eq=False)
class Peak:
    """Where each copy's climb ended."""

    x: Array
    logp: Array
    frame: Array
    verified: Array
    side: Array
    """−1 or 1 for a coordinate whose maximum is at that end of its range, otherwise 0."""
    corner: Array
    """Coordinates whose maximum is at a point where the slope jumps, or against a wall."""
    even: Array
    """Whether shorter probes have been seen to find the same curvature."""
    creased: Array
    """Whether it lies on creases that run across the coordinates. The frame is then a rough one."""

    @property
    def held(self) -> Array:
        return (self.side != 0) | self.corner

    def where(self, chosen: Array, other: Peak) -> Peak:
        """These results for the chosen copies, and the other's for the rest."""
        return Peak(
            *(
                np.where(chosen.reshape(-1, *[1] * (mine.ndim - 1)), mine, theirs)
                for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
            )
        )

    def is_near(self, x: Array, distance: float = 0.5) -> Array:
        """Whether each coordinate of x is within so many standard errors of this maximum."""
        near = abs(x - self.x) <= distance * np.linalg.norm(self.frame, axis=-1)
        near |= (self.side * (x - self.x) > -PUSH - 5) & (self.side != 0)
        near |= self.corner & np.isclose(x, self.x, rtol=1e-9, atol=1e-200)
        return self.verified & near.all(axis=-1)


class Climb:
    """Newton's method with a line search, in a frame that is measured again at every step."""

    def __init__(
        self, objective: Objective, x: Array, bounded: Array, frame: Array | None = None
    ) -> None:
        """`frame`, if given, has been measured at x, near a maximum inside the range."""
        self.objective, self.bounded = objective, bounded
        self.x = x.copy()
        self.logp, self.gradient = objective(x)
        self.side = np.zeros(x.shape)
        self.corner = np.zeros(x.shape, dtype=bool)
        self.interior = np.zeros(x.shape, dtype=bool)
        self.verified, self.even = np.zeros((2, len(x)), dtype=bool)
        if frame is None:
            self.frame = self._diagonal_frame()
        else:  # A step first, as the curvature counts as steady only between two points.
            self.frame = frame
            self._search(*self._newton(), np.isfinite(self.logp))

    @cached_property
    def scales(self) -> Array:
        return scales(self.objective, self.x, self.bounded)

    def _newton(self) -> tuple[Array, Array]:
        """The step, and its length in standard errors."""
        slope = transform(self.frame.mT, np.where(self.held, 0.0, self.gradient))
        return transform(self.frame, slope), np.linalg.norm(slope, axis=-1)

    @property
    def held(self) -> Array:
        return (self.side != 0) | self.corner

    def _diagonal_frame(self) -> Array:
        vars(self).pop("scales", None)
        return (self.scales * ~self.held)[..., None] * np.eye(self.x.shape[1])

    def holding(self, side: Array) -> Climb:
        self.side, self.frame = side, self.frame * (side == 0)[..., None]
        return self

    def peak(self) -> Peak:
        state = self.x, self.logp, self.frame, self.verified, self.side, self.corner, self.even
        return Peak(*state, creased=np.zeros_like(self.even))

    def run(self, known: list[Peak] | None = None, iterations: int = _ITERATIONS) -> Peak | None:
        """None if every copy is found to be heading for a maximum that is already known."""

        def is_known(x: Array) -> bool:
            return bool(np.any([peak.is_near(x, 0.3) for peak in known or ()], axis=0).all())

        stuck, creased = np.zeros(len(self.x), dtype=int), any(p.creased.any() for p in known or ())
        for _ in range(iterations):
            if is_known(self.x):
                return None
            active = ~self.verified & np.isfinite(self.logp) & (stuck < 6)
            if not active.any():
                break
            if not creased:
                stuck = np.where(self._iterate(active), 0, stuck + 1)
            if creased or self._has_met_a_crease():
                if peak := self._along_creases(is_known):
                    return None if is_known(peak.x) else peak
                creased = False
        return self.peak()

    def _has_met_a_crease(self) -> bool:
        if len(self.x) > 1 or not self.corner.any():
            return False
        return is_slanted(self.objective, self.x, self.corner, self.scales)

    def _along_creases(self, is_known: Callable[[Array], bool]) -> Peak | None:
        """None if it reaches a top that is on no crease, which Newton's method can verify."""
        x, frame, side, top = follow(self.objective, self.x, self.scales, self.bounded, is_known)
        yes = np.array([True])
        self._move(yes, x, *self.objective(x))
        self.side, self.corner, self.verified = side, np.zeros_like(self.corner), ~yes
        self.frame = frame
        if top and not is_on_one(self.objective, x, frame):
            return None
        return replace(self.peak(), verified=yes & top, even=yes, creased=yes)

    def _iterate(self, active: Array) -> Array:
        """One step for the active copies. Returns which of them got anywhere."""
        before = self.logp
        frame, curvature = restandardise(
            self.objective, self.x, self.frame, self.bounded, self.held
        )
        self.frame = np.where(active[:, None, None], frame, self.frame)
        step, distance = self._newton()

        # A curvature that no longer changes tells a maximum from a slope that merely flattens.
        steady = active & (abs(curvature - 1) < 0.05).all(axis=-1)
        arrived = steady & (distance <= TOLERANCE)
        if (steady & ~arrived & (distance < 1)).any():
            arrived |= steady & (distance <= 2 * rounding_floor(self.x, self.frame, self.held))
        fraction = self._search(step, distance, active)
        # So short a step leaves the curvature as it was, and the slope alone says if it arrived.
        arrived |= steady & (distance < _SHORT) & (self._newton()[1] <= TOLERANCE)
        near_an_end = active & ~arrived & (distance < 0.1) & (curvature > 0).all(axis=-1)
        changed = self._hold_ends(near_an_end, step) | self._release(arrived)
        changed |= self._hold_hidden_corners(arrived & ~changed)
        self.verified = self.verified | (arrived & ~changed)
        walled = (fraction < 0.1).any() and ~np.isfinite(self.objective(self.x + step)[0])
        if (blocked := active & ~arrived & (fraction < 0.1) & ((distance < 1e3) | walled)).any():
            changed |= self._hold_corners(blocked)
        if changed.any():
            self.frame = np.where(changed[:, None, None], self._diagonal_frame(), self.frame)
        return changed | (self.logp > before)

    def _move(self, copies: Array, x: Array, logp: Array, gradient: Array) -> None:
        self.x = np.where(copies[:, None], x, self.x)
        self.gradient = np.where(copies[:, None], gradient, self.gradient)
        self.logp = np.where(copies, logp, self.logp)

    def _search(self, step: Array, distance: Array, active: Array) -> Array:
        """Shorten each step until it gains. Returns the fraction of it that was taken."""
        longest = (abs(step) * self.bounded).max(axis=-1)
        allowed = np.minimum(1.0, _LONGEST_STEP / np.maximum(longest, 1e-300))
        fraction, start, pending = np.ones(len(step)), self.x, active.copy()
        noise: Any = 0.0
        for attempt in range(30):
            if attempt == 1 and (close := pending & (distance < 1)).any():
                noise = np.where(close, rounding_noise(self.objective, start, self.frame), 0.0)
                fraction = np.where(noise > 1e-7, 1.0, fraction)
            x = start + (allowed * fraction)[:, None] * step
            logp, gradient = self.objective(x)
            # Close to the top, the gain is below rounding and only the slope can tell.
            level = logp >= self.logp - 1e-7 - 1e-12 * abs(self.logp) - noise
            not_overshot = (gradient * step).sum(axis=-1) >= -0.5 * distance**2
            gains = logp > self.logp + 1e-4 * allowed * fraction * distance**2 + 1e-12 * abs(logp)
            gains &= logp > self.logp + noise
            accepted = pending & (gains | (level & not_overshot))
            self._move(accepted, x, logp, gradient)
            pending &= ~accepted
            if not pending.any():
                break
            fraction = np.where(pending, fraction * 0.3, fraction)
        return np.where(pending, 0.0, fraction)

    def _hold_ends(self, copies: Array, step: Array) -> Array:
        """Hold coordinates that keep taking whole steps outwards with nothing left to gain."""
        ends = copies[:, None] & self.bounded & ~self.held & ~self.interior & (abs(step) > 0.2)
        ends &= (abs(self.gradient) < 1e-5) & (self.gradient * step >= 0)
        if not ends.any():
            return ends.any(axis=-1)
        self.side = np.where(ends, np.sign(step), self.side)
        x = self.x + PUSH * np.where(ends, self.side, 0)
        logp, gradient = self.objective(x)
        self._move(ends.any(axis=-1) & np.isfinite(logp), x, logp, gradient)
        return ends.any(axis=-1)

    def _release(self, copies: Array) -> Array:
        """Let go of held coordinates that the density, with the others settled, pulls away."""
        if not (copies[:, None] & self.held).any():
            return np.zeros_like(copies)
        inwards = copies[:, None] & (self.side * self.gradient < 0)
        slipped = copies[:, None] & self.corner
        for column in np.flatnonzero(slipped.any(axis=0)).tolist():
            slipped[:, column] &= ~self._is_corner(column)
        self.interior |= inwards
        x = self.x - PUSH * np.where(inwards, self.side, 0)
        self._move(inwards.any(axis=-1), x, *self.objective(x))
        self.side, self.corner = np.where(inwards, 0, self.side), self.corner & ~slipped
        return (inwards | slipped).any(axis=-1)

    def _slope_along(self, column: int, position: Array) -> Array:
        """Beyond a wall, where the density is zero, it is a steep slope back."""
        x = np.broadcast_to(self.x, (*position.shape[:-1], *self.x.shape)).copy()
        x[..., column] = position
        logp, gradient = self.objective(x)
        back = np.sign(self.x[:, column] - position) * _WALL / self.scales[:, column]
        return np.where(np.isfinite(logp), gradient[..., column], back)

    def _is_corner(self, column: int) -> Array:
        """Whether the slope jumps from rising to falling across a vanishing distance."""
        here, scale = self.x[:, column], self.scales[:, column]
        gap = np.maximum(1e-9 * scale, 2 * np.spacing(abs(here)))
        left, right = self._slope_along(column, np.stack([here - gap, here + gap]))
        return (left > 0) & (right < 0) & ((left - right) * scale > 1e4 * gap / scale)

    def _hold_hidden_corners(self, copies: Array) -> Array:
        """Exactly on a corner the slope reads 0, and its jump passes for curvature. But a jump is
        as large across a tiny gap as across a wider one, and a bend is not."""
        spread = np.linalg.norm(self.frame, axis=-1)
        gaps = np.maximum(1e-9 * spread, 2 * np.spacing(abs(self.x)))
        before, free = self.corner.copy(), copies[:, None] & ~self.held
        if not free.any():
            return free.any(axis=-1)
        # Most densities have none, which shorter probes show in four evaluations.
        even = is_standard(self.objective, self.x, self.frame, self.bounded, self.held)
        self.even = np.where(copies, even, self.even)
        if even[copies].all():
            return np.zeros_like(copies)
        for column in np.flatnonzero(free.any(axis=0)).tolist():
            far_left, left, right, far_right = self._slope_along(
                column, self.x[:, column] + ACROSS * gaps[:, column]
            )
            jumps = (left > 0) & (right < 0) & (left - right > (far_left - far_right) / 2)
            self.corner[:, column] |= copies & jumps & ((left - right) * spread[:, column] > 1e-4)
        return (self.corner != before).any(axis=-1)

    def _hold_corners(self, copies: Array) -> Array:
        """Maximise each coordinate by bisection, which finds the peak of a Laplace prior."""
        before = self.corner.copy()
        for column in range(self.x.shape[1]):
            here, scale = self.x[:, column], self.scales[:, column]
            low, high = here - scale, here + scale
            rising, falling = self._slope_along(column, np.stack([low, high]))
            inside = copies & ~self.held[:, column] & (rising > 0) & (falling < 0)
            if not inside.any():
                continue
            for _ in range(60):
                middle = (low + high) / 2
                rises = (slope := self._slope_along(column, middle)) > 0
                low, high = np.where(rises, middle, low), np.where(rises, high, middle)
                rising, falling = np.where(rises, slope, rising), np.where(rises, falling, slope)
                if not (inside & ((rising - falling) * scale > 1e-5)).any():
                    break  # the slope is smooth
            x = self.x.copy()
            top = np.where(-falling * scale > _WALL / 2, low, high)  # on this side of a wall
            x[:, column] = np.where(abs(top) < 1e-15 * scale, 0.0, top)
            x[:, column] = np.where(np.isfinite(self.objective(x)[0]), x[:, column], top)
            logp, gradient = self.objective(x)
            inside &= logp >= self.logp - 1e-9
            self._move(inside, x, logp, gradient)
            self.corner[:, column] |= inside & self._is_corner(column)
        return (self.corner != before).any(axis=-1)
